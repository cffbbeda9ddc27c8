//! Values kept as f32, or in the 16 bits that a checkpoint gave them. All arithmetic is in f32.

use std::borrow::Cow;
use std::ops::Range;

use half::{bf16, f16};

use super::matrix::Matrix;
use super::rows::{ROWS_AT_ONCE, dot_with_each};
use super::simd::F32x4;

/// How the values of an [`Array`] are stored.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Width {
    #[default]
    F32,
    Half(Half),
}

/// A float of 16 bits. Every one of them is exactly an f32.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Half {
    Bf16,
    F16,
    /// An f16 of less than 64 in size, stored times 1024. Then none is subnormal, and widening takes half the steps.
    ScaledF16,
}

const F16_SCALE: f32 = 1024.0;

impl Width {
    pub fn bytes(self) -> u64 {
        if self == Self::F32 { 4 } else { 2 }
    }
}

impl Half {
    pub fn narrow(self, value: f32) -> u16 {
        match self {
            Self::Bf16 => bf16::from_f32(value).to_bits(),
            Self::F16 => f16::from_f32(value).to_bits(),
            Self::ScaledF16 => f16::from_f32(value * F16_SCALE).to_bits(),
        }
    }

    fn widen_one(self, bits: u16) -> f32 {
        self.widen([bits; 4]).lanes()[0]
    }

    #[inline(always)]
    pub(super) fn widen(self, bits: [u16; 4]) -> F32x4 {
        let upper_halves = F32x4::from_upper_halves(bits);
        match self {
            Self::Bf16 => upper_halves,
            Self::F16 => f16_to_f32(upper_halves),
            Self::ScaledF16 => scaled_f16_to_f32(upper_halves),
        }
    }
}

#[inline(always)]
fn power_of_two(exponent: i32) -> f32 {
    f32::from_bits(((127 + exponent) as u32) << 23)
}

/// An f32's exponent has these three bits more than an f16's, and a bias that is 112 larger.
#[inline(always)]
fn extra_exponent_bits() -> F32x4 {
    F32x4::splat(f32::from_bits(0b111 << 28))
}

#[inline(always)]
fn scaled_f16_to_f32(bits: F32x4) -> F32x4 {
    let too_small = bits.shift_right(3).and_not(extra_exponent_bits());
    too_small.times(F32x4::splat(power_of_two(112) / F16_SCALE))
}

/// From an f16 in the upper half of each lane. No step meets a subnormal f32, which is slow on many CPUs.
#[inline(always)]
fn f16_to_f32(bits: F32x4) -> F32x4 {
    let sign = bits.and(F32x4::splat(-0.0));
    // Ones in the extra bits keep infinity and NaN what they are.
    let too_large = bits.abs().shift_right(3).or(extra_exponent_bits());
    let size = too_large.times(F32x4::splat(power_of_two(-112)));
    // That read the subnormal 0.m · 2⁻¹⁴ as 1.m · 2⁻¹⁵. This mends it, and is the larger for any other number.
    let as_subnormal = size.mul_add(F32x4::splat(2.0), F32x4::splat(-power_of_two(-14)));
    size.min(as_subnormal).or(sign)
}

#[derive(Debug, Clone, PartialEq)]
pub enum Array {
    F32(Vec<f32>),
    Half(Half, Vec<u16>),
}

impl Default for Array {
    fn default() -> Self {
        Self::F32(Vec::new())
    }
}

impl Array {
    pub fn zeros(len: usize, width: Width) -> Self {
        match width {
            Width::F32 => Self::F32(vec![0.0; len]),
            Width::Half(Half::F16) => Self::Half(Half::ScaledF16, vec![0; len]),
            Width::Half(half) => Self::Half(half, vec![0; len]),
        }
    }

    pub fn len(&self) -> usize {
        match self {
            Self::F32(values) => values.len(),
            Self::Half(_, bits) => bits.len(),
        }
    }

    pub fn width(&self) -> Width {
        match self {
            Self::F32(_) => Width::F32,
            Self::Half(Half::ScaledF16, _) => Width::Half(Half::F16),
            Self::Half(half, _) => Width::Half(*half),
        }
    }

    pub fn get(&self, index: usize) -> f32 {
        match self {
            Self::F32(values) => values[index],
            Self::Half(half, bits) => half.widen_one(bits[index]),
        }
    }

    /// Some of the values. They are copied only if they are kept in 16 bits.
    pub fn slice(&self, range: Range<usize>) -> Cow<'_, [f32]> {
        match self {
            Self::F32(values) => Cow::Borrowed(&values[range]),
            Self::Half(Half::Bf16, bits) => widen_all(&bits[range], Half::Bf16).into(),
            Self::Half(Half::F16, bits) => widen_all(&bits[range], Half::F16).into(),
            Self::Half(Half::ScaledF16, bits) => widen_all(&bits[range], Half::ScaledF16).into(),
        }
    }

    pub fn all(&self) -> Cow<'_, [f32]> {
        self.slice(0..self.len())
    }

    /// To be called before these values are written. It stops scaling f16 values if one of them is too large for that.
    pub fn admit(&mut self, values: &[f32]) {
        let Self::Half(half @ Half::ScaledF16, all_bits) = self else { return };
        let fits = |value: &f32| value.abs() * F16_SCALE <= f16::MAX.to_f32_const();
        if !values.iter().all(fits) {
            for bits in all_bits {
                *bits = Half::F16.narrow(half.widen_one(*bits));
            }
            *half = Half::F16;
        }
    }

    /// The values, to be changed. They are kept as f32 from now on.
    pub fn values_mut(&mut self) -> &mut Vec<f32> {
        if let Self::Half(..) = self {
            *self = Self::F32(self.all().into_owned());
        }
        match self {
            Self::F32(values) => values,
            Self::Half(..) => unreachable!("they have just been widened"),
        }
    }

    /// x·Tᵀ, where this is a table T of `count` rows. However many rows x has, the table is read once.
    pub fn dot_rows(&self, x: &Matrix, count: usize) -> Matrix {
        let band_len = ROWS_AT_ONCE * x.cols;
        let by_band =
            Matrix::from_rows(count.div_ceil(ROWS_AT_ONCE), x.rows * ROWS_AT_ONCE, x.cols as u64, &|band, sums| {
                let rows = self.slice(band * band_len..(count * x.cols).min((band + 1) * band_len));
                for (row, sums) in sums.chunks_exact_mut(ROWS_AT_ONCE).enumerate() {
                    sums.copy_from_slice(&dot_with_each(x.row(row), &rows));
                }
            });
        Matrix::from_fn(x.rows, count, |row, col| {
            by_band.row(col / ROWS_AT_ONCE)[row * ROWS_AT_ONCE + col % ROWS_AT_ONCE]
        })
    }
}

#[inline(always)]
fn widen_all(bits: &[u16], half: Half) -> Vec<f32> {
    let (whole, rest) = bits.as_chunks();
    let mut values = whole.iter().map(|&four| half.widen(four).lanes()).collect::<Vec<_>>().into_flattened();
    values.extend(rest.iter().map(|&bits| half.widen_one(bits)));
    values
}
