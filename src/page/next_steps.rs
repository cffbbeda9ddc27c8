//! The buttons beside the verdict.

use super::{InputKind, ModelName, Place, Reference, State, Tab};
use crate::config::EmbeddingInit;
use crate::diagnosis::Rule;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum NextStep {
    /// Scrolls to the control that keeps the run from being made.
    ShowProblem,
    ShowQuestion,
    CancelCheck,
    /// Checks the attention file against the weights, after that was cancelled.
    Check,
    ShowFinding,
    /// Opens the menu of bugs to plant.
    BreakIt,
    RemoveBug,
    ScaleEmbeddings,
    TryPretrained,
}

impl State {
    pub fn next_steps(&self) -> Vec<NextStep> {
        if self.open_question().is_some() {
            return vec![NextStep::ShowQuestion];
        }
        if self.check_progress().is_some() {
            return vec![NextStep::CancelCheck];
        }
        // A problem with the input stands right above the verdict.
        if self.run_problem().is_some_and(|(place, _)| *place != Place::Input) {
            return vec![NextStep::ShowProblem];
        }
        let Some(shown) = self.shown().filter(|shown| shown.plan.tab == self.tabs.in_view()) else { return Vec::new() };
        let alarm = shown.first_alarm();
        let mut steps = Vec::new();
        if alarm.is_some() {
            steps.push(NextStep::ShowFinding);
        }
        if self.references().contains(&Reference::Fitted) && self.reference() != Reference::Fitted {
            steps.push(NextStep::Check);
        }
        if shown.run().is_some_and(|run| run.options.bug.is_some()) {
            steps.push(NextStep::RemoveBug);
            return steps;
        }
        if alarm.is_none() && shown.run().is_some() && shown.plan.tab == Tab::Pretrained {
            steps.push(NextStep::BreakIt);
        }
        if shown.model != ModelName::Untrained || shown.plan.tab != Tab::Build {
            return steps;
        }

        let design = &self.tabs.build.design;
        let reads_text = self.tabs.input().kind == InputKind::Text;
        let has_large_embeddings = design.scale_embedding && design.embedding_init != EmbeddingInit::Scaled;
        let is_saturated = alarm.is_some_and(|alarm| alarm.rule == Rule::Saturated && alarm.layer == Some(0));
        if is_saturated && has_large_embeddings && reads_text {
            steps.push(NextStep::ScaleEmbeddings);
        }
        if reads_text && self.downloading().is_none() {
            steps.push(NextStep::TryPretrained);
        }
        steps
    }
}
