//! Charts by layer.

use attnscope::internal::worker::events::Event;
use attnscope::internal::worker::requests::Request;
use attnscope::{GradientFlow, LayerStats};
use leptos::prelude::*;

use super::findings;
use crate::state::{App, Place};
use crate::widgets::chart::{Axis, Series, chart};
use crate::widgets::{button, hint, problem, when};

/// A forward pass this quick has its gradients measured without being asked.
const QUICK_MILLISECONDS: f64 = 150.0;

pub fn layers(app: App) -> impl IntoView {
    let (layers, has_model) =
        (app.result(|overview| overview.report.layers.clone()), app.result(|overview| overview.model.is_some()));
    let series = move |name: &str, read: fn(&LayerStats) -> Option<f32>| {
        Series::new(name, layers.read().iter().enumerate().filter_map(|(layer, stats)| Some((layer, read(stats)?))))
    };
    let heads = app.result(|overview| overview.grid.heads.clone());
    let extreme = move |name: &str, pick: fn(f32, f32) -> f32| {
        Series::new(
            name,
            heads
                .read()
                .iter()
                .enumerate()
                .filter_map(|(layer, heads)| Some((layer, heads.iter().map(|head| head.entropy).reduce(pick)?))),
        )
    };
    let of_model = move || {
        view! {
            <div>
                {chart("Sublayer scale", "layer", Axis::Log, move || vec![series("attention", |stats| stats.attention_scale), series("feed-forward", |stats| stats.feed_forward_scale)])}
                {hint("RMS of a sublayer's output over its input's. Tutorials expect about 1, but correct models span 0.008 to 27.")}
            </div>
            <div>
                {chart("Residual keep", "layer", Axis::Unit, move || vec![series("keep", |stats| stats.keep.map(|keep| keep.max(0.0)))])}
                {hint("The cosine of a token's state before and after attention. A median under 0.4 means that the residual is lost.")}
            </div>
            {gradients(app)}
        }
    };
    view! {
        <div class="charts">
            <div>
                {chart("Entropy", "layer", Axis::Unit, move || vec![extreme("broadest head", f32::max), series("mean", |stats| stats.entropy), extreme("sharpest", f32::min)])}
                {hint("1 is uniform and 0 is one-hot. Healthy pretrained heads span nearly all of that.")}
            </div>
            {when(move || has_model.get(), of_model)}
        </div>
    }
}

fn gradients(app: App) -> impl IntoView {
    let (flow, measuring) = (RwSignal::new(None::<GradientFlow>), RwSignal::new(false));
    let measure = move || {
        measuring.set(true);
        let done = app.handler(Place::Gradients, move |event, _| {
            if let Event::Gradients(measured) = event {
                flow.try_set(Some(measured));
            }
        });
        crate::engine::send(&Request::Gradients, move |reply| {
            measuring.try_set(false);
            done(reply);
        });
    };
    Effect::new(move || match app.shown.get() {
        Some(shown) if shown.overview.milliseconds < QUICK_MILLISECONDS && shown.overview.model.is_some() => measure(),
        _ => flow.set(None),
    });
    let changed = move || app.shown.get().is_some_and(|shown| shown.subject.options != Default::default());
    view! {
        <div>
            {chart("Gradient flow", "layer", Axis::Log, move || flow.get().map(|flow| Series::new("norm", flow.norms.into_iter().enumerate())).into_iter().collect())}
            {when(move || flow.with(Option::is_none) && !measuring.get(), move || button("Measure gradient flow", "", measure))}
            {hint("Each layer's gradient norm for a random target. Layers up to 100 times apart are normal, and over 1,000 are not.")}
            {move || changed().then(|| hint("This is measured without the planted bug or silenced heads."))}
            {problem(app, Place::Gradients)}
            {move || flow.get().map(|flow| findings::list(app, flow.findings))}
        </div>
    }
}
