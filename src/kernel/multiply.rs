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
use super::tile::{F32x8, SHORT, TALL, Tiles, cut_into_tiles, load, multiply_tile, store};

/// The depth is cut into slabs of at most this. A panel's share of one is 24 kB, which stays in the L1 cache.
const SLAB: usize = 768;
/// Values of the left side in a block's slab: 384 kB, which stays in the L2 cache while panels stream by.
const BLOCK_VALUES: usize = 96 * 1024;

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
    let panels = b.cols.div_ceil(PANEL);
    let parts = parallel::parts_for(a.rows as u64 * b.depth as u64 * b.cols as u64);
    let blocks = (a.rows * b.depth.min(SLAB)).div_ceil(BLOCK_VALUES).max(1);
    let block = |index: usize, blocks: usize| {
        let fours = even_share(a.rows.div_ceil(SHORT), index, blocks);
        let (short, tall) = cut_into_tiles(a, SHORT * fours.start..a.rows.min(SHORT * fours.end));
        Block { short, tall, right: b, start, out: &out }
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
    short: Tiles<SHORT>,
    tall: Tiles<TALL>,
    right: &'a Packed<'a>,
    start: Start<'a>,
    out: &'a Target<'a>,
}

/// Some steps of one panel. They meet every tile of a block while they are in the L1 cache.
struct Strip<'a> {
    panel: usize,
    steps: Range<usize>,
    /// The panel's columns that the product has.
    width: usize,
    /// What the sums start from, unless it is what the target holds.
    bias: Option<F32x8>,
    /// Eight values for each step. Of 16-bit weights, they are there once the first tile is done.
    values: *const f32,
    /// Those weights, until then, and the room for their values.
    halves: Option<(Half, &'a [u16], *mut F32x8)>,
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
                let mut strip = self.strip(panel, steps.clone(), start, &mut widened);
                self.multiply_tiles(&self.short, &mut strip);
                self.multiply_tiles(&self.tall, &mut strip);
            }
        }
    }

    #[inline(always)]
    fn strip<'s>(&'s self, panel: usize, steps: Range<usize>, start: Start, widened: &'s mut [F32x8]) -> Strip<'s> {
        let width = PANEL.min(self.out.cols - panel * PANEL);
        let bias = match start {
            // SAFETY: the slice has `width` values.
            Start::Bias(values) => Some(unsafe { load(values[panel * PANEL..][..width].as_ptr(), width) }),
            Start::Zero => Some([F32x4::zero(); 2]),
            Start::Existing => None,
        };
        let first = (panel * self.right.depth + steps.start) * PANEL;
        let range = first..first + steps.len() * PANEL;
        let (values, halves) = match &*self.right.data {
            Array::F32(all) => (all[range].as_ptr(), None),
            Array::Half(half, all) => {
                let room = widened[..steps.len()].as_mut_ptr();
                (room.cast_const().cast(), Some((*half, &all[range], room)))
            }
        };
        Strip { panel, steps, width, bias, values, halves }
    }

    #[inline(never)]
    fn multiply_tiles<const ROWS: usize>(&self, tiles: &Tiles<ROWS>, strip: &mut Strip) {
        let &Target { data, row_stride, panel_stride, .. } = self.out;
        let panel_start = data.wrapping_add(strip.panel * panel_stride);
        let last_row = tiles.rows.end.saturating_sub(1);
        let width = strip.width;
        for tile in 0..tiles.rows.len().div_ceil(ROWS) {
            let left = &tiles.columns[tile * self.right.depth + strip.steps.start..][..strip.steps.len()];
            // Rows past the end repeat the last one, and so write the same sums to the same cells.
            let first_row = tiles.rows.start + tile * ROWS;
            let cell = |offset: usize| panel_start.wrapping_add((first_row + offset).min(last_row) * row_stride);
            let mut sums = [[F32x4::zero(); 2]; ROWS];
            // SAFETY: these rows and `width` columns lie within the target, whose size its constructor checked,
            // and no other call touches this tile. `left` has a column for each of the strip's steps.
            unsafe {
                unroll!(ROW in [0, 1, 2, 3, 4, 5] => if let Some(sum) = sums.get_mut(ROW) {
                    *sum = match strip.bias {
                        Some(bias) => bias,
                        None => load(cell(ROW), width),
                    };
                });
                strip.multiply(left, &mut sums);
                unroll!(ROW in [0, 1, 2, 3, 4, 5] => if let Some(&sum) = sums.get(ROW) {
                    store(cell(ROW), width, sum);
                });
            }
        }
    }
}

impl Strip<'_> {
    /// # Safety
    /// `left` must have a column for each step, and the first tile must be a short one.
    #[inline(always)]
    unsafe fn multiply<const ROWS: usize>(&mut self, left: &[[f32; ROWS]], sums: &mut [F32x8; ROWS]) {
        let mut values = self.values;
        // SAFETY: each closure is called once for each step, for which the strip has values.
        unsafe {
            let next_row = || {
                let row = load(values, PANEL);
                values = values.add(PANEL);
                row
            };
            if ROWS == SHORT
                && let Some((half, bits, room)) = self.halves.take()
            {
                match half {
                    Half::Bf16 => multiply_and_widen(left, sums, Half::Bf16, bits.as_ptr(), room),
                    Half::F16 => multiply_and_widen(left, sums, Half::F16, bits.as_ptr(), room),
                    Half::ScaledF16 => multiply_and_widen(left, sums, Half::ScaledF16, bits.as_ptr(), room),
                }
            } else {
                multiply_tile(left, sums, next_row);
            }
        }
    }
}

/// The first tile to meet 16-bit weights turns them into f32 as it goes, and leaves those for the other tiles.
///
/// # Safety
/// `bits` must have eight values for each column of `left`, and `room` must have room for them.
#[inline(always)]
unsafe fn multiply_and_widen<const ROWS: usize>(
    left: &[[f32; ROWS]],
    sums: &mut [F32x8; ROWS],
    half: Half,
    mut bits: *const u16,
    mut room: *mut F32x8,
) {
    multiply_tile(
        left,
        sums,
        // SAFETY: as the caller promises.
        #[inline(always)]
        || unsafe {
            let [low, high] = bits.cast::<[[u16; 4]; 2]>().read();
            let row = [half.widen(low), half.widen(high)];
            room.write(row);
            bits = bits.add(PANEL);
            room = room.add(1);
            row
        },
    );
}
