//! The switches of the forward pass. Every default is the correct encoder; a planted bug is another value of one.

use super::Dropout;
pub use super::masks::{Fill, PaddingMask, Triangle};
use crate::config::Config;

#[derive(Debug, Clone, PartialEq)]
pub struct Wiring {
    pub input: InputWiring,
    pub layers: Vec<LayerWiring>,
    pub final_norm: NormAxis,
    /// (layer, head) pairs whose output is zeroed.
    pub silenced: Vec<(usize, usize)>,
    /// The same for a decoder's cross-attention.
    pub silenced_cross: Vec<(usize, usize)>,
}

impl Wiring {
    /// The correct encoder, with no head silenced.
    pub fn new(config: &Config) -> Self {
        Self {
            input: InputWiring::default(),
            layers: vec![LayerWiring::default(); config.layers],
            final_norm: NormAxis::default(),
            silenced: Vec::new(),
            silenced_cross: Vec::new(),
        }
    }

    /// Whether the layers' rotation and relative bias are applied.
    pub fn has_positions(&self) -> bool {
        self.input.positions != PositionAxis::LeftOut
    }
}

/// The switches before layer 0.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct InputWiring {
    pub positions: PositionAxis,
    /// Whether one value of the first item's last token is NaN.
    pub has_nan: bool,
    /// Whether the layers take the batch axis for the tokens, and the tokens for the batch.
    pub axes_swapped: bool,
}

#[derive(Debug, Clone, Default, PartialEq)]
pub struct LayerWiring {
    /// Whether the layer gets the embeddings, and not the output of the layer before.
    pub reads_embeddings: bool,
    pub norm: NormAxis,
    pub residual: ResidualPath,
    /// Whether heads are split by a reshape to [heads, tokens, d_k], with no transpose.
    pub split_by_reshape: bool,
    /// Whether they are joined in that way.
    pub joined_by_reshape: bool,
    /// Whether K is reshaped to [d_k, tokens], where it should be transposed.
    pub key_reshaped: bool,
    pub keys_values_swapped: bool,
    /// Whether query head h reads key head h mod key_heads, and not that of its own run of heads.
    pub key_heads_tiled: bool,
    /// What q·k is multiplied by, if not by the layer's own scale.
    pub scale: Option<f32>,
    pub padding: PaddingMask,
    pub padding_fill: Fill,
    /// The side of the diagonal that is hidden, if it is not the one that the layer is meant to hide.
    pub triangle: Option<Triangle>,
    pub triangle_fill: Fill,
    pub softmax: Softmax,
    pub weight_dropout: Option<Dropout>,
}

/// Which axis the position vectors are added along.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum PositionAxis {
    #[default]
    Tokens,
    Items,
    /// None: every token gets the first vector.
    FirstPlace,
    /// None: every token gets the one after the last token's, as when a slice lacks its colon.
    PlaceAfterLast,
    LeftOut,
}

/// Which axis a LayerNorm takes its mean and variance over.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum NormAxis {
    #[default]
    Features,
    Tokens,
    /// The same, with no gain or shift.
    BareTokens,
    LeftOut,
}

/// What a residual connection adds to its sublayer's output.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum ResidualPath {
    #[default]
    SublayerInput,
    BlockInput,
    /// Under Pre-LN, what the norm made of that input.
    NormedInput,
    LeftOut,
    LeftOutAroundAttention,
    LeftOutAroundFeedForward,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Softmax {
    #[default]
    OverKeys,
    OverQueries,
    OverHeads,
    Twice,
}
