//! Asks for what an attention file cannot say, and offers broken ones to try.

use attnscope::internal::worker::events::OpenedArray;
use attnscope::internal::worker::requests::Shelf;
use leptos::prelude::*;

use crate::browser;
use crate::state::files::AttentionAnswers;
use crate::state::{App, Place};
use crate::widgets::{Binding, button, checkbox, hint, text_area, text_box};

/// Each sample's title, file and mask.
const SAMPLES: [(&str, &str, &str); 5] = [
    ("Softmax on the wrong axis", "softmax_over_queries.npy", ""),
    ("Mask after the softmax", "mask_after_softmax.npy", "1 1 1 1 1 1 1 0 0 0"),
    ("Softmax over an axis of 1", "all_ones.npy", ""),
    ("Scores, not weights", "scores_not_weights.npy", ""),
    ("One row of NaN", "nan_row.npy", ""),
];

pub fn questions(app: App, file: OpenedArray) -> AnyView {
    let answers = app.files.answers;
    macro_rules! answer {
        ($field:ident) => {
            Binding::new(move || answers.read().$field.clone(), move |value| answers.write().$field = value)
        };
    }
    let axes = move || {
        Some(answers.read().axes.trim().to_uppercase())
            .filter(|axes| !axes.is_empty())
            .unwrap_or_else(|| file.axes.clone())
    };
    view! {
        <p class="hint">{format!("Shape {:?}, read as ", file.shape)}<b>{axes}</b>". L is layers, B the batch, H heads, Q queries and K keys."</p>
        {text_box("Axes", "such as BLHQK", answer!(axes))}
        {text_area("Tokens", "spaced, or a Python list", answer!(tokens))}
        {text_area("Attention mask", "1 1 1 0 0, with 0 for padding", answer!(mask))}
        {checkbox("It should be causal", answer!(causal))}
    }
    .into_any()
}

pub fn samples(app: App) -> impl IntoView {
    let open = move |name: &'static str, mask: &'static str| {
        leptos::task::spawn_local(async move {
            let Ok(blob) = browser::fetch_blob(&format!("samples/{name}")).await else {
                return app.report(Place::Engine, Some("The sample could not be fetched.".into()));
            };
            app.files.alone.set(true);
            let answers = AttentionAnswers { mask: mask.into(), ..AttentionAnswers::default() };
            app.files.open(app, browser::object([(name, blob.into())]), Some(Shelf::Attention), answers);
        });
    };
    view! {
        {hint("BERT's attention, as broken code saves it:")}
        {SAMPLES.map(|(title, name, mask)| button(title, "link", move || open(name, mask)))}
    }
}
