//! y = xW + b

use super::{Gradients, Id, Layout, Role, Weights};
use crate::kernel::{Matrix, Packed, Start, Target, add_scaled, multiply, product};

#[derive(Debug)]
pub struct Linear {
    weight: Id,
    bias: Option<Id>,
    inputs: usize,
    outputs: usize,
}

impl Linear {
    pub fn new(layout: &mut Layout, name: &str, inputs: usize, outputs: usize) -> Self {
        Self::fused(layout, &[(name.to_owned(), outputs)], inputs, true)
    }

    /// Several layers that read the same input, computed as one product with their outputs side by side.
    ///
    /// Each of `parts` is a name and a number of outputs.
    pub fn fused(layout: &mut Layout, parts: &[(String, usize)], inputs: usize, bias: bool) -> Self {
        let bands = |kind: &'static str| parts.iter().map(move |(name, outputs)| (format!("{name}.{kind}"), *outputs));
        let weight = layout.add_stacked(bands("weight"), Role::Weight, inputs);
        let bias = bias.then(|| layout.add_stacked(bands("bias"), Role::Bias { inputs }, 1));
        let outputs = parts.iter().map(|(_, outputs)| outputs).sum();
        Self { weight, bias, inputs, outputs }
    }

    fn matrix<'a>(&self, weights: &'a Weights) -> Packed<'a> {
        Packed::borrow(weights.array(self.weight), self.inputs, self.outputs)
    }

    /// The rows of W that some of the inputs meet.
    pub fn rows(&self, weights: &Weights, inputs: std::ops::Range<usize>) -> Matrix {
        let matrix = weights.array(self.weight);
        let cell = |row, col| matrix.get(Packed::index(self.inputs, inputs.start + row, col));
        Matrix::from_fn(inputs.len(), self.outputs, cell)
    }

    /// [n, inputs] → [n, outputs]
    pub fn forward(&self, x: &Matrix, weights: &Weights) -> Matrix {
        let start = match self.bias {
            Some(bias) => Start::Bias(&weights[bias]),
            None => Start::Zero,
        };
        product(x.view(), &self.matrix(weights), start)
    }

    /// dW += xᵀ·dy and db += Σ dy
    pub fn accumulate(&self, x: &Matrix, dy: &Matrix, weights: &Weights, gradients: &mut Gradients) {
        let target = Target::packed(gradients.of(self.weight, weights), self.inputs, self.outputs);
        multiply(x.view().transpose(), &Packed::new(dy.view()), Start::Existing, target);
        if let Some(bias) = self.bias {
            let d_bias = gradients.of(bias, weights);
            for row in 0..dy.rows {
                add_scaled(d_bias, 1.0, dy.row(row));
            }
        }
    }

    /// Accumulates the parameters' gradients, and returns dx = dy·Wᵀ.
    pub fn backward(&self, x: &Matrix, dy: &Matrix, weights: &Weights, gradients: &mut Gradients) -> Matrix {
        self.accumulate(x, dy, weights, gradients);
        product(dy.view(), &self.matrix(weights).transpose(), Start::Zero)
    }
}
