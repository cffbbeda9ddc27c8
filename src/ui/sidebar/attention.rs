//! Asks for what an attention file cannot say, and offers broken ones to try.

use attnscope::internal::page::{Action, AttentionAnswers, State};
use attnscope::internal::worker::events::OpenedArray;
use leptos::prelude::*;

use crate::app::App;
use crate::widgets::{Binding, action_button, hint, select, text_area, text_box};

/// Each sample's title, file and mask.
const SAMPLES: [(&str, &str, &str); 5] = [
    ("Softmax on the wrong axis", "softmax_over_queries.npy", ""),
    ("Mask after the softmax", "mask_after_softmax.npy", "1 1 1 1 1 1 1 0 0 0"),
    ("Softmax over an axis of 1", "all_ones.npy", ""),
    ("Scores, not weights", "scores_not_weights.npy", ""),
    ("One row of NaN", "nan_row.npy", ""),
];

const CAUSAL: &[(Option<bool>, &str)] =
    &[(None, "As the file shows"), (Some(true), "It should be"), (Some(false), "It should not be")];

fn answers(state: &State) -> AttentionAnswers {
    state.tabs.files.attention.as_ref().map(|file| file.answers.clone()).unwrap_or_default()
}

pub fn questions(app: App, file: OpenedArray) -> AnyView {
    let all = app.binding(answers, Action::AnswerAttention);
    macro_rules! answer {
        ($field:ident) => {
            Binding::new(
                move || all.value.read().$field.clone(),
                move |$field| all.set.run(AttentionAnswers { $field, ..app.peek(answers) }),
            )
        };
    }
    let axes = move || {
        let typed = all.value.read().axes.trim().to_uppercase();
        if typed.is_empty() { file.axes.clone() } else { typed }
    };
    view! {
        <p class="hint">{format!("Shape {:?}, read as ", file.shape)}<b>{axes}</b>". L is layers, B the batch, H heads, Q queries and K keys."</p>
        {text_box("Axes", "such as BLHQK", answer!(axes))}
        {text_area("Tokens", "spaced, or a Python list", answer!(tokens))}
        {text_area("Target tokens", "for a decoder or cross-attention", answer!(target_tokens))}
        {text_area("Attention mask", "1 1 1 0 0, with 0 for padding", answer!(mask))}
        {select("Causal", answer!(causal), CAUSAL)}
    }
    .into_any()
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
