//! The bar at the top: where the model comes from, sharing, and the theme.

use attnscope::internal::page::{Action, State, TourStop};
use leptos::ev::{FocusEvent, KeyboardEvent};
use leptos::prelude::*;
use wasm_bindgen::prelude::*;

use crate::app::App;
use crate::host::address;
use crate::widgets::{action_button, hint, tabs, when};
use crate::{browser, export};

pub fn header(app: App) -> impl IntoView {
    let tab = app.binding(|state| state.tabs.chosen, Action::SwitchTab);
    view! {
        <header>
            <h1><img src="./icon.svg" alt="" />"attnscope"</h1>
            {tabs("Model", tab)}
            <div class="actions">
                {action_button(app, "Tour", "quiet", Action::Tour(Some(TourStop::Untrained)))}
                {popup("Share", move || share(app))}
                {popup("Export", move || export::menu(app))}
                {theme_button(app)}
            </div>
        </header>
    }
}

fn theme_button(app: App) -> impl IntoView {
    // "light" or "dark", or empty to follow the system.
    let chosen = RwSignal::new(browser::recall("theme"));
    let system_is_dark = system_is_dark();
    Effect::new(move || {
        let dark = chosen.with(|theme| if theme.is_empty() { system_is_dark.get() } else { theme == "dark" });
        if let Some(root) = document().document_element() {
            let _ = root.set_attribute("data-theme", if dark { "dark" } else { "light" });
        }
        app.dark.set(dark);
    });
    let toggle = move |_| {
        let theme = if app.dark.get_untracked() { "light" } else { "dark" };
        browser::remember("theme", theme);
        chosen.set(theme.to_owned());
    };
    view! {
        <button class="quiet" aria-label="Dark theme" aria-pressed=move || app.dark.get().to_string() on:click=toggle>"◐"</button>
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

/// A button with a panel under it, which closes on Escape or a click elsewhere.
fn popup<V: IntoView + 'static>(title: &'static str, content: impl Fn() -> V + Send + Sync + 'static) -> impl IntoView {
    let open = RwSignal::new(false);
    let root = NodeRef::<leptos::html::Div>::new();
    window_event_listener(leptos::ev::pointerdown, move |event| {
        let target = event.target().and_then(|target| target.dyn_into::<web_sys::Node>().ok());
        let is_inside = root.get_untracked().is_some_and(|root| root.contains(target.as_ref()));
        if !is_inside && open.get_untracked() {
            open.set(false);
        }
    });
    let on_key = move |event: KeyboardEvent| {
        if event.key() == "Escape" {
            open.set(false);
        }
    };
    let toggle = move |_| open.update(|open| *open = !*open);
    view! {
        <div class="popup" node_ref=root on:keydown=on_key>
            <button class="quiet" aria-expanded=move || open.get().to_string() on:click=toggle>{title}</button>
            {when(move || open.get(), move || view! { <div class="card stack">{content()}</div> })}
        </div>
    }
}

fn share(app: App) -> impl IntoView {
    let link = app.watch(|state| address::with_fragment(&state.fragment()));
    let left_behind = app.watch(State::left_behind);
    let copied = RwSignal::new(None::<String>);
    let text = link.get_untracked();
    leptos::task::spawn_local(async move {
        if browser::copy(&text).await {
            copied.try_set(Some(text));
        }
    });
    let is_copied = move || copied.get() == Some(link.get());
    let select_all = |event: FocusEvent| event_target::<web_sys::HtmlInputElement>(&event).select();
    view! {
        <input type="text" readonly aria-label="Link" prop:value=link on:focus=select_all />
        <p role="status">{move || is_copied().then_some("Copied. ")}"The link restores the model, input, view and selection."</p>
        {move || left_behind.get().into_iter().map(hint).collect_view()}
    }
}
