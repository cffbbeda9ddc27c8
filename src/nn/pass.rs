//! What one run through the encoder needs to know, besides its input.

use super::{Dropout, Weights};
use crate::config::{Bug, Config, Norm, Positions, ResidualScale};

/// How a batch lies in a matrix: item after item, `tokens` rows each.
#[derive(Debug, Clone, PartialEq)]
pub struct Sequences {
    pub tokens: usize,
    /// Each item's real tokens. The rest of it is padding.
    pub lengths: Vec<usize>,
    /// If each item starts with a class token and a square of patches, the side of that square.
    pub grid: Option<usize>,
}

impl Sequences {
    /// `items` sequences with no padding.
    pub fn full(items: usize, tokens: usize) -> Self {
        Self { tokens, lengths: vec![tokens; items], grid: None }
    }

    pub fn items(&self) -> usize {
        self.lengths.len()
    }

    /// The matrix rows of one item.
    pub fn rows(&self, item: usize) -> std::ops::Range<usize> {
        item * self.tokens..(item + 1) * self.tokens
    }

    /// The matrix rows of one item's real tokens.
    pub fn real(&self, item: usize) -> std::ops::Range<usize> {
        item * self.tokens..item * self.tokens + self.lengths[item]
    }

    /// The matrix rows of all real tokens.
    pub fn all_real(&self) -> impl Iterator<Item = usize> + Clone {
        (0..self.items()).flat_map(|item| self.real(item))
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum PaddingMask {
    Applied,
    Forgotten,
    Inverted,
    /// Applied to queries too, with nothing to catch the 0/0 in their softmax.
    Unguarded,
}

/// The switches of the forward pass. A planted bug or a silenced head is a different value here, never other code.
#[derive(Debug, Clone, PartialEq)]
pub struct Wiring {
    /// Whether LayerNorms do anything.
    pub normalize: bool,
    pub positions: bool,
    /// The α in αx + f(x).
    pub residual: f32,
    /// What scores are multiplied by.
    pub scale: f32,
    pub causal: bool,
    pub padding: PaddingMask,
    /// Whether heads are split by reshaping to (heads, tokens, d_k) with no transpose.
    pub reshaped_heads: bool,
    pub weight_dropout: Option<Dropout>,
    /// (layer, head) pairs whose output is zeroed.
    pub silenced: Vec<(usize, usize)>,
}

impl Wiring {
    pub fn new(config: &Config) -> Self {
        Self {
            normalize: true,
            positions: config.positions != Positions::None,
            residual: match config.residual_scale {
                ResidualScale::None => 1.0,
                ResidualScale::Deepnorm => (2.0 * config.layers as f32).powf(0.25),
            },
            scale: 1.0 / (config.head_width() as f32).sqrt(),
            causal: config.causal,
            padding: PaddingMask::Applied,
            reshaped_heads: false,
            weight_dropout: None,
            silenced: Vec::new(),
        }
    }

    pub fn plant(&mut self, bug: Bug, seed: u64) {
        match bug {
            Bug::NoScale => self.scale = 1.0,
            Bug::NoNorm => self.normalize = false,
            Bug::NoResidual => self.residual = 0.0,
            Bug::NoPositions => self.positions = false,
            Bug::MaskForgotten => self.padding = PaddingMask::Forgotten,
            Bug::MaskInverted => self.padding = PaddingMask::Inverted,
            Bug::MaskedRow => self.padding = PaddingMask::Unguarded,
            Bug::DropoutOn => self.weight_dropout = Some(Dropout { rate: 0.1, seed, step: 0 }),
        }
    }
}

#[derive(Clone, Copy)]
pub struct Pass<'a> {
    pub config: &'a Config,
    pub weights: &'a Weights,
    pub wiring: &'a Wiring,
    pub sequences: &'a Sequences,
    /// Set only in training.
    pub dropout: Option<Dropout>,
    /// Whether attention hands back its maps too. They must be dense.
    pub keep_maps: bool,
}

impl Pass<'_> {
    /// Where the blocks' LayerNorms stand in this pass.
    pub fn norm(&self) -> Norm {
        if self.wiring.normalize { self.config.norm } else { Norm::None }
    }

    /// Applies training's dropout. The same `site` gets the same mask, so this is its own backward pass.
    pub fn drop_out(&self, site: &str, values: &mut [f32]) {
        if let Some(dropout) = self.dropout {
            dropout.apply(site, values);
        }
    }
}
