//! The verdict as the page shows it: with the gradients, which are measured once the picture is painted.

use super::details::QUICK_MILLISECONDS;
use super::{Place, Shown, State};
use crate::diagnosis::{Gradients, Verdict};
use crate::language::t;
use crate::trace::SiteKind;

impl State {
    pub fn verdict(&self) -> Option<Verdict> {
        let shown = self.shown()?;
        let failure = self.problems.get(&Place::Gradients).map(String::as_str);
        let gradients = match (why_no_gradients(shown).or(failure), self.gradient_flow()) {
            (Some(reason), _) => Gradients::NotMeasured(reason),
            (None, Some(flow)) => Gradients::Measured { norms: &flow.norms, findings: &flow.findings },
            (None, None) => Gradients::NotMeasured(t("It takes a backward pass, which has not ended yet.")),
        };
        Some(shown.verdict().with_gradients(gradients))
    }

    /// Whether the checklist lacks gradients that could be measured.
    pub fn lacks_gradients(&self) -> bool {
        let is_possible = self.shown().is_some_and(|shown| why_no_gradients(shown).is_none());
        is_possible && !self.details.gradients_requested
    }

    /// Whether they take so little that nobody need ask, and would hold up nothing else.
    pub fn has_time_for_gradients(&self) -> bool {
        let is_quick = self.shown().is_some_and(|shown| shown.overview.milliseconds < QUICK_MILLISECONDS);
        is_quick && !self.is_running() && !self.is_training()
    }
}

fn why_no_gradients(shown: &Shown) -> Option<&'static str> {
    let Some(run) = shown.run() else {
        return Some(t("It needs the model's backward pass, and a file has only the maps."));
    };
    if run.options.bug.is_some() {
        return Some(t("The backward pass is that of the correct model, so it says nothing of the planted bug."));
    }
    let is_encoder = shown.overview.site == SiteKind::SelfAttention;
    (!is_encoder).then_some(t("Gradients are measured in the encoder. Choose it under Attention."))
}
