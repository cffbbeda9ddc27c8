//! What the engine says about training, and the weights that are kept of it.

use std::sync::Arc;

use super::{Kept, Record, TrainingRun};
use crate::language::t;
use crate::page::outbox::Purpose;
use crate::page::{BuildTab, InputKind, Interventions, Place, ReadAs, Reference, State, Tab};
use crate::train::Step;
use crate::worker::events::{Event, Outcome, Reply, TrainingProgress};
use crate::worker::requests::{Key, Request};

/// A chart shows fewer points than this, so no more are stored.
const MOST_KEPT_STEPS: usize = 400;

impl Record {
    /// A copy that is small enough to store, and has no number that JSON cannot hold.
    fn thinned(&self) -> Self {
        let mut history: Vec<Step> = self.history.iter().filter(|step| is_finite(step)).cloned().collect();
        if history.len() > MOST_KEPT_STEPS {
            history.retain(|step| step.held_out.is_some());
            let stride = history.len().div_ceil(MOST_KEPT_STEPS).max(1);
            history = history.into_iter().rev().step_by(stride).collect();
            history.reverse();
        }
        Self { history, progress: self.progress.clone() }
    }
}

fn is_finite(step: &Step) -> bool {
    let mut numbers = vec![step.loss, step.accuracy, step.learning_rate, step.gradient_norm];
    numbers.extend(&step.gradient_norms);
    if let Some(held_out) = &step.held_out {
        numbers.extend([held_out.loss, held_out.accuracy]);
        numbers.extend(&held_out.entropy);
    }
    numbers.iter().all(|number| number.is_finite())
}

impl BuildTab {
    fn record_progress(&mut self, key: Key, mut progress: TrainingProgress) {
        let Some(run) = self.training.run.as_mut().filter(|run| run.key == key) else { return };
        let held_out = progress.steps.iter().rev().find_map(|step| step.held_out.as_ref());
        let best_head = held_out.map(|held_out| held_out.best_head).filter(|_| run.follows_best_head);
        let record = Arc::make_mut(&mut run.record);
        record.history.append(&mut progress.steps);
        record.progress = progress;

        if let Some((layer, head)) = best_head
            && self.trained().is_some()
        {
            self.work.selection.layer = layer;
            self.work.selection.head = head;
        }
    }
}

impl State {
    /// The run with this key, which may have been put aside.
    fn training_run(&mut self, key: Key) -> Option<&mut TrainingRun> {
        let mut runs = self.all_tabs_mut().filter_map(|tabs| tabs.build.training.run.as_mut());
        runs.find(|run| run.key == key || run.source().key() == Some(key))
    }

    pub(in crate::page) fn on_training(&mut self, key: Key, reply: Reply) {
        let training = &mut self.tabs.build.training;
        let started = training.starting.take_if(|run| run.key == key);
        match reply.outcome {
            Outcome::Progress(Event::Training(progress)) | Outcome::Done(Event::Training(progress)) => {
                if let Some(run) = started {
                    let link = run.link.clone();
                    training.run = Some(run);
                    let work = &mut self.tabs.build.work;
                    work.interventions = Interventions::default();
                    // The pinned run had another input. It stays pinned, and the Compare panel offers it.
                    work.reference = Reference::Nothing;
                    match link.filter(|_| self.tabs.build.trained().is_some()) {
                        Some(link) => self.apply_to_trained(&link),
                        None => self.another_example(),
                    }
                }
                for tabs in self.all_tabs_mut() {
                    tabs.build.record_progress(key, (*progress).clone());
                }
            }
            Outcome::Failed(failure) if started.is_some() || self.training_run(key).is_some() => {
                self.report(Place::Training, failure.message);
            }
            _ => {}
        }
    }

    pub(in crate::page) fn on_example(&mut self, tab: Tab, key: Key, reply: Reply) {
        let Outcome::Done(Event::Example { text, size }) = reply.outcome else { return };
        let picture = size.map(|(width, height)| {
            self.hold(t("An example picture").to_owned(), reply.bytes, ReadAs::Pixels { width, height })
        });
        let caption = self.training_run(key).and_then(|run| run.caption_of_example.take());
        let input = match tab {
            Tab::Build => self.training_run(key).map(|run| &mut run.input),
            _ => Some(self.tabs.input_of_mut(tab)),
        };
        let Some(input) = input else { return };
        if picture.is_some() {
            input.kind = InputKind::Picture;
            input.picture = picture;
            input.caption = caption.unwrap_or(text);
        } else {
            input.kind = InputKind::Text;
            input.text = text;
            input.paired = false;
        }
    }

    /// Asks for the weights of a run that has paused or ended, so that they outlive the engine.
    pub(in crate::page) fn sync_training(&mut self) {
        if self.is_training() {
            return;
        }
        let mut wanted = Vec::new();
        for run in self.all_tabs_mut().filter_map(|tabs| tabs.build.training.run.as_mut()) {
            run.finish_link();
            let step = run.progress().done;
            if run.is_live && run.asked_to_keep != Some(step) {
                run.asked_to_keep = Some(step);
                wanted.push((run.key, step));
            }
        }
        for (key, step) in wanted {
            self.outbox.send(Purpose::KeepTrained(key), Request::SaveTrained { key, step });
        }
    }

    pub(in crate::page) fn on_trained_weights(&mut self, key: Key, reply: Reply) {
        if self.training_run(key).is_none() {
            return;
        }
        match reply.outcome {
            Outcome::Done(_) => {
                let weights = self.hold_weights("trained-model", reply.bytes);
                if let Some(run) = self.training_run(key) {
                    run.kept = Some(Kept { key: weights, record: Arc::new(run.record.thinned()) });
                }
            }
            Outcome::Failed(failure) => {
                self.report(
                    Place::Storage,
                    t!("The trained model will not outlive a reload. {message}", message = failure.message),
                );
            }
            _ => {}
        }
    }

    /// Says what was lost, if anything.
    pub(in crate::page) fn end_live_training(&mut self) -> Option<String> {
        self.shelf.retain_mut(|entry| {
            let run = entry.content.tabs_mut().and_then(|tabs| tabs.build.training.run.as_ref());
            run.is_none_or(|run| run.kept.is_some())
        });
        let losses: Vec<String> = self.all_tabs_mut().filter_map(|tabs| tabs.build.training.end_live_run()).collect();
        losses.into_iter().next()
    }
}
