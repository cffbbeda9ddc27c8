//! Products with some rows of a matrix, which a list names. Sparse attention is made of these.

use super::matrix::Matrix;
use super::simd::{F32x4, unroll};

/// Replaces `dots` by the dot of `vector` with each listed row.
pub fn dot_with_listed(vector: &[f32], matrix: &Matrix, listed: &[usize], dots: &mut Vec<f32>) {
    let (whole, rest) = vector.as_chunks();
    dots.clear();
    for group in listed.chunks(4) {
        // A short group repeats its last row.
        let row = |lane: usize| matrix.row(group[lane.min(group.len() - 1)]);
        let rows = [row(0), row(1), row(2), row(3)];
        let mut sums = [F32x4::zero(); 4];
        for (index, &four) in whole.iter().enumerate() {
            unroll!(LANE in [0, 1, 2, 3] => {
                sums[LANE] = F32x4::new(four).mul_add(F32x4::new(rows[LANE].as_chunks().0[index]), sums[LANE]);
            });
        }
        let [a, b, c, d] = F32x4::transpose(sums);
        let mut totals = (a + b) + (c + d);
        for (col, &value) in (4 * whole.len()..).zip(rest) {
            totals = F32x4::splat(value).mul_add(F32x4::new(rows.map(|row| row[col])), totals);
        }
        dots.extend(totals.lanes());
    }
    dots.truncate(listed.len());
}

/// Adds to `sum` each listed row times its weight. Eight columns at a time are summed in registers.
pub fn add_listed(sum: &mut [f32], weights: &[f32], matrix: &Matrix, listed: &[usize]) {
    let (eights, rest) = sum.as_chunks_mut::<8>();
    for (index, eight) in eights.iter_mut().enumerate() {
        let halves = eight.as_chunks_mut().0;
        let (mut low, mut high) = (F32x4::new(halves[0]), F32x4::new(halves[1]));
        for (&weight, &row) in weights.iter().zip(listed) {
            let values = matrix.data[row * matrix.cols + 8 * index..][..8].as_chunks().0;
            low = F32x4::new(values[0]).mul_add(F32x4::splat(weight), low);
            high = F32x4::new(values[1]).mul_add(F32x4::splat(weight), high);
        }
        halves.copy_from_slice(&[low.lanes(), high.lanes()]);
    }
    for (col, sum) in (8 * eights.len()..).zip(rest) {
        *sum += weights.iter().zip(listed).map(|(weight, &row)| weight * matrix.row(row)[col]).sum::<f32>();
    }
}
