//! Inputs that leave nothing to attend to.

use crate::diagnosis::evidence::Evidence;
use crate::diagnosis::finding::Rule;
use crate::diagnosis::layer::Layer;
use crate::diagnosis::observation::{Observation, RowPlace};
use crate::trace::view::{RunView, TraceView};

pub fn has_real_row(trace: TraceView) -> bool {
    Layer::all(trace).any(|layer| layer.measures().any(|row| row.real))
}

pub fn no_rows(trace: TraceView) -> Option<Evidence> {
    (!has_real_row(trace)).then(|| Evidence::seen(Rule::NoRows, None, Observation::NoRealRow))
}

/// An item that is all padding has no allowed key in any row.
pub fn empty_item(_: TraceView, run: RunView) -> Option<Evidence> {
    let item = run.batch().sequences.lengths.iter().position(|&length| length == 0)?;
    let row = RowPlace { head: 0, item, query: 0 };
    Some(Evidence::measured(Rule::ZeroRow, 0, Observation::EmptyItem { item }).at(row))
}
