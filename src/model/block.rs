//! One layer, as in figure 1 of "Attention Is All You Need" (Vaswani et al. 2017).

use crate::config::LayerSpec;
use crate::kernel::Matrix;
use crate::nn::{
    AttentionActivations, CrossAttention, FeedForward, FeedForwardActivations, Gradients, Layout, Pass, Residual,
    ResidualActivations, SelfAttention,
};

#[derive(Debug)]
pub struct Block {
    pub spec: LayerSpec,
    pub attention: Residual<SelfAttention>,
    /// Only a decoder's layer has it.
    pub cross: Option<Residual<CrossAttention>>,
    pub feed_forward: Residual<FeedForward>,
}

/// What a block computed on the way. Inference drops it, a trace keeps a part, and training keeps it for the backward pass.
#[derive(Debug)]
pub struct Activations {
    pub attention: ResidualActivations<AttentionActivations>,
    pub cross: Option<ResidualActivations<AttentionActivations>>,
    pub feed_forward: ResidualActivations<FeedForwardActivations>,
}

impl Block {
    pub fn new(layout: &mut Layout, spec: LayerSpec) -> Self {
        let name = format!("layers.{}.attention", spec.index);
        let attention = SelfAttention::new(layout, &name, &spec);
        let attention = Residual::new(layout, &name, &spec, attention, spec.has_attention_norm);

        let cross = spec.cross_attention.then(|| {
            let name = format!("layers.{}.cross_attention", spec.index);
            let cross = CrossAttention::new(layout, &name, &spec);
            Residual::new(layout, &name, &spec, cross, true)
        });

        let name = format!("layers.{}.feed_forward", spec.index);
        let feed_forward = FeedForward::new(layout, &name, &spec);
        let feed_forward = Residual::new(layout, &name, &spec, feed_forward, true);
        Self { spec, attention, cross, feed_forward }
    }

    /// h = LayerNorm(x + MultiHead(x)), y = LayerNorm(h + FFN(h)); all are [batch · tokens, d_model].
    ///
    /// Between the two, a decoder has h = LayerNorm(h + MultiHead(h, the encoder's output)).
    pub fn forward(&self, x: Matrix, pass: &Pass) -> (Matrix, Activations) {
        let (mut h, attention) = self.attention.forward(x, None, pass);
        let mut cross = None;
        if let Some(sublayer) = &self.cross {
            let (informed, kept) = sublayer.forward(h, None, pass);
            h = informed;
            cross = Some(kept);
        }
        let (y, feed_forward) = self.feed_forward.forward(h, Some(&attention.input), pass);
        (y, Activations { attention, cross, feed_forward })
    }

    /// Q, K and V side by side, which is all that the layer's maps depend on.
    pub fn project(&self, x: &Matrix, pass: &Pass) -> Matrix {
        let normed = self.attention.normed_input(x, pass);
        self.attention.sublayer.qkv.forward(normed.as_ref().unwrap_or(x), pass.weights)
    }

    /// From dy to dx, adding to the parameters' gradients on the way. Only an encoder's layer has this.
    pub fn backward(&self, kept: &Activations, dy: Matrix, pass: &Pass, gradients: &mut Gradients) -> Matrix {
        debug_assert!(self.cross.is_none());
        let dh = self.feed_forward.backward(&kept.feed_forward, dy, pass, gradients);
        self.attention.backward(&kept.attention, dh, pass, gradients)
    }
}

impl Activations {
    /// The states after the layer's own attention.
    pub fn attended(&self) -> &Matrix {
        self.cross.as_ref().map_or(&self.feed_forward.input, |cross| &cross.input)
    }

    /// The matrices that the backward pass reads.
    pub fn for_backward(&mut self) -> [&mut Matrix; 9] {
        let Self { attention, feed_forward, .. } = self;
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
