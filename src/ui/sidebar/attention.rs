//! The attention's card, and broken files to try.

use attnscope::internal::page::{Action, AttentionAnswers, FilesTab, State};
use leptos::prelude::*;

use super::files::watch;
use crate::app::App;
use crate::widgets::{Binding, action_button, fold, hint, text_area, text_box};

/// Each sample's title, file and mask.
const SAMPLES: [(&str, &str, &str); 5] = [
    ("Softmax on the wrong axis", "softmax_over_queries.npy", ""),
    ("Mask after the softmax", "mask_after_softmax.npy", "1 1 1 1 1 1 1 0 0 0"),
    ("Softmax over an axis of 1", "all_ones.npy", ""),
    ("Scores, not weights", "scores_not_weights.npy", ""),
    ("One row of NaN", "nan_row.npy", ""),
];

fn answers(state: &State) -> AttentionAnswers {
    state.tabs.files.attention.as_ref().map(|file| file.answers.clone()).unwrap_or_default()
}

fn recognised(files: &FilesTab) -> Option<String> {
    let file = files.attention.as_ref()?;
    let output = if files.output.is_some() { " The output was saved too." } else { "" };
    Some(format!("Shape {:?}, read as {}: {}.{output}", file.opened.shape, file.axes(), file.maps()))
}

/// What else it takes to check the user's code.
fn next_file(files: &FilesTab) -> Option<&'static str> {
    match (&files.weights, &files.input) {
        (None, None) => Some("Add the weights and the input, and the page checks your code."),
        (None, Some(_)) => Some("Add the weights, and the page checks your code."),
        (Some(_), None) => {
            Some("Add the input, and the page checks your code. To type it instead, show the weights' run.")
        }
        (Some(_), Some(_)) => None,
    }
}

pub fn attention(app: App) -> AnyView {
    let recognised = watch(app, recognised);
    let next_file = watch(app, next_file);
    let is_wanted =
        app.watch(|state| state.tabs.files.weights.is_none() || answers(state) != AttentionAnswers::default());
    view! {
        {move || recognised.get().map(hint)}
        {move || next_file.get().map(hint)}
        {fold("Axes and tokens", move || is_wanted.get(), move || corrections(app))}
    }
    .into_any()
}

fn corrections(app: App) -> impl IntoView {
    let all = app.binding(answers, Action::AnswerAttention);
    macro_rules! answer {
        ($field:ident) => {
            Binding::new(
                move || all.value.read().$field.clone(),
                move |$field| all.set.run(AttentionAnswers { $field, ..app.peek(answers) }),
            )
        };
    }
    view! {
        {text_box("Axes", "such as BLHQK", answer!(axes))}
        {hint("L is layers, B the batch, H heads, Q queries and K keys.")}
        {text_area("Tokens", "spaced, or a Python list; item after item", answer!(tokens))}
        {text_area("Target tokens", "for a decoder or cross-attention", answer!(target_tokens))}
    }
}

pub fn samples(app: App) -> impl IntoView {
    let sample = |(title, name, mask): (&str, &str, &str)| {
        action_button(app, title, "link", Action::OpenSample { path: format!("samples/{name}"), mask: mask.into() })
    };
    view! {
        {hint("BERT's attention, as broken code saves it:")}
        {SAMPLES.map(sample)}
    }
}
