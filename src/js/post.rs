//! Sends a reply from the worker to the page.

use js_sys::{Array, Float32Array, Object, Reflect, Uint8Array};
use serde::Serialize;
use wasm_bindgen::prelude::*;
use web_sys::DedicatedWorkerGlobalScope;

use crate::worker::events::Reply;

pub fn scope() -> DedicatedWorkerGlobalScope {
    js_sys::global().unchecked_into()
}

/// The message is `{ reply, arrays, bytes }`. Its buffers are handed over, not copied.
pub fn post(reply: &Reply) {
    let bytes = Uint8Array::from(reply.bytes.as_slice());
    let buffers = Array::of1(&bytes.buffer());
    let arrays = Array::new();
    for values in &reply.arrays {
        let array = Float32Array::from(values.as_slice());
        buffers.push(&array.buffer());
        arrays.push(&array);
    }
    let serializer = serde_wasm_bindgen::Serializer::new().serialize_maps_as_objects(true);
    let plain = reply.serialize(&serializer).expect("a reply holds nothing that JavaScript cannot");
    let message = Object::new();
    for (name, value) in [("reply", plain), ("arrays", arrays.into()), ("bytes", bytes.into())] {
        let _ = Reflect::set(&message, &name.into(), &value);
    }
    let _ = scope().post_message_with_transfer(&message, &buffers);
}
