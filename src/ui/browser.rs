//! Small services of the browser.

use js_sys::{Array, Promise, Uint8Array};
use leptos::ev::EventDescriptor;
use leptos::prelude::*;
use leptos::prelude::{on_cleanup, window_event_listener};
use wasm_bindgen::prelude::*;
use wasm_bindgen_futures::JsFuture;
use web_sys::{Blob, BlobPropertyBag, Element, HtmlElement, Response, Storage};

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

/// What index.html says under a name.
pub fn meta(name: &str) -> String {
    let tag = document().query_selector(&format!("meta[name={name}]")).ok().flatten();
    tag.and_then(|tag| tag.get_attribute("content")).unwrap_or_default()
}

/// The address of a file in the folder of this page's own release.
pub fn in_release(file: &str) -> String {
    meta("release") + file
}

/// A setting that stands between the `?` and the `#` of the address.
pub fn query(wanted: &str) -> Option<String> {
    let query = window().location().search().ok()?;
    let pairs: Vec<(String, String)> = serde_urlencoded::from_str(query.trim_start_matches('?')).ok()?;
    pairs.into_iter().find(|(name, _)| name == wanted).map(|(_, value)| value)
}

/// Listens on the window for as long as the view that calls this is there.
pub fn on_window<E: EventDescriptor<EventType: JsCast> + 'static>(event: E, handler: impl Fn(E::EventType) + 'static) {
    let listener = window_event_listener(event, handler);
    on_cleanup(|| listener.remove());
}

/// One of the site's own files.
pub async fn fetch_blob(path: &str) -> Thrown<Blob> {
    let response: Response = wait(window().fetch_with_str(path)).await?;
    if response.ok() { wait(response.blob()?).await } else { Err(response.status().into()) }
}

/// This tab's own storage, and the one that all tabs share. An embedded view has neither.
pub fn storages() -> [Option<Storage>; 2] {
    if is_embedded() {
        return [None, None];
    }
    [window().session_storage(), window().local_storage()].map(|storage| storage.ok().flatten())
}

pub fn is_embedded() -> bool {
    crate::embed::asked().is_some()
}

/// Whether the heatmap stands under the grid, and not beside it. The width is that of layout.css.
pub fn is_narrow() -> bool {
    window().match_media("(max-width: 1100px)").ok().flatten().is_some_and(|query| query.matches())
}

fn setting_key(name: &str) -> String {
    format!("attnscope-v1-{name}")
}

/// A setting from an earlier visit. Empty if there is none, or if the browser allows no storage.
pub fn recall(name: &str) -> String {
    let [_, storage] = storages();
    storage.and_then(|storage| storage.get_item(&setting_key(name)).ok()?).unwrap_or_default()
}

pub fn remember(name: &str, value: &str) {
    if let [_, Some(storage)] = storages() {
        let _ = storage.set_item(&setting_key(name), value);
    }
}

/// Whether this visit began with a reload, and not with a link or a typed address.
pub fn was_reloaded() -> bool {
    let entries = window().performance().map(|performance| performance.get_entries_by_type("navigation"));
    entries.is_some_and(|entries| field(&entries.get(0), "type") == "reload")
}

pub fn focus(selector: &str) {
    if let Ok(Some(element)) = document().query_selector(selector) {
        let _ = element.unchecked_into::<HtmlElement>().focus();
    }
}

/// Scrolls no further than it takes to show an element.
pub fn scroll_to(element: &Element) {
    let options = web_sys::ScrollIntoViewOptions::new();
    options.set_block(web_sys::ScrollLogicalPosition::Nearest);
    element.scroll_into_view_with_scroll_into_view_options(&options);
}

/// The same, once the page has been drawn.
pub fn reveal(selector: impl Into<String>) {
    let selector = selector.into();
    request_animation_frame(move || {
        if let Ok(Some(element)) = document().query_selector(&selector) {
            scroll_to(&element);
        }
    });
}

/// Opens a folded section, scrolls to it and puts the focus on its first menu.
pub fn unfold(selector: &'static str) {
    if let Ok(Some(section)) = document().query_selector(selector) {
        let _ = section.set_attribute("open", "");
        // Its content is built only once the browser has told of the opening.
        let _ = section.dispatch_event(&web_sys::Event::new("toggle").expect("the name is valid"));
    }
    request_animation_frame(move || focus(&format!("{selector} select")));
    reveal(selector);
}

/// Returns whether the clipboard took the text. A page that is served over plain HTTP has none.
pub async fn copy(text: &str) -> bool {
    let navigator = window().navigator();
    !field(&navigator, "clipboard").is_undefined()
        && wait::<JsValue>(navigator.clipboard().write_text(text)).await.is_ok()
}
