//! Which error each row shows by itself. What lies behind it is for the signs to say.

use std::collections::BTreeSet;

use super::evidence::Evidence;
use super::finding::Rule;
use super::layer::Layer;
use super::observation::{FaultyRow, Observation, RowPlace};
use super::rules::partial_rows;
use crate::input::token::Kind;
use crate::trace::Trace;
use crate::trace::survey::RowMeasure;

/// The share of a row that may lie on keys it must not see.
pub const LEAK: f32 = 1e-3;

/// The fault of each row of a layer, in the order of [`Layer::measures`].
pub struct RowFaults {
    faults: Vec<Option<Rule>>,
    rows_in_head: usize,
}

/// The fault of one row. `tolerance` is how far its sum may be from 1.
fn judge(row: &RowMeasure, tolerance: f32, may_be_partial: bool) -> Option<Rule> {
    // A masked score that was saved in place of a weight.
    if row.sum == f32::NEG_INFINITY {
        return Some(Rule::RawScores);
    }
    if !row.sum.is_finite() {
        return Some(Rule::NonFinite);
    }
    // What a padding query attends to is thrown away. Only its NaN could spread.
    if !row.real {
        return None;
    }
    let is_all_ones = row.choices() > 1 && row.most == 1.0 && row.sum == row.choices() as f32;
    let too_high = row.sum > 1.0 + tolerance;
    let too_low = row.sum < 1.0 - tolerance;
    if row.least < 0.0 {
        Some(Rule::RawScores)
    } else if is_all_ones {
        Some(Rule::AllOneRow)
    } else if too_low && row.most == 0.0 {
        Some(Rule::ZeroRow)
    } else if too_high || (too_low && !may_be_partial) {
        Some(Rule::RowSum)
    } else if row.on_padding > LEAK {
        Some(Rule::PaddingLeak)
    } else if row.on_future > LEAK {
        Some(Rule::FutureLeak)
    } else {
        None
    }
}

impl RowFaults {
    pub fn of(layer: &Layer) -> Self {
        let tolerance = layer.sum_tolerance();
        let judge_all = |may_be_partial| layer.measures().map(|row| judge(row, tolerance, may_be_partial)).collect();
        let mut faults = Self { faults: judge_all(false), rows_in_head: layer.heads[0].rows.len() };
        if faults.has(Rule::RowSum) && partial_rows::find(layer.trace).is_some() {
            faults.faults = judge_all(true);
        }
        faults
    }

    pub fn has(&self, rule: Rule) -> bool {
        self.faults.contains(&Some(rule))
    }

    pub fn count(&self, rule: Rule) -> usize {
        self.faults.iter().filter(|&&fault| fault == Some(rule)).count()
    }

    pub fn total(&self) -> usize {
        self.faults.iter().flatten().count()
    }

    /// Item after item.
    pub fn of_head(&self, head: usize) -> &[Option<Rule>] {
        &self.faults[head * self.rows_in_head..][..self.rows_in_head]
    }

    pub fn places(&self, layer: &Layer, rule: Rule) -> impl Iterator<Item = RowPlace> {
        layer.places().zip(&self.faults).filter(move |(_, fault)| **fault == Some(rule)).map(|(place, _)| place)
    }
}

/// For each rule that a layer's rows break, the first row that does. `faults` has an entry for each layer.
pub fn symptoms(layer: &Layer, faults: &[RowFaults]) -> Vec<Evidence> {
    let here = &faults[layer.index];
    let broken_rules: BTreeSet<Rule> = here.faults.iter().flatten().copied().collect();
    let mut symptoms = Vec::new();
    for rule in broken_rules {
        let Some(place) = here.places(layer, rule).next() else { continue };
        let token = &layer.site.queries_of(place.item)[place.query];
        let row = FaultyRow {
            rule,
            place,
            measure: *layer.measure(place),
            token: (token.kind != Kind::Numbered).then(|| token.text.clone()),
            is_in_batch: layer.site.shape.items > 1,
            others: faults.iter().map(|faults| faults.count(rule)).sum::<usize>() - 1,
        };
        symptoms.push(Evidence::seen(rule, layer.index, Observation::FaultyRow(row)).at(place).explaining(&[rule]));
    }
    symptoms
}

impl Trace {
    /// The fault of each query in one map.
    pub(crate) fn row_faults(&self, layer: usize, head: usize, item: usize) -> Vec<Option<Rule>> {
        let queries = self.site(layer).shape.queries;
        let faults = RowFaults::of(&Layer::new(self.view(), layer));
        faults.of_head(head)[item * queries..][..queries].to_vec()
    }
}
