//! The causal mask and the padding mask of one head on one item.

use std::ops::Range;

use super::row::cells_before;

const HIDDEN: f32 = f32::NEG_INFINITY;

/// Which side of the diagonal is hidden.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Triangle {
    #[default]
    Neither,
    Later,
    /// The later keys, but for the very next one.
    AfterNext,
    Earlier,
}

/// Which cells the padding mask covers.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum PaddingMask {
    #[default]
    Applied,
    Forgotten,
    Inverted,
    /// Applied to queries too, with nothing to catch the 0/0 in their softmax.
    Unguarded,
    /// Applied to queries and not to keys.
    OnQueries,
    /// Each head takes the mask of the next item in turn.
    Tiled,
}

/// What a mask does to the cells that it covers.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub enum Fill {
    /// Their scores become −∞.
    #[default]
    Hidden,
    Zero,
    /// This is added to their q·k.
    Added(f32),
    /// Their scores stay, and their weights become 0.
    AfterSoftmax,
}

#[derive(Debug, Clone, Copy, Default)]
pub struct Masks {
    pub triangle: Triangle,
    pub triangle_fill: Fill,
    pub padding: PaddingMask,
    pub padding_fill: Fill,
    /// Padding follows this many queries.
    pub real_queries: usize,
    /// And this many keys.
    pub real_keys: usize,
}

impl Masks {
    /// Masks one query's scores. `keys` lists their keys, unless there is a score for every key.
    pub fn apply(&self, query: usize, keys: Option<&[usize]>, scores: &mut [f32]) {
        for (cells, fill) in self.covered(query, keys, scores.len()) {
            match fill {
                Fill::Hidden => scores[cells].fill(HIDDEN),
                Fill::Zero => scores[cells].fill(0.0),
                Fill::Added(shift) => scores[cells].iter_mut().for_each(|score| *score += shift),
                Fill::AfterSoftmax => {}
            }
        }
        if query >= self.real_queries {
            match self.padding {
                // What a softmax with no guard makes of a row of −∞: e^(−∞ − −∞).
                PaddingMask::Unguarded => scores.fill(f32::NAN),
                // A row filled with −1e9 is as flat as one filled with any other number.
                PaddingMask::OnQueries => scores.fill(0.0),
                _ => {}
            }
        }
    }

    /// Masks one query's weights, which only a planted bug does.
    pub fn apply_after_softmax(&self, query: usize, keys: Option<&[usize]>, weights: &mut [f32]) {
        for (cells, fill) in self.covered(query, keys, weights.len()) {
            if fill == Fill::AfterSoftmax {
                weights[cells].fill(0.0);
            }
        }
    }

    /// The cells of a row that the padding mask covers, and then those that the triangle does.
    fn covered(&self, query: usize, keys: Option<&[usize]>, cells: usize) -> [(Range<usize>, Fill); 2] {
        let before = |key| cells_before(key, keys, cells);
        let mut by_padding = match self.padding {
            PaddingMask::Applied | PaddingMask::Unguarded | PaddingMask::Tiled => before(self.real_keys)..cells,
            PaddingMask::Inverted => 0..before(self.real_keys),
            PaddingMask::Forgotten | PaddingMask::OnQueries => 0..0,
        };
        let by_triangle = match self.triangle {
            Triangle::Neither => 0..0,
            Triangle::Later => before(query + 1)..cells,
            Triangle::AfterNext => before(query + 2)..cells,
            Triangle::Earlier => 0..before(query),
        };
        if self.padding_fill == self.triangle_fill && by_triangle.end == cells && by_padding.end == cells {
            // The two are one mask, which covers no cell twice.
            by_padding.end = by_padding.start.max(by_triangle.start);
        }
        [(by_padding, self.padding_fill), (by_triangle, self.triangle_fill)]
    }
}
