//! Adam and SGD. Gradients lie exactly as the weights do, so neither needs to know the layout.

use super::options::Optimizer;
use crate::kernel::parallel;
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

impl Update {
    /// The share of each weight that the decay leaves.
    fn kept(self) -> f32 {
        1.0 - self.rate as f32 * self.weight_decay
    }
}

/// An optimiser with what it remembers about each array.
#[derive(Debug)]
pub struct OptimizerState {
    optimizer: Optimizer,
    moments: Vec<Moments>,
}

/// Adam's running means of each gradient, and of its square. They are empty under SGD.
#[derive(Debug, Clone, Default)]
struct Moments {
    means: Vec<f32>,
    squares: Vec<f32>,
}

impl OptimizerState {
    pub fn new(optimizer: Optimizer, weights: &Weights) -> Self {
        Self { optimizer, moments: vec![Moments::default(); weights.arrays.len()] }
    }

    pub fn apply(&mut self, weights: &mut Weights, gradients: &Gradients, update: Update) {
        let mut arrays: Vec<_> = weights.arrays.iter_mut().zip(&mut self.moments).collect();
        parallel::for_each_mut(&mut arrays, |index, (weights, moments)| {
            let weights = weights.values_mut();
            let gradients = gradients.0.arrays[index].all();
            match self.optimizer {
                Optimizer::Adam => {
                    moments.means.resize(gradients.len(), 0.0);
                    moments.squares.resize(gradients.len(), 0.0);
                    adam(weights, &gradients, &mut moments.means, &mut moments.squares, update);
                }
                Optimizer::Sgd => sgd(weights, &gradients, update),
            }
        });
    }
}

/// w −= rate · g
fn sgd(weights: &mut [f32], gradients: &[f32], update: Update) {
    let kept = update.kept();
    let step_size = update.rate as f32 * update.factor;
    for (weight, gradient) in weights.iter_mut().zip(gradients) {
        *weight = *weight * kept - step_size * gradient;
    }
}

/// m = β₁m + (1 − β₁)g, v = β₂v + (1 − β₂)g², w −= rate · m̂ / (√v̂ + ε)   (Kingma and Ba 2015)
fn adam(weights: &mut [f32], gradients: &[f32], means: &mut [f32], squares: &mut [f32], update: Update) {
    // m and v start at 0, which makes them too small at first. m̂ and v̂ are m and v times this.
    let correction = |beta: f64| 1.0 / (1.0 - beta.powf(update.step as f64));
    let step_size = (update.rate * correction(BETA_1)) as f32;
    let root_correction = correction(BETA_2).sqrt() as f32;
    let kept = update.kept();
    let moments = means.iter_mut().zip(squares);
    for ((weight, gradient), (mean, square)) in weights.iter_mut().zip(gradients).zip(moments) {
        let gradient = gradient * update.factor;
        *mean = BETA_1 as f32 * *mean + (1.0 - BETA_1) as f32 * gradient;
        *square = BETA_2 as f32 * *square + (1.0 - BETA_2) as f32 * gradient * gradient;
        *weight = *weight * kept - step_size * *mean / (square.sqrt() * root_correction + EPSILON);
    }
}
