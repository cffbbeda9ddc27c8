//! A figure, and copies of it at half the size, a quarter and so on, each made when first needed.

use std::sync::{Arc, OnceLock};

use attnscope::internal::figure::{Figure, MASKED};
use attnscope::internal::worker::events::Drawn;

pub const COARSEST: usize = 15;

pub struct Levels {
    drawn: Arc<Drawn>,
    index: usize,
    halves: [OnceLock<Vec<f32>>; COARSEST],
}

impl Levels {
    /// `None` if there is no figure with this index.
    pub fn new(drawn: Arc<Drawn>, index: usize) -> Option<Self> {
        (index < drawn.figures.len()).then(|| Self { drawn, index, halves: Default::default() })
    }

    pub fn figure(&self) -> &Figure {
        &self.drawn.figures[self.index]
    }

    /// The cells in each row of a level.
    pub fn width(&self, level: usize) -> usize {
        self.figure().keys.len().div_ceil(1 << level)
    }

    /// Each cell stands for a square of 2^`level` cells a side, and is the one among them that matters most.
    pub fn cells(&self, level: usize) -> &[f32] {
        let figure = self.figure();
        let Some(finer) = level.checked_sub(1) else { return &figure.cells };
        self.halves[finer].get_or_init(|| {
            let width = self.width(level);
            let mut coarse = vec![MASKED; width * figure.queries.len().div_ceil(1 << level)];
            for (row, cells) in self.cells(finer).chunks_exact(self.width(finer)).enumerate() {
                let coarse_row = &mut coarse[row / 2 * width..];
                for (column, &cell) in cells.iter().enumerate() {
                    coarse_row[column / 2] = figure.stronger(coarse_row[column / 2], cell);
                }
            }
            coarse
        })
    }
}
