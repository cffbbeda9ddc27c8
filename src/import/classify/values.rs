//! What an array's values say about it, whatever it is called.

use crate::error::Result;
use crate::formats::Tensor;

/// How far a row's sum may be from 1 after rounding to 16 bits or to two decimals.
const SUM_TOLERANCE: f32 = 0.05;
/// The largest mean sum of the rows of faulty maps. Dropout, or a softmax over another axis, keeps it near 1.
const FAULTY_SUM: f32 = 1.5;
/// Only a mask puts a score this far below zero.
const MASKED_SCORE: f32 = -1000.0;

/// One pass over an array, with its last axis as the rows' length.
#[derive(Debug, Default)]
pub struct Summary {
    /// These leave out NaN.
    least: f32,
    most: f32,
    has_fractions: bool,
    has_other_than_zero_and_one: bool,
    /// These leave out the rows that have a NaN.
    rows: usize,
    rows_summing_to_one: usize,
    total: f64,
    row_length: usize,
}

impl Summary {
    pub fn of(array: &Tensor) -> Result<Self> {
        let row_length = array.shape.last().copied().unwrap_or(1);
        let mut summary = Self { least: f32::INFINITY, most: f32::NEG_INFINITY, row_length, ..Self::default() };
        let mut row_sum = 0.0;
        let mut in_row = 0;
        array.decode(|_, values| {
            for &value in values {
                summary.add_value(value);
                row_sum += value;
                in_row += 1;
                if in_row == row_length {
                    summary.add_row(row_sum);
                    row_sum = 0.0;
                    in_row = 0;
                }
            }
        })?;
        Ok(summary)
    }

    fn add_value(&mut self, value: f32) {
        self.least = self.least.min(value);
        self.most = self.most.max(value);
        self.has_fractions |= value.fract() != 0.0;
        self.has_other_than_zero_and_one |= value != 0.0 && value != 1.0;
    }

    fn add_row(&mut self, sum: f32) {
        if sum.is_nan() {
            return;
        }
        self.rows += 1;
        self.total += f64::from(sum);
        if (sum - 1.0).abs() < SUM_TOLERANCE {
            self.rows_summing_to_one += 1;
        }
    }

    fn mean_row_sum(&self) -> f32 {
        (self.total / self.rows.max(1) as f64) as f32
    }

    pub fn has_negatives(&self) -> bool {
        self.least < 0.0
    }

    pub fn is_whole_numbers(&self) -> bool {
        !self.has_fractions && !self.has_negatives()
    }

    pub fn is_zeros_and_ones(&self) -> bool {
        !self.has_other_than_zero_and_one
    }

    /// Whether it holds at most one number, beside any NaN.
    pub fn is_constant(&self) -> bool {
        self.least >= self.most
    }

    /// Whether it is zeros and ones, or zeros and what is added to hide a score.
    pub fn could_be_mask(&self) -> bool {
        self.is_zeros_and_ones() || self.most <= 0.0
    }

    pub fn has_masked_scores(&self) -> bool {
        self.least < MASKED_SCORE
    }

    /// Whether most rows are what a softmax gives.
    pub fn is_probabilities(&self) -> bool {
        !self.has_negatives() && 2 * self.rows_summing_to_one > self.rows
    }

    /// Whether it could be what a softmax gave, before or after a mistake.
    pub fn is_nearly_probabilities(&self) -> bool {
        !self.has_negatives() && self.mean_row_sum() < FAULTY_SUM
    }

    /// Whether it is spread evenly from 0 to 1, as `torch.rand` gives it.
    pub fn is_uniform_noise(&self) -> bool {
        let mean = self.mean_row_sum() / self.row_length as f32;
        let spans_the_range = (0.0..0.1).contains(&self.least) && (0.9..1.0).contains(&self.most);
        spans_the_range && (0.4..0.6).contains(&mean)
    }
}
