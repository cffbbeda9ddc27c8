//! Mistakes within one layer: its scale, its softmax, its heads, its residual connections and its norms.

use crate::diagnosis::catalogue::WRONG_AXIS_SYMPTOMS;
use crate::diagnosis::evidence::{Evidence, Suspects};
use crate::diagnosis::finding::Rule;
use crate::diagnosis::layer::Layer;
use crate::diagnosis::observation::{Observation, ScoreScale};
use crate::trace::SiteKind;
use crate::trace::connections::Carried;
use crate::trace::measured::{MapAxis, MeasuredLayer, Reach};
use crate::trace::view::TraceView;

/// The linear maps from the heads through a feed-forward network: the output projection, and that network's two.
const THROUGH_FEED_FORWARD: usize = 3;

type LayerRule = fn(&Layer, &MeasuredLayer) -> Option<(Rule, Observation)>;

const RULES: &[LayerRule] = &[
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
    unused_modules,
];

/// The first layer that breaks each rule. A fault comes before a design in an earlier layer.
pub fn find(trace: TraceView) -> Vec<Evidence> {
    let mut found = Vec::new();
    for rule in RULES {
        let in_layers = Layer::all(trace).filter_map(|layer| {
            let captured = layer.captured()?;
            let (rule, seen) = rule(&layer, captured)?;
            Some(evidence(rule, layer.index, seen, captured))
        });
        found.extend(in_layers.min_by_key(|evidence| evidence.rule == Rule::Design));
    }
    found
}

fn evidence(rule: Rule, layer: usize, seen: Observation, captured: &MeasuredLayer) -> Evidence {
    let evidence = Evidence::measured(rule, layer, seen);
    match rule {
        // Published models do without a norm or a residual connection here and there, on purpose.
        Rule::Residual | Rule::Unnormalised if captured.is_library => {
            Evidence { rule: Rule::Design, ..evidence.blaming(Suspects::default()) }
        }
        Rule::WrongAxis => evidence.explaining(WRONG_AXIS_SYMPTOMS),
        Rule::UnusedWeights => evidence.into_aftermath(),
        _ => evidence,
    }
}

/// With no padding, an inverted mask hides everything. A finite fill then leaves rows that look healthy.
fn all_hidden(_: &Layer, captured: &MeasuredLayer) -> Option<(Rule, Observation)> {
    captured.hides_every_key.then_some((Rule::InvertedMask, Observation::EveryScoreMasked))
}

fn softmax_axis(_: &Layer, captured: &MeasuredLayer) -> Option<(Rule, Observation)> {
    let axis = captured.softmax_axis.filter(|&axis| axis != MapAxis::Keys)?;
    Some((Rule::WrongAxis, Observation::SoftmaxRanOver(axis)))
}

fn transposed(_: &Layer, captured: &MeasuredLayer) -> Option<(Rule, Observation)> {
    captured.is_applied_transposed.then_some((Rule::TransposedWeights, Observation::WeightsTransposed))
}

fn unused_modules(_: &Layer, captured: &MeasuredLayer) -> Option<(Rule, Observation)> {
    let names = captured.unused_modules.clone();
    (!names.is_empty()).then_some((Rule::UnusedWeights, Observation::ModulesUnused { names }))
}

fn softmax_count(_: &Layer, captured: &MeasuredLayer) -> Option<(Rule, Observation)> {
    let count = captured.softmaxes;
    (count > 1).then_some((Rule::Flattened, Observation::Softmaxes { count }))
}

fn score_scale(layer: &Layer, captured: &MeasuredLayer) -> Option<(Rule, Observation)> {
    if captured.has_usual_scale()? {
        return None;
    }
    let head_width = captured.head_width?;
    let inner_width = head_width.saturating_mul(layer.site.shape.heads);
    let scale = ScoreScale {
        factor: captured.scale?,
        expected: 1.0 / (head_width as f32).sqrt(),
        precision: MeasuredLayer::SCALE_PRECISION,
        head_width,
        model_widths: [captured.state_width.unwrap_or(inner_width), inner_width],
    };

    // T5 has no scale, and makes up for it with small weights. It also adds a learned bias, which few others do.
    let capture = layer.trace.capture?;
    let is_like_t5 = scale.is(1.0) && capture.has_learned_bias();
    // No design leaves the scale out of some layers only.
    let mut layers = capture.layers_of(layer.trace.kind());
    let is_odd_one_out = scale.is(1.0) && layers.any(|other| other.has_usual_scale() == Some(true));
    let may_be_meant = (captured.is_library || is_like_t5) && !is_odd_one_out;
    Some(if may_be_meant || captured.has_other_scale {
        (Rule::Design, Observation::ScaleByDesign { scale, has_learned_bias: is_like_t5 })
    } else {
        (Rule::ScoreScale, Observation::ScoreScale(scale))
    })
}

/// A reshape moves a token's values and makes no more of them. A convolution over the tokens does make more.
fn is_scattered(reach: Reach) -> bool {
    reach.positions > 1 && reach.tokens_worth <= 1.01
}

fn split(_: &Layer, captured: &MeasuredLayer) -> Option<(Rule, Observation)> {
    let queries = captured.queries_reached?;
    let keys = captured.keys_reached?;
    let seen = if is_scattered(queries) {
        Observation::TokenScattered { positions: queries.positions, only_in_keys: false }
    } else if is_scattered(keys) && keys.positions > 2 {
        // Two positions would be a design that shifts some features by one token.
        Observation::TokenScattered { positions: keys.positions, only_in_keys: true }
    } else {
        return None;
    };
    Some((Rule::HeadsScrambled, seen))
}

fn merge(_: &Layer, captured: &MeasuredLayer) -> Option<(Rule, Observation)> {
    let reach = captured.joined_reached.filter(|&reach| is_scattered(reach))?;
    Some((Rule::HeadsScrambled, Observation::HeadsScattered { positions: reach.positions }))
}

fn residual(layer: &Layer, captured: &MeasuredLayer) -> Option<(Rule, Observation)> {
    // An attention module by itself has no residual connection, and nor has attention that pools.
    let has_block = captured.paths.is_some() || captured.has_norm_after || layer.trace.layers() > 1;
    if !has_block || layer.trace.kind() == SiteKind::Cross {
        return None;
    }
    if captured.carries_input == Some(false) {
        return Some((Rule::Residual, Observation::InputLost));
    }
    let paths = captured.paths.filter(|paths| paths.shortest_from_attention >= THROUGH_FEED_FORWARD)?;
    let seen = match paths.shortest_bypass {
        Some(0) => Observation::Carried(Carried::BlockInput),
        _ => Observation::FeedForwardNotBypassed,
    };
    Some((Rule::Residual, seen))
}

fn no_norm(_: &Layer, captured: &MeasuredLayer) -> Option<(Rule, Observation)> {
    let paths = captured.paths?;
    let fits = paths.norms == 0 && paths.longest_from_attention >= THROUGH_FEED_FORWARD;
    fits.then_some((Rule::Unnormalised, Observation::NoNorm))
}

fn norm_axis(layer: &Layer, captured: &MeasuredLayer) -> Option<(Rule, Observation)> {
    let spread = captured.norm_spread?;
    let tokens = layer.site.shape.queries as f32;
    let fits = spread.before <= 1.05 && spread.after >= (tokens / 2.0).max(2.5);
    fits.then_some((Rule::Unnormalised, Observation::NormSpreads { tokens: spread.after }))
}

fn chain(layer: &Layer, _: &MeasuredLayer) -> Option<(Rule, Observation)> {
    let below = layer.trace.captured(layer.index.checked_sub(1)?)?;
    (below.is_skipped == Some(true)).then_some((Rule::Unchained, Observation::EarlierLayerIgnored))
}
