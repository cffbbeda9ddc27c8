//! The ways to save the three files, in a sheet over the page.

use attnscope::internal::language::t;
use leptos::prelude::*;
use strum::VariantArray;

use crate::browser;
use crate::widgets::{Binding, hint, switch, tabs};

#[derive(Clone, Copy, PartialEq, Eq, Hash, VariantArray)]
enum Way {
    OwnModule,
    TransformerEncoder,
    HuggingFace,
    AnyModel,
    NumPy,
    JavaScript,
}

impl std::fmt::Display for Way {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        formatter.write_str(match self {
            Self::OwnModule => t("Your own module"),
            Self::TransformerEncoder => "nn.TransformerEncoder",
            Self::HuggingFace => "Hugging Face",
            Self::AnyModel => t("Any PyTorch model"),
            Self::NumPy => "NumPy",
            Self::JavaScript => "JavaScript",
        })
    }
}

impl Way {
    fn hint(self) -> &'static str {
        match self {
            Self::OwnModule => t(
                "Put your model and input where it says so. Each softmax that the model calls is kept as a layer's attention.",
            ),
            Self::TransformerEncoder => {
                t("Its layers never ask for their attention weights, so hooks on a copy ask for them.")
            }
            Self::HuggingFace => t("For a model that is too large for a browser, drop attention.pt alone."),
            Self::AnyModel => t(
                "With attnscope's Python package, which also tests the model itself. Drop the one file that it saves.",
            ),
            Self::NumPy => {
                t("With attnscope's Python package, which watches your encoder as it is. It needs no PyTorch.")
            }
            Self::JavaScript => t("Have your encoder return each layer's maps. Run this in Node."),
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
        <button class="link" popovertarget="snippets">{t("How to save them")}</button>
        <section id="snippets" class="card sheet" popover="auto" aria-label=t("Saving your files")>
            <div class="stack">
                <div class="row">
                    <h2 class="grow">{t("Save your files")}</h2>
                    <button class="quiet" popovertarget="snippets" aria-label=t("Close")>"✕"</button>
                </div>
                {tabs(t("Kind of model"), chosen, || Way::VARIANTS.to_vec())}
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
                t("Copied.")
            } else {
                t("This browser does not let the page copy. Select the code instead.")
            });
        });
    };
    view! {
        <div class="row">
            <div class="grow">{hint(way.hint())}</div>
            <span class="hint" role="status">{outcome}</span>
            <button class="primary" on:click=copy>{t("Copy")}</button>
        </div>
        <pre tabindex="0">{way.code()}</pre>
    }
}
