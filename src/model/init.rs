//! The weights of a fresh model. Each is drawn from the seed and its own name.

use std::cell::RefCell;

use crate::config::{Config, EmbeddingInit, Init, ResidualScale};
use crate::nn::random::{Generator, keyed, normal, uniform};
use crate::nn::{Role, Slot, Weights};

/// A table is drawn this many values at a time, so that it is never in memory twice.
const VALUES_AT_ONCE: usize = 1 << 16;

/// The most values of the vocabulary's embedding that are remembered.
const REMEMBERED_VALUES: usize = 1 << 21;

/// The start of one generator's standard normal values.
struct Draws {
    seed: u64,
    key: String,
    generator: Generator,
    values: Vec<f32>,
}

thread_local! {
    /// Drawing the embedding takes longer than running a small model, and a dragged slider needs the same draws again.
    static LAST_EMBEDDING: RefCell<Option<Draws>> = const { RefCell::new(None) };
}

enum Distribution {
    Constant(f32),
    Uniform { bound: f32 },
    Normal { sigma: f32 },
}

/// Gives a slot its first values.
pub fn fill(weights: &mut Weights, slot: &Slot, config: &Config) {
    let key = key(slot, config);
    let distribution = distribution(slot, config);
    if let Distribution::Normal { sigma } = distribution
        && slot.role == Role::Embedding
        && slot.rows == config.vocab_size
        && slot.len() <= REMEMBERED_VALUES
    {
        return weights.write(slot, 0, &remembered_normal(config.seed, key, slot.len(), sigma), false);
    }
    let mut generator = keyed(config.seed, &key);
    for start in (0..slot.len()).step_by(VALUES_AT_ONCE) {
        let count = VALUES_AT_ONCE.min(slot.len() - start);
        let values = match distribution {
            Distribution::Constant(value) => vec![value; count],
            Distribution::Uniform { bound } => uniform(&mut generator, count, bound),
            Distribution::Normal { sigma } => normal(&mut generator, count, sigma),
        };
        weights.write(slot, start, &values, false);
    }
}

/// What [`normal`] gives from the generator with this seed and key.
fn remembered_normal(seed: u64, key: String, count: usize, sigma: f32) -> Vec<f32> {
    let last = LAST_EMBEDDING.take().filter(|draws| draws.seed == seed && draws.key == key);
    let mut draws = last.unwrap_or_else(|| Draws { seed, generator: keyed(seed, &key), key, values: Vec::new() });
    let missing = count.saturating_sub(draws.values.len());
    draws.values.extend(normal(&mut draws.generator, missing, 1.0));
    let scaled = draws.values[..count].iter().map(|value| sigma * value).collect();
    LAST_EMBEDDING.set(Some(draws));
    scaled
}

fn distribution(slot: &Slot, config: &Config) -> Distribution {
    use Distribution::{Constant, Normal, Uniform};
    let inverse_root = |inputs: usize| 1.0 / (inputs as f32).sqrt();
    match slot.role {
        Role::Gain => Constant(1.0),
        Role::Bias { inputs } if config.init == Init::Torch => Uniform { bound: inverse_root(inputs) },
        Role::Bias { .. } | Role::Shift => Constant(0.0),
        Role::Weight => {
            let gain = deepnorm_gain(slot, config);
            match config.init {
                Init::Uniform => Uniform { bound: gain * 0.1 },
                Init::Normal => Normal { sigma: gain * 0.02 },
                Init::Xavier => Uniform { bound: gain * 6_f32.sqrt() * inverse_root(slot.rows + slot.cols) },
                Init::Torch => Uniform { bound: gain * inverse_root(slot.cols) },
            }
        }
        Role::Embedding => match config.embedding_init {
            EmbeddingInit::Scaled => Normal { sigma: inverse_root(slot.cols) },
            EmbeddingInit::Uniform => Uniform { bound: 0.5 },
            EmbeddingInit::Unit => Normal { sigma: 1.0 },
        },
        // As `nn.Embedding`, which is also about the size of a sinusoid.
        Role::Table => Normal { sigma: 1.0 },
        // As an `nn.Linear` from maxTokens to k.
        Role::Projection => Uniform { bound: inverse_root(slot.rows) },
    }
}

/// Slots with the same key get the same values, which is what a deep copy does.
fn key(slot: &Slot, config: &Config) -> String {
    if !config.cloned {
        return slot.name.clone();
    }
    let path: Vec<&str> = slot.name.split('.').collect();
    match path[..] {
        ["layers", _, "attention", _, part] => format!("layers.0.attention.query.{part}"),
        ["layers", _, ref rest @ ..] => format!("layers.0.{}", rest.join(".")),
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn remembered_draws_are_those_of_a_fresh_generator() {
        for (seed, key, count) in [(1, "a", 50), (1, "a", 333), (1, "a", 7), (2, "a", 7), (2, "b", 90), (1, "a", 90)] {
            assert_eq!(remembered_normal(seed, key.into(), count, 0.3), normal(&mut keyed(seed, key), count, 0.3));
        }
    }
}
