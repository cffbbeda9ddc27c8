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
        let all =
            |survives: &dyn Fn(f32) -> f32| values.iter().all(|&value| !value.is_finite() || survives(value) == value);
        // Weights with fewer than two decimals were written by hand, and are taken at their word as far as two.
        let decimals = (2..=6).find(|&decimals| {
            let factor = 10_f64.powi(decimals);
            all(&|value| ((f64::from(value) * factor).round() / factor) as f32)
        });
        match decimals {
            _ if all(&f32::round) => Self::Exact,
            _ if all(&|value| bf16::from_f32(value).to_f32()) => Self::Bf16,
            Some(decimals) => Self::Decimals(decimals),
            None if all(&|value| f16::from_f32(value).to_f32()) => Self::F16,
            None => Self::Exact,
        }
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
    pub fn cell_error(self) -> f32 {
        match self {
            Self::Exact => 0.0,
            Self::F16 => 5e-4,
            Self::Bf16 => 4e-3,
            Self::Decimals(decimals) => 0.5 * 10_f32.powi(-decimals),
        }
    }
}
