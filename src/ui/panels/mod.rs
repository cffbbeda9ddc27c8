//! The tabs under the heatmap. Each is built, and asks the worker for anything, only once it is opened.

mod ablation;
mod compare;
pub mod findings;
mod layers;
mod progress;
mod training;

use leptos::prelude::*;

use crate::state::settings::Panel;
use crate::state::{App, bind};
use crate::widgets::tabs;

pub fn panels(app: App) -> impl IntoView {
    let panel = bind!(app, panel);
    let content = move |panel| match panel {
        Panel::Findings => findings::findings(app).into_any(),
        Panel::Layers => layers::layers(app).into_any(),
        Panel::Training => training::training(app).into_any(),
        Panel::Ablation => ablation::ablation(app).into_any(),
        Panel::Compare => compare::compare(app).into_any(),
    };
    let current = move || {
        let panel = panel.value.get();
        untrack(|| content(panel))
    };
    view! {
        <section class="card stack panels" aria-label="Analysis">
            {tabs("Analysis", panel, Panel::MENU)}
            <div class="stack" role="tabpanel" aria-label="Chosen analysis">{current}</div>
        </section>
    }
}
