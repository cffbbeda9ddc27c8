//! Masks, sparse patterns, and what a pattern saves.

use attnscope::internal::limits::readable;
use attnscope::internal::worker::events::{Cost, Event, Outcome};
use attnscope::internal::worker::requests::Request;
use leptos::prelude::*;

use crate::engine;
use crate::state::settings::Pattern;
use crate::state::{App, bind};
use crate::widgets::{checkbox, duration, hint, number, select, text_box, when};

pub fn masks(app: App) -> impl IntoView {
    let pattern = bind!(app, pattern);
    let radius = move || number("Radius", bind!(app, radius), 0);
    let fields = move || {
        match pattern.value.get() {
        Pattern::Full => ().into_any(),
        Pattern::Local => radius(),
        Pattern::Strided => number("Stride", bind!(app, stride), 1),
        Pattern::GlobalLocal => (radius(), text_box("Global positions", "0, 5", bind!(app, global))).into_any(),
        Pattern::Linformer => (number("Slots", bind!(app, slots), 1), hint("Keys and values are mixed down to this many slots. For models built here.")).into_any(),
        Pattern::Lsh => view! {
            {number("Buckets", bind!(app, buckets), 2)}
            {number("Chunk", bind!(app, chunk), 1)}
            {number("Rounds", bind!(app, rounds), 1)}
            {hint("A query sees the tokens that hash to its bucket, shown in colour beside the heatmap. For models built here.")}
        }
        .into_any(),
    }
    };
    view! {
        {checkbox("Causal: hide later tokens", bind!(app, causal))}
        {number("Padding tokens", bind!(app, padding), 0)}
        {select("Pattern", pattern, Pattern::MENU)}
        {fields}
        {when(move || pattern.value.get() != Pattern::Full, move || cost(app))}
    }
}

fn cost(app: App) -> impl IntoView {
    let cost = RwSignal::new(None::<Cost>);
    Effect::new(move || {
        if app.shown.with(Option::is_some) && !app.training.is_running() && !app.running.get() {
            engine::send(&Request::Cost, move |reply| {
                if let Outcome::Done(Event::Cost(measured)) = reply.outcome {
                    cost.try_set(Some(measured));
                }
            });
        }
    });
    let row = |name: &'static str, [ours, full]: [String; 2]| view! { <tr><th scope="row">{name}</th><td>{ours}</td><td>{full}</td></tr> };
    move || {
        cost.get().map(|Cost { pairs, milliseconds }| {
            view! {
                <table class="numbers" aria-label="Cost">
                    <tr><td></td><th scope="col">"This"</th><th scope="col">"Full"</th></tr>
                    {row("Pairs computed", pairs.map(|count| format!("{:.1}%", 100.0 * count as f64 / pairs[1] as f64)))}
                    {row("Time for a head", milliseconds.map(duration))}
                    {row("Memory of all maps", pairs.map(|count| readable(4 * count)))}
                </table>
            }
        })
    }
}
