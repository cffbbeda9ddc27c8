//! The tabs under the heatmap. Each is built only once it is opened.

mod ablation;
mod compare;
mod effects;
pub mod findings;
mod layers;
mod predictions;
mod progress;
mod training;

use attnscope::internal::language::t;
use attnscope::internal::page::{Panel, State};
use leptos::prelude::*;

use crate::app::{App, SELECTION};
use crate::guide::guide;
use crate::widgets::{Binding, memo, switch, tabs};

/// The opening screen has the guide in their place, until there is something to show in them.
pub fn panels(app: App) -> impl IntoView {
    let is_wanted = app.watch(|state| {
        let has_alarm = state.shown().is_some_and(|shown| shown.first_alarm().is_some());
        has_alarm || state.panel() != Panel::Findings
    });
    let has_been_used = RwSignal::new(false);
    let are_shown = memo(move || is_wanted.get() || has_been_used.get() || !app.is_plain.get());
    switch(are_shown, move |are_shown| if are_shown { all(app, has_been_used).into_any() } else { guide().into_any() })
}

fn all(app: App, has_been_used: RwSignal<bool>) -> impl IntoView {
    let choose = move |panel| {
        has_been_used.set(true);
        app.edit(SELECTION, |selection| selection.panel = panel);
    };
    let panel = Binding::new(move || app.read(State::panel), choose);
    let content = move |panel| match panel {
        Panel::Findings => findings::findings(app).into_any(),
        Panel::Predictions => predictions::predictions(app).into_any(),
        Panel::Layers => layers::layers(app).into_any(),
        Panel::Training => training::training(app).into_any(),
        Panel::Ablation => ablation::ablation(app).into_any(),
        Panel::Compare => compare::compare(app).into_any(),
    };
    view! {
        <section class="card stack panels" aria-label=t("Analysis")>
            {tabs(t("Analysis"), panel, move || app.read(State::panels))}
            <div class="stack" role="tabpanel" aria-label=t("Chosen analysis")>{switch(panel.value, content)}</div>
        </section>
    }
}
