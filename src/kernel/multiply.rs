//! The matrix product, cut into blocks that stay in the caches and that threads can share.
//!
//! Every cell is summed in the order of the depth, whatever the blocking, so threads change no result.

use std::marker::PhantomData;
use std::ops::Range;

use super::array::{Array, Half};
use super::matrix::{Matrix, View};
use super::packed::{PANEL, Packed};
use super::parallel;
use super::simd::{F32x4, unroll};
use super::tile::{Column, Eight, Sums, TILE_ROWS, load, multiply_tile, pack_left, store};

/// The depth is cut into slabs of at most this. A panel's share of one is 24 kB, which stays in the L1 cache.
const SLAB: usize = 768;
/// Values of the left side in a block's slab: 384 kB, which stays in the L2 cache while panels stream by.
const BLOCK_VALUES: usize = 96 * 1024;
/// Values of the right side past which it is unlikely to be in a cache.
const CACHED_VALUES: usize = 64 * 1024;
/// A tile that reads ahead touches one word in this many bytes at each step.
const PREFETCH_STRIDE: usize = 8;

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
    let tiles = a.rows.div_ceil(TILE_ROWS);
    let panels = b.cols.div_ceil(PANEL);
    let parts = parallel::parts_for(a.rows as u64 * b.depth as u64 * b.cols as u64);
    let blocks = (a.rows * b.depth.min(SLAB)).div_ceil(BLOCK_VALUES).max(1);
    let block = |index: usize, blocks: usize| {
        let tiles = even_share(tiles, index, blocks);
        Block { left: pack_left(a, tiles.clone()), tiles, right: b, start, out: &out }
    };
    if parts == 1 {
        return (0..blocks).for_each(|index| block(index, blocks).multiply(0..panels));
    }
    // Splitting the longer side keeps what every thread must read small.
    if a.rows >= b.cols {
        let blocks = blocks.next_multiple_of(parts);
        return parallel::for_each(blocks, &|index| block(index, blocks).multiply(0..panels));
    }
    for index in 0..blocks {
        let block = block(index, blocks);
        parallel::for_each(parts, &|part| block.multiply(even_share(panels, part, parts)));
    }
}

/// One of `parts` nearly equal parts of `0..count`.
fn even_share(count: usize, part: usize, parts: usize) -> Range<usize> {
    let start_of = |part: usize| (count as u64 * part as u64 / parts as u64) as usize;
    start_of(part)..start_of(part + 1)
}

/// Some rows of a product.
struct Block<'a> {
    tiles: Range<usize>,
    /// Those tiles of the left side, packed.
    left: Vec<Column>,
    right: &'a Packed<'a>,
    start: Start<'a>,
    out: &'a Target<'a>,
}

impl Block<'_> {
    fn multiply(&self, panels: Range<usize>) {
        let depth = self.right.depth;
        let slabs = depth.div_ceil(SLAB).max(1);
        let mut widened = Vec::new();
        if let Array::Half(..) = *self.right.data {
            widened.resize(depth.div_ceil(slabs), [F32x4::zero(); 2]);
        }
        for slab in 0..slabs {
            let steps = even_share(depth, slab, slabs);
            let start = if slab == 0 { self.start } else { Start::Existing };
            for panel in panels.clone() {
                self.multiply_panel(panel, steps.clone(), start, &mut widened);
            }
        }
    }

    /// Some steps of one panel meet every tile, while they are in the L1 cache.
    #[inline(always)]
    fn multiply_panel(&self, panel: usize, steps: Range<usize>, start: Start, widened: &mut [Eight]) {
        let Self { right, out, .. } = self;
        let width = PANEL.min(out.cols - panel * PANEL);
        let bias = match start {
            Start::Bias(values) => {
                let values = &values[panel * PANEL..][..width];
                // SAFETY: `values` has `width` values.
                unsafe { load(values.as_ptr(), width) }
            }
            _ => [F32x4::zero(); 2],
        };
        let count = steps.len();
        let first_value = (panel * right.depth + steps.start) * PANEL;
        let values = first_value..first_value + count * PANEL;
        let mut upcoming = self.in_next_panel(values.clone());
        let (mut stored, mut halves) = match &*right.data {
            Array::F32(all) => (all[values].as_ptr(), None),
            Array::Half(half, all) => (std::ptr::null(), Some((*half, &all[values]))),
        };

        for (index, tile) in self.tiles.clone().enumerate() {
            let left = &self.left[index * right.depth + steps.start..][..count];
            // Rows past the end repeat the last one, and so write the same sums to the same cells.
            let row = |offset: usize| (tile * TILE_ROWS + offset).min(out.rows - 1);
            let cell = |offset: usize| out.data.wrapping_add(row(offset) * out.row_stride + panel * out.panel_stride);
            let mut sums = [bias; TILE_ROWS];
            // SAFETY: these rows and `width` columns lie within the target, whose size its constructor checked,
            // and no other call touches this tile. `stored` has eight values for each step, as `halves` had.
            unsafe {
                if let Start::Existing = start {
                    unroll!(ROW in [0, 1, 2, 3] => sums[ROW] = load(cell(ROW), width));
                }
                let stored_row = move |step: usize| load(stored.add(step * PANEL), PANEL);
                if let Some((half, bits)) = halves.take() {
                    match half {
                        Half::Bf16 => multiply_and_widen(left, &mut sums, bits, Half::Bf16, widened),
                        Half::F16 => multiply_and_widen(left, &mut sums, bits, Half::F16, widened),
                    }
                    stored = widened.as_ptr().cast();
                } else if let Some((ahead, later)) = upcoming.split_at_checked(count * PREFETCH_STRIDE) {
                    // Wasm has no prefetch, so the first tiles each read a part of the next panel as they go. With
                    // few rows, the weights then come from memory at an even pace, and not all during one tile.
                    upcoming = later;
                    multiply_tile(left, &mut sums, |step| {
                        ahead.as_ptr().add(step * PREFETCH_STRIDE).read_volatile();
                        stored_row(step)
                    });
                } else {
                    multiply_tile(left, &mut sums, stored_row);
                }
                unroll!(ROW in [0, 1, 2, 3] => store(cell(ROW), width, sums[ROW]));
            }
        }
    }

    /// The bytes that the next panel has in the place of these values. None if they are likely to be in a cache.
    fn in_next_panel(&self, values: Range<usize>) -> &[u8] {
        let panel_len = self.right.depth * PANEL;
        let next = values.start + panel_len..values.end + panel_len;
        let len = self.right.data.len();
        if len <= CACHED_VALUES || next.end > len {
            return &[];
        }
        // SAFETY: the bytes of numbers are initialised.
        unsafe {
            match &*self.right.data {
                Array::F32(all) => all[next].align_to().1,
                Array::Half(_, all) => all[next].align_to().1,
            }
        }
    }
}

/// The first tile to meet 16-bit weights turns them into f32 as it goes, and leaves those for the other tiles.
#[inline(always)]
fn multiply_and_widen(left: &[Column], sums: &mut Sums, bits: &[u16], half: Half, widened: &mut [Eight]) {
    let (fours, _) = bits.as_chunks();
    let (rows, _) = fours.as_chunks();
    let rows = &rows[..left.len()];
    let widened = &mut widened[..left.len()];
    multiply_tile(
        left,
        sums,
        #[inline(always)]
        |step| {
            let [low, high] = rows[step];
            let row = [half.widen(low), half.widen(high)];
            widened[step] = row;
            row
        },
    );
}
