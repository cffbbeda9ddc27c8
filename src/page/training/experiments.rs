//! An experiment puts its settings in place of the user's, until those are given back.

use serde::{Deserialize, Serialize};

use super::Form;
use crate::config::{Config, Preset, Task};
use crate::page::link::pairs_of;
use crate::page::{BuildTab, Design, Masks};
use crate::train::Experiment;

/// The user's own settings, while an experiment's stand in their place.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct OwnSettings {
    design: Design,
    masks: Masks,
    form: Form,
    /// That experiment, and whether with its cure.
    #[serde(default)]
    experiment: Option<(Experiment, bool)>,
}

impl BuildTab {
    /// The experiment whose settings the controls have, and whether with its cure.
    pub fn experiment(&self) -> Option<(Experiment, bool)> {
        // Up to version 2 of the stored state, only the run says.
        let of_run = self.training.run.as_ref().and_then(|run| run.experiment);
        self.training.own_settings.as_ref()?.experiment.or(of_run)
    }

    pub(super) fn take_experiment(&mut self, experiment: Experiment, cured: bool) {
        self.end_experiment();
        self.training.own_settings = Some(OwnSettings {
            design: self.design.clone(),
            masks: self.work.masks.clone(),
            form: self.training.form.clone(),
            experiment: Some((experiment, cured)),
        });
        let mut options = if cured { experiment.cured() } else { experiment.broken() };
        let small = Config { d_model: 16, heads: 1, layers: 1, d_ff: 32, ..Config::default() };
        let config = options.model.take().unwrap_or_default().over(small);
        self.set_design(Design::of_config(&config, Preset::Default, config.seed as usize));
        self.work.masks = Masks::default();

        let mut form = Form { task: options.task.take().unwrap_or(Task::Reverse), ..Form::default() };
        form.fields.extend(pairs_of(&options));
        self.training.form = form;
    }

    pub(in crate::page) fn end_experiment(&mut self) {
        if let Some(own) = self.training.own_settings.take() {
            self.set_design(own.design);
            self.work.masks = own.masks;
            self.training.form = own.form;
        }
    }

    /// Brings back the controls as they were when the run started.
    pub(in crate::page) fn show_trained(&mut self) {
        let Some(run) = self.training.run.clone() else { return };
        match run.experiment {
            same if same == self.experiment() => {}
            Some((experiment, cured)) => self.take_experiment(experiment, cured),
            None => self.end_experiment(),
        }
        self.training.form.task = run.task;
        self.work.masks = Masks { padding: self.work.masks.padding, ..run.masks.clone() };
        self.set_design(run.design.clone());
        self.training.run = Some(super::TrainingRun { set_aside: false, ..run });
    }
}
