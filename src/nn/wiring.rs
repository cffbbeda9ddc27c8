//! The switches of the forward pass. Every default is the correct encoder; a planted bug is another value of one.

use super::Dropout;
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
    /// Whether each query is hidden from the keys before it.
    pub causal_flipped: bool,
    pub softmax: Softmax,
    pub weight_dropout: Option<Dropout>,
}

/// Which axis the position vectors are added along.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum PositionAxis {
    #[default]
    Tokens,
    Items,
    /// None: every token gets the vector of this one place.
    OnePlace(usize),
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
    LeftOut,
    LeftOutAroundAttention,
    LeftOutAroundFeedForward,
}

#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub enum PaddingMask {
    #[default]
    Applied,
    Forgotten,
    Inverted,
    /// Applied to queries too, with nothing to catch the 0/0 in their softmax.
    Unguarded,
    /// Applied to queries and not to keys.
    OnQueries,
    /// Each head takes the mask of the next item in turn.
    Tiled,
    /// Masked scores become 0, and not −∞.
    FilledWithZero,
    /// So do those that the causal mask hides.
    BothFilledWithZero,
    /// The mask's 0s and 1s are added to the scores, which moves the padding's q·k by this much against the others'.
    Added(f32),
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Softmax {
    #[default]
    OverKeys,
    OverQueries,
    OverHeads,
    Twice,
}
