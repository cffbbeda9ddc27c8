//! The module and the line of a live model that some evidence is about.

use crate::diagnosis::evidence::Evidence;
use crate::diagnosis::finding::{Rule, Severity};
use crate::diagnosis::observation::Observation;
use crate::trace::measured::{Lines, Measured, SourceLine};

/// Names the module of its layer, and the line that is most likely at fault.
pub fn locate(evidence: &mut Evidence, capture: &Measured) {
    let Some(layer) = evidence.layer.and_then(|layer| capture.layers_of(evidence.site).nth(layer)) else { return };
    evidence.module = evidence.module.take().or_else(|| layer.module.clone());
    if evidence.source.is_none() && evidence.rule.severity() != Severity::Note {
        evidence.source = line_of(evidence, &layer.lines).cloned();
    }
}

fn line_of<'a>(evidence: &Evidence, lines: &'a Lines) -> Option<&'a SourceLine> {
    let line = match (evidence.observations().last(), evidence.rule) {
        (Some(Observation::TokenScattered { only_in_keys: false, .. }), _) => &lines.split,
        (Some(Observation::TokenScattered { only_in_keys: true, .. }), _) => &lines.key_split,
        (Some(Observation::HeadsScattered { .. }), _) => &lines.merge,
        (Some(Observation::InputLost), _) => &lines.after_attention,
        (Some(Observation::NormSpreads { .. }), _) => &lines.spreading_norm,
        // A mask that is missing has no line, and belongs just before the softmax.
        (Some(Observation::ScoresUntouched(_) | Observation::HiddenKeysUnequal(_)), _) => &lines.softmax,
        (Some(Observation::PaddingRowsNan), _) => &lines.mask,
        (_, Rule::ScoreScale) => &lines.scale,
        (_, Rule::TransposedWeights) => &lines.mix,
        (_, Rule::WrongAxis | Rule::Flattened | Rule::SwappedAxes) => &lines.softmax,
        (_, Rule::Residual) => &lines.after_feed_forward,
        (_, Rule::Unchained) => &lines.call,
        (_, Rule::InvertedMask | Rule::PaddingLeak | Rule::FutureLeak | Rule::HiddenKeys) => &lines.mask,
        _ => &None,
    };
    line.as_ref()
}
