//! What one layer computes. A block reads its spec and nothing else of the config.

use super::{Activation, Attention, Config, Norm, NormStyle, Positions, RelativeBias, ResidualScale, RotaryScaling};

/// A LayerNorm's formula.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct NormSpec {
    pub width: usize,
    pub style: NormStyle,
    pub eps: f32,
    pub has_shift: bool,
}

/// How Q and K are rotated.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct RotarySpec {
    /// Whether a dimension is paired with its neighbour, and not with the one half a head away.
    pub pairs_neighbours: bool,
    pub base: f64,
    pub scaling: Option<RotaryScaling>,
}

#[derive(Debug, Clone, PartialEq)]
pub struct LayerSpec {
    /// The layer's place in the stack, from 0.
    pub index: usize,
    pub d_model: usize,
    pub norm: NormSpec,
    pub norm_place: Norm,
    pub has_attention_norm: bool,
    /// The α in αx + f(x).
    pub residual_weight: f32,
    /// Whether f(x) is multiplied by a learned vector.
    pub layer_scale: bool,

    pub heads: usize,
    /// Heads of K and V. They divide the query heads.
    pub key_heads: usize,
    /// d_k
    pub head_width: usize,
    /// What q·k is multiplied by.
    pub scale: f32,
    /// Whether Q, K and V have biases.
    pub attention_bias: bool,
    pub output_bias: bool,
    /// The norm of each head's queries, and of its keys.
    pub head_norm: Option<NormSpec>,
    pub rotary: Option<RotarySpec>,
    pub relative_bias: Option<RelativeBias>,
    pub causal: bool,
    /// The furthest that a key can be from its query, whatever the pattern.
    pub window: Option<usize>,
    /// Which keys a query may see.
    pub pattern: Attention,
    /// Keys the random directions of LSH.
    pub seed: u64,
    /// Whether attention to an encoder's output follows the layer's own.
    pub cross_attention: bool,

    pub d_ff: usize,
    pub activation: Activation,
    pub gated: bool,
    pub feed_forward_bias: bool,
}

impl Config {
    pub(crate) fn norm_spec(&self) -> NormSpec {
        let has_shift = !self.architecture.unbiased.norms;
        NormSpec { width: self.d_model, style: self.norm_style, eps: self.eps as f32, has_shift }
    }

    /// What q·k is multiplied by.
    pub(crate) fn score_scale(&self) -> f32 {
        if self.architecture.unscaled_scores { 1.0 } else { 1.0 / (self.head_width() as f32).sqrt() }
    }

    /// One spec for each layer.
    pub(crate) fn layer_specs(&self) -> Vec<LayerSpec> {
        (0..self.layers).map(|index| self.layer_spec(index)).collect()
    }

    fn layer_spec(&self, index: usize) -> LayerSpec {
        let residual_weight = match self.residual_scale {
            ResidualScale::None => 1.0,
            ResidualScale::Deepnorm => (2.0 * self.layers as f32).powf(0.25),
        };
        let window = self.architecture.window.as_ref().filter(|window| window.layers.contains(&index));
        let rotary = RotarySpec {
            pairs_neighbours: self.positions == Positions::RotaryPairs,
            base: window.and_then(|window| window.rotary_base).unwrap_or(self.rotary_base),
            scaling: self.architecture.rotary_scaling,
        };
        let head_norm = NormSpec { width: self.head_width(), ..self.norm_spec() };
        LayerSpec {
            index,
            d_model: self.d_model,
            norm: self.norm_spec(),
            norm_place: self.norm,
            has_attention_norm: index > 0 || !self.architecture.first_norm_left_out,
            residual_weight,
            layer_scale: self.architecture.layer_scale,
            heads: self.heads,
            key_heads: self.key_heads(),
            head_width: self.head_width(),
            scale: self.score_scale(),
            attention_bias: self.attention_bias,
            output_bias: self.attention_bias && !self.architecture.unbiased.attention_output,
            head_norm: self.architecture.head_norms.then_some(head_norm),
            rotary: self.positions.is_rotary().then_some(rotary),
            relative_bias: self.architecture.relative_bias,
            causal: self.causal,
            window: window.map(|window| window.radius),
            pattern: self.attention.clone(),
            seed: self.seed,
            cross_attention: self.architecture.is_decoder,
            d_ff: self.d_ff,
            activation: self.activation,
            gated: self.architecture.gated,
            feed_forward_bias: !self.architecture.unbiased.feed_forward,
        }
    }
}
