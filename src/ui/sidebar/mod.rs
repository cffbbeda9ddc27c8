//! The controls: where the model comes from, and what is done to it.

mod attention;
mod bugs;
mod build;
pub mod files;
pub mod hub;
mod input;
mod masks;
pub mod shelf;
mod snippets;
pub mod stage;
pub mod storage;
mod weights;

use attnscope::internal::language::{t, tn};
use attnscope::internal::page::{Pattern, Place, State, Tab};
use attnscope::internal::worker::events::ModelInfo;
use leptos::prelude::*;

use crate::app::App;
use crate::browser;
use crate::widgets::{button, count, duration, extra, fold, problem, switch, when};

pub fn sidebar(app: App) -> impl IntoView {
    let source = move |tab| match tab {
        Tab::Build => build::build(app).into_any(),
        Tab::Pretrained => hub::hub(app).into_any(),
        Tab::Files => files::files(app).into_any(),
    };
    let has_model = app.watch(State::has_model_in_view);
    // On a phone, a loaded model's or file's controls would stand between the heads and the large map.
    let is_wanted = RwSignal::new(false);
    let is_done = app.watch(|state| state.tabs.in_view() != Tab::Build && state.shown().is_some());
    let is_build = app.watch(|state| state.tabs.chosen == Tab::Build);
    let last =
        move || view! { {fold(t("Kept in this browser"), || false, move || storage::storage(app))}{footer(app)} };
    view! {
        <aside class="card stack" class:tucked=move || is_done.get() && !is_wanted.get() aria-label=t("Controls")>
            {button(t("Show the controls"), "untuck", move || is_wanted.set(true))}
            {switch(app.watch(|state| state.tabs.chosen), source)}
            {when(move || has_model.get() && !is_build.get(), move || interventions(app))}
            {more_button(app)}
            {when(move || is_build.get() && app.shows_more.get(), move || build::more(app))}
            {when(move || is_build.get(), move || interventions(app))}
            {when(move || app.shows_more.get(), last)}
        </aside>
    }
}

fn more_button(app: App) -> impl IntoView {
    let toggle = move |_| {
        let shows_more = !app.shows_more.get_untracked();
        browser::remember("more", &shows_more.to_string());
        app.shows_more.set(shows_more);
    };
    let about = move || {
        let about = if app.is_plain.get() { t("masks, views, training…") } else { t("storage, the engine") };
        (!app.shows_more.get()).then_some(about)
    };
    view! {
        <button class="more" aria-expanded=move || app.shows_more.get().to_string() on:click=toggle>
            {t("More")}" "<small>{about}</small>
        </button>
    }
}

fn interventions(app: App) -> impl IntoView {
    let is_masked = app.watch(|state| {
        let masks = &state.tabs.work().masks;
        if state.tabs.has_file_masks() { masks.pattern != Pattern::Full } else { masks.hide_anything() }
    });
    let has_bug = app.watch(|state| state.tabs.work().interventions.bug.is_some());
    let break_it = move || view! { <div id="break-it">{fold(t("Break it"), move || has_bug.get(), move || bugs::bugs(app))}</div> };
    let masks = move || fold(t("Masks and patterns"), move || is_masked.get(), move || masks::masks(app));
    view! {
        {extra(app, move || has_bug.get(), break_it)}
        {problem(app, Place::Bug)}
        {extra(app, move || is_masked.get(), masks)}
        {problem(app, Place::Masks)}
    }
}

fn parameters(model: &ModelInfo) -> String {
    let all = count(model.parameters);
    if model.layer_parameters == model.parameters {
        t!("{all} parameters", all)
    } else {
        t!(
            "{layer_parameters} parameters in the layers, {all} in all",
            layer_parameters = count(model.layer_parameters),
            all
        )
    }
}

fn footer(app: App) -> impl IntoView {
    let cost = app.watch(|state| {
        let overview = &state.shown().filter(|_| state.what_is_missing().is_none())?.overview;
        Some((parameters(overview.model.as_ref()?), duration(overview.milliseconds)))
    });
    view! {
        <footer class="hint">
            {move || cost.get().map(|(size, time)| view! { <p>{size}</p><p>{t!("Forward pass: {time}", time)}</p> })}
            <p>{app.watch(about_engine)}</p>
        </footer>
    }
}

fn about_engine(state: &State) -> String {
    match state.engine.clone() {
        Some((name, threads)) => {
            tn!("Engine: {name}, {threads} thread", "Engine: {name}, {threads} threads", threads, name)
        }
        None => t!("Engine: starting"),
    }
}
