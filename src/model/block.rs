//! One encoder layer, as in figure 1 of "Attention Is All You Need" (Vaswani et al. 2017).

use crate::config::Config;
use crate::kernel::Matrix;
use crate::nn::{FeedForward, Gradients, Kept, Layout, Pass, Residual, SelfAttention};

#[derive(Debug)]
pub struct Block {
    pub attention: Residual<SelfAttention>,
    feed_forward: Residual<FeedForward>,
}

/// What a block computed on the way. Inference drops it, a trace keeps a part, and training keeps it for the backward pass.
#[derive(Debug)]
pub struct Activations {
    pub attention: Kept,
    pub feed_forward: Kept,
}

impl Block {
    pub fn new(layout: &mut Layout, config: &Config, layer: usize) -> Self {
        let name = format!("layers.{layer}.attention");
        let attention = SelfAttention::new(layout, &name, config, layer);
        let attention = Residual::new(layout, name, config, attention);
        let name = format!("layers.{layer}.feed_forward");
        let feed_forward = FeedForward::new(layout, &name, config);
        Self { attention, feed_forward: Residual::new(layout, name, config, feed_forward) }
    }

    /// h = LayerNorm(x + MultiHead(x)), y = LayerNorm(h + FFN(h)); all are [batch · tokens, d_model].
    pub fn forward(&self, x: Matrix, pass: &Pass) -> (Matrix, Activations) {
        let (h, attention) = self.attention.forward(x, pass);
        let (y, feed_forward) = self.feed_forward.forward(h, pass);
        (y, Activations { attention, feed_forward })
    }

    /// From dy to dx, adding to the parameters' gradients on the way.
    pub fn backward(&self, kept: &Activations, dy: Matrix, pass: &Pass, gradients: &mut Gradients) -> Matrix {
        let dh = self.feed_forward.backward(&kept.feed_forward, dy, pass, gradients);
        self.attention.backward(&kept.attention, dh, pass, gradients)
    }
}
