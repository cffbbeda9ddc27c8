//! One layer's attention of one kind, with its own heads, tokens and masks.

use std::sync::{Arc, OnceLock};

use macro_rules_attribute::apply;
use serde::{Deserialize, Serialize};

use super::rounding::Rounding;
use super::survey::HeadSurvey;
use crate::config::choice;
use crate::input::token::Token;

/// Which attention of a model something is about.
#[apply(choice)]
#[derive(Default)]
pub enum SiteKind {
    /// An encoder's, or that of a model with no other.
    #[default]
    #[serde(rename = "self")]
    SelfAttention,
    /// The self-attention of a decoder that stands beside an encoder.
    Decoder,
    /// From the decoder's tokens to the encoder's.
    Cross,
}

/// The size of one layer's attention.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "js", derive(tsify::Tsify))]
#[non_exhaustive]
pub struct SiteShape {
    pub items: usize,
    pub heads: usize,
    pub queries: usize,
    pub keys: usize,
}

/// Whether later tokens are meant to be hidden, and how that is known.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Causal {
    No,
    Declared,
    /// Nothing says so, but the weights show it.
    Noticed,
}

/// A site as a file held it.
#[derive(Debug)]
pub struct SavedSite {
    pub kind: SiteKind,
    pub shape: SiteShape,
    /// [item][head][query][key]
    pub values: Vec<f32>,
    /// [item][query]
    pub queries: Vec<Vec<Token>>,
    /// [item][key], unless the keys are the queries.
    pub keys: Option<Vec<Vec<Token>>>,
    pub causal: Causal,
    /// Whether it was stored as f16.
    pub half_precision: bool,
}

/// Each item's tokens. A run's layers share them.
pub type Tokens = Arc<Vec<Vec<Token>>>;

#[derive(Debug)]
pub struct Site {
    pub shape: SiteShape,
    pub causal: Causal,
    pub rounding: Rounding,
    /// Whether it was computed in f16, as far as the file shows.
    pub half_precision: bool,
    queries: Tokens,
    keys: Option<Tokens>,
    /// [item][head][query][key]. Empty in a run, whose record has the maps or computes them.
    values: Vec<f32>,
    pub(super) survey: OnceLock<Vec<HeadSurvey>>,
}

impl Site {
    pub(super) fn of_run(heads: usize, queries: Tokens, keys: Option<Tokens>, causal: Causal) -> Self {
        let key_count = keys.as_ref().unwrap_or(&queries)[0].len();
        Self {
            shape: SiteShape { items: queries.len(), heads, queries: queries[0].len(), keys: key_count },
            causal,
            rounding: Rounding::Exact,
            half_precision: false,
            queries,
            keys,
            values: Vec::new(),
            survey: OnceLock::new(),
        }
    }

    pub(super) fn of_file(saved: SavedSite) -> Self {
        let rounding = Rounding::of(&saved.values);
        Self {
            shape: saved.shape,
            causal: saved.causal,
            rounding,
            half_precision: saved.half_precision || rounding == Rounding::F16,
            queries: Arc::new(saved.queries),
            keys: saved.keys.map(Arc::new),
            values: saved.values,
            survey: OnceLock::new(),
        }
    }

    pub fn queries_of(&self, item: usize) -> &[Token] {
        &self.queries[item]
    }

    pub fn keys_of(&self, item: usize) -> &[Token] {
        &self.keys.as_ref().unwrap_or(&self.queries)[item]
    }

    /// Whether key i is the same token as query i.
    pub fn is_square(&self) -> bool {
        self.keys.is_none()
    }

    pub fn is_causal(&self) -> bool {
        self.causal != Causal::No
    }

    /// How many of an item's queries are not padding.
    pub fn real_queries(&self, item: usize) -> usize {
        self.queries_of(item).iter().filter(|token| token.is_real()).count()
    }

    pub fn has_padding_keys(&self, item: usize) -> bool {
        self.keys_of(item).iter().any(|token| !token.is_real())
    }

    /// One past the last key that `query` may see. With fewer queries than keys, they are the last ones, as with a key cache.
    pub fn horizon(&self, query: usize) -> usize {
        let SiteShape { queries, keys, .. } = self.shape;
        let cached = keys.saturating_sub(queries);
        if self.is_causal() { keys.min(cached + query + 1) } else { keys }
    }

    /// Whether the padding mask or the causal mask should keep a query from a key.
    pub fn hides(&self, item: usize, query: usize, key: usize) -> bool {
        key >= self.horizon(query) || !self.keys_of(item)[key].is_real()
    }

    /// (item, head) of every map, item after item.
    pub fn maps(&self) -> impl Iterator<Item = (usize, usize)> + Clone + use<> {
        let SiteShape { items, heads, .. } = self.shape;
        (0..items).flat_map(move |item| (0..heads).map(move |head| (item, head)))
    }

    pub(super) fn saved_values(&self) -> &[f32] {
        &self.values
    }

    pub(super) fn saved_map(&self, head: usize, item: usize) -> &[f32] {
        let size = self.shape.queries * self.shape.keys;
        &self.values[(item * self.shape.heads + head) * size..][..size]
    }
}
