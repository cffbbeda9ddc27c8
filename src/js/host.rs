//! The few things that a window, a worker and Node all have.

use wasm_bindgen::prelude::*;
use wasm_bindgen_futures::JsFuture;
use web_sys::{MessageChannel, RequestInit};

#[wasm_bindgen]
extern "C" {
    #[wasm_bindgen(js_namespace = performance, js_name = now)]
    fn performance_now() -> f64;

    pub fn fetch(url: &str, options: &RequestInit) -> js_sys::Promise;

    #[wasm_bindgen(js_namespace = console, js_name = error)]
    pub fn log_error(message: &str);
}

/// Milliseconds since the start.
pub fn clock() -> f64 {
    performance_now()
}

/// Lets waiting messages and timers in. A resolved promise would not, and a timer would wait 4 ms.
pub async fn breathe() {
    let Ok(channel) = MessageChannel::new() else { return };
    let arrival = js_sys::Promise::new(&mut |resolve, _| channel.port1().set_onmessage(Some(&resolve)));
    if channel.port2().post_message(&JsValue::NULL).is_ok() {
        let _ = JsFuture::from(arrival).await;
    }
    // An open port would keep Node from exiting.
    channel.port1().close();
}

/// A property of an object; `undefined` if it has none, or is no object.
pub fn field(object: &JsValue, name: &str) -> JsValue {
    js_sys::Reflect::get(object, &name.into()).unwrap_or(JsValue::UNDEFINED)
}

/// What a thrown value says.
pub fn reason(thrown: &JsValue) -> String {
    field(thrown, "message").as_string().or_else(|| thrown.as_string()).unwrap_or_else(|| "no reason given".to_owned())
}
