//! The matrix product, a tile of four rows by eight columns at a time.
//!
//! That tile's eight sums and its three operands fit the 16 vector registers of x86; larger ones spill.
//! The left side is read where it lies, since packing it gains little at best.
//! Every cell is summed in the order of the depth, whatever the blocking, so threads change no result.

use std::marker::PhantomData;
use std::ops::Range;

use super::matrix::{Matrix, View};
use super::packed::{PANEL, Packed};
use super::parallel;
use super::simd::{F32x4, unroll};

const TILE_ROWS: usize = 4;
/// Values of the left side in a block: 384 kB, which stays in the L2 cache while panels stream by.
const BLOCK_VALUES: usize = 96 * 1024;

/// Values of the right side past which it is unlikely to be in a cache.
const CACHED_VALUES: usize = 64 * 1024;
/// How many tiles each read a part of the next panel ahead of time.
const PREFETCHING_TILES: usize = 4;

type Tile = [[F32x4; 2]; TILE_ROWS];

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
    assert!(!matches!(start, Start::Existing));
    let rows = a.rows;
    let cols = b.cols;
    let mut data = Vec::with_capacity(rows.checked_mul(cols).expect("sizes are limited"));
    let out =
        Target { data: data.as_mut_ptr(), rows, cols, row_stride: cols, panel_stride: PANEL, borrow: PhantomData };
    multiply(a, b, start, out);
    // SAFETY: `multiply` wrote every cell, and read none.
    unsafe { data.set_len(rows * cols) };
    Matrix::new(rows, cols, data)
}

/// `out = start + a · b`
pub fn multiply(a: View, b: &Packed, start: Start, out: Target) {
    assert!(a.cols == b.depth && a.rows == out.rows && b.cols == out.cols);
    if a.transposed {
        return multiply(a.to_matrix().view(), b, start, out);
    }
    let tiles = a.rows.div_ceil(TILE_ROWS);
    let panels = b.cols.div_ceil(PANEL);
    let parts = parallel::parts_for(a.rows as u64 * b.depth as u64 * b.cols as u64);
    let mut row_blocks = a.data.len().div_ceil(BLOCK_VALUES).clamp(1, tiles.max(1));
    let mut column_blocks = 1;
    // Splitting the longer side keeps what every thread must read small.
    if a.rows >= b.cols {
        row_blocks = row_blocks.next_multiple_of(parts);
    } else {
        column_blocks = parts;
    }
    if row_blocks * column_blocks == 1 {
        return multiply_block(a, b, start, &out, 0..tiles, 0..panels);
    }
    parallel::for_each(row_blocks * column_blocks, &|block| {
        let its_tiles = even_share(tiles, block / column_blocks, row_blocks);
        let its_panels = even_share(panels, block % column_blocks, column_blocks);
        multiply_block(a, b, start, &out, its_tiles, its_panels);
    });
}

/// One of `parts` nearly equal parts of `0..count`.
fn even_share(count: usize, part: usize, parts: usize) -> Range<usize> {
    let start_of = |part: usize| (count as u64 * part as u64 / parts as u64) as usize;
    start_of(part)..start_of(part + 1)
}

/// Each panel of the right side meets all these rows while it is in the L1 cache.
fn multiply_block(a: View, b: &Packed, start: Start, out: &Target, tiles: Range<usize>, panels: Range<usize>) {
    let (panel_rows, _) = b.data.as_chunks::<PANEL>();
    for panel in panels {
        let width = PANEL.min(out.cols - panel * PANEL);
        let bias = match start {
            Start::Bias(values) => {
                let values = &values[panel * PANEL..][..width];
                // SAFETY: `values` has `width` values.
                unsafe { load(values.as_ptr(), width) }
            }
            _ => [F32x4::zero(); 2],
        };
        let (right, later) = panel_rows[panel * b.depth..].split_at(b.depth);
        let next_is_uncached = b.data.len() > CACHED_VALUES && !later.is_empty();
        let prefetching_tiles = if next_is_uncached { PREFETCHING_TILES } else { 0 };
        for (index, tile) in tiles.clone().enumerate() {
            // Rows past the end repeat the last one, and so write the same sums to the same cells.
            let row = |offset: usize| (tile * TILE_ROWS + offset).min(out.rows - 1);
            let rows = [row(0), row(1), row(2), row(3)];
            let cell = |row: usize| out.data.wrapping_add(row * out.row_stride + panel * out.panel_stride);
            let left_row = |row: usize| a.data.as_ptr().wrapping_add(row * a.cols);
            let left = [left_row(rows[0]), left_row(rows[1]), left_row(rows[2]), left_row(rows[3])];
            let mut sums = [bias; TILE_ROWS];
            // SAFETY: these rows and `width` columns lie within the target, whose size its constructor checked,
            // and no other call touches this tile. Each row of `a` has as many values as a panel has rows,
            // and `later` is empty or holds a whole panel.
            unsafe {
                if let Start::Existing = start {
                    unroll!(ROW in [0, 1, 2, 3] => sums[ROW] = load(cell(rows[ROW]), width));
                }
                if index < prefetching_tiles {
                    // Wasm has no prefetch, so four tiles each read a quarter of the next panel as they go. With few
                    // rows, the weights then come from memory at an even pace, and not all during the first tile.
                    let quarter = later.as_ptr().cast::<[u32; 2]>().add(index * b.depth);
                    let prefetch = |step: usize| _ = quarter.add(step).cast::<u32>().read_volatile();
                    multiply_tile(left, right, &mut sums, prefetch);
                } else {
                    multiply_tile(left, right, &mut sums, |_| {});
                }
                unroll!(ROW in [0, 1, 2, 3] => store(cell(rows[ROW]), width, sums[ROW]));
            }
        }
    }
}

/// # Safety
/// `from` must point at `width` values, which are at most eight.
#[inline(always)]
unsafe fn load(from: *const f32, width: usize) -> [F32x4; 2] {
    // SAFETY: as the caller promises; eight floats are two vectors.
    unsafe {
        if width == PANEL {
            return [from.cast::<F32x4>().read_unaligned(), from.add(4).cast::<F32x4>().read_unaligned()];
        }
        let mut values = [F32x4::zero(); 2];
        from.copy_to_nonoverlapping(values.as_mut_ptr().cast(), width);
        values
    }
}

/// # Safety
/// `to` must have room for `width` values, which are at most eight.
#[inline(always)]
unsafe fn store(to: *mut f32, width: usize, values: [F32x4; 2]) {
    // SAFETY: as the caller promises; eight floats are two vectors.
    unsafe {
        if width == PANEL {
            to.cast::<F32x4>().write_unaligned(values[0]);
            to.add(4).cast::<F32x4>().write_unaligned(values[1]);
        } else {
            let spilled = [values[0], values[1]];
            to.copy_from_nonoverlapping(spilled.as_ptr().cast(), width);
        }
    }
}

/// Adds `left · right` to `sums`, and calls `prefetch` at each step of the depth.
///
/// Do not unroll this: LLVM then gathers the loads of several steps, and V8 spills them, at half the speed.
///
/// # Safety
/// Each of `left` must point at `right.len()` values.
#[inline(always)]
unsafe fn multiply_tile(
    left: [*const f32; TILE_ROWS],
    right: &[[f32; PANEL]],
    sums: &mut Tile,
    prefetch: impl Fn(usize),
) {
    for (step, b) in right.iter().enumerate() {
        prefetch(step);
        // SAFETY: `b` has eight values.
        let [low, high] = unsafe { load(b.as_ptr(), PANEL) };
        unroll!(ROW in [0, 1, 2, 3] => {
            // SAFETY: as the caller promises.
            let a = F32x4::splat(unsafe { *left[ROW].add(step) });
            sums[ROW] = [a.mul_add(low, sums[ROW][0]), a.mul_add(high, sums[ROW][1])];
        });
    }
}
