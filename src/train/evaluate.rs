//! How a model does on held-out samples, and where its heads look.

use serde::{Deserialize, Serialize};

use super::loss::{Score, argmax, cross_entropy};
use super::recipe::Recipe;
use super::tasks::{Data, LabelledBatch, Sample};
use crate::config::Attention;
use crate::kernel::{parallel, summarize};
use crate::model::Encoder;
use crate::nn::{Head, Linear, Wiring};

/// Measurements on samples that the model never trains on.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "js", derive(tsify::Tsify))]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct HeldOut {
    pub loss: f32,
    pub accuracy: f32,
    /// The mean normalised entropy of each layer's attention.
    pub entropy: Vec<f32>,
    /// The (layer, head) with the most mass on the right key, or with the lowest entropy if the task has no such key.
    pub best_head: (usize, usize),
    /// That head's mean weight on the right key.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub right_key_mass: Option<f32>,
}

/// Sums over the rows of one head.
#[derive(Debug, Clone, Copy, Default)]
struct Tally {
    entropy: f32,
    /// Those with more than one allowed key.
    rows: usize,
    mass: f32,
    rows_with_right_key: usize,
}

impl Tally {
    fn add(&mut self, head: &Head, sample: &Sample) {
        head.for_each_row(0..head.masks.real_queries, &mut |row| {
            let allowed = if head.is_causal() { row.within(0..row.query + 1) } else { row.weights };
            if allowed.len() > 1 {
                self.entropy += summarize(allowed, 0).entropy / (allowed.len() as f32).ln();
                self.rows += 1;
            }
            if let Some(key) = sample.questions[row.query].and_then(|question| question.right_key) {
                self.mass += row.within(key..key + 1).iter().sum::<f32>();
                self.rows_with_right_key += 1;
            }
        });
    }

    fn merge(&mut self, other: Self) {
        self.entropy += other.entropy;
        self.rows += other.rows;
        self.mass += other.mass;
        self.rows_with_right_key += other.rows_with_right_key;
    }

    fn mean_entropy(&self) -> f32 {
        self.entropy / self.rows.max(1) as f32
    }

    fn mean_mass(&self) -> f32 {
        self.mass / self.rows_with_right_key as f32
    }
}

pub fn readout(encoder: &Encoder) -> &Linear {
    encoder.parts.readout.as_ref().expect("a recipe's config has a training record")
}

/// Measures the first `count` held-out samples, in parts like a step's, so that it needs no more memory than a step.
pub fn evaluate(encoder: &Encoder, data: &Data, count: usize, recipe: &Recipe) -> HeldOut {
    let config = &encoder.config;
    let mut score = Score::default();
    let mut tallies = vec![Tally::default(); config.layers * config.heads];
    for first in (0..count).step_by(recipe.batch) {
        let samples: Vec<Sample> = (first..count).take(recipe.batch).map(|index| data.held_out(index)).collect();
        let parts: Vec<&[Sample]> = samples.chunks(recipe.part_size()).collect();
        for (part_score, part_tallies) in parallel::map(parts.len(), |index| measure(encoder, data, parts[index])) {
            score.add(part_score);
            for (tally, part_tally) in tallies.iter_mut().zip(part_tallies) {
                tally.merge(part_tally);
            }
        }
    }

    // A Linformer's keys are mixtures of tokens, so none of them is the right one.
    let keys_are_tokens = !matches!(config.attention, Attention::Linformer { .. });
    let has_right_key = keys_are_tokens && tallies[0].rows_with_right_key > 0;
    let merit = |tally: &Tally| if has_right_key { tally.mean_mass() } else { -tally.mean_entropy() };
    let merits: Vec<f32> = tallies.iter().map(merit).collect();
    let best = argmax(&merits);
    let layer_entropy = |heads: &[Tally]| heads.iter().map(Tally::mean_entropy).sum::<f32>() / heads.len() as f32;
    HeldOut {
        loss: score.loss(),
        accuracy: score.accuracy(),
        entropy: tallies.chunks(config.heads).map(layer_entropy).collect(),
        best_head: (best / config.heads, best % config.heads),
        right_key_mass: has_right_key.then(|| tallies[best].mean_mass()),
    }
}

/// Runs one batch, and tallies each head's rows: by layer, then by head.
fn measure(encoder: &Encoder, data: &Data, samples: &[Sample]) -> (Score, Vec<Tally>) {
    let mut tallies = vec![Tally::default(); encoder.config.layers * encoder.config.heads];
    let LabelledBatch { batch, answers } = data.batch(samples);
    let wiring = Wiring::new(&encoder.config);
    let pass = encoder.pass(&wiring, &batch.sequences);
    let mut x = encoder.parts.stems.forward(&batch, &pass);
    for (block, tallies) in encoder.parts.blocks.iter().zip(tallies.chunks_mut(encoder.config.heads)) {
        let (y, activations) = block.forward(x, &pass);
        let qkv = &activations.attention.sublayer.qkv;
        for (item, sample) in samples.iter().enumerate() {
            for (head, tally) in tallies.iter_mut().enumerate() {
                tally.add(&block.attention.sublayer.head(qkv, item, head, &pass), sample);
            }
        }
        x = y;
    }
    let output = encoder.finish(&x, &pass);
    let logits = readout(encoder).forward(&output, pass.weights);
    let (score, _) = cross_entropy(logits, &answers, 1.0);
    (score, tallies)
}
