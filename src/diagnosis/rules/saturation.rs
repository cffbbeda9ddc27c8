//! Layers in which most rows are one-hot. Oversized scores do that, and so does a task with one right key.

use crate::config::{Cause, Norm};
use crate::diagnosis::Rule;
use crate::diagnosis::evidence::{Evidence, Observation, Suspects};
use crate::diagnosis::layer::Layer;
use crate::trace::flow::mean;
use crate::trace::{Record, Trace};

/// With fewer tokens, healthy models look saturated too: RoBERTa has half its rows one-hot at three.
pub const LEAST_TOKENS: usize = 8;
/// A row with this much on one key is one-hot.
pub const ONE_HOT: f32 = 0.99;
/// Healthy pretrained layers have at most 0.22 of their rows one-hot, and broken ones 0.47 or more.
const SATURATED: f32 = 0.4;
/// The same for a pattern that leaves fewer than `LEAST_TOKENS` keys, where one winning is no surprise.
const SATURATED_WINDOW: f32 = 0.9;

/// Which items are long enough to be judged.
pub fn long_items(layer: &Layer) -> Vec<bool> {
    let real_keys = |item| layer.site.keys_of(item).iter().filter(|token| token.is_real()).count();
    let is_long = |item| real_keys(item) >= LEAST_TOKENS && layer.site.real_queries(item) >= LEAST_TOKENS;
    (0..layer.site.shape.items).map(is_long).collect()
}

struct OneHotShare {
    share: f32,
    is_saturated: bool,
}

fn one_hot_share(layer: &Layer, heads: std::ops::Range<usize>) -> Option<OneHotShare> {
    let is_long = long_items(layer);
    share_in(layer, layer.site.maps().filter(|(item, head)| is_long[*item] && heads.contains(head)))
}

/// Each map is an (item, head).
fn share_in(layer: &Layer, maps: impl Iterator<Item = (usize, usize)>) -> Option<OneHotShare> {
    let rows = maps.flat_map(|(item, head)| layer.measures_of(head, item));
    let rows: Vec<_> = rows.filter(|row| row.counts() && row.choices() > 1).collect();

    let share = mean(rows.iter().map(|row| f32::from(row.peak() > ONE_HOT)))?;
    let choices = mean(rows.iter().map(|row| row.choices() as f32))?;
    let is_narrow = layer.trace.has_pattern() && choices < LEAST_TOKENS as f32;
    Some(OneHotShare { share, is_saturated: share > if is_narrow { SATURATED_WINDOW } else { SATURATED } })
}

fn of_layer(layer: &Layer) -> Option<OneHotShare> {
    one_hot_share(layer, 0..layer.heads.len())
}

/// Whether a layer would count as saturated, if only its input were long enough to be judged.
pub fn is_in_doubt(layer: &Layer) -> bool {
    let is_short = !long_items(layer).contains(&true);
    is_short && share_in(layer, layer.site.maps()).is_some_and(|one_hot| one_hot.share > SATURATED)
}

/// Whether a head is saturated, in a layer that is.
pub fn has_part(layer: &Layer, head: usize) -> bool {
    let is_saturated = |share: Option<OneHotShare>| share.is_some_and(|share| share.is_saturated);
    is_saturated(one_hot_share(layer, head..head + 1)) && is_saturated(of_layer(layer))
}

/// Looks at the layers before `end`. If one of `others` has measured why scores are too large, that becomes the finding.
pub fn add(trace: &Trace, end: usize, others: &mut Vec<Observation>) {
    let shares: Vec<Option<OneHotShare>> = Layer::all(trace).take(end).map(|layer| of_layer(&layer)).collect();
    let is_saturated = |layer: &usize| shares[*layer].as_ref().is_some_and(|share| share.is_saturated);
    let saturated: Vec<usize> = (0..shares.len()).filter(is_saturated).collect();
    let Some(&layer) = saturated.first() else { return };
    let share = shares[layer].as_ref().map_or(0.0, |share| share.share);
    let evidence = Evidence::OneHotRows { layer, share, later_layers: saturated.len() - 1 };

    let is_reason = |other: &&mut Observation| {
        matches!(other.suspects.cause, Some(Cause::NoScale | Cause::NoNorm)) && other.layer <= Some(layer)
    };
    if let Some(reason) = others.iter_mut().find(is_reason) {
        reason.rule = Rule::Saturated;
        reason.evidence.push(evidence);
        return;
    }

    let mut observation = Observation::new(Rule::Saturated, layer, evidence);
    let has_other_fault = others.iter().any(|other| other.rule != Rule::NoPositions && other.layer <= Some(layer));
    match trace.record() {
        Some(record) => explain_run(&mut observation, record, layer),
        None => explain_maps(&mut observation, trace, &shares, &saturated),
    }
    // A broken block changes the states that later scores come from.
    if !has_other_fault || (layer == 0 && observation.rule == Rule::Saturated) {
        others.push(observation);
    }
}

/// Whether states are as large as embeddings of size 1 that were multiplied by √d_model.
pub fn is_scaled_twice(rms: f32, d_model: usize) -> bool {
    rms > 4.0 && rms > 0.6 * (d_model as f32).sqrt()
}

/// The scale and the norms have been measured, and are right. What is left is the size of the states, or the weights.
fn explain_run(observation: &mut Observation, record: &Record, layer: usize) {
    let config = &record.encoder.config;
    let rms = record.flow(layer).input_rms;
    let is_scaled_twice = layer == 0 && config.norm != Norm::Pre && is_scaled_twice(rms, config.d_model);
    let has_grown = layer > 0 && config.norm == Norm::None && rms > 2.0 * record.flow(0).input_rms;
    let has_learned_task = config.training.as_ref().is_some_and(|training| training.learning);

    if rms > 4.0 && (is_scaled_twice || has_grown) && !has_learned_task {
        observation.evidence.push(Evidence::LargeInput { layer, rms });
        observation.suspects.cause = has_grown.then_some(Cause::NoNorm);
    } else {
        observation.rule = Rule::OneHot;
        observation.evidence.push(Evidence::ScaleAndNormsRight);
    }
}

fn explain_maps(observation: &mut Observation, trace: &Trace, shares: &[Option<OneHotShare>], saturated: &[usize]) {
    if sharpens_with_depth(trace, shares) {
        observation.evidence.push(Evidence::SharperWithDepth);
        observation.suspects = Cause::NoNorm.into();
    } else if let Some(designs) =
        saturated.iter().map(|&layer| design(&Layer::new(trace, layer))).collect::<Option<Vec<_>>>()
    {
        observation.rule = Rule::OneHot;
        observation.evidence.extend(designs.into_iter().next());
    } else if saturated == [0] && shares.len() > 1 {
        observation.evidence.push(Evidence::OnlyFirstLayer);
        observation.suspects = Suspects::any_of(&[Cause::NoScale]);
    } else {
        observation.suspects = Suspects::any_of(&[Cause::NoScale, Cause::NoNorm]);
    }
}

/// A missing scale acts alike in every layer. Without norms the states grow, and the rows sharpen step by step.
fn sharpens_with_depth(trace: &Trace, shares: &[Option<OneHotShare>]) -> bool {
    let shares: Vec<f32> = shares.iter().flatten().map(|share| share.share).collect();
    let entropy = |layer: Layer| mean(layer.heads.iter().filter_map(|head| head.entropy));
    let entropies: Vec<f32> = Layer::all(trace).take(shares.len()).filter_map(entropy).collect();

    let never_rises = entropies.windows(2).all(|pair| pair[1] < pair[0] + 0.05);
    let clear_falls = entropies.windows(2).filter(|pair| pair[1] < 0.7 * pair[0] && pair[0] > 0.01).count();
    never_rises && clear_falls >= 3 && shares[0] < 0.1 && shares[shares.len() - 1] > SATURATED
}

/// An order among a layer's one-hot rows that oversized random scores would not give.
fn design(layer: &Layer) -> Option<Evidence> {
    let mut one_hot_rows = 0;
    let mut on_favourites = 0;
    let mut on_own_key = 0;
    for (item, head) in layer.site.maps() {
        let measures = layer.measures_of(head, item);
        let mut wins = vec![0_u64; layer.site.shape.keys];
        let mut on_themselves = 0;
        layer.trace.all_rows(layer.index, head, item, &mut |row| {
            let measure = &measures[row.query];
            if measure.counts() && measure.peak() > ONE_HOT {
                let winner = row.cells().find(|&(_, weight)| weight == measure.most).map_or(0, |(key, _)| key);
                wins[winner] += 1;
                on_themselves += u64::from(winner == row.query);
            }
        });
        wins.sort();
        one_hot_rows += wins.iter().sum::<u64>();
        // Two, such as the largest number and the least.
        on_favourites += wins.iter().rev().take(2).sum::<u64>();
        // Tokens pick themselves in an untrained model whose Q and K are copies.
        let picked_once = wins.iter().filter(|&&count| count == 1).count() as u64;
        on_own_key += picked_once.saturating_sub(on_themselves);
    }
    if 100 * on_favourites >= 95 * one_hot_rows {
        Some(Evidence::RowsAgreeOnKeys)
    } else {
        (100 * on_own_key >= 85 * one_hot_rows).then_some(Evidence::RowsPickOwnKeys)
    }
}
