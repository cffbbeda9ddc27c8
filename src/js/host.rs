//! The few things that a window, a worker and Node all have.

use js_sys::{Array, Function, Promise};
use wasm_bindgen::prelude::*;
use wasm_bindgen_futures::JsFuture;
use web_sys::{MessageChannel, RequestInit};

use crate::language::t;

#[wasm_bindgen]
extern "C" {
    #[wasm_bindgen(js_namespace = performance, js_name = now)]
    fn performance_now() -> f64;

    pub fn fetch(url: &str, options: &RequestInit) -> Promise;

    #[wasm_bindgen(js_name = setTimeout)]
    fn set_timeout(callback: &Function, milliseconds: u32) -> JsValue;

    #[wasm_bindgen(js_name = clearTimeout)]
    fn clear_timeout(timer: &JsValue);

    #[wasm_bindgen(js_namespace = console, js_name = error)]
    pub fn log_error(message: &str);
}

/// Milliseconds since the start.
pub fn clock() -> f64 {
    performance_now()
}

/// Lets waiting messages and timers in. A resolved promise would not, and a timer would wait 4 ms.
#[wasm_bindgen(js_name = nextTask)]
pub async fn next_task() {
    let Ok(channel) = MessageChannel::new() else { return };
    let arrival = Promise::new(&mut |resolve, _| channel.port1().set_onmessage(Some(&resolve)));
    if channel.port2().post_message(&JsValue::NULL).is_ok() {
        let _ = JsFuture::from(arrival).await;
    }
    // An open port would keep Node from exiting.
    channel.port1().close();
}

pub async fn sleep(milliseconds: u32) {
    settle(Promise::new(&mut |resolve, _| _ = set_timeout(&resolve, milliseconds))).await;
}

/// The outcome of a promise for an object, or `None` if it takes longer than `seconds`.
pub async fn within(seconds: u32, promise: &Promise) -> Option<Result<JsValue, JsValue>> {
    // After a long computation a timer can fire ahead of bytes that have long arrived. The second wait lets them in.
    const SECOND_WAIT: u32 = 200;
    for milliseconds in [1000 * seconds - SECOND_WAIT, SECOND_WAIT] {
        let mut timer = JsValue::UNDEFINED;
        let timeout = Promise::new(&mut |resolve, _| timer = set_timeout(&resolve, milliseconds));
        let outcome = JsFuture::from(Promise::race(&Array::of2(promise, &timeout))).await;
        clear_timeout(&timer);
        let timed_out = outcome.as_ref().is_ok_and(|value| !value.is_object());
        if !timed_out {
            return Some(outcome);
        }
    }
    None
}

/// What a promise resolves to, or `None` if it is rejected.
pub async fn settle(promise: Promise) -> Option<JsValue> {
    JsFuture::from(promise).await.ok()
}

/// Lets a promise run on, without its failure counting as an unhandled rejection.
pub fn ignore(promise: Promise) {
    wasm_bindgen_futures::spawn_local(async {
        settle(promise).await;
    });
}

/// A property of an object; `undefined` if it has none, or is no object.
pub fn field(object: &JsValue, name: &str) -> JsValue {
    js_sys::Reflect::get(object, &name.into()).unwrap_or(JsValue::UNDEFINED)
}

/// What a thrown value says.
pub fn reason(thrown: &JsValue) -> String {
    let message = field(thrown, "message").as_string();
    message.or_else(|| thrown.as_string()).unwrap_or_else(|| t("no reason given").to_owned())
}
