//! Where NaN first appears tells where it came from.

use super::Sign;
use crate::config::Cause;
use crate::diagnosis::Rule;
use crate::diagnosis::evidence::{Evidence, Suspects};
use crate::diagnosis::layer::Layer;
use crate::diagnosis::rows::RowFaults;
use crate::trace::SiteKind;
use crate::trace::survey::RowMeasure;

fn is_nan(row: &RowMeasure) -> bool {
    !row.sum.is_finite()
}

fn found(evidence: Evidence, suspects: impl Into<Suspects>) -> Option<Sign> {
    Some(Sign::new(evidence, suspects, &[Rule::NonFinite]))
}

pub fn sign(layer: &Layer, faults: &RowFaults) -> Option<Sign> {
    if !faults.has(Rule::NonFinite) {
        return None;
    }
    let all_padding_rows_only = layer.measures().all(|row| is_nan(row) != row.real);
    let Some(record) = layer.trace.record() else { return from_maps(layer, all_padding_rows_only) };
    if record.flow(layer.index).finite_input {
        found(Evidence::PaddingRowsNan, Cause::MaskedRow).filter(|_| all_padding_rows_only)
    } else {
        found(Evidence::InputNotFinite, Cause::NanInput).filter(|_| layer.index == 0)
    }
}

fn from_maps(layer: &Layer, all_padding_rows_only: bool) -> Option<Sign> {
    let site = layer.site;
    let is_first = layer.index == 0 && layer.trace.kind() == SiteKind::SelfAttention;
    if all_padding_rows_only {
        // Padding that was filled with NaN looks just the same.
        let causes: &[Cause] = if is_first { &[Cause::MaskedRow, Cause::NanInput] } else { &[Cause::MaskedRow] };
        let suspects =
            if site.half_precision { Suspects::named(Cause::HalfOverflow, causes) } else { Suspects::any_of(causes) };
        return found(Evidence::PaddingRowsNan, suspects);
    }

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
        return found(Evidence::NanInSomeHeadsOfF16, Cause::HalfOverflow).filter(|_| fits);
    }
    from_whole_rows(layer, is_first)
}

/// The same rows are NaN in every head, so the cause lies in the tokens or in the mask.
fn from_whole_rows(layer: &Layer, is_first: bool) -> Option<Sign> {
    let site = layer.site;
    let rows_of = |item| layer.measures_of(0, item);
    let mut causes = Vec::new();
    causes.extend(is_first.then_some(Cause::NanInput));
    causes.extend(site.half_precision.then_some(Cause::HalfOverflow));

    let Some(item) = (0..site.shape.items).find(|&item| rows_of(item).iter().all(is_nan)) else {
        let mut nan_rows = layer.measures().filter(|row| is_nan(row));
        if nan_rows.all(|row| !row.real) {
            // A mask would have taken every padding row, or those with no real key before them.
            let had_keys = layer.measures().filter(|row| is_nan(row)).all(|row| row.allowed > 0);
            if had_keys && is_first && site.shape.heads > 1 {
                return found(Evidence::SameRowsNanInEveryHead, Cause::NanInput);
            }
        }
        causes.push(Cause::MaskedRow);
        return found(Evidence::SameRowsNanInEveryHead, Suspects::any_of(&causes));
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
    found(Evidence::WholeItemNan { item }, suspects)
}
