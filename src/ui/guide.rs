//! How to read the maps, for a newcomer.

use attnscope::internal::language::{Message, msg, t};
use leptos::prelude::*;

use crate::widgets::explained;

const PARAGRAPHS: [Message; 2] = [
    msg(
        "Each small square is one head. Click one to see it large. A row is a query, and its colours say how much weight \
     it gives to each key. A row of one colour is flat, and has an entropy of 1. A row with a few strong cells is sparse.",
    ),
    msg(
        "Under Pretrained, real models have heads that follow the next word, or rest on a sink. Under My files, your own \
     code is checked.",
    ),
];

pub fn guide() -> impl IntoView {
    view! {
        <section class="card stack guide" aria-labelledby="guide">
            <h2 id="guide">{t("How to read it")}</h2>
            {PARAGRAPHS.map(|text| view! { <p class="explained">{explained(text.text())}</p> })}
        </section>
    }
}
