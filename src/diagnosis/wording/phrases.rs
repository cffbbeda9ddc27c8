//! Places, lists and numbers, as many sentences need them.

use std::ops::Range;

use serde_json::Value;

use crate::config::{Cause, Config};
use crate::diagnosis::catalogue;
use crate::language::{Message, all_of, msg, t};
use crate::trace::measured::Phrase;
use crate::trace::{SiteKind, Trace};

/// A list of names stops after so many.
const MOST_LISTED: usize = 5;

/// What the sentences need to know of the model.
#[derive(Debug, Clone, Copy, Default)]
pub struct Context<'a> {
    /// `None` for a file.
    pub config: Option<&'a Config>,
    /// Whether it has several kinds of attention, so that "layer 0" is not enough.
    pub has_parts: bool,
}

impl<'a> Context<'a> {
    pub fn of(trace: &'a Trace) -> Self {
        Self { config: trace.record().map(|record| &record.encoder.config), has_parts: trace.parts().count() > 1 }
    }

    /// "layer 2", "decoder layer 0", t("cross-attention")
    pub(super) fn place(self, kind: SiteKind, layer: Option<usize>) -> String {
        let Some(layer) = layer else { return site_name(kind).to_owned() };
        match kind {
            SiteKind::SelfAttention if self.has_parts => t!("encoder layer {layer}", layer),
            SiteKind::SelfAttention => t!("layer {layer}", layer),
            SiteKind::Decoder => t!("decoder layer {layer}", layer),
            SiteKind::Cross => t!("cross-attention layer {layer}", layer),
        }
    }
}

pub fn site_name(kind: SiteKind) -> &'static str {
    match kind {
        SiteKind::SelfAttention => t("attention"),
        SiteKind::Decoder => t("the decoder's attention"),
        SiteKind::Cross => t("cross-attention"),
    }
}

pub fn cause_name(cause: Cause) -> String {
    t!("“{title}” ({cause})", title = catalogue::entry(cause).title, cause)
}

/// The first few of them, in quotes.
pub fn examples(names: &[String]) -> String {
    let quoted: Vec<String> = names.iter().take(MOST_LISTED).map(|name| format!("“{name}”")).collect();
    let more = if names.len() > MOST_LISTED { ", …" } else { "" };
    format!("{}{more}", quoted.join(", "))
}

/// The first few of them, and how many more there are.
pub fn short_list(mut names: Vec<String>) -> String {
    if names.len() > MOST_LISTED + 1 {
        let others = names.drain(MOST_LISTED..).count();
        names.push(t!("{others} more", others));
    }
    all_of(&names)
}

/// Puts a phrase's values into a sentence, where their names stand in braces.
pub fn fill(template: &str, phrase: &Phrase, place: &str) -> String {
    let part = |(index, text): (usize, &str)| match text {
        _ if index % 2 == 0 => text.to_owned(),
        "place" => place.to_owned(),
        "where" => place_and_part(phrase, place),
        name => phrase.values.get(name).map_or("?".to_owned(), |given| word_or_value(&value(given))),
    };
    template.split(['{', '}']).enumerate().map(part).collect()
}

/// Python's own words among the values. Any other text is a name from the user's model, and stays as it is.
const WORDS: &[Message] = &[
    msg("the input"),
    msg("the heads"),
    msg("the joining of heads"),
    msg("what K and V read"),
    msg("the rotation"),
    msg("the scores"),
    msg("the scale"),
    msg("the bias"),
    msg("the mask"),
    msg("the mask of a cached step"),
    msg("the softmax"),
    msg("the residual"),
    msg("the activation"),
    msg("queries"),
    msg("values"),
    msg("weights"),
    msg("the two halves of a head"),
    msg("neighbouring pairs"),
];

fn word_or_value(text: &str) -> String {
    WORDS.iter().find(|word| word.english() == text).map_or(text, |word| word.text()).to_owned()
}

fn value(given: &Value) -> String {
    match given {
        Value::String(text) => text.clone(),
        Value::Array(entries) => short_list(entries.iter().map(value).collect()),
        Value::Number(given) if given.is_f64() => number(given.as_f64().unwrap_or_default()),
        other => other.to_string(),
    }
}

/// To three digits: "0.354", "10000", "1e-5".
pub fn number(value: f64) -> String {
    let rounded: f64 = format!("{value:.2e}").parse().unwrap_or_default();
    if rounded != 0.0 && rounded.abs() < 1e-3 { format!("{rounded:e}") } else { rounded.to_string() }
}

/// "Layer 0, feed-forward"
fn place_and_part(phrase: &Phrase, place: &str) -> String {
    match phrase.values.get("part").and_then(Value::as_str).unwrap_or_default() {
        "input" => t("Before the first layer").to_owned(),
        "output" => t("After the last layer").to_owned(),
        part => {
            let mut letters = place.chars();
            let place: String = letters.next().into_iter().flat_map(char::to_uppercase).chain(letters).collect();
            t!("{place}, {part}", place, part = t(part))
        }
    }
}

/// A share as a percentage, with at least one digit that is not 0.
pub fn percent(share: f32) -> String {
    let percentage = 100.0 * share;
    let decimals = (-percentage.log10()).ceil().clamp(0.0, 6.0) as usize;
    format!("{percentage:.decimals$}%")
}

pub fn layer_range(layers: &Range<usize>) -> String {
    let (first, last) = (layers.start, layers.end.saturating_sub(1));
    match layers.len() {
        0 | 1 => t!("layer {first}", first),
        2 => t!("layers {first} and {last}", first, last),
        _ => t!("layers {first} to {last}", first, last),
    }
}
