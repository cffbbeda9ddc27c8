//! What a caller can say about saved attention.

use serde::{Deserialize, Serialize};

/// What a file of attention cannot say, or says wrongly. Each field overrides the file's own.
///
/// Later releases may add fields, so end a literal with `..Default::default()`.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "js", derive(tsify::Tsify))]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
pub struct ImportOptions {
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
    /// How many heads each layer has, if the maps of all layers are in one list.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub heads: Option<usize>,
    /// Whether `tokens` and `target_tokens` have the labels of one item after another.
    #[doc(hidden)]
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub labels_each_item: bool,
}
