//! Small services of the browser.

use js_sys::{Array, Promise, Uint8Array};
use leptos::prelude::*;
use wasm_bindgen::prelude::*;
use wasm_bindgen_futures::JsFuture;
use web_sys::{Blob, BlobPropertyBag, HtmlAnchorElement, HtmlElement, Response, Url};

pub type Thrown<T> = Result<T, JsValue>;

pub async fn wait<T: JsCast>(promise: Promise) -> Thrown<T> {
    JsFuture::from(promise).await.map(JsCast::unchecked_into)
}

/// A property of an object; `undefined` if it has none.
pub fn field(object: &JsValue, name: &str) -> JsValue {
    js_sys::Reflect::get(object, &name.into()).unwrap_or(JsValue::UNDEFINED)
}

pub fn object(fields: impl IntoIterator<Item = (impl AsRef<str>, JsValue)>) -> JsValue {
    let object = js_sys::Object::new();
    for (name, value) in fields {
        let _ = js_sys::Reflect::set(&object, &name.as_ref().into(), &value);
    }
    object.into()
}

pub fn blob(bytes: &[u8], media_type: &str) -> Thrown<Blob> {
    let options = BlobPropertyBag::new();
    options.set_type(media_type);
    Blob::new_with_u8_array_sequence_and_options(&Array::of1(&Uint8Array::from(bytes)), &options)
}

/// One of the site's own files.
pub async fn fetch_blob(path: &str) -> Thrown<Blob> {
    let response: Response = wait(window().fetch_with_str(path)).await?;
    if response.ok() { wait(response.blob()?).await } else { Err(response.status().into()) }
}

pub fn download(name: &str, blob: &Blob) -> Thrown<()> {
    let (link, address) = (
        document().create_element("a")?.unchecked_into::<HtmlAnchorElement>(),
        Url::create_object_url_with_blob(blob)?,
    );
    link.set_href(&address);
    link.set_download(name);
    link.click();
    // Some browsers start reading only after the click has been handled.
    set_timeout(move || _ = Url::revoke_object_url(&address), std::time::Duration::from_secs(60));
    Ok(())
}

/// A signal that outlives a visit, where the browser allows storage.
pub fn remembered(name: &'static str) -> RwSignal<String> {
    let (key, storage) = (format!("attnscope-v1-{name}"), || window().local_storage().ok().flatten());
    let value = RwSignal::new(storage().and_then(|storage| storage.get_item(&key).ok()?).unwrap_or_default());
    Effect::watch(
        move || value.get(),
        move |value, _, _| _ = storage().map(|storage| storage.set_item(&key, value)),
        false,
    );
    value
}

pub fn focus(selector: &str) {
    if let Ok(Some(element)) = document().query_selector(selector) {
        let _ = element.unchecked_into::<HtmlElement>().focus();
    }
}

/// Scrolls no further than it takes to show an element.
pub fn reveal(selector: &'static str) {
    request_animation_frame(move || {
        let options = web_sys::ScrollIntoViewOptions::new();
        options.set_block(web_sys::ScrollLogicalPosition::Nearest);
        if let Ok(Some(element)) = document().query_selector(selector) {
            element.scroll_into_view_with_scroll_into_view_options(&options);
        }
    });
}

/// Starts keeping the site for offline use. It fails, harmlessly, wherever service workers are not allowed.
pub fn keep_offline() {
    if !field(&window().navigator(), "serviceWorker").is_undefined() {
        let registered = window().navigator().service_worker().register("./offline.js");
        wasm_bindgen_futures::spawn_local(async { _ = wait::<JsValue>(registered).await });
    }
}
