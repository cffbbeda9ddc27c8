//! Files made from the run that is shown.

use super::outbox::Purpose;
use super::{Effect, ModelName, Place, Selection, Shown, State, TrainingRun, Workspace};
use crate::figure::chart::Chart;
use crate::figure::export::svg;
use crate::language::t;
use crate::worker::events::{Event, Outcome, Reply};
use crate::worker::requests::{Export, Question, Request};

/// What can be saved as a picture.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Picture {
    /// The view on show.
    View,
    Grid,
    LayerCharts,
    TrainingCurves,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Format {
    Svg(Picture),
    Png(Picture),
    /// The view on show.
    Csv,
    // Every map.
    Npy,
    Json,
    Markdown,
    Model,
}

impl Shown {
    /// The step of training, if its weights are earlier than the last.
    pub fn replayed_step(&self) -> Option<usize> {
        match self.model {
            ModelName::Trained { steps } if self.plan.is_replay => Some(steps),
            _ => None,
        }
    }
}

impl State {
    pub(super) fn export(&mut self, format: Format) {
        self.dismiss(Place::Export);
        if self.details.has_trace && self.what_is_missing().is_none() {
            self.details.exports.push(format);
        } else {
            self.report(Place::Export, t("There is no run to export yet."));
        }
    }

    /// Asks for one export at a time.
    pub(super) fn sync_exports(&mut self) {
        let Some(&format) = self.details.exports.first() else { return };
        let (Some(shown), Some(drawing)) = (self.shown(), self.drawing()) else { return };
        if self.outbox.is_pending(Purpose::Export) {
            return;
        }
        let Workspace { selection, zoom, .. } = self.tabs.work_of(shown.plan.tab);
        let Selection { scale, colours, sentences, .. } = *selection;
        let caption = if self.has_captions { shown.name() } else { String::new() };
        let export = match format {
            Format::Svg(picture) | Format::Png(picture) => match picture {
                Picture::View => Export::Svg { drawing, scale, colours, zoom: *zoom, sentences, caption },
                Picture::Grid => Export::Grid { scale, colours, caption },
                Picture::LayerCharts => return self.save_charts("layers", self.layer_charts(shown), &caption),
                Picture::TrainingCurves => {
                    let charts = self.tabs.trained().map(TrainingRun::charts).unwrap_or_default();
                    return self.save_charts("training", charts, &caption);
                }
            },
            Format::Csv => Export::Csv(drawing),
            Format::Npy => Export::Npy,
            Format::Json => Export::Json,
            Format::Markdown => Export::Markdown { about: shown.description() },
            Format::Model => Export::Model { step: shown.replayed_step() },
        };
        let question = match (self.lesson_of(shown), export) {
            (Some(lesson), Export::Svg { caption, .. }) => Question::ExportLesson(lesson, Some(caption)),
            (Some(lesson), Export::Csv(_)) => Question::ExportLesson(lesson, None),
            (_, export) => Question::Export(Box::new(export)),
        };
        let request = Request::Ask { run: shown.id, question };
        self.outbox.send(Purpose::Export, request);
    }

    /// Those that have something to show.
    fn layer_charts(&self, shown: &Shown) -> Vec<Chart> {
        let mut charts = vec![shown.entropy_chart(), shown.scale_chart(), shown.keep_chart()];
        charts.extend(self.gradient_flow().map(|flow| flow.chart()));
        charts.retain(|chart| chart.series.iter().any(|line| !line.points.is_empty()));
        charts
    }

    /// The page has their numbers, so the engine is not asked.
    fn save_charts(&mut self, name: &str, charts: Vec<Chart>, caption: &str) {
        if charts.is_empty() {
            self.details.exports.remove(0);
            self.report(Place::Export, t("There is no chart to export."));
        } else {
            self.hand_over(format!("{name}.svg"), svg::charts(name, &charts, caption).into_bytes());
        }
        self.sync_exports();
    }

    fn hand_over(&mut self, name: String, bytes: Vec<u8>) {
        let as_png = matches!(self.details.exports.remove(0), Format::Png(_));
        self.outbox.push(Effect::Download { name, bytes, as_png });
    }

    pub(super) fn on_export(&mut self, reply: Reply) {
        match reply.outcome {
            Outcome::Done(Event::File { name }) => self.hand_over(name, reply.bytes),
            Outcome::Failed(failure) => {
                self.details.exports.remove(0);
                self.report(Place::Export, failure.message);
            }
            // The engine has a newer trace already. It is asked again, and answers once that one is shown.
            _ => {}
        }
    }
}
