//! What the user has brought. The engine holds the contents; the page holds the user's answers about them.

mod masks;
mod receive;

pub use receive::IncomingFiles;

use serde::{Deserialize, Serialize};

use super::{InputKind, Reference, Workspace};
use crate::checkpoint::Roles;
use crate::config::Options;
use crate::language::t;
use crate::worker::events::{OpenedArray, OpenedWeights};
use crate::worker::requests::{FileKind, Key};

/// What the user said about a file of weights.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct WeightAnswers {
    pub options: Options,
    /// The roles that the user changed.
    pub roles: Option<Roles>,
    pub roles_confirmed: bool,
}

/// What the user typed about an attention file.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct AttentionAnswers {
    pub axes: String,
    pub tokens: String,
    /// The decoder's tokens, which are the queries of cross-attention.
    pub target_tokens: String,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct WeightsFile {
    pub key: Key,
    pub opened: OpenedWeights,
    pub answers: WeightAnswers,
    /// The roles under which `opened` describes them.
    #[serde(default)]
    described_roles: Option<Roles>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct InputFile {
    pub key: Key,
    pub opened: OpenedArray,
}

#[derive(Debug, Clone, PartialEq)]
pub struct AttentionFile {
    pub key: Key,
    pub opened: OpenedArray,
    pub answers: AttentionAnswers,
}

/// What the user's code gave after its last layer.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct OutputFile {
    pub key: Key,
    pub shape: Vec<usize>,
}

/// A square array, read in both of the ways that it could be meant.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct UndecidedFile {
    pub key: Key,
    pub as_input: OpenedArray,
    pub as_attention: OpenedArray,
}

#[derive(Debug, Clone, Default, PartialEq)]
pub struct FilesTab {
    pub weights: Option<WeightsFile>,
    pub input: Option<InputFile>,
    pub attention: Option<AttentionFile>,
    pub output: Option<OutputFile>,
    pub undecided: Option<UndecidedFile>,
    /// A sentence for each file of the last drop that plays no part.
    pub left_out: Vec<String>,
    /// Whether to show the weights' run, though there is an attention file to show.
    pub prefers_model: bool,
    /// Whether the user said that the model is not causal. That it is, the workspace's masks say.
    pub(super) denies_causal: bool,
    pub work: Workspace,
    /// Whether it has ever had a file, and so a workspace of its own.
    pub(super) used: bool,
}

/// What the user must answer before anything can run.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum OpenQuestion {
    InputOrAttention,
    Roles,
    Heads,
    WeightsForIds,
}

impl OpenQuestion {
    pub fn text(self) -> &'static str {
        match self {
            Self::InputOrAttention => t("Is this square array the model's input, or its raw attention scores?"),
            Self::Roles => t("Which tensor is which? Their names and shapes leave a choice."),
            Self::Heads => t("How many heads has it? The weights cannot say."),
            Self::WeightsForIds => t("Which weights are these token ids for? Drop them too."),
        }
    }
}

impl WeightsFile {
    /// The proposed roles, with the user's changes.
    pub fn roles(&self) -> Option<Roles> {
        let mut roles = self.opened.proposal.as_ref()?.roles();
        roles.extend(self.answers.roles.clone().unwrap_or_default());
        Some(roles)
    }

    /// The user's changes, with one more. A bias goes along with its weight.
    pub fn changed_roles(&self, name: &str, role: &str) -> Roles {
        let mut roles = self.answers.roles.clone().unwrap_or_default();
        roles.insert(name.to_owned(), role.to_owned());
        let bias = name.rsplit_once("weight").map(|(start, end)| format!("{start}bias{end}"));
        let bias = bias.filter(|bias| self.roles().is_some_and(|all| all.contains_key(bias)));
        if let Some(bias) = bias.filter(|_| !role.ends_with(".bias")) {
            roles.insert(bias, role.replace(".weight", ".bias"));
        }
        roles
    }

    /// Whether other weights are these, saved again: the same file, with the same tensors.
    fn is_saved_again_as(&self, other: &OpenedWeights) -> bool {
        let config = |opened: &OpenedWeights| opened.model.as_ref().map(|model| model.config.clone());
        let has_same_config = other.proposal.is_some() || config(&self.opened) == config(other);
        self.opened.name == other.name && self.opened.proposal == other.proposal && has_same_config
    }

    /// Those that the user has changed or confirmed. The others are the loader's to find.
    pub(super) fn given_roles(&self) -> Option<Roles> {
        if self.answers.roles_confirmed { self.roles() } else { self.answers.roles.clone() }
    }

    /// Whether the roles make no model, or are one of several readings and have not been confirmed.
    pub fn lacks_roles(&self) -> bool {
        let is_doubtful = self.opened.proposal.as_ref().is_some_and(|proposal| !proposal.is_certain);
        (is_doubtful && !self.answers.roles_confirmed) || self.opened.fault_of_roles.is_some()
    }

    pub(super) fn lacks_heads(&self) -> bool {
        self.opened.needs_heads && self.answers.options.heads.is_none()
    }
}

impl FilesTab {
    /// Whether there is all that it takes to check the user's code.
    pub fn can_check(&self) -> bool {
        let has_weights = self.weights.as_ref().is_some_and(|weights| weights.opened.fault_of_roles.is_none());
        has_weights && self.input.is_some() && self.attention.is_some()
    }

    /// Whether the attention is shown by itself until an input comes, so that the weights need no answers yet.
    pub fn waits_for_input(&self) -> bool {
        self.shows_attention() && self.input.is_none()
    }

    pub(super) fn shows_attention(&self) -> bool {
        self.attention.is_some() && !(self.prefers_model && self.weights.is_some())
    }

    /// What keeps the tab from showing anything.
    pub(super) fn open_question(&self) -> Option<OpenQuestion> {
        if self.shows_attention() {
            // The maps alone must not pass for the check that was asked for.
            let wants_check =
                self.input.is_some() && matches!(self.work.reference, Reference::File | Reference::Fitted);
            return (wants_check && self.weights.is_some() && !self.can_check()).then_some(OpenQuestion::Roles);
        }
        match (&self.weights, &self.input) {
            // The check tries every reading, and every number of heads.
            _ if self.can_check() => None,
            (Some(weights), _) if weights.lacks_roles() => Some(OpenQuestion::Roles),
            (Some(weights), _) if weights.lacks_heads() => Some(OpenQuestion::Heads),
            (None, Some(input)) if input.opened.are_ids => Some(OpenQuestion::WeightsForIds),
            (None, None) if self.undecided.is_some() => Some(OpenQuestion::InputOrAttention),
            _ => None,
        }
    }

    pub fn has_only_vectors(&self) -> bool {
        let has_vectors = self.input.as_ref().is_some_and(|input| !input.opened.are_ids);
        has_vectors && self.weights.is_none() && self.attention.is_none()
    }

    pub(super) fn has_any_file(&self) -> bool {
        self.main_key().is_some()
    }

    /// The file that the tab's run is of.
    pub(super) fn main_key(&self) -> Option<Key> {
        if self.shows_attention() {
            return self.key_of(FileKind::Attention);
        }
        let undecided = self.undecided.as_ref().map(|file| file.key);
        self.key_of(FileKind::Weights).or(self.key_of(FileKind::Input)).or(undecided)
    }

    pub(super) fn answer_weights(&mut self, answers: WeightAnswers) {
        let Some(weights) = &mut self.weights else { return };
        if answers.options.heads != weights.answers.options.heads {
            self.work.interventions.restore_heads();
        }
        weights.answers = answers;
    }

    pub(super) fn answer_attention(&mut self, answers: AttentionAnswers) {
        if let Some(attention) = &mut self.attention {
            attention.answers = answers;
        }
    }

    /// Shows the attention file, checked against the weights or by itself.
    pub(super) fn set_checking(&mut self, is_wanted: bool) {
        self.prefers_model = false;
        self.work.reference = if is_wanted { Reference::File } else { Reference::Nothing };
    }

    pub(super) fn remove(&mut self, kind: FileKind) {
        let had_masks = self.input.is_some() || self.attention.is_some();
        match kind {
            FileKind::Weights => {
                self.weights = None;
                self.work.interventions = Default::default();
            }
            FileKind::Input => self.input = None,
            FileKind::Attention => {
                self.attention = None;
                self.output = None;
            }
        }
        if had_masks && self.input.is_none() && self.attention.is_none() {
            self.clear_masks();
        }
        self.left_out.clear();
        self.suit_input();
    }

    /// Changes the kind of input if it needs a file that is not there, or if the weights cannot take it.
    pub(super) fn suit_input(&mut self) {
        if self.input.is_none() && self.work.input.kind == InputKind::File {
            self.work.input.kind = InputKind::Random;
        }
        if let Some(weights) = &self.weights {
            self.work.suit(weights.opened.model.as_ref());
        }
    }

    pub(super) fn key_of(&self, kind: FileKind) -> Option<Key> {
        match kind {
            FileKind::Weights => Some(self.weights.as_ref()?.key),
            FileKind::Input => Some(self.input.as_ref()?.key),
            FileKind::Attention => Some(self.attention.as_ref()?.key),
        }
    }

    pub(super) fn keys(&self) -> Vec<Key> {
        let mut keys: Vec<Key> = FileKind::ALL.iter().filter_map(|&kind| self.key_of(kind)).collect();
        keys.extend(self.output.as_ref().map(|file| file.key));
        keys.extend(self.undecided.as_ref().map(|file| file.key));
        keys
    }

    pub(super) fn forget(&mut self, key: Key) {
        for &kind in FileKind::ALL {
            if self.key_of(kind) == Some(key) {
                self.remove(kind);
            }
        }
        self.output.take_if(|file| file.key == key);
        self.undecided.take_if(|file| file.key == key);
    }
}
