//! The innermost loop of the matrix product: a few rows by eight columns, summed in registers.

use std::mem::MaybeUninit;
use std::ops::Range;

use super::matrix::View;
use super::packed::PANEL;
use super::simd::{F32x4, unroll};

/// A short tile leaves registers over, for widening 16-bit weights.
pub const SHORT: usize = 4;
/// A tall tile's twelve sums and three operands fill the vector registers that x86 has for wasm.
pub const TALL: usize = 6;
/// Without a fused multiply-add, the product needs one register more.
const TALL_TILES_FIT: bool = cfg!(any(not(target_arch = "wasm32"), target_feature = "relaxed-simd"));

/// Eight values side by side.
pub type F32x8 = [F32x4; 2];

/// Adds `left · right` to `sums`. `left` is a tile's rows column by column, and `next_row` gives the right side's rows.
///
/// Do not unroll this: LLVM then gathers the loads of several steps, and V8 spills them, at half the speed.
#[inline(always)]
pub fn multiply_tile<const ROWS: usize>(
    left: &[[f32; ROWS]],
    sums: &mut [F32x8; ROWS],
    mut next_row: impl FnMut() -> F32x8,
) {
    for column in left {
        let [low, high] = next_row();
        unroll!(ROW in [0, 1, 2, 3, 4, 5] => if let (Some(&value), Some(sum)) = (column.get(ROW), sums.get_mut(ROW)) {
            let value = F32x4::splat(value);
            *sum = [value.mul_add(low, sum[0]), value.mul_add(high, sum[1])];
        });
    }
}

/// Tiles of the left side, each stored column by column, so that the loop above follows one address.
///
/// Rows past the last repeat it.
pub struct Tiles<const ROWS: usize> {
    pub rows: Range<usize>,
    pub columns: Vec<[f32; ROWS]>,
}

/// Cuts some rows into short tiles, of which there is at least one, and then tall ones, with the least left empty.
pub fn cut_into_tiles(matrix: View, rows: Range<usize>) -> (Tiles<SHORT>, Tiles<TALL>) {
    let mut split = rows.end.min(rows.start + SHORT);
    let fills_tall_tiles = |split: usize| (rows.end - split).next_multiple_of(2).is_multiple_of(TALL);
    while split < rows.end && !(TALL_TILES_FIT && fills_tall_tiles(split)) {
        split = rows.end.min(split + SHORT);
    }
    (Tiles::pack(matrix, rows.start..split), Tiles::pack(matrix, split..rows.end))
}

impl<const ROWS: usize> Tiles<ROWS> {
    fn pack(matrix: View, rows: Range<usize>) -> Self {
        let tiles = rows.len().div_ceil(ROWS);
        let mut columns = Vec::with_capacity(tiles * matrix.cols);
        for tile in 0..tiles {
            let first = rows.start + tile * ROWS;
            let room = &mut columns.spare_capacity_mut()[tile * matrix.cols..][..matrix.cols];
            pack_tile(matrix, first..rows.end.min(first + ROWS), room);
        }
        // SAFETY: `pack_tile` wrote every column of each tile.
        unsafe { columns.set_len(tiles * matrix.cols) };
        Self { rows, columns }
    }
}

#[inline(always)]
fn pack_tile<const ROWS: usize>(matrix: View, rows: Range<usize>, room: &mut [MaybeUninit<[f32; ROWS]>]) {
    let mut done = 0;
    if !matrix.transposed {
        // In a tall tile these two bands of four rows overlap.
        done = pack_four_rows(matrix, &rows, 0, room);
        if ROWS > 4 {
            pack_four_rows(matrix, &rows, ROWS - 4, room);
        }
    } else if rows.len() == ROWS {
        for (col, room) in room.iter_mut().enumerate() {
            room.write(*matrix.data[col * matrix.rows + rows.start..].first_chunk().expect("the tile is whole"));
        }
        done = matrix.cols;
    }
    for (col, room) in room.iter_mut().enumerate().skip(done) {
        let column = room.write([0.0; ROWS]);
        for (offset, cell) in column.iter_mut().enumerate() {
            *cell = matrix.get((rows.start + offset).min(rows.end - 1), col);
        }
    }
}

/// Packs a tile's rows from `offset` on, by transposing squares in registers. Returns how many columns that covers.
#[inline(always)]
fn pack_four_rows<const ROWS: usize>(
    matrix: View,
    rows: &Range<usize>,
    offset: usize,
    room: &mut [MaybeUninit<[f32; ROWS]>],
) -> usize {
    assert!(offset + 4 <= ROWS);
    let (squares, _) = room.as_chunks_mut::<4>();
    let count = squares.len();
    let fours_of = |index: usize| {
        let row = (rows.start + offset + index).min(rows.end - 1);
        &matrix.data[row * matrix.cols..].as_chunks::<4>().0[..count]
    };
    let [a, b, c, d] = [fours_of(0), fours_of(1), fours_of(2), fours_of(3)];
    for index in 0..count {
        let square = [F32x4::new(a[index]), F32x4::new(b[index]), F32x4::new(c[index]), F32x4::new(d[index])];
        let columns = F32x4::transpose(square);
        unroll!(COLUMN in [0, 1, 2, 3] => {
            let column = squares[index][COLUMN].as_mut_ptr().cast::<f32>();
            // SAFETY: a column has four values from `offset` on.
            unsafe { column.add(offset).cast::<F32x4>().write_unaligned(columns[COLUMN]) };
        });
    }
    4 * count
}

/// # Safety
/// `from` must point at `width` values, which are at most eight.
#[inline(always)]
pub unsafe fn load(from: *const f32, width: usize) -> F32x8 {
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
pub unsafe fn store(to: *mut f32, width: usize, values: F32x8) {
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
