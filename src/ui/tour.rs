//! The tour's banner.

use attnscope::internal::language::t;
use attnscope::internal::page::{Action, MINILM, State, TourStop};
use leptos::prelude::*;
use strum::VariantArray;

use crate::app::App;
use crate::browser;
use crate::widgets::{action_button, when};

pub fn tour(app: App) -> impl IntoView {
    let stop = app.watch(State::tour_stop);
    // Each stop has buttons of its own, so the focus must be handed on, and given back at the end.
    Effect::new(move |had_stop: Option<bool>| {
        let has_stop = stop.get().is_some();
        if has_stop {
            request_animation_frame(|| browser::focus(".tour .primary"));
        } else if had_stop == Some(true) {
            browser::focus("#tour-button button");
        }
        has_stop
    });
    move || stop.get().map(|stop| untrack(|| banner(app, stop)))
}

fn banner(app: App, stop: TourStop) -> impl IntoView {
    let heading =
        t!("{number} of {count}: {stop}.", number = stop as usize + 1, count = TourStop::VARIANTS.len(), stop) + " ";
    let text = app.watch(State::tour_text);
    let lacks_model = app.watch(|state| state.tabs.pretrained.model.is_none() && state.downloading().is_none());
    let load = move || {
        let text = t!("Load MiniLM ({megabytes} MB)", megabytes = MINILM.megabytes);
        action_button(app, text, "", Action::ChooseModel(MINILM.repository.into()))
    };
    view! {
        <section class="card banner tour" aria-label=t("Tour")>
            <p class="grow"><b>{heading}</b>{move || text.get()}</p>
            <div class="row">
                {when(move || stop == TourStop::Pretrained && lacks_model.get(), load)}
                {stop.previous().map(|previous| action_button(app, t("Back"), "", Action::Tour(Some(previous))))}
                {stop.next().map(|next| action_button(app, t("Next"), "primary", Action::Tour(Some(next))))}
                {action_button(app, t("End the tour"), if stop.next().is_some() { "quiet" } else { "primary" }, Action::Tour(None))}
            </div>
        </section>
    }
}
