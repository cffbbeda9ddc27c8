//! The My files tab.

use attnscope::internal::worker::requests::Shelf;
use leptos::prelude::*;

use super::{attention, weights};
use crate::drop;
use crate::state::settings::InputKind;
use crate::state::{App, Place};
use crate::widgets::{Binding, checkbox, file_button, fold, hint, problem, when};

const SNIPPETS: [(&str, &str); 2] = [
    ("From a Hugging Face model", include_str!("../../../www/snippets/hugging_face.py")),
    ("From nn.TransformerEncoder", include_str!("../../../www/snippets/transformer_encoder.py")),
];

pub fn files(app: App) -> impl IntoView {
    let files = app.files;
    let choose = move |text, shelf, folder| file_button(text, "", folder, move |chosen| drop::open(app, chosen, shelf));
    let has_weights = move || files.weights.with(Option::is_some);
    let remove_vectors = move || {
        files.vectors.set(None);
        app.change(|settings| settings.input = InputKind::Random);
    };
    let comparing = move || {
        view! {
            {hint("With weights, their input and your code's attention, the page computes the right attention and compares the two.")}
            <div class="row">{choose("Add vectors", Some(Shelf::Vectors), false)}{choose("Add attention", Some(Shelf::Attention), false)}</div>
        }
    };
    let snippet = |(title, code): (&'static str, &'static str)| view! { {hint(title)}<pre tabindex="0">{code}</pre> };
    view! {
        <div class="target stack">
            <p>"Drop a checkpoint, your own weights or saved attention anywhere. Nothing is uploaded."</p>
            <div class="row">{choose("Choose files", None, false)}{choose("Choose a folder", None, true)}</div>
            {move || files.reading.get().then(|| view! { <progress aria-label="Reading" /> })}
        </div>
        {problem(app, Place::Files)}
        {move || files.weights.get().map(|opened| shelf("Weights", opened.name.clone(), move || files.weights.set(None), untrack(|| weights::questions(app, opened))))}
        {move || files.vectors.get().map(|opened| shelf("Vectors", opened.name, remove_vectors, ().into_any()))}
        {move || files.attention.get().map(|opened| shelf("Attention", opened.name.clone(), move || files.attention.set(None), untrack(|| attention::questions(app, opened))))}
        {problem(app, Place::Model)}
        {when(move || has_weights() && files.attention.with(Option::is_some), move || checkbox("Show the attention file alone", Binding::of(files.alone)))}
        {when(has_weights, comparing)}
        {fold("Save attention in Python", || false, move || (hint("This also works for a model too large for a browser."), SNIPPETS.map(snippet)))}
        {fold("Sample files", || false, move || attention::samples(app))}
    }
}

fn shelf(title: &'static str, name: String, remove: impl Fn() + 'static, questions: AnyView) -> impl IntoView {
    view! {
        <section class="shelf stack">
            <div class="row">
                <p class="grow"><b>{title}</b>" "<bdi>{name}</bdi></p>
                <button class="quiet" aria-label=format!("Remove the {}", title.to_lowercase()) on:click=move |_| remove()>"✕"</button>
            </div>
            {questions}
        </section>
    }
}
