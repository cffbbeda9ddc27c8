//! LayerScale(x) = gain ⊙ x (Touvron et al. 2021)

use super::{Gradients, Id, Layout, Role, Weights};
use crate::kernel::{Matrix, multiply_each};

#[derive(Debug)]
pub struct LayerScale {
    gain: Id,
}

impl LayerScale {
    pub fn new(layout: &mut Layout, name: &str, width: usize) -> Self {
        Self { gain: layout.add(format!("{name}.weight"), Role::Gain, width, 1) }
    }

    /// In place.
    pub fn forward(&self, x: &mut Matrix, weights: &Weights) {
        for row in 0..x.rows {
            multiply_each(x.row_mut(row), &weights[self.gain]);
        }
    }

    /// Turns dy into dx, in place.
    pub fn backward(&self, x: &Matrix, dy: &mut Matrix, weights: &Weights, gradients: &mut Gradients) {
        let d_gain = gradients.of(self.gain, weights);
        for row in 0..x.rows {
            for ((sum, d), x) in d_gain.iter_mut().zip(dy.row(row)).zip(x.row(row)) {
                *sum += d * x;
            }
        }
        self.forward(dy, weights);
    }
}
