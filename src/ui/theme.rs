//! Light or dark.

use attnscope::internal::language::t;
use leptos::prelude::*;
use wasm_bindgen::prelude::*;

use crate::app::App;
use crate::browser;

/// Keeps the page in the theme that it returns: "light" or "dark", or empty to follow the system.
pub fn follow(app: App) -> RwSignal<String> {
    let chosen = RwSignal::new(browser::recall("theme"));
    let system_is_dark = system_is_dark();
    Effect::new(move || {
        let dark = chosen.with(|theme| if theme.is_empty() { system_is_dark.get() } else { theme == "dark" });
        if let Some(root) = document().document_element() {
            let _ = root.set_attribute("data-theme", if dark { "dark" } else { "light" });
        }
        app.dark.set(dark);
    });
    chosen
}

pub fn button(app: App, chosen: RwSignal<String>) -> impl IntoView {
    let toggle = move |_| {
        let theme = if app.dark.get_untracked() { "light" } else { "dark" };
        browser::remember("theme", theme);
        chosen.set(theme.to_owned());
    };
    view! {
        <button class="quiet" aria-label=t("Dark theme") aria-pressed=move || app.dark.get().to_string() on:click=toggle>"◐"</button>
    }
}

fn system_is_dark() -> RwSignal<bool> {
    let is_dark = RwSignal::new(false);
    if let Ok(Some(query)) = window().match_media("(prefers-color-scheme: dark)") {
        is_dark.set(query.matches());
        let on_change = move |event: JsValue| is_dark.set(browser::field(&event, "matches").is_truthy());
        query.set_onchange(Some(Closure::<dyn Fn(JsValue)>::new(on_change).into_js_value().unchecked_ref()));
        // A list that nothing refers to may be collected, and its listener with it.
        std::mem::forget(query);
    }
    is_dark
}
