//! Gathers all the evidence that one trace gives by itself.

use super::evidence::Evidence;
use super::layer::Layer;
use super::live;
use super::rows::{self, RowFaults};
use super::rules::{block, input, notes, partial_rows, positions, remarks, saturation, scale};
use super::signs;
use crate::trace::Trace;
use crate::trace::view::{RunView, TraceView};

const ON_MAPS: &[fn(TraceView) -> Option<Evidence>] =
    &[partial_rows::find, positions::find, saturation::find, notes::uniform];
const ON_RUNS: &[fn(TraceView, RunView) -> Option<Evidence>] = &[
    input::empty_item,
    block::overflow,
    scale::find,
    block::residual,
    block::norm,
    block::chain,
    notes::identical_layers,
    notes::token_collapse,
];

/// `input_is_finite` is what a replay has learned of the input to a file's layer 0.
pub fn evidence(trace: &Trace, input_is_finite: Option<bool>) -> Vec<Evidence> {
    let mut all = Vec::new();
    for mut part in trace.views() {
        part.input_is_finite = input_is_finite;
        all.extend(of_part(part).into_iter().map(|evidence| Evidence { site: part.kind(), ..evidence }));
    }
    all.extend(trace.remarks.iter().map(remarks::of_remark));
    if let Some(capture) = trace.measured() {
        live::add_clues(&mut all, capture, trace.kind());
    }
    all
}

fn of_part(trace: TraceView) -> Vec<Evidence> {
    let faults: Vec<RowFaults> = Layer::all(trace).map(|layer| RowFaults::of(&layer)).collect();
    let mut found = Vec::from_iter(input::no_rows(trace));
    for layer in Layer::all(trace) {
        found.extend(signs::ALL.iter().filter_map(|sign| sign(&layer, &faults[layer.index])));
        found.extend(rows::symptoms(&layer, &faults));
    }
    if input::has_real_row(trace) {
        found.extend(ON_MAPS.iter().filter_map(|rule| rule(trace)));
        found.extend(ON_RUNS.iter().filter_map(|rule| rule(trace, trace.run()?)));
    }
    found
}
