//! Two runs side by side.

use attnscope::Comparison;
use attnscope::internal::worker::requests::Request;
use leptos::prelude::*;

use super::findings;
use crate::state::{App, Place};
use crate::widgets::chart::{Axis, Series, chart};
use crate::widgets::{button, decimal, hint, when};

pub fn compare(app: App) -> impl IntoView {
    let comparison = app.result(|overview| overview.comparison.clone());
    let pin = move || {
        let name = untrack(|| crate::verdict::subject(app));
        app.ask(Place::View, &Request::Pin, move |_, _| {
            app.pinned.set(Some(name.clone()));
            app.revision.update(|revision| *revision += 1);
        });
    };
    view! {
        <div class="row">
            <p class="grow">{move || app.pinned.get().map_or("Pin this run, then change anything to see the two side by side.".to_owned(), |name| format!("Pinned: {name}."))}</p>
            {when(move || app.pinned.with(Option::is_some), move || button("Unpin", "", move || app.pinned.set(None)))}
            {button("Pin this run", "primary", pin)}
        </div>
        {move || comparison.get().map(|comparison| match comparison {
            Ok(comparison) => result(app, comparison).into_any(),
            Err(reason) => view! { <div class="problem"><p role="alert">{reason}</p></div> }.into_any(),
        })}
        {hint("To check your own code, drop its weights, its input and the attention that it produced under My files. That finds mistakes which leave every row summing to 1.")}
    }
}

fn result(app: App, Comparison { findings, differences, tolerance, .. }: Comparison) -> impl IntoView {
    let largest: Vec<f32> = differences.iter().map(|heads| heads.iter().copied().fold(0.0, f32::max)).collect();
    let most = largest.iter().copied().fold(0.0, f32::max);
    let agreed =
        format!("They agree: the largest difference is {}, where {} is allowed.", decimal(most), decimal(tolerance));
    let series = vec![
        Series::new("largest", largest.iter().copied().enumerate()),
        Series::new("allowed", (0..largest.len()).map(|layer| (layer, tolerance))),
    ];
    view! {
        {findings.is_empty().then(|| view! { <p class="notice">{agreed}</p> })}
        {findings::list(app, findings)}
        {(most > 0.0).then(|| view! { <div class="charts">{chart("Difference", "layer", Axis::Log, move || series.clone())}</div> })}
    }
}
