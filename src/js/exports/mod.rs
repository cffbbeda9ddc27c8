//! The calls that www/package/api.js wraps. It is the public face; these may change with it.

mod check;
mod explanation;
mod model;
mod trace;
mod training;

use js_sys::{Function, Promise};
use wasm_bindgen::prelude::*;
use wasm_bindgen_futures::future_to_promise;
use web_sys::AbortSignal;

use super::convert::to_js;
use super::host;
use crate::api::job::Job;
use crate::error::Error;
use crate::limits;

/// Long work lets messages and timers in this often, so that a signal can stop it.
const PAUSE_EVERY_MILLISECONDS: f64 = 30.0;

/// For a call that may also fail with whatever the caller's own callback throws.
type Thrown<T> = Result<T, JsValue>;

/// A panic is a bug of ours. It would otherwise show only as "unreachable".
#[wasm_bindgen(start)]
fn explain_panics() {
    std::panic::set_hook(Box::new(|panic| host::log_error(&panic.to_string())));
}

#[wasm_bindgen(js_name = reservedBytes)]
pub fn reserved_bytes() -> f64 {
    limits::reserved_so_far() as f64
}

/// Makes a language known by its code, which the calls with findings take.
#[wasm_bindgen(js_name = addLanguage)]
pub fn add_language(code: &str, catalogue: Option<String>) -> Result<(), Error> {
    crate::Language::read(code, catalogue.as_deref()).map(drop)
}

/// Calls the caller's callback, if there is one.
fn notify(callback: Option<&Function>, news: &impl serde::Serialize) -> Thrown<()> {
    if let Some(callback) = callback {
        callback.call1(&JsValue::UNDEFINED, &to_js(news))?;
    }
    Ok(())
}

#[derive(serde::Serialize)]
struct JobProgress {
    share: f32,
    activity: String,
}

/// Does a job in short stretches. Between them it tells its progress, and looks at the signal.
async fn run_job<T>(mut job: Job<T>, on_progress: Option<Function>, signal: Option<AbortSignal>) -> Thrown<T> {
    let mut has_work = true;
    while has_work {
        let (share, activity) = job.progress();
        notify(on_progress.as_ref(), &JobProgress { share, activity })?;
        host::next_task().await;
        if signal.as_ref().is_some_and(AbortSignal::aborted) {
            return Err(Error::Cancelled.into());
        }
        let start = host::clock();
        while has_work && host::clock() - start < PAUSE_EVERY_MILLISECONDS {
            has_work = job.step()?;
        }
    }
    Ok(job.finish()?)
}

/// The job owns what it works on, so the caller may free a model or a trace before the promise is settled.
fn promise_of<T: serde::Serialize + 'static>(
    job: Job<T>,
    on_progress: Option<Function>,
    signal: Option<AbortSignal>,
) -> Promise {
    future_to_promise(async { Ok(to_js(&run_job(job, on_progress, signal).await?)) })
}
