//! Every size limit. docs/limits.md lists the same numbers.

use std::sync::atomic::{AtomicU64, Ordering};

use crate::error::{Error, Result, ensure, fail};
use crate::language::{count, t};

/// Deeper than any encoder that fits in a browser.
pub const LAYERS: usize = 128;
pub const HEADS: usize = 128;
/// The longest sequence. Sparse patterns make it practical; with full attention it is merely slow.
pub const TOKENS: usize = 16_384;
/// A decoder stops writing when it has this many, start tokens included. Thirty seconds of speech take fewer.
pub const WRITTEN_TOKENS: usize = 224;
/// A model's weights: 650 million in f32, or 1.3 billion in 16 bits. The rest of wasm32's 4 GiB is for a run.
pub const WEIGHT_BYTES: u64 = 2_600_000_000;
/// Numbers in one array of a file. As f32 they are the largest block that wasm32 can allocate.
pub const ARRAY_VALUES: u64 = 500_000_000;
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
/// Items × layers × heads of one trace. Each map has its own statistics, however small it is.
pub const MAPS: u64 = 1_000_000;
/// How long a download may go without a byte.
#[cfg(any(feature = "js", test))]
pub const STALL_SECONDS: u32 = 30;

/// The total of all that [`reserve`] has granted.
static RESERVED: AtomicU64 = AtomicU64::new(0);

/// A size as people read it: "91 MB".
pub fn readable(bytes: u64) -> String {
    let bytes = bytes as f64;
    match bytes {
        1e9.. => format!("{:.1} GB", bytes / 1e9),
        1e7.. => format!("{:.0} MB", bytes / 1e6),
        1e6.. => format!("{:.1} MB", bytes / 1e6),
        1e3.. => format!("{:.0} kB", bytes / 1e3),
        _ => t!("{bytes} bytes", bytes),
    }
}

/// A product that saturates, for sizes that have not been checked yet.
pub fn product(factors: &[usize]) -> u64 {
    factors.iter().fold(1, |total: u64, &factor| total.saturating_mul(factor as u64))
}

/// "1,500,000"
pub fn with_commas(number: u64) -> String {
    if number < 1000 { number.to_string() } else { format!("{},{:03}", with_commas(number / 1000), number % 1000) }
}

/// Two sizes as people read them, in bytes if rounding would make them look the same.
pub fn readable_apart(need: u64, limit: u64) -> [String; 2] {
    let rounded = [readable(need), readable(limit)];
    let is_close = need.abs_diff(limit) < limit / 10;
    // "1.0 GB" and "1000 MB" differ only in spelling.
    let same_unit = rounded[0].split(' ').nth(1) == rounded[1].split(' ').nth(1);
    if is_close && (rounded[0] == rounded[1] || !same_unit) {
        return [need, limit].map(|bytes| t!("{bytes} bytes", bytes = with_commas(bytes)));
    }
    rounded
}

pub fn check_tokens(tokens: usize) -> Result<()> {
    ensure!(tokens <= TOKENS, TooLarge, "{tokens} tokens are past the limit of {limit}.", tokens, limit = TOKENS);
    Ok(())
}

/// Refuses a batch with too many attention maps.
pub fn check_maps(items: usize, layers: usize, heads: usize) -> Result<()> {
    let maps = product(&[items, layers, heads]);
    ensure!(
        maps <= MAPS,
        TooLarge,
        "{items} × {layers} × {heads} make {maps} attention maps, and the limit is {other_maps}. Split the batch.",
        items = count::items(items),
        layers = count::layers(layers),
        heads = count::heads(heads),
        maps = with_commas(maps),
        other_maps = with_commas(MAPS)
    );
    Ok(())
}

/// Refuses `what` if it needs more than `limit`.
pub fn check_bytes(what: &str, bytes: u64, limit: u64) -> Result<()> {
    if bytes > limit {
        let [need, limit] = readable_apart(bytes, limit);
        fail!(TooLarge, "{what} would need {need} of memory, and the limit is {limit}.", what, need, limit);
    }
    Ok(())
}

/// Refuses `what` if it needs more than `limit`, or more than the allocator has left.
///
/// A failed allocation would abort, so every large job asks here first. In wasm this also grows
/// the memory in one step, which is much faster than in many.
pub fn reserve(what: &str, bytes: u64, limit: u64) -> Result<()> {
    check_bytes(what, bytes, limit)?;
    if !can_allocate(bytes, margin_for(bytes)) {
        return Err(none_left(what, bytes));
    }
    RESERVED.fetch_add(bytes, Ordering::Relaxed);
    Ok(())
}

/// For a job whose memory was reserved earlier, if others have run since. It costs nothing until memory is short.
#[cfg(feature = "js")]
pub fn check_left(what: &str, bytes: u64) -> Result<()> {
    let margin = margin_for(bytes);
    if margin > 0 && !can_allocate(bytes, margin / 2) {
        return Err(none_left(what, bytes));
    }
    Ok(())
}

fn none_left(what: &str, bytes: u64) -> Error {
    let size = readable(bytes);
    Error::TooLarge(t!(
        "{what} would need {size} of memory and some room to work in, which is more than is left.",
        what,
        size
    ))
}

/// Grows with each large job, by about as much as the job takes. It never falls.
#[cfg(feature = "js")]
pub fn reserved_so_far() -> u64 {
    RESERVED.load(Ordering::Relaxed)
}

/// What must stay free beside a job of this size.
///
/// A job's size is an estimate, its blocks leave gaps, and the small allocations that follow ask nobody. Only near the
/// end of wasm's 4 GiB does that matter. Elsewhere, probing for a margin would grow the memory for nothing.
fn margin_for(bytes: u64) -> u64 {
    const WASM_BYTES: u64 = 1 << 32;
    const SMALL_JOBS_BYTES: u64 = 128_000_000;
    #[cfg(target_arch = "wasm32")]
    let grown_to = std::arch::wasm32::memory_size::<0>() as u64 * 65_536;
    #[cfg(not(target_arch = "wasm32"))]
    let grown_to = 0;

    let margin = SMALL_JOBS_BYTES + bytes / 4;
    let is_near_the_end = grown_to + bytes + margin > WASM_BYTES;
    if is_near_the_end { margin } else { 0 }
}

/// Whether there are `bytes` in as few blocks as can hold them, and `margin` beside that in smaller ones.
fn can_allocate(bytes: u64, margin: u64) -> bool {
    const MARGIN_BLOCK: u64 = 32_000_000;
    let largest = bytes.min(4 * ARRAY_VALUES);
    let margin_blocks = std::iter::repeat_n(MARGIN_BLOCK, margin.div_ceil(MARGIN_BLOCK) as usize);
    let mut held = Vec::new();
    for size in [largest, bytes - largest].into_iter().chain(margin_blocks) {
        let mut block = Vec::<u8>::new();
        if !usize::try_from(size).is_ok_and(|size| block.try_reserve_exact(size).is_ok()) {
            return false;
        }
        held.push(block);
    }
    std::hint::black_box(held);
    true
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_need_never_reads_the_same_as_its_limit() {
        assert_eq!(readable_apart(3_000_000_000, WORKING_BYTES), ["3.0 GB", "1.5 GB"]);
        assert_eq!(readable_apart(WORKING_BYTES + 1, WORKING_BYTES), ["1,500,000,001 bytes", "1,500,000,000 bytes"]);
        assert_eq!(readable_apart(1_000_000_001, 999_999_999), ["1,000,000,001 bytes", "999,999,999 bytes"]);
        let message = reserve("It", FILE_BYTES + 40_000_000, FILE_BYTES).unwrap_err().to_string();
        assert_eq!(message, "It would need 1,240,000,000 bytes of memory, and the limit is 1,200,000,000 bytes.");
    }

    #[test]
    #[cfg(not(target_arch = "wasm32"))]
    fn the_manual_lists_each_limit() {
        let manual = std::fs::read_to_string(concat!(env!("CARGO_MANIFEST_DIR"), "/docs/limits.md")).unwrap();
        let count = |number: usize| with_commas(number as u64);
        let rows = [
            ("Layers", count(LAYERS)),
            ("Layers, heads", count(HEADS)),
            ("Tokens", count(TOKENS)),
            ("Tokens of a whole rollout", count(ROLLOUT_TOKENS)),
            ("Tokens that a decoder writes", count(WRITTEN_TOKENS)),
            ("Weights", readable(WEIGHT_BYTES)),
            ("Numbers in one array", format!("{} million", ARRAY_VALUES / 1_000_000)),
            ("Memory of one run", readable(WORKING_BYTES)),
            ("Text", count(TEXT_BYTES)),
            ("Files that are read whole", readable(FILE_BYTES)),
            ("Nesting", count(NESTING)),
            ("Values in a pickle", count(ENTRIES)),
            ("A picture", format!("{} megapixels", PIXELS / 1_000_000)),
            ("Training steps", count(TRAINING_STEPS)),
            ("Maps in a batch", with_commas(MAPS)),
            ("A download", format!("{STALL_SECONDS} seconds")),
        ];
        for (what, limit) in rows {
            let states_it = |line: &str| line.starts_with(&format!("| {what}")) && line.contains(&format!("| {limit}"));
            assert!(manual.lines().any(states_it), "{what}: {limit}");
        }
    }

    #[test]
    fn maps_are_counted_over_the_whole_batch() {
        assert!(check_maps(1000, 100, 10).is_ok());
        assert_eq!(check_maps(1001, 100, 10).unwrap_err().code(), "too-large");
    }
}
