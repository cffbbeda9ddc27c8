//! Holds the maps against a mask that has a row for each query, as one of blocks or of windows does.

use super::layers::Layer;
use super::padding::Padding;
use crate::trace::{Remark, SiteShape};

/// A row with less than this on some keys ignores them.
pub const NO_WEIGHT: f32 = 1e-3;

/// The pairs of real tokens that a mask keeps apart, as [item][head][query][key]. An axis of size 1 serves for all.
#[derive(Debug)]
pub struct Pattern {
    pub shape: SiteShape,
    pub is_hidden: Vec<bool>,
}

impl Pattern {
    /// The first row that has weight on keys that it hides. Padding and later tokens have rules of their own.
    pub fn first_breach(&self, name: &str, layers: &[Layer], padding: &Padding, is_causal: bool) -> Option<Remark> {
        let own = self.shape;
        let fits = |shape: SiteShape| {
            (shape.queries, shape.keys) == (own.queries, own.keys)
                && [1, shape.heads].contains(&own.heads)
                && [1, shape.items].contains(&own.items)
        };
        let cached = own.keys.checked_sub(own.queries)?;
        for (index, layer) in layers.iter().enumerate().filter(|(_, layer)| fits(layer.shape)) {
            let SiteShape { items, heads, queries, keys } = layer.shape;
            for (row, weights) in layer.values.chunks(keys).enumerate() {
                let (item, head, query) = (row / queries / heads, row / queries % heads, row % queries);
                let own_row = ((item % own.items) * own.heads + head % own.heads) * queries + query;
                let is_hidden = &self.is_hidden[own_row * keys..][..keys];
                let is_padding = padding.row(item, items);
                let last = if is_causal { cached + query } else { keys - 1 };
                let hidden_keys = (0..=last).filter(|&key| is_hidden[key] && !is_padding[key]);
                let weight: f32 = hidden_keys.map(|key| weights[key]).sum();
                if weight > NO_WEIGHT && !is_padding[cached + query] && is_hidden.contains(&false) {
                    return Some(Remark::MaskBreached {
                        name: name.to_owned(),
                        layer: index,
                        head,
                        item,
                        query,
                        weight,
                    });
                }
            }
        }
        None
    }
}
