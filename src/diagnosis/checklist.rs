//! The five checks that tutorials give, each with what was measured.

use serde::{Deserialize, Serialize};

use super::catalogue;
use super::finding::{Finding, Rule};
use super::layer::Layer;
use super::observation::RowPlace;
use super::report::Examination;
use super::rows::RowFaults;
use super::summary::{Caveat, Spread};
use super::wording;
use crate::kernel::{larger, smaller};
use crate::trace::{SiteKind, Trace};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Advice {
    RowsSumToOne,
    NoBlankRow,
    Sparse,
    ResidualKeepsScale,
    SteadyGradients,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Mark {
    Holds,
    Fails,
    /// It does not hold, and a correct model need not meet it.
    FailsHarmlessly,
    NotTested,
}

/// A row of a map to look at.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Spot {
    pub site: SiteKind,
    pub layer: usize,
    pub head: usize,
    pub item: usize,
    pub query: usize,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct ChecklistItem {
    pub advice: Advice,
    pub mark: Mark,
    /// The measurement, in a few words.
    pub number: String,
    pub evidence: String,
    pub spot: Option<Spot>,
}

/// What was measured for one check.
pub(super) enum Reading<'a> {
    Sums {
        least: f32,
        most: f32,
        off: usize,
        not_finite: usize,
        rows: usize,
    },
    BlankRows {
        zeros: usize,
        ones: usize,
        rows: usize,
    },
    Sparsity {
        sparse: usize,
        heads: usize,
        spread: Spread,
        caveat: Option<Caveat>,
    },
    /// The least and the most of a sublayer's output over its input, where the states were seen.
    Residual {
        scales: Option<[f32; 2]>,
    },
    Gradients {
        norms: &'a [f32],
    },
    Fault(&'a Finding),
    NoValidRow,
    NoChoiceOfKeys,
    Unchecked(&'a str),
}

/// What is known of the gradients, which are measured apart from the run.
#[derive(Clone, Copy)]
pub enum Gradients<'a> {
    Measured { norms: &'a [f32], findings: &'a [Finding] },
    NotMeasured(&'a str),
}

fn item(advice: Advice, mark: Mark, reading: Reading, spot: Option<Spot>) -> ChecklistItem {
    let (number, evidence) = wording::checklist::describe(&reading);
    ChecklistItem { advice, mark, number, evidence, spot }
}

fn holds_unless(fails: bool) -> Mark {
    if fails { Mark::Fails } else { Mark::Holds }
}

fn spot(layer: &Layer, RowPlace { head, item, query }: RowPlace) -> Spot {
    Spot { site: layer.trace.kind(), layer: layer.index, head, item, query }
}

/// The first four checks. `findings` are those of the whole verdict.
pub(super) fn of_run(trace: &Trace, examination: &Examination, findings: &[Finding]) -> Vec<ChecklistItem> {
    let layers: Vec<Layer> = trace.views().flat_map(Layer::all).collect();
    vec![sums(&layers), blank_rows(&layers), sparsity(&layers, examination), residual(examination, findings)]
}

fn sums(layers: &[Layer]) -> ChecklistItem {
    let (mut least, mut most) = (f32::INFINITY, f32::NEG_INFINITY);
    let (mut rows, mut off, mut not_finite) = (0, 0, 0);
    let mut worst: Option<(f32, Spot)> = None;
    for layer in layers {
        let tolerance = layer.sum_tolerance();
        for (place, row) in layer.placed_measures().filter(|(_, row)| row.real || !row.sum.is_finite()) {
            let distance = if row.sum.is_finite() { (row.sum - 1.0).abs() } else { f32::INFINITY };
            rows += 1;
            off += usize::from(distance > tolerance);
            not_finite += usize::from(!row.sum.is_finite());
            least = least.min(row.sum);
            most = most.max(row.sum);
            if worst.is_none_or(|(furthest, _)| distance > furthest) {
                worst = Some((distance, spot(layer, place)));
            }
        }
    }
    let Some((_, worst)) = worst else { return item(Advice::RowsSumToOne, Mark::NotTested, Reading::NoValidRow, None) };
    let reading = Reading::Sums { least, most, off, not_finite, rows };
    item(Advice::RowsSumToOne, holds_unless(off > 0), reading, Some(worst))
}

fn blank_rows(layers: &[Layer]) -> ChecklistItem {
    let (mut rows, mut zeros, mut ones) = (0, 0, 0);
    let mut first = None;
    for layer in layers {
        let faults = RowFaults::of(layer);
        rows += layer.real_measures().count();
        zeros += faults.count(Rule::ZeroRow);
        ones += faults.count(Rule::AllOneRow);
        let mut blank = faults.places(layer, Rule::ZeroRow).chain(faults.places(layer, Rule::AllOneRow));
        first = first.or_else(|| Some(spot(layer, blank.next()?)));
    }
    if rows == 0 {
        return item(Advice::NoBlankRow, Mark::NotTested, Reading::NoValidRow, None);
    }
    item(Advice::NoBlankRow, holds_unless(first.is_some()), Reading::BlankRows { zeros, ones, rows }, first)
}

fn sparsity(layers: &[Layer], examination: &Examination) -> ChecklistItem {
    let summary = &examination.summary;
    let Some(spread) = summary.spread() else {
        let reason = if summary.counted_rows == 0 { Reading::NoValidRow } else { Reading::NoChoiceOfKeys };
        return item(Advice::Sparse, Mark::NotTested, reason, None);
    };
    let caveat = examination.caveat();
    let mark = match caveat {
        Some(Caveat::OversizedScores | Caveat::KeysHiddenByMistake) => Mark::Fails,
        Some(Caveat::TooShortToTell) => Mark::NotTested,
        _ if summary.sparse_heads == 0 => Mark::FailsHarmlessly,
        _ => Mark::Holds,
    };
    let mut entropies = Vec::new();
    for layer in layers {
        for (head, survey) in layer.heads.iter().enumerate() {
            entropies
                .extend(survey.entropy.map(|entropy| (entropy, spot(layer, RowPlace { head, ..RowPlace::default() }))));
        }
    }
    let sharpest = entropies.into_iter().min_by(|a, b| a.0.total_cmp(&b.0)).map(|(_, spot)| spot);
    let reading = Reading::Sparsity { sparse: summary.sparse_heads, heads: summary.heads, spread, caveat };
    item(Advice::Sparse, mark, reading, sharpest)
}

/// No range of sizes tells correct models from wrong ones, so the sum and the norm that keep the scale are checked.
const KEEP_THE_SCALE: [Rule; 2] = [Rule::Residual, Rule::Unnormalised];

fn breaks_the_scale(finding: &Finding) -> bool {
    let entry = finding.cause.map(catalogue::entry);
    let is_at_residual = entry.is_some_and(|entry| entry.steps.iter().any(|step| step.ends_with("-residual")));
    let is_at_norm = entry.is_some_and(|entry| entry.explains.contains(&Rule::Unnormalised));
    finding.is_fault() && (KEEP_THE_SCALE.contains(&finding.rule) || is_at_residual || is_at_norm)
}

fn residual(examination: &Examination, findings: &[Finding]) -> ChecklistItem {
    let report = &examination.report;
    if let Some(fault) = findings.iter().find(|finding| breaks_the_scale(finding)) {
        return item(Advice::ResidualKeepsScale, Mark::Fails, Reading::Fault(fault), None);
    }
    if let Some(unchecked) = report.unchecked.iter().find(|unchecked| KEEP_THE_SCALE.contains(&unchecked.rule)) {
        return item(Advice::ResidualKeepsScale, Mark::NotTested, Reading::Unchecked(&unchecked.reason), None);
    }
    let scales = report.layers.iter().flat_map(|layer| [layer.attention_scale, layer.feed_forward_scale]).flatten();
    let scales = scales.clone().reduce(smaller).zip(scales.reduce(larger)).map(<[f32; 2]>::from);
    item(Advice::ResidualKeepsScale, Mark::Holds, Reading::Residual { scales }, None)
}

/// The fifth check. `findings` are those of the whole verdict, and so of training too.
pub(super) fn of_gradients(gradients: Gradients, findings: &[Finding]) -> ChecklistItem {
    let is_about_gradients = |finding: &&Finding| matches!(finding.rule, Rule::Diverged | Rule::GradientFlow);
    let (mark, reading) = match (findings.iter().find(is_about_gradients), gradients) {
        (Some(fault), _) => (Mark::Fails, Reading::Fault(fault)),
        (_, Gradients::Measured { norms, .. }) => (Mark::Holds, Reading::Gradients { norms }),
        (_, Gradients::NotMeasured(reason)) => (Mark::NotTested, Reading::Unchecked(reason)),
    };
    item(Advice::SteadyGradients, mark, reading, None)
}
