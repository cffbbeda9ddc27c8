//! Findings for normal patterns that are worth knowing.

use crate::diagnosis::{Finding, Rule};
use crate::input::Prepared;
use crate::trace::stats::BROAD;
use crate::trace::{Maps, Trace};

/// The mean cosine above which tokens are as good as one.
const COLLAPSED: f32 = 0.99;

pub fn on_input(prepared: &Prepared) -> Vec<Finding> {
    let unknown = (!prepared.unknown.is_empty()).then(|| {
        let examples: Vec<String> = prepared.unknown.iter().take(5).map(|text| format!("“{text}”")).collect();
        let (count, more) = (prepared.unknown.len(), if prepared.unknown.len() > examples.len() { ", …" } else { "" });
        let message = format!("The vocabulary lacks {count} of the tokens: {}{more}.", examples.join(", "));
        let advice =
            "The model sees the same placeholder for each. For another language or script, pick a model that reads it.";
        Finding::new(Rule::UnknownTokens, message, advice)
    });
    let truncated = prepared.cut_from.map(|length| {
        let message = format!("The text has {length} tokens, and was cut to the model's {}.", prepared.batch.ids.len());
        Finding::new(
            Rule::Truncated,
            message,
            "What was cut off has no effect on what you see. Run it separately to inspect it.",
        )
    });
    unknown.into_iter().chain(truncated).collect()
}

pub fn on_axes(maps: &Maps) -> Option<Finding> {
    maps.axes_assumed.then(|| {
        let message = format!("The file's shape {:?} was read as {}.", maps.stored_shape, maps.axes);
        let advice = "L is layers, B the batch, H heads, Q queries and K keys. The file does not say which is which, \
                      so set the axes if this is wrong.";
        Finding::new(Rule::AxesAssumed, message, advice)
    })
}

pub fn uniform(entropy: f32) -> Option<Finding> {
    (entropy > BROAD).then(|| {
        let message = format!(
            "Attention is close to uniform: its mean normalised entropy is {entropy:.3}, where 1 is perfectly flat."
        );
        let advice = "This is right for an untrained encoder; attention becomes sparse only with training. \
                      If this model should be trained, its weights did not load.";
        Finding::new(Rule::Uniform, message, advice)
    })
}

pub fn identical_layers(trace: &Trace) -> Option<Finding> {
    let encoder = &trace.record()?.encoder;
    let arrays = |layer| {
        let slots = encoder.parts.layout.slots.iter().filter(move |slot| slot.layer() == Some(layer));
        slots.map(|slot| &encoder.weights[slot.id])
    };
    let copies = (1..trace.shape.layers).filter(|&layer| arrays(layer).eq(arrays(layer - 1))).count();
    (copies > 0).then(|| {
        let message = format!("{} of the {} layers have exactly the weights of a neighbour.", copies + 1, trace.shape.layers);
        let advice = "They are deep copies of one block, as nn.TransformerEncoder and many tutorials make them. Training parts them, \
                      but it is better to initialise each again. If this model should be trained, its weights did not load.";
        Finding::new(Rule::IdenticalLayers, message, advice)
    })
}

pub fn token_collapse(trace: &Trace) -> Option<Finding> {
    let record = trace.record()?;
    let flow: Vec<_> = (0..trace.shape.layers).map(|layer| record.flow(layer)).collect();
    let (layer, likeness) = flow
        .iter()
        .enumerate()
        .find_map(|(layer, flow)| Some((layer, flow.likeness.filter(|&cosine| cosine > COLLAPSED)?)))?;
    let message = format!("After layer {layer} the tokens are nearly one vector: their mean cosine is {likeness:.3}.");
    let advice = "Later layers can hardly tell them apart. This is common in deep untrained Post-LN stacks, where Pre-LN or DeepNorm \
                  slows it, and in models whose states share one very large dimension.";
    Some(Finding::new(Rule::TokenCollapse, message, advice).in_layer(layer))
}
