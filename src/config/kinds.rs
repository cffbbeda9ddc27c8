//! The choices that a config field can hold.

use serde::{Deserialize, Serialize};

/// Declares an enum that is spelled in kebab-case in JSON, links and TypeScript.
macro_rules! choice {
    ($(#[$doc:meta])* $name:ident { $($(#[$variant_doc:meta])* $variant:ident = $spelling:literal,)+ }) => {
        $(#[$doc])*
        #[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, serde::Serialize, serde::Deserialize)]
        #[cfg_attr(feature = "js", derive(tsify::Tsify))]
        #[non_exhaustive]
        pub enum $name {
            $($(#[$variant_doc])* #[serde(rename = $spelling)] $variant,)+
        }

        impl $name {
            /// Every choice, in the order of declaration.
            pub const ALL: &[Self] = &[$(Self::$variant),+];

            /// The spelling used in JSON and in the JavaScript API.
            pub fn name(self) -> &'static str {
                match self {
                    $(Self::$variant => $spelling,)+
                }
            }
        }

        impl std::fmt::Display for $name {
            fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
                formatter.write_str(self.name())
            }
        }
    };
}
pub(crate) use choice;

choice! {
    /// A starting point for the other fields: our default, or one of three widely copied tutorial encoders.
    Preset {
        Default = "default",
        Javascript = "javascript",
        Numpy = "numpy",
        Pytorch = "pytorch",
    }
}

choice! {
    /// Where LayerNorm stands.
    Norm {
        /// `LN(x + f(x))`
        Post = "post",
        /// `x + f(LN(x))`
        Pre = "pre",
        None = "none",
    }
}

choice! {
    /// What LayerNorm divides by.
    NormStyle {
        /// `√(biased variance + eps)`, as in PyTorch.
        Standard = "standard",
        /// `unbiased σ + eps`, as in the Annotated Transformer.
        Annotated = "annotated",
        /// RMSNorm: `√(mean square + eps)`, and the mean is not subtracted (Zhang and Sennrich 2019).
        Rms = "rms",
    }
}

choice! {
    /// The feed-forward network's non-linearity.
    Activation {
        Relu = "relu",
        Gelu = "gelu",
        GeluTanh = "gelu-tanh",
        /// `x · sigmoid(x)`, also called swish.
        Silu = "silu",
    }
}

choice! {
    /// What tells each token its place.
    Positions {
        Sinusoidal = "sinusoidal",
        Learned = "learned",
        None = "none",
        /// Every layer rotates Q and K (Su et al. 2021). A head's first half is paired with its second half.
        Rotary = "rotary",
        /// The same, and each even dimension is paired with the next.
        RotaryPairs = "rotary-pairs",
    }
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

choice! {
    /// How linear layers start.
    Init {
        /// ±0.1
        Uniform = "uniform",
        /// σ 0.02
        Normal = "normal",
        /// ±√(6 / (inputs + outputs))
        Xavier = "xavier",
        /// ±1/√inputs, biases too, as in `nn.Linear`.
        Torch = "torch",
    }
}

choice! {
    /// How the embedding table starts.
    EmbeddingInit {
        /// σ 1/√dModel
        Scaled = "scaled",
        /// ±0.5
        Uniform = "uniform",
        /// σ 1
        Unit = "unit",
    }
}

choice! {
    /// The weight of the residual path.
    ResidualScale {
        None = "none",
        /// `LN(αx + f(x))` with α = (2N)^¼ and smaller initial weights (Wang et al. 2022).
        Deepnorm = "deepnorm",
    }
}

choice! {
    /// What a model can be trained to do.
    Task {
        /// `y[i] = x[n − 1 − i]`
        Reverse = "reverse",
        /// `y[i] = x[x[i]]`
        Pointer = "pointer",
        /// "key=value" tokens, then keys whose values are asked for.
        Lookup = "lookup",
        Sort = "sort",
        /// Masked-token prediction on the user's text.
        Masked = "masked",
        /// A question about a small generated picture.
        Fusion = "fusion",
    }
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
