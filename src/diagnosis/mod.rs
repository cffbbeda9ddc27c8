//! From measurements to findings.
//!
//! `rules` and `signs` read a trace and return evidence, `catalogue` describes the causes, and `wording` writes the sentences.

pub mod catalogue;
mod compare;
mod coverage;
mod evidence;
mod experiments;
pub mod explain;
mod finding;
mod layer;
mod rows;
mod rules;
mod signs;
mod stats;
pub mod training;
mod verdict;
mod wording;

use serde::{Deserialize, Serialize};

pub use compare::Comparison;
pub use finding::{CodeFix, Finding, Level, Rule, Severity, Unchecked};
pub use stats::{HeadStats, Label, LayerStats};
pub use verdict::{Spread, Verdict};
pub use wording::{advice_under_title, plain};

use crate::trace::Trace;
use evidence::{Evidence, Observation};
use layer::Layer;
use rows::RowFaults;
use rules::{block, errors, notes, partial_rows, positions, saturation, scale};
use verdict::Summary;

/// What the checks found. A clean report says what was checked, never that the model is correct.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "js", derive(tsify::Tsify))]
#[non_exhaustive]
pub struct Report {
    /// The worst of the findings.
    #[serde(default)]
    pub level: Level,
    /// Whether every row is valid and how many heads are sparse, in plain words.
    pub verdict: String,
    /// The likeliest root cause first, and notes last. They cover a decoder and cross-attention too.
    pub findings: Vec<Finding>,
    /// By layer, then by head.
    pub heads: Vec<Vec<HeadStats>>,
    pub layers: Vec<LayerStats>,
    /// The errors and warnings that this input could have shown.
    pub checked: Vec<Rule>,
    /// Those that it could not, and why.
    #[serde(default)]
    pub unchecked: Vec<Unchecked>,
}

impl Trace {
    /// Measures every row, and says what is wrong with the model.
    pub fn report(&self) -> Report {
        self.report_and_untitled_verdict().0
    }

    /// The second is the verdict for a page, whose headline names the fault already.
    pub(crate) fn report_and_untitled_verdict(&self) -> (Report, String) {
        let mut findings = Vec::new();
        let mut summary = Summary::default();
        let mut heads = Vec::new();
        for part in self.parts() {
            let faults: Vec<RowFaults> = Layer::all(part).map(|layer| RowFaults::of(&layer)).collect();
            let observations = observe(part, self, &faults);
            let part_heads = head_stats(part, &faults, &observations);
            summary.add(part, &faults, &part_heads);
            if part.kind() == self.kind() {
                heads = part_heads;
            }
            findings.extend(observations.iter().map(|observation| wording::finding(observation, part, self)));
        }
        for remark in self.remarks.iter().filter_map(wording::remarks::finding) {
            // A fault that was found in the same maps may well be what raised the doubt.
            let is_explained = findings.iter().any(|other| other.site == remark.site && other.cause.is_some());
            if !(remark.rule == Rule::CausalInDoubt && is_explained) {
                findings.push(remark);
            }
        }
        findings.sort_by_key(|finding| !finding.is_fault());

        let mut checked = Vec::new();
        let mut unchecked = Vec::new();
        for &rule in coverage::RULES {
            let lacks: Option<Vec<_>> = self.parts().map(|part| coverage::lack(part, rule)).collect();
            match lacks {
                Some(lacks) => unchecked.push(Unchecked { rule, reason: wording::reason(lacks[0]) }),
                None => checked.push(rule),
            }
        }
        let mut verdict = wording::summary::sentences(&summary, &findings, true);
        let mut untitled = wording::summary::sentences(&summary, &findings, false);
        if let Some(measured) = &self.measured {
            findings.extend(wording::experiments::notes(measured));
            wording::experiments::cover(self, measured, &mut checked, &mut unchecked);
            let on_masks = wording::experiments::untested_masks(measured, &findings, &checked);
            verdict += on_masks;
            untitled += on_masks;
        }

        let report = Report {
            level: Level::of(&findings),
            verdict,
            findings,
            heads,
            layers: (0..self.layers()).map(|layer| self.layer_stats(layer)).collect(),
            checked,
            unchecked,
        };
        (report, untitled)
    }
}

/// Errors and warnings with the root cause first, and then notes.
fn observe(trace: &Trace, whole: &Trace, faults: &[RowFaults]) -> Vec<Observation> {
    let mut found = errors::find(trace, faults);
    if !coverage::has_real_row(trace) {
        found.push(Observation::of_model(Rule::NoRows, Evidence::NoRealRow));
        return found;
    }
    // Broken rows look sharp or flat for their own reasons, and change the states of every later layer.
    let first_error = found.iter().filter_map(|error| error.layer).min().unwrap_or(trace.layers());
    let rules = [partial_rows::find, scale::find, block::residual, block::norm, block::chain, positions::find];
    found.extend(rules.iter().filter_map(|rule| rule(trace)));
    saturation::add(trace, first_error, &mut found);
    experiments::add(trace, whole, &mut found);

    found.sort_by_key(|observation| {
        let is_vague = observation.rule.severity() != Severity::Error && observation.suspects.cause.is_none();
        (is_vague, observation.layer, observation.rule)
    });

    // Most faults flatten or collapse what comes after them.
    let is_distorted = found.iter().any(|observation| !matches!(observation.rule, Rule::NoPositions | Rule::Design));
    found.extend(notes::uniform(trace).filter(|_| !is_distorted));
    found.extend(notes::identical_layers(trace));
    found.extend(notes::token_collapse(trace).filter(|_| !is_distorted));
    found
}

fn head_stats(trace: &Trace, faults: &[RowFaults], observations: &[Observation]) -> Vec<Vec<HeadStats>> {
    let is_saturated = observations.iter().any(|observation| observation.rule == Rule::Saturated);
    let mut layers = Vec::new();
    for (layer, faults) in Layer::all(trace).zip(faults) {
        let mut heads = stats::of_heads(&layer, faults);
        for (head, stats) in heads.iter_mut().enumerate() {
            if is_saturated && stats.fault.is_none() && saturation::has_part(&layer, head) {
                stats.fault = Some(Rule::Saturated);
            }
        }
        layers.push(heads);
    }
    layers
}
