//! Terms of art, which explain themselves on hover and on focus.

use std::ops::Range;

use attnscope::internal::language::{Message, msg};
use leptos::ev::KeyboardEvent;
use leptos::prelude::*;

/// The spellings of each term with bars between them, and what it means.
const TERMS: &[(Message, Message)] = &[
    (msg("query|queries"), msg("A token as it looks at the others. Each row of a map is one query.")),
    (msg("key|keys"), msg("A token as it is looked at. Each column of a map is one key.")),
    (msg("head|heads"), msg("One attention map. A layer has several, and each can learn to look for something else.")),
    (msg("entropy"), msg("How spread out a row is: 1 if all its weights are equal, and 0 if one key has them all.")),
    (msg("sink"), msg("A token on which a head rests when it has nothing to look for. Trained models have many.")),
    (msg("sparse|sparsity"), msg("Most of a row's weight is on a few keys.")),
    (msg("broad"), msg("The weight is spread almost evenly over all keys.")),
    (msg("softmax"), msg("It turns a row of scores into weights that are positive and sum to 1.")),
    (
        msg("residual"),
        msg("The path on which a token's state passes each sublayer. The sublayer's output is added to it."),
    ),
    (msg("sublayer"), msg("Either half of a layer: attention, or the feed-forward network.")),
    (msg("gradient|gradients"), msg("How the loss changes with each weight. Training follows it.")),
    (msg("padding"), msg("Filler that makes the texts of a batch equally long. Nothing should attend to it.")),
    (msg("induction"), msg("Where a token comes again, the head looks at what followed it before.")),
];

/// Where a term is first used. Between Latin letters it is a part of another word; Chinese has no such bounds.
fn first_use(text: &str, spellings: &str) -> Option<Range<usize>> {
    let text = text.to_ascii_lowercase();
    let is_letter = |char: char| char.is_ascii_alphabetic();
    let uses = spellings.split('|').flat_map(|word| text.match_indices(word).map(|(at, word)| at..at + word.len()));
    let whole = uses.filter(|at| !text[..at.start].ends_with(is_letter) && !text[at.end..].starts_with(is_letter));
    whole.min_by_key(|at| at.start)
}

/// A text in which the first use of each term explains it. It goes inside an element of the class "explained".
pub fn explained(text: &str) -> AnyView {
    let found =
        TERMS.iter().filter_map(|(spellings, meaning)| Some((first_use(text, spellings.text())?, meaning.text())));
    let mut uses: Vec<_> = found.collect();
    uses.sort_by_key(|(at, _)| at.start);
    let mut parts = Vec::new();
    let mut done = 0;
    for (at, meaning) in uses {
        let Some(before) = text.get(done..at.start) else { continue };
        done = at.end;
        parts.push(before.to_owned().into_any());
        parts.push(term(text[at].to_owned(), meaning));
    }
    parts.push(text[done..].to_owned().into_any());
    parts.into_any()
}

fn term(word: String, meaning: &'static str) -> AnyView {
    let on_key = |event: KeyboardEvent| {
        if event.key() == "Escape" {
            let _ = event_target::<web_sys::HtmlElement>(&event).blur();
        }
    };
    view! { <dfn tabindex="0" aria-description=meaning on:keydown=on_key>{word}</dfn> }.into_any()
}
