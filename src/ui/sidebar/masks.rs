//! Masks, sparse patterns, and what a pattern saves.

use attnscope::internal::language::t;
use attnscope::internal::limits::readable;
use attnscope::internal::page::{Action, Pattern};
use attnscope::internal::worker::events::Cost;
use leptos::prelude::*;

use super::files::watch;
use crate::app::{App, bind};
use crate::widgets::{checkbox, duration, hint, number, select_from, switch, text_area, text_box, when};

/// The padding and the causal mask that the user's code was meant to have. They hold for the input and the attention.
pub fn of_files(app: App) -> impl IntoView {
    let about_padding = watch(app, |files| files.about_padding());
    let causal = app.binding(|state| state.tabs.files.chosen_causal(), Action::SetCausal);
    let of_files = app.watch(|state| state.tabs.files.causal_of_files() == Some(true) || state.tabs.is_always_causal());
    let choices = move || {
        let unset = if of_files.get() { t("From the files: yes") } else { t("From the files: no") };
        let choices = [(None, unset), (Some(true), t("It should be")), (Some(false), t("It should not be"))];
        choices.map(|(value, text)| (value, text.to_owned())).to_vec()
    };
    view! {
        <section class="stack" aria-label=t("Masks")>
            {text_area(t("Padding"), t("lengths (9 6) or a mask (1 1 0)"), bind!(app, INPUT.lengths))}
            {move || about_padding.get().map(hint)}
            {select_from(t("Causal"), causal, choices)}
        </section>
    }
}

pub fn masks(app: App) -> impl IntoView {
    let has_file_masks = app.watch(|state| state.tabs.has_file_masks());
    let pattern = move |patterns: Vec<Pattern>| match patterns.is_empty() {
        true => hint(t("This model was saved with a pattern of its own.")),
        false => pattern(app, patterns).into_any(),
    };
    let cost = app.watch(|state| state.cost().cloned());
    view! {
        {when(move || !has_file_masks.get(), move || causal_and_padding(app))}
        {switch(app.watch(|state| state.tabs.patterns()), pattern)}
        {move || cost.get().map(cost_table)}
    }
}

fn causal_and_padding(app: App) -> impl IntoView {
    let causal = move |is_always_causal| match is_always_causal {
        true => hint(t("This model is always causal: it hides later tokens.")),
        false => checkbox(t("Causal: hide later tokens"), bind!(app, MASKS.causal)),
    };
    let padding = move |takes_padding| match takes_padding {
        true => number(t("Padding tokens"), bind!(app, MASKS.padding), 0),
        false => hint(t("This input has its own length, so it takes no padding.")),
    };
    view! {
        {switch(app.watch(|state| state.tabs.is_always_causal()), causal)}
        {switch(app.watch(|state| state.tabs.takes_padding()), padding)}
    }
}

fn pattern(app: App, patterns: Vec<Pattern>) -> impl IntoView {
    let chosen = bind!(app, MASKS.pattern);
    let choices = move || patterns.iter().map(|&pattern| (pattern, pattern.to_string())).collect();
    let radius = move || number(t("Radius"), bind!(app, MASKS.radius), 0);
    let fields = move |pattern| match pattern {
        Pattern::Full => Vec::new(),
        Pattern::Local => vec![radius()],
        Pattern::Strided => vec![number(t("Stride"), bind!(app, MASKS.stride), 1)],
        Pattern::GlobalLocal => vec![radius(), text_box(t("Global positions"), "0, 5", bind!(app, MASKS.global))],
        Pattern::Linformer => vec![
            number(t("Slots"), bind!(app, MASKS.slots), 1),
            hint(t("Keys and values are mixed down to this many slots. That takes weights, so it is another model.")),
        ],
        Pattern::Lsh => vec![
            number(t("Buckets"), bind!(app, MASKS.buckets), 2),
            number(t("Chunk"), bind!(app, MASKS.chunk), 1),
            number(t("Rounds"), bind!(app, MASKS.rounds), 1),
            hint(t(
                "A query sees the tokens that hash to its bucket, shown in colour beside the heatmap. It is another model.",
            )),
        ],
    };
    view! { {select_from(t("Pattern"), chosen, choices)}{switch(chosen.value, fields)} }
}

fn cost_table(Cost { pairs, milliseconds }: Cost) -> impl IntoView {
    let row = |name: &'static str, [ours, full]: [String; 2]| view! { <tr><th scope="row">{name}</th><td>{ours}</td><td>{full}</td></tr> };
    view! {
        <table class="numbers" aria-label=t("Cost")>
            <tr><td></td><th scope="col">{t("This")}</th><th scope="col">{t("Full")}</th></tr>
            {row(t("Pairs computed"), pairs.map(|count| format!("{:.1}%", 100.0 * count as f64 / pairs[1] as f64)))}
            {row(t("Time for a head"), milliseconds.map(duration))}
            {row(t("Memory of all maps"), pairs.map(|count| readable(4 * count)))}
        </table>
    }
}
