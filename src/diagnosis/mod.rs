//! From measurements to findings. No rule knows which bug, if any, was planted.

pub mod catalogue;
mod compare;
mod errors;
mod finding;
pub mod notes;
pub mod rows;
pub mod training;
mod verdict;
mod warnings;
mod wording;

use serde::{Deserialize, Serialize};

use crate::trace::Trace;
use crate::trace::flow::mean;
use crate::trace::stats::{HeadStats, LayerStats};
pub use compare::Comparison;
pub use finding::{Finding, Rule, Severity};

/// What the checks found. A clean report says what was checked, never that the model is correct.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "js", derive(tsify::Tsify))]
#[non_exhaustive]
pub struct Report {
    /// Whether every row is valid and how many heads are sparse, in plain words.
    pub verdict: String,
    /// The likeliest root cause first, and notes last.
    pub findings: Vec<Finding>,
    /// By layer, then by head.
    pub heads: Vec<Vec<HeadStats>>,
    pub layers: Vec<LayerStats>,
    /// The errors and warnings that this input could have shown.
    pub checked: Vec<Rule>,
}

impl Trace {
    /// Measures every row, and says what is wrong with the model.
    pub fn report(&self) -> Report {
        let layers: Vec<LayerStats> = (0..self.shape.layers).map(|layer| self.layer_stats(layer)).collect();
        let mut heads: Vec<Vec<HeadStats>> = (0..self.shape.layers).map(|layer| self.head_stats(layer)).collect();
        let checked = self.checked();
        let mut findings = self.faults(&checked);
        let has = |rule| findings.iter().any(|finding: &Finding| finding.rule == rule);
        if has(Rule::Saturated) {
            self.mark_saturated(&mut heads);
        }
        // Broken rows, lost residuals and saturation each flatten or collapse what comes after them.
        let explained = has(Rule::Residual)
            || has(Rule::Saturated)
            || findings.iter().any(|finding| finding.severity == Severity::Error);
        let uniform =
            mean(layers.iter().filter_map(|layer| layer.entropy)).and_then(notes::uniform).filter(|_| !explained);
        let collapse = notes::token_collapse(self).filter(|_| !explained);
        findings
            .extend(uniform.into_iter().chain(notes::identical_layers(self)).chain(collapse).chain(self.notes.clone()));
        Report { verdict: verdict::state(self, &findings, &heads), findings, heads, layers, checked }
    }

    fn checked(&self) -> Vec<Rule> {
        let padded = (0..self.shape.items).any(|item| self.keys_of(item).iter().any(|token| !token.is_real()));
        let applies = |rule: &Rule| match rule {
            Rule::InvertedMask | Rule::PaddingLeak => padded,
            Rule::FutureLeak => self.causal,
            Rule::Saturated => warnings::can_judge_scale(self),
            Rule::Residual => warnings::can_judge_scale(self) && self.record().is_some(),
            Rule::NoPositions => warnings::twins(self).is_some(),
            _ => *rule <= Rule::RowSum,
        };
        Rule::ALL.iter().copied().filter(applies).collect()
    }

    /// Errors and warnings by layer and then by rule, without those that merely follow from an earlier one.
    fn faults(&self, checked: &[Rule]) -> Vec<Finding> {
        let mut findings = errors::find(self);
        let checks = [
            (Rule::Saturated, warnings::saturated as fn(&Self) -> _),
            (Rule::Residual, warnings::residual),
            (Rule::NoPositions, warnings::no_positions),
        ];
        findings.extend(checks.iter().filter(|check| checked.contains(&check.0)).filter_map(|check| check.1(self)));
        findings.sort_by_key(|finding| (finding.layer, finding.rule));
        // Whatever went wrong first has changed the states of every later layer, and warnings measure those states.
        let first = findings.first().and_then(|finding| finding.layer);
        findings.retain(|finding| finding.severity == Severity::Error || finding.layer == first);
        findings
    }

    fn mark_saturated(&self, heads: &mut [Vec<HeadStats>]) {
        for (layer, heads) in
            heads.iter_mut().enumerate().filter(|(layer, _)| warnings::saturation(self, self.survey(*layer)).is_some())
        {
            for (head, survey) in heads.iter_mut().zip(self.survey(layer)) {
                head.fault =
                    head.fault.or(warnings::saturation(self, std::slice::from_ref(survey)).map(|_| Rule::Saturated));
            }
        }
    }
}
