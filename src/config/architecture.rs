//! The ways in which a checkpoint differs from the paper's encoder, beyond the fields that users set.

use serde::{Deserialize, Serialize};

use super::{DecoderConfig, TaskConfig};

/// The default is the paper's encoder.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Architecture {
    /// A LayerNorm on the summed embeddings.
    pub embedding_norm: bool,
    /// The width of the embeddings, if they are projected to d_model from another.
    pub embedding_width: Option<usize>,
    /// Rows of the table that tells sentence A from sentence B.
    pub token_types: usize,
    /// Tokens with this id, which is the padding's, share one position vector. The others count on as if they were not there.
    pub id_without_position: Option<u32>,

    /// Whether the feed-forward network multiplies its activation by a second projection, as in SwiGLU.
    pub gated: bool,
    /// Heads of K and V, each shared by a run of query heads. 0 means as many as there are query heads.
    pub key_heads: usize,
    /// Whether each head's queries and keys pass through a norm.
    pub head_norms: bool,
    /// Whether each sublayer's output is multiplied by a learned vector.
    pub layer_scale: bool,
    /// Whether q·k is rightly not divided by √d_k.
    pub unscaled_scores: bool,
    /// Whether layer 0's attention has no norm, since the embeddings have just had one.
    pub first_norm_left_out: bool,
    pub unbiased: Unbiased,
    pub window: Option<Window>,
    pub relative_bias: Option<RelativeBias>,
    pub rotary_scaling: Option<RotaryScaling>,

    pub decoder: Option<DecoderConfig>,
    /// Whether this is itself a decoder, so that its layers attend to an encoder's output too. Never stored.
    pub is_decoder: bool,
    pub task: Option<TaskConfig>,
}

/// The parts that have no bias.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Unbiased {
    pub norms: bool,
    pub feed_forward: bool,
    /// The projection of the joined heads, even if Q, K and V have biases.
    pub attention_output: bool,
}

/// Some layers see only nearby keys.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Window {
    /// The furthest that a key can be from its query.
    pub radius: usize,
    pub layers: Vec<usize>,
    /// The base of those layers' rotary positions, if it is not the other layers'.
    pub rotary_base: Option<f64>,
}

/// A learned number for each head and each range of distances, added to the scores. All layers share one table.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct RelativeBias {
    pub buckets: usize,
    /// Keys this far away or further share the last bucket.
    pub max_distance: usize,
    /// Whether later keys have half of the buckets. If not, they count as distance 0.
    pub two_sided: bool,
}

impl RelativeBias {
    /// The buckets of one direction.
    pub fn buckets_on_a_side(self) -> usize {
        if self.two_sided { self.buckets / 2 } else { self.buckets }
    }

    /// Distances below this have a bucket each.
    pub fn exact_distances(self) -> usize {
        self.buckets_on_a_side() / 2
    }
}

/// Slows rotary positions down, so that a model can read longer texts than it was first trained on.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct RotaryScaling {
    /// What a rate is divided by.
    pub factor: f64,
    /// If set, fast rates are spared.
    pub ramp: Option<Ramp>,
}

/// Judges a rate by how many turns it makes over `tokens` positions.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Ramp {
    pub tokens: usize,
    /// With fewer turns it is slowed in full.
    pub least_turns: f64,
    /// With more it is left alone. Between the two it is blended.
    pub most_turns: f64,
}
