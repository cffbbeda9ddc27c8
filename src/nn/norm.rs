//! LayerNorm(x) = gain · (x − mean) / √(variance + eps) + shift
//!
//! RMSNorm is the same with the mean taken to be 0.

use std::borrow::Cow;

use super::wiring::NormAxis;
use super::{Gradients, Id, Layout, Pass, Role, Sequences, Weights};
use crate::config::{NormSpec, NormStyle};
use crate::kernel::{Matrix, add_scaled, dot, mean_and_spread, normalize};

/// What normalising one value takes, counted in multiply-adds.
const COST: u64 = 12;

#[derive(Debug)]
pub struct LayerNorm {
    gain: Id,
    shift: Option<Id>,
    spec: NormSpec,
}

struct Factor {
    /// What multiplies x − mean.
    value: f32,
    /// Its derivative by x is −slope · (x − mean).
    slope: f32,
}

impl LayerNorm {
    pub fn new(layout: &mut Layout, name: &str, spec: NormSpec) -> Self {
        Self {
            gain: layout.add(format!("{name}.weight"), Role::Gain, spec.width, 1),
            shift: spec.has_shift.then(|| layout.add(format!("{name}.bias"), Role::Shift, spec.width, 1)),
            spec,
        }
    }

    fn shift<'a>(&self, weights: &'a Weights) -> Cow<'a, [f32]> {
        match self.shift {
            Some(shift) => Cow::Borrowed(&weights[shift]),
            None => Cow::Owned(vec![0.0; self.spec.width]),
        }
    }

    fn subtracts_mean(&self) -> bool {
        self.spec.style != NormStyle::Rms
    }

    /// What is subtracted from the values, and the sum of their squares after that.
    fn mean_and_spread(&self, values: &[f32]) -> (f32, f32) {
        if self.subtracts_mean() { mean_and_spread(values) } else { (0.0, dot(values, values)) }
    }

    /// For `count` values whose squared distances from their mean sum to `spread`.
    fn factor(&self, spread: f32, count: usize) -> Factor {
        let count = count as f32;
        match self.spec.style {
            NormStyle::Standard | NormStyle::Rms => {
                let value = 1.0 / (spread / count + self.spec.eps).sqrt();
                Factor { value, slope: value * value * value / count }
            }
            NormStyle::Annotated => {
                let sigma = (spread / (count - 1.0)).sqrt();
                let value = 1.0 / (sigma + self.spec.eps);
                let slope = if sigma > 0.0 { value * value / ((count - 1.0) * sigma) } else { 0.0 };
                Factor { value, slope }
            }
        }
    }

    pub fn forward(&self, x: &Matrix, weights: &Weights) -> Matrix {
        let gain = &weights[self.gain];
        let shift = &self.shift(weights);
        Matrix::from_rows(x.rows, x.cols, COST, &|row, y| {
            let (mean, spread) = self.mean_and_spread(x.row(row));
            let factor = self.factor(spread, x.cols);
            normalize(y, x.row(row), mean, factor.value, gain, shift);
        })
    }

    /// Turns dy into dx, in place.
    pub fn backward(&self, x: &Matrix, mut dy: Matrix, weights: &Weights, gradients: &mut Gradients) -> Matrix {
        let gain = &weights[self.gain];
        let mut centred = vec![0.0; x.cols];
        for row in 0..x.rows {
            let (mean, spread) = self.mean_and_spread(x.row(row));
            let factor = self.factor(spread, x.cols);
            for (centred, x) in centred.iter_mut().zip(x.row(row)) {
                *centred = x - mean;
            }

            let d_row = dy.row_mut(row);
            if let Some(shift) = self.shift {
                add_scaled(gradients.of(shift, weights), 1.0, d_row);
            }
            let d_gain = gradients.of(self.gain, weights);
            for ((sum, d), centred) in d_gain.iter_mut().zip(&*d_row).zip(&centred) {
                *sum += d * centred * factor.value;
            }

            let through_mean = if self.subtracts_mean() { dot(d_row, gain) / x.cols as f32 } else { 0.0 };
            for (d, gain) in d_row.iter_mut().zip(gain) {
                *d *= gain;
            }
            let through_factor = factor.slope * dot(d_row, &centred);
            for (d, centred) in d_row.iter_mut().zip(&centred) {
                *d = factor.value * (*d - through_mean) - through_factor * centred;
            }
        }
        dy
    }

    /// The forward pass, or what a planted bug makes of it.
    pub fn forward_along(&self, axis: NormAxis, x: &Matrix, pass: &Pass) -> Matrix {
        match axis {
            NormAxis::Features => self.forward(x, pass.weights),
            NormAxis::Tokens => self.over_tokens(x, pass.sequences, pass.weights),
            NormAxis::BareTokens => self.over_tokens_with(&vec![1.0; x.cols], &vec![0.0; x.cols], x, pass.sequences),
            NormAxis::LeftOut => x.clone(),
        }
    }

    /// The mistake: each feature is normalised over an item's tokens.
    pub fn over_tokens(&self, x: &Matrix, sequences: &Sequences, weights: &Weights) -> Matrix {
        self.over_tokens_with(&weights[self.gain], &self.shift(weights), x, sequences)
    }

    fn over_tokens_with(&self, gain: &[f32], shift: &[f32], x: &Matrix, sequences: &Sequences) -> Matrix {
        let mut y = Matrix::zeros(x.rows, x.cols);
        for item in 0..sequences.items() {
            for feature in 0..x.cols {
                let column: Vec<f32> = sequences.rows(item).map(|row| x.row(row)[feature]).collect();
                let (mean, spread) = self.mean_and_spread(&column);
                let factor = self.factor(spread, column.len());
                for (row, value) in sequences.rows(item).zip(column) {
                    y.row_mut(row)[feature] = gain[feature] * (value - mean) * factor.value + shift[feature];
                }
            }
        }
        y
    }
}
