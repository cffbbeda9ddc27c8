//! What the page keeps in the browser, and what it cannot.

use attnscope::internal::language::t;
use attnscope::internal::limits::readable;
use attnscope::internal::page::{Action, STORAGE_BYTES, State};
use leptos::prelude::*;

use crate::app::App;
use crate::host;
use crate::widgets::{button, hint};

pub fn storage(app: App) -> impl IntoView {
    let used = app.watch(|state| {
        let [used, most, shelved] = [state.stored_bytes(), STORAGE_BYTES, state.shelved_bytes()].map(readable);
        t!("Files take {used} of {most}, and those that were put aside {shelved}.", used, most, shelved)
    });
    let clear = move || {
        app.send(Action::ClearStorage);
        host::storage::clear();
    };
    view! {
        {hint(t("Your settings, files, pictures and sounds, the trained model and the pinned run outlive a reload. Downloaded models are apart, under Pretrained."))}
        <p class="hint">{used}</p>
        {super::shelf::list(app)}
        {button(t("Clear them and start afresh"), "", clear)}
        {hint(t("Clearing cannot be undone. Files that another open tab may need go once it is closed."))}
    }
}

pub fn not_kept(app: App) -> impl IntoView {
    let sentences = app.watch(State::not_kept);
    move || sentences.get().into_iter().map(|text| view! { <p class="notice" role="status">{text}</p> }).collect_view()
}
