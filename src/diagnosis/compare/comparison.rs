//! The comparison of two traces, as users get it.

use serde::{Deserialize, Serialize};

use super::gaps::Gaps;
use super::reason;
use crate::config::Bug;
use crate::diagnosis::catalogue;
use crate::diagnosis::evidence::Evidence;
use crate::diagnosis::finding::Finding;
use crate::diagnosis::resolve;
use crate::diagnosis::search::budget::{SearchBudget, to_the_end};
use crate::diagnosis::wording::Context;
use crate::error::Result;
use crate::kernel::larger;
use crate::trace::Trace;

/// Two f32 implementations of one model differ by about 4e-6 in a weight, and the wrong GELU by 1e-3.
const USUAL_ROUNDING: f32 = 1e-4;

/// How two traces differ. Rows of padding queries are left out.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "js", derive(tsify::Tsify))]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Comparison {
    /// Empty if they agree. Else a `mismatch` at the first layer, head and row that differ, or the note `silenced`.
    pub findings: Vec<Finding>,
    /// The largest difference in each head, by layer and then by head.
    pub differences: Vec<Vec<f32>>,
    /// Rounding explains a difference this large: 1e-4, or the largest in the layers that agree.
    pub tolerance: f32,
    /// Whether 16-bit numbers were allowed for, as under autocast.
    #[serde(default)]
    pub half_precision: bool,
    /// The mistake that reproduces the first layer that differs, if one does. The finding lists any others that do.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub bug: Option<Bug>,
}

/// A comparison, and the evidence that a verdict joins with that of each trace.
#[derive(Debug)]
pub struct Compared {
    pub comparison: Comparison,
    pub evidence: Vec<Evidence>,
}

impl Comparison {
    fn of(gaps: &Gaps) -> Self {
        let agreeing_layers = gaps.first.as_ref().map_or(gaps.largest.len(), |first| first.layer);
        let tolerance = gaps.largest[..agreeing_layers].iter().flatten().copied().fold(USUAL_ROUNDING, larger);
        Self { differences: gaps.largest.clone(), tolerance, half_precision: gaps.is_coarse, ..Self::default() }
    }
}

impl Trace {
    /// Compares every map with another trace's, and two runs' outputs. One side may have more padding at the end.
    ///
    /// If one of the two is a model's run, known mistakes are tried on that model.
    pub fn compare(&self, other: &Self) -> Result<Comparison> {
        Ok(self.compared_with(other)?.comparison)
    }

    pub(crate) fn compared_with(&self, other: &Self) -> Result<Compared> {
        to_the_end(self.compare_in_steps(other, &SearchBudget::default()))
    }

    pub(crate) async fn compare_in_steps(&self, other: &Self, budget: &SearchBudget) -> Result<Compared> {
        let gaps = Gaps::measure(self, other, budget).await?;
        let mut evidence = reason::behind(&gaps, self, other, budget).await?;
        // What a run's decoder reads, and even what it writes, follows from any difference in its encoder.
        let run = self.record().or(other.record());
        if evidence.is_empty() || run.is_none() {
            for ours in self.parts().skip(1) {
                let Some(theirs) = other.other(ours.kind()) else { continue };
                let gaps = Gaps::measure(ours, theirs, budget).await?;
                evidence.extend(reason::behind(&gaps, ours, theirs, budget).await?);
            }
        }
        let context = Context { config: run.map(|run| &run.encoder.config), ..Context::of(self) };
        let findings = resolve::findings(evidence.clone(), context);
        let bug = findings.first().and_then(|first| catalogue::entry(first.cause?).bug());
        Ok(Compared { comparison: Comparison { findings, bug, ..Comparison::of(&gaps) }, evidence })
    }

    /// The (layer, head, item) of the first maps that differ, if the two line up.
    pub(crate) fn first_difference(&self, other: &Self) -> Option<(usize, usize, usize)> {
        let first = Gaps::measure_at_once(self, other).ok()?.first?;
        let row = first.difference.row()?;
        Some((first.layer, row.head, row.item))
    }

    /// The differences alone, with no finding.
    pub(crate) fn gaps(&self, other: &Self) -> Result<Comparison> {
        Ok(Comparison::of(&Gaps::measure_at_once(self, other)?))
    }
}
