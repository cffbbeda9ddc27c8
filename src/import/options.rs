//! What a caller can say about saved attention.

use serde::{Deserialize, Serialize};

/// What a file of attention cannot say, or says wrongly. Each field overrides the file's own.
///
/// To label the queries of cross-attention, add a file `target_tokens.json` that holds a list of strings.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
pub struct ImportOptions {
    /// A label for each key.
    pub tokens: Option<Vec<String>>,
    /// For each key, whether it is padding, in every item.
    pub padding: Option<Vec<bool>>,
    /// One row for each item: 1 for a real token and 0 for padding.
    pub attention_mask: Option<Vec<Vec<u8>>>,
    /// Whether the model, or its decoder if it has one, was meant to hide later tokens. Left out, the maps tell.
    pub causal: Option<bool>,
    /// A letter for each axis: Layers, Batch, Heads, Queries, Keys. A list of arrays counts as the first axis.
    pub axes: Option<String>,
}

// Rust programs may name every field of `ImportOptions`, so it cannot grow. This is what JavaScript and the page pass.
/// What a file of attention cannot say, or says wrongly. Each field overrides the file's own.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "js", derive(tsify::Tsify), tsify(rename = "ImportOptions"))]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
pub struct ImportSettings {
    /// A label for each key.
    pub tokens: Option<Vec<String>>,
    /// A label for each of the decoder's tokens, which are the queries of cross-attention.
    pub target_tokens: Option<Vec<String>>,
    /// For each key, whether it is padding, in every item.
    pub padding: Option<Vec<bool>>,
    /// One row for each item: 1 for a real token and 0 for padding.
    pub attention_mask: Option<Vec<Vec<u8>>>,
    /// Whether the model, or its decoder if it has one, was meant to hide later tokens. Left out, the maps tell.
    pub causal: Option<bool>,
    /// A letter for each axis: Layers, Batch, Heads, Queries, Keys. A list of arrays counts as the first axis.
    pub axes: Option<String>,
}

impl From<&ImportOptions> for ImportSettings {
    fn from(options: &ImportOptions) -> Self {
        let ImportOptions { tokens, padding, attention_mask, causal, axes } = options.clone();
        Self { tokens, target_tokens: None, padding, attention_mask, causal, axes }
    }
}
