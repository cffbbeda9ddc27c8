//! Masks, sparse patterns, and what a pattern saves.

use attnscope::internal::limits::readable;
use attnscope::internal::page::Pattern;
use attnscope::internal::worker::events::Cost;
use leptos::prelude::*;

use crate::app::{App, bind};
use crate::widgets::{checkbox, duration, hint, number, select_from, switch, text_box};

pub fn masks(app: App) -> impl IntoView {
    let causal = move |is_always_causal| match is_always_causal {
        true => hint("This model is always causal: it hides later tokens."),
        false => checkbox("Causal: hide later tokens", bind!(app, MASKS.causal)),
    };
    let padding = move |takes_padding| match takes_padding {
        true => number("Padding tokens", bind!(app, MASKS.padding), 0),
        false => hint("This input has its own length, so it takes no padding."),
    };
    let pattern = move |patterns: Vec<Pattern>| match patterns.is_empty() {
        true => hint("This model was saved with a pattern of its own."),
        false => pattern(app, patterns).into_any(),
    };
    let cost = app.watch(|state| state.cost().cloned());
    view! {
        {switch(app.watch(|state| state.tabs.is_always_causal()), causal)}
        {switch(app.watch(|state| state.tabs.takes_padding()), padding)}
        {switch(app.watch(|state| state.tabs.patterns()), pattern)}
        {move || cost.get().map(cost_table)}
    }
}

fn pattern(app: App, patterns: Vec<Pattern>) -> impl IntoView {
    let chosen = bind!(app, MASKS.pattern);
    let choices = move || patterns.iter().map(|&pattern| (pattern, pattern.label().to_owned())).collect();
    let radius = move || number("Radius", bind!(app, MASKS.radius), 0);
    let fields = move |pattern| match pattern {
        Pattern::Full => Vec::new(),
        Pattern::Local => vec![radius()],
        Pattern::Strided => vec![number("Stride", bind!(app, MASKS.stride), 1)],
        Pattern::GlobalLocal => vec![radius(), text_box("Global positions", "0, 5", bind!(app, MASKS.global))],
        Pattern::Linformer => vec![
            number("Slots", bind!(app, MASKS.slots), 1),
            hint("Keys and values are mixed down to this many slots. That takes weights, so it is another model."),
        ],
        Pattern::Lsh => vec![
            number("Buckets", bind!(app, MASKS.buckets), 2),
            number("Chunk", bind!(app, MASKS.chunk), 1),
            number("Rounds", bind!(app, MASKS.rounds), 1),
            hint(
                "A query sees the tokens that hash to its bucket, shown in colour beside the heatmap. It is another model.",
            ),
        ],
    };
    view! { {select_from("Pattern", chosen, choices)}{switch(chosen.value, fields)} }
}

fn cost_table(Cost { pairs, milliseconds }: Cost) -> impl IntoView {
    let row = |name: &'static str, [ours, full]: [String; 2]| view! { <tr><th scope="row">{name}</th><td>{ours}</td><td>{full}</td></tr> };
    view! {
        <table class="numbers" aria-label="Cost">
            <tr><td></td><th scope="col">"This"</th><th scope="col">"Full"</th></tr>
            {row("Pairs computed", pairs.map(|count| format!("{:.1}%", 100.0 * count as f64 / pairs[1] as f64)))}
            {row("Time for a head", milliseconds.map(duration))}
            {row("Memory of all maps", pairs.map(|count| readable(4 * count)))}
        </table>
    }
}
