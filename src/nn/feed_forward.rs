//! FFN(x) = activation(xW₁ + b₁)W₂ + b₂

use super::{Gradients, Layout, Linear, Pass, Sublayer};
use crate::config::Config;
use crate::kernel::{Matrix, activate, multiply_by_slope};

/// What a GELU takes, counted in multiply-adds.
const ACTIVATION_COST: u64 = 30;

#[derive(Debug)]
pub struct FeedForward {
    up: Linear,
    down: Linear,
    dropout_site: String,
}

impl FeedForward {
    pub fn new(layout: &mut Layout, name: &str, config: &Config) -> Self {
        Self {
            up: Linear::new(layout, &format!("{name}.up"), config.d_model, config.d_ff),
            down: Linear::new(layout, &format!("{name}.down"), config.d_ff, config.d_model),
            dropout_site: format!("{name}.hidden"),
        }
    }

    /// Cheap enough that the backward pass repeats it, which spares training its largest activation.
    fn activated(&self, hidden: &Matrix, pass: &Pass) -> Matrix {
        let mut activated = Matrix::from_rows(hidden.rows, hidden.cols, ACTIVATION_COST, &|row, out| {
            activate(pass.config.activation, hidden.row(row), out);
        });
        pass.drop_out(&self.dropout_site, &mut activated.data);
        activated
    }
}

impl Sublayer for FeedForward {
    fn forward(&self, x: &Matrix, pass: &Pass) -> (Matrix, Vec<Matrix>) {
        let hidden = self.up.forward(x, pass.weights);
        (self.down.forward(&self.activated(&hidden, pass), pass.weights), vec![hidden])
    }

    fn backward(&self, x: &Matrix, inner: &[Matrix], dy: &Matrix, pass: &Pass, gradients: &mut Gradients) -> Matrix {
        let hidden = &inner[0];
        let mut d_hidden = self.down.backward(&self.activated(hidden, pass), dy, pass.weights, gradients);
        pass.drop_out(&self.dropout_site, &mut d_hidden.data);
        multiply_by_slope(pass.config.activation, &hidden.data, &mut d_hidden.data);
        self.up.backward(x, &d_hidden, pass.weights, gradients)
    }
}
