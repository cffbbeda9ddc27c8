//! The ways to save the three files, in a sheet over the page.

use leptos::prelude::*;
use strum::{Display, VariantArray};

use crate::browser;
use crate::widgets::{Binding, hint, switch, tabs};

#[derive(Clone, Copy, PartialEq, Eq, Hash, Display, VariantArray)]
enum Way {
    #[strum(to_string = "Your own module")]
    OwnModule,
    #[strum(to_string = "nn.TransformerEncoder")]
    TransformerEncoder,
    #[strum(to_string = "Hugging Face")]
    HuggingFace,
    #[strum(to_string = "Any PyTorch model")]
    AnyModel,
    NumPy,
    JavaScript,
}

impl Way {
    fn hint(self) -> &'static str {
        match self {
            Self::OwnModule => {
                "Put your model and input where it says so. Each softmax that the model calls is kept as a layer's attention."
            }
            Self::TransformerEncoder => {
                "Its layers never ask for their attention weights, so hooks on a copy ask for them."
            }
            Self::HuggingFace => "For a model that is too large for a browser, drop attention.pt alone.",
            Self::AnyModel => {
                "With attnscope's Python package, which also tests the model itself. Drop the one file that it saves."
            }
            Self::NumPy => "With attnscope's Python package, which watches your encoder as it is. It needs no PyTorch.",
            Self::JavaScript => "Have your encoder return each layer's maps. Run this in Node.",
        }
    }

    fn code(self) -> &'static str {
        match self {
            Self::OwnModule => include_str!("../../../www/snippets/own_module.py"),
            Self::TransformerEncoder => include_str!("../../../www/snippets/transformer_encoder.py"),
            Self::HuggingFace => include_str!("../../../www/snippets/hugging_face.py"),
            Self::AnyModel => include_str!("../../../www/snippets/any_model.py"),
            Self::NumPy => include_str!("../../../www/snippets/numpy_encoder.py"),
            Self::JavaScript => include_str!("../../../www/snippets/javascript_encoder.js"),
        }
    }
}

pub fn snippets() -> impl IntoView {
    let chosen = Binding::of(RwSignal::new(Way::OwnModule));
    view! {
        <button class="link" popovertarget="snippets">"How to save them"</button>
        <section id="snippets" class="card sheet" popover="auto" aria-label="Saving your files">
            <div class="stack">
                <div class="row">
                    <h2 class="grow">"Save your files"</h2>
                    <button class="quiet" popovertarget="snippets" aria-label="Close">"✕"</button>
                </div>
                {tabs("Kind of model", chosen, || Way::VARIANTS.to_vec())}
                {switch(chosen.value, way)}
            </div>
        </section>
    }
}

fn way(way: Way) -> impl IntoView {
    let outcome = RwSignal::new("");
    let copy = move |_| {
        leptos::task::spawn_local(async move {
            let is_copied = browser::copy(way.code()).await;
            outcome.try_set(if is_copied {
                "Copied."
            } else {
                "This browser does not let the page copy. Select the code instead."
            });
        });
    };
    view! {
        <div class="row">
            <div class="grow">{hint(way.hint())}</div>
            <span class="hint" role="status">{outcome}</span>
            <button class="primary" on:click=copy>"Copy"</button>
        </div>
        <pre tabindex="0">{way.code()}</pre>
    }
}
