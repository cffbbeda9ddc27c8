//! The tabs under the heatmap. Each is built only once it is opened.

mod ablation;
mod compare;
mod effects;
pub mod findings;
mod layers;
mod predictions;
mod progress;
mod training;

use attnscope::internal::page::Panel;
use leptos::prelude::*;

use crate::app::{App, bind};
use crate::widgets::{switch, tabs};

pub fn panels(app: App) -> impl IntoView {
    let panel = bind!(app, SELECTION.panel);
    let content = move |panel| match panel {
        Panel::Findings => findings::findings(app).into_any(),
        Panel::Predictions => predictions::predictions(app).into_any(),
        Panel::Layers => layers::layers(app).into_any(),
        Panel::Training => training::training(app).into_any(),
        Panel::Ablation => ablation::ablation(app).into_any(),
        Panel::Compare => compare::compare(app).into_any(),
    };
    view! {
        <section class="card stack panels" aria-label="Analysis">
            {tabs("Analysis", panel)}
            <div class="stack" role="tabpanel" aria-label="Chosen analysis">{switch(panel.value, content)}</div>
        </section>
    }
}
