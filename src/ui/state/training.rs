//! The training run, as the page follows it.

use std::collections::BTreeMap;

use attnscope::internal::train::Experiment;
use attnscope::internal::worker::events::{Event, Outcome, TrainingProgress};
use attnscope::internal::worker::requests::{Request, Source, TrainingForm};
use attnscope::{Config, Image, Options, Step};
use leptos::prelude::*;
use serde_json::Value;

use super::settings::{InputKind, Panel, Pattern, Tab};
use super::{App, Place, Settings};
use crate::engine;

#[derive(Clone, PartialEq)]
pub struct Run {
    /// The controls' model when it started. While they say something else, the trained model waits out of sight.
    pub model: Options,
    pub settings: Settings,
    pub history: Vec<Step>,
    pub progress: TrainingProgress,
}

#[derive(Clone, Copy, Default)]
pub struct Training {
    /// The fields of a [`TrainingForm`].
    pub form: RwSignal<BTreeMap<String, String>>,
    pub run: RwSignal<Option<Run>>,
    /// The request in progress.
    pub job: RwSignal<Option<u32>>,
    /// The step being replayed, if it is not the last.
    pub replay: RwSignal<Option<usize>>,
    /// The experiment that was last started, and whether with its cure.
    pub experiment: RwSignal<Option<(Experiment, bool)>>,
    /// Whether the selection follows the best head. It stops once the user picks one.
    pub follow: RwSignal<bool>,
    /// The user's own input, while an example of the task stands in its place.
    put_aside: RwSignal<Option<(InputKind, String, Option<String>)>>,
    examples_shown: RwSignal<usize>,
}

impl Training {
    pub fn is_running(self) -> bool {
        self.job.with(Option::is_some)
    }

    /// The trained model, if it is the one that the controls describe.
    pub fn source(self, settings: &Settings) -> Option<Source> {
        let last = self
            .run
            .with(|run| run.as_ref().filter(|run| run.model == settings.options()).map(|run| run.history.len()))?;
        Some(Source::Trained { step: self.replay.get().unwrap_or(last) })
    }

    /// Trains the model that the controls describe, from the start.
    pub fn start(self, app: App, steps: Option<usize>) {
        app.change(|settings| (settings.tab, settings.panel, settings.bug) = (Tab::Build, Panel::Training, None));
        let settings = app.settings.get_untracked();
        match settings.attention() {
            Ok(attention) => {
                let model = Options { causal: Some(settings.causal), attention: Some(attention), ..settings.options() };
                self.send(app, Some(TrainingForm { model, fields: self.form.get_untracked() }), steps);
            }
            Err(problem) => app.report(Place::Training, Some(problem)),
        }
    }

    /// Goes on for some steps, or to the end.
    pub fn resume(self, app: App, steps: Option<usize>) {
        self.send(app, None, steps);
    }

    pub fn pause(self) {
        self.job.get_untracked().into_iter().for_each(engine::cancel);
    }

    /// Sets the controls and the form to an experiment's, and starts it.
    pub fn try_out(self, app: App, experiment: Experiment, cured: bool) {
        let mut options = if cured { experiment.cured() } else { experiment.broken() };
        let mut small = Config::default();
        (small.d_model, small.heads, small.layers, small.d_ff) = (16, 1, 1, 32);
        let config = options.model.take().unwrap_or_default().over(small);
        app.change(|settings| {
            settings.take_config(&config);
            (settings.preset, settings.seed, settings.causal, settings.pattern) =
                (attnscope::Preset::Default, 1, false, Pattern::Full);
        });
        let Ok(Value::Object(fields)) = serde_json::to_value(options) else { return };
        self.form.set(
            fields
                .into_iter()
                .map(|(name, value)| (name, value.as_str().map_or_else(|| value.to_string(), String::from)))
                .collect(),
        );
        self.start(app, None);
        self.experiment.set(Some((experiment, cured)));
    }

    fn send(self, app: App, form: Option<TrainingForm>, steps: Option<usize>) {
        app.report(Place::Training, None);
        self.replay.set(None);
        let starting = std::cell::Cell::new(form.as_ref().map(|_| app.settings.get_untracked()));
        if form.is_some() {
            self.experiment.set(None);
        }
        let id = engine::send(&Request::Train { form: form.map(Box::new), steps }, move |reply| {
            let going_on = matches!(reply.outcome, Outcome::Progress(_));
            match reply.outcome {
                Outcome::Progress(Event::Training(progress)) | Outcome::Done(Event::Training(progress))
                    if self.job.get_untracked() == Some(reply.id) =>
                {
                    if let Some(settings) = starting.take() {
                        self.begin(app, settings, (*progress).clone());
                    }
                    self.record(app, *progress);
                }
                Outcome::Failed { message, .. } => app.report(Place::Training, Some(message)),
                _ => {}
            }
            if !going_on && self.job.get_untracked() == Some(reply.id) {
                self.job.set(None);
            }
        });
        self.job.set(Some(id));
    }

    fn begin(self, app: App, settings: Settings, progress: TrainingProgress) {
        self.run.set(Some(Run { model: settings.options(), settings, history: Vec::new(), progress }));
        self.follow.set(true);
        self.examples_shown.set(0);
        app.revision.update(|revision| *revision += 1);
        self.next_example(app);
    }

    fn record(self, app: App, mut progress: TrainingProgress) {
        let best =
            progress.steps.iter().rev().find_map(|step| step.held_out.as_ref()).map(|held_out| held_out.best_head);
        if let Some(best) = best.filter(|_| self.follow.get_untracked()) {
            app.change(|settings| (settings.layer, settings.head) = best);
        }
        self.run.update(|run| {
            if let Some(run) = run {
                run.history.append(&mut progress.steps);
                run.progress = progress;
            }
        });
    }

    /// Puts a held-out example in the input.
    pub fn next_example(self, app: App) {
        let index = self.examples_shown.try_update(|count| std::mem::replace(count, *count + 1)).unwrap_or(0);
        app.ask(Place::Training, &Request::Example(index), move |event, reply| {
            let Event::Example { text, size } = event else { return };
            let own =
                app.settings.with_untracked(|settings| (settings.input, settings.text.clone(), settings.pair.clone()));
            self.put_aside.update(|aside| _ = aside.get_or_insert(own));
            match size {
                Some((width, height)) => {
                    app.files.set_picture(app, Image { data: reply.bytes, width, height });
                    app.change(|settings| (settings.input, settings.caption) = (InputKind::Picture, text));
                }
                None => app
                    .change(|settings| (settings.input, settings.text, settings.pair) = (InputKind::Text, text, None)),
            }
        });
    }

    pub fn give_text_back(self, app: App) {
        if let Some((input, text, pair)) = self.put_aside.try_update(Option::take).flatten() {
            app.change(|settings| {
                (settings.input, settings.text, settings.pair, settings.caption) = (input, text, pair, String::new())
            });
        }
    }

    /// Brings back the controls as they were when the run started.
    pub fn show_again(self, app: App) {
        let Some(run) = self.run.get_untracked() else { return };
        app.change(|settings| {
            settings.take_config(&run.model.over(Config::default()));
            let Settings { preset, seed, pattern, slots, buckets, chunk, rounds, .. } = run.settings;
            *settings =
                Settings { tab: Tab::Build, preset, seed, pattern, slots, buckets, chunk, rounds, ..settings.clone() };
        });
        self.next_example(app);
    }

    pub fn reset(self, app: App) {
        self.pause();
        self.job.set(None);
        self.run.set(None);
        self.replay.set(None);
        self.experiment.set(None);
        app.report(Place::Training, None);
        self.give_text_back(app);
    }
}
