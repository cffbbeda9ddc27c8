//! Layers in which most rows are one-hot. Oversized scores do that, and so does a task with one right key.

use crate::config::Norm;
use crate::diagnosis::evidence::Evidence;
use crate::diagnosis::finding::Rule;
use crate::diagnosis::layer::Layer;
use crate::diagnosis::observation::Observation;
use crate::trace::flow::mean;
use crate::trace::measured::MeasuredLayer;
use crate::trace::view::{RunView, TraceView};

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

/// The first layer that is mostly one-hot, and what is known of why. The resolver gives it to a fault that explains it.
pub fn find(trace: TraceView) -> Option<Evidence> {
    let shares: Vec<Option<OneHotShare>> = Layer::all(trace).map(|layer| of_layer(&layer)).collect();
    let is_saturated = |layer: &Layer| shares[layer.index].as_ref().is_some_and(|share| share.is_saturated);
    let saturated: Vec<Layer> = Layer::all(trace).filter(is_saturated).collect();
    let first = saturated.first()?;
    let share = shares[first.index].as_ref()?.share;

    let from_states = match (trace.run(), first.captured()) {
        (Some(run), _) => Some(reason_in_run(run, first.index)),
        (None, Some(captured)) => reason_in_capture(first, captured),
        (None, None) => None,
    };
    let reason = from_states.unwrap_or_else(|| reason_in_maps(trace, &shares, &saturated));
    let is_by_design =
        matches!(reason, Observation::ScaleIsRight | Observation::RowsAgreeOnKeys | Observation::RowsPickOwnKeys);
    let rule = if is_by_design { Rule::OneHot } else { Rule::Saturated };
    let rows = Observation::OneHotRows { share, later_layers: saturated.len() - 1 };
    Some(Evidence::seen(rule, first.index, rows).observing(reason).into_aftermath())
}

/// Whether states are as large as embeddings of size 1 that were multiplied by √d_model.
fn is_scaled_twice(rms: f32, d_model: usize) -> bool {
    rms > 4.0 && rms > 0.6 * (d_model as f32).sqrt()
}

fn has_grown(rms: f32, first_rms: f32) -> bool {
    rms > 4.0 && rms > 2.0 * first_rms
}

/// Other rules measure the scale and the norms. What is left is the size of the states, or the weights.
fn reason_in_run(run: RunView, layer: usize) -> Observation {
    let config = run.config();
    let rms = run.flow(layer).input_rms;
    let is_scaled_twice = layer == 0 && config.norm != Norm::Pre && is_scaled_twice(rms, config.d_model);
    let has_grown = config.norm == Norm::None && has_grown(rms, run.flow(0).input_rms);
    let has_learned_task = config.training.as_ref().is_some_and(|training| training.learning);
    if (is_scaled_twice || has_grown) && !has_learned_task {
        Observation::LargeInput { rms, has_grown }
    } else {
        Observation::ScaleIsRight
    }
}

/// `None` if the measurements leave the scale or the norms open.
fn reason_in_capture(layer: &Layer, captured: &MeasuredLayer) -> Option<Observation> {
    let rms = captured.input_rms?;
    let first_rms = layer.trace.captured(0)?.input_rms;
    let may_lack_norms = !captured.were_norms_read && first_rms.is_some_and(|first_rms| has_grown(rms, first_rms));
    if !captured.has_right_scale || may_lack_norms {
        return None;
    }
    let is_large = layer.is_first() && captured.state_width.is_some_and(|width| is_scaled_twice(rms, width));
    Some(if is_large { Observation::LargeInput { rms, has_grown: false } } else { Observation::ScaleIsRight })
}

fn reason_in_maps(trace: TraceView, shares: &[Option<OneHotShare>], saturated: &[Layer]) -> Observation {
    if sharpens_with_depth(trace, shares) {
        return Observation::SharperWithDepth;
    }
    let designs: Option<Vec<Observation>> = saturated.iter().map(design).collect();
    match (designs, saturated) {
        (Some(mut designs), _) => designs.swap_remove(0),
        (None, [only]) if only.index == 0 && shares.len() > 1 => Observation::OnlyFirstLayer,
        (None, _) => Observation::OneHotForNoKnownReason,
    }
}

/// A missing scale acts alike in every layer. Without norms the states grow, and the rows sharpen step by step.
fn sharpens_with_depth(trace: TraceView, shares: &[Option<OneHotShare>]) -> bool {
    let shares: Vec<f32> = shares.iter().flatten().map(|share| share.share).collect();
    let entropies: Vec<f32> = Layer::all(trace).filter_map(|layer| layer.entropy()).collect();

    let starts_soft = shares[0] < 0.1;
    let ends_saturated = shares[shares.len() - 1] > SATURATED;
    let never_rises = entropies.windows(2).all(|pair| pair[1] < pair[0] + 0.05);
    let clear_falls = entropies.windows(2).filter(|pair| pair[1] < 0.7 * pair[0] && pair[0] > 0.01).count();
    starts_soft && ends_saturated && never_rises && clear_falls >= 3
}

/// An order among a layer's one-hot rows that oversized random scores would not give.
fn design(layer: &Layer) -> Option<Observation> {
    let mut one_hot_rows = 0;
    let mut on_favourites = 0;
    let mut on_own_key = 0;
    for (item, head) in layer.site.maps() {
        let measures = layer.measures_of(head, item);
        let mut wins = vec![0_u64; layer.site.shape.keys];
        let mut on_themselves = 0;
        layer.all_rows(head, item, &mut |row| {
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
        Some(Observation::RowsAgreeOnKeys)
    } else {
        (100 * on_own_key >= 85 * one_hot_rows).then_some(Observation::RowsPickOwnKeys)
    }
}
