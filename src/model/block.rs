//! One encoder layer, as in figure 1 of "Attention Is All You Need" (Vaswani et al. 2017).

use crate::config::LayerSpec;
use crate::kernel::Matrix;
use crate::nn::{
    AttentionActivations, FeedForward, FeedForwardActivations, Gradients, Layout, Pass, Residual, ResidualActivations,
    SelfAttention,
};

#[derive(Debug)]
pub struct Block {
    pub spec: LayerSpec,
    pub attention: Residual<SelfAttention>,
    pub feed_forward: Residual<FeedForward>,
}

/// What a block computed on the way. Inference drops it, a trace keeps a part, and training keeps it for the backward pass.
#[derive(Debug)]
pub struct Activations {
    pub attention: ResidualActivations<AttentionActivations>,
    pub feed_forward: ResidualActivations<FeedForwardActivations>,
}

impl Block {
    pub fn new(layout: &mut Layout, spec: LayerSpec) -> Self {
        let name = format!("layers.{}.attention", spec.index);
        let attention = SelfAttention::new(layout, &name, &spec);
        let attention = Residual::new(layout, &name, &spec, attention, spec.has_attention_norm);

        let name = format!("layers.{}.feed_forward", spec.index);
        let feed_forward = FeedForward::new(layout, &name, &spec);
        let feed_forward = Residual::new(layout, &name, &spec, feed_forward, true);
        Self { spec, attention, feed_forward }
    }

    /// h = LayerNorm(x + MultiHead(x)), y = LayerNorm(h + FFN(h)); all are [batch · tokens, d_model].
    pub fn forward(&self, x: Matrix, pass: &Pass) -> (Matrix, Activations) {
        let (h, attention) = self.attention.forward(x, None, pass);
        let (y, feed_forward) = self.feed_forward.forward(h, Some(&attention.input), pass);
        (y, Activations { attention, feed_forward })
    }

    /// From dy to dx, adding to the parameters' gradients on the way.
    pub fn backward(&self, kept: &Activations, dy: Matrix, pass: &Pass, gradients: &mut Gradients) -> Matrix {
        let dh = self.feed_forward.backward(&kept.feed_forward, dy, pass, gradients);
        self.attention.backward(&kept.attention, dh, pass, gradients)
    }
}

impl Activations {
    /// The matrices that the backward pass reads.
    pub fn for_backward(&mut self) -> [&mut Matrix; 9] {
        let Self { attention, feed_forward } = self;
        [
            &mut attention.input,
            &mut attention.normed_input,
            &mut attention.sublayer.qkv,
            &mut attention.sublayer.joined_heads,
            &mut attention.sum,
            &mut feed_forward.input,
            &mut feed_forward.normed_input,
            &mut feed_forward.sublayer.hidden,
            &mut feed_forward.sum,
        ]
    }
}
