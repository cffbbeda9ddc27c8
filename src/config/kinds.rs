//! The choices that a config field can hold.

use macro_rules_attribute::apply;
use serde::{Deserialize, Serialize};

use super::choice;

/// A starting point for the other fields: our default, or one of three widely copied tutorial encoders.
#[apply(choice)]
pub enum Preset {
    Default,
    Javascript,
    Numpy,
    Pytorch,
}

/// Where LayerNorm stands.
#[apply(choice)]
pub enum Norm {
    /// `LN(x + f(x))`
    Post,
    /// `x + f(LN(x))`
    Pre,
    None,
}

/// What LayerNorm divides by.
#[apply(choice)]
pub enum NormStyle {
    /// `√(biased variance + eps)`, as in PyTorch.
    Standard,
    /// `unbiased σ + eps`, as in the Annotated Transformer.
    Annotated,
    /// RMSNorm: `√(mean square + eps)`, and the mean is not subtracted (Zhang and Sennrich 2019).
    Rms,
}

/// The feed-forward network's non-linearity.
#[apply(choice)]
pub enum Activation {
    Relu,
    Gelu,
    GeluTanh,
    /// `x · sigmoid(x)`, also called swish.
    Silu,
}

/// What tells each token its place.
#[apply(choice)]
pub enum Positions {
    Sinusoidal,
    Learned,
    None,
    /// Every layer rotates Q and K (Su et al. 2021). A head's first half is paired with its second half.
    Rotary,
    /// The same, and each even dimension is paired with the next.
    RotaryPairs,
}

impl Positions {
    pub(crate) fn is_rotary(self) -> bool {
        matches!(self, Self::Rotary | Self::RotaryPairs)
    }

    /// Whether a vector is added to each token before layer 0.
    pub(crate) fn is_added(self) -> bool {
        matches!(self, Self::Sinusoidal | Self::Learned)
    }
}

/// How linear layers start.
#[apply(choice)]
pub enum Init {
    /// ±0.1
    Uniform,
    /// σ 0.02
    Normal,
    /// ±√(6 / (inputs + outputs))
    Xavier,
    /// ±1/√inputs, biases too, as in `nn.Linear`.
    Torch,
}

/// How the embedding table starts.
#[apply(choice)]
pub enum EmbeddingInit {
    /// σ 1/√dModel
    Scaled,
    /// ±0.5
    Uniform,
    /// σ 1
    Unit,
}

/// The weight of the residual path.
#[apply(choice)]
pub enum ResidualScale {
    None,
    /// `LN(αx + f(x))` with α = (2N)^¼ and smaller initial weights (Wang et al. 2022).
    Deepnorm,
}

/// What a model can be trained to do.
#[apply(choice)]
pub enum Task {
    /// `y[i] = x[n − 1 − i]`
    Reverse,
    /// `y[i] = x[x[i]]`
    Pointer,
    /// "key=value" tokens, then keys whose values are asked for.
    Lookup,
    Sort,
    /// Masked-token prediction on the user's text.
    Masked,
    /// A question about a small generated picture.
    Fusion,
}

/// Which keys a query may see. Padding and causal masks apply on top.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "js", derive(tsify::Tsify))]
#[serde(tag = "kind", rename_all = "kebab-case", deny_unknown_fields)]
#[non_exhaustive]
pub enum Attention {
    /// Every key.
    // The braces make serde refuse stray fields, which it ignores beside a unit variant.
    Full {},
    /// Keys within `radius` places; among an image's patches, within `radius` rows and columns.
    Local { radius: usize },
    /// Keys closer than `stride`, and keys a multiple of `stride` away.
    Strided { stride: usize },
    /// As `Local`, and the `global` positions see and are seen by all.
    GlobalLocal { radius: usize, global: Vec<usize> },
    /// Keys and values are projected along the sequence to `k` slots (Wang et al. 2020).
    Linformer {
        k: usize,
        #[serde(rename = "maxTokens", default = "default::<4096>")]
        max_tokens: usize,
    },
    /// Keys in the query's hash bucket, within its sorted chunk or the one before (Kitaev et al. 2020).
    Lsh {
        #[serde(default = "default::<8>")]
        buckets: usize,
        #[serde(default = "default::<64>")]
        chunk: usize,
        #[serde(default = "default::<2>")]
        rounds: usize,
    },
}

fn default<const VALUE: usize>() -> usize {
    VALUE
}

impl Attention {
    /// Whether this kind has weights of its own, so that it cannot be put on a model made without them.
    pub(crate) fn has_own_weights(&self) -> bool {
        matches!(self, Self::Linformer { .. } | Self::Lsh { .. })
    }
}
