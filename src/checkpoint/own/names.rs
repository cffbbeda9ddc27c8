//! What a tensor's name says: its module, its words and its numbers.

use crate::checkpoint::copies::words;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Part {
    Weight,
    Bias,
}

impl Part {
    pub fn name(self) -> &'static str {
        match self {
            Self::Weight => "weight",
            Self::Bias => "bias",
        }
    }
}

const WEIGHT_ENDINGS: &[&str] = &["weight", "gamma", "a_2", "kernel", "scale", "alpha", "gain", "g", "w"];
const BIAS_ENDINGS: &[&str] = &["bias", "beta", "b_2", "shift", "offset", "b"];

/// How the tutorials begin the name of a tensor that has no module, and the module's name that stands in for that.
const BARE_STARTS: &[(&str, &str, Part)] = &[
    ("gamma", "norm", Part::Weight),
    ("beta", "norm", Part::Bias),
    ("weight", "w", Part::Weight),
    ("bias", "w", Part::Bias),
    ("w", "w", Part::Weight),
    ("b", "w", Part::Bias),
];
/// What may follow such a start, besides a number.
const BARE_ENDS: &[&str] = &["q", "k", "v", "o", "qkv", "in", "out", "query", "key", "value", "up", "down", "ff"];

/// A tensor's module, and which part of it the tensor is. `Wq` and `bq` share a module, as `q.weight` and `q.bias` do.
pub fn split(name: &str) -> (String, Part) {
    let lower = name.to_ascii_lowercase();
    for (endings, part) in [(WEIGHT_ENDINGS, Part::Weight), (BIAS_ENDINGS, Part::Bias)] {
        for ending in endings {
            let before_ending = lower.strip_suffix(ending).unwrap_or_default();
            let Some(module) = before_ending.strip_suffix(['.', '_', '/']) else { continue };
            // In a feed-forward network, b_2 is the bias of W_2.
            if *ending != "b_2" || !is_in_feed_forward(module) || is_norm(module) {
                return (name[..module.len()].to_owned(), part);
            }
        }
    }
    split_bare(name, &lower).unwrap_or((name.to_owned(), Part::Weight))
}

fn split_bare(name: &str, lower: &str) -> Option<(String, Part)> {
    let word_starts = lower.match_indices(['.', '_', '/']).map(|(at, _)| at + 1);
    for at in std::iter::once(0).chain(word_starts) {
        for &(start, module, part) in BARE_STARTS {
            let Some(rest) = lower[at..].strip_prefix(start) else { continue };
            let rest = rest.trim_start_matches('_');
            let letters = rest.trim_end_matches(|letter: char| letter.is_ascii_digit());
            if letters.is_empty() || BARE_ENDS.contains(&letters) {
                return Some((format!("{}{module}_{rest}", &name[..at]), part));
            }
        }
    }
    None
}

pub fn module_of(name: &str) -> String {
    let (module, _) = split(name);
    module
}

/// Whether one of the name's words is among `hints`.
pub fn mentions(name: &str, hints: &[&str]) -> bool {
    words(name).iter().any(|word| hints.contains(&word.as_str()))
}

pub fn is_in_attention(module: &str) -> bool {
    let is_hint = |word: &String| word.contains("attn") || word.contains("attention");
    words(module).iter().any(is_hint) || mentions(module, &["att", "sa", "mha", "msa", "mhsa", "head", "heads"])
}

pub fn is_in_feed_forward(module: &str) -> bool {
    let hints = ["mlp", "ff", "ffn", "ffwd", "ffw", "pwff", "feed", "feedforward", "intermediate", "positionwise"];
    mentions(module, &hints)
}

pub fn is_norm(module: &str) -> bool {
    module.to_lowercase().contains("norm") || mentions(module, &["ln", "rms"])
}

/// The role that a linear layer's name gives it beyond doubt, such as "query" for `w_qs`.
pub fn plain_role(module: &str) -> Option<&'static str> {
    if mentions(module, &["gate"]) {
        return Some("gate");
    }
    if is_in_feed_forward(module) {
        return None;
    }
    let cores: Vec<String> = words(module).iter().map(|word| core(word).to_owned()).collect();
    let has = |hints: &[&str]| cores.iter().any(|core| hints.contains(&core.as_str()));
    let query = has(&["q", "qs", "query", "queries"]);
    let key = has(&["k", "ks", "key", "keys"]);
    let value = has(&["v", "vs", "value", "values"]);
    let is_fused = has(&["qkv"]) || module.ends_with("in_proj") || module.ends_with("c_attn");
    match (query, key, value) {
        _ if is_fused => Some("qkv"),
        _ if has(&["kv"]) => Some("kv"),
        (true, true, true) => Some("qkv"),
        (false, true, true) => Some("kv"),
        (true, false, false) => Some("query"),
        (false, true, false) => Some("key"),
        (false, false, true) => Some("value"),
        _ => None,
    }
}

/// A word without what only says that it is a linear layer: "q" for `wq`, `toq` and `qproj`.
fn core(word: &str) -> &str {
    let starts = ["linear", "proj", "to", "fc", "w"];
    let ends = ["linear", "layer", "proj", "lin", "w"];
    let word = starts.iter().find_map(|start| word.strip_prefix(start)).unwrap_or(word);
    ends.iter().find_map(|end| word.strip_suffix(end)).unwrap_or(word)
}

/// The numbers in a name, in their order.
pub fn numbers(name: &str) -> Vec<u64> {
    let runs = name.split(|letter: char| !letter.is_ascii_digit());
    runs.filter_map(|digits| digits.parse().ok()).collect()
}

/// Whether two names differ in nothing but their numbers.
pub fn are_alike(first: &str, second: &str) -> bool {
    let is_no_digit = |letter: &char| !letter.is_ascii_digit();
    first.chars().filter(is_no_digit).eq(second.chars().filter(is_no_digit))
}

/// The length in bytes of the whole keys, each with its dot, that both names start with.
pub fn shared_path(name: &str, other: &str) -> usize {
    let pairs = name.split_inclusive('.').zip(other.split_inclusive('.'));
    pairs.take_while(|(ours, theirs)| ours == theirs && ours.ends_with('.')).map(|(key, _)| key.len()).sum()
}

/// The path that leads to a name's last key, with the dot at its end: "a.b." for "a.b.c" and for "a.b.c.".
pub fn parent(name: &str) -> &str {
    name.trim_end_matches('.').rfind('.').map_or("", |at| &name[..=at])
}
