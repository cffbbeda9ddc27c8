//! The Share menu: a link, and a frame for a slide or a course page.

use attnscope::internal::language::t;
use attnscope::internal::page::{State, View};
use leptos::ev::FocusEvent;
use leptos::prelude::*;
use strum::VariantArray;

use crate::app::App;
use crate::browser;
use crate::embed::Embedded;
use crate::host::address;
use crate::widgets::{Binding, button, hint, memo, select_named};

pub fn menu(app: App) -> impl IntoView {
    let fragment = app.watch(State::fragment);
    let link = memo(move || address::with_fragment(&fragment.read()));
    let left_behind = app.watch(State::left_behind);
    let embedded = RwSignal::new(match app.peek(|state| state.shown_work().selection.view) {
        View::Steps => Embedded::Steps,
        View::Sweep => Embedded::Sweep,
        _ => Embedded::Heatmap,
    });
    let frame = memo(move || embedded.get().frame(&fragment.read()));

    let copied = RwSignal::new(None::<String>);
    let copy = move |text: String| {
        leptos::task::spawn_local(async move {
            if browser::copy(&text).await {
                copied.try_set(Some(text));
            }
        });
    };
    copy(link.get_untracked());
    let done =
        move |text: Memo<String>| move || (copied.get() == Some(text.get())).then(|| format!("{} ", t("Copied.")));
    let select_all = |event: FocusEvent| event_target::<web_sys::HtmlInputElement>(&event).select();
    view! {
        <input type="text" readonly aria-label=t("Link") prop:value=link on:focus=select_all />
        <p role="status">{done(link)}{t("The link restores the model, input, view and selection.")}</p>
        {move || left_behind.get().into_iter().map(hint).collect_view()}
        <div class="fold stack">
            <div class="row">
                {select_named(t("Embed"), Binding::of(embedded), Embedded::VARIANTS)}
                {button(t("Copy the <iframe>"), "", move || copy(frame.get_untracked()))}
            </div>
            <input type="text" readonly aria-label=t("Frame") prop:value=frame on:focus=select_all />
            <p class="hint" aria-live="polite">{done(frame)}{t("One view by itself, for a slide or a course page.")}</p>
        </div>
    }
}
