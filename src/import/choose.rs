//! Which of a file's arrays are attention, and of which kind.

use super::names::{Side, key, natural, side_and_role, side_of, words};
use crate::error::Result;
use crate::formats::Tensor;
use crate::trace::SiteKind;

/// The keys that attention is saved under, best first. Each may follow a word such as "encoder" or "cross".
const KEYS: [&str; 3] = ["attention", "attentions", "attn"];
/// Parts of the names of arrays that are saved beside attention.
const OTHERS: [&str; 12] = [
    "mask",
    "padding",
    "ids",
    "hidden",
    "logits",
    "pooler",
    "past_key",
    "embedding",
    "labels",
    "sequences",
    "beam_indices",
    "attention_cache.layers",
];
/// What decoders call their second attention module. Some encoders give their only one the same name.
const SECOND_MODULES: [&str; 3] = ["multihead_attn", "src_attn", "encoder_attn"];

/// How likely an array is to be attention. The fields are compared in order, and more is likelier.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Likelihood {
    /// Higher for an earlier one of [`KEYS`], and 0 for none of them.
    key: usize,
    has_two_axes: bool,
    is_float: bool,
    says_probabilities: bool,
    says_attention: bool,
    avoids_scores: bool,
}

/// `None` for an array whose name says that it is something else.
fn likelihood(array: &Tensor) -> Option<Likelihood> {
    let name = array.name.to_lowercase();
    let (_, role) = side_and_role(&name);
    // "attention3" is one of many, and does not outrank "attention_weights3".
    let is_numbered = key(&name).contains(|char: char| char.is_ascii_digit());
    let key = KEYS.iter().position(|&key| key == role && !is_numbered).map_or(0, |rank| KEYS.len() - rank);
    if key == 0 && (role == "tokens" || names_something_else(&name)) {
        return None;
    }
    Some(Likelihood {
        key,
        has_two_axes: array.shape.len() >= 2,
        is_float: array.element.is_float(),
        says_probabilities: name.contains("pattern") || name.contains("prob"),
        says_attention: name.contains("att"),
        avoids_scores: !name.contains("score"),
    })
}

pub fn names_something_else(name: &str) -> bool {
    let name = name.to_lowercase();
    OTHERS.iter().any(|part| name.contains(part))
}

pub fn is_attention_key(name: &str) -> bool {
    KEYS.contains(&side_and_role(name).1.as_str())
}

/// Whether a name says more than that it is an array: "attn_weights", "pattern", "decoder", "self".
pub fn names_attention(name: &str) -> bool {
    let says_kind = words(key(name)).iter().any(|word| word == "self" || side_of(word).is_some());
    let name = name.to_lowercase();
    says_kind || name.contains("att") || name.contains("pattern")
}

/// Whether a name has a word such as "encoder".
pub fn names_encoder(name: &str) -> bool {
    words(name).iter().any(|word| word == "encoder" || word == "enc")
}

/// `has_self_module` says that some array in the file is named after a `self_attn` module.
fn kind_of(name: &str, has_self_module: bool) -> SiteKind {
    // A cross-encoder is an encoder that reads two texts at once.
    let words = words(&name.to_lowercase().replace("cross_encoder", "").replace("cross-encoder", ""));
    let says_cross =
        words.iter().any(|word| word.starts_with("cross") || word.starts_with("encdec") || word == "xattn");
    let says_target = words.iter().any(|word| side_of(word) == Some(Side::Target));
    let says_source = words.iter().any(|word| side_of(word) == Some(Side::Source));
    let says_self = words.iter().any(|word| word.starts_with("self"));
    let is_second_module = has_self_module && SECOND_MODULES.iter().any(|module| name.contains(module));
    if says_cross || is_second_module || (says_source && says_target && !says_self) {
        SiteKind::Cross
    } else if says_target {
        SiteKind::Decoder
    } else {
        SiteKind::SelfAttention
    }
}

/// A file's arrays, parted into attention and the rest.
#[derive(Debug, Default)]
pub struct Choice<'a> {
    /// In the order of their names.
    pub attention: Vec<(SiteKind, Tensor<'a>)>,
    pub rest: Vec<Tensor<'a>>,
}

/// Takes the likeliest arrays of each kind. `file_name` tells the kind where an array's own name does not.
pub fn choose<'a>(mut arrays: Vec<Tensor<'a>>, file_name: &str) -> Choice<'a> {
    arrays.sort_by_cached_key(|array| natural(&array.name));
    let has_self_module = arrays.iter().any(|array| array.name.contains("self_attn"));
    let mut rated = Vec::new();
    for array in &arrays {
        let says_kind = names_encoder(&array.name) || kind_of(&array.name, has_self_module) != SiteKind::SelfAttention;
        let kind = kind_of(if says_kind { &array.name } else { file_name }, has_self_module);
        rated.push((kind, likelihood(array)));
    }
    // Beside "decoder_attentions", an array such as "scores" is not the encoder's attention.
    let is_named = |array: &Tensor| array.shape.len() >= 2 && names_attention(&array.name);
    if arrays.iter().zip(&rated).any(|(array, (_, likelihood))| likelihood.is_some() && is_named(array)) {
        for (array, (_, likelihood)) in arrays.iter().zip(&mut rated) {
            if !is_named(array) {
                *likelihood = None;
            }
        }
    }

    let best_of = |kind: SiteKind| rated.iter().filter(|rating| rating.0 == kind).filter_map(|rating| rating.1).max();
    let best = [SiteKind::SelfAttention, SiteKind::Decoder, SiteKind::Cross].map(|kind| (kind, best_of(kind)));
    let mut choice = Choice::default();
    for (array, rating) in arrays.into_iter().zip(&rated) {
        let &(kind, likelihood) = rating;
        if likelihood.is_some() && best.contains(rating) {
            choice.attention.push((kind, array));
        } else {
            choice.rest.push(array);
        }
    }
    choice
}

/// What an array's values look like.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Look {
    /// None is below zero.
    Weights,
    /// Some are below zero, and the last two axes are equal.
    Scores,
    /// Some are below zero, and the last two axes differ, as tokens and features do.
    States,
}

pub fn look(array: &Tensor) -> Result<Look> {
    let mut has_negative = false;
    array.decode(|_, values| has_negative |= values.iter().any(|&value| value < 0.0))?;
    Ok(match array.shape[..] {
        _ if !has_negative => Look::Weights,
        [.., queries, keys] if queries == keys => Look::Scores,
        _ => Look::States,
    })
}
