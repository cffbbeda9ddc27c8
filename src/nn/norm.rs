//! LayerNorm(x) = gain · (x − mean) / √(variance + eps) + shift

use super::{Gradients, Id, Layout, Pass, Role};
use crate::config::NormStyle;
use crate::kernel::{Matrix, add_scaled, dot, mean_and_spread, normalize};

/// What normalising one value takes, counted in multiply-adds.
const COST: u64 = 12;

#[derive(Debug)]
pub struct LayerNorm {
    gain: Id,
    shift: Id,
}

/// The factor r that multiplies x − mean, and k such that dr/dx = −k·(x − mean).
fn factors(spread: f32, pass: &Pass) -> (f32, f32) {
    let (width, eps) = (pass.config.d_model as f32, pass.config.eps as f32);
    match pass.config.norm_style {
        NormStyle::Standard => {
            let r = 1.0 / (spread / width + eps).sqrt();
            (r, r * r * r / width)
        }
        NormStyle::Annotated => {
            let sigma = (spread / (width - 1.0)).sqrt();
            let r = 1.0 / (sigma + eps);
            (r, if sigma > 0.0 { r * r / ((width - 1.0) * sigma) } else { 0.0 })
        }
    }
}

impl LayerNorm {
    pub fn new(layout: &mut Layout, name: &str, width: usize) -> Self {
        Self {
            gain: layout.add(format!("{name}.weight"), Role::Gain, width, 1),
            shift: layout.add(format!("{name}.bias"), Role::Shift, width, 1),
        }
    }

    pub fn forward(&self, x: &Matrix, pass: &Pass) -> Matrix {
        let (gain, shift) = (&pass.weights[self.gain], &pass.weights[self.shift]);
        Matrix::from_rows(x.rows, x.cols, COST, &|row, y| {
            let (mean, spread) = mean_and_spread(x.row(row));
            normalize(y, x.row(row), mean, factors(spread, pass).0, gain, shift);
        })
    }

    /// Turns dy into dx, in place.
    pub fn backward(&self, x: &Matrix, mut dy: Matrix, pass: &Pass, gradients: &mut Gradients) -> Matrix {
        let gain = &pass.weights[self.gain];
        let mut centred = vec![0.0; x.cols];
        for row in 0..x.rows {
            let (mean, spread) = mean_and_spread(x.row(row));
            let (r, k) = factors(spread, pass);
            centred.iter_mut().zip(x.row(row)).for_each(|(centred, x)| *centred = x - mean);

            let d = dy.row_mut(row);
            add_scaled(gradients.of(self.shift, pass.weights), 1.0, d);
            let d_gain = gradients.of(self.gain, pass.weights);
            d_gain.iter_mut().zip(&*d).zip(&centred).for_each(|((sum, d), centred)| *sum += d * centred * r);

            let d_mean = dot(d, gain) / x.cols as f32;
            d.iter_mut().zip(gain).for_each(|(d, gain)| *d *= gain);
            let along = k * dot(d, &centred);
            d.iter_mut().zip(&centred).for_each(|(d, centred)| *d = r * (*d - d_mean) - along * centred);
        }
        dy
    }
}
