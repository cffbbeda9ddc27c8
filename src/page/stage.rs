//! The switch beside the sliders: the same encoder untrained, trained, and with a bug.

use strum::VariantArray;

use super::{ModelName, State, Tab, TrainingRun};
use crate::config::{Bug, Task};
use crate::diagnosis::{Rule, catalogue};
use crate::language::t;

/// It shows at a glance in a model of any size, and makes attention sparse for the wrong reason.
const FIRST_BUG: Bug = Bug::MaskInverted;

#[derive(Debug, Clone, Copy, PartialEq, Eq, VariantArray)]
pub enum Stage {
    Untrained,
    Trained,
    WithBug,
}

impl std::fmt::Display for Stage {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        formatter.write_str(match self {
            Self::Untrained => t("Untrained"),
            Self::Trained => t("Trained"),
            Self::WithBug => t("With a bug"),
        })
    }
}

impl State {
    /// The one that Build's controls describe.
    pub fn stage(&self) -> Stage {
        let build = &self.tabs.build;
        if build.work.interventions.bug.is_some() && !self.is_about_to_train() {
            Stage::WithBug
        } else if build.trained().is_some() || self.is_about_to_train() {
            Stage::Trained
        } else {
            Stage::Untrained
        }
    }

    pub(super) fn set_stage(&mut self, stage: Stage) {
        self.tabs.chosen = Tab::Build;
        let interventions = &mut self.tabs.build.work.interventions;
        match stage {
            Stage::Untrained => {
                interventions.plant(None, None);
                self.set_training_aside();
            }
            Stage::Trained => {
                interventions.plant(None, None);
                self.train_or_show();
            }
            Stage::WithBug if interventions.bug.is_none() => {
                interventions.plant(Some(FIRST_BUG), None);
                // A start would take the bug out again.
                if self.is_about_to_train() {
                    self.set_training_aside();
                }
            }
            Stage::WithBug => {}
        }
    }

    /// Why the picture of Build's model looks as it does.
    pub fn stage_note(&self) -> Option<String> {
        let shown = self.shown().filter(|shown| shown.plan.tab == Tab::Build)?;
        if let Some(bug) = shown.run()?.options.bug {
            return Some(about_bug(bug));
        }
        if shown.model != ModelName::Untrained {
            return Some(about_training(self.tabs.trained()?, shown.grid.has_sparse_head()));
        }
        let is_flat = shown.overview.verdict.findings.iter().any(|finding| finding.rule == Rule::Uniform);
        let note = if is_flat {
            t(
                "Untrained attention is flat, and should be: random weights score every key alike. Training makes it sparse.",
            )
        } else {
            t("These weights are random, so any pattern comes from their size or from a mask. Nothing was learned.")
        };
        Some(note.to_owned())
    }
}

fn about_bug(bug: Bug) -> String {
    if bug == FIRST_BUG {
        return t(
            "The mask is inverted on purpose, so every query looks only at padding. Sparse is not always healthy.",
        )
        .to_owned();
    }
    t!("One line of the code is wrong on purpose: “{title}”.", title = catalogue::entry(bug).title)
}

fn about_training(run: &TrainingRun, has_sparse_head: bool) -> String {
    let task = match run.task {
        Task::Reverse => t("to write digits backwards"),
        Task::Pointer => t("to fetch the digit that another points at"),
        Task::Lookup => t("to look up a key's value"),
        Task::Sort => t("to sort digits"),
        Task::Fusion => t("to find colours in a picture"),
        Task::Masked => t("to fill gaps in one short text"),
    };
    let progress = run.progress();
    if progress.findings.iter().any(|finding| finding.is_fault()) {
        t!("It was to learn a toy task, {task}, and its training went wrong.", task)
    } else if !progress.finished || run.replay.is_some() {
        t!("It is partway through learning a toy task, {task}.", task)
    } else if has_sparse_head {
        t!("It has learned a toy task, {task}, and no language. The heads that do this work became sparse.", task)
    } else {
        t!("It has learned a toy task, {task}, and no language. It needed no sparse head for that.", task)
    }
}
