//! The layout in which the matrix kernel reads its right side.

use std::borrow::Cow;

use super::array::Array;
use super::matrix::{View, transpose};
use super::parallel;

/// Columns in a panel, and so in a tile of the product.
pub(super) const PANEL: usize = 8;
/// What moving one value costs, in multiply-adds.
const COPY_COST: u64 = 6;

/// The right-hand side of a product: `depth` × `cols`, cut into panels of eight columns.
///
/// Each panel is stored row by row, and the last one is topped up with zeros.
#[derive(Debug, Clone)]
pub struct Packed<'a> {
    pub depth: usize,
    pub cols: usize,
    pub(super) data: Cow<'a, Array>,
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
    pub fn borrow(data: &'a Array, depth: usize, cols: usize) -> Self {
        assert_eq!(data.len(), Self::len(depth, cols));
        Self { depth, cols, data: Cow::Borrowed(data) }
    }

    pub fn new(matrix: View) -> Self {
        let depth = matrix.rows;
        let cols = matrix.cols;
        Self::from_panels(depth, cols, &|first, panel| {
            let width = PANEL.min(cols - first);
            if matrix.transposed {
                return transpose(&matrix.data[first * depth..], depth, panel, PANEL, width, depth);
            }
            let (panel_rows, _) = panel.as_chunks_mut::<PANEL>();
            for (row, out) in panel_rows.iter_mut().enumerate() {
                let values = &matrix.data[row * cols + first..][..width];
                // A copy of a known size is two instructions, and any other is a call out of wasm.
                match values.first_chunk() {
                    Some(whole) => *out = *whole,
                    None => out[..width].copy_from_slice(values),
                }
            }
        })
    }

    pub fn transpose(&self) -> Packed<'static> {
        let depth = self.cols;
        let cols = self.depth;
        let values = self.data.all();
        // Each square of eight by eight is transposed, and changes places with its mirror image.
        Self::from_panels(depth, cols, &|first, panel| {
            for (old_panel, square) in panel.chunks_mut(PANEL * PANEL).enumerate() {
                let old = &values[(old_panel * self.depth + first) * PANEL..];
                let old_rows = PANEL.min(cols - first);
                let old_cols = square.len() / PANEL;
                transpose(old, PANEL, square, PANEL, old_rows, old_cols);
            }
        })
    }

    /// Calls `fill` with each panel's first column and its zeros.
    fn from_panels(depth: usize, cols: usize, fill: &(dyn Fn(usize, &mut [f32]) + Sync)) -> Packed<'static> {
        let panels = cols.div_ceil(PANEL);
        let data = parallel::rows(panels, depth * PANEL, COPY_COST, &|panel, out| fill(panel * PANEL, out));
        Packed { depth, cols, data: Cow::Owned(Array::F32(data)) }
    }

    /// Copies whole columns, which lie one after another in `columns`, into packed `data` from column `first` on.
    pub fn write_columns(data: &mut [f32], depth: usize, mut first: usize, mut columns: &[f32]) {
        while !columns.is_empty() {
            let room_in_panel = PANEL - first % PANEL;
            let count = room_in_panel.min(columns.len() / depth);
            assert!(count > 0, "only whole columns");
            transpose(columns, depth, &mut data[Self::index(depth, 0, first)..], PANEL, count, depth);
            first += count;
            columns = &columns[count * depth..];
        }
    }
}
