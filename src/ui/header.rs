//! The bar at the top: where the model comes from, sharing, and the theme.

use attnscope::internal::worker::requests::Source;
use leptos::prelude::*;
use wasm_bindgen::prelude::*;

use crate::state::settings::{InputKind, Tab};
use crate::state::{App, bind, hub, link};
use crate::widgets::{Binding, button, hint, tabs};
use crate::{browser, export};

pub fn header(app: App) -> impl IntoView {
    follow_theme(app);
    let tab = Binding::new(move || app.settings.with(|settings| settings.tab), move |tab| switch(app, tab));
    let toggle_theme = move |_| app.theme.set(if app.dark.get_untracked() { "light" } else { "dark" }.into());
    view! {
        <header>
            <h1><img src="./icon.svg" alt="" />"attnscope"</h1>
            {tabs("Model", tab, Tab::MENU)}
            <div class="actions">
                {button("Tour", "quiet", move || crate::tour::go(app, 0))}
                {popup("Share", move || share(app))}
                {popup("Export", move || export::menu(app))}
                <button class="quiet" aria-label="Dark theme" aria-pressed=move || app.dark.get().to_string() on:click=toggle_theme>"◐"</button>
            </div>
        </header>
    }
}

/// Each tab keeps its model, which may need another kind of input than the last one took.
fn switch(app: App, tab: Tab) {
    bind!(app, tab).set.run(tab);
    let info = match tab {
        Tab::Build => None,
        Tab::Pretrained => app.hub.loaded.get_untracked().map(|loaded| loaded.1),
        Tab::Files => app.files.weights.get_untracked().and_then(|weights| weights.model),
    };
    if let Some(info) = info {
        app.training.give_text_back(app);
        hub::suit_input(app, &info);
    } else if untrack(|| app.training.source(&app.settings.read())).is_some() {
        app.training.next_example(app);
    } else if app.settings.with_untracked(|settings| settings.input == InputKind::Vectors) && tab != Tab::Files {
        app.change(|settings| settings.input = InputKind::Text);
    }
}

fn follow_theme(app: App) {
    let system = RwSignal::new(false);
    if let Ok(Some(query)) = window().match_media("(prefers-color-scheme: dark)") {
        system.set(query.matches());
        let on_change = Closure::<dyn Fn(JsValue)>::new(move |event: JsValue| {
            system.set(browser::field(&event, "matches").is_truthy())
        });
        query.set_onchange(Some(on_change.into_js_value().unchecked_ref()));
        // A list that nothing refers to may be collected, and its listener with it.
        std::mem::forget(query);
    }
    Effect::new(move || {
        let dark = app.theme.with(|theme| if theme.is_empty() { system.get() } else { theme == "dark" });
        let _ = document()
            .document_element()
            .map(|root| root.set_attribute("data-theme", if dark { "dark" } else { "light" }));
        app.dark.set(dark);
    });
}

/// A button with a panel under it, which closes on Escape or a click elsewhere.
fn popup<V: IntoView + 'static>(title: &'static str, content: impl Fn() -> V + Send + Sync + 'static) -> impl IntoView {
    let (open, root) = (RwSignal::new(false), NodeRef::<leptos::html::Div>::new());
    window_event_listener(leptos::ev::pointerdown, move |event| {
        let inside = root
            .get_untracked()
            .is_some_and(|root| root.contains(event.target().as_ref().and_then(|target| target.dyn_ref())));
        if !inside && open.get_untracked() {
            open.set(false);
        }
    });
    let on_key = move |event: leptos::ev::KeyboardEvent| {
        if event.key() == "Escape" {
            open.set(false);
        }
    };
    view! {
        <div class="popup" node_ref=root on:keydown=on_key>
            <button class="quiet" aria-expanded=move || open.get().to_string() on:click=move |_| open.update(|open| *open = !*open)>{title}</button>
            {crate::widgets::when(move || open.get(), move || view! { <div class="card stack">{content()}</div> })}
        </div>
    }
}

fn share(app: App) -> impl IntoView {
    let address = app.settings.with_untracked(link::publish);
    let copied = RwSignal::new(false);
    if !browser::field(&window().navigator(), "clipboard").is_undefined() {
        let written = window().navigator().clipboard().write_text(&address);
        leptos::task::spawn_local(async move { _ = copied.try_set(browser::wait::<JsValue>(written).await.is_ok()) });
    }
    let (source, input) = (app.shown.get().map(|shown| shown.subject.source.clone()), app.settings.read().input);
    let select_all = |event: leptos::ev::FocusEvent| event_target::<web_sys::HtmlInputElement>(&event).select();
    let left_behind = [
        (
            matches!(source, Some(Source::Own { .. } | Source::Imported(_))) || input == InputKind::Vectors,
            "Your files cannot travel with a link. Send them separately.",
        ),
        (
            matches!(input, InputKind::Picture | InputKind::Sound) && app.files.own_media.get(),
            "Your picture or sound cannot travel with a link, so it opens on the sample.",
        ),
        (
            matches!(source, Some(Source::Trained { .. })),
            "Trained weights cannot travel with a link, so it opens untrained. Download the model to send it.",
        ),
        (app.pinned.with(Option::is_some), "The pinned run cannot travel with a link."),
    ];
    view! {
        <input type="text" readonly aria-label="Link" value=address on:focus=select_all />
        <p role="status">{move || if copied.get() { "Copied. " } else { "" }}"The link restores the model, input, view and selection."</p>
        {left_behind.iter().filter(|caveat| caveat.0).map(|caveat| hint(caveat.1)).collect_view()}
    }
}
