//! A matrix stored row by row, and a window onto one.

use std::ops::Range;

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Matrix {
    pub rows: usize,
    pub cols: usize,
    pub data: Vec<f32>,
}

impl Matrix {
    pub fn new(rows: usize, cols: usize, data: Vec<f32>) -> Self {
        assert_eq!(data.len(), rows * cols);
        Self { rows, cols, data }
    }

    pub fn zeros(rows: usize, cols: usize) -> Self {
        Self::new(rows, cols, vec![0.0; rows * cols])
    }

    pub fn from_fn(rows: usize, cols: usize, mut value: impl FnMut(usize, usize) -> f32) -> Self {
        let mut data = Vec::with_capacity(rows * cols);
        for row in 0..rows {
            data.extend((0..cols).map(|col| value(row, col)));
        }
        Self::new(rows, cols, data)
    }

    pub fn row(&self, row: usize) -> &[f32] {
        &self.data[row * self.cols..][..self.cols]
    }

    pub fn row_mut(&mut self, row: usize) -> &mut [f32] {
        &mut self.data[row * self.cols..][..self.cols]
    }

    /// The values of some whole rows.
    pub fn band(&self, rows: Range<usize>) -> &[f32] {
        &self.data[rows.start * self.cols..rows.end * self.cols]
    }

    pub fn view(&self) -> View<'_> {
        View::new(&self.data, self.rows, self.cols)
    }

    /// A copy of a rectangle.
    pub fn cut(&self, rows: Range<usize>, cols: Range<usize>) -> Self {
        let mut data = Vec::with_capacity(rows.len() * cols.len());
        for row in rows.clone() {
            data.extend_from_slice(&self.row(row)[cols.clone()]);
        }
        Self::new(rows.len(), cols.len(), data)
    }

    /// Adds `part` to the rectangle whose first cell is (`row`, `col`).
    pub fn add_at(&mut self, row: usize, col: usize, part: &Self) {
        for offset in 0..part.rows {
            super::add_scaled(&mut self.row_mut(row + offset)[col..][..part.cols], 1.0, part.row(offset));
        }
    }
}

/// A borrowed matrix, perhaps transposed.
#[derive(Debug, Clone, Copy)]
pub struct View<'a> {
    pub rows: usize,
    pub cols: usize,
    pub(super) data: &'a [f32],
    /// Whether `data` holds it column by column.
    pub(super) transposed: bool,
}

impl<'a> View<'a> {
    /// The first `rows` × `cols` values of `data`, row by row.
    pub fn new(data: &'a [f32], rows: usize, cols: usize) -> Self {
        Self { rows, cols, data: &data[..rows * cols], transposed: false }
    }

    pub fn transpose(self) -> Self {
        Self { rows: self.cols, cols: self.rows, transposed: !self.transposed, ..self }
    }

    #[inline]
    pub fn get(&self, row: usize, col: usize) -> f32 {
        self.data[if self.transposed { col * self.rows + row } else { row * self.cols + col }]
    }
}
