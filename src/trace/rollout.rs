//! Maps derived from attention: rollout, and attention weighted by the size of what it carries.

use super::Trace;
use crate::error::{Result, ensure};
use crate::kernel::{Matrix, Packed, Start, dot, product};
use crate::language::t;
use crate::limits;

/// A picture of rollout has at most this many distinct columns, which keeps its cost quadratic in the tokens.
const PICTURE_COLUMNS: usize = 512;

impl Trace {
    /// How much of each token reaches each position after the last layer: tokens × tokens.
    ///
    /// This is the product over layers, last on the left, of ½·mean-over-heads(A) + ½I (Abnar and Zuidema 2020).
    /// Its cost is cubic, so it takes at most 4,096 tokens.
    pub fn rollout(&self, item: usize) -> Result<Vec<f32>> {
        let tokens = self.keys();
        ensure!(
            tokens <= limits::ROLLOUT_TOKENS,
            TooLarge,
            "The whole rollout matrix takes at most {limit} tokens, and there are {tokens}.",
            limit = limits::ROLLOUT_TOKENS,
            tokens
        );
        Ok(self.grouped_rollout(self.layers() - 1, item, 1)?.data)
    }

    /// How many neighbouring keys share one value in a picture of rollout.
    pub(crate) fn rollout_group(&self) -> usize {
        self.keys().div_ceil(PICTURE_COLUMNS)
    }

    /// Rollout as far as one layer: tokens × tokens, where each key has the mean of its group.
    pub(crate) fn rollout_picture(&self, last: usize, item: usize) -> Result<Vec<f32>> {
        let tokens = self.keys();
        let group = self.rollout_group();
        let sums = self.grouped_rollout(last, item, group)?;
        let picture = Matrix::from_fn(tokens, tokens, |query, key| {
            let first_key = key / group * group;
            let members = group.min(tokens - first_key);
            sums.row(query)[key / group] / members as f32
        });
        Ok(picture.data)
    }

    /// Rollout with every `group` neighbouring columns summed. Summing them first gives the same, in narrower products.
    fn grouped_rollout(&self, last: usize, item: usize, group: usize) -> Result<Matrix> {
        self.check(last, 0, item)?;
        let first = self.site(0).shape;
        for site in &self.sites()[..=last] {
            ensure!(
                site.is_square(),
                Unsupported,
                "Rollout needs maps whose keys are the same tokens as their queries."
            );
            let same_tokens = site.shape.keys == first.keys && site.shape.items == first.items;
            ensure!(same_tokens, Unsupported, "Rollout needs layers that all have the same tokens.");
        }
        self.reserve_maps(4)?;

        let mixing = self.mixing(0, item);
        let mut reach = Matrix::zeros(first.keys, first.keys.div_ceil(group));
        for query in 0..first.keys {
            for (sum, keys) in reach.row_mut(query).iter_mut().zip(mixing.row(query).chunks(group)) {
                *sum = keys.iter().sum();
            }
        }
        drop(mixing);
        for layer in 1..=last {
            reach = product(self.mixing(layer, item).view(), &Packed::new(reach.view()), Start::Zero);
        }
        Ok(reach)
    }

    /// ½·mean-over-heads(A) + ½I
    fn mixing(&self, layer: usize, item: usize) -> Matrix {
        let shape = self.site(layer).shape;
        let share = 0.5 / shape.heads as f32;
        let mut mixing = Matrix::zeros(shape.keys, shape.keys);
        for head in 0..shape.heads {
            self.all_rows(layer, head, item, &mut |row| row.add_to(mixing.row_mut(row.query), share));
        }
        for token in 0..shape.keys {
            mixing.row_mut(token)[token] += 0.5;
        }
        mixing
    }

    /// ‖α·f(x)‖ for each query and key of one head (Kobayashi et al. 2020).
    ///
    /// f is the value projection followed by the head's slice of the output matrix, and by any LayerScale.
    pub fn norm_weighted(&self, layer: usize, head: usize, item: usize) -> Result<Vec<f32>> {
        let record = self.record_for(t("Norm-weighted attention"))?;
        let mut map = self.attention(layer, head, item)?;
        let values = record.head(layer, head, item).v;
        let weights = &record.encoder.weights;
        let (output, scale) = record.output_of(layer);
        let mut slice = output.rows(weights, head * values.cols..(head + 1) * values.cols);
        if let Some(scale) = scale {
            scale.forward(&mut slice, weights);
        }
        let carried = product(values.view(), &Packed::new(slice.view()), Start::Zero);
        let sizes: Vec<f32> = (0..carried.rows).map(|key| dot(carried.row(key), carried.row(key)).sqrt()).collect();
        for row in map.chunks_exact_mut(sizes.len()) {
            for (weight, size) in row.iter_mut().zip(&sizes) {
                *weight *= size;
            }
        }
        Ok(map)
    }
}

#[cfg(test)]
mod tests {
    use crate::{Input, Model, Options, RunOptions};

    #[test]
    fn a_reduced_picture_has_the_group_means_of_the_whole_matrix() {
        let options =
            Options { d_model: Some(8), heads: Some(2), init: Some(crate::Init::Xavier), ..Options::default() };
        let ids: Vec<u32> = (0..515).collect();
        let trace = Model::random(&options).unwrap().run(&Input::ids(ids), &RunOptions::default()).unwrap();
        assert_eq!(trace.rollout_group(), 2);
        let whole = trace.rollout(0).unwrap();
        let picture = trace.rollout_picture(2, 0).unwrap();
        for (whole, picture) in whole.chunks(515).zip(picture.chunks(515)) {
            for (group, shown) in whole.chunks(2).zip(picture.chunks(2)) {
                let mean = group.iter().sum::<f32>() / group.len() as f32;
                assert!(shown.iter().all(|cell| (cell - mean).abs() < 1e-6));
            }
        }
    }
}
