//! Terms of art, which explain themselves on hover and on focus.

use leptos::ev::KeyboardEvent;
use leptos::prelude::*;

/// The spellings of each term, and what it means.
const TERMS: &[(&[&str], &str)] = &[
    (&["query", "queries"], "A token as it looks at the others. Each row of a map is one query."),
    (&["key", "keys"], "A token as it is looked at. Each column of a map is one key."),
    (&["head", "heads"], "One attention map. A layer has several, and each can learn to look for something else."),
    (&["entropy"], "How spread out a row is: 1 if all its weights are equal, and 0 if one key has them all."),
    (&["sink"], "A token on which a head rests when it has nothing to look for. Trained models have many."),
    (&["sparse", "sparsity"], "Most of a row's weight is on a few keys."),
    (&["broad"], "The weight is spread almost evenly over all keys."),
    (&["softmax"], "It turns a row of scores into weights that are positive and sum to 1."),
    (&["residual"], "The path on which a token's state passes each sublayer. The sublayer's output is added to it."),
    (&["sublayer"], "Either half of a layer: attention, or the feed-forward network."),
    (&["gradient", "gradients"], "How the loss changes with each weight. Training follows it."),
    (&["padding"], "Filler that makes the texts of a batch equally long. Nothing should attend to it."),
    (&["induction"], "Where a token comes again, the head looks at what followed it before."),
];

fn meaning_of(word: &str) -> Option<&'static str> {
    let word = word.to_lowercase();
    TERMS.iter().find(|(spellings, _)| spellings.contains(&word.as_str())).map(|&(_, meaning)| meaning)
}

/// A text in which the first use of each term explains it. It goes inside an element of the class "explained".
pub fn explained(text: &str) -> AnyView {
    let mut parts = Vec::new();
    let mut plain = String::new();
    let mut met = Vec::new();
    for piece in text.split_inclusive(|char: char| !char.is_alphabetic()) {
        let word = piece.trim_end_matches(|char: char| !char.is_alphabetic());
        match meaning_of(word).filter(|meaning| !met.contains(meaning)) {
            None => plain += piece,
            Some(meaning) => {
                met.push(meaning);
                parts.push(std::mem::replace(&mut plain, piece[word.len()..].to_owned()).into_any());
                parts.push(term(word.to_owned(), meaning));
            }
        }
    }
    parts.push(plain.into_any());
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
