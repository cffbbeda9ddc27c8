//! FFN(x) = activation(xW₁ + b₁)W₂ + b₂
//!
//! With a gate it is (activation(xW₁ + b₁) ⊙ (xV + c))W₂ + b₂ (Shazeer 2020).

use super::{Backward, Gradients, Layout, Linear, Pass, Sublayer};
use crate::config::{Activation, LayerSpec};
use crate::kernel::{Matrix, activate, multiply_by_slope, multiply_each};

/// What a GELU takes, counted in multiply-adds.
const ACTIVATION_COST: u64 = 30;

#[derive(Debug)]
pub struct FeedForward {
    /// W₁, and with a gate V beside it.
    up: Linear,
    down: Linear,
    d_ff: usize,
    activation: Activation,
    is_gated: bool,
    dropout_name: String,
}

#[derive(Debug, Default)]
pub struct FeedForwardActivations {
    /// [batch · tokens, d_ff]: xW₁ + b₁, before the activation. With a gate, xV + c follows in as many columns again.
    pub hidden: Matrix,
}

impl FeedForward {
    pub fn new(layout: &mut Layout, name: &str, spec: &LayerSpec) -> Self {
        let mut up_parts = Vec::new();
        if spec.gated {
            up_parts.push((format!("{name}.gate"), spec.d_ff));
        }
        up_parts.push((format!("{name}.up"), spec.d_ff));
        let bias = spec.feed_forward_bias;
        Self {
            up: Linear::fused(layout, &up_parts, spec.d_model, bias),
            down: Linear::fused(layout, &[(format!("{name}.down"), spec.d_model)], spec.d_ff, bias),
            d_ff: spec.d_ff,
            activation: spec.activation,
            is_gated: spec.gated,
            dropout_name: format!("{name}.hidden"),
        }
    }

    /// Cheap enough that the backward pass repeats it, which spares training its largest activation.
    pub fn activated(&self, hidden: &Matrix, pass: &Pass) -> Matrix {
        let mut activated = Matrix::from_rows(hidden.rows, self.d_ff, ACTIVATION_COST, &|row, out| {
            let (gate, linear) = hidden.row(row).split_at(self.d_ff);
            activate(self.activation, gate, out);
            if self.is_gated {
                multiply_each(out, linear);
            }
        });
        pass.drop_out(&self.dropout_name, &mut activated.data);
        activated
    }

    /// From the gradient of what `activated` gives to that of `hidden`.
    fn activated_backward(&self, hidden: &Matrix, mut d_activated: Matrix, pass: &Pass) -> Matrix {
        pass.drop_out(&self.dropout_name, &mut d_activated.data);
        if !self.is_gated {
            multiply_by_slope(self.activation, &hidden.data, &mut d_activated.data);
            return d_activated;
        }
        Matrix::from_rows(hidden.rows, hidden.cols, ACTIVATION_COST, &|row, d_hidden| {
            let (gate, linear) = hidden.row(row).split_at(self.d_ff);
            let (d_gate, d_linear) = d_hidden.split_at_mut(self.d_ff);
            activate(self.activation, gate, d_linear);
            multiply_each(d_linear, d_activated.row(row));

            d_gate.copy_from_slice(d_activated.row(row));
            multiply_each(d_gate, linear);
            multiply_by_slope(self.activation, gate, d_gate);
        })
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
}

impl Backward for FeedForward {
    fn backward(
        &self,
        x: &Matrix,
        kept: &FeedForwardActivations,
        dy: &Matrix,
        pass: &Pass,
        gradients: &mut Gradients,
    ) -> Matrix {
        let activated = self.activated(&kept.hidden, pass);
        let d_activated = self.down.backward(&activated, dy, pass.weights, gradients);
        drop(activated);
        let d_hidden = self.activated_backward(&kept.hidden, d_activated, pass);
        self.up.backward(x, &d_hidden, pass.weights, gradients)
    }
}
