//! What each of a user's tensors can be for.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

/// From a tensor's name to its role. A layer's tensors go by their names within the layer.
pub type Roles = BTreeMap<String, String>;

pub const IGNORE: &str = "ignore";
pub const NORMS: [&str; 2] = ["attention_norm", "feed_forward_norm"];
/// One norm that is used in both places.
pub const BOTH_NORMS: &str = "both_norms";
/// Head 0's query, key and value, then head 1's, and so on.
pub const BY_HEAD: &str = "qkv_by_head";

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
    "qkv_by_head.weight",
    "qkv_by_head.bias",
    "kv.weight",
    "kv.bias",
    "output.weight",
    "output.bias",
    "attention_norm.weight",
    "attention_norm.bias",
    "gate.weight",
    "gate.bias",
    "up.weight",
    "up.bias",
    "down.weight",
    "down.bias",
    "feed_forward_norm.weight",
    "feed_forward_norm.bias",
    "both_norms.weight",
    "both_norms.bias",
    IGNORE,
];

/// What a tensor outside the layers can be. `segments_from_1` is a table whose row 1 is for the first sentence.
pub const OUTER_ROLES: &[&str] = &[
    "embedding.weight",
    "positions.weight",
    "segments.weight",
    "segments_from_1.weight",
    "segments_from_2.weight",
    "input_norm.weight",
    "input_norm.bias",
    "final_norm.weight",
    "final_norm.bias",
    IGNORE,
];

/// The roles of a table of segments, by the row that it starts with.
pub const SEGMENTS: [&str; 3] = ["segments.weight", "segments_from_1.weight", "segments_from_2.weight"];

/// The roles that were found in a layer, for the user to check.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Proposal {
    pub layers: usize,
    pub tensors: Vec<Proposed>,
    /// Whether the names and shapes leave no choice, so that the weights load with no roles given.
    #[serde(default)]
    pub is_certain: bool,
    /// The numbers of heads that the shapes allow. Empty if the roles make no whole layer.
    #[serde(default)]
    pub head_counts: Vec<usize>,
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

/// The linear layers or norms that a module of this role stands for.
pub fn members(module: &str) -> Vec<&str> {
    match module {
        "qkv" | BY_HEAD => vec!["query", "key", "value"],
        "kv" => vec!["key", "value"],
        BOTH_NORMS => NORMS.to_vec(),
        _ => vec![module],
    }
}

/// Whether some tensor is, or holds, this part of this module.
pub fn has(roles: &Roles, module: &str, part: &str) -> bool {
    let mut split_roles = roles.values().filter_map(|role| role.split_once('.'));
    split_roles.any(|(its_module, its_part)| {
        its_part == part && (its_module == module || members(its_module).contains(&module))
    })
}

/// The first module whose weight is needed and not there. Biases may be left out, and the output, and both norms.
pub fn first_missing(roles: &Roles) -> Option<&'static str> {
    let mut needed = vec!["query", "key", "value", "up", "down"];
    if roles.values().any(|role| role.contains("norm")) {
        needed.extend(NORMS);
    }
    needed.extend(["output", "gate"].into_iter().filter(|module| has(roles, module, "bias")));
    needed.into_iter().find(|module| !has(roles, module, "weight"))
}

pub fn has_norms(roles: &Roles) -> bool {
    has(roles, NORMS[0], "weight")
}

/// The same roles, but that `from.weight` becomes `to.weight`, and the bias likewise.
pub fn renamed(roles: &Roles, from: &str, to: &str) -> Roles {
    let mut renamed = roles.clone();
    for role in renamed.values_mut() {
        if let Some((module, part)) = role.split_once('.')
            && module == from
        {
            *role = format!("{to}.{part}");
        }
    }
    renamed
}
