//! FFN(x) = activation(xW₁ + b₁)W₂ + b₂

use super::{Gradients, Layout, Linear, Pass, Sublayer};
use crate::config::{Activation, LayerSpec};
use crate::kernel::{Matrix, activate, multiply_by_slope};

/// What a GELU takes, counted in multiply-adds.
const ACTIVATION_COST: u64 = 30;

#[derive(Debug)]
pub struct FeedForward {
    up: Linear,
    down: Linear,
    activation: Activation,
    dropout_name: String,
}

#[derive(Debug, Default)]
pub struct FeedForwardActivations {
    /// [batch · tokens, d_ff]: xW₁ + b₁, before the activation.
    pub hidden: Matrix,
}

impl FeedForward {
    pub fn new(layout: &mut Layout, name: &str, spec: &LayerSpec) -> Self {
        Self {
            up: Linear::new(layout, &format!("{name}.up"), spec.d_model, spec.d_ff),
            down: Linear::new(layout, &format!("{name}.down"), spec.d_ff, spec.d_model),
            activation: spec.activation,
            dropout_name: format!("{name}.hidden"),
        }
    }

    /// Cheap enough that the backward pass repeats it, which spares training its largest activation.
    fn activated(&self, hidden: &Matrix, pass: &Pass) -> Matrix {
        let mut activated = Matrix::from_rows(hidden.rows, hidden.cols, ACTIVATION_COST, &|row, out| {
            activate(self.activation, hidden.row(row), out);
        });
        pass.drop_out(&self.dropout_name, &mut activated.data);
        activated
    }
}

impl Sublayer for FeedForward {
    type Activations = FeedForwardActivations;

    fn forward(&self, x: &Matrix, pass: &Pass) -> (Matrix, FeedForwardActivations) {
        let hidden = self.up.forward(x, pass.weights);
        let activated = self.activated(&hidden, pass);
        let y = self.down.forward(&activated, pass.weights);
        (y, FeedForwardActivations { hidden })
    }

    fn backward(
        &self,
        x: &Matrix,
        kept: &FeedForwardActivations,
        dy: &Matrix,
        pass: &Pass,
        gradients: &mut Gradients,
    ) -> Matrix {
        let activated = self.activated(&kept.hidden, pass);
        let mut d_hidden = self.down.backward(&activated, dy, pass.weights, gradients);
        drop(activated);
        pass.drop_out(&self.dropout_name, &mut d_hidden.data);
        multiply_by_slope(self.activation, &kept.hidden.data, &mut d_hidden.data);
        self.up.backward(x, &d_hidden, pass.weights, gradients)
    }
}
