//! What each tensor of a user's layer is for: known from its name, or guessed for the user to confirm.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::stack::Layer;
use crate::checkpoint::plan::squeezed;

/// From a tensor's name within a layer to one of [`ROLES`].
pub type Roles = BTreeMap<String, String>;

pub const IGNORE: &str = "ignore";

/// What a tensor of a layer can be. `qkv` is query, key and value stacked; `up` and `down` are the feed-forward network.
pub const ROLES: &[&str] = &[
    "query.weight",
    "query.bias",
    "key.weight",
    "key.bias",
    "value.weight",
    "value.bias",
    "qkv.weight",
    "qkv.bias",
    "output.weight",
    "output.bias",
    "attention_norm.weight",
    "attention_norm.bias",
    "up.weight",
    "up.bias",
    "down.weight",
    "down.bias",
    "feed_forward_norm.weight",
    "feed_forward_norm.bias",
    IGNORE,
];

/// A guess at the roles in a layer whose names are not known.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Proposal {
    pub layers: usize,
    pub tensors: Vec<Proposed>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Proposed {
    /// Its name within a layer.
    pub name: String,
    pub shape: Vec<usize>,
    pub role: String,
}

impl Proposal {
    /// The roles as proposed.
    pub fn roles(&self) -> Roles {
        self.tensors.iter().map(|tensor| (tensor.name.clone(), tensor.role.clone())).collect()
    }
}

/// How modules end in `nn.TransformerEncoder`, the Annotated Transformer and the tutorials, without case or underscores.
const KNOWN: &[(&str, &[&str])] = &[
    ("qkv", &["inproj"]),
    ("query", &["linears.0", "wq"]),
    ("key", &["linears.1", "wk"]),
    ("value", &["linears.2", "wv"]),
    ("output", &["linears.3", "wo", "outproj"]),
    ("up", &["linear1", "w1"]),
    ("down", &["linear2", "w2"]),
    ("attention_norm", &["norm1", "sublayer.0.norm"]),
    ("feed_forward_norm", &["norm2", "sublayer.1.norm"]),
];

/// The tutorials' vectors that have no module of their own.
const LOOSE: &[(&str, &str)] = &[
    ("bq", "query.bias"),
    ("bk", "key.bias"),
    ("bv", "value.bias"),
    ("bo", "output.bias"),
    ("b1", "up.bias"),
    ("b2", "down.bias"),
    ("gamma1", "attention_norm.weight"),
    ("beta1", "attention_norm.bias"),
    ("gamma2", "feed_forward_norm.weight"),
    ("beta2", "feed_forward_norm.bias"),
];

/// A tensor's module, and whether it is that module's weight or its bias.
pub fn split(name: &str) -> (&str, &'static str) {
    let ends = [
        (["weight", "gamma", "a_2", "kernel", "scale"], "weight"),
        (["bias", "beta", "b_2", "shift", "offset"], "bias"),
    ];
    let found = ends.iter().find_map(|(ends, part)| {
        let module = ends.iter().find_map(|end| name.strip_suffix(end)?.strip_suffix(['.', '_', '/']))?;
        Some((module, *part))
    });
    found.unwrap_or((name, "weight"))
}

fn ends_with(name: &str, end: &str) -> bool {
    let name = name.to_lowercase().replace('/', ".");
    // An underscore may join two words of one name (W_q) or two names (attention_Wq).
    let starts = [0].into_iter().chain(name.match_indices(['.', '_']).map(|(at, _)| at + 1));
    starts.into_iter().any(|start| name[start..].bytes().filter(|&letter| letter != b'_').eq(end.bytes()))
}

/// The role that a name is known to have.
pub fn known(name: &str) -> Option<String> {
    let (module, part) = split(name);
    let role = KNOWN.iter().find(|(_, ends)| ends.iter().any(|end| ends_with(module, end)));
    let loose = || LOOSE.iter().find(|(end, _)| ends_with(name, end)).map(|&(_, role)| role.to_owned());
    role.map(|(role, _)| format!("{role}.{part}")).or_else(loose)
}

/// Words that suggest which projection a square matrix is.
const HINTS: &[(&str, &[&str])] = &[
    ("query", &["q", "query", "queries", "wq", "toq", "toqueries", "qproj"]),
    ("key", &["k", "key", "keys", "wk", "tok", "tokeys", "kproj"]),
    ("value", &["v", "value", "values", "wv", "tov", "tovalues", "vproj"]),
    ("output", &["o", "out", "output", "wo", "unifyheads"]),
];

fn words(name: &str) -> Vec<String> {
    name.split(|letter: char| !letter.is_ascii_alphabetic()).map(str::to_lowercase).collect()
}

fn mentions(name: &str, hints: &[&str]) -> bool {
    words(name).iter().any(|word| hints.contains(&word.as_str()))
}

/// The role of each module so far.
#[derive(Default)]
struct Modules<'n>(BTreeMap<&'n str, &'static str>);

impl<'n> Modules<'n> {
    /// Gives `role`, if it is still open, to the first of `candidates` that has none.
    fn assign(&mut self, role: &'static str, mut candidates: impl Iterator<Item = &'n str>) {
        let taken = |role| self.0.values().any(|&other| other == role);
        let covered = taken(role) || (["query", "key", "value"].contains(&role) && taken("qkv"));
        if let Some(module) = candidates.find(|module| !covered && !self.0.contains_key(module)) {
            self.0.insert(module, role);
        }
    }
}

/// Guesses from names, then from shapes, then from order.
pub fn guess(layer: &Layer) -> Roles {
    let shapes: Vec<(&str, Vec<usize>)> = layer.iter().map(|(name, tensor)| (*name, squeezed(&tensor.shape))).collect();
    let floats = |name: &str| layer.iter().any(|(other, tensor)| *other == name && tensor.element.is_float());
    let mut matrices: Vec<(&str, usize, usize)> = (shapes.iter())
        .filter(|(name, shape)| shape.len() == 2 && floats(name) && !mentions(name, &["mask", "tril", "bias"]))
        .map(|(name, shape)| (split(name).0, shape[0], shape[1]))
        .collect();
    matrices.sort_by_key(|&(module, ..)| last_digit(module));
    let mut modules = Modules::default();

    let in_network = |module: &str| mentions(module, &["mlp", "ff", "ffn", "feed", "feedforward"]);
    let pick = |test: &dyn Fn(&str, usize, usize) -> bool| -> Vec<&str> {
        matrices.iter().filter(|&&(module, rows, cols)| test(module, rows, cols)).map(|&(module, ..)| module).collect()
    };
    let squares = pick(&|module, rows, cols| rows == cols && !in_network(module));
    for (role, hints) in HINTS {
        modules.assign(role, squares.iter().copied().filter(|module| mentions(module, hints)));
    }
    if squares.len() < 4 {
        let mut fused = pick(&|module, rows, cols| (rows == 3 * cols || cols == 3 * rows) && !in_network(module));
        fused.sort_by_key(|module| !mentions(module, &["qkv", "attn", "attention"]));
        modules.assign("qkv", fused.into_iter());
    }
    for role in ["query", "key", "value", "output"] {
        modules.assign(role, squares.iter().copied());
    }
    // PyTorch's first matrix is the tall one, so height breaks a tie between names.
    let mut rest = matrices.clone();
    let late = |module| mentions(module, &["down", "out", "output", "proj", "wo"]) && !mentions(module, &["up", "in"]);
    rest.sort_by_key(|&(module, rows, cols)| (last_digit(module), late(module), rows < cols));
    for role in ["up", "down"] {
        modules.assign(role, rest.iter().map(|&(module, ..)| module));
    }
    let is_norm = |module: &str| module.to_lowercase().contains("norm") || mentions(module, &["ln", "n"]);
    let mut norms: Vec<&str> = shapes.iter().map(|(name, _)| split(name).0).filter(|module| is_norm(module)).collect();
    let second = |module| in_network(module) || mentions(module, &["final", "after", "post", "output"]);
    norms.sort_by_key(|&module| (last_digit(module), second(module), !mentions(module, &["attn", "attention"])));
    for role in ["attention_norm", "feed_forward_norm"] {
        modules.assign(role, norms.iter().copied());
    }

    let role = |name: &str| {
        let (module, part) = split(name);
        let guessed = modules.0.get(module).map(|role| format!("{role}.{part}"));
        guessed.or_else(|| known(name).filter(|_| LOOSE.iter().any(|(end, _)| ends_with(name, end))))
    };
    shapes.iter().map(|&(name, _)| (name.to_owned(), role(name).unwrap_or_else(|| IGNORE.to_owned()))).collect()
}

fn last_digit(name: &str) -> Option<char> {
    name.chars().rfind(char::is_ascii_digit)
}
