//! Training the model under Build: the form, and the run that it gave.

mod commands;
mod experiments;
mod linked;
mod replies;

pub use commands::{TrainingAction, TrainingCommand};
pub use linked::LinkedTraining;

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::link::Link;
use super::{BuildTab, Design, Input, Masks};
use crate::config::Task;
use crate::diagnosis::Rule;
use crate::language::t;
use crate::train::{Experiment, Step};
use crate::worker::events::TrainingProgress;
use crate::worker::requests::{Key, ModelSource};
use experiments::OwnSettings;

/// What the next run will be asked to do.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Form {
    pub task: Task,
    /// The other fields of `TrainOptions` as they were typed, by their names in JSON.
    pub fields: BTreeMap<String, String>,
}

impl Default for Form {
    fn default() -> Self {
        Self { task: Task::Reverse, fields: BTreeMap::new() }
    }
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Training {
    pub form: Form,
    pub run: Option<TrainingRun>,
    /// A run whose first step has not come. It replaces the last one only then, since its settings may be refused.
    #[serde(skip)]
    starting: Option<TrainingRun>,
    own_settings: Option<OwnSettings>,
}

/// How a run has gone so far.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
struct Record {
    history: Vec<Step>,
    progress: TrainingProgress,
}

/// A run's weights as a file, and its record up to them. This is what outlives the engine.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
struct Kept {
    key: Key,
    record: Arc<Record>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct TrainingRun {
    pub key: Key,
    /// The controls when it started. While they describe another model or task, it waits out of sight.
    pub design: Design,
    masks: Masks,
    pub task: Task,
    /// The form that it started with. Up to version 2, the stored state lacks it.
    #[serde(default)]
    fields: Option<BTreeMap<String, String>>,
    /// The experiment that it is, and whether with its cure.
    pub experiment: Option<(Experiment, bool)>,
    pub input: Input,
    /// The last of the task's examples that was made its input.
    #[serde(default)]
    example: Option<usize>,
    /// Whether the same model is wanted untrained.
    pub(super) set_aside: bool,
    kept: Option<Kept>,

    /// Whether the engine still has the optimizer's state and the earlier weights, to go on or to replay.
    #[serde(skip)]
    pub is_live: bool,
    #[serde(skip)]
    record: Arc<Record>,
    /// The step being replayed, if it is not the last.
    #[serde(skip)]
    pub replay: Option<usize>,
    /// Whether the selection follows the best head. It stops once the user picks one.
    #[serde(skip)]
    follows_best_head: bool,
    /// The link that it is being trained for.
    #[serde(skip)]
    link: Option<Box<Link>>,
    /// The words to give the example that is on its way, in place of its own.
    #[serde(skip)]
    caption_of_example: Option<String>,
    /// The last step whose weights were asked for, to keep them.
    #[serde(skip)]
    asked_to_keep: Option<usize>,
}

impl TrainingRun {
    /// After a reload, a long history has only some of its steps.
    pub fn history(&self) -> &[Step] {
        &self.record.history
    }

    pub fn progress(&self) -> &TrainingProgress {
        &self.record.progress
    }

    pub fn has_diverged(&self) -> bool {
        self.progress().findings.iter().any(|finding| finding.rule == Rule::Diverged)
    }

    pub fn step_in_view(&self) -> usize {
        self.replay.unwrap_or(self.progress().done)
    }

    pub(super) fn source(&self) -> ModelSource {
        match &self.kept {
            Some(kept) if !self.is_live => ModelSource::whole(kept.key),
            _ => ModelSource::Trained { key: self.key, step: self.step_in_view() },
        }
    }
}

impl Training {
    /// Whether there is a run to discard, or settings of the user's own to give back.
    pub fn can_reset(&self) -> bool {
        self.run.is_some() || self.own_settings.is_some()
    }

    pub(super) fn keys(&self) -> Vec<Key> {
        let mut keys = Vec::new();
        for run in self.run.iter().chain(&self.starting) {
            keys.extend(run.is_live.then_some(run.key));
            keys.extend(run.kept.as_ref().map(|kept| kept.key));
            keys.extend(run.input.keys());
        }
        keys
    }

    pub(super) fn abandon_start(&mut self) {
        self.starting = None;
    }

    pub(super) fn forget(&mut self, key: Key) {
        let Some(run) = &mut self.run else { return };
        run.input.forget(key);
        run.kept.take_if(|kept| kept.key == key);
        if run.kept.is_none() && !run.is_live {
            self.run = None;
        }
    }

    /// Falls back on the weights that were kept, now that the engine has lost the run. Says what that cost, if anything.
    pub(super) fn end_live_run(&mut self) -> Option<String> {
        self.abandon_start();
        let run = self.run.as_mut()?;
        let Some(kept) = &run.kept else {
            self.run = None;
            return Some(
                t("The training run was under way, and is lost. Weights are kept once it pauses or ends.").into(),
            );
        };
        let kept_steps = kept.record.progress.done;
        let lost_steps = run.progress().done > kept_steps;
        run.record = kept.record.clone();
        run.is_live = false;
        run.replay = None;
        lost_steps.then(|| t!("The training after step {kept_steps} is lost.", kept_steps))
    }
}

impl BuildTab {
    /// The training run, if its model and task are the ones that the controls describe.
    pub fn run_of_controls(&self) -> Option<&TrainingRun> {
        let run = self.training.run.as_ref()?;
        let same_model =
            run.design.options() == self.design.options() && run.masks.built_in() == self.work.masks.built_in();
        (same_model && run.task == self.training.form.task).then_some(run)
    }

    /// The same, unless the model is wanted untrained.
    pub fn trained(&self) -> Option<&TrainingRun> {
        self.run_of_controls().filter(|run| !run.set_aside)
    }

    /// Whether the run in view can go on, and would do so under other masks than the controls have now.
    pub fn trains_under_other_masks(&self) -> bool {
        let masks = &self.work.masks;
        let differs =
            |run: &TrainingRun| run.masks.causal != masks.causal || run.masks.attention() != masks.attention();
        self.trained().is_some_and(|run| run.is_live && differs(run))
    }
}
