//! How a model does on held-out samples, and where its heads look.

use serde::{Deserialize, Serialize};

use super::loss::{Score, argmax, cross_entropy};
use super::tasks::{Data, Sample};
use crate::config::Attention;
use crate::kernel::summarize;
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

    fn mean_entropy(&self) -> f32 {
        self.entropy / self.rows.max(1) as f32
    }
}

pub fn readout(encoder: &Encoder) -> &Linear {
    encoder.parts.readout.as_ref().expect("a recipe's config has a training record")
}

/// Measures the first `count` held-out samples, `batch` at a time so that it needs no more memory than a step.
pub fn evaluate(encoder: &Encoder, data: &Data, count: usize, batch: usize) -> HeldOut {
    let (config, wiring) = (&encoder.config, Wiring::new(&encoder.config));
    let (mut score, mut tallies) = (Score::default(), vec![Tally::default(); config.layers * config.heads]);
    for first in (0..count).step_by(batch) {
        let samples: Vec<Sample> = (first..count).take(batch).map(|index| data.held_out(index)).collect();
        let (batch, answers) = data.batch(&samples);
        let pass = encoder.pass(&wiring, &batch.sequences);
        let mut x = encoder.parts.stems.forward(&batch, &pass);
        for (block, tallies) in encoder.parts.blocks.iter().zip(tallies.chunks_mut(config.heads)) {
            let (y, activations) = block.forward(x, &pass);
            for (item, sample) in samples.iter().enumerate() {
                for (head, tally) in tallies.iter_mut().enumerate() {
                    tally.add(
                        &block.attention.sublayer.head(&activations.attention.sublayer.qkv, item, head, &pass),
                        sample,
                    );
                }
            }
            x = y;
        }
        let mut scores = readout(encoder).forward(&encoder.finish(&x, &pass), pass.weights);
        score.add(cross_entropy(&mut scores, &answers, 1.0));
    }

    let has_right_key = tallies[0].rows_with_right_key > 0 && !matches!(config.attention, Attention::Linformer { .. });
    let merit = |tally: &Tally| match has_right_key {
        true => tally.mass / tally.rows_with_right_key as f32,
        false => -tally.mean_entropy(),
    };
    let best = argmax(&tallies.iter().map(merit).collect::<Vec<_>>());
    let layer_entropy = |heads: &[Tally]| heads.iter().map(Tally::mean_entropy).sum::<f32>() / heads.len() as f32;
    HeldOut {
        loss: score.loss(),
        accuracy: score.accuracy(),
        entropy: tallies.chunks(config.heads).map(layer_entropy).collect(),
        best_head: (best / config.heads, best % config.heads),
        right_key_mass: has_right_key.then(|| merit(&tallies[best])),
    }
}
