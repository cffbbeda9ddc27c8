//! What each rule needs, and so which rules a trace can put to the test.

use super::Rule;
use super::layer::Layer;
use super::rules::{positions, saturation};
use crate::config::Norm;
use crate::trace::Trace;

/// The errors and warnings that a report looks for.
pub const RULES: &[Rule] = &[
    Rule::NonFinite,
    Rule::RawScores,
    Rule::AllOneRow,
    Rule::WrongAxis,
    Rule::Dropout,
    Rule::ZeroRow,
    Rule::RowSum,
    Rule::InvertedMask,
    Rule::PaddingLeak,
    Rule::FutureLeak,
    Rule::HiddenKeys,
    Rule::Flattened,
    Rule::Saturated,
    Rule::ScoreScale,
    Rule::Residual,
    Rule::Unnormalised,
    Rule::Unchained,
    Rule::NoPositions,
];

/// What a trace lacks for some rule.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Lack {
    RealRows,
    FiniteRows,
    Padding,
    CausalMask,
    LongInput,
    Scores,
    States,
    Norm,
    SecondLayer,
    RepeatedToken,
    /// The input is vectors, which bring their own positions or none.
    Tokens,
}

pub fn lack(trace: &Trace, rule: Rule) -> Option<Lack> {
    let mut layers = Layer::all(trace);
    if rule == Rule::NonFinite {
        return None;
    }
    if !has_real_row(trace) {
        return Some(Lack::RealRows);
    }
    if layers.clone().all(|layer| layer.real_measures().next().is_none()) {
        return Some(Lack::FiniteRows);
    }
    let record = trace.record();
    let unless = |has_it: bool, lack| (!has_it).then_some(lack);
    match rule {
        Rule::InvertedMask | Rule::PaddingLeak => {
            unless(layers.any(|layer| layer.measures().any(|row| row.reaches_padding)), Lack::Padding)
        }
        Rule::FutureLeak => unless(layers.any(|layer| layer.site.is_causal()), Lack::CausalMask),
        Rule::Saturated => unless(layers.any(|layer| saturation::long_items(&layer).contains(&true)), Lack::LongInput),
        Rule::ScoreScale => unless(record.is_some(), Lack::Scores),
        Rule::Residual | Rule::Unnormalised | Rule::Unchained if record.is_none() => Some(Lack::States),
        Rule::Unnormalised => unless(record?.encoder.config.norm != Norm::None, Lack::Norm),
        Rule::Unchained => unless(trace.layers() > 1, Lack::SecondLayer),
        Rule::NoPositions if positions::can_judge(trace) => None,
        Rule::NoPositions if record.is_some() && trace.ids().is_empty() => Some(Lack::Tokens),
        Rule::NoPositions => Some(Lack::RepeatedToken),
        _ => None,
    }
}

pub fn has_real_row(trace: &Trace) -> bool {
    Layer::all(trace).any(|layer| layer.measures().any(|row| row.real))
}
