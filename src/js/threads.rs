//! Starts rayon's pool on the workers that www/engine.js has made.
//!
//! The thread that calls the engine is one of the pool, so it works instead of sleeping until the others are done.

use std::sync::{Condvar, Mutex};

use rayon::{ThreadBuilder, ThreadPoolBuilder};
use wasm_bindgen::prelude::*;

use crate::kernel::parallel;

/// Rayon's threads that no worker has taken up yet.
static UNCLAIMED: Mutex<Vec<ThreadBuilder>> = Mutex::new(Vec::new());
static ARRIVAL: Condvar = Condvar::new();
const UNPOISONED: &str = "a panic aborts";

/// Gives the calling worker to the pool. It never returns.
#[wasm_bindgen]
pub fn help() {
    let unclaimed = UNCLAIMED.lock().expect(UNPOISONED);
    let thread = ARRIVAL.wait_while(unclaimed, |unclaimed| unclaimed.is_empty()).expect(UNPOISONED).pop();
    thread.into_iter().for_each(ThreadBuilder::run);
}

/// Blocks until `threads` − 1 workers have called [`help`].
#[wasm_bindgen(js_name = startPool)]
pub fn start_pool(threads: usize) -> Result<(), JsError> {
    let offer = |thread| {
        UNCLAIMED.lock().expect(UNPOISONED).push(thread);
        ARRIVAL.notify_one();
        Ok(())
    };
    ThreadPoolBuilder::new().num_threads(threads).use_current_thread().spawn_handler(offer).build_global()?;
    parallel::use_threads(threads);
    Ok(())
}
