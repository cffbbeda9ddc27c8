//! Normal patterns that are worth knowing.

use crate::config::Cause;
use crate::diagnosis::Rule;
use crate::diagnosis::evidence::{Evidence, Observation, Suspects};
use crate::diagnosis::layer::Layer;
use crate::diagnosis::stats::BROAD;
use crate::trace::flow::mean;
use crate::trace::{SiteKind, Trace};

/// The mean cosine above which tokens are as good as one.
const COLLAPSED: f32 = 0.99;

pub fn uniform(trace: &Trace) -> Option<Observation> {
    let entropies = Layer::all(trace).filter_map(|layer| trace.layer_stats(layer.index).entropy);
    let entropy = mean(entropies).filter(|&entropy| entropy > BROAD)?;
    let is_flat = |layer: Layer| layer.real_measures().all(|row| row.least == row.most);
    if trace.record().is_none() && Layer::all(trace).all(is_flat) {
        let observation = Observation::of_model(Rule::Uniform, Evidence::ExactlyUniform);
        return Some(observation.blaming(Suspects::any_of(&[Cause::MaskInverted])));
    }
    Some(Observation::of_model(Rule::Uniform, Evidence::NearlyUniform { entropy }))
}

pub fn identical_layers(trace: &Trace) -> Option<Observation> {
    let encoder = &trace.record().filter(|_| trace.kind() == SiteKind::SelfAttention)?.encoder;
    let weights_of = |layer| {
        let slots = encoder.parts.layout.slots.iter().filter(move |slot| slot.layer() == Some(layer));
        slots.map(|slot| encoder.weights.array(slot.id))
    };
    let copies = (1..trace.layers()).filter(|&layer| weights_of(layer).eq(weights_of(layer - 1))).count();
    (copies > 0).then(|| Observation::of_model(Rule::IdenticalLayers, Evidence::CopiedLayers { copies }))
}

pub fn token_collapse(trace: &Trace) -> Option<Observation> {
    let record = trace.record()?;
    (0..trace.layers()).find_map(|layer| {
        let cosine = record.flow(layer).likeness.filter(|&cosine| cosine > COLLAPSED)?;
        Some(Observation::new(Rule::TokenCollapse, layer, Evidence::TokensAlike { cosine }))
    })
}
