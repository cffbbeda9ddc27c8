//! Whether a token's place has any effect.

use std::collections::HashMap;

use crate::config::Cause;
use crate::diagnosis::evidence::{Evidence, Suspects};
use crate::diagnosis::finding::Rule;
use crate::diagnosis::layer::Layer;
use crate::diagnosis::observation::{Observation, RowPlace};
use crate::input::token::Kind;
use crate::kernel::{Matrix, larger};
use crate::trace::SiteKind;
use crate::trace::measured::Obstacle;
use crate::trace::view::TraceView;

/// Trying more items, or more pairs in each, costs time, and finds nothing new.
const MOST_TRIES: usize = 4;

pub fn can_judge(trace: TraceView) -> bool {
    let has_twins = || (0..trace.site(0).shape.items).any(|item| !twins(trace, item).is_empty());
    added_vectors(trace).is_some() || scores_depend_on_place(trace).is_some() || has_twins()
}

pub fn find(trace: TraceView) -> Option<Evidence> {
    if let Some(vectors) = added_vectors(trace) {
        return from_vectors(trace, &vectors);
    }
    // A table of positions that starts at zero has no effect yet, though the code is right.
    let mut skipped = trace.capture.iter().flat_map(|capture| &capture.skipped);
    match scores_depend_on_place(trace) {
        Some(true) => None,
        Some(false) => Some(Evidence::measured(Rule::NoPositions, 0, Observation::NoPositionsInScores)),
        None if skipped.any(|skipped| skipped.obstacle == Obstacle::ZeroParameter) => None,
        None if trace.capture.is_some_and(|capture| capture.tested.iter().any(|id| id == Rule::NoPositions.name())) => {
            None
        }
        None => from_maps(trace),
    }
}

/// Among copies of one token, only a rotation or a relative bias can make one key score higher than another.
///
/// `None` if the model is meant to have neither, or if the scores cannot tell.
fn scores_depend_on_place(trace: TraceView) -> Option<bool> {
    let run = trace.run().filter(|run| run.config().has_positions_in_layers())?;
    let shape = trace.site(0).shape;
    if shape.keys < 2 || trace.kind() == SiteKind::Cross {
        return None;
    }
    // A decoder's bias is the same for all later keys, so it is the last query that can tell.
    let query = shape.queries - 1;
    for head in 0..shape.heads {
        let head = run.head_on_equal_tokens(head);
        let first = Some(head.unmasked_score(query, 0)).filter(|score| score.is_finite())?;
        let differs = |key| (head.unmasked_score(query, key) - first).abs() > 2.0 * head.score_error(query, key);
        if (1..shape.keys).any(differs) {
            return Some(true);
        }
    }
    Some(false)
}

/// What a run added to the first item's tokens, if it has at least two.
fn added_vectors(trace: TraceView) -> Option<Matrix> {
    trace.run()?.positions().filter(|vectors| vectors.rows > 1)
}

fn from_vectors(trace: TraceView, vectors: &Matrix) -> Option<Evidence> {
    let found = |seen| Evidence::measured(Rule::NoPositions, 0, seen);
    if vectors.data.iter().all(|&value| value == 0.0) {
        // In a picture the first position's vector is 0, so that one vector for all is none at all.
        let sequences = &trace.run()?.batch().sequences;
        let is_one_picture = sequences.grid.is_some() && sequences.items() == 1;
        let both = Suspects::any_of(&[Cause::NoPositions, Cause::PositionsOverBatch]);
        let evidence = found(Observation::NoPositionVectors);
        return Some(if is_one_picture { evidence.blaming(both) } else { evidence });
    }
    // Media and text each have their own table.
    let text_start = trace.fusion_split();
    let repeats = |row: usize| Some(row) == text_start || vectors.row(row) == vectors.row(row - 1);
    (1..vectors.rows).all(repeats).then(|| found(Observation::OnePositionVector))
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
fn identities(trace: TraceView, item: usize) -> Vec<Option<String>> {
    let keys = trace.site(0).keys_of(item);
    let mut identities = vec![None; keys.len()];
    let Some(run) = trace.run() else {
        for (identity, token) in identities.iter_mut().zip(keys) {
            let is_text = matches!(token.kind, Kind::Word | Kind::Piece);
            *identity = is_text.then(|| format!("{} {:?} {}", token.segment, token.kind, token.text));
        }
        return identities;
    };
    let batch = run.batch();
    if trace.site(0).is_square() {
        for (word, key) in (batch.media_tokens()..keys.len()).enumerate() {
            let index = item * batch.text_tokens() + word;
            identities[key] = keys[key].is_real().then(|| format!("{} {}", batch.types[index], batch.ids[index]));
        }
    }
    identities
}

fn twins(trace: TraceView, item: usize) -> Vec<Twins> {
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
        layer.all_rows(head, item, &mut |row| {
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

fn from_maps(trace: TraceView) -> Option<Evidence> {
    let layer = Layer::new(trace, 0);
    let alike_twins = |item: usize| twins(trace, item).into_iter().find(|&twins| are_alike(&layer, item, twins));
    let mut items = (0..layer.site.shape.items).filter(|&item| !twins(trace, item).is_empty()).take(MOST_TRIES);
    let (item, Twins { first, second, .. }) = items.find_map(|item| Some((item, alike_twins(item)?)))?;
    let token = layer.site.keys_of(item)[second].text.clone();
    let query = if layer.site.is_square() { second } else { layer.site.shape.queries - 1 };
    let evidence = Evidence::seen(Rule::NoPositions, 0, Observation::TwinsAlike { token, first, second });
    let evidence = evidence.at(RowPlace { head: 0, item, query });
    if trace.run().is_some() {
        return Some(evidence);
    }

    // Labels that were given once stand on every item, so an equal item must show the same twins too.
    let is_equal_item =
        |&other: &usize| layer.site.keys_of(other) == layer.site.keys_of(item) && alike_twins(other).is_some();
    let Some(other) = (item + 1..layer.site.shape.items).find(is_equal_item) else {
        return Some(evidence.blaming(Suspects::named(Cause::NoPositions, &[Cause::PositionsOverBatch])));
    };
    // Under a causal mask, the last row sees most.
    let last_query = layer.site.queries_of(item).iter().rposition(|token| token.is_real())?;
    let row_of = |item| layer.weights(RowPlace { head: 0, item, query: last_query });
    let is_close = |(a, b): (f32, f32)| (a - b).abs() <= 1e-4 * a + 2.0 * layer.site.rounding.error_of(a);
    if row_of(item).into_iter().zip(row_of(other)).all(is_close) {
        return Some(evidence);
    }
    Some(evidence.observing(Observation::EqualItemsDiffer { first: item, second: other }))
}
