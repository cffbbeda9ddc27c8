//! Maps in which NaN hides what the code does. Many mistakes give the same NaN, so a fit to it would show nothing.

use super::replay::{Replay, Trial};
use crate::error::Result;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum NanSource {
    /// What enters layer 0 holds it already.
    Input,
    /// This item has no real token.
    EmptyItem(usize),
    /// This layer, the first that was saved, has nothing else.
    Unknown { layer: usize },
}

/// For saved maps that hold NaN. `None` if enough is left of them to seek a mistake. `trial` is a correct encoder.
pub fn source(replay: &mut Replay, trial: &Trial) -> Result<Option<NanSource>> {
    replay.switch_to(trial)?;
    if !replay.input_is_finite() {
        return Ok(Some(NanSource::Input));
    }
    if let Some(item) = replay.setting.sequences.lengths.iter().position(|&length| length == 0) {
        return Ok(Some(NanSource::EmptyItem(item)));
    }
    let grouping = replay.setting.plan.grouping;
    let layer = grouping.first_layer;
    let is_all_nan = |item: usize| {
        let mut weights = (0..grouping.maps_each).flat_map(|head| replay.saved.map(grouping, layer, item, head));
        weights.all(|weight| weight.is_nan())
    };
    Ok((0..grouping.items).all(is_all_nan).then_some(NanSource::Unknown { layer }))
}
