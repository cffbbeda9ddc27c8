//! Every size limit. docs/limits.md lists the same numbers.

use crate::error::{Result, ensure};

/// Deeper than any encoder that fits in a browser.
pub const LAYERS: usize = 128;
pub const HEADS: usize = 128;
/// The longest sequence. Sparse patterns make it practical; with full attention it is merely slow.
pub const TOKENS: usize = 16_384;
/// 2 GB of f32, which leaves half of wasm32's 4 GiB for a run.
pub const PARAMETERS: u64 = 500_000_000;
/// What one run, one training step or one imported set of maps may hold, besides the weights.
pub const WORKING_BYTES: u64 = 1_500_000_000;
pub const TEXT_BYTES: usize = 1 << 20;
/// A file that is read whole, which is any but a checkpoint's safetensors. Also what a zip may expand to.
pub const FILE_BYTES: u64 = 1_200_000_000;
/// Lists within lists, in JSON or a pickle.
pub const NESTING: usize = 32;
/// Values in one pickle, and arrays in one file.
pub const ENTRIES: usize = 2_000_000;
/// A 64-megapixel photo.
pub const PIXELS: u64 = 64_000_000;
/// The whole rollout matrix takes cubic time.
pub const ROLLOUT_TOKENS: usize = 4096;
pub const TRAINING_STEPS: usize = 1_000_000;

/// A size as people read it: "91 MB".
pub fn readable(bytes: u64) -> String {
    let bytes = bytes as f64;
    match bytes {
        1e9.. => format!("{:.1} GB", bytes / 1e9),
        1e7.. => format!("{:.0} MB", bytes / 1e6),
        1e6.. => format!("{:.1} MB", bytes / 1e6),
        1e3.. => format!("{:.0} kB", bytes / 1e3),
        _ => format!("{bytes} bytes"),
    }
}

/// "1 layer", "2 layers"
pub fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// A product that saturates, for sizes that have not been checked yet.
pub fn product(factors: &[usize]) -> u64 {
    factors.iter().fold(1, |total: u64, &factor| total.saturating_mul(factor as u64))
}

/// Refuses `what` if it needs more than `limit`, or more than the allocator has left.
///
/// A failed allocation would abort, so every large job asks here first. In wasm this also grows
/// the memory in one step, which is much faster than in many.
pub fn reserve(what: &str, bytes: u64, limit: u64) -> Result<()> {
    let size = readable(bytes);
    ensure!(bytes <= limit, TooLarge, "{what} would need {size} of memory, and the limit is {}.", readable(limit));
    let mut probe = Vec::<u8>::new();
    let available = probe.try_reserve_exact(bytes as usize).is_ok();
    std::hint::black_box(probe);
    ensure!(available, TooLarge, "{what} would need {size} of memory, which is more than is left.");
    Ok(())
}
