//! Maps in which NaN hides what the code does. Many mistakes give the same NaN, so a fit to it would show nothing.

use crate::diagnosis::evidence::{Evidence, Fact, Strength};
use crate::diagnosis::finding::Rule;
use crate::diagnosis::observation::Observation;
use crate::diagnosis::replayed::{Note, Replayed};
use crate::diagnosis::search::replay::Replay;

/// For saved maps that hold NaN. `None` if enough is left of them to seek a mistake. `replay` makes none.
pub fn hides_the_code(replay: &mut Replay) -> Option<Evidence> {
    let grouping = replay.setting.plan.grouping;
    let is_all_nan = |item: usize| {
        let mut maps = (0..grouping.maps_each).map(|head| replay.saved.map(grouping, grouping.first_layer, item, head));
        maps.all(|map| map.iter().all(|weight| weight.is_nan()))
    };
    let has_only_nan = (0..grouping.items).all(is_all_nan);
    let empty_item = replay.setting.sequences.lengths.iter().position(|&length| length == 0);
    let (layer, seen) = match empty_item {
        _ if !replay.input_is_finite() => (0, Observation::InputNotFinite),
        Some(item) => (0, Observation::EmptyItemNan { item }),
        None if has_only_nan => (grouping.first_layer, Observation::AllMapsNan),
        None => return None,
    };
    let evidence = Evidence::new(Rule::NonFinite, Strength::Reproduced, layer).observing(seen);
    Some(evidence.stating(Fact::Replayed(Replayed::Note(Note::HiddenByNan))).explaining(&[Rule::NonFinite]))
}

/// For NaN that the weights give here too, from a finite input and with no mistake.
pub fn comes_from_the_weights() -> Evidence {
    Evidence::replayed(Rule::NonFinite, None, Replayed::Note(Note::BothNan)).explaining(&[Rule::NonFinite])
}
