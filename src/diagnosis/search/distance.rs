//! How far two sets of numbers are from each other, and how much of that rounding can explain.
//!
//! A difference between two maps is measured as the difference in scores that it stands for, relative to the size of
//! the scores. So one tolerance suits both the flat maps of an untrained model and the sharp ones of a trained one.

use crate::kernel::{larger, squared_gaps};
use crate::trace::Rounding;

/// Where scores spread further than this, rows are one-hot, and a larger error changes them no more.
const LARGEST_SPREAD: f64 = 4.0;
/// Maps that are flatter than this are flat as far as f32 can tell.
const LEAST_SPREAD: f64 = 1e-6;
/// One wrong row must not be lost among thousands of right ones, so it counts as if there were at most so many.
const MOST_ROWS_TO_HIDE_IN: f64 = (MOST_DILUTION * MOST_DILUTION) as f64;
/// So all rows together are at most this many times nearer than some of them are.
pub const MOST_DILUTION: f32 = 8.0;
/// About so many cells of a row tell the spread of its scores well enough.
const SAMPLED_CELLS: usize = 64;

/// How large a distance may be and still count as agreement.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Tolerance {
    pub base: f32,
    /// Sharp layers magnify the error of those before them, by up to this factor.
    growth: f32,
    most: f32,
}

impl Tolerance {
    /// Correct f32 encoders come within a tenth of this base.
    pub const F32: Self = Self { base: 5e-5, growth: 8.0, most: 5e-3 };

    /// For numbers that were stored, and perhaps computed, as coarsely as this.
    pub fn of(rounding: Rounding) -> Self {
        match rounding {
            Rounding::F16 => Self::coarse(6e-3),
            Rounding::Bf16 => Self::coarse(4e-2),
            Rounding::Exact | Rounding::Decimals(_) => Self::F32,
        }
    }

    /// For f32 numbers that scatter by this distance in the first layer, as those of 16-bit arithmetic do.
    ///
    /// That is the error itself, and no bound on it, so the next layers may magnify it as they do that of f32.
    pub fn of_noise(distance: f32) -> Self {
        Self { growth: Self::F32.growth, ..Self::coarse(3.0 * distance.max(3e-4)) }
    }

    fn coarse(base: f32) -> Self {
        Self { base, growth: 2.5, most: 4.0 * base }
    }

    /// Whether rounding may be all that a distance shows, though it is too large to agree. In 16 bits the scores of a
    /// saturated layer are off by more than their spread suggests, and some mistake may come nearer by chance.
    pub fn leaves_in_doubt(self, distance: f32) -> bool {
        self != Self::F32 && distance < self.most
    }

    pub fn after(self, previous_distance: f32) -> f32 {
        (self.growth * previous_distance).clamp(self.base, self.most)
    }
}

/// The sums behind the distance between two sets of maps.
#[derive(Debug, Clone, Copy, Default)]
pub struct MapDistance {
    rows: usize,
    /// Σ (ours − theirs)² / weight, which is about the variance of the difference in scores.
    differences: f64,
    /// The same in the row that differs most.
    worst_row: f64,
    /// The variance of their scores, summed over the rows.
    spreads: f64,
}

impl MapDistance {
    /// A row that is shorter than the other has no weight on the keys that it lacks.
    pub fn of_row(ours: &[f32], theirs: &[f32], [our_rounding, their_rounding]: [Rounding; 2]) -> Self {
        let absolute = our_rounding.error_of(0.0) + their_rounding.error_of(0.0);
        let relative = our_rounding.error_of(1.0) + their_rounding.error_of(1.0) - absolute;
        let gaps = squared_gaps(ours, theirs, relative, absolute);
        let differences = if gaps.is_nan() { f64::INFINITY } else { f64::from(gaps) };
        Self { rows: 1, differences, worst_row: differences, spreads: score_variance(theirs) }
    }

    pub fn add(&mut self, other: Self) {
        self.rows += other.rows;
        self.differences += other.differences;
        self.worst_row = self.worst_row.max(other.worst_row);
        self.spreads += other.spreads;
    }

    pub fn value(self) -> f32 {
        self.value_within(self)
    }

    /// Its distance, relative to the size of the scores in a `whole` that it is part of.
    pub fn value_within(self, whole: Self) -> f32 {
        let spread = (whole.spreads / whole.rows.max(1) as f64).sqrt().clamp(LEAST_SPREAD, LARGEST_SPREAD);
        let difference = (self.differences / self.rows.max(1) as f64).max(self.worst_row / MOST_ROWS_TO_HIDE_IN);
        (difference.sqrt() / spread) as f32
    }

    pub fn is_mostly_in_one_row(self) -> bool {
        2.0 * self.worst_row > self.differences
    }
}

/// The logarithm of a weight is its score, but for a constant.
fn score_variance(weights: &[f32]) -> f64 {
    let mut count = 0.0;
    let mut sum = 0.0;
    let mut squares = 0.0;
    let usable = weights.iter().filter(|&&weight| weight > 0.0 && weight.is_finite());
    let stride = usable.clone().count().div_ceil(SAMPLED_CELLS).max(1);
    for &weight in usable.step_by(stride) {
        let score = f64::from(weight).ln();
        count += 1.0;
        sum += score;
        squares += score * score;
    }
    if count == 0.0 { 0.0 } else { (squares / count - (sum / count).powi(2)).max(0.0) }
}

/// Whether a row is what a softmax gives when every key is masked: NaN, zeros or equal weights.
pub fn is_blank(row: &[f32], rounding: Rounding) -> bool {
    let largest = row.iter().copied().fold(0.0, larger);
    let sum: f32 = row.iter().filter(|weight| !weight.is_nan()).sum();
    let is_softmax = sum == 0.0 || (sum - 1.0).abs() <= rounding.sum_tolerance(row.len());
    is_softmax && row.iter().all(|&weight| weight.is_nan() || weight == 0.0 || rounding.equal(weight, largest))
}

/// The size of the difference between two sets of states, relative to their own size.
pub fn between_states<'a>(rows: impl Iterator<Item = (&'a [f32], &'a [f32])>, rounding: Rounding) -> f32 {
    let mut differences = 0.0;
    let mut sizes = 0.0;
    for (ours, theirs) in rows {
        for (&our_value, &their_value) in ours.iter().zip(theirs) {
            if our_value.is_nan() && their_value.is_nan() {
                continue;
            }
            let excess = (our_value - their_value).abs() - rounding.error_of(their_value.abs());
            if !excess.is_finite() {
                return f32::INFINITY;
            }
            differences += f64::from(excess.max(0.0)).powi(2);
            sizes += f64::from(our_value.abs().max(their_value.abs())).powi(2);
        }
    }
    if sizes == 0.0 { 0.0 } else { (differences / sizes).sqrt() as f32 }
}

/// A straight line through their scores against ours.
#[derive(Debug, Clone, Copy, Default)]
pub struct Trend {
    ours: f64,
    theirs: f64,
    both: f64,
    /// Whether one side hides a key that the other gives much weight.
    masks_differ: bool,
}

impl Trend {
    /// Tiny weights have lost too many digits to tell their scores.
    const LEAST_WEIGHT: f32 = 1e-4;

    pub fn add_row(&mut self, ours: &[f32], theirs: &[f32]) {
        let is_hidden_by_one = |(&ours, &theirs): (&f32, &f32)| ours.min(theirs) == 0.0 && ours.max(theirs) > 0.05;
        self.masks_differ |= ours.iter().zip(theirs).any(is_hidden_by_one);

        let is_usable = |weight: f32| weight > Self::LEAST_WEIGHT && weight.is_finite();
        let pairs = ours.iter().zip(theirs).filter(|&(&ours, &theirs)| is_usable(ours) && is_usable(theirs));
        let scores: Vec<(f64, f64)> =
            pairs.map(|(&ours, &theirs)| (f64::from(ours).ln(), f64::from(theirs).ln())).collect();
        let count = scores.len() as f64;
        let our_mean = scores.iter().map(|(ours, _)| ours).sum::<f64>() / count;
        let their_mean = scores.iter().map(|(_, theirs)| theirs).sum::<f64>() / count;
        for (our_score, their_score) in scores {
            self.ours += (our_score - our_mean).powi(2);
            self.theirs += (their_score - their_mean).powi(2);
            self.both += (our_score - our_mean) * (their_score - their_mean);
        }
    }

    /// What our scores must be multiplied by, if that is all that sets theirs apart.
    pub fn factor(self) -> Option<f64> {
        (self.share_explained() > 0.9999 && !self.masks_differ).then(|| self.slope())
    }

    /// Whether their scores lie around ours with no leaning, as rounding errors do.
    pub fn is_scatter(self) -> bool {
        self.share_explained() < 0.3
    }

    fn slope(self) -> f64 {
        self.both / self.ours
    }

    /// The share of the difference between the scores that another factor on ours would remove.
    fn share_explained(self) -> f64 {
        let whole_difference = self.ours + self.theirs - 2.0 * self.both;
        let off_the_line = self.theirs - self.slope() * self.both;
        1.0 - off_the_line / whole_difference
    }
}
