//! What one run through the encoder needs to know, besides its input.

use std::ops::Range;

use super::wiring::LayerWiring;
use super::{Dropout, Memory, Weights, Wiring};
use crate::config::LayerSpec;
use crate::kernel::Matrix;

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

    /// All its items, so many times over.
    pub fn repeated(&self, times: usize) -> Self {
        Self { lengths: self.lengths.repeat(times), ..*self }
    }

    pub fn items(&self) -> usize {
        self.lengths.len()
    }

    /// The matrix rows of one item.
    pub fn rows(&self, item: usize) -> Range<usize> {
        item * self.tokens..(item + 1) * self.tokens
    }

    /// The matrix rows of one item's real tokens.
    pub fn real(&self, item: usize) -> Range<usize> {
        let first = item * self.tokens;
        first..first + self.lengths[item]
    }

    /// The matrix rows of all real tokens.
    pub fn all_real(&self) -> impl Iterator<Item = usize> + Clone {
        (0..self.items()).flat_map(|item| self.real(item))
    }
}

/// The key cache: what a decoder keeps of one item's tokens so far, so that the next one can be run alone.
#[derive(Debug)]
pub struct Past {
    /// The item of the encoder's batch that is being answered.
    pub item: usize,
    /// For each layer, Q, K and V side by side, with a row for each token so far.
    pub qkv: Vec<Matrix>,
}

#[derive(Clone, Copy)]
pub struct Pass<'a> {
    pub weights: &'a Weights,
    pub wiring: &'a Wiring,
    pub sequences: &'a Sequences,
    /// Set only in training.
    pub dropout: Option<Dropout>,
    /// Whether attention hands back its maps too.
    pub keep_maps: bool,
    /// Set only in a decoder.
    pub memory: Option<&'a Memory>,
    /// Set only while a decoder writes. It has an entry for each item, of which the pass then has one token.
    pub past: Option<&'a [Past]>,
    /// A batch may run several times over as one larger batch, with other heads silenced in each copy.
    pub copies: &'a [Wiring],
}

impl<'a> Pass<'a> {
    /// The switches of one layer.
    pub fn wiring_of(&self, spec: &LayerSpec) -> &'a LayerWiring {
        &self.wiring.layers[spec.index]
    }

    /// The position of each item's first token.
    pub fn first_position(&self) -> usize {
        self.past.map_or(0, |past| past[0].qkv[0].rows)
    }

    /// The wiring that says which of an item's heads are silenced.
    pub fn copy_of(&self, item: usize) -> &'a Wiring {
        &self.copies[item / self.items_in_a_copy()]
    }

    /// The item that this one stands for, in the batch as it was given.
    pub fn given_item(&self, item: usize) -> usize {
        self.past.map_or(item % self.items_in_a_copy(), |past| past[item].item)
    }

    fn items_in_a_copy(&self) -> usize {
        self.sequences.items() / self.copies.len()
    }

    /// Applies training's dropout. The same `name` gets the same mask, so this is its own backward pass.
    pub fn drop_out(&self, name: &str, values: &mut [f32]) {
        if let Some(dropout) = self.dropout {
            dropout.apply(name, values);
        }
    }
}
