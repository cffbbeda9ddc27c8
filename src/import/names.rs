//! What the name of a saved value says. A name is the keys and indices that lead to it, joined by dots.

/// One of the two sequences of an encoder-decoder. A model with one sequence has only a source.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Side {
    Source,
    Target,
}

const SOURCE_WORDS: [&str; 6] = ["src", "source", "enc", "encoder", "memory", "cross"];
const TARGET_WORDS: [&str; 5] = ["tgt", "trg", "target", "dec", "decoder"];
/// The keys that attention is saved under, best first. Each may follow a word such as "encoder" or "cross".
pub const ATTENTION_KEYS: [&str; 3] = ["attention", "attentions", "attn"];
/// Parts of the names of arrays that are saved beside attention.
const OTHER_NAMES: [&str; 12] = [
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

/// A key that sorts "layer.2" before "layer.10".
pub fn natural(name: &str) -> Vec<(usize, Vec<u8>)> {
    let mut key = Vec::new();
    for run in name.as_bytes().chunk_by(|a, b| a.is_ascii_digit() == b.is_ascii_digit()) {
        if run[0].is_ascii_digit() {
            // Of two numbers, the one with fewer digits is the smaller.
            let leading_zeros = run.iter().take_while(|&&digit| digit == b'0').count();
            key.push((run.len() - leading_zeros, run[leading_zeros..].to_vec()));
        } else {
            key.push((usize::MAX, run.to_vec()));
        }
    }
    key
}

/// The list that holds this item, and its index there. `None` if it is not in a list.
pub fn list_and_index(name: &str) -> Option<(&str, usize)> {
    let (list, last) = name.rsplit_once('.').unwrap_or(("", name));
    Some((list, last.parse().ok()?))
}

/// A name without the indices at its end: "out.attentions" for "out.attentions.3.0".
pub fn without_indices(mut name: &str) -> &str {
    while let Some((list, _)) = list_and_index(name) {
        name = list;
    }
    name
}

/// The dictionary key that a value, or the list that it is in, was saved under.
pub fn key(name: &str) -> &str {
    crate::formats::last_key(without_indices(name))
}

/// A name as Python would reach it: "attentions[3][0]".
pub fn place(name: &str) -> String {
    let start = without_indices(name);
    let mut place = start.to_owned();
    for index in name[start.len()..].split('.').filter(|index| !index.is_empty()) {
        place += &format!("[{index}]");
    }
    place
}

/// The words of a name in snake_case or camelCase, in lower case.
pub fn words(name: &str) -> Vec<String> {
    let mut spaced = String::new();
    let mut after_lower_case = false;
    for char in name.chars() {
        if char.is_ascii_uppercase() && after_lower_case {
            spaced.push(' ');
        }
        spaced.push(if char.is_ascii_alphabetic() { char.to_ascii_lowercase() } else { ' ' });
        after_lower_case = char.is_ascii_lowercase();
    }
    spaced.split_whitespace().map(String::from).collect()
}

pub fn side_of(word: &str) -> Option<Side> {
    if SOURCE_WORDS.contains(&word) {
        Some(Side::Source)
    } else if TARGET_WORDS.contains(&word) {
        Some(Side::Target)
    } else {
        None
    }
}

/// The side that a name's key starts with, if any, and the rest of the key in snake_case.
///
/// "decoderAttentionMask" is the target's "attention_mask".
pub fn side_and_role(name: &str) -> (Option<Side>, String) {
    let words = words(key(name));
    match words.first().and_then(|word| side_of(word)) {
        Some(side) => (Some(side), words[1..].join("_")),
        None => (None, words.join("_")),
    }
}

pub fn names_something_else(name: &str) -> bool {
    let name = name.to_lowercase();
    OTHER_NAMES.iter().any(|part| name.contains(part))
}

pub fn is_attention_key(name: &str) -> bool {
    ATTENTION_KEYS.contains(&side_and_role(name).1.as_str())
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

/// A file's name without its folders and its extension.
pub fn stem(file_name: &str) -> &str {
    let name = crate::formats::base_name(file_name);
    name.rsplit_once('.').map_or(name, |(stem, _)| stem)
}

pub fn is_tokens(name: &str) -> bool {
    side_and_role(name).1 == "tokens"
}

pub fn is_beam_indices(name: &str) -> bool {
    key(name) == "beam_indices"
}
