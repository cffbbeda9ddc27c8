//! Which kind of attention each of a file's maps is, and which to read if it has several of one kind.

use super::classify::{Array, ArrayRole};
use super::names::{ATTENTION_KEYS, Side, key, natural, side_and_role, side_of, words};
use super::names::{names_attention, names_encoder, names_something_else};
use crate::formats::Tensor;
use crate::trace::SiteKind;

/// What decoders call their second attention module. Some encoders give their only one the same name.
const SECOND_MODULES: [&str; 3] = ["multihead_attn", "src_attn", "encoder_attn"];

/// How likely an array is to be attention. The fields are compared in order, and more is likelier.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Likelihood {
    /// Higher for an earlier one of [`ATTENTION_KEYS`], and 0 for none of them.
    key: usize,
    /// If no array is, the caller still says that one of them holds attention, however faulty.
    is_map: bool,
    has_two_axes: bool,
    is_float: bool,
    says_probabilities: bool,
    says_attention: bool,
    avoids_scores: bool,
}

/// `None` for an array whose name says that it is something else.
fn likelihood(array: &Array) -> Option<Likelihood> {
    let tensor = &array.tensor;
    let name = tensor.name.to_lowercase();
    let (_, role) = side_and_role(&name);
    // "attention3" is one of many, and does not outrank "attention_weights3".
    let is_numbered = key(&name).contains(|char: char| char.is_ascii_digit());
    let key = ATTENTION_KEYS
        .iter()
        .position(|&key| key == role && !is_numbered)
        .map_or(0, |rank| ATTENTION_KEYS.len() - rank);
    if key == 0 && (role == "tokens" || names_something_else(&name)) {
        return None;
    }
    Some(Likelihood {
        key,
        is_map: array.role == ArrayRole::Map,
        has_two_axes: tensor.shape.len() >= 2,
        is_float: tensor.element.is_float(),
        says_probabilities: name.contains("pattern") || name.contains("prob"),
        says_attention: name.contains("att"),
        avoids_scores: !name.contains("score"),
    })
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
    pub attention: Vec<(SiteKind, Array<'a>)>,
    pub rest: Vec<Tensor<'a>>,
}

/// Takes the likeliest arrays of each kind. `file_name` tells the kind where an array's own name does not.
pub fn choose<'a>(mut arrays: Vec<Array<'a>>, file_name: &str) -> Choice<'a> {
    arrays.sort_by_cached_key(|array| natural(&array.tensor.name));
    let has_self_module = arrays.iter().any(|array| array.tensor.name.contains("self_attn"));
    let mut rated = Vec::new();
    for array in &arrays {
        let name = &array.tensor.name;
        let says_kind = names_encoder(name) || kind_of(name, has_self_module) != SiteKind::SelfAttention;
        let kind = kind_of(if says_kind { name } else { file_name }, has_self_module);
        rated.push((kind, likelihood(array)));
    }
    // Beside "decoder_attentions", an array such as "scores" is not the encoder's attention.
    let is_named = |array: &Array| array.tensor.shape.len() >= 2 && names_attention(&array.tensor.name);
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
            choice.rest.push(array.tensor);
        }
    }
    choice
}
