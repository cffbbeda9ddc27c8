//! Adam and SGD. Gradients lie exactly as the weights do, so neither needs to know the layout.

use super::options::Optimizer;
use crate::nn::{Gradients, Weights};

const BETA_1: f64 = 0.9;
const BETA_2: f64 = 0.98;
const EPSILON: f32 = 1e-9;

/// The numbers of one update.
#[derive(Debug, Clone, Copy)]
pub struct Update {
    /// Counted from 1.
    pub step: usize,
    pub rate: f64,
    /// Multiplies every gradient, which both clips them and undoes the loss scale.
    pub factor: f32,
    pub weight_decay: f32,
}

/// An optimiser with what it remembers.
#[derive(Debug)]
pub enum Descent {
    Adam { means: Gradients, squares: Gradients },
    Sgd,
}

impl Descent {
    pub fn new(optimizer: Optimizer, weights: &Weights) -> Self {
        match optimizer {
            Optimizer::Adam => Self::Adam { means: Gradients::new(weights), squares: Gradients::new(weights) },
            Optimizer::Sgd => Self::Sgd,
        }
    }

    pub fn apply(&mut self, weights: &mut Weights, gradients: &Gradients, update: Update) {
        let kept = 1.0 - update.rate as f32 * update.weight_decay;
        for (index, (weights, gradients)) in weights.0.iter_mut().zip(&gradients.0.0).enumerate() {
            match self {
                Self::Adam { means, squares } => {
                    let (means, squares) = (&mut means.0.0[index], &mut squares.0.0[index]);
                    means.resize(gradients.len(), 0.0);
                    squares.resize(gradients.len(), 0.0);
                    adam(weights, gradients, means, squares, kept, update);
                }
                Self::Sgd => {
                    let size = update.rate as f32 * update.factor;
                    weights.iter_mut().zip(gradients).for_each(|(w, g)| *w = *w * kept - size * g);
                }
            }
        }
    }
}

/// m = β₁m + (1 − β₁)g, v = β₂v + (1 − β₂)g², w −= rate · m̂ / (√v̂ + ε)   (Kingma and Ba 2015)
fn adam(weights: &mut [f32], gradients: &[f32], means: &mut [f32], squares: &mut [f32], kept: f32, update: Update) {
    let correction = |beta: f64| 1.0 / (1.0 - beta.powf(update.step as f64));
    let (size, root_correction) = ((update.rate * correction(BETA_1)) as f32, correction(BETA_2).sqrt() as f32);
    for (((w, g), m), v) in weights.iter_mut().zip(gradients).zip(means).zip(squares) {
        let g = g * update.factor;
        *m = BETA_1 as f32 * *m + (1.0 - BETA_1) as f32 * g;
        *v = BETA_2 as f32 * *v + (1.0 - BETA_2) as f32 * g * g;
        *w = *w * kept - size * *m / (v.sqrt() * root_correction + EPSILON);
    }
}
