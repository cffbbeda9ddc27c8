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
    // The split is the more even, and the faster, the nearer the factor is to the square root.
    let factor = (2..=len.isqrt()).rev().find(|&factor| len.is_multiple_of(factor));
    match factor {
        Some(factor) if len > SHORT => {
            let rows = plan(factor, direction);
            let columns = plan(len / factor, direction);
            Arc::new(MixedRadix::new(rows, columns))
        }
        _ if len <= SMALL_PRIME => Arc::new(Dft::new(len, direction)),
        _ => {
            let padded = plan((2 * len).next_power_of_two(), direction);
            Arc::new(BluesteinsAlgorithm::new(len, padded))
        }
    }
}
