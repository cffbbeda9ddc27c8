//! The form of a mask: its triangles, its bands, and the keys that it hides from every query.

use super::padding::Padding;
use crate::trace::SiteShape;

/// A mask's values as [item][head][query][key].
pub struct Grid<'m> {
    pub shape: SiteShape,
    pub values: &'m [f32],
}

impl Grid<'_> {
    fn maps(&self) -> std::slice::Chunks<'_, f32> {
        self.values.chunks(self.shape.queries * self.shape.keys)
    }

    fn items(&self) -> std::slice::Chunks<'_, f32> {
        self.values.chunks(self.values.len() / self.shape.items)
    }

    /// Whether each value depends only on the distance from query to key, as in a triangle or a window.
    pub fn is_banded(&self) -> bool {
        let keys = self.shape.keys;
        let rows_shift = |map: &[f32]| {
            let rows: Vec<&[f32]> = map.chunks(keys).collect();
            rows.windows(2).all(|pair| pair[0][..keys - 1] == pair[1][1..])
        };
        self.shape.queries > 1 && self.maps().all(rows_shift)
    }

    /// Of 0 and 1, the value that must mean "visible" for the mask to make sense.
    pub fn visible_value(&self) -> Option<f32> {
        let SiteShape { queries, keys, .. } = self.shape;
        // No item is padding from end to end.
        if let Some(item) = self.items().find(|item| item.iter().all(|&value| value == item[0])) {
            return Some(item[0]);
        }
        let rows: Vec<&[f32]> = self.maps().next()?.chunks(keys).collect();
        if rows.iter().all(|row| *row == rows[0]) {
            return None;
        }
        // A token may see itself.
        let cached = keys.checked_sub(queries)?;
        let diagonal: Vec<f32> = (0..queries).map(|query| rows[query][cached + query]).collect();
        if diagonal.iter().all(|&value| value == diagonal[0]) {
            return Some(diagonal[0]);
        }
        // What is the same for all later tokens hides them.
        let corner = rows[0][keys - 1];
        let is_triangle =
            (0..queries).all(|query| rows[query][cached + query + 1..].iter().all(|&value| value == corner));
        is_triangle.then_some(1.0 - corner)
    }

    /// Whether `visible` cannot be what shows a key: each item would start with padding, and make no sense besides.
    pub fn rules_out(&self, visible: f32) -> bool {
        let hidden = 1.0 - visible;
        self.items().all(|item| item[0] == hidden) && self.visible_value() == Some(hidden)
    }

    pub fn padding(&self, hides: &impl Fn(f32) -> bool) -> Padding {
        // A triangle that starts in the wrong corner hides some keys from every query, and they are not padding.
        if self.is_banded() && self.values.iter().any(|&value| !hides(value)) {
            return Padding::new(vec![vec![false; self.shape.keys]]);
        }
        let masks_of_items = if self.is_tiled() { self.maps() } else { self.items() };
        Padding::new(masks_of_items.take(self.shape.items).map(|mask| self.padding_of(mask, hides)).collect())
    }

    /// Whether the whole batch's masks follow one another again and again, as `mask.repeat(heads, 1, 1)` leaves them.
    ///
    /// Heads then get the masks of other items, and only the first round says which is whose.
    fn is_tiled(&self) -> bool {
        let one_round = self.shape.items * self.shape.queries * self.shape.keys;
        self.shape.items > 1 && self.values.chunks(one_round).all(|round| round == &self.values[..one_round])
    }

    /// Padding is the keys that every query is kept from.
    fn padding_of(&self, item: &[f32], hides: &impl Fn(f32) -> bool) -> Vec<bool> {
        let SiteShape { queries, keys, .. } = self.shape;
        let mut is_padding = vec![true; keys];
        let mut rows_counted = 0;
        for map in item.chunks(queries * keys) {
            // To avoid NaN, transformers lets the queries of padding on the left see everything.
            for row in map.chunks(keys).skip_while(|row| !row.iter().any(|&value| hides(value))) {
                for (is_padding, &value) in is_padding.iter_mut().zip(row) {
                    *is_padding &= hides(value);
                }
                rows_counted += 1;
            }
        }
        if rows_counted == 0 {
            return vec![false; keys];
        }
        let rows: Vec<&[f32]> = item.chunks(keys).take(queries).collect();
        let is_whole = |row: &&[f32]| row.iter().all(|&value| hides(value) == hides(row[0]));
        if queries == keys && rows.iter().all(is_whole) {
            // The mask lies along the queries.
            return rows.iter().map(|row| hides(row[0])).collect();
        }
        is_padding
    }

    /// Whether every real query is kept from all later tokens, and some real token is later than another.
    pub fn is_causal(&self, hides: &impl Fn(f32) -> bool, padding: &Padding) -> bool {
        let SiteShape { items, heads, queries, keys } = self.shape;
        let Some(cached) = keys.checked_sub(queries) else { return false };
        let mut hides_a_real_token = false;
        for (index, map) in self.maps().enumerate() {
            let is_padding = padding.row(index / heads, items);
            for (query, row) in map.chunks(keys).enumerate() {
                let own_key = cached + query;
                for key in (own_key + 1..keys).filter(|&key| !is_padding[own_key] && !is_padding[key]) {
                    if !hides(row[key]) {
                        return false;
                    }
                    hides_a_real_token = true;
                }
            }
        }
        hides_a_real_token
    }
}
