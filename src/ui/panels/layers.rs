//! Charts by layer.

use attnscope::RunOptions;
use attnscope::internal::figure::chart::Chart;
use attnscope::internal::language::t;
use attnscope::internal::page::{Action, Place, Shown, State};
use leptos::prelude::*;

use super::findings;
use crate::app::App;
use crate::widgets::chart::chart;
use crate::widgets::{action_button, hint, memo, problem, when};

pub fn layers(app: App) -> impl IntoView {
    let of_shown =
        move |make: fn(&Shown) -> Chart| chart(move || app.shown.get().map(|shown| make(&shown)).unwrap_or_default());
    let of_model = move || {
        view! {
            <div>
                {of_shown(Shown::scale_chart)}
                {hint(t("RMS of a sublayer's output over its input's. Tutorials expect about 1, but correct models span 0.008 to 27."))}
            </div>
            <div>
                {of_shown(Shown::keep_chart)}
                {hint(t("The cosine of a token's state before and after attention. A median under 0.4 means that the residual is lost."))}
            </div>
            {gradients(app)}
        }
    };
    let has_model = app.result(|overview| overview.model.is_some());
    view! {
        <div class="charts">
            <div>
                {of_shown(Shown::entropy_chart)}
                {hint(t("1 is uniform and 0 is one-hot. Healthy pretrained heads span nearly all of that."))}
            </div>
            {when(move || has_model.get(), of_model)}
        </div>
    }
}

fn gradients(app: App) -> impl IntoView {
    let flow = app.watch(|state| state.gradient_flow().cloned());
    let is_measuring = app.watch(State::is_measuring_gradients);
    let is_changed = memo(move || Some(app.shown.get()?.run()?.options != RunOptions::default()));
    let measure = move || action_button(app, t("Measure gradient flow"), "", Action::MeasureGradients);
    view! {
        <div>
            {when(move || flow.read().is_some(), move || chart(move || flow.get().map(|flow| flow.chart()).unwrap_or_default()))}
            {when(move || flow.read().is_none() && !is_measuring.get(), measure)}
            {hint(t("Each layer's gradient norm for a random target. Layers up to 100 times apart are normal, and over 1,000 are not."))}
            {when(move || is_changed.get() == Some(true), || hint(t("This is measured without the planted bug or silenced heads.")))}
            {problem(app, Place::Gradients)}
            {move || findings::list(app, flow.get()?.findings)}
        </div>
    }
}
