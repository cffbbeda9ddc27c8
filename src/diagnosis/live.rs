//! The evidence of a live model: the clues that Python's forms and laws hand over, and the lines of its code.

use super::catalogue::clues;
use super::evidence::Evidence;
use super::finding::{Rule, Severity};
use super::observation::Observation;
use crate::trace::SiteKind;
use crate::trace::measured::{Clue, Measured, Stack};

/// Joins the clues to what the maps have shown. `site` is the model's first kind of attention, which stands for the whole.
pub fn add_clues(all: &mut Vec<Evidence>, capture: &Measured, site: SiteKind) {
    all.retain(|evidence| !capture.is_comparison() && applies(evidence, capture));
    let clues: Vec<Evidence> = capture.clues.iter().filter_map(|clue| of_clue(clue, capture, site)).collect();
    for evidence in all.iter_mut().filter(|evidence| evidence.rule.severity() != Severity::Note) {
        let clue = clues.iter().find(|clue| clue.rule == evidence.rule && !clue.stack.is_empty());
        evidence.stack =
            stack_in_layer(evidence, capture).or(clue.map(|clue| &clue.stack)).cloned().unwrap_or_default();
    }
    all.extend(clues);
    for evidence in all.iter_mut().filter(|evidence| evidence.module.is_none()) {
        let layer = evidence.layer.and_then(|layer| capture.layers_of(evidence.site).nth(layer));
        evidence.module = layer.and_then(|layer| layer.module.clone());
    }
}

/// Nobody gave a file, and a map whose rows are shuffled has no diagonal.
fn applies(evidence: &Evidence, capture: &Measured) -> bool {
    match evidence.rule {
        Rule::FileRead => false,
        Rule::HiddenKeys | Rule::FutureLeak => !capture.layers_of(evidence.site).any(|layer| layer.is_shuffled),
        _ => true,
    }
}

fn of_clue(clue: &Clue, capture: &Measured, whole: SiteKind) -> Option<Evidence> {
    let kind = clues::kind(&clue.phrase.id)?;
    let place = clue.layer.and_then(|index| capture.place(index));
    let layer = place.map(|(_, layer)| layer);
    let evidence = Evidence::measured(kind.rule, layer, Observation::Clue(clue.phrase.clone()));
    let evidence = Evidence {
        site: place.map_or(whole, |(site, _)| site),
        module: clue.module.clone(),
        stack: clue.stack.clone(),
        is_aftermath: kind.is_aftermath,
        ..evidence.explaining(kind.explains)
    };
    Some(if clue.is_meant { evidence.into_design() } else { evidence })
}

/// The step of its layer that is most likely behind what the maps show.
fn stack_in_layer<'a>(evidence: &Evidence, capture: &'a Measured) -> Option<&'a Stack> {
    let layer = capture.layers_of(evidence.site).nth(evidence.layer.unwrap_or(0))?;
    match (evidence.observations().last(), evidence.rule) {
        (Some(Observation::ScoresUntouched(_) | Observation::HiddenKeysUnequal(_)), _) => {
            Some(&layer.missing_mask_stack)
        }
        (_, Rule::CausalInDoubt) if evidence.site == SiteKind::Decoder => Some(&layer.missing_mask_stack),
        (Some(Observation::PaddingRowsNan), _) => Some(&layer.mask_stack),
        (_, Rule::WrongAxis | Rule::Flattened) => Some(&layer.softmax_stack),
        (_, Rule::InvertedMask | Rule::PaddingLeak | Rule::FutureLeak | Rule::HiddenKeys) => Some(&layer.mask_stack),
        _ => None,
    }
}
