//! The layout in which the matrix kernel reads its operands.

use std::borrow::Cow;

use super::matrix::View;
use super::simd::F32x4;

/// Columns in a panel, and so in a tile of the product.
pub(super) const PANEL: usize = 8;

/// The right-hand side of a product: `depth` × `cols`, cut into panels of eight columns.
///
/// Each panel is stored row by row, and the last one is topped up with zeros.
#[derive(Debug, Clone)]
pub struct Packed<'a> {
    pub depth: usize,
    pub cols: usize,
    pub(super) data: Cow<'a, [f32]>,
}

impl<'a> Packed<'a> {
    /// How many values a packed matrix of this shape holds.
    pub fn len(depth: usize, cols: usize) -> usize {
        depth * cols.next_multiple_of(PANEL)
    }

    /// Where one cell is among those values.
    #[inline]
    pub fn index(depth: usize, row: usize, col: usize) -> usize {
        (col / PANEL * depth + row) * PANEL + col % PANEL
    }

    /// Values that are packed already.
    pub fn borrow(data: &'a [f32], depth: usize, cols: usize) -> Self {
        assert_eq!(data.len(), Self::len(depth, cols));
        Self { depth, cols, data: Cow::Borrowed(data) }
    }

    pub fn new(matrix: View) -> Self {
        let (depth, cols) = (matrix.rows, matrix.cols);
        let mut data = vec![0.0; Self::len(depth, cols)];
        if depth > 0 {
            for (panel, out) in data.as_chunks_mut::<PANEL>().0.chunks_exact_mut(depth).enumerate() {
                interleave(matrix.transpose(), panel * PANEL, out);
            }
        }
        Self { depth, cols, data: Cow::Owned(data) }
    }

    pub fn transpose(&self) -> Packed<'static> {
        let (depth, cols) = (self.cols, self.depth);
        let mut data = vec![0.0; Self::len(depth, cols)];
        let rows = data.as_chunks_mut::<PANEL>().0;
        // Each square of eight by eight is transposed, and changes places with its mirror image.
        for (old_panel, old) in self.data.chunks_exact(self.depth * PANEL).enumerate() {
            let first = old_panel * PANEL;
            for (panel, square) in old.chunks(PANEL * PANEL).enumerate() {
                let out = &mut rows[panel * depth + first..][..PANEL.min(depth - first)];
                interleave(View::new(square, square.len() / PANEL, PANEL), 0, out);
            }
        }
        Packed { depth, cols, data: Cow::Owned(data) }
    }
}

/// Sets `out[col][i]` to the cell (`first` + i, col) of `matrix`, or to 0 past its last row.
#[inline]
pub(super) fn interleave<const N: usize>(matrix: View, first: usize, out: &mut [[f32; N]]) {
    let mut done = 0;
    if first + N <= matrix.rows && matrix.transposed {
        for (col, out) in out.iter_mut().enumerate() {
            out.copy_from_slice(&matrix.data[col * matrix.rows + first..][..N]);
        }
        return;
    } else if first + N <= matrix.rows {
        let squares = out.as_chunks_mut::<4>().0;
        for group in (0..N).step_by(4) {
            let row = |i: usize| matrix.data[(first + group + i) * matrix.cols..][..matrix.cols].as_chunks::<4>().0;
            for ((((square, &a), &b), &c), &d) in squares.iter_mut().zip(row(0)).zip(row(1)).zip(row(2)).zip(row(3)) {
                let columns = F32x4::transpose([F32x4::new(a), F32x4::new(b), F32x4::new(c), F32x4::new(d)]);
                for (out, column) in square.iter_mut().zip(columns) {
                    out[group..group + 4].copy_from_slice(&column.lanes());
                }
            }
        }
        done = squares.len() * 4;
    }
    for (col, out) in out.iter_mut().enumerate().skip(done) {
        *out = std::array::from_fn(|i| if first + i < matrix.rows { matrix.get(first + i, col) } else { 0.0 });
    }
}
