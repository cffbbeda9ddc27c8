//! What the user has brought. The engine holds the contents; the page holds the user's answers about them.

use serde::{Deserialize, Serialize};

use super::input::entries;
use super::{InputKind, Origin, Place, Reading, Reference, State, Tab, Workspace};
use crate::checkpoint::{Proposal, Roles};
use crate::config::Options;
use crate::import::ImportSettings;
use crate::worker::events::{Opened, OpenedArray, OpenedWeights};
use crate::worker::requests::{FileKind, Key};

/// What the user said about a file of weights.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct WeightAnswers {
    pub options: Options,
    /// The role of each tensor, if their names are not known ones.
    pub roles: Option<Roles>,
    pub roles_confirmed: bool,
}

/// What the user typed about an attention file.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct AttentionAnswers {
    pub axes: String,
    pub tokens: String,
    /// The decoder's tokens, which are the queries of cross-attention.
    pub target_tokens: String,
    /// 1 for a real token and 0 for padding; a line for each item.
    pub mask: String,
    /// `None` leaves it to the file, or else to the maps.
    pub causal: Option<bool>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct WeightsFile {
    pub key: Key,
    pub opened: OpenedWeights,
    pub answers: WeightAnswers,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct VectorsFile {
    pub key: Key,
    pub opened: OpenedArray,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct AttentionFile {
    pub key: Key,
    pub opened: OpenedArray,
    pub answers: AttentionAnswers,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct FilesTab {
    pub weights: Option<WeightsFile>,
    pub vectors: Option<VectorsFile>,
    pub attention: Option<AttentionFile>,
    /// Whether to show the attention file by itself, though there are weights to compare it with.
    pub alone: bool,
    pub work: Workspace,
    /// What the attention file last gave the workspace. A control that says something else was set by the user.
    taken: TakenMasks,
    /// Whether it has ever had a file, and so a workspace of its own.
    pub(super) used: bool,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
struct TakenMasks {
    lengths: String,
    causal: bool,
}

/// Files that are being read.
pub struct IncomingFiles {
    pub key: Key,
    /// A sample's padding mask. `None` for the user's own files.
    sample_mask: Option<String>,
    /// The kinds of file that a later drop has already given.
    overtaken: Vec<FileKind>,
}

/// The tokens that were typed with spaces between them, or pasted from Python.
fn tokens(text: &str) -> Option<Vec<String>> {
    // A Python list of strings is valid JSON5.
    let listed: Option<Vec<String>> = json5::from_str(text).ok();
    let tokens = listed.unwrap_or_else(|| text.split_whitespace().map(String::from).collect());
    (!tokens.is_empty()).then_some(tokens)
}

impl AttentionAnswers {
    pub fn import_options(&self) -> Result<ImportSettings, String> {
        let mask = self.mask_rows()?;
        let axes = self.axes.trim().to_uppercase();
        Ok(ImportSettings {
            tokens: tokens(&self.tokens),
            target_tokens: tokens(&self.target_tokens),
            attention_mask: (!mask.is_empty()).then_some(mask),
            causal: self.causal,
            axes: (!axes.is_empty()).then_some(axes),
            ..ImportSettings::default()
        })
    }

    fn mask_rows(&self) -> Result<Vec<Vec<u8>>, String> {
        let mut rows = Vec::new();
        for line in self.mask.split(['\n', ']']) {
            let mut row = Vec::new();
            for entry in entries(line) {
                row.push(match entry {
                    "1" | "True" | "true" => 1,
                    "0" | "False" | "false" => 0,
                    _ => return Err(format!("The mask takes 1 for a real token and 0 for padding, not “{entry}”.")),
                });
            }
            if !row.is_empty() {
                rows.push(row);
            }
        }
        Ok(rows)
    }
}

impl FilesTab {
    /// The masks of the attention file that the weights are compared with.
    fn masks_of_attention(&self) -> Option<TakenMasks> {
        let file = self.attention.as_ref().filter(|_| self.weights.is_some() && !self.alone)?;
        let mut real_keys = file.opened.masks.real_keys.clone();
        let typed = file.answers.mask_rows().unwrap_or_default();
        // One typed row stands for every item.
        for (keys, row) in real_keys.iter_mut().zip(typed.iter().cycle()) {
            *keys = row.iter().map(|&bit| bit == 1).collect();
        }

        let items = real_keys.len();
        let tokens = real_keys.first().map_or(0, Vec::len);
        let fits_vectors = match self.vectors.as_ref().map(|file| &file.opened.shape[..]) {
            Some(&[first, second, _]) if self.work.input.tokens_first => (second, first) == (items, tokens),
            Some(&[first, second, _]) => (first, second) == (items, tokens),
            Some(&[first, _]) => (1, first) == (items, tokens),
            _ => false,
        };
        let mut lengths = Vec::new();
        if fits_vectors && real_keys.iter().flatten().any(|&is_real| !is_real) {
            lengths.extend(real_keys.iter().map(|keys| keys.iter().filter(|&&is_real| is_real).count().to_string()));
        }
        Some(TakenMasks { lengths: lengths.join(" "), causal: file.answers.causal.unwrap_or(file.opened.masks.causal) })
    }

    /// The run can only match the file under the file's own masks, so they fill the controls that the user has not set.
    pub(super) fn sync_masks(&mut self) {
        let wanted = self.masks_of_attention().unwrap_or_default();
        let before = std::mem::replace(&mut self.taken, wanted.clone());
        let lengths = &mut self.work.input.lengths;
        if wanted.lengths != before.lengths && (lengths.is_empty() || *lengths == before.lengths) {
            *lengths = wanted.lengths;
        }
        if self.work.masks.causal == before.causal {
            self.work.masks.causal = wanted.causal;
        }
    }

    /// Says which of the run's masks are the attention file's.
    pub fn about_masks(&self) -> Option<&'static str> {
        let has_lengths = !self.taken.lengths.is_empty() && self.work.input.lengths == self.taken.lengths;
        match (has_lengths, self.taken.causal && self.work.masks.causal) {
            (true, true) => Some("Lengths and Causal were set from the attention file."),
            (true, false) => Some("Lengths was set from the attention file's padding."),
            (false, true) => Some("Causal was set from the attention file."),
            (false, false) => None,
        }
    }

    /// The weights, if the user has said all that they cannot.
    pub fn ready_weights(&self) -> Option<&WeightsFile> {
        let weights = self.weights.as_ref()?;
        let lacks_heads = weights.opened.needs_heads && weights.answers.options.heads.is_none();
        let lacks_roles = weights.answers.roles.is_some() && !weights.answers.roles_confirmed;
        (!lacks_heads && !lacks_roles).then_some(weights)
    }

    pub(super) fn shows_attention(&self) -> bool {
        self.attention.is_some() && (self.alone || self.ready_weights().is_none())
    }

    pub fn has_only_vectors(&self) -> bool {
        self.vectors.is_some() && self.weights.is_none() && self.attention.is_none()
    }

    pub(super) fn has_something_to_show(&self) -> bool {
        self.ready_weights().is_some() || self.attention.is_some() || self.has_only_vectors()
    }

    /// The file that the tab's run is of.
    pub(super) fn main_key(&self) -> Option<Key> {
        if self.shows_attention() {
            Some(self.attention.as_ref()?.key)
        } else if let Some(weights) = &self.weights {
            Some(weights.key)
        } else {
            Some(self.vectors.as_ref()?.key)
        }
    }

    pub(super) fn answer_weights(&mut self, answers: WeightAnswers) {
        let Some(weights) = &mut self.weights else { return };
        if answers.options.heads != weights.answers.options.heads {
            self.work.interventions.silenced.clear();
        }
        weights.answers = answers;
    }

    pub(super) fn answer_attention(&mut self, answers: AttentionAnswers) {
        if let Some(attention) = &mut self.attention {
            attention.answers = answers;
        }
    }

    pub(super) fn remove(&mut self, kind: FileKind) {
        match kind {
            FileKind::Weights => {
                self.weights = None;
                self.work.interventions = Default::default();
            }
            FileKind::Vectors => self.vectors = None,
            FileKind::Attention => self.attention = None,
        }
        self.suit_input();
    }

    /// Changes the kind of input if it needs vectors that are not there, or if the weights cannot take it.
    pub(super) fn suit_input(&mut self) {
        if self.vectors.is_none() && self.work.input.kind == InputKind::Vectors {
            self.work.input.kind = InputKind::Random;
        }
        if let Some(weights) = &self.weights {
            self.work.suit(weights.opened.model.as_ref());
        }
    }

    fn key_of(&self, kind: FileKind) -> Option<Key> {
        match kind {
            FileKind::Weights => Some(self.weights.as_ref()?.key),
            FileKind::Vectors => Some(self.vectors.as_ref()?.key),
            FileKind::Attention => Some(self.attention.as_ref()?.key),
        }
    }

    pub(super) fn keys(&self) -> Vec<Key> {
        FileKind::ALL.iter().filter_map(|&kind| self.key_of(kind)).collect()
    }

    pub(super) fn forget(&mut self, key: Key) {
        for &kind in FileKind::ALL {
            if self.key_of(kind) == Some(key) {
                self.remove(kind);
            }
        }
    }
}

impl State {
    pub fn is_reading_files(&self) -> bool {
        !self.assets.incoming_files.is_empty()
    }

    pub(super) fn add_files(&mut self, key: Key, origin: Origin, kind: Option<FileKind>) {
        self.assets.add(key, origin, Reading::Files(kind));
        self.expect_files(key, None);
    }

    pub(super) fn open_sample(&mut self, path: String, mask: String) {
        let key = self.assets.create(Origin::Site(path), Reading::Files(Some(FileKind::Attention)));
        self.expect_files(key, Some(mask));
    }

    fn expect_files(&mut self, key: Key, sample_mask: Option<String>) {
        // What is dropped during the tour is the user's own work, which the tour's end must not take away.
        self.end_tour();
        self.tabs.chosen = Tab::Files;
        self.dismiss(Place::Files);
        self.assets.incoming_files.push(IncomingFiles { key, sample_mask, overtaken: Vec::new() });
    }

    /// Nothing changes if the files were only given to the engine again.
    pub(super) fn on_files_opened(&mut self, key: Key, mut opened: Opened) {
        let Some(index) = self.assets.incoming_files.iter().position(|files| files.key == key) else { return };
        let incoming = self.assets.incoming_files.remove(index);
        for kind in incoming.overtaken {
            match kind {
                FileKind::Weights => opened.weights = None,
                FileKind::Vectors => opened.vectors = None,
                FileKind::Attention => opened.attention = None,
            }
        }
        if !self.tabs.files.used {
            self.tabs.files.work = self.tabs.first_workspace();
            self.tabs.files.used = true;
        }

        let mut given = Vec::new();
        if let Some(weights) = opened.weights {
            self.take_weights(key, weights);
            given.push(FileKind::Weights);
        }
        if let Some(opened) = opened.vectors {
            self.abandon_example(Tab::Files);
            let files = &mut self.tabs.files;
            files.vectors = Some(VectorsFile { key, opened });
            files.work.input.kind = InputKind::Vectors;
            files.work.input.tokens_first = false;
            given.push(FileKind::Vectors);
        }
        if let Some(opened) = opened.attention {
            let files = &mut self.tabs.files;
            files.alone = incoming.sample_mask.is_some();
            let answers = AttentionAnswers { mask: incoming.sample_mask.unwrap_or_default(), ..Default::default() };
            files.attention = Some(AttentionFile { key, opened, answers });
            files.work.reference = Reference::File;
            given.push(FileKind::Attention);
        }
        for earlier in &mut self.assets.incoming_files[..index] {
            earlier.overtaken.extend(&given);
        }
    }

    fn take_weights(&mut self, key: Key, opened: OpenedWeights) {
        self.assets.incoming_media.retain(|media| media.tab != Tab::Files);
        self.abandon_example(Tab::Files);
        if opened.model.as_ref().is_some_and(|model| model.config.extras.training.is_some()) {
            // It reads only the words of its task.
            self.ask_for_example(Tab::Files, key, 0);
        }
        let files = &mut self.tabs.files;
        files.alone = false;
        files.work.welcome(opened.model.as_ref());
        let answers = WeightAnswers { roles: opened.proposal.as_ref().map(Proposal::roles), ..Default::default() };
        files.weights = Some(WeightsFile { key, opened, answers });
    }
}
