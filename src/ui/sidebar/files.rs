//! The My files tab.

use attnscope::internal::page::{Action, Place, State};
use attnscope::internal::worker::requests::FileKind;
use leptos::prelude::*;

use super::{attention, weights};
use crate::app::App;
use crate::drop;
use crate::widgets::{checkbox, file_button, fold, hint, problem, switch, when};

const SNIPPETS: [(&str, &str); 2] = [
    ("From a Hugging Face model", include_str!("../../../www/snippets/hugging_face.py")),
    ("From nn.TransformerEncoder", include_str!("../../../www/snippets/transformer_encoder.py")),
];

pub fn files(app: App) -> impl IntoView {
    let choose =
        move |text, kind, is_folder| file_button(text, "", is_folder, move |chosen| drop::open(app, chosen, kind));
    let is_reading = app.watch(State::is_reading_files);
    let weights = app.watch(|state| Some(state.tabs.files.weights.as_ref()?.opened.clone()));
    let vectors = app.watch(|state| Some(state.tabs.files.vectors.as_ref()?.opened.name.clone()));
    let attention = app.watch(|state| Some(state.tabs.files.attention.as_ref()?.opened.clone()));
    let has_weights = move || weights.read().is_some();
    let has_both =
        app.watch(|state| state.tabs.files.ready_weights().is_some() && state.tabs.files.attention.is_some());
    let has_only_vectors = app.watch(|state| state.tabs.files.has_only_vectors());
    let alone = move || {
        checkbox(
            "Show the attention file alone",
            app.binding(|state| state.tabs.files.alone, Action::ShowAttentionAlone),
        )
    };
    let comparing = move || {
        view! {
            {hint("With weights, their input and your code's attention, the page computes the right attention and compares the two.")}
            <div class="row">
                {choose("Add vectors", Some(FileKind::Vectors), false)}
                {choose("Add attention", Some(FileKind::Attention), false)}
            </div>
        }
    };
    view! {
        <div class="target stack">
            <p>"Drop a checkpoint, your own weights or saved attention anywhere. Nothing is uploaded."</p>
            <div class="row">{choose("Choose files", None, false)}{choose("Choose a folder", None, true)}</div>
            {when(move || is_reading.get(), || view! { <progress aria-label="Reading" /> })}
        </div>
        {problem(app, Place::Files)}
        {switch(weights, move |file| file.map(|file| entry(app, FileKind::Weights, file.name.clone(), weights::questions(app, file))))}
        {switch(vectors, move |name| name.map(|name| entry(app, FileKind::Vectors, name, ().into_any())))}
        {when(move || has_only_vectors.get(), || hint("With no weights here, they go through an untrained encoder of Build's design."))}
        {switch(attention, move |file| file.map(|file| entry(app, FileKind::Attention, file.name.clone(), attention::questions(app, file))))}
        {problem(app, Place::Model)}
        {when(move || has_both.get(), alone)}
        {when(has_weights, comparing)}
        {fold("Save attention in Python", || false, snippets)}
        {fold("Sample files", || false, move || attention::samples(app))}
    }
}

fn snippets() -> impl IntoView {
    view! {
        {hint("This also works for a model too large for a browser.")}
        {SNIPPETS.map(|(title, code)| view! { {hint(title)}<pre tabindex="0">{code}</pre> })}
    }
}

/// A file that is open, and the questions about it.
fn entry(app: App, kind: FileKind, name: String, questions: AnyView) -> AnyView {
    let title = match kind {
        FileKind::Weights => "Weights",
        FileKind::Vectors => "Vectors",
        _ => "Attention",
    };
    view! {
        <section class="file stack">
            <div class="row">
                <p class="grow"><b>{title}</b>" "<bdi>{name}</bdi></p>
                <button class="quiet" aria-label=format!("Remove the {kind}") on:click=move |_| app.send(Action::RemoveFile(kind))>"✕"</button>
            </div>
            {questions}
        </section>
    }
    .into_any()
}
