//! Where NaN first appears tells where it came from.

use crate::config::Cause;
use crate::diagnosis::evidence::{Evidence, Suspects};
use crate::diagnosis::finding::Rule;
use crate::diagnosis::layer::Layer;
use crate::diagnosis::observation::Observation;
use crate::diagnosis::rows::RowFaults;
use crate::trace::survey::RowMeasure;

fn is_nan(row: &RowMeasure) -> bool {
    !row.sum.is_finite()
}

fn found(layer: &Layer, seen: Observation) -> Evidence {
    Evidence::seen(Rule::NonFinite, layer.index, seen).explaining(&[Rule::NonFinite])
}

pub fn sign(layer: &Layer, faults: &RowFaults) -> Option<Evidence> {
    // NaN spreads, so only its first layer says where it came from.
    let came_before = || Layer::all(layer.trace).take(layer.index).any(|earlier| earlier.measures().any(is_nan));
    if !faults.has(Rule::NonFinite) || came_before() {
        return None;
    }
    let input_is_finite = layer.input_is_finite();
    if input_is_finite == Some(false) {
        return layer.is_first().then(|| found(layer, Observation::InputNotFinite));
    }
    let may_be_input = layer.is_first() && input_is_finite.is_none();
    if layer.measures().all(|row| is_nan(row) != row.real) {
        // Padding that was filled with NaN looks just the same.
        let causes: &[Cause] = if may_be_input { &[Cause::MaskedRow, Cause::NanInput] } else { &[Cause::MaskedRow] };
        let suspects = match input_is_finite {
            _ if layer.site.half_precision => Suspects::named(Cause::HalfOverflow, causes),
            Some(_) => Cause::MaskedRow.into(),
            None => Suspects::any_of(causes),
        };
        return Some(found(layer, Observation::PaddingRowsNan).blaming(suspects));
    }
    if layer.trace.run().is_some() { None } else { from_maps(layer, may_be_input) }
}

fn from_maps(layer: &Layer, may_be_input: bool) -> Option<Evidence> {
    let site = layer.site;
    let matches_head_0 = |(item, head)| {
        let rows_of = |head| layer.measures_of(head, item).iter().map(is_nan);
        rows_of(head).eq(rows_of(0))
    };
    let same_in_every_head = site.maps().all(matches_head_0);
    if !same_in_every_head {
        // NaN in one head's weights takes all its rows. Overflow takes those with large scores.
        let is_partly_nan = |(item, head)| {
            let rows = layer.measures_of(head, item);
            rows.iter().any(is_nan) && !rows.iter().all(is_nan)
        };
        let fits = site.half_precision && site.maps().any(is_partly_nan);
        return fits.then(|| found(layer, Observation::NanInSomeHeadsOfF16));
    }
    from_whole_rows(layer, may_be_input)
}

/// The same rows are NaN in every head, so the cause lies in the tokens or in the mask.
fn from_whole_rows(layer: &Layer, may_be_input: bool) -> Option<Evidence> {
    let site = layer.site;
    let rows_of = |item| layer.measures_of(0, item);
    let mut causes = Vec::new();
    causes.extend(may_be_input.then_some(Cause::NanInput));
    causes.extend(site.half_precision.then_some(Cause::HalfOverflow));

    let Some(item) = (0..site.shape.items).find(|&item| rows_of(item).iter().all(is_nan)) else {
        let mut nan_rows = layer.measures().filter(|row| is_nan(row));
        if nan_rows.all(|row| !row.real) {
            // A mask would have taken every padding row, or those with no real key before them.
            let had_keys = layer.measures().filter(|row| is_nan(row)).all(|row| row.allowed > 0);
            if had_keys && may_be_input && site.shape.heads > 1 {
                return Some(found(layer, Observation::SameRowsNanInEveryHead).blaming(Cause::NanInput));
            }
        }
        causes.push(Cause::MaskedRow);
        return Some(found(layer, Observation::SameRowsNanInEveryHead).blaming(Suspects::any_of(&causes)));
    };

    // An inverted mask leaves nothing to an item with no padding, and an empty item has nothing anyway.
    let everything_is_nan = layer.measures().all(is_nan);
    let has_padding = (0..site.shape.items).any(|item| site.has_padding_keys(item));
    if everything_is_nan && !has_padding {
        causes.push(Cause::MaskInverted);
    }
    if rows_of(item).iter().all(|row| row.allowed == 0) {
        causes = vec![Cause::MaskedRow];
    }
    // NaN in the weights, or a mask that is multiplied by −∞, would spare no item either.
    let is_sure = causes == [Cause::NanInput] && !everything_is_nan;
    let suspects = if is_sure { Cause::NanInput.into() } else { Suspects::any_of(&causes) };
    Some(found(layer, Observation::WholeItemNan { item }).blaming(suspects))
}
