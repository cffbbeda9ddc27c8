//! What cannot happen in a correct encoder: one observation for each fault, with its cause where a sign shows it.

use crate::config::Cause;
use crate::diagnosis::Rule;
use crate::diagnosis::evidence::{Evidence, Observation, RowPlace, Suspects};
use crate::diagnosis::layer::Layer;
use crate::diagnosis::rows::RowFaults;
use crate::diagnosis::signs::{self, Sign};
use crate::trace::{Remark, Trace};

/// `faults` has an entry for each layer.
pub fn find(trace: &Trace, faults: &[RowFaults]) -> Vec<Observation> {
    let mut search = Search { faults, found: Vec::new(), explained: Vec::new(), unexplained: Vec::new() };
    for layer in Layer::all(trace) {
        search.read_signs(&layer);
        search.add_unexplained(&layer);
        search.add_nan_in_states(&layer);
    }
    // A cause may show plainly in a later layer, and in an earlier one only as a wrong sum.
    let Search { mut found, explained, mut unexplained, .. } = search;
    unexplained.retain(|fault| !matches!(fault.rule, Rule::RowSum | Rule::ZeroRow) || !explained.contains(&fault.rule));
    found.extend(unexplained);
    found.extend(swapped_axes(trace));
    found.extend(empty_item(trace));
    found
}

struct Search<'a> {
    faults: &'a [RowFaults],
    /// Observations with a sign.
    found: Vec<Observation>,
    /// The rules that those account for.
    explained: Vec<Rule>,
    unexplained: Vec<Observation>,
}

impl Search<'_> {
    fn is_reported(&self, rule: Rule) -> bool {
        self.explained.contains(&rule) || self.unexplained.iter().any(|fault| fault.rule == rule)
    }

    fn read_signs(&mut self, layer: &Layer) {
        let faults = &self.faults[layer.index];
        for read in signs::ALL {
            let Some(sign) = read(layer, faults) else { continue };
            let is_known = |earlier: &Observation| match sign.suspects.cause {
                Some(_) => earlier.suspects == sign.suspects,
                None => Some(earlier.rule) == sign.rule,
            };
            // NaN spreads, so only its first layer says where it came from.
            let is_open = |rule: Rule| {
                if rule == Rule::NonFinite { !self.is_reported(rule) } else { !self.explained.contains(&rule) }
            };
            let mut shown = sign.explains.iter().copied().filter(|&rule| faults.has(rule)).peekable();
            let rule = if shown.peek().is_some() { shown.find(|&rule| is_open(rule)) } else { sign.rule };
            let Some(rule) = rule.filter(|_| !self.found.iter().any(is_known)) else { continue };

            self.explained.extend(sign.explains);
            let observation = self.observe(layer, rule, sign);
            self.found.push(observation);
        }
    }

    fn observe(&self, layer: &Layer, rule: Rule, sign: Sign) -> Observation {
        let faults = &self.faults[layer.index];
        let faulty_sign_row = faults.places(layer, rule).find(|&place| Some(place) == sign.row);
        let faulty_row = faulty_sign_row.or_else(|| faults.places(layer, rule).next());
        let mut evidence = Vec::new();
        evidence.extend(faulty_row.map(|place| self.faulty_row(layer, rule, place)));
        evidence.extend(sign.evidence);
        Observation { rule, layer: Some(layer.index), row: faulty_row.or(sign.row), evidence, suspects: sign.suspects }
    }

    fn faulty_row(&self, layer: &Layer, rule: Rule, place: RowPlace) -> Evidence {
        let count: usize = self.faults.iter().map(|faults| faults.count(rule)).sum();
        Evidence::FaultyRow { measure: *layer.measure(place), others: count - 1 }
    }

    fn add_unexplained(&mut self, layer: &Layer) {
        let faults = &self.faults[layer.index];
        if faults.total() == 0 {
            return;
        }
        for &rule in Rule::ALL {
            let Some(place) = faults.places(layer, rule).next().filter(|_| !self.is_reported(rule)) else { continue };
            let observation = Observation::new(rule, layer.index, self.faulty_row(layer, rule, place));
            self.unexplained.push(Observation { row: Some(place), ..observation });
        }
    }

    /// NaN that starts between the maps, where no row can show it yet.
    fn add_nan_in_states(&mut self, layer: &Layer) {
        let Some(record) = layer.trace.record() else { return };
        if !record.flow(layer.index).finite_output && !self.is_reported(Rule::NonFinite) {
            self.unexplained.push(Observation::new(Rule::NonFinite, layer.index, Evidence::StatesNotFinite));
        }
    }
}

fn swapped_axes(trace: &Trace) -> Option<Observation> {
    trace.remarks.iter().find_map(|remark| {
        let &Remark::TokensNumberTheBatch { tokens, keys } = remark else { return None };
        let evidence = Evidence::TokensNumberTheBatch { tokens, keys };
        Some(Observation::new(Rule::SwappedAxes, 0, evidence).blaming(Suspects::from(Cause::BatchFirst)))
    })
}

/// An item that is all padding has no allowed key in any row.
fn empty_item(trace: &Trace) -> Option<Observation> {
    let item = trace.record()?.batch.sequences.lengths.iter().position(|&length| length == 0)?;
    let observation = Observation::new(Rule::ZeroRow, 0, Evidence::EmptyItem { item });
    Some(Observation { row: Some(RowPlace { head: 0, item, query: 0 }), ..observation })
}
