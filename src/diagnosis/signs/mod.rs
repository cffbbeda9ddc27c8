//! The signs that single out a cause in one layer's maps. None of them knows which bug, if any, was planted.

pub mod dropout;
mod leaks;
pub mod masks;
mod nan;
pub mod softmax;

use super::Rule;
use super::evidence::{Evidence, RowPlace, Suspects};
use super::layer::Layer;
use super::rows::RowFaults;

pub struct Sign {
    pub evidence: Option<Evidence>,
    pub suspects: Suspects,
    /// The faults of rows that follow from it, here and in later layers. The most telling comes first.
    pub explains: &'static [Rule],
    /// The rule to report if no row is faulty.
    pub rule: Option<Rule>,
    /// A row that shows it well.
    pub row: Option<RowPlace>,
}

impl Sign {
    fn new(evidence: Evidence, suspects: impl Into<Suspects>, explains: &'static [Rule]) -> Self {
        Self { evidence: Some(evidence), suspects: suspects.into(), explains, rule: None, row: None }
    }

    fn or_else(self, rule: Rule) -> Self {
        Self { rule: Some(rule), ..self }
    }

    fn at(self, row: RowPlace) -> Self {
        Self { row: Some(row), ..self }
    }
}

/// Where several fit a layer, the more particular one comes first.
pub const ALL: &[fn(&Layer, &RowFaults) -> Option<Sign>] = &[
    softmax::left_out,
    softmax::over_heads,
    softmax::over_queries,
    softmax::over_one_value,
    masks::inverted,
    dropout::sign,
    softmax::twice,
    masks::flipped,
    masks::misaligned,
    masks::misaligned_steps,
    masks::tiled,
    masks::of_other_item,
    leaks::sign,
    nan::sign,
    masks::everything_hidden,
];
