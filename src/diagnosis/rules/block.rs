//! A run's residual connections, norms and chain of layers, from the states on either side of them.

use crate::diagnosis::evidence::Evidence;
use crate::diagnosis::finding::Rule;
use crate::diagnosis::layer::Layer;
use crate::diagnosis::observation::Observation;
use crate::trace::connections::Connection;
use crate::trace::view::{RunView, TraceView};

fn first_in_layers(trace: TraceView, rule: Rule, check: impl Fn(usize) -> Option<Observation>) -> Option<Evidence> {
    (0..trace.layers()).find_map(|layer| Some(Evidence::measured(rule, layer, check(layer)?)))
}

pub fn residual(trace: TraceView, run: RunView) -> Option<Evidence> {
    first_in_layers(trace, Rule::Residual, |layer| {
        let connections = run.connections(layer);
        let carried = connections.attention.wrongly_carried.or(connections.feed_forward.wrongly_carried);
        carried.map(Observation::Carried)
    })
}

pub fn norm(trace: TraceView, run: RunView) -> Option<Evidence> {
    let check = |connection: &Connection| {
        let norm = connection.norm.filter(|norm| norm.from_layer_norm > 1e-5)?;
        if norm.from_input == 0.0 {
            return Some(Observation::NormChangedNothing { rms: norm.input_rms });
        }
        let is_over_tokens = norm.from_norm_over_tokens? < 0.01 * norm.from_layer_norm;
        is_over_tokens.then_some(Observation::NormRanOverTokens)
    };
    first_in_layers(trace, Rule::Unnormalised, |layer| {
        let connections = run.connections(layer);
        check(&connections.attention).or_else(|| check(&connections.feed_forward))
    })
}

pub fn chain(trace: TraceView, run: RunView) -> Option<Evidence> {
    first_in_layers(trace, Rule::Unchained, |layer| {
        let below = run.connections(layer.checked_sub(1)?);
        let fits = run.connections(layer).input_is_embeddings && !below.output_is_embeddings;
        fits.then_some(Observation::LayerReadsEmbeddings)
    })
}

/// NaN that starts between the maps, where no row can show it yet.
pub fn overflow(trace: TraceView, run: RunView) -> Option<Evidence> {
    let has_nan_row = |layer: &Layer| layer.measures().any(|row| !row.sum.is_finite());
    let mut finite_layers = Layer::all(trace).take_while(|layer| !has_nan_row(layer));
    let layer = finite_layers.find(|layer| !run.flow(layer.index).finite_output)?;
    Some(Evidence::measured(Rule::NonFinite, layer.index, Observation::StatesNotFinite).explaining(&[Rule::NonFinite]))
}
