//! Files made from the run that is shown.

use super::outbox::Purpose;
use super::{Effect, ModelName, Place, Selection, Shown, State, Workspace};
use crate::worker::events::{Event, Outcome, Reply};
use crate::worker::requests::{Export, Question, Request};

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Format {
    // The view on show.
    Svg,
    Png,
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
            self.report(Place::Export, "There is no run to export yet.");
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
        let export = match format {
            Format::Svg | Format::Png => {
                let Selection { scale, sentences, .. } = *selection;
                Export::Svg { drawing, scale, zoom: *zoom, sentences, caption: shown.name() }
            }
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

    pub(super) fn on_export(&mut self, reply: Reply) {
        match reply.outcome {
            Outcome::Done(Event::File { name }) => {
                let as_png = self.details.exports.remove(0) == Format::Png;
                self.outbox.push(Effect::Download { name, bytes: reply.bytes, as_png });
            }
            Outcome::Failed(failure) => {
                self.details.exports.remove(0);
                self.report(Place::Export, failure.message);
            }
            // The engine has a newer trace already. It is asked again, and answers once that one is shown.
            _ => {}
        }
    }
}
