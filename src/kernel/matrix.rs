//! A matrix stored row by row, and a window onto one.

use std::ops::Range;

use super::multiply::Target;
use super::parallel;
use super::rows::add_scaled;
use super::simd::{F32x4, combine, unroll};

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

    /// Calls `fill` with each row's index and its zeros, on several threads if that pays.
    ///
    /// `cost` is what one cell takes, counted in multiply-adds.
    pub fn from_rows(rows: usize, cols: usize, cost: u64, fill: &(dyn Fn(usize, &mut [f32]) + Sync)) -> Self {
        Self::new(rows, cols, parallel::rows(rows, cols, cost, fill))
    }

    #[inline(always)]
    pub fn row(&self, row: usize) -> &[f32] {
        &self.data[row * self.cols..][..self.cols]
    }

    #[inline(always)]
    pub fn row_mut(&mut self, row: usize) -> &mut [f32] {
        &mut self.data[row * self.cols..][..self.cols]
    }

    /// The values of some whole rows.
    pub fn band(&self, rows: Range<usize>) -> &[f32] {
        &self.data[rows.start * self.cols..rows.end * self.cols]
    }

    /// [outer · inner, cols] as [inner · outer, cols].
    pub fn swap_row_axes(&self, outer: usize) -> Self {
        let inner = self.rows / outer;
        Self::from_fn(self.rows, self.cols, |row, col| self.row(row % outer * inner + row / outer)[col])
    }

    pub fn view(&self) -> View<'_> {
        View::new(&self.data, self.rows, self.cols)
    }

    /// Some whole rows, to multiply.
    pub fn rows_view(&self, rows: &Range<usize>) -> View<'_> {
        View::new(self.band(rows.clone()), rows.len(), self.cols)
    }

    /// Some whole rows, for a product to go to.
    pub fn rows_target(&mut self, rows: &Range<usize>) -> Target<'_> {
        Target::rows(&mut self.data[rows.start * self.cols..], rows.len(), self.cols)
    }

    pub fn is_finite(&self) -> bool {
        super::all_finite(&self.data)
    }

    /// A copy of a rectangle.
    pub fn cut(&self, rows: Range<usize>, cols: Range<usize>) -> Self {
        let mut part = Self::zeros(rows.len(), cols.len());
        for offset in 0..rows.len() {
            let first = (rows.start + offset) * self.cols + cols.start;
            // For rows as short as a head's, this beats `copy_from_slice`, which is a call out of wasm.
            combine(
                part.row_mut(offset),
                &self.data[first..first + cols.len()],
                #[inline(always)]
                |_, values| values,
            );
        }
        part
    }

    /// With the rows of another matrix, which is as wide, under its own.
    pub fn followed_by(mut self, more: &Self) -> Self {
        self.data.extend_from_slice(&more.data);
        Self::new(self.rows + more.rows, more.cols, self.data)
    }

    /// All its rows, so many times over.
    pub fn repeated(&self, times: usize) -> Self {
        Self::new(times * self.rows, self.cols, self.data.repeat(times))
    }

    pub fn add_to_rows(&mut self, vector: &[f32]) {
        for row in self.data.chunks_exact_mut(self.cols) {
            add_scaled(row, 1.0, vector);
        }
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

    /// A copy, stored row by row.
    pub fn to_matrix(self) -> Matrix {
        if !self.transposed {
            return Matrix::new(self.rows, self.cols, self.data.to_vec());
        }
        let mut out = Matrix::zeros(self.rows, self.cols);
        transpose(self.data, self.rows, &mut out.data, self.cols, self.cols, self.rows);
        out
    }

    #[inline]
    pub fn get(&self, row: usize, col: usize) -> f32 {
        let index = if self.transposed { col * self.rows + row } else { row * self.cols + col };
        self.data[index]
    }
}

/// Copies `rows` × `cols` cells, so that (row, col) of `from` becomes (col, row) of `to`. A stride is a row's length.
pub(super) fn transpose(from: &[f32], from_stride: usize, to: &mut [f32], to_stride: usize, rows: usize, cols: usize) {
    if rows == 0 || cols == 0 {
        return;
    }
    assert!((rows - 1) * from_stride + cols <= from.len() && (cols - 1) * to_stride + rows <= to.len());
    // Squares of four by four go through vector registers.
    for row in (0..rows / 4).map(|square| 4 * square) {
        for col in (0..cols / 4).map(|square| 4 * square) {
            // SAFETY: this square is within `rows` × `cols`, whose last cell is in both slices.
            unsafe {
                let from = from.as_ptr().add(row * from_stride + col);
                let to = to.as_mut_ptr().add(col * to_stride + row);
                let mut square = [F32x4::zero(); 4];
                unroll!(I in [0, 1, 2, 3] => square[I] = from.add(I * from_stride).cast::<F32x4>().read_unaligned());
                let square = F32x4::transpose(square);
                unroll!(I in [0, 1, 2, 3] => to.add(I * to_stride).cast::<F32x4>().write_unaligned(square[I]));
            }
        }
    }
    // The cells to their right and below them go one by one.
    let whole_rows = rows / 4 * 4;
    let whole_cols = cols / 4 * 4;
    let first_row = if whole_cols == cols { whole_rows } else { 0 };
    for row in first_row..rows {
        let first_col = if row < whole_rows { whole_cols } else { 0 };
        for col in first_col..cols {
            to[col * to_stride + row] = from[row * from_stride + col];
        }
    }
}
