//! Whether a token's place has any effect.

use std::collections::HashMap;

use crate::config::Cause;
use crate::diagnosis::Rule;
use crate::diagnosis::evidence::{Evidence, Observation, RowPlace, Suspects};
use crate::diagnosis::layer::Layer;
use crate::input::token::Kind;
use crate::kernel::Matrix;
use crate::trace::{SiteKind, Trace};

/// Trying more pairs costs time, and finds nothing new.
const MOST_PAIRS: usize = 4;

pub fn can_judge(trace: &Trace) -> bool {
    added_vectors(trace).is_some() || !twins(trace, 0).is_empty()
}

pub fn find(trace: &Trace) -> Option<Observation> {
    match added_vectors(trace) {
        Some(vectors) => from_vectors(trace, &vectors),
        None => from_maps(trace),
    }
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

/// Two copies of a token, and some other token.
#[derive(Clone, Copy)]
struct Twins {
    first: usize,
    second: usize,
    other: usize,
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
        let is_other = |key: &usize| keys[*key].is_real() && identities[*key] != *identity;
        let other = (0..second).rev().chain(second..keys.len()).find(is_other);
        twins.extend(other.map(|other| Twins { first, second, other }));
        if twins.len() == MOST_PAIRS {
            break;
        }
    }
    twins
}

/// Without positions, layer 0 gives copies of a token the same key, so every query weighs them alike.
fn are_alike(layer: &Layer, item: usize, twins: Twins) -> bool {
    let mut rows = 0;
    let mut between_twins = 0.0;
    let mut from_other = 0.0;
    let mut rounding = 0.0;
    for head in 0..layer.site.shape.heads {
        let measures = layer.measures_of(head, item);
        layer.trace.all_rows(0, head, item, &mut |row| {
            let weight = |key: usize| row.within(key..key + 1).first().copied().filter(|&weight| weight > 0.0);
            let (Some(first), Some(second), Some(other)) =
                (weight(twins.first), weight(twins.second), weight(twins.other))
            else {
                return;
            };
            if measures[row.query].counts() {
                rows += 1;
                between_twins += (first - second).abs() / first.max(second);
                from_other += (first - other).abs() / first.max(other);
                rounding += layer.site.rounding.error_of(first) / first;
            }
        });
    }
    // Equal weights prove nothing if every key has them.
    let others_differ = from_other > 1e-4 * rows as f32 + 4.0 * rounding;
    rows >= 4 && others_differ && between_twins < 1e-3 * from_other
}

fn from_maps(trace: &Trace) -> Option<Observation> {
    let layer = Layer::new(trace, 0);
    let alike_twins = |item: usize| twins(trace, item).into_iter().find(|&twins| are_alike(&layer, item, twins));
    let item = (0..trace.items()).find(|&item| !twins(trace, item).is_empty())?;
    let Twins { first, second, .. } = alike_twins(item)?;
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
    let row_of = |item| layer.weights(RowPlace { head: 0, item, query });
    let is_close = |(a, b): (f32, f32)| (a - b).abs() <= 1e-4 * a + 2.0 * layer.site.rounding.error_of(a);
    if row_of(item).into_iter().zip(row_of(other)).all(is_close) {
        return Some(observation.blaming(Cause::NoPositions));
    }
    observation.evidence.push(Evidence::EqualItemsDiffer { first: item, second: other });
    Some(observation.blaming(Cause::PositionsOverBatch))
}
