//! The ways in which a checkpoint's layers differ from the paper's, beyond the fields that users set.

use serde::{Deserialize, Serialize};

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
