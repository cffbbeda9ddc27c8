//! The causal mask and the padding mask of one head on one item.

use super::row::cells_before;
use super::wiring::PaddingMask;

const HIDDEN: f32 = f32::NEG_INFINITY;

/// Which side of the diagonal is hidden.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Triangle {
    Neither,
    Later,
    Earlier,
}

#[derive(Debug, Clone, Copy)]
pub struct Masks {
    pub triangle: Triangle,
    pub padding: PaddingMask,
    /// Padding follows this many queries.
    pub real_queries: usize,
    /// And this many keys.
    pub real_keys: usize,
}

impl Masks {
    /// Masks one query's scores. `keys` lists their keys, unless there is a score for every key.
    pub fn apply(&self, query: usize, keys: Option<&[usize]>, scores: &mut [f32]) {
        let count = scores.len();
        let real = cells_before(self.real_keys, keys, count);
        match self.padding {
            PaddingMask::Applied | PaddingMask::Unguarded | PaddingMask::Tiled => scores[real..].fill(HIDDEN),
            PaddingMask::Inverted => scores[..real].fill(HIDDEN),
            PaddingMask::FilledWithZero | PaddingMask::BothFilledWithZero => scores[real..].fill(0.0),
            PaddingMask::Added(shift) => scores[real..].iter_mut().for_each(|score| *score += shift),
            PaddingMask::Forgotten | PaddingMask::OnQueries => {}
        }
        let later_fill = if self.padding == PaddingMask::BothFilledWithZero { 0.0 } else { HIDDEN };
        match self.triangle {
            Triangle::Neither => {}
            Triangle::Later => scores[cells_before(query + 1, keys, count)..].fill(later_fill),
            Triangle::Earlier => scores[..cells_before(query, keys, count)].fill(HIDDEN),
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
}
