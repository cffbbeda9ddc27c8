//! The calls that www/package/api.js wraps. It is the public face; these may change with it.

mod check;
mod explanation;
mod model;
mod trace;
mod training;

use js_sys::Function;
use wasm_bindgen::prelude::*;

use super::convert::to_js;
use super::host;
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

/// Calls the caller's callback, if there is one.
fn notify(callback: Option<&Function>, news: &impl serde::Serialize) -> Thrown<()> {
    if let Some(callback) = callback {
        callback.call1(&JsValue::UNDEFINED, &to_js(news))?;
    }
    Ok(())
}
