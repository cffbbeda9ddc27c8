//! The model that is built from the controls.

use serde::{Deserialize, Serialize};

use super::BuildTab;
use crate::config::{
    Activation, Config, EmbeddingInit, Init, Norm, NormStyle, Options, Positions, Preset, ResidualScale,
};
use crate::language::t;
use crate::limits;

/// Its fields' names and defaults are part of the link's format.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Design {
    pub preset: Preset,
    pub d_model: usize,
    pub heads: usize,
    /// 0 stands for `d_model / heads`.
    pub head_width: usize,
    pub layers: usize,
    /// Four times `d_model` unless set.
    pub d_ff: Option<usize>,
    pub seed: usize,
    pub norm: Norm,
    pub norm_style: NormStyle,
    pub final_norm: bool,
    pub eps: f64,
    pub activation: Activation,
    pub positions: Positions,
    pub rotary_base: f64,
    pub init: Init,
    pub cloned: bool,
    pub embedding_init: EmbeddingInit,
    pub scale_embedding: bool,
    pub attention_bias: bool,
    pub dropout: f64,
    pub residual_scale: ResidualScale,
}

impl Default for Design {
    fn default() -> Self {
        Self {
            preset: Preset::Default,
            d_model: 64,
            heads: 8,
            head_width: 0,
            layers: 3,
            d_ff: None,
            seed: 1,
            norm: Norm::Post,
            norm_style: NormStyle::Standard,
            final_norm: false,
            eps: 1e-5,
            activation: Activation::Relu,
            positions: Positions::Sinusoidal,
            rotary_base: 10_000.0,
            init: Init::Torch,
            cloned: false,
            embedding_init: EmbeddingInit::Scaled,
            scale_embedding: true,
            attention_bias: true,
            dropout: 0.0,
            residual_scale: ResidualScale::None,
        }
    }
}

impl Design {
    pub(super) fn of_config(config: &Config, preset: Preset, seed: usize) -> Self {
        Self {
            preset,
            d_model: config.d_model,
            heads: config.heads,
            head_width: config.head_width,
            layers: config.layers,
            d_ff: (config.d_ff != 4 * config.d_model).then_some(config.d_ff),
            seed,
            norm: config.norm,
            norm_style: config.norm_style,
            final_norm: config.final_norm,
            eps: config.eps,
            activation: config.activation,
            positions: config.positions,
            rotary_base: config.rotary_base,
            init: config.init,
            cloned: config.cloned,
            embedding_init: config.embedding_init,
            scale_embedding: config.scale_embedding,
            attention_bias: config.attention_bias,
            dropout: config.dropout,
            residual_scale: config.residual_scale,
        }
    }

    /// Whether it is still its preset's encoder, but for the sizes and the seed.
    pub fn follows_preset(&self) -> bool {
        let &Self { d_model, heads, layers, d_ff, .. } = self;
        let preset = Self::of_config(&self.preset.config(), self.preset, self.seed);
        *self == Self { d_model, heads, layers, d_ff, ..preset }
    }

    pub fn d_ff(&self) -> usize {
        self.d_ff.unwrap_or(self.d_model.saturating_mul(4))
    }

    pub fn has_rotary_positions(&self) -> bool {
        self.positions.is_rotary()
    }

    /// The model with no mask and no pattern.
    pub fn options(&self) -> Options {
        Options {
            d_model: Some(self.d_model),
            heads: Some(self.heads),
            head_width: Some(self.head_width),
            layers: Some(self.layers),
            d_ff: Some(self.d_ff()),
            seed: Some(self.seed as u64),
            norm: Some(self.norm),
            norm_style: Some(self.norm_style),
            final_norm: Some(self.final_norm),
            eps: Some(self.eps),
            activation: Some(self.activation),
            positions: Some(self.positions),
            rotary_base: Some(self.rotary_base),
            init: Some(self.init),
            cloned: Some(self.cloned),
            embedding_init: Some(self.embedding_init),
            scale_embedding: Some(self.scale_embedding),
            attention_bias: Some(self.attention_bias),
            dropout: Some(self.dropout),
            residual_scale: Some(self.residual_scale),
            ..Options::default()
        }
    }
}

/// What the user chose, so that a value that had to move comes back as soon as it can.
#[derive(Debug, Clone, PartialEq)]
pub(super) struct Adjustment {
    d_model: usize,
    heads: usize,
    explanation: String,
}

impl BuildTab {
    /// Why the width or the heads are not what the user chose.
    pub fn adjustment(&self) -> Option<&str> {
        Some(&self.adjustment.as_ref()?.explanation)
    }

    pub(super) fn set_design(&mut self, design: Design) {
        if design.options() != self.design.options() {
            // Other weights have other heads.
            self.work.interventions.silenced.clear();
        }
        if design.d_model != self.design.d_model || design.heads != self.design.heads {
            self.adjustment = None;
        }
        self.design = design;
    }

    pub(super) fn set_preset(&mut self, preset: Preset) {
        self.set_design(Design::of_config(&preset.config(), preset, self.design.seed));
    }

    /// Moves the heads to the nearest count that divides the new width, unless they have a width of their own.
    pub(super) fn set_width(&mut self, d_model: usize) {
        if self.design.head_width > 0 {
            return self.set_design(Design { d_model, ..self.design.clone() });
        }
        let wanted = self.adjustment.as_ref().map_or(self.design.heads, |chosen| chosen.heads);
        let divisors = (1..=limits::HEADS).filter(|&heads| d_model.is_multiple_of(heads));
        let heads = divisors.min_by_key(|heads| heads.abs_diff(wanted)).unwrap_or(1);
        self.set_design(Design { d_model, heads, ..self.design.clone() });

        let explanation =
            t!("{wanted} heads do not divide {d_model}, so the heads moved to {heads}.", wanted, d_model, heads);
        self.adjustment = (heads != wanted).then_some(Adjustment { d_model, heads: wanted, explanation });
    }

    /// Moves the width to the nearest multiple of the new count, unless the heads have a width of their own.
    pub(super) fn set_heads(&mut self, heads: usize) {
        let heads = heads.max(1);
        if self.design.head_width > 0 {
            return self.set_design(Design { heads, ..self.design.clone() });
        }
        let wanted = self.adjustment.as_ref().map_or(self.design.d_model, |chosen| chosen.d_model);
        let head_width = (wanted.saturating_add(heads / 2) / heads).max(1);
        let d_model = head_width * heads;
        self.set_design(Design { d_model, heads, ..self.design.clone() });

        let explanation =
            t!("{heads} heads do not divide {wanted}, so d_model moved to {d_model}.", heads, wanted, d_model);
        self.adjustment = (d_model != wanted).then_some(Adjustment { d_model: wanted, heads, explanation });
    }
}
