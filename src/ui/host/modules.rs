//! The WebAssembly modules that the worker fetches: the bar that shows them arrive, and their offline copy.

use attnscope::internal::language::t;
use leptos::prelude::{document, window};
use leptos::task::spawn_local;
use wasm_bindgen::{JsCast, JsValue};
use web_sys::{HtmlProgressElement, ServiceWorkerRegistration};

use crate::browser::{Thrown, field, is_embedded, wait};

/// It stands in index.html, and www/main.js has filled it as far as the page's own module goes.
fn progress_bar() -> Option<HtmlProgressElement> {
    document().get_element_by_id("loading").map(JsCast::unchecked_into)
}

pub fn add_progress(bytes: f64) {
    if let Some(bar) = progress_bar() {
        bar.set_value(bar.value() + bytes);
    }
}

pub fn hide_progress() {
    if let Some(bar) = progress_bar() {
        bar.remove();
    }
}

/// Keeps the site, and the module in `folder` or the catalogue of that name, for offline use. It fails, harmlessly, wherever service workers are not allowed.
pub fn keep_offline(folder: String) {
    if !is_embedded() && !field(&window().navigator(), "serviceWorker").is_undefined() {
        spawn_local(async move { _ = tell_service_worker(&folder).await });
    }
}

async fn tell_service_worker(folder: &str) -> Thrown<()> {
    let registering = window().navigator().service_worker().register("./offline.js");
    // Whatever blocks service workers may answer with nothing.
    let registration: ServiceWorkerRegistration = wait::<JsValue>(registering).await?.dyn_into()?;
    // The host's files belong to the newest release.
    let newest = registration.installing().or(registration.waiting()).or(registration.active());
    newest.ok_or(t("it could not be installed"))?.post_message(&folder.into())
}
