//! Arithmetic on one row.

use std::f32::consts::LOG2_E;

use super::math::{exp2, larger, ln, smaller};
use super::simd::{F32x4, combine, unroll, update, visit, visit_pairs};

#[inline(always)]
pub fn dot(a: &[f32], b: &[f32]) -> f32 {
    let (a_whole, a_rest) = a.as_chunks();
    let (b_whole, b_rest) = b.as_chunks();
    let mut sums = F32x4::zero();
    for (&a, &b) in a_whole.iter().zip(b_whole) {
        sums = F32x4::new(a).mul_add(F32x4::new(b), sums);
    }
    let mut sum = sums.sum();
    for (a, b) in a_rest.iter().zip(b_rest) {
        sum += a * b;
    }
    sum
}

/// One sum must wait for its last step, and so many sums keep the processor busy.
pub const ROWS_AT_ONCE: usize = 6;

/// The [`dot`] of a vector with each of a few rows that follow one another. Rows past the last repeat it.
pub fn dot_with_each(vector: &[f32], rows: &[f32]) -> [f32; ROWS_AT_ONCE] {
    let width = vector.len();
    let last_start = rows.len() - width;
    let rows: [&[f32]; ROWS_AT_ONCE] = std::array::from_fn(|row| &rows[(row * width).min(last_start)..][..width]);
    let (whole, rest) = vector.as_chunks();
    let whole_rows = rows.map(|row| &row.as_chunks().0[..whole.len()]);
    let mut sums = [F32x4::zero(); ROWS_AT_ONCE];
    for (index, &four) in whole.iter().enumerate() {
        unroll!(ROW in [0, 1, 2, 3, 4, 5] => {
            sums[ROW] = F32x4::new(four).mul_add(F32x4::new(whole_rows[ROW][index]), sums[ROW]);
        });
    }
    let with_rest = |row: usize| {
        let pairs = rest.iter().zip(&rows[row][4 * whole.len()..]);
        pairs.fold(sums[row].sum(), |sum, (a, b)| sum + a * b)
    };
    std::array::from_fn(with_rest)
}

/// The largest |a − b| of two finite rows. The shorter one goes on with zeros.
pub fn largest_gap(a: &[f32], b: &[f32]) -> f32 {
    let mut largest = F32x4::zero();
    visit_pairs(
        a,
        b,
        #[inline(always)]
        |a, b| largest = largest.max((a - b).abs()),
    );
    largest.largest()
}

/// Σ gap² / size, with size the larger of |a| and |b|, and gap what |a − b| has beyond `relative` · size + `absolute`.
///
/// The shorter row goes on with zeros. A cell that is NaN in both rows is left out, and any other NaN stays.
pub fn squared_gaps(a: &[f32], b: &[f32], relative: f32, absolute: f32) -> f32 {
    /// Products of smaller numbers would be subnormal, which is slow.
    const LEAST_SIZE: f32 = 1e-20;
    let mut sum = F32x4::zero();
    visit_pairs(
        a,
        b,
        #[inline(always)]
        |a, b| {
            let size = a.abs().max(b.abs()).max(F32x4::splat(LEAST_SIZE));
            let allowed = size.mul_add(F32x4::splat(relative), F32x4::splat(absolute));
            let gap = ((a - b).abs() - allowed).max(F32x4::zero());
            let has_number = a.equal(a).or(b.equal(b));
            sum = sum + (gap / size * gap).and(has_number);
        },
    );
    sum.sum()
}

pub fn all_finite(values: &[f32]) -> bool {
    // A fold has no early exit, so it vectorises.
    values.iter().fold(true, |finite, value| finite & value.is_finite())
}

/// `sum += factor * values`
#[inline]
pub fn add_scaled(sum: &mut [f32], factor: f32, values: &[f32]) {
    combine(
        sum,
        values,
        #[inline(always)]
        |sum, value| value.mul_add(F32x4::splat(factor), sum),
    );
}

/// `values[i] *= factors[i]`
pub fn multiply_each(values: &mut [f32], factors: &[f32]) {
    combine(
        values,
        factors,
        #[inline(always)]
        |value, factor| value * factor,
    );
}

/// Turns scores into softmax(`scale` · scores). A row that is −∞ throughout becomes zeros.
pub fn softmax(row: &mut [f32], scale: f32) {
    let mut largest = F32x4::splat(f32::NEG_INFINITY);
    visit(
        row,
        f32::NEG_INFINITY,
        #[inline(always)]
        |scores| largest = largest.max(scores),
    );
    let largest = largest.largest();
    if largest == f32::NEG_INFINITY {
        let has_nan = row.iter().any(|score| score.is_nan());
        row.fill(if has_nan { f32::NAN } else { 0.0 });
        return;
    }
    let mut sum = F32x4::zero();
    update(
        row,
        f32::NEG_INFINITY,
        #[inline(always)]
        |scores| {
            let weights = exp2((scores - F32x4::splat(largest)) * F32x4::splat(scale * LOG2_E));
            sum = sum + weights;
            weights
        },
    );
    let share = F32x4::splat(1.0 / sum.sum());
    update(
        row,
        0.0,
        #[inline(always)]
        |weights| weights * share,
    );
}

#[inline]
pub fn total(row: &[f32]) -> f32 {
    let mut sum = F32x4::zero();
    visit(
        row,
        0.0,
        #[inline(always)]
        |values| sum = sum + values,
    );
    sum.sum()
}

/// A row's mean, and the sum of its squared distances from the mean.
pub fn mean_and_spread(row: &[f32]) -> (f32, f32) {
    let mean = total(row) / row.len() as f32;
    let mut spread = F32x4::zero();
    visit(
        row,
        mean,
        #[inline(always)]
        |values| {
            let distance = values - F32x4::splat(mean);
            spread = distance.mul_add(distance, spread);
        },
    );
    (mean, spread.sum())
}

/// `out = (row − mean) · factor · gain + shift`
pub fn normalize(out: &mut [f32], row: &[f32], mean: f32, factor: f32, gain: &[f32], shift: &[f32]) {
    for (((out, value), gain), shift) in out.iter_mut().zip(row).zip(gain).zip(shift) {
        *out = (value - mean) * factor * gain + shift;
    }
}

/// What one pass over a row of attention weights finds.
#[derive(Debug, Clone, Copy)]
pub struct RowSummary {
    /// Not finite if any weight is not.
    pub sum: f32,
    pub least: f32,
    pub most: f32,
    /// −Σ w·ln w
    pub entropy: f32,
    pub zeros: usize,
    /// Σ w·|index − `position`|
    pub distance: f32,
}

pub fn summarize(row: &[f32], position: usize) -> RowSummary {
    let zero = F32x4::zero();
    let one = F32x4::splat(1.0);
    let mut sum = zero;
    let mut entropy = zero;
    let mut zeros = zero;
    let mut distance = zero;
    let mut offsets = F32x4::new([0.0, 1.0, 2.0, 3.0]) - F32x4::splat(position as f32);
    visit(
        row,
        0.0,
        #[inline(always)]
        |weights| {
            sum = sum + weights;
            entropy = entropy - weights * ln(weights);
            zeros = zeros + one.and(weights.equal(zero));
            distance = weights.mul_add(offsets.abs(), distance);
            offsets = offsets + F32x4::splat(4.0);
        },
    );
    // The zeros that top up the last four values are not the row's.
    let added_zeros = row.len().next_multiple_of(4) - row.len();
    let sum = sum.sum();
    let (least, most) = if sum.is_nan() { least_and_most_beside_nan(row) } else { least_and_most(row) };
    RowSummary {
        sum,
        least,
        most,
        entropy: entropy.sum(),
        zeros: zeros.sum() as usize - added_zeros,
        distance: distance.sum(),
    }
}

fn least_and_most_beside_nan(row: &[f32]) -> (f32, f32) {
    let least = row.iter().copied().fold(f32::INFINITY, smaller);
    let most = row.iter().copied().fold(f32::NEG_INFINITY, larger);
    (least, most)
}

#[inline(always)]
fn least_and_most(row: &[f32]) -> (f32, f32) {
    let mut least = F32x4::splat(f32::INFINITY);
    let mut most = F32x4::splat(f32::NEG_INFINITY);
    let any_value = row.first().copied().unwrap_or_default();
    visit(
        row,
        any_value,
        #[inline(always)]
        |values| {
            least = least.min(values);
            most = most.max(values);
        },
    );
    (least.smallest(), most.largest())
}
