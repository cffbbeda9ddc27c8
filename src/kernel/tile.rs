//! The innermost loop of the matrix product: four rows by eight columns, summed in registers.
//!
//! That tile's eight sums and its operands fit the 16 vector registers of x86; larger ones spill.

use std::ops::Range;

use super::matrix::View;
use super::packed::PANEL;
use super::simd::{F32x4, unroll};

pub const TILE_ROWS: usize = 4;

/// Eight values side by side.
pub type Eight = [F32x4; 2];
pub type Sums = [Eight; TILE_ROWS];
/// One column of a tile's rows of the left side.
pub type Column = [f32; TILE_ROWS];

/// Adds `left · right` to `sums`. `right` gives the right side's row for each step of the depth.
///
/// Do not unroll this: LLVM then gathers the loads of several steps, and V8 spills them, at half the speed.
#[inline(always)]
pub fn multiply_tile(left: &[Column], sums: &mut Sums, mut right: impl FnMut(usize) -> Eight) {
    for (step, column) in left.iter().enumerate() {
        let [low, high] = right(step);
        unroll!(ROW in [0, 1, 2, 3] => {
            let value = F32x4::splat(column[ROW]);
            sums[ROW] = [value.mul_add(low, sums[ROW][0]), value.mul_add(high, sums[ROW][1])];
        });
    }
}

/// The rows of some tiles, each tile column by column. The loop above then follows one address in place of four.
///
/// Rows past the end repeat the last one.
pub fn pack_left(matrix: View, tiles: Range<usize>) -> Vec<Column> {
    let mut packed = Vec::with_capacity(tiles.len() * matrix.cols);
    for tile in tiles {
        let first = tile * TILE_ROWS;
        let row = |offset: usize| (first + offset).min(matrix.rows - 1);
        let rows = [row(0), row(1), row(2), row(3)];
        let mut done = 0;
        if !matrix.transposed {
            done = pack_squares(matrix, rows, &mut packed);
        } else if first + TILE_ROWS <= matrix.rows {
            let column = |values: &[f32]| *values[first..].first_chunk().expect("the tile is whole");
            packed.extend(matrix.data.chunks_exact(matrix.rows).map(column));
            done = matrix.cols;
        }
        for col in done..matrix.cols {
            let cell = |offset: usize| matrix.get(rows[offset], col);
            packed.push([cell(0), cell(1), cell(2), cell(3)]);
        }
    }
    packed
}

/// Packs four columns at a time, by transposing them in registers. Returns how many columns that covers.
#[inline(always)]
fn pack_squares(matrix: View, rows: [usize; TILE_ROWS], packed: &mut Vec<Column>) -> usize {
    let fours = |offset: usize| matrix.data[rows[offset] * matrix.cols..][..matrix.cols].as_chunks::<4>().0;
    let [a, b, c, d] = [fours(0), fours(1), fours(2), fours(3)];
    let count = 4 * a.len();
    let (room, _) = packed.spare_capacity_mut()[..count].as_chunks_mut::<4>();
    for (index, room) in room.iter_mut().enumerate() {
        let square = [F32x4::new(a[index]), F32x4::new(b[index]), F32x4::new(c[index]), F32x4::new(d[index])];
        let columns = F32x4::transpose(square);
        unroll!(COLUMN in [0, 1, 2, 3] => room[COLUMN].write(columns[COLUMN].lanes()));
    }
    // SAFETY: the loop wrote `count` columns after the last.
    unsafe { packed.set_len(packed.len() + count) };
    count
}

/// # Safety
/// `from` must point at `width` values, which are at most eight.
#[inline(always)]
pub unsafe fn load(from: *const f32, width: usize) -> Eight {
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
pub unsafe fn store(to: *mut f32, width: usize, values: Eight) {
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
