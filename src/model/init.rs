//! The weights of a fresh model. Each is drawn from the seed and its own name.

use crate::config::{Config, EmbeddingInit, Init, ResidualScale};
use crate::nn::random::{keyed, normal, uniform};
use crate::nn::{Role, Slot};

/// A slot's first values, row by row.
pub fn draw(slot: &Slot, config: &Config) -> Vec<f32> {
    let generator = &mut keyed(config.seed, &key(slot, config));
    let count = slot.len();
    let inverse_root = |inputs: usize| 1.0 / (inputs as f32).sqrt();
    match slot.role {
        Role::Gain => vec![1.0; count],
        Role::Bias { inputs } if config.init == Init::Torch => uniform(generator, count, inverse_root(inputs)),
        Role::Bias { .. } | Role::Shift => vec![0.0; count],
        Role::Weight => {
            let gain = deepnorm_gain(slot, config);
            match config.init {
                Init::Uniform => uniform(generator, count, gain * 0.1),
                Init::Normal => normal(generator, count, gain * 0.02),
                Init::Xavier => uniform(generator, count, gain * 6_f32.sqrt() * inverse_root(slot.rows + slot.cols)),
                Init::Torch => uniform(generator, count, gain * inverse_root(slot.cols)),
            }
        }
        Role::Embedding => match config.embedding_init {
            EmbeddingInit::Scaled => normal(generator, count, inverse_root(slot.cols)),
            EmbeddingInit::Uniform => uniform(generator, count, 0.5),
            EmbeddingInit::Unit => normal(generator, count, 1.0),
        },
        // As `nn.Embedding`, which is also about the size of a sinusoid.
        Role::Table => normal(generator, count, 1.0),
        // As an `nn.Linear` from maxTokens to k.
        Role::Projection => uniform(generator, count, inverse_root(slot.rows)),
    }
}

/// Slots with the same key get the same values, which is what a deep copy does.
fn key(slot: &Slot, config: &Config) -> String {
    match slot.name.split('.').collect::<Vec<_>>()[..] {
        ["layers", _, "attention", _, part] if config.cloned => format!("layers.0.attention.query.{part}"),
        ["layers", _, ref rest @ ..] if config.cloned => format!("layers.0.{}", rest.join(".")),
        _ => slot.name.clone(),
    }
}

/// DeepNorm shrinks the feed-forward, value and output weights by β = (8N)^−¼.
fn deepnorm_gain(slot: &Slot, config: &Config) -> f32 {
    let shrunk = [".feed_forward.", ".value.", ".output."].iter().any(|part| slot.name.contains(part));
    match config.residual_scale {
        ResidualScale::Deepnorm if shrunk => (8.0 * config.layers as f32).powf(-0.25),
        _ => 1.0,
    }
}
