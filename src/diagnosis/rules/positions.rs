//! Whether a token's place has any effect.

use std::collections::HashMap;

use crate::config::Cause;
use crate::diagnosis::Rule;
use crate::diagnosis::evidence::{Evidence, Observation, RowPlace, Suspects};
use crate::diagnosis::layer::Layer;
use crate::input::token::Kind;
use crate::kernel::{Matrix, larger};
use crate::trace::{SiteKind, Trace};

/// Trying more items, or more pairs in each, costs time, and finds nothing new.
const MOST_TRIES: usize = 4;

pub fn can_judge(trace: &Trace) -> bool {
    let is_measured = added_vectors(trace).is_some() || layers_use_positions(trace).is_some();
    is_measured || (0..trace.items()).any(|item| !twins(trace, item).is_empty())
}

pub fn find(trace: &Trace) -> Option<Observation> {
    match (added_vectors(trace), layers_use_positions(trace)) {
        (Some(vectors), _) => from_vectors(trace, &vectors),
        (None, Some(true)) => None,
        (None, Some(false)) => {
            Some(Observation::new(Rule::NoPositions, 0, Evidence::NoPositionsInScores).blaming(Cause::NoPositions))
        }
        (None, None) => from_maps(trace),
    }
}

/// Whether a run's scores had their rotation or their relative bias. `None` if the model has neither.
fn layers_use_positions(trace: &Trace) -> Option<bool> {
    let record = trace.record().filter(|record| record.encoder.config.has_positions_in_layers())?;
    (trace.queries() > 1 && trace.kind() != SiteKind::Cross).then(|| record.head(0, 0, 0).uses_positions())
}

/// What a run added to the first item's tokens, if it has at least two.
fn added_vectors(trace: &Trace) -> Option<Matrix> {
    trace.record()?.positions().filter(|vectors| vectors.rows > 1)
}

fn from_vectors(trace: &Trace, vectors: &Matrix) -> Option<Observation> {
    let found = |evidence, suspects: Suspects| Some(Observation::new(Rule::NoPositions, 0, evidence).blaming(suspects));
    if vectors.data.iter().all(|&value| value == 0.0) {
        // In a picture the first position's vector is 0, so that one vector for all is none at all.
        let is_picture = trace.record()?.batch.sequences.grid.is_some();
        let both = Suspects::any_of(&[Cause::NoPositions, Cause::PositionsOverBatch]);
        return found(
            Evidence::NoPositionVectors,
            if is_picture && trace.items() == 1 { both } else { Cause::NoPositions.into() },
        );
    }
    // Media and text each have their own table.
    let text_start = trace.fusion_split();
    let repeats = |row: usize| Some(row) == text_start || vectors.row(row) == vectors.row(row - 1);
    found(Evidence::OnePositionVector, Cause::PositionsOverBatch.into()).filter(|_| (1..vectors.rows).all(repeats))
}

/// Two copies of a token, and two other tokens to hold them against.
#[derive(Clone, Copy)]
struct Twins {
    first: usize,
    second: usize,
    /// The same key twice, if the item has only one other token.
    others: [usize; 2],
}

/// What makes two keys of an item the same token. `None` where that is not known.
fn identities(trace: &Trace, item: usize) -> Vec<Option<String>> {
    let keys = trace.site(0).keys_of(item);
    let mut identities = vec![None; keys.len()];
    let Some(record) = trace.record() else {
        for (identity, token) in identities.iter_mut().zip(keys) {
            let is_text = matches!(token.kind, Kind::Word | Kind::Piece);
            *identity = is_text.then(|| format!("{} {:?} {}", token.segment, token.kind, token.text));
        }
        return identities;
    };
    let batch = &record.batch;
    if trace.site(0).is_square() {
        for (word, key) in (batch.media_tokens()..keys.len()).enumerate() {
            let index = item * batch.text_tokens() + word;
            identities[key] = keys[key].is_real().then(|| format!("{} {}", batch.types[index], batch.ids[index]));
        }
    }
    identities
}

fn twins(trace: &Trace, item: usize) -> Vec<Twins> {
    // The keys of cross-attention come from the encoder's last layer.
    if trace.kind() == SiteKind::Cross {
        return Vec::new();
    }
    let identities = identities(trace, item);
    let keys = trace.site(0).keys_of(item);
    let mut seen = HashMap::new();
    let mut twins = Vec::new();
    for (second, identity) in identities.iter().enumerate() {
        let Some(first) = identity.as_ref().and_then(|identity| seen.insert(identity, second)) else { continue };
        // Earlier keys come first, since a causal mask shows them to more queries.
        let nearest = (0..second).rev().chain(second..keys.len());
        let mut candidates = nearest.filter(|&key| keys[key].is_real() && identities[key] != *identity);
        let Some(other) = candidates.next() else { continue };
        let another = candidates.find(|&key| identities[key].is_none() || identities[key] != identities[other]);
        twins.push(Twins { first, second, others: [other, another.unwrap_or(other)] });
        if twins.len() == MOST_TRIES {
            break;
        }
    }
    twins
}

/// Without positions, layer 0 gives copies of a token the same key, so every query weighs them alike.
fn are_alike(layer: &Layer, item: usize, twins: Twins) -> bool {
    let [other, another] = twins.others;
    let Some(between_twins) = column_gap(layer, item, twins.first, twins.second) else { return false };
    // Equal weights prove nothing where different tokens have them too, as in a flat map or at a tiny d_model.
    let controls = [(twins.first, other), (twins.first, another), (other, another)];
    let gaps: Option<Vec<ColumnGap>> =
        controls.into_iter().filter(|(a, b)| a != b).map(|(a, b)| column_gap(layer, item, a, b)).collect();
    let Some(gaps) = gaps else { return false };
    let widest = gaps.iter().map(|control| control.gap).fold(0.0, larger);
    gaps.iter().all(|control| {
        let is_clear = control.gap > 1e-4 + 4.0 * control.rounding && control.gap > 0.02 * widest;
        is_clear && between_twins.gap < 1e-3 * control.gap
    })
}

/// Means over the rows that have weight on two keys, each relative to the larger weight.
struct ColumnGap {
    gap: f32,
    rounding: f32,
}

fn column_gap(layer: &Layer, item: usize, a: usize, b: usize) -> Option<ColumnGap> {
    const LEAST_ROWS: usize = 4;
    let mut rows = 0;
    let mut gap = 0.0;
    let mut rounding = 0.0;
    for head in 0..layer.site.shape.heads {
        let measures = layer.measures_of(head, item);
        layer.trace.all_rows(0, head, item, &mut |row| {
            let weight = |key: usize| row.within(key..key + 1).first().copied().unwrap_or(0.0);
            let larger = weight(a).max(weight(b));
            let smaller = weight(a).min(weight(b));
            if measures[row.query].counts() && smaller > 0.0 {
                rows += 1;
                gap += (larger - smaller) / larger;
                rounding += layer.site.rounding.error_of(larger) / larger;
            }
        });
    }
    (rows >= LEAST_ROWS).then(|| ColumnGap { gap: gap / rows as f32, rounding: rounding / rows as f32 })
}

fn from_maps(trace: &Trace) -> Option<Observation> {
    let layer = Layer::new(trace, 0);
    let alike_twins = |item: usize| twins(trace, item).into_iter().find(|&twins| are_alike(&layer, item, twins));
    let mut items = (0..trace.items()).filter(|&item| !twins(trace, item).is_empty()).take(MOST_TRIES);
    let (item, Twins { first, second, .. }) = items.find_map(|item| Some((item, alike_twins(item)?)))?;
    let mut observation = Observation::new(Rule::NoPositions, 0, Evidence::TwinsAlike { first, second });
    let query = if layer.site.is_square() { second } else { layer.site.shape.queries - 1 };
    observation.row = Some(RowPlace { head: 0, item, query });
    if trace.record().is_some() {
        return Some(observation.blaming(Cause::NoPositions));
    }

    // Labels that were given once stand on every item, so an equal item must show the same twins too.
    let is_equal_item =
        |&other: &usize| layer.site.keys_of(other) == layer.site.keys_of(item) && alike_twins(other).is_some();
    let Some(other) = (item + 1..trace.items()).find(is_equal_item) else {
        return Some(observation.blaming(Suspects::named(Cause::NoPositions, &[Cause::PositionsOverBatch])));
    };
    // Under a causal mask, the last row sees most.
    let last_query = layer.site.queries_of(item).iter().rposition(|token| token.is_real())?;
    let row_of = |item| layer.weights(RowPlace { head: 0, item, query: last_query });
    let is_close = |(a, b): (f32, f32)| (a - b).abs() <= 1e-4 * a + 2.0 * layer.site.rounding.error_of(a);
    if row_of(item).into_iter().zip(row_of(other)).all(is_close) {
        return Some(observation.blaming(Cause::NoPositions));
    }
    observation.evidence.push(Evidence::EqualItemsDiffer { first: item, second: other });
    Some(observation.blaming(Cause::PositionsOverBatch))
}
