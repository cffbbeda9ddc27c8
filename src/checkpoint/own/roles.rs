//! What each tensor of a user's layer is for, and the names that are known to say so.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

/// From a tensor's name within a layer to one of [`ROLES`].
pub type Roles = BTreeMap<String, String>;

pub const IGNORE: &str = "ignore";
pub const PROJECTIONS: [&str; 3] = ["query", "key", "value"];
pub const NORMS: [&str; 2] = ["attention_norm", "feed_forward_norm"];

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

const WEIGHT_ENDINGS: [&str; 5] = ["weight", "gamma", "a_2", "kernel", "scale"];
const BIAS_ENDINGS: [&str; 5] = ["bias", "beta", "b_2", "shift", "offset"];

/// A tensor's module, and whether it is that module's "weight" or its "bias".
pub fn split(name: &str) -> (&str, &'static str) {
    for (endings, part) in [(WEIGHT_ENDINGS, "weight"), (BIAS_ENDINGS, "bias")] {
        for ending in endings {
            let before_ending = name.strip_suffix(ending).unwrap_or_default();
            if let Some(module) = before_ending.strip_suffix(['.', '_', '/']) {
                return (module, part);
            }
        }
    }
    (name, "weight")
}

pub fn module_of(name: &str) -> &str {
    let (module, _) = split(name);
    module
}

/// Whether a name's last words are `end`, without regard to case and underscores.
fn ends_with(name: &str, end: &str) -> bool {
    let name = name.to_lowercase().replace('/', ".");
    let is_end = |tail: &str| tail.bytes().filter(|&letter| letter != b'_').eq(end.bytes());
    // An underscore may join two words of one name (W_q) or two names (attention_Wq).
    is_end(&name) || name.match_indices(['.', '_']).any(|(at, _)| is_end(&name[at + 1..]))
}

/// The role that a name is known to have.
pub fn known(name: &str) -> Option<String> {
    let (module, part) = split(name);
    for (role, ends) in KNOWN {
        if ends.iter().any(|end| ends_with(module, end)) {
            return Some(format!("{role}.{part}"));
        }
    }
    loose(name).map(str::to_owned)
}

/// The role of a vector that has no module.
pub fn loose(name: &str) -> Option<&'static str> {
    let (_, role) = LOOSE.iter().find(|(end, _)| ends_with(name, end))?;
    Some(role)
}

/// Whether some tensor is this part of this module.
pub fn has(roles: &Roles, module: &str, part: &str) -> bool {
    roles.values().any(|role| role.split_once('.') == Some((module, part)))
}

/// The first module whose weight is needed and not there. A bias may be left out, and so may both norms.
pub fn first_missing(roles: &Roles) -> Option<&'static str> {
    let mut needed = Vec::new();
    if !has(roles, "qkv", "weight") {
        needed.extend(PROJECTIONS);
    }
    needed.extend(["output", "up", "down"]);
    if roles.values().any(|role| role.contains("norm")) {
        needed.extend(NORMS);
    }
    needed.into_iter().find(|module| !has(roles, module, "weight"))
}

pub fn has_norms(roles: &Roles) -> bool {
    has(roles, "attention_norm", "weight")
}

/// Whether the roles make a whole layer, norms included.
pub fn is_complete(roles: &Roles) -> bool {
    first_missing(roles).is_none() && has_norms(roles)
}
