//! Matrices held in 16 bits, and the loss scaling that f16 needs.

use half::slice::HalfFloatSliceExt;
use half::{bf16, f16};

use super::options::Precision;
use crate::kernel::Matrix;

/// A matrix at rest. Arithmetic is always in f32.
pub enum Stored {
    F32(Matrix),
    Bf16 { rows: usize, cols: usize, data: Vec<bf16> },
    F16 { rows: usize, cols: usize, data: Vec<f16> },
}

impl Stored {
    pub fn new(matrix: Matrix, precision: Precision) -> Self {
        let Matrix { rows, cols, .. } = matrix;
        match precision {
            Precision::F32 => Self::F32(matrix),
            Precision::Bf16 => Self::Bf16 { rows, cols, data: narrow(&matrix.data) },
            Precision::F16 => Self::F16 { rows, cols, data: narrow(&matrix.data) },
        }
    }

    pub fn widen(self) -> Matrix {
        match self {
            Self::F32(matrix) => matrix,
            Self::Bf16 { rows, cols, data } => Matrix::new(rows, cols, data.to_f32_vec()),
            Self::F16 { rows, cols, data } => Matrix::new(rows, cols, data.to_f32_vec()),
        }
    }

    pub fn bytes(&self) -> u64 {
        let bytes = match self {
            Self::F32(matrix) => size_of_val(&matrix.data[..]),
            Self::Bf16 { data, .. } => size_of_val(&data[..]),
            Self::F16 { data, .. } => size_of_val(&data[..]),
        };
        bytes as u64
    }
}

fn narrow<T: Default + Clone>(values: &[f32]) -> Vec<T>
where
    [T]: HalfFloatSliceExt,
{
    let mut narrow = vec![T::default(); values.len()];
    narrow.convert_from_f32_slice(values);
    narrow
}

/// The nearest values that the format has. Past its range, f16 gives infinity.
pub fn round(matrix: Matrix, precision: Precision) -> Matrix {
    Stored::new(matrix, precision).widen()
}

/// A factor on the loss that lifts small gradients into f16's range (Micikevicius et al. 2018).
#[derive(Debug)]
pub struct LossScale {
    pub factor: f32,
    steps_without_overflow: usize,
}

impl LossScale {
    /// PyTorch waits 2,000 steps before it doubles, which is longer than a whole run here.
    const PATIENCE: usize = 100;
    /// Reached only when gradients are zero, and keeps the factor finite then.
    const LARGEST: f32 = (1_u64 << 32) as f32;

    pub fn new() -> Self {
        Self { factor: 65_536.0, steps_without_overflow: 0 }
    }

    /// Halves the factor after an overflow. False if it is 1 already, so that scaling was not the cause.
    pub fn back_off(&mut self) -> bool {
        let can_be_lowered = self.factor > 1.0;
        self.factor = (self.factor / 2.0).max(1.0);
        self.steps_without_overflow = 0;
        can_be_lowered
    }

    /// Counts a step whose gradients fitted.
    pub fn succeed(&mut self) {
        self.steps_without_overflow += 1;
        if self.steps_without_overflow.is_multiple_of(Self::PATIENCE) {
            self.factor = (self.factor * 2.0).min(Self::LARGEST);
        }
    }
}
