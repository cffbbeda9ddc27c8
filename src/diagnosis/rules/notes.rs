//! Normal patterns that are worth knowing.

use crate::diagnosis::evidence::Evidence;
use crate::diagnosis::finding::Rule;
use crate::diagnosis::layer::Layer;
use crate::diagnosis::observation::Observation;
use crate::diagnosis::stats::BROAD;
use crate::trace::SiteKind;
use crate::trace::flow::mean;
use crate::trace::view::{RunView, TraceView};

/// The mean cosine above which tokens are as good as one.
const COLLAPSED: f32 = 0.99;

pub fn uniform(trace: TraceView) -> Option<Evidence> {
    let entropy = mean(Layer::all(trace).filter_map(|layer| layer.entropy())).filter(|&entropy| entropy > BROAD)?;
    let is_flat = |layer: Layer| layer.real_measures().all(|row| row.least == row.most);
    let training = trace.run().and_then(|run| run.config().training.as_ref());
    let seen = if trace.run().is_none() && Layer::all(trace).all(is_flat) {
        Observation::ExactlyUniform
    } else {
        Observation::NearlyUniform { entropy, training_steps: training.map_or(0, |training| training.steps) }
    };
    Some(Evidence::seen(Rule::Uniform, None, seen).into_aftermath())
}

pub fn identical_layers(trace: TraceView, run: RunView) -> Option<Evidence> {
    if trace.kind() != SiteKind::SelfAttention {
        return None;
    }
    let layers = trace.layers();
    let copies = (1..layers).filter(|&layer| run.have_equal_weights(layer, layer - 1)).count();
    (copies > 0).then(|| Evidence::measured(Rule::IdenticalLayers, None, Observation::CopiedLayers { copies, layers }))
}

pub fn token_collapse(trace: TraceView, run: RunView) -> Option<Evidence> {
    (0..trace.layers()).find_map(|layer| {
        let cosine = run.flow(layer).likeness.filter(|&cosine| cosine > COLLAPSED)?;
        Some(Evidence::measured(Rule::TokenCollapse, layer, Observation::TokensAlike { cosine }).into_aftermath())
    })
}
