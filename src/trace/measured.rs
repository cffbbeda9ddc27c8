//! What the Python package measured on a live model, beside its maps. `diagnosis/experiments` judges it.
//!
//! Captures are stored in this form, so every field has a default. A measurement that could not be taken is `None`.

use serde::{Deserialize, Serialize};

use super::SiteKind;

/// A line of the code that ran.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "js", derive(tsify::Tsify))]
#[non_exhaustive]
pub struct SourceLine {
    pub file: String,
    /// Counted from 1, as editors do.
    pub line: usize,
    /// Empty if the file could not be read.
    pub code: String,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Measured {
    /// In the order in which they ran.
    pub layers: Vec<MeasuredLayer>,
    /// How many layers ran, if only some were kept.
    pub all_layers: Option<usize>,
    /// Modules that are named like attention, and in which none was seen.
    pub unseen: Vec<String>,
    /// Softmaxes of q·k whose weights were not seen to mix values.
    pub unmixed: Vec<SourceLine>,
    /// The spacing of the model's numbers near 1.
    pub epsilon: f32,
    pub axes: Option<InputAxes>,
    pub dropout: Option<ActiveDropout>,

    /// How far two runs' outputs are apart. Like the other changes, it is relative to the size of the values.
    pub rerun_change: Option<f32>,
    /// What a change to item 0 did to the other items.
    pub other_items: Option<Leak>,
    /// How far the first layer's input differs between copies of one item.
    pub equal_items_gap: Option<f32>,
    /// What a change to the padding did to real tokens.
    pub real_tokens: Option<Leak>,
    /// What it did to an output that has no token axis.
    pub pooled_change: Option<f32>,
    pub equal_tokens: Option<EqualTokens>,

    pub ran: Vec<Experiment>,
    pub skipped: Vec<Skipped>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct MeasuredLayer {
    pub site: SiteKind,
    /// Its place among all the model's layers, kept or not.
    pub number: usize,
    pub module: Option<String>,
    /// Whether its code is a library's, such as transformers', whose departures from the textbook are meant.
    pub is_library: bool,
    pub lines: Lines,

    pub state_width: Option<usize>,
    pub head_width: Option<usize>,
    pub input_rms: Option<f32>,
    pub input_is_finite: Option<bool>,
    /// The product of the constants that multiply Q, K and q·k.
    pub scale: Option<f32>,
    /// Whether something else sets the size of the scores too: a norm on Q or K, or a learned factor.
    pub has_other_scale: bool,
    pub has_learned_bias: bool,
    /// Whether its softmax has one more key than its maps.
    pub has_sink: bool,
    pub softmaxes: usize,
    pub softmax_axis: Option<MapAxis>,
    /// Whether the values are mixed by the columns of its maps, and not by the rows that the softmax made.
    pub is_applied_transposed: bool,
    /// Whether a mask hides every key from every query.
    pub hides_every_key: bool,
    pub padding_scores: Option<PaddingScores>,

    /// Where a change to one token's state landed in Q, and in K.
    pub queries_reached: Option<Reach>,
    pub keys_reached: Option<Reach>,
    /// Where a change to one token's heads landed once they were joined.
    pub joined_reached: Option<Reach>,
    /// Whether a change to its input gets past it when the attention gives zeros.
    pub carries_input: Option<bool>,
    pub has_norm_after: bool,
    pub norm_spread: Option<NormSpread>,
    pub paths: Option<Paths>,
    /// Whether the output ignores it, while the next layer reads nothing that it made.
    pub is_skipped: Option<bool>,
    /// Its linear maps and norms whose weights the run never read.
    pub unused_modules: Vec<String>,
}

/// Where each step of a layer is written.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Lines {
    pub call: Option<SourceLine>,
    pub split: Option<SourceLine>,
    pub key_split: Option<SourceLine>,
    pub scale: Option<SourceLine>,
    pub mask: Option<SourceLine>,
    pub softmax: Option<SourceLine>,
    pub mix: Option<SourceLine>,
    pub merge: Option<SourceLine>,
    pub after_attention: Option<SourceLine>,
    pub after_feed_forward: Option<SourceLine>,
    pub spreading_norm: Option<SourceLine>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum MapAxis {
    Items,
    Heads,
    Queries,
    Keys,
}

/// An input whose tokens, as the first layer sees them, lie along its first axis.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct InputAxes {
    pub first: usize,
    pub second: usize,
    /// How many items the caller says there are, by lengths, tokens or a mask.
    pub declared_items: Option<usize>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ActiveDropout {
    pub rate: f32,
    /// An index into [`Measured::layers`].
    pub layer: usize,
    pub module: Option<String>,
    pub line: Option<SourceLine>,
}

/// A change that showed where none should.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Leak {
    /// In each layer's values.
    pub layers: Vec<Option<f32>>,
    pub output: Option<f32>,
}

/// How much scores and values differ from token to token.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct EqualTokens {
    pub usual_spread: f32,
    /// When every token is given the same embedding.
    pub spread: f32,
}

/// The scores of real queries on padding keys that no mask hides.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct PaddingScores {
    /// The largest in size, as a share of the largest that q·k would give.
    pub share_left: f32,
    /// What was added to them, beyond what was added to real keys' scores.
    pub shift: f32,
    pub padding_rows_are_hidden: bool,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Reach {
    /// How many positions changed, in any head.
    pub positions: usize,
    /// How many values changed, in units of one token's values.
    pub tokens_worth: f32,
}

/// The norm that spreads a change most. The counts are in tokens' worth of values.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct NormSpread {
    pub before: f32,
    pub after: f32,
}

/// The routes to the end of a layer, each measured by the linear maps on it.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Paths {
    pub shortest_from_attention: usize,
    pub longest_from_attention: usize,
    /// From the layer's input, around its attention.
    pub shortest_bypass: Option<usize>,
    pub norms: usize,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Experiment {
    Scale,
    Rerun,
    OtherItems,
    EqualItems,
    Padding,
    EqualTokens,
    Split,
    Merge,
    Carry,
    NormAxis,
    Paths,
    Chain,
}

/// An experiment that could not run, on the whole model or on some layers.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Skipped {
    pub experiment: Experiment,
    pub obstacle: Obstacle,
    /// Indices into [`Measured::layers`]. Empty for the whole model.
    #[serde(default)]
    pub layers: Vec<usize>,
    /// The exception, or the name of the parameter.
    #[serde(default)]
    pub detail: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Obstacle {
    ModelFailed,
    NotFinite,
    NotRepeatable,
    NoInput,
    NoOutput,
    OneItem,
    OneLayer,
    FewTokens,
    NoPadding,
    NotIds,
    TokensNotFound,
    ZeroParameter,
    #[serde(other)]
    NotTraced,
}

/// What a capture leaves out.
#[derive(Debug, Clone)]
pub enum Omission {
    Layers { kept: Vec<usize>, all: usize },
    Modules(Vec<String>),
    Softmaxes(Vec<SourceLine>),
}

impl MeasuredLayer {
    /// Wide enough for a constant that was rounded to 16 bits.
    pub const SCALE_PRECISION: f32 = 0.01;

    /// Whether the constants on its scores come to 1/√d_k, if that is known.
    pub fn has_usual_scale(&self) -> Option<bool> {
        Some((self.scale? * (self.head_width? as f32).sqrt() - 1.0).abs() < Self::SCALE_PRECISION)
    }
}

impl Measured {
    pub fn has_learned_bias(&self) -> bool {
        self.layers.iter().any(|layer| layer.has_learned_bias)
    }

    pub fn omissions(&self) -> Vec<Omission> {
        let kept = self.layers.iter().map(|layer| layer.number).collect();
        let mut omissions = Vec::from_iter(self.all_layers.map(|all| Omission::Layers { kept, all }));
        omissions.extend((!self.unseen.is_empty()).then(|| Omission::Modules(self.unseen.clone())));
        omissions.extend((!self.unmixed.is_empty()).then(|| Omission::Softmaxes(self.unmixed.clone())));
        omissions
    }

    /// The layers of one kind of attention, as its trace numbers them.
    pub fn layers_of(&self, kind: SiteKind) -> impl Iterator<Item = &MeasuredLayer> + Clone {
        self.layers.iter().filter(move |layer| layer.site == kind)
    }

    /// The kind of the layer at `index`, and its number in the trace of that kind.
    pub fn place(&self, index: usize) -> Option<(SiteKind, usize)> {
        let kind = self.layers.get(index)?.site;
        Some((kind, self.layers[..index].iter().filter(|layer| layer.site == kind).count()))
    }
}
