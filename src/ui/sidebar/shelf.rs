//! What was replaced or removed, and the way to bring it back.

use attnscope::internal::language::t;
use attnscope::internal::page::{Action, SHELF_ENTRIES, Shelved};
use leptos::prelude::*;

use crate::app::App;
use crate::widgets::{hint, single_click_button, switch};

/// The offer at the top of the page.
pub fn news(app: App) -> impl IntoView {
    let entry = app.watch(|state| {
        let Shelved { id, name, is_from_elsewhere, .. } = state.shelf_news()?;
        Some((*id, name.clone(), *is_from_elsewhere))
    });
    switch(entry, move |entry| {
        let (id, name, is_from_elsewhere) = entry?;
        let (text, verb) = if is_from_elsewhere {
            (t!("Kept from another tab: {name}.", name), t("Bring it back"))
        } else {
            (t!("Put aside: {name}.", name), t("Undo"))
        };
        Some(view! {
            <section class="card banner shelf-news" aria-label=t("Put aside")>
                <p class="grow" aria-live="polite">{text}</p>
                {single_click_button(verb, verb, move || app.send(Action::BringBack(id)))}
                <button class="quiet" aria-label=t("Close") on:click=move |_| app.send(Action::DismissShelfNews)>"✕"</button>
            </section>
        })
    })
}

pub fn list(app: App) -> impl IntoView {
    let entries = app.watch(|state| state.shelf().map(|entry| (entry.id, entry.name.clone())).collect::<Vec<_>>());
    let row = move |(id, name): (_, String)| {
        view! {
            <div class="row">
                <bdi class="grow">{name.clone()}</bdi>
                {single_click_button(t("Bring back"), t!("Bring back {name}", name), move || app.send(Action::BringBack(id)))}
                {single_click_button(t("Delete"), t!("Delete {name}", name), move || app.send(Action::DeleteShelved(id)))}
            </div>
        }
    };
    switch(entries, move |entries| {
        let about =
            t!("Put aside, the newest first. The last {shelf_entries} are kept:", shelf_entries = SHELF_ENTRIES);
        (!entries.is_empty()).then(|| view! { {hint(about)}{entries.into_iter().map(row).collect_view()} })
    })
}
