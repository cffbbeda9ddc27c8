//! A run's residual connections, norms and chain of layers, from the states on either side of them.

use crate::config::Cause;
use crate::diagnosis::Rule;
use crate::diagnosis::evidence::{Evidence, Observation};
use crate::trace::Trace;
use crate::trace::connections::{Connection, Connections};

/// Two states closer than this are the same but for rounding.
const SAME: f32 = 2e-3;

fn first_in_layers(
    trace: &Trace,
    rule: Rule,
    check: impl Fn(usize, &Connections) -> Option<(Evidence, Cause)>,
) -> Option<Observation> {
    let record = trace.record()?;
    (0..trace.layers()).find_map(|layer| {
        let (evidence, cause) = check(layer, record.connections(layer))?;
        Some(Observation::new(rule, layer, evidence).blaming(cause))
    })
}

pub fn residual(trace: &Trace) -> Option<Observation> {
    first_in_layers(trace, Rule::Residual, |_, connections| {
        let Connections { attention, feed_forward, .. } = connections;
        if attention.carried < SAME || feed_forward.carried < SAME {
            return Some((Evidence::NothingCarried, Cause::NoResidual));
        }
        let is_block_input = feed_forward.from_block_input < 0.01 * feed_forward.from_own_input;
        (is_block_input && feed_forward.from_own_input > 1e-4)
            .then_some((Evidence::BlockInputCarried, Cause::ResidualSource))
    })
}

pub fn norm(trace: &Trace) -> Option<Observation> {
    let check = |connection: &Connection| {
        let norm = connection.norm.filter(|norm| norm.from_layer_norm > 1e-5)?;
        if norm.from_input == 0.0 {
            return Some((Evidence::NormChangedNothing { rms: norm.input_rms }, Cause::NoNorm));
        }
        let is_over_tokens = norm.from_norm_over_tokens? < 0.01 * norm.from_layer_norm;
        is_over_tokens.then_some((Evidence::NormRanOverTokens, Cause::NormOverTokens))
    };
    first_in_layers(trace, Rule::Unnormalised, |_, connections| {
        check(&connections.attention).or_else(|| check(&connections.feed_forward))
    })
}

pub fn chain(trace: &Trace) -> Option<Observation> {
    let record = trace.record()?;
    first_in_layers(trace, Rule::Unchained, |layer, connections| {
        let below = record.connections(layer.checked_sub(1)?);
        let fits = connections.input_is_embeddings && !below.output_is_embeddings;
        fits.then_some((Evidence::LayerReadsEmbeddings, Cause::LayersNotChained))
    })
}
