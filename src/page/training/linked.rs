//! Weights cannot travel with a link, but training is seeded. So a link says how to train the model again.

use serde::{Deserialize, Serialize};

use super::{Form, TrainingRun};
use crate::config::Task;
use crate::limits;
use crate::page::link::{Link, changed_pairs};
use crate::page::{Masks, State, Tab};

/// Its fields' names and defaults are part of the link's format.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct LinkedTraining {
    /// `None` if there is nothing to train again.
    pub task: Option<Task>,
    pub steps: usize,
    /// The training form, and the masks that the run started with. Each is a list of names and values, as a link is.
    training: String,
    training_masks: String,
    replay: Option<usize>,
    /// Which of the task's example pictures is the input.
    pub example: Option<usize>,
}

impl LinkedTraining {
    fn form(&self) -> Option<Form> {
        Some(Form { task: self.task?, fields: serde_urlencoded::from_str(&self.training).ok()? })
    }

    fn masks(&self) -> Option<Masks> {
        serde_urlencoded::from_str(&self.training_masks).ok()
    }

    pub fn is_possible(&self) -> bool {
        self.steps <= limits::TRAINING_STEPS && self.masks().is_some()
    }

    fn gives_same_weights_as(&self, other: &Self) -> bool {
        self.task.is_some() && *self == Self { replay: self.replay, example: self.example, ..other.clone() }
    }
}

impl TrainingRun {
    /// A passage of the user's own stays out of links, and version 2 of the stored state did not keep a run's form.
    pub(in crate::page) fn linked(&self, shows_example_picture: bool) -> LinkedTraining {
        let Some(mut fields) = self.fields.clone().filter(|_| self.task != Task::Masked) else {
            return LinkedTraining::default();
        };
        fields.retain(|name, text| name != "text" && !text.is_empty());
        let masks = changed_pairs(&Masks { padding: 0, ..self.masks.clone() });
        LinkedTraining {
            task: Some(self.task),
            steps: self.progress().done,
            training: serde_urlencoded::to_string(fields).unwrap_or_default(),
            training_masks: serde_urlencoded::to_string(masks).unwrap_or_default(),
            replay: self.replay,
            example: self.example.filter(|_| shows_example_picture),
        }
    }

    /// Whether it is the run that a link was made from, or one with the same weights.
    pub(in crate::page) fn is_that_of(&self, link: &Link) -> bool {
        let is_twin = self.design == link.design && self.linked(false).gives_same_weights_as(&link.training);
        link.fields.trained == Some(self.key) || is_twin
    }

    /// Once training for a link has stopped, the step that the link replays can be shown.
    pub(super) fn finish_link(&mut self) {
        if let Some(link) = self.link.take() {
            self.replay = self.replay.or(link.training.replay.filter(|&step| step < self.progress().done));
        }
    }
}

impl State {
    /// The link whose model is being trained.
    pub(in crate::page) fn link_in_training(&self) -> Option<&Link> {
        let build = &self.tabs.build;
        let run = build.training.starting.as_ref().or(build.trained())?;
        run.link.as_deref().filter(|_| self.is_training())
    }

    /// Returns whether the link says how. Its input and view are applied with the first step.
    pub(in crate::page) fn train_for_link(&mut self, link: &Link) -> bool {
        let (Some(mut form), Some(masks)) = (link.training.form(), link.training.masks()) else { return false };
        let build = &mut self.tabs.build;
        build.end_experiment();
        build.set_design(link.design.clone());
        form.fields.extend(build.training.form.fields.remove_entry("text"));
        build.training.form = form;
        build.work.masks = masks;
        self.begin_training(Some(link.training.steps));
        let build = &mut self.tabs.build;
        build.work.masks = link.masks.clone();
        if let Some(run) = &mut build.training.starting {
            run.link = Some(Box::new(link.clone()));
            run.follows_best_head = false;
        }
        true
    }

    /// Gives the trained model the link's input and view.
    pub(in crate::page) fn apply_to_trained(&mut self, link: &Link) {
        self.apply_workspace(link, Tab::Build);
        if let Some(index) = link.training.example {
            self.show_example(index, Some(link.fields.caption.clone()));
        }
    }
}
