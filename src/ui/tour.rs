//! The tour's banner.

use attnscope::internal::page::{Action, MINILM, State, TourStop};
use leptos::prelude::*;
use strum::VariantArray;

use crate::app::App;
use crate::widgets::{action_button, when};

pub fn tour(app: App) -> impl IntoView {
    let stop = app.watch(State::tour_stop);
    move || stop.get().map(|stop| untrack(|| banner(app, stop)))
}

fn banner(app: App, stop: TourStop) -> impl IntoView {
    let heading = format!("{} of {}: {stop}. ", stop as usize + 1, TourStop::VARIANTS.len());
    let text = app.watch(State::tour_text);
    let lacks_model = app.watch(|state| state.tabs.pretrained.model.is_none() && state.downloading().is_none());
    let load = move || {
        let text = format!("Load MiniLM ({} MB)", MINILM.megabytes);
        action_button(app, text, "", Action::ChooseModel(MINILM.repository.into()))
    };
    view! {
        <section class="card banner" aria-label="Tour">
            <p class="grow"><b>{heading}</b>{move || text.get()}</p>
            <div class="row">
                {when(move || stop == TourStop::Pretrained && lacks_model.get(), load)}
                {stop.previous().map(|previous| action_button(app, "Back", "", Action::Tour(Some(previous))))}
                {stop.next().map(|next| action_button(app, "Next", "primary", Action::Tour(Some(next))))}
                {action_button(app, "End the tour", "quiet", Action::Tour(None))}
            </div>
        </section>
    }
}
