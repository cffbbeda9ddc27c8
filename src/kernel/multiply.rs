//! The matrix product, a tile of four rows by eight columns at a time.
//!
//! That tile's eight sums and its three operands fit the 16 vector registers of x86; larger ones spill.
//! Every cell is summed in the order of the depth, whatever the blocking, so threads change no result.

use std::cell::RefCell;
use std::marker::PhantomData;
use std::ops::Range;

use super::matrix::{Matrix, View};
use super::packed::{PANEL, Packed, interleave};
use super::parallel;
use super::simd::F32x4;

const TILE_ROWS: usize = 4;
/// Values of the left side that are packed at once: 192 kB, which stays in any L2 cache while panels stream by.
const BLOCK: usize = 48 * 1024;

type Tile = [[f32; PANEL]; TILE_ROWS];

/// What each sum starts from.
#[derive(Clone, Copy)]
pub enum Start<'a> {
    Zero,
    /// One value for each column.
    Bias(&'a [f32]),
    /// What the target holds, so that the product is added to it.
    Existing,
}

/// Where a product goes.
pub struct Target<'a> {
    data: *mut f32,
    rows: usize,
    cols: usize,
    row_stride: usize,
    panel_stride: usize,
    borrow: PhantomData<&'a mut [f32]>,
}

// SAFETY: threads that share a target write different tiles of it.
unsafe impl Sync for Target<'_> {}

impl<'a> Target<'a> {
    /// A matrix stored row by row.
    pub fn rows(data: &'a mut [f32], rows: usize, cols: usize) -> Self {
        assert!(data.len() >= rows * cols);
        Self { data: data.as_mut_ptr(), rows, cols, row_stride: cols, panel_stride: PANEL, borrow: PhantomData }
    }

    /// A matrix in the layout of [`Packed`], as the gradient of packed weights is.
    pub fn packed(data: &'a mut [f32], rows: usize, cols: usize) -> Self {
        assert_eq!(data.len(), Packed::len(rows, cols));
        Self { row_stride: PANEL, panel_stride: rows * PANEL, ..Self::rows(data, rows, cols) }
    }
}

/// `a · b` as a new matrix.
pub fn product(a: View, b: &Packed, start: Start) -> Matrix {
    let mut out = Matrix::zeros(a.rows, b.cols);
    multiply(a, b, start, Target::rows(&mut out.data, a.rows, b.cols));
    out
}

/// `out = start + a · b`
pub fn multiply(a: View, b: &Packed, start: Start, out: Target) {
    assert!(a.cols == b.depth && a.rows == out.rows && b.cols == out.cols);
    let (tiles, panels) = (a.rows.div_ceil(TILE_ROWS), b.cols.div_ceil(PANEL));
    let parts = parallel::threads_for(a.rows as u64 * b.depth as u64 * b.cols as u64);
    let share = |count: usize, part: usize| count * part / parts..count * (part + 1) / parts;
    // Splitting the longer side keeps what both threads must read small.
    parallel::for_each(parts, &|part| match a.rows >= b.cols {
        true => multiply_part(a, b, start, &out, share(tiles, part), 0..panels),
        false => multiply_part(a, b, start, &out, 0..tiles, share(panels, part)),
    });
}

thread_local! {
    static LEFT: RefCell<Vec<[f32; TILE_ROWS]>> = const { RefCell::new(Vec::new()) };
}

fn multiply_part(a: View, b: &Packed, start: Start, out: &Target, tiles: Range<usize>, panels: Range<usize>) {
    let depth = b.depth;
    let right = b.data.as_chunks::<PANEL>().0;
    let blocks = (tiles.len() * depth * TILE_ROWS).div_ceil(BLOCK).max(1);
    let tiles_per_block = tiles.len().div_ceil(blocks).max(1);
    LEFT.with_borrow_mut(|left| {
        if left.len() < tiles_per_block * depth {
            left.resize(tiles_per_block * depth, [0.0; TILE_ROWS]);
        }
        for first in tiles.clone().step_by(tiles_per_block) {
            let count = tiles_per_block.min(tiles.end - first);
            for tile in 0..count {
                interleave(a, (first + tile) * TILE_ROWS, &mut left[tile * depth..][..depth]);
            }
            for panel in panels.clone() {
                multiply_panel(left, &right[panel * depth..][..depth], start, out, first..first + count, panel);
            }
        }
    });
}

/// One panel of the right side against a block of packed rows.
fn multiply_panel(
    left: &[[f32; TILE_ROWS]],
    right: &[[f32; PANEL]],
    start: Start,
    out: &Target,
    tiles: Range<usize>,
    panel: usize,
) {
    let width = PANEL.min(out.cols - panel * PANEL);
    let mut bias = [0.0; PANEL];
    if let Start::Bias(values) = start {
        bias.iter_mut().zip(&values[panel * PANEL..]).for_each(|(bias, &value)| *bias = value);
    }
    for (index, tile) in tiles.enumerate() {
        let left = &left[index * right.len()..][..right.len()];
        let height = TILE_ROWS.min(out.rows - tile * TILE_ROWS);
        let cell =
            |row: usize| out.data.wrapping_add((tile * TILE_ROWS + row) * out.row_stride + panel * out.panel_stride);
        let mut sums = [bias; TILE_ROWS];
        // SAFETY: the `height` × `width` cells of this tile lie within the target, whose size its
        // constructor checked, and no other call touches this tile.
        unsafe {
            if height == TILE_ROWS && width == PANEL {
                if let Start::Existing = start {
                    sums = std::array::from_fn(|row| cell(row).cast::<[f32; PANEL]>().read());
                }
                for (row, sums) in multiply_tile(left, right, sums).into_iter().enumerate() {
                    cell(row).cast::<[f32; PANEL]>().write(sums);
                }
            } else {
                if let Start::Existing = start {
                    (0..height).for_each(|row| cell(row).copy_to_nonoverlapping(sums[row].as_mut_ptr(), width));
                }
                let sums = multiply_tile(left, right, sums);
                (0..height).for_each(|row| cell(row).copy_from_nonoverlapping(sums[row].as_ptr(), width));
            }
        }
    }
}

#[inline(always)]
fn multiply_tile(left: &[[f32; TILE_ROWS]], right: &[[f32; PANEL]], start: Tile) -> Tile {
    // SAFETY: eight floats are two vectors of four, and every bit pattern is valid in each.
    let mut sums: [[F32x4; 2]; TILE_ROWS] = unsafe { std::mem::transmute(start) };
    for (a, b) in left.iter().zip(right) {
        let (low, high) = (F32x4::new([b[0], b[1], b[2], b[3]]), F32x4::new([b[4], b[5], b[6], b[7]]));
        for (sums, &a) in sums.iter_mut().zip(a) {
            let a = F32x4::splat(a);
            *sums = [a.mul_add(low, sums[0]), a.mul_add(high, sums[1])];
        }
    }
    // SAFETY: as above.
    unsafe { std::mem::transmute(sums) }
}
