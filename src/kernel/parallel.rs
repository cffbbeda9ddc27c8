//! Loops that use rayon's threads with the `threads` feature, and are plain loops without it.

#[cfg(feature = "threads")]
use rayon::prelude::*;
use std::sync::atomic::{AtomicUsize, Ordering};

/// Multiply-adds below which waking another thread costs more than it saves.
const WORTH_SPLITTING: u64 = 400_000;

/// Stays 1 until a pool is running: in wasm, touching rayon earlier would keep the pool from starting.
static THREADS: AtomicUsize = AtomicUsize::new(1);

/// Says how many threads rayon's global pool has.
#[cfg(feature = "threads")]
pub fn use_threads(count: usize) {
    THREADS.store(count.max(1), Ordering::Relaxed);
}

pub fn threads() -> usize {
    THREADS.load(Ordering::Relaxed)
}

/// Into how many parts to split a job of this many multiply-adds.
pub fn parts_for(work: u64) -> usize {
    if work < WORTH_SPLITTING || INSIDE.get() { 1 } else { threads() }
}

thread_local! {
    /// Set within a parallel loop, whose threads are all busy already.
    static INSIDE: std::cell::Cell<bool> = const { std::cell::Cell::new(false) };
}

/// `task(0)`, `task(1)` and so on, in that order whichever thread ran them.
pub fn map<T: Send>(count: usize, task: impl Fn(usize) -> T + Sync) -> Vec<T> {
    #[cfg(feature = "threads")]
    if count > 1 && parts_for(u64::MAX) > 1 {
        let inside = |index| {
            let before = INSIDE.replace(true);
            let result = task(index);
            INSIDE.set(before);
            result
        };
        return (0..count).into_par_iter().map(inside).collect();
    }
    (0..count).map(task).collect()
}

pub fn for_each(count: usize, task: impl Fn(usize) + Sync) {
    map(count, task);
}
