//! How coarsely imported weights were stored, so that rounding is not taken for a fault.

use half::{bf16, f16};

/// Told from the values and not from the file's type, since 16-bit weights are often widened before they are saved.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Rounding {
    Exact,
    F16,
    Bf16,
    Decimals(i32),
}

impl Rounding {
    pub fn of(values: &[f32]) -> Self {
        Self::of_all(values.iter())
    }

    pub fn of_all<'a>(values: impl Iterator<Item = &'a f32> + Clone) -> Self {
        let unchanged_by =
            |round: &dyn Fn(f32) -> f32| values.clone().all(|&value| !value.is_finite() || round(value) == value);
        if unchanged_by(&f32::round) {
            return Self::Exact;
        }
        if unchanged_by(&|value| bf16::from_f32(value).to_f32()) {
            return Self::Bf16;
        }
        // Weights with fewer than two decimals were written by hand, and are taken at their word as far as two.
        for decimals in 2..=6 {
            let factor = 10_f64.powi(decimals);
            if unchanged_by(&|value| ((f64::from(value) * factor).round() / factor) as f32) {
                return Self::Decimals(decimals);
            }
        }
        if unchanged_by(&|value| f16::from_f32(value).to_f32()) { Self::F16 } else { Self::Exact }
    }

    /// How far from 1 a healthy sum of `count` weights may be.
    ///
    /// Healthy sums are off by at most 1.3e-6 in f32, 4e-4 in f16 and 3e-3 in bf16.
    pub fn sum_tolerance(self, count: usize) -> f32 {
        match self {
            Self::Exact | Self::F16 => 1e-3,
            Self::Bf16 => 1e-2,
            Self::Decimals(_) => 1e-3 + count as f32 * self.cell_error(),
        }
    }

    /// How far storage alone can have moved one weight.
    fn cell_error(self) -> f32 {
        match self {
            Self::Exact => 0.0,
            Self::F16 => 5e-4,
            Self::Bf16 => 4e-3,
            Self::Decimals(decimals) => 0.5 * 10_f32.powi(-decimals),
        }
    }

    /// How far arithmetic and storage can have moved a weight of this size.
    pub fn error_of(self, weight: f32) -> f32 {
        match self {
            Self::Exact => 2e-6 * weight,
            // Below 6e-5, f16 has steps of a fixed size.
            Self::F16 => self.cell_error() * weight + 3e-8,
            Self::Bf16 => self.cell_error() * weight,
            Self::Decimals(_) => self.cell_error(),
        }
    }

    /// Whether two weights may have been the same number.
    pub fn equal(self, a: f32, b: f32) -> bool {
        (a - b).abs() <= 2.0 * self.error_of(a.max(b))
    }
}
