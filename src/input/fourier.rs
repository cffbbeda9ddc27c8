//! The discrete Fourier transform of any length, from three of RustFFT's algorithms.
//!
//! Its planner would be faster, but brings every other algorithm with it: 60 kB of the engine's download.

use std::sync::Arc;

use rustfft::algorithm::{BluesteinsAlgorithm, Dft, MixedRadix};
use rustfft::{Fft, FftDirection};

/// Up to this length, the plain sum beats splitting.
const SHORT: usize = 8;
/// Up to this prime length, it beats Bluestein's algorithm.
const SMALL_PRIME: usize = 100;

pub fn plan(len: usize, direction: FftDirection) -> Arc<dyn Fft<f32>> {
    match (2..=len.isqrt()).rev().find(|&factor| len.is_multiple_of(factor)) {
        Some(factor) if len > SHORT => {
            Arc::new(MixedRadix::new(plan(factor, direction), plan(len / factor, direction)))
        }
        _ if len <= SMALL_PRIME => Arc::new(Dft::new(len, direction)),
        _ => Arc::new(BluesteinsAlgorithm::new(len, plan((2 * len).next_power_of_two(), direction))),
    }
}
