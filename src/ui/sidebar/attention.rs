//! The attention's card, and broken files to try.

use attnscope::internal::language::{Message, joined, msg, t};
use attnscope::internal::page::{Action, AttentionAnswers, FilesTab, State};
use leptos::prelude::*;

use super::files::watch;
use crate::app::App;
use crate::widgets::{Binding, action_button, fold, hint, text_area, text_box};

/// Each sample's title, file and mask.
const SAMPLES: [(Message, &str, &str); 5] = [
    (msg("Softmax on the wrong axis"), "softmax_over_queries.npy", ""),
    (msg("Mask after the softmax"), "mask_after_softmax.npy", "1 1 1 1 1 1 1 0 0 0"),
    (msg("Softmax over an axis of 1"), "all_ones.npy", ""),
    (msg("Scores, not weights"), "scores_not_weights.npy", ""),
    (msg("One row of NaN"), "nan_row.npy", ""),
];

fn answers(state: &State) -> AttentionAnswers {
    state.tabs.files.attention.as_ref().map(|file| file.answers.clone()).unwrap_or_default()
}

fn recognised(files: &FilesTab) -> Option<String> {
    let file = files.attention.as_ref()?;
    let output = if files.output.is_some() { t("The output was saved too.") } else { "" };
    Some(joined([
        &t!(
            "Shape {shape}, read as {axes}: {maps}.",
            shape = format!("{:?}", file.opened.shape),
            axes = file.axes(),
            maps = file.maps()
        ),
        output,
    ]))
}

/// What else it takes to check the user's code.
fn next_file(files: &FilesTab) -> Option<&'static str> {
    match (&files.weights, &files.input) {
        (None, None) => Some(t("Add the weights and the input, and the page checks your code.")),
        (None, Some(_)) => Some(t("Add the weights, and the page checks your code.")),
        (Some(_), None) => {
            Some(t("Add the input, and the page checks your code. To type it instead, show the weights' run."))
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
        {fold(t("Axes and tokens"), move || is_wanted.get(), move || corrections(app))}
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
        {text_box(t("Axes"), t("such as BLHQK"), answer!(axes))}
        {hint(t("L is layers, B the batch, H heads, Q queries and K keys."))}
        {text_area(t("Tokens"), t("spaced, or a Python list; item after item"), answer!(tokens))}
        {text_area(t("Target tokens"), t("for a decoder or cross-attention"), answer!(target_tokens))}
    }
}

pub fn samples(app: App) -> impl IntoView {
    let sample = |(title, name, mask): (Message, &str, &str)| {
        action_button(
            app,
            title.text(),
            "link",
            Action::OpenSample { path: format!("samples/{name}"), mask: mask.into() },
        )
    };
    view! {
        {hint(t("BERT's attention, as broken code saves it:"))}
        {SAMPLES.map(sample)}
    }
}
