//! The one description of an encoder, and the options that override it.

mod architecture;
mod causes;
mod choice;
mod decoder;
mod inputs;
mod kinds;
mod layer;
mod parse;
mod stored;
mod task;
mod validate;

pub use architecture::*;
pub use causes::{Bug, Cause};
pub(crate) use choice::choice;
pub use decoder::{DecoderConfig, Output, Writing};
pub use inputs::*;
pub use kinds::*;
pub use layer::{LayerSpec, NormSpec, RotarySpec};
pub use parse::parse;
pub use task::*;
pub(crate) use validate::{Invalid, Names};

use serde::{Deserialize, Serialize};

use crate::error::Result;

/// Declares [`Config`] and its all-optional twin [`Options`] from one list of fields.
macro_rules! fields {
    ($($(#[$doc:meta])* $field:ident: $type:ty = $default:expr,)+) => {
        /// Everything that decides what an encoder computes, but its weights.
        #[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
        #[cfg_attr(feature = "js", derive(tsify::Tsify))]
        #[serde(rename_all = "camelCase", default, from = "StoredConfig", into = "StoredConfig")]
        #[non_exhaustive]
        pub struct Config {
            $($(#[$doc])* pub $field: $type,)+
            // Checkpoints and training set the rest, and users do not.
            #[doc(hidden)]
            #[serde(skip)]
            pub architecture: Architecture,
            #[doc(hidden)]
            #[serde(skip)]
            pub inputs: Inputs,
            #[doc(hidden)]
            #[serde(skip)]
            pub training: Option<TrainingRecord>,
            #[doc(hidden)]
            #[serde(skip)]
            pub left_out: LeftOut,
        }

        impl Default for Config {
            fn default() -> Self {
                Self {
                    $($field: $default,)+
                    architecture: Architecture::default(),
                    inputs: Inputs::default(),
                    training: None,
                    left_out: LeftOut::default(),
                }
            }
        }

        stored::config!($($field: $type,)+);

        /// Config fields to set. Those left out come from the preset, or from the files being loaded.
        ///
        /// Later releases may add fields, so end a literal with `..Default::default()`.
        #[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
        #[cfg_attr(feature = "js", derive(tsify::Tsify))]
        #[serde(rename_all = "camelCase", deny_unknown_fields, default)]
        pub struct Options {
            /// Where the fields that are left out come from.
            #[serde(skip_serializing_if = "Option::is_none")]
            pub preset: Option<Preset>,
            $($(#[$doc])* #[serde(skip_serializing_if = "Option::is_none")] pub $field: Option<$type>,)+
        }

        impl Options {
            /// `base` with every field that is set here replaced. The result is not validated.
            #[doc(hidden)]
            pub fn over(&self, mut base: Config) -> Config {
                $(if let Some(value) = &self.$field {
                    base.$field.clone_from(value);
                })+
                base
            }
        }
    };
}

fields! {
    /// The width of each token's state.
    d_model: usize = 64,
    /// Attention heads in each layer. Must divide the width, unless the heads' own width is set.
    heads: usize = 8,
    /// The width of one head, d_k. 0 stands for dModel / heads.
    head_width: usize = 0,
    layers: usize = 3,
    /// The feed-forward network's hidden width.
    d_ff: usize = 256,
    seed: u64 = 1,
    /// Rows of the embedding table; 0 for an encoder that has none.
    vocab_size: usize = 4096,
    /// Text is cut to this many tokens.
    max_tokens: usize = 4096,
    norm: Norm = Norm::Post,
    norm_style: NormStyle = NormStyle::Standard,
    /// A LayerNorm after the last layer.
    final_norm: bool = false,
    eps: f64 = 1e-5,
    activation: Activation = Activation::Relu,
    positions: Positions = Positions::Sinusoidal,
    /// Under rotary positions, the slowest pair of dimensions turns by about 1 / base from one token to the next.
    rotary_base: f64 = 10_000.0,
    init: Init = Init::Torch,
    /// All four attention projections, and all layers, start as copies of one.
    cloned: bool = false,
    embedding_init: EmbeddingInit = EmbeddingInit::Scaled,
    /// Multiply embeddings by √dModel.
    scale_embedding: bool = true,
    attention_bias: bool = true,
    /// Acts only in training.
    dropout: f64 = 0.0,
    /// Hide later tokens from each query.
    causal: bool = false,
    residual_scale: ResidualScale = ResidualScale::None,
    attention: Attention = Attention::Full {},
}

/// Why a checkpoint was opened without one of its parts. Each reason completes "…, because".
#[derive(Debug, Clone, Default, PartialEq)]
pub struct LeftOut {
    pub decoder: Option<String>,
    pub task_head: Option<String>,
}

/// What a model was trained on here. It is saved with the model, because the diagnosis depends on it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct TrainingRecord {
    pub task: Task,
    /// The token for each id. The last one stands for anything else.
    pub vocabulary: Vec<String>,
    pub steps: usize,
    /// Whether the loss has left the level of guessing.
    pub learning: bool,
}

impl Config {
    /// The config of a fresh model.
    pub(crate) fn fresh(options: &Options) -> Result<Self> {
        let preset = options.preset.unwrap_or(Preset::Default);
        let mut config = options.over(preset.config());
        if preset == Preset::Default && options.d_ff.is_none() {
            config.d_ff = config.d_model.saturating_mul(4);
        }
        config.inputs.image = Some(ImageConfig::new(224, 16));
        config.inputs.audio = Some(AudioConfig { bands: 80 });
        config.inputs.fusion = true;
        config.architecture.unbiased.norms = config.norm_style == NormStyle::Rms;
        config.validate()?;
        Ok(config)
    }

    /// The width of one head, d_k.
    pub fn head_width(&self) -> usize {
        if self.head_width == 0 { self.d_model / self.heads } else { self.head_width }
    }

    /// The width of all query heads side by side.
    pub(crate) fn inner_width(&self) -> usize {
        self.heads * self.head_width()
    }

    pub(crate) fn key_heads(&self) -> usize {
        if self.architecture.key_heads == 0 { self.heads } else { self.architecture.key_heads }
    }

    /// The width of all key heads side by side, and so of the value heads.
    pub(crate) fn key_width(&self) -> usize {
        self.key_heads() * self.head_width()
    }

    /// The width of Q, K and V together.
    pub(crate) fn qkv_width(&self) -> usize {
        self.inner_width() + 2 * self.key_width()
    }

    /// The bytes that one block has in use at once, for each token.
    pub(crate) fn block_bytes(&self) -> u64 {
        let attention = self.qkv_width() as u64 + 2 * self.inner_width() as u64;
        let feed_forward = (2 + u64::from(self.architecture.gated)) * self.d_ff as u64;
        4 * (9 * self.d_model as u64 + attention + feed_forward)
    }

    /// Whether the layers themselves tell positions apart, by rotation or by a bias.
    pub(crate) fn has_positions_in_layers(&self) -> bool {
        self.positions.is_rotary() || self.architecture.relative_bias.is_some()
    }
}

impl Preset {
    /// The fields that this preset stands for.
    pub fn config(self) -> Config {
        let bare = Config { attention_bias: false, scale_embedding: false, ..Config::default() };
        match self {
            Self::Default => Config::default(),
            Self::Javascript => {
                Config { init: Init::Uniform, embedding_init: EmbeddingInit::Uniform, eps: 1e-6, ..bare }
            }
            Self::Numpy => {
                Config { init: Init::Normal, embedding_init: EmbeddingInit::Unit, positions: Positions::None, ..bare }
            }
            Self::Pytorch => Config {
                d_model: 512,
                d_ff: 2048,
                layers: 6,
                cloned: true,
                embedding_init: EmbeddingInit::Unit,
                final_norm: true,
                dropout: 0.1,
                ..Config::default()
            },
        }
    }
}
