//! Extremes; and the exponential, the logarithm and the normal distribution's tail, four lanes at a time.
//!
//! The coefficients are minimax fits; each comment gives the range and the largest error on it.

use std::f32::consts::{FRAC_1_SQRT_2, LN_2};

use super::simd::F32x4;

/// For folds, where it passes over a NaN in `next`.
///
/// `f32::max` promises that too. But in a loop it is compiled to a relaxed SIMD instruction, which does not.
#[inline(always)]
pub fn larger(so_far: f32, next: f32) -> f32 {
    if next > so_far { next } else { so_far }
}

/// As [`larger`].
#[inline(always)]
pub fn smaller(so_far: f32, next: f32) -> f32 {
    if next < so_far { next } else { so_far }
}

/// 2^x for x ≤ 0. NaN stays NaN.
#[inline(always)]
pub fn exp2(x: F32x4) -> F32x4 {
    // Adding 1.5·2²³ rounds to a whole number and leaves it in the low bits; 127 is the exponent's bias.
    const ROUND: f32 = 12_582_912.0 + 127.0;
    // Flushing here keeps a weight normal after division by its row's sum. Subnormals are slow on many CPUs.
    const SMALLEST: f32 = -110.0;
    let rounded = x + F32x4::splat(ROUND);
    let fraction = x - (rounded - F32x4::splat(ROUND));
    // On ±½, relative error 2e-7.
    let mantissa = fraction.polynomial([0.001_326_473_5, 0.009_671_518, 0.055_507_34, 0.240_222_42, LN_2, 1.0]);
    let power = mantissa * rounded.bits_to_exponent();
    let is_too_small = x.less(F32x4::splat(SMALLEST));
    power.and_not(is_too_small)
}

/// ln x for x > 0. Zero gives a finite value, so that 0·ln 0 comes out as 0.
#[inline(always)]
pub fn ln(x: F32x4) -> F32x4 {
    // Split x into 2^exponent · mantissa, with the mantissa between √½ and √2.
    const MANTISSA_BITS: u32 = 0x007f_ffff;
    let minus_root_half = f32::from_bits(FRAC_1_SQRT_2.to_bits().wrapping_neg());
    let shifted = x.add_bits(F32x4::splat(minus_root_half));
    let shifted_mantissa = shifted.and(F32x4::splat(f32::from_bits(MANTISSA_BITS)));
    let mantissa = shifted_mantissa.add_bits(F32x4::splat(FRAC_1_SQRT_2));
    // Error 2e-7.
    let coefficients =
        [0.118_275_55, -0.189_021_35, 0.206_047_07, -0.248_813_24, 0.333_032_94, -0.500_019_7, 1.000_003_2, 0.0];
    let ln_mantissa = (mantissa - F32x4::splat(1.0)).polynomial(coefficients);
    shifted.exponent_to_float().mul_add(F32x4::splat(LN_2), ln_mantissa)
}

/// Φ(−a) for a ≥ 0, which is ½·erfc(a/√2).
#[inline(always)]
pub fn normal_tail(a: F32x4) -> F32x4 {
    // log₂ Φ(−a) on 0–6, with error 7e-7 in a·Φ(−a). Past 6 it falls without bound, as the true curve does.
    exp2(a.polynomial([-0.000_502_870_8, 0.007_300_68, -0.052_388_065, -0.459_368_2, -1.151_070_1, -1.0]))
}
