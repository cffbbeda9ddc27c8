//! The controls: where the model comes from, and what is done to it.

mod attention;
mod bugs;
mod build;
mod files;
pub mod hub;
mod masks;
mod weights;

use leptos::prelude::*;

use crate::state::settings::{Pattern, Tab};
use crate::state::{App, Place};
use crate::widgets::{count, duration, fold, problem, when};

pub fn sidebar(app: App) -> impl IntoView {
    let tab = app.setting(|settings| settings.tab);
    let source = move || match tab.get() {
        Tab::Build => untrack(|| build::build(app).into_any()),
        Tab::Pretrained => untrack(|| hub::hub(app).into_any()),
        Tab::Files => untrack(|| files::files(app).into_any()),
    };
    let masked = move || {
        app.settings.with(|settings| settings.causal || settings.padding > 0 || settings.pattern != Pattern::Full)
    };
    let changes = move || {
        view! {
            {fold("Masks and patterns", masked, move || masks::masks(app))}
            {problem(app, Place::Masks)}
            {fold("Break it", move || app.settings.with(|settings| settings.bug.is_some()), move || bugs::bugs(app))}
        }
    };
    let imported = app.result(|overview| overview.model.is_none());
    let size = app.result(|overview| {
        let (layers, all) = overview.model.as_ref()?.parameters;
        Some((
            if layers == all {
                format!("{} parameters", count(all))
            } else {
                format!("{} parameters in the layers, {} in all", count(layers), count(all))
            },
            format!("Forward pass: {}", duration(overview.milliseconds)),
        ))
    });
    view! {
        <aside class="card stack" aria-label="Controls">
            {source}
            {when(move || !imported.get(), changes)}
            <footer class="hint">
                {move || size.get().map(|(size, time)| view! { <p>{size}</p><p>{time}</p> })}
                <p>{move || format!("Engine: {}", app.engine.get())}</p>
            </footer>
        </aside>
    }
}
