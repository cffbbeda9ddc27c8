//! ReLU, the two GELUs and SiLU, with their derivatives.
//!
//! All but ReLU are x·P(x) for a symmetric distribution P, so they equal max(x, 0) − |x|·P(−|x|).

use std::f32::consts::LOG2_E;

use super::math::{exp2, normal_tail};
use super::simd::{F32x4, combine};
use crate::config::Activation;

/// √(2/π) and the cubic's weight in the tanh form (Hendrycks and Gimpel 2016).
const ROOT_2_OVER_PI: f32 = 0.797_884_6;
const CUBIC: f32 = 0.044_715;

/// ½(1 + tanh(−u)) with u = √(2/π)·(a + 0.044715·a³).
#[inline(always)]
fn tanh_tail(a: F32x4) -> F32x4 {
    const FACTOR: f32 = -2.0 * ROOT_2_OVER_PI * LOG2_E;
    let exp_of_minus_2u = exp2(a * (a * a).polynomial([FACTOR * CUBIC, FACTOR]));
    exp_of_minus_2u / (exp_of_minus_2u + F32x4::splat(1.0))
}

/// sigmoid(−a)
#[inline(always)]
fn sigmoid_tail(a: F32x4) -> F32x4 {
    let exp_of_minus_a = exp2(a * F32x4::splat(-LOG2_E));
    exp_of_minus_a / (exp_of_minus_a + F32x4::splat(1.0))
}

/// Writes the activation of `inputs` to `outputs`. NaN stays NaN.
pub fn activate(kind: Activation, inputs: &[f32], outputs: &mut [f32]) {
    let relu = |x: F32x4| x.and_not(x.less(F32x4::zero()));
    match kind {
        Activation::Relu => combine(
            outputs,
            inputs,
            #[inline(always)]
            |_, x| relu(x),
        ),
        Activation::Gelu => combine(
            outputs,
            inputs,
            #[inline(always)]
            |_, x| relu(x) - x.abs() * normal_tail(x.abs()),
        ),
        Activation::GeluTanh => combine(
            outputs,
            inputs,
            #[inline(always)]
            |_, x| relu(x) - x.abs() * tanh_tail(x.abs()),
        ),
        Activation::Silu => combine(
            outputs,
            inputs,
            #[inline(always)]
            |_, x| relu(x) - x.abs() * sigmoid_tail(x.abs()),
        ),
    }
}

/// Multiplies each gradient by the activation's derivative at its input.
pub fn multiply_by_slope(kind: Activation, inputs: &[f32], gradients: &mut [f32]) {
    let one = F32x4::splat(1.0);
    // Given the slope at −|x|, the slope at |x| is one minus it.
    let slope_at = |x: F32x4, slope_on_left: F32x4| {
        let is_positive = F32x4::zero().less(x);
        slope_on_left + (one - slope_on_left - slope_on_left).and(is_positive)
    };
    match kind {
        Activation::Relu => combine(
            gradients,
            inputs,
            #[inline(always)]
            |gradient, x| gradient.and(F32x4::zero().less(x)),
        ),
        Activation::Gelu => combine(
            gradients,
            inputs,
            #[inline(always)]
            |gradient, x| {
                let density = exp2(x * x * F32x4::splat(-0.5 * LOG2_E)) * F32x4::splat(0.5 * ROOT_2_OVER_PI);
                gradient * slope_at(x, normal_tail(x.abs()) - x.abs() * density)
            },
        ),
        Activation::GeluTanh => combine(
            gradients,
            inputs,
            #[inline(always)]
            |gradient, x| {
                let tail = tanh_tail(x.abs());
                let slope_of_2u = (x * x).polynomial([6.0 * ROOT_2_OVER_PI * CUBIC, 2.0 * ROOT_2_OVER_PI]);
                gradient * slope_at(x, tail - x.abs() * tail * (one - tail) * slope_of_2u)
            },
        ),
        Activation::Silu => combine(
            gradients,
            inputs,
            #[inline(always)]
            |gradient, x| {
                let tail = sigmoid_tail(x.abs());
                gradient * slope_at(x, tail - x.abs() * tail * (one - tail))
            },
        ),
    }
}
