//! What one layer computes. A block reads its spec and nothing else of the config.

use super::{Activation, Attention, Config, Norm, NormStyle, ResidualScale};

/// A LayerNorm's formula.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct NormSpec {
    pub width: usize,
    pub style: NormStyle,
    pub eps: f32,
}

#[derive(Debug, Clone, PartialEq)]
pub struct LayerSpec {
    /// The layer's place in the stack, from 0.
    pub index: usize,
    pub d_model: usize,
    pub norm: NormSpec,
    pub norm_place: Norm,
    /// The α in αx + f(x).
    pub residual_weight: f32,

    pub heads: usize,
    /// d_k
    pub head_width: usize,
    /// What q·k is multiplied by.
    pub scale: f32,
    pub attention_bias: bool,
    pub causal: bool,
    /// Which keys a query may see.
    pub pattern: Attention,
    /// Keys the random directions of LSH.
    pub seed: u64,

    pub d_ff: usize,
    pub activation: Activation,
}

impl Config {
    pub(crate) fn norm_spec(&self) -> NormSpec {
        NormSpec { width: self.d_model, style: self.norm_style, eps: self.eps as f32 }
    }

    /// One spec for each layer.
    pub(crate) fn layer_specs(&self) -> Vec<LayerSpec> {
        let residual_weight = match self.residual_scale {
            ResidualScale::None => 1.0,
            ResidualScale::Deepnorm => (2.0 * self.layers as f32).powf(0.25),
        };
        let spec = |index| LayerSpec {
            index,
            d_model: self.d_model,
            norm: self.norm_spec(),
            norm_place: self.norm,
            residual_weight,
            heads: self.heads,
            head_width: self.head_width(),
            scale: 1.0 / (self.head_width() as f32).sqrt(),
            attention_bias: self.attention_bias,
            causal: self.causal,
            pattern: self.attention.clone(),
            seed: self.seed,
            d_ff: self.d_ff,
            activation: self.activation,
        };
        (0..self.layers).map(spec).collect()
    }
}
