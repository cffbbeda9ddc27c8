//! What a caller can say about a training run.

use macro_rules_attribute::apply;
use serde::{Deserialize, Serialize};

use crate::config::{Options, Task, choice};

/// How gradients become updates.
#[apply(choice)]
pub enum Optimizer {
    /// β₁ 0.9, β₂ 0.98 and ε 1e-9, as in "Attention Is All You Need".
    Adam,
    /// Plain gradient descent, with no momentum.
    Sgd,
}

/// The format of stored activations, and of the gradients between layers. Weights are always f32.
#[apply(choice)]
pub enum Precision {
    F32,
    Bf16,
    /// Comes with dynamic loss scaling.
    F16,
}

/// The settings of a run. Those left out come from the task's recipe.
///
/// Later releases may add fields, so end a literal with `..Default::default()`.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "js", derive(tsify::Tsify))]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct TrainOptions {
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub task: Option<Task>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub steps: Option<usize>,
    /// Seeds the data and the dropout, and the weights too unless `model` has a seed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub seed: Option<u64>,
    /// Sizes that neither it nor its preset gives are those of the task's small model.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub model: Option<Options>,
    /// Sequences in a step.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub batch: Option<usize>,
    /// Tokens in a sequence. The fusion task has a length of its own.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub length: Option<usize>,
    /// Steps over which the rate rises.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub warmup: Option<usize>,
    /// A constant that replaces the schedule. If `warmup` is set too, the rate ramps up to it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub learning_rate: Option<f64>,
    /// Multiplies the schedule.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub rate_scale: Option<f64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub optimizer: Option<Optimizer>,
    /// The largest global gradient norm; 0 turns clipping off.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub clip: Option<f64>,
    /// Decoupled, as in AdamW: each step shrinks every parameter by this times the rate.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub weight_decay: Option<f64>,
    /// Train on only this many sequences, instead of new ones at every step.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub training_size: Option<usize>,
    /// Keep only each layer's input, and compute the rest again in the backward pass.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub checkpointing: Option<bool>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub precision: Option<Precision>,
    /// What the masked task learns from.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub text: Option<String>,
}
