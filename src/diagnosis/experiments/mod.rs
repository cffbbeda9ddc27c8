//! Judges what Python measured on a live model. docs/python.md describes each experiment.
//!
//! These rules add to those that read the maps. Where both see one fault, the measurement stands, since it knows more.

mod layers;
mod model;
mod revise;

use super::evidence::{Evidence, Observation};
use super::{Finding, Rule, Severity};
use crate::config::Cause;
use crate::trace::Trace;
use crate::trace::measured::{Experiment, MapAxis, Measured, MeasuredLayer, SourceLine};

/// What an experiment showed. Each variant becomes one sentence.
#[derive(Debug, Clone)]
pub enum Outcome {
    DropoutRan { rate: f32 },
    RunsDiffer { change: f32 },
    TokensOnFirstAxis { first: usize, second: usize, is_declared: bool },
    OtherItemsChanged { change: f32, only_in_output: bool },
    EqualItemsDiffer,
    EqualTokensStayEqual,
    PaddingReachesTokens { change: f32, only_in_output: bool },
    PaddingReachesPooledOutput,
    PaddingScoresShifted { shift: f32 },

    SoftmaxRanOver(MapAxis),
    WeightsTransposed,
    EveryScoreMasked,
    SoftmaxHasSink,
    Softmaxes { count: usize },
    ScaleByDesign { scale: f32, expected: f32, has_learned_bias: bool },
    ScaleOff { factor: f32 },
    TokenScattered { positions: usize, only_in_keys: bool },
    HeadsScattered { positions: usize },
    InputLost,
    FeedForwardNotBypassed,
    NoNorm,
    NormSpreads { tokens: f32 },
    EarlierLayerIgnored,
    ModulesUnused { names: Vec<String> },
}

/// One kind of attention in a capture.
struct Part<'a> {
    trace: &'a Trace,
    measured: &'a Measured,
    layers: Vec<&'a MeasuredLayer>,
    /// What concerns the whole model is said once, of the first part.
    is_first: bool,
}

fn seen(rule: Rule, layer: usize, outcome: Outcome) -> Observation {
    Observation::new(rule, layer, Evidence::Experiment(outcome))
}

fn is_fault(observation: &Observation) -> bool {
    observation.rule.severity() != Severity::Note
}

/// Adds to what the maps of `trace` showed, if `whole` is a capture.
pub fn add(trace: &Trace, whole: &Trace, found: &mut Vec<Observation>) {
    let Some(measured) = whole.measured.as_deref() else { return };
    let layers = measured.layers_of(trace.kind()).collect();
    let part = Part { trace, measured, layers, is_first: trace.kind() == whole.kind() };

    let mut shown = model::causes(&part);
    shown.extend(layers::find(&part));
    revise::merge(&part, found, shown);
    // Nearly every fault lets a change through somewhere, so a leak is news only where nothing else is wrong.
    if !found.iter().any(is_fault) {
        found.extend(model::leaks(&part));
        found.extend(layers::unused_modules(&part));
    }
}

impl Experiment {
    /// The rule that it puts to the test.
    pub fn rule(self) -> Rule {
        match self {
            Self::Scale => Rule::ScoreScale,
            Self::Rerun => Rule::Dropout,
            Self::OtherItems => Rule::ItemsMix,
            Self::EqualItems | Self::EqualTokens => Rule::NoPositions,
            Self::Padding => Rule::PaddingLeak,
            Self::Split | Self::Merge => Rule::HeadsScrambled,
            Self::Carry | Self::Paths => Rule::Residual,
            Self::NormAxis => Rule::Unnormalised,
            Self::Chain => Rule::Unchained,
        }
    }
}

/// Names the module of a finding's layer, and the line that is most likely at fault.
pub fn locate(finding: &mut Finding, observation: &Observation, whole: &Trace) {
    let Some(measured) = whole.measured.as_deref() else { return };
    let Some(layer) = finding.layer.and_then(|layer| measured.layers_of(finding.site).nth(layer)) else { return };
    finding.module.clone_from(&layer.module);
    if let (Some(Cause::DropoutOn), Some(dropout)) = (finding.cause, &measured.dropout) {
        finding.module = dropout.module.clone().or(finding.module.take());
        finding.source.clone_from(&dropout.line);
    } else if finding.is_fault() {
        finding.source = line_of(observation, layer).cloned();
    }
}

fn line_of<'a>(observation: &Observation, layer: &'a MeasuredLayer) -> Option<&'a SourceLine> {
    let lines = &layer.lines;
    let is_second_residual =
        matches!(observation.evidence.first(), Some(Evidence::Experiment(Outcome::FeedForwardNotBypassed)));
    let line = match (observation.suspects.cause, observation.rule) {
        (Some(Cause::NoScale), _) | (_, Rule::ScoreScale) => &lines.scale,
        (_, Rule::TransposedWeights) => &lines.mix,
        (Some(Cause::NoTranspose), _) => &lines.split,
        (Some(Cause::KeyReshaped), _) => &lines.key_split,
        (Some(Cause::MergeNoTranspose), _) => &lines.merge,
        (Some(Cause::SoftmaxOverHeads | Cause::SoftmaxOverQueries | Cause::SoftmaxTwice), _) => &lines.softmax,
        (Some(Cause::NoResidual), _) if !is_second_residual => &lines.after_attention,
        (Some(Cause::NoResidual | Cause::ResidualSource), _) => &lines.after_feed_forward,
        (Some(Cause::NormOverTokens), _) => &lines.spreading_norm,
        (Some(Cause::LayersNotChained), _) => &lines.call,
        (Some(Cause::BatchFirst | Cause::MaskForgotten), _) => &lines.softmax,
        (Some(Cause::MaskedRow | Cause::MaskInverted), _) => &lines.mask,
        (_, Rule::InvertedMask | Rule::PaddingLeak | Rule::FutureLeak | Rule::HiddenKeys) => &lines.mask,
        _ => &None,
    };
    line.as_ref()
}
