//! Loops that use rayon's threads with the `threads` feature, and are plain loops without it.
//!
//! Which thread runs a task is left to chance, so no task's result may depend on it.

use std::cell::Cell;
use std::mem::MaybeUninit;
use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering};

/// Multiply-adds below which handing work to another thread costs more than it saves.
const WORTH_SPLITTING: u64 = 200_000;
/// Several parts for each thread let one that is late or slow take fewer of them.
const PARTS_PER_THREAD: usize = 8;
const UNPOISONED: &str = "each lock is taken by one task";

/// Stays 1 until a pool is running: in wasm, touching rayon earlier would keep the pool from starting.
static THREADS: AtomicUsize = AtomicUsize::new(1);

thread_local! {
    /// Set within a parallel loop, whose threads are all busy already.
    static INSIDE: Cell<bool> = const { Cell::new(false) };
}

/// Says how many threads rayon's global pool has.
#[cfg(all(feature = "threads", feature = "js"))]
pub fn use_threads(count: usize) {
    THREADS.store(count.max(1), Ordering::Relaxed);
}

fn pool_size() -> usize {
    #[cfg(feature = "threads")]
    if cfg!(not(target_arch = "wasm32")) {
        return rayon::current_num_threads();
    }
    THREADS.load(Ordering::Relaxed)
}

/// How many threads are worth using on a job of this many multiply-adds.
fn threads_for(work: u64) -> usize {
    let threads = if cfg!(feature = "threads") && !INSIDE.get() { pool_size() } else { 1 };
    (work / WORTH_SPLITTING + 1).min(threads as u64) as usize
}

/// Into how many parts to split such a job.
pub fn parts_for(work: u64) -> usize {
    match threads_for(work) {
        1 => 1,
        threads => threads * PARTS_PER_THREAD,
    }
}

/// Runs `task(0)`, `task(1)` and so on.
pub fn for_each(count: usize, task: &(dyn Fn(usize) + Sync)) {
    #[cfg(feature = "threads")]
    if let threads @ 2.. = threads_for(u64::MAX).min(count) {
        return pool::share(threads, count, task);
    }
    (0..count).for_each(task);
}

/// The results of `task(0)`, `task(1)` and so on, in that order whichever thread ran them.
pub fn map<T: Send>(count: usize, task: impl Fn(usize) -> T + Sync) -> Vec<T> {
    let results: Vec<_> = (0..count).map(|_| Mutex::new(None)).collect();
    for_each(count, &|index| {
        let result = task(index);
        *results[index].lock().expect(UNPOISONED) = Some(result);
    });
    results.into_iter().filter_map(|result| result.into_inner().expect(UNPOISONED)).collect()
}

/// Runs `task` on each item, with its index.
pub fn for_each_mut<T: Send>(items: &mut [T], task: impl Fn(usize, &mut T) + Sync) {
    let items: Vec<_> = items.iter_mut().map(Mutex::new).collect();
    for_each(items.len(), &|index| task(index, &mut items[index].lock().expect(UNPOISONED)));
}

/// `count` rows of `width` values, one after another. `fill` gets each row's index, and the row as zeros.
///
/// `cost` is what one value takes, counted in multiply-adds.
pub fn rows(count: usize, width: usize, cost: u64, fill: &(dyn Fn(usize, &mut [f32]) + Sync)) -> Vec<f32> {
    let len = count.checked_mul(width).expect("sizes are limited");
    let mut values = Vec::with_capacity(len);
    if len == 0 {
        return values;
    }
    // Each thread clears its own band, which would otherwise have to come over from another core's cache.
    let fill_band = |first: usize, band: &mut [MaybeUninit<f32>]| {
        // SAFETY: the bytes are those of `band`, and once cleared they are valid floats.
        let band = unsafe {
            band.as_mut_ptr().write_bytes(0, band.len());
            band.assume_init_mut()
        };
        for (offset, row) in band.chunks_exact_mut(width).enumerate() {
            fill(first + offset, row);
        }
    };
    let room = &mut values.spare_capacity_mut()[..len];
    match parts_for(len as u64 * cost) {
        1 => fill_band(0, room),
        parts => {
            let height = count.div_ceil(parts);
            let mut bands: Vec<_> = room.chunks_mut(height * width).collect();
            for_each_mut(&mut bands, |index, band| fill_band(index * height, band));
        }
    }
    // SAFETY: the bands cover `len` values, and each was cleared.
    unsafe { values.set_len(len) };
    values
}

#[cfg(feature = "threads")]
mod pool {
    use std::sync::atomic::{AtomicUsize, Ordering};

    use super::{INSIDE, THREADS};
    use crate::kernel::recycling::{self, Recycling};

    // Only the engine takes this allocator. Its helpers allocate before they have thread-local storage.
    #[cfg_attr(all(feature = "js", target_arch = "wasm32"), global_allocator)]
    #[cfg_attr(not(all(feature = "js", target_arch = "wasm32")), expect(dead_code))]
    static ALLOCATOR: Recycling = Recycling { active: || THREADS.load(Ordering::Relaxed) > 1 && INSIDE.get() };

    // Waking a thread takes longer than most of a short input's loops, and rayon sends its own to sleep within
    // microseconds. So ours look for work this often first, which takes a few tenths of a millisecond.
    const LOOKS: usize = 10_000;

    /// How many threads are looking for work, or about to.
    static LOOKING: AtomicUsize = AtomicUsize::new(0);

    /// Runs the tasks on this thread and on `threads` − 1 others. Each takes the next task that is left.
    pub fn share(threads: usize, count: usize, task: &(dyn Fn(usize) + Sync)) {
        let next = AtomicUsize::new(0);
        let done = AtomicUsize::new(0);
        let work = || {
            let was_inside = INSIDE.replace(true);
            let mut done_here = 0;
            loop {
                let index = next.fetch_add(1, Ordering::Relaxed);
                if index >= count {
                    break;
                }
                task(index);
                done_here += 1;
            }
            done.fetch_add(done_here, Ordering::Relaxed);
            INSIDE.set(was_inside);
            recycling::release();
        };
        keep_awake();
        rayon::in_place_scope(|scope| {
            for _ in 1..threads {
                scope.spawn(|_| work());
            }
            work();
            // This also takes back what no other thread has started.
            for _ in 0..LOOKS {
                if done.load(Ordering::Relaxed) >= count {
                    break;
                }
                rayon::yield_now();
            }
        });
    }

    /// Has the other threads look for work, unless some still do.
    fn keep_awake() {
        let caller = rayon::current_thread_index();
        let others = rayon::current_num_threads() - usize::from(caller.is_some());
        if LOOKING.compare_exchange(0, others, Ordering::Relaxed, Ordering::Relaxed).is_ok() {
            rayon::spawn_broadcast(move |thread| {
                if Some(thread.index()) != caller {
                    while find_and_run_job() {}
                    LOOKING.fetch_sub(1, Ordering::Relaxed);
                }
            });
        }
    }

    /// Whether there was one.
    fn find_and_run_job() -> bool {
        (0..LOOKS).any(|_| rayon::yield_now() == Some(rayon::Yield::Executed))
    }
}
