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
pub mod storage;
mod weights;

use attnscope::internal::page::{Pattern, Place, State, Tab};
use attnscope::internal::worker::events::ModelInfo;
use leptos::prelude::*;

use crate::app::App;
use crate::widgets::{button, count, duration, fold, problem, switch, when};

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
    view! {
        <aside class="card stack" class:tucked=move || is_done.get() && !is_wanted.get() aria-label="Controls">
            {button("Show the controls", "untuck", move || is_wanted.set(true))}
            {switch(app.watch(|state| state.tabs.chosen), source)}
            {when(move || has_model.get(), move || interventions(app))}
            {fold("Kept in this browser", || false, move || storage::storage(app))}
            {footer(app)}
        </aside>
    }
}

fn interventions(app: App) -> impl IntoView {
    let is_masked = app.watch(|state| {
        let masks = &state.tabs.work().masks;
        if state.tabs.has_file_masks() { masks.pattern != Pattern::Full } else { masks.hide_anything() }
    });
    let has_bug = app.watch(|state| state.tabs.work().interventions.bug.is_some());
    view! {
        <div id="break-it">{fold("Break it", move || has_bug.get(), move || bugs::bugs(app))}</div>
        {problem(app, Place::Bug)}
        {fold("Masks and patterns", move || is_masked.get(), move || masks::masks(app))}
        {problem(app, Place::Masks)}
    }
}

fn parameters(model: &ModelInfo) -> String {
    let all = count(model.parameters);
    if model.layer_parameters == model.parameters {
        format!("{all} parameters")
    } else {
        format!("{} parameters in the layers, {all} in all", count(model.layer_parameters))
    }
}

fn footer(app: App) -> impl IntoView {
    let cost = app.watch(|state| {
        let overview = &state.shown().filter(|_| state.what_is_missing().is_none())?.overview;
        Some((parameters(overview.model.as_ref()?), duration(overview.milliseconds)))
    });
    view! {
        <footer class="hint">
            {move || cost.get().map(|(size, time)| view! { <p>{size}</p><p>"Forward pass: "{time}</p> })}
            <p>"Engine: "{app.watch(|state| state.engine.clone())}</p>
        </footer>
    }
}
