//! Corrects what the maps alone suggested, where a measurement knows better.

use super::layers::has_usual_scale;
use super::{Outcome, Part, is_fault};
use crate::config::Cause;
use crate::diagnosis::Rule;
use crate::diagnosis::evidence::{Evidence, Observation, Suspects};
use crate::diagnosis::rules::saturation;
use crate::diagnosis::signs::masks::INVERTED_SYMPTOMS;
use crate::trace::measured::{Obstacle, PaddingScores};

/// Joins what the maps showed, in `found`, with what the experiments did.
pub fn merge(part: &Part, found: &mut Vec<Observation>, mut shown: Vec<Observation>) {
    found.retain(|from_maps| !shown.iter().any(|measured| replaces(measured, from_maps)));
    if positions_may_be_unlearned(part) {
        found.retain(|observation| observation.rule != Rule::NoPositions);
    }
    for observation in found.iter_mut() {
        let Some(layer) = observation.layer.map(|layer| part.layers[layer]) else { continue };
        match (observation.rule, layer.padding_scores) {
            (Rule::PaddingLeak, Some(scores)) => name_padding_leak(observation, scores),
            (Rule::NonFinite, _) if layer.input_is_finite == Some(true) => rule_out_nan_input(observation),
            (Rule::PartialRows, _) if layer.has_sink => {
                observation.rule = Rule::Design;
                observation.evidence.push(Evidence::Experiment(Outcome::SoftmaxHasSink));
            }
            _ => {}
        }
    }
    if let Some(index) = found.iter().position(|observation| observation.rule == Rule::Saturated) {
        let saturated = found.remove(index);
        let explained = explain_saturation(part, saturated, &mut shown);
        found.extend(explained);
    }
    found.append(&mut shown);
}

fn replaces(measured: &Observation, from_maps: &Observation) -> bool {
    let symptoms: &[Rule] = match measured.rule {
        Rule::WrongAxis => &[Rule::WrongAxis, Rule::RowSum, Rule::AllOneRow, Rule::ZeroRow, Rule::PartialRows],
        Rule::Dropout => &[Rule::Dropout, Rule::RowSum, Rule::ZeroRow],
        Rule::Flattened => &[Rule::Flattened, Rule::PaddingLeak, Rule::FutureLeak],
        Rule::SwappedAxes => &[Rule::SwappedAxes, Rule::NoPositions],
        Rule::InvertedMask => INVERTED_SYMPTOMS,
        Rule::NoPositions => &[Rule::NoPositions],
        Rule::NonFinite => &[Rule::NonFinite],
        _ => &[],
    };
    // A softmax over any other axis turns a hidden key into an equal share, or into NaN.
    let is_masked_wrongly = measured.rule == Rule::WrongAxis
        && from_maps.layer >= measured.layer
        && matches!(from_maps.rule, Rule::PaddingLeak | Rule::FutureLeak | Rule::NonFinite);
    let is_own_fault = from_maps.layer < measured.layer && from_maps.suspects.cause != measured.suspects.cause;
    (symptoms.contains(&from_maps.rule) && !is_own_fault) || is_masked_wrongly
}

/// A table of positions that starts at zero has no effect yet, though the code is right.
fn positions_may_be_unlearned(part: &Part) -> bool {
    part.measured.skipped.iter().any(|skipped| skipped.obstacle == Obstacle::ZeroParameter)
}

fn rule_out_nan_input(observation: &mut Observation) {
    let suspects = &mut observation.suspects;
    suspects.alternatives.retain(|&cause| cause != Cause::NanInput);
    suspects.cause.take_if(|cause| *cause == Cause::NanInput);
    let is_just_padding = observation.evidence.iter().any(|evidence| matches!(evidence, Evidence::PaddingRowsNan));
    if is_just_padding && *suspects == Suspects::any_of(&[Cause::MaskedRow]) {
        *suspects = Cause::MaskedRow.into();
    }
}

/// The maps cannot always tell a missing mask from a wrong fill. The scores can.
fn name_padding_leak(observation: &mut Observation, scores: PaddingScores) {
    let may_be_forgotten = |suspects: &Suspects| {
        suspects.cause == Some(Cause::MaskForgotten) || suspects.alternatives.contains(&Cause::MaskForgotten)
    };
    if !may_be_forgotten(&observation.suspects) {
        return;
    }
    let (evidence, suspects) = if scores.padding_rows_are_hidden {
        (Evidence::PaddingRowsBlank, Cause::MaskOnQueries.into())
    } else if scores.share_left < 1e-4 {
        (Evidence::HiddenScoresZero, Cause::MaskFillZero.into())
    } else if (scores.shift.abs() - 1.0).abs() < 0.01 {
        (Evidence::Experiment(Outcome::PaddingScoresShifted { shift: scores.shift }), Suspects::default())
    } else {
        (Evidence::PaddingScoresUntouched, Cause::MaskForgotten.into())
    };
    observation.evidence.truncate(1);
    observation.evidence.push(evidence);
    observation.suspects = suspects;
}

/// One-hot rows become part of a fault that explains them, or a note if the scale is right.
fn explain_saturation(part: &Part, mut saturated: Observation, shown: &mut [Observation]) -> Option<Observation> {
    let layer = saturated.layer?;
    let is_reason = |other: &&mut Observation| {
        matches!(other.suspects.cause, Some(Cause::NoScale | Cause::NoNorm)) && other.layer <= Some(layer)
    };
    if let Some(reason) = shown.iter_mut().find(is_reason) {
        reason.rule = Rule::Saturated;
        reason.evidence.push(saturated.evidence.remove(0));
        return None;
    }
    if layer > 0 && shown.iter().any(|other| is_fault(other) && other.layer <= Some(layer)) {
        return None;
    }

    let measured = part.layers[layer];
    let (Some(is_scale_right), Some(rms)) = (has_usual_scale(measured), measured.input_rms) else {
        return Some(saturated);
    };
    let is_scaled_twice = measured.number == 0 && saturation::is_scaled_twice(rms, measured.state_width.unwrap_or(0));
    let has_grown = rms > 4.0 && part.layers[0].input_rms.is_some_and(|first| rms > 2.0 * first);
    let may_lack_norms = has_grown && measured.paths.is_none();
    let is_like_t5 = measured.is_library && part.measured.layers.iter().any(|layer| layer.has_learned_bias);
    if !(is_scale_right || is_like_t5) || (may_lack_norms && !measured.is_library) {
        return Some(saturated);
    }
    saturated.evidence.truncate(1);
    saturated.suspects = Suspects::default();
    if is_scaled_twice && !measured.is_library {
        saturated.evidence.push(Evidence::LargeInput { layer, rms });
    } else {
        saturated.rule = Rule::OneHot;
        saturated.evidence.extend(is_scale_right.then_some(Evidence::ScaleAndNormsRight));
    }
    Some(saturated)
}
