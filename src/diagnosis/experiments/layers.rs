//! Mistakes within one layer: its scale, its softmax, its heads, its residual connections and its norms.

use super::{Outcome, Part, seen};
use crate::config::Cause;
use crate::diagnosis::Rule;
use crate::diagnosis::evidence::{Evidence, Observation, Suspects};
use crate::diagnosis::rules::scale;
use crate::trace::SiteKind;
use crate::trace::measured::{MapAxis, MeasuredLayer, Reach};

/// The linear maps from the heads through a feed-forward network: the output projection, and that network's two.
const THROUGH_FEED_FORWARD: usize = 3;
/// Wide enough for a constant that was rounded to 16 bits.
const SAME_SCALE: f32 = 0.01;

type LayerRule = fn(&Part, usize) -> Option<Observation>;

/// The first layer that breaks each rule.
pub fn find(part: &Part) -> Vec<Observation> {
    let rules: [LayerRule; 11] = [
        all_hidden,
        softmax_axis,
        transposed,
        softmax_count,
        score_scale,
        split,
        merge,
        residual,
        no_norm,
        norm_axis,
        chain,
    ];
    let mut found = Vec::new();
    for rule in rules {
        let in_layers = (0..part.layers.len()).filter_map(|layer| rule(part, layer));
        let in_layers = in_layers.map(|observation| excuse_library(part, observation));
        found.extend(in_layers.min_by_key(|observation| observation.rule == Rule::Design));
    }
    // A decoder is built as its encoder is, and one note is enough.
    found.retain(|observation| part.is_first || observation.rule != Rule::Design);
    found
}

/// Published models do without a norm or a residual connection here and there, on purpose.
fn excuse_library(part: &Part, observation: Observation) -> Observation {
    let is_library = observation.layer.is_some_and(|layer| part.layers[layer].is_library);
    if is_library && matches!(observation.rule, Rule::Residual | Rule::Unnormalised) {
        return Observation { rule: Rule::Design, suspects: Suspects::default(), ..observation };
    }
    observation
}

/// With no padding, an inverted mask hides everything. A finite fill then leaves rows that look healthy.
fn all_hidden(part: &Part, layer: usize) -> Option<Observation> {
    let observation = seen(Rule::InvertedMask, layer, Outcome::EveryScoreMasked).blaming(Cause::MaskInverted);
    part.layers[layer].hides_every_key.then_some(observation)
}

fn softmax_axis(part: &Part, layer: usize) -> Option<Observation> {
    let axis = part.layers[layer].softmax_axis?;
    let observation = seen(Rule::WrongAxis, layer, Outcome::SoftmaxRanOver(axis));
    match axis {
        MapAxis::Keys => None,
        MapAxis::Queries => Some(observation.blaming(Cause::SoftmaxOverQueries)),
        MapAxis::Heads => Some(observation.blaming(Cause::SoftmaxOverHeads)),
        MapAxis::Items => Some(observation),
    }
}

fn transposed(part: &Part, layer: usize) -> Option<Observation> {
    part.layers[layer].is_applied_transposed.then(|| seen(Rule::TransposedWeights, layer, Outcome::WeightsTransposed))
}

/// The first layer that has weights which it never uses.
pub fn unused_modules(part: &Part) -> Option<Observation> {
    let layer = part.layers.iter().position(|layer| !layer.unused_modules.is_empty())?;
    let names = part.layers[layer].unused_modules.clone();
    Some(seen(Rule::UnusedWeights, layer, Outcome::ModulesUnused { names }))
}

fn softmax_count(part: &Part, layer: usize) -> Option<Observation> {
    let count = part.layers[layer].softmaxes;
    (count > 1).then(|| seen(Rule::Flattened, layer, Outcome::Softmaxes { count }).blaming(Cause::SoftmaxTwice))
}

/// Whether the constants on a layer's scores come to 1/√d_k, if that is known.
pub fn has_usual_scale(layer: &MeasuredLayer) -> Option<bool> {
    Some((layer.scale? * (layer.head_width? as f32).sqrt() - 1.0).abs() < SAME_SCALE)
}

fn score_scale(part: &Part, layer: usize) -> Option<Observation> {
    let measured = part.layers[layer];
    let slope = measured.scale?;
    let head_width = measured.head_width?;
    let expected = 1.0 / (head_width as f32).sqrt();
    let is_near = |scale: f32| (slope / scale - 1.0).abs() < SAME_SCALE;
    if is_near(expected) {
        return None;
    }
    let inner_width = head_width.saturating_mul(part.trace.site(layer).shape.heads);
    let widths = [measured.state_width.unwrap_or(inner_width), inner_width];
    let suspects = scale::suspects(is_near, &widths, head_width);

    // T5 has no scale, and makes up for it with small weights. It also adds a learned bias, which few others do.
    let has_learned_bias = part.measured.layers.iter().any(|layer| layer.has_learned_bias);
    // No design leaves the scale out of some layers only.
    let is_odd_one_out = is_near(1.0) && part.layers.iter().any(|other| has_usual_scale(other) == Some(true));
    let is_like_t5 = has_learned_bias && is_near(1.0);
    let may_be_meant = (measured.is_library || is_like_t5) && !is_odd_one_out;
    if may_be_meant || measured.has_other_scale {
        let outcome = Outcome::ScaleByDesign { scale: slope, expected, has_learned_bias: is_like_t5 };
        return Some(seen(Rule::Design, layer, outcome));
    }
    let evidence = Evidence::ScoreSlope { slope, expected, head_width };
    let mut observation = Observation::new(Rule::ScoreScale, layer, evidence);
    if suspects.cause.is_none() {
        observation.evidence.push(Evidence::Experiment(Outcome::ScaleOff { factor: slope / expected }));
    }
    Some(observation.blaming(suspects))
}

/// A reshape moves a token's values and makes no more of them. A convolution over the tokens does make more.
fn is_scattered(reach: Reach) -> bool {
    reach.positions > 1 && reach.tokens_worth <= 1.01
}

fn split(part: &Part, layer: usize) -> Option<Observation> {
    let queries = part.layers[layer].queries_reached?;
    let keys = part.layers[layer].keys_reached?;
    let scattered = |reach: Reach, only_in_keys| {
        seen(Rule::HeadsScrambled, layer, Outcome::TokenScattered { positions: reach.positions, only_in_keys })
    };
    if is_scattered(queries) {
        Some(scattered(queries, false).blaming(Cause::NoTranspose))
    } else if is_scattered(keys) && keys.positions > 2 {
        // Two positions would be a design that shifts some features by one token.
        Some(scattered(keys, true).blaming(Cause::KeyReshaped))
    } else {
        None
    }
}

fn merge(part: &Part, layer: usize) -> Option<Observation> {
    let reach = part.layers[layer].joined_reached.filter(|&reach| is_scattered(reach))?;
    let outcome = Outcome::HeadsScattered { positions: reach.positions };
    Some(seen(Rule::HeadsScrambled, layer, outcome).blaming(Cause::MergeNoTranspose))
}

fn residual(part: &Part, layer: usize) -> Option<Observation> {
    let measured = part.layers[layer];
    // An attention module by itself has no residual connection, and nor has attention that pools.
    let has_block = measured.paths.is_some() || measured.has_norm_after || part.layers.len() > 1;
    if !has_block || part.trace.kind() == SiteKind::Cross {
        return None;
    }
    if measured.carries_input == Some(false) {
        return Some(seen(Rule::Residual, layer, Outcome::InputLost).blaming(Cause::NoResidual));
    }
    let paths = measured.paths.filter(|paths| paths.shortest_from_attention >= THROUGH_FEED_FORWARD)?;
    Some(if paths.shortest_bypass == Some(0) {
        Observation::new(Rule::Residual, layer, Evidence::BlockInputCarried).blaming(Cause::ResidualSource)
    } else {
        seen(Rule::Residual, layer, Outcome::FeedForwardNotBypassed).blaming(Cause::NoResidual)
    })
}

fn no_norm(part: &Part, layer: usize) -> Option<Observation> {
    let paths = part.layers[layer].paths?;
    let fits = paths.norms == 0 && paths.longest_from_attention >= THROUGH_FEED_FORWARD;
    fits.then(|| seen(Rule::Unnormalised, layer, Outcome::NoNorm).blaming(Cause::NoNorm))
}

fn norm_axis(part: &Part, layer: usize) -> Option<Observation> {
    let spread = part.layers[layer].norm_spread?;
    let tokens = part.trace.site(layer).shape.queries as f32;
    let fits = spread.before <= 1.05 && spread.after >= (tokens / 2.0).max(2.5);
    let outcome = Outcome::NormSpreads { tokens: spread.after };
    fits.then(|| seen(Rule::Unnormalised, layer, outcome).blaming(Cause::NormOverTokens))
}

fn chain(part: &Part, layer: usize) -> Option<Observation> {
    let below = part.layers[layer.checked_sub(1)?];
    let fits = below.is_skipped == Some(true);
    fits.then(|| seen(Rule::Unchained, layer, Outcome::EarlierLayerIgnored).blaming(Cause::LayersNotChained))
}
