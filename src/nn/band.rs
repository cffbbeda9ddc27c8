//! Some rows of one head's map: first their scores, and then their weights.

use std::ops::Range;

use super::Row;
use super::pattern::Window;
use crate::kernel::View;

/// [queries, columns]. The columns are all keys, or those within a window's reach, or those that a pattern lists.
#[derive(Default)]
pub struct Band {
    pub queries: Range<usize>,
    pub cells: Vec<f32>,
    /// The key of each column, in ascending order. `None` means every key.
    pub keys: Option<Vec<usize>>,
    /// Set if each query has only those of the columns that are within this of it.
    pub window: Option<Window>,
}

impl Band {
    fn width(&self) -> usize {
        self.cells.len() / self.queries.len()
    }

    /// The columns that are one query's, and where its cells are.
    fn place(&self, query: usize) -> (Range<usize>, Range<usize>) {
        let width = self.width();
        let mut columns = 0..width;
        if let (Some(window), Some(keys)) = (self.window, &self.keys) {
            let first_key = keys[0];
            let own = window.reach(query..query + 1, first_key + width);
            columns = own.start - first_key..own.end - first_key;
        }
        let row_start = (query - self.queries.start) * width;
        let cells = row_start + columns.start..row_start + columns.end;
        (columns, cells)
    }

    pub fn row(&self, query: usize) -> Row<'_> {
        let (columns, cells) = self.place(query);
        Row { query, weights: &self.cells[cells], keys: self.keys.as_ref().map(|keys| &keys[columns]) }
    }

    /// One query's keys, unless it has every key, and its cells.
    pub fn row_mut(&mut self, query: usize) -> (Option<&[usize]>, &mut [f32]) {
        let (columns, cells) = self.place(query);
        (self.keys.as_ref().map(|keys| &keys[columns]), &mut self.cells[cells])
    }

    /// The whole rectangle, with zeros in the cells that are no query's.
    pub fn rectangle(&mut self) -> View<'_> {
        if self.window.is_some() {
            // The first query's cells start the rectangle, and the last one's end it.
            let mut gap_start = 0;
            for query in self.queries.clone() {
                let (_, cells) = self.place(query);
                self.cells[gap_start..cells.start].fill(0.0);
                gap_start = cells.end;
            }
        }
        View::new(&self.cells, self.queries.len(), self.width())
    }
}
