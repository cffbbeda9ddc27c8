//! The ways to save the three files in Python, in a sheet over the page.

use leptos::prelude::*;

use crate::browser;
use crate::widgets::{Binding, hint, switch, tabs};

struct Way {
    title: &'static str,
    hint: &'static str,
    code: &'static str,
}

const WAYS: &[Way] = &[
    Way {
        title: "Your own module",
        hint: "Put your model and input where it says so. Each softmax that the model calls is kept as a layer's attention.",
        code: include_str!("../../../www/snippets/own_module.py"),
    },
    Way {
        title: "nn.TransformerEncoder",
        hint: "Its layers never ask for their attention weights, so hooks ask for them.",
        code: include_str!("../../../www/snippets/transformer_encoder.py"),
    },
    Way {
        title: "Hugging Face",
        hint: "For a model that is too large for a browser, drop attention.pt alone.",
        code: include_str!("../../../www/snippets/hugging_face.py"),
    },
    Way {
        title: "Any PyTorch model",
        hint: "With attnscope's Python package, which also tests the model itself. Drop the one file that it saves.",
        code: include_str!("../../../www/snippets/any_model.py"),
    },
];

const TITLES: [(usize, &str); WAYS.len()] = {
    let mut titles = [(0, ""); WAYS.len()];
    let mut index = 0;
    while index < WAYS.len() {
        titles[index] = (index, WAYS[index].title);
        index += 1;
    }
    titles
};

pub fn snippets() -> impl IntoView {
    let chosen = Binding::of(RwSignal::new(0));
    view! {
        <button class="link" popovertarget="snippets">"How to save them in Python"</button>
        <section id="snippets" class="card sheet" popover="auto" aria-label="Saving in Python">
            <div class="stack">
                <div class="row">
                    <h2 class="grow">"Save your files in Python"</h2>
                    <button class="quiet" popovertarget="snippets" aria-label="Close">"✕"</button>
                </div>
                {tabs("Kind of model", chosen, &TITLES)}
                {switch(chosen.value, |index| way(&WAYS[index]))}
            </div>
        </section>
    }
}

fn way(way: &'static Way) -> impl IntoView {
    let outcome = RwSignal::new("");
    let copy = move |_| {
        leptos::task::spawn_local(async move {
            let is_copied = browser::copy(way.code).await;
            outcome.try_set(if is_copied {
                "Copied."
            } else {
                "This browser does not let the page copy. Select the code instead."
            });
        });
    };
    view! {
        <div class="row">
            <div class="grow">{hint(way.hint)}</div>
            <span class="hint" role="status">{outcome}</span>
            <button class="primary" on:click=copy>"Copy"</button>
        </div>
        <pre tabindex="0">{way.code}</pre>
    }
}
