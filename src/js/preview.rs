//! The small module that draws the page's first picture, before the engine is fetched. Its one caller is www/worker.js.

mod post;

use attnscope::internal::worker::events::Reply;
use attnscope::internal::worker::preview;
use wasm_bindgen::prelude::*;

#[wasm_bindgen]
extern "C" {
    #[wasm_bindgen(js_namespace = performance)]
    fn now() -> f64;
}

/// Posts the reply to a run's request, and returns whether it could.
#[wasm_bindgen]
pub fn answer(id: u32, run: JsValue) -> bool {
    let Ok(request) = serde_wasm_bindgen::from_value(run) else { return false };
    let Some(reply) = preview(id, &request, now) else { return false };
    post::post(&reply);
    true
}

fn main() {}
