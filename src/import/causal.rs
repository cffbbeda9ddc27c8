//! Whether maps are causal, from their weights alone.

use super::layers::Layer;
use crate::trace::SiteShape;

/// The share of heads that must be causal for the others to count as leaks.
const NEARLY_ALL: f32 = 0.75;
/// With fewer later keys than four tokens have, sharp heads miss them by chance, so every head must be causal.
const FEW_LATER_KEYS: usize = 6;

/// What the rows of real queries show. With fewer queries than keys they are the last rows, as with a key cache.
#[derive(Debug, Default)]
pub struct CausalEvidence {
    heads: usize,
    /// Those whose weight on every later token is exactly zero.
    causal_heads: usize,
    /// The most pairs of a real query and a later real key in one map.
    later_keys: usize,
    /// Whether a key that was hidden from one query has weight from its own. A padding key never has.
    reveals_keys: bool,
    /// Whether a query has weight on an earlier key. The identity has zeros on both sides.
    looks_back: bool,
}

impl CausalEvidence {
    /// `is_real` takes an item and a key.
    pub fn add(&mut self, layer: &Layer, is_real: impl Fn(usize, usize) -> bool) {
        let SiteShape { items, heads, queries, keys } = layer.shape;
        let Some(cached) = keys.checked_sub(queries) else {
            self.heads += heads;
            return;
        };
        let mut is_causal = vec![true; heads];
        for item in 0..items {
            let real_keys: Vec<usize> = (0..keys).filter(|&key| is_real(item, key)).collect();
            let real_queries = real_keys.iter().filter(|&&key| key >= cached).count();
            self.later_keys = self.later_keys.max(real_queries * real_queries.saturating_sub(1) / 2);
            for (head, is_causal) in is_causal.iter_mut().enumerate() {
                *is_causal = *is_causal && self.add_map(layer, item, head, &real_keys);
            }
        }
        self.heads += heads;
        self.causal_heads += is_causal.iter().filter(|&&is_causal| is_causal).count();
    }

    /// Whether this map is causal. NaN counts neither for nor against it.
    fn add_map(&mut self, layer: &Layer, item: usize, head: usize, real_keys: &[usize]) -> bool {
        let cached = layer.shape.keys - layer.shape.queries;
        let mut is_first_query = true;
        for (rank, &own_key) in real_keys.iter().enumerate() {
            let Some(query) = own_key.checked_sub(cached) else { continue };
            let row = layer.row(item, head, query);
            let has_weight = |&key: &usize| row[key].abs() > 0.0;
            if real_keys[rank + 1..].iter().any(has_weight) {
                return false;
            }
            self.reveals_keys |= !is_first_query && has_weight(&own_key);
            self.looks_back = self.looks_back || real_keys[..rank].iter().any(has_weight);
            is_first_query = false;
        }
        true
    }

    pub fn shows_causal(&self) -> bool {
        let share = if self.later_keys < FEW_LATER_KEYS { 1.0 } else { NEARLY_ALL };
        self.reveals_keys && self.looks_back && self.causal_heads as f32 >= share * self.heads as f32
    }

    /// Whether some real query has weight on a later token.
    pub fn looks_ahead(&self) -> bool {
        self.causal_heads < self.heads
    }
}
