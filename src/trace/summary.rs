//! Maps derived from attention: rollout, and attention weighted by the size of what it carries.

use crate::error::{Result, ensure};
use crate::kernel::{Matrix, Packed, Start, add_scaled, dot, product};
use crate::trace::{Shape, Trace};

impl Trace {
    /// How much of each token reaches each position after the last layer: tokens × tokens.
    ///
    /// This is the product over layers, last on the left, of ½·mean-over-heads(A) + ½I (Abnar and Zuidema 2020).
    pub fn rollout(&self, item: usize) -> Result<Vec<f32>> {
        self.rollout_through(self.shape.layers - 1, item)
    }

    pub(crate) fn rollout_through(&self, last: usize, item: usize) -> Result<Vec<f32>> {
        self.check(last, 0, item)?;
        ensure!(self.is_square(), Unsupported, "Rollout needs maps whose keys are the same tokens as their queries.");
        self.reserve_maps(4)?;
        let Shape { heads, keys: tokens, .. } = self.shape;
        let mixing = |layer| {
            let (mut mixing, share) = (Matrix::zeros(tokens, tokens), 0.5 / heads as f32);
            for head in 0..heads {
                self.rows(layer, head, item, 0..tokens, &mut |row| match row.keys {
                    None => add_scaled(mixing.row_mut(row.query), share, row.weights),
                    Some(_) => row.cells().for_each(|(key, weight)| mixing.row_mut(row.query)[key] += share * weight),
                });
            }
            (0..tokens).for_each(|token| mixing.row_mut(token)[token] += 0.5);
            mixing
        };
        Ok((1..=last)
            .fold(mixing(0), |below, layer| product(mixing(layer).view(), &Packed::new(below.view()), Start::Zero))
            .data)
    }

    /// ‖α·f(x)‖ for each query and key of one head (Kobayashi et al. 2020).
    ///
    /// f is the value projection followed by the head's slice of the output matrix.
    pub fn norm_weighted(&self, layer: usize, head: usize, item: usize) -> Result<Vec<f32>> {
        let record = self.record_for("Norm-weighted attention")?;
        let mut map = self.attention(layer, head, item)?;
        let values = record.head(layer, head, item).v;
        let output = &record.encoder.parts.blocks[layer].attention.sublayer.output;
        let slice = output.rows(&record.encoder.weights, head * values.cols..(head + 1) * values.cols);
        let carried = product(values.view(), &Packed::new(slice.view()), Start::Zero);
        let norms: Vec<f32> = (0..carried.rows).map(|key| dot(carried.row(key), carried.row(key)).sqrt()).collect();
        map.iter_mut().zip(norms.iter().cycle()).for_each(|(weight, norm)| *weight *= norm);
        Ok(map)
    }
}
