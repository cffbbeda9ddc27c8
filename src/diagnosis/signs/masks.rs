//! Masks that hide the wrong keys.

use std::ops::RangeInclusive;

use super::region::Region;
use crate::diagnosis::evidence::Evidence;
use crate::diagnosis::finding::Rule;
use crate::diagnosis::layer::Layer;
use crate::diagnosis::observation::{Observation, RowPlace};
use crate::diagnosis::rows::{LEAK, RowFaults};
use crate::trace::SiteKind;
use crate::trace::survey::RowMeasure;

fn is_blank(row: &RowMeasure) -> bool {
    !row.sum.is_finite() || row.most == 0.0 || row.most * row.weighted as f32 <= row.sum * (1.0 + 1e-5)
}

/// Whether every row that could reach padding has all its weight there.
fn is_inverted(layer: &Layer) -> bool {
    let is_on_padding =
        |row: &RowMeasure| row.sum > 0.0 && row.least >= 0.0 && row.on_padding >= (1.0 - LEAK) * row.sum;
    let reaching = layer.measures().filter(|row| row.reaches_padding && row.allowed > 0);
    let mut real_rows = reaching.clone().filter(|row| row.real).peekable();
    if real_rows.peek().is_some() {
        return real_rows.all(is_on_padding);
    }
    // Under a causal mask only padding reaches padding, and real tokens are left with nothing.
    let mut padding_rows = reaching.peekable();
    padding_rows.peek().is_some()
        && padding_rows.all(is_on_padding)
        && layer.measures().filter(|row| row.real).all(is_blank)
}

pub fn inverted(layer: &Layer, faults: &RowFaults) -> Option<Evidence> {
    if faults.total() == 0 || !is_inverted(layer) {
        return None;
    }
    let seen = if has_positive_fill(layer) { Observation::PaddingKeysBoosted } else { Observation::AllOnPadding };
    Some(Evidence::seen(Rule::InvertedMask, layer.index, seen))
}

/// A huge fill puts all weight on padding too. But it shares that weight equally, and spares the items with no padding.
fn has_positive_fill(layer: &Layer) -> bool {
    let site = layer.site;
    let rows = layer.measures().filter(|row| row.real);
    let (padded, unpadded): (Vec<&RowMeasure>, Vec<&RowMeasure>) = rows.partition(|row| row.reaches_padding);
    let is_spared = !site.is_causal() && unpadded.iter().any(|row| !is_blank(row));
    is_spared && padded.iter().all(|row| is_blank(row))
}

/// What an inverted mask does where there is no padding to attend to.
pub fn everything_hidden(layer: &Layer, faults: &RowFaults) -> Option<Evidence> {
    let place = faults.places(layer, Rule::ZeroRow).next()?;
    let found = |seen| Evidence::seen(Rule::ZeroRow, layer.index, seen).explaining(&[Rule::ZeroRow]);
    if layer.measures().any(|row| row.real && row.most != 0.0) {
        let is_silent = layer.heads[place.head].rows.iter().all(|row| row.most == 0.0);
        return is_silent.then(|| found(Observation::SilentHead));
    }
    let scores = layer.head(place.head, place.item).map(|head| head.scores(place.query));
    let is_masked = scores.is_some_and(|scores| scores.iter().all(|&score| score == f32::NEG_INFINITY));
    Some(found(if is_masked { Observation::EveryScoreMasked } else { Observation::NoRowHasWeight }))
}

fn hides_keys(layer: &Layer, seen: Observation, row: RowPlace) -> Evidence {
    Evidence::seen(Rule::HiddenKeys, layer.index, seen).at(row).explaining(&[Rule::HiddenKeys])
}

fn has_stray_zeros(layer: &Layer) -> bool {
    layer.real_measures().any(|row| row.stray_zeros() > 0)
}

pub fn flipped(layer: &Layer, _: &RowFaults) -> Option<Evidence> {
    let site = layer.site;
    if !site.is_square() || !has_stray_zeros(layer) {
        return None;
    }
    let last_real = |item| site.queries_of(item).iter().rposition(|token| token.is_real());
    let last_queries: Vec<Option<usize>> = (0..site.shape.items).map(last_real).collect();
    let mut earlier = Region::default();
    let mut later = Region::default();
    let mut shown = None;
    layer.for_each_row(|place, measure, row| {
        // If the diagonal is hidden too, the last query has no key left.
        let has_no_key = last_queries[place.item] == Some(place.query) && measure.weighted > 1 && is_blank(measure);
        if !measure.counts() || has_no_key {
            return;
        }
        for (key, weight) in row.cells().filter(|&(key, _)| site.keys_of(place.item)[key].is_real()) {
            if key < place.query {
                earlier.add(weight);
                shown.get_or_insert(place);
            } else if key > place.query {
                later.add(weight);
            }
        }
    });
    let fits = earlier.is_cleared() && later.is_filled();
    fits.then_some(hides_keys(layer, Observation::ZerosBelowDiagonal, shown?))
}

pub fn misaligned(layer: &Layer, _: &RowFaults) -> Option<Evidence> {
    let site = layer.site;
    let is_rectangle = !site.is_square() || layer.trace.kind() == SiteKind::Cross;
    if !is_rectangle || site.shape.heads * site.shape.queries < 2 || !has_stray_zeros(layer) {
        return None;
    }
    let mut seen = Region::default();
    let mut lost = Region::default();
    let mut shown = None;
    layer.for_each_row(|place, measure, row| {
        for (key, weight) in row.cells() {
            if !measure.counts() || site.hides(place.item, place.query, key) {
                continue;
            }
            if key <= place.query {
                seen.add(weight);
            } else {
                lost.add(weight);
                shown.get_or_insert(place);
            }
        }
    });
    let fits = lost.is_cleared() && seen.is_filled();
    fits.then_some(hides_keys(layer, Observation::ZerosAfterOwnIndex { keys: site.shape.keys }, shown?))
}

/// In a generation that was joined into one map, each cached step was a map of one query, which saw key 0 alone.
pub fn misaligned_steps(layer: &Layer, _: &RowFaults) -> Option<Evidence> {
    let site = layer.site;
    // The mistake is in every layer. Deep in a model, a saturated sink looks the same.
    let is_first_of_file = layer.index == 0 && layer.trace.run().is_none();
    if !is_first_of_file || !site.is_square() || !site.is_causal() {
        return None;
    }
    let sees_first_key_alone = |query: usize| {
        site.maps().all(|(item, head)| {
            let place = RowPlace { head, item, query };
            let row = layer.measure(place);
            !row.real || (row.weighted == 1 && row.allowed > 1 && layer.weights(place)[0] > 0.0)
        })
    };
    let rows = (0..site.shape.queries).rev().take_while(|&query| sees_first_key_alone(query)).count();
    let first_step = site.shape.queries - rows;

    let real_rows = layer.placed_measures().filter(|(_, row)| row.real);
    let mut steps = real_rows.clone().filter(|(place, _)| place.query >= first_step);
    let mut prompt = real_rows.filter(|(place, _)| place.query < first_step);
    let telling_rows = steps.clone().filter(|(_, row)| row.allowed > 2).count();
    let fits = telling_rows >= 3 && prompt.all(|(_, row)| row.stray_zeros() == 0);
    fits.then_some(hides_keys(layer, Observation::CachedRowsOnFirstKey { rows }, steps.next()?.0))
}

/// From the first key that has weight in a map to the last.
type Extent = Option<RangeInclusive<usize>>;

fn extent(flags: impl DoubleEndedIterator<Item = bool> + ExactSizeIterator + Clone) -> Extent {
    let first = flags.clone().position(|flag| flag)?;
    let last = flags.clone().rposition(|flag| flag)?;
    Some(first..=last)
}

/// With the maps in one row, item after item, a tiled mask gives the n-th map the mask of item n mod batch.
pub fn tiled(layer: &Layer, _: &RowFaults) -> Option<Evidence> {
    let site = layer.site;
    let items = site.shape.items;
    let has_leak = layer.measures().any(|row| row.on_padding > 0.0);
    if items < 2 || site.shape.heads < 2 || !(has_leak || has_stray_zeros(layer)) {
        return None;
    }
    let mut extents = Vec::new();
    for (item, head) in site.maps() {
        let column_sums = layer.column_sums(head..head + 1, item);
        extents.push(extent(column_sums.iter().map(|&sum| sum > 0.0)));
    }

    let is_declared = (0..items).any(|item| site.has_padding_keys(item));
    let masks: Vec<Extent> = if is_declared {
        (0..items).map(|item| extent(site.keys_of(item).iter().map(|token| token.is_real()))).collect()
    } else {
        extents[..items].to_vec()
    };
    if extents.contains(&None) || extents.chunks(items).any(|round| round != masks) {
        return None;
    }
    // Without a declared mask, only maps that are full up to their edge show that a mask made the edge.
    let mut maps = site.maps().zip(&extents);
    let is_full = |((item, head), extent): ((usize, usize), &Extent)| {
        let keys = extent.clone().map_or(0, Iterator::count) as u32;
        layer.measures_of(head, item).iter().all(|row| row.weighted == keys)
    };
    if !is_declared && !maps.clone().all(is_full) {
        return None;
    }

    let ((item, head), _) = maps.find(|((item, _), extent)| **extent != masks[*item])?;
    let other = (item * site.shape.heads + head) % items;
    Some(hides_keys(layer, Observation::MaskOfOtherItem { head, item, other }, RowPlace { head, item, query: 0 }))
}

/// An item whose real keys are hidden where another item has its padding.
pub fn of_other_item(layer: &Layer, _: &RowFaults) -> Option<Evidence> {
    let site = layer.site;
    let items = 0..site.shape.items;
    if layer.trace.run().is_some() || !items.clone().any(|item| site.has_padding_keys(item)) {
        return None;
    }
    let loses_keys = |&item: &usize| layer.measures_of(0, item).iter().any(|row| row.counts() && row.stray_zeros() > 0);
    let item = items.clone().find(loses_keys)?;
    let column_sums = layer.column_sums(0..site.shape.heads, item);

    let is_lost = |key: usize| column_sums[key] == 0.0 && site.keys_of(item)[key].is_real();
    let has_padding_there = |&other: &usize| {
        let is_padding = |key: usize| !site.keys_of(other)[key].is_real();
        (0..site.shape.keys).all(|key| is_padding(key) == (column_sums[key] == 0.0))
    };
    // A very sharp head misses keys by itself, but then it has zeros on the other keys too.
    let kept_keys = column_sums.iter().filter(|&&sum| sum != 0.0).count() as u32;
    let is_full = |head| layer.measures_of(head, item).iter().any(|row| row.weighted == kept_keys);
    if !(0..site.shape.keys).any(is_lost) || !(0..site.shape.heads).all(is_full) {
        return None;
    }
    let other = items.clone().find(has_padding_there)?;
    Some(hides_keys(layer, Observation::HiddenByOtherMask { item, other }, RowPlace { head: 0, item, query: 0 }))
}
