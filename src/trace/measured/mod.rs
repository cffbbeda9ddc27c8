//! What the Python package measured on a live model, beside its maps. `diagnosis/live.rs` makes evidence of it.
//!
//! Captures are stored in this form, so every field has a default. A measurement that could not be taken is `None`.

mod version_1;

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::SiteKind;
pub use version_1::migrate;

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

/// The user's lines that led somewhere, the outermost first.
pub type Stack = Vec<SourceLine>;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Measured {
    /// In the order in which they ran.
    pub layers: Vec<MeasuredLayer>,
    pub clues: Vec<Clue>,
    /// The ids of the rules that forms and laws have put to the test.
    pub tested: Vec<String>,
    pub skipped: Vec<Skipped>,
    /// The model as built.
    pub design: Vec<Part>,
    /// Set if the model was compared with another, and not checked by itself.
    pub side: Option<ComparedSide>,
    /// How many of its steps were found to agree with the reference's, and the largest error among them.
    pub agreeing_steps: usize,
    pub largest_error: f32,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum ComparedSide {
    Mine,
    Reference,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct MeasuredLayer {
    pub site: SiteKind,
    /// Its place among all the model's layers, kept or not.
    pub number: usize,
    pub module: Option<String>,
    pub softmax_stack: Stack,
    pub mask_stack: Stack,
    /// Where a mask that is missing should have been passed or applied.
    pub missing_mask_stack: Stack,

    pub state_width: Option<usize>,
    pub input_rms: Option<f32>,
    pub input_is_finite: Option<bool>,
    /// Whether its scores have a scale of a known form.
    pub has_right_scale: bool,
    /// Whether its norms were looked for.
    pub were_norms_read: bool,
    /// Whether its softmax has one more key than its maps.
    pub has_sink: bool,
    /// Whether its queries or keys are picked or reordered, so that a row's number is not its token's.
    pub is_shuffled: bool,
    pub padding_scores: Option<PaddingScores>,
}

/// The id of a sentence, and what goes into it: numbers, names and lists of names.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Phrase {
    pub id: String,
    pub values: BTreeMap<String, Value>,
}

/// A step of no known form, or a law that is broken. `diagnosis/catalogue/clues` says what each id means.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Clue {
    #[serde(flatten)]
    pub phrase: Phrase,
    /// An index into [`Measured::layers`].
    pub layer: Option<usize>,
    /// If it is not the layer's.
    pub module: Option<String>,
    /// It ends at the line to change, as nearly as that is known.
    pub stack: Stack,
    /// Whether something shows that it is by design.
    pub is_meant: bool,
}

/// One line of the description of a model, such as its attention.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Part {
    pub name: String,
    /// How many layers have it in just this form.
    pub count: usize,
    pub forms: Vec<Phrase>,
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

/// A rule that could not be put to the test, on the whole model or on some layers.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Skipped {
    pub rule: String,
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
    CausalityUnknown,
    DeclaredNotCausal,
    FixedPrompt,
    #[serde(other)]
    NotTraced,
}

impl Phrase {
    pub fn number(&self, name: &str) -> Option<f32> {
        Some(self.values.get(name)?.as_f64()? as f32)
    }
}

impl Measured {
    /// Whether its clues answer a comparison, on which its maps have nothing to say.
    pub fn is_comparison(&self) -> bool {
        self.side == Some(ComparedSide::Mine)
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
