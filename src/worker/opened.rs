//! What the engine tells the page about a user's files. The page stores all but [`Checked`], so new fields need defaults.

use serde::{Deserialize, Serialize};

use super::events::ModelInfo;
use super::requests::FileKind;
use crate::checkpoint::{Proposal, Roles};
use crate::diagnosis::{Finding, Level};
use crate::trace::Shape;
use crate::trace::measured::ComparedSide;

/// What some files turned out to hold.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Opened {
    pub weights: Option<OpenedWeights>,
    pub input: Option<OpenedArray>,
    pub attention: Option<OpenedArray>,
    /// The shape of the model's output.
    pub output: Option<Vec<usize>>,
    /// Whether `input` and `attention` are two readings of one array.
    pub is_either: bool,
    /// Which side of a comparison in Python the attention is.
    pub side: Option<ComparedSide>,
    /// What they hold that could not be read, and why.
    pub failures: Vec<(FileKind, String)>,
    /// A sentence for each file that plays no part.
    pub left_out: Vec<String>,
}

impl Opened {
    pub fn kinds(&self) -> Vec<FileKind> {
        let has = |kind: &FileKind| match kind {
            FileKind::Weights => self.weights.is_some(),
            FileKind::Input => self.input.is_some(),
            FileKind::Attention => self.attention.is_some(),
        };
        FileKind::ALL.iter().copied().filter(has).collect()
    }

    pub fn forget(&mut self, kind: FileKind) {
        self.failures.retain(|(failed, _)| *failed != kind);
        match kind {
            FileKind::Weights => self.weights = None,
            FileKind::Input => self.input = None,
            FileKind::Attention => {
                self.attention = None;
                self.output = None;
            }
        }
    }
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct OpenedWeights {
    pub name: String,
    /// Absent if the roles do not make a model.
    pub model: Option<ModelInfo>,
    /// Why they do not.
    pub fault_of_roles: Option<String>,
    /// The config fields that the files could not say.
    pub assumed: Vec<String>,
    /// The tensors that play no part.
    pub unused: Vec<String>,
    /// What makes it doubtful that the model here computes what the user's does.
    pub warnings: Vec<String>,
    /// Whether the number of heads must be asked for.
    pub needs_heads: bool,
    /// The role that each tensor was taken for, in a user's own weights.
    pub proposal: Option<Proposal>,
}

impl OpenedWeights {
    /// Whether they came with no config, so that the user has a say in how they are read.
    pub fn is_bare(&self) -> bool {
        self.needs_heads || !self.assumed.is_empty() || self.proposal.is_some()
    }
}

/// An input, or attention.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct OpenedArray {
    pub name: String,
    pub shape: Vec<usize>,
    pub masks: FileMasks,
    /// For an input, whether it is token ids and not vectors.
    pub are_ids: bool,
    /// For attention, what each axis was taken for.
    pub axes: String,
    /// For attention, the size of its maps.
    pub maps: Shape,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct FileMasks {
    /// For each item, whether each token is real. Empty for an input that has no mask.
    pub real_keys: Vec<Vec<bool>>,
    /// Whether the maps are causal, as declared or as their weights show.
    pub causal: bool,
    pub declared_causal: Option<bool>,
}

/// What the check of a user's code found.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Checked {
    /// Whether a correct encoder gives the user's numbers.
    pub agrees: bool,
    pub level: Level,
    pub headline: String,
    pub verdict: String,
    /// With those about the attention file itself, less any that the fit has disproved.
    pub findings: Vec<Finding>,
    /// The (layer, head, item) of the first maps that differ from the correct encoder's, if it does not agree.
    pub first_difference: Option<(usize, usize, usize)>,
    /// The correct encoder that fits best.
    pub model: ModelInfo,
    /// The roles that it gives the tensors, where they are not what loading assumes.
    pub roles: Roles,
}
