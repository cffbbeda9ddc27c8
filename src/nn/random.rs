//! Randomness keyed by a seed and a name, so that no draw depends on the draws before it.

use rand::{RngExt, SeedableRng};
pub use rand_chacha::ChaCha8Rng as Generator;
use rand_distr::StandardNormal;

/// 64-bit FNV-1a. Unlike the standard library's hasher it is fixed for good, which saved models and links need.
pub fn hash(text: &str) -> u64 {
    const OFFSET_BASIS: u64 = 0xcbf2_9ce4_8422_2325;
    const PRIME: u64 = 0x0100_0000_01b3;
    let mut hash = OFFSET_BASIS;
    for byte in text.bytes() {
        hash = (hash ^ u64::from(byte)).wrapping_mul(PRIME);
    }
    hash
}

pub fn keyed(seed: u64, name: &str) -> Generator {
    let mut generator = Generator::seed_from_u64(seed);
    generator.set_stream(hash(name));
    generator
}

pub fn normal(generator: &mut Generator, count: usize, sigma: f32) -> Vec<f32> {
    (0..count).map(|_| sigma * generator.sample::<f32, _>(StandardNormal)).collect()
}

/// Values between −`bound` and `bound`.
pub fn uniform(generator: &mut Generator, count: usize, bound: f32) -> Vec<f32> {
    (0..count).map(|_| bound * (2.0 * generator.random::<f32>() - 1.0)).collect()
}
