//! Charts by layer.

use attnscope::internal::page::{Action, Place, State};
use attnscope::{LayerStats, RunOptions};
use leptos::prelude::*;

use super::findings;
use crate::app::App;
use crate::widgets::chart::{Axis, Series, chart};
use crate::widgets::{action_button, hint, memo, problem, when};

pub fn layers(app: App) -> impl IntoView {
    let layers = app.result(|overview| overview.report.layers.clone());
    let series = move |name: &str, read: fn(&LayerStats) -> Option<f32>| {
        Series::new(name, layers.read().iter().enumerate().filter_map(|(layer, stats)| Some((layer, read(stats)?))))
    };
    let extreme_entropy = move |name: &str, pick: fn(f32, f32) -> f32| {
        let shown = app.shown.get();
        let layers = shown.iter().flat_map(|shown| &shown.grid.layers);
        let extremes = layers.filter_map(|layer| layer.heads.iter().map(|head| head.entropy).reduce(pick));
        Series::new(name, extremes.enumerate())
    };
    let entropy = move || {
        let mean = series("mean", |stats| stats.entropy);
        vec![extreme_entropy("broadest head", f32::max), mean, extreme_entropy("sharpest", f32::min)]
    };
    let scales = move || {
        vec![
            series("attention", |stats| stats.attention_scale),
            series("feed-forward", |stats| stats.feed_forward_scale),
        ]
    };
    let keep = move || vec![series("keep", |stats| stats.keep.map(|keep| keep.max(0.0)))];
    let of_model = move || {
        view! {
            <div>
                {chart("Sublayer scale", "layer", Axis::Log, scales)}
                {hint("RMS of a sublayer's output over its input's. Tutorials expect about 1, but correct models span 0.008 to 27.")}
            </div>
            <div>
                {chart("Residual keep", "layer", Axis::Unit, keep)}
                {hint("The cosine of a token's state before and after attention. A median under 0.4 means that the residual is lost.")}
            </div>
            {gradients(app)}
        }
    };
    let has_model = app.result(|overview| overview.model.is_some());
    view! {
        <div class="charts">
            <div>
                {chart("Entropy", "layer", Axis::Unit, entropy)}
                {hint("1 is uniform and 0 is one-hot. Healthy pretrained heads span nearly all of that.")}
            </div>
            {when(move || has_model.get(), of_model)}
        </div>
    }
}

fn gradients(app: App) -> impl IntoView {
    let flow = app.watch(|state| state.gradient_flow().cloned());
    let is_measuring = app.watch(State::is_measuring_gradients);
    let norms =
        move || flow.get().map(|flow| Series::new("norm", flow.norms.into_iter().enumerate())).into_iter().collect();
    let is_changed = memo(move || Some(app.shown.get()?.run()?.options != RunOptions::default()));
    let measure = move || action_button(app, "Measure gradient flow", "", Action::MeasureGradients);
    view! {
        <div>
            {chart("Gradient flow", "layer", Axis::Log, norms)}
            {when(move || flow.read().is_none() && !is_measuring.get(), measure)}
            {hint("Each layer's gradient norm for a random target. Layers up to 100 times apart are normal, and over 1,000 are not.")}
            {when(move || is_changed.get() == Some(true), || hint("This is measured without the planted bug or silenced heads."))}
            {problem(app, Place::Gradients)}
            {move || findings::list(app, flow.get()?.findings)}
        </div>
    }
}
