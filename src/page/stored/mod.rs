//! The schema of what the page stores, apart from its live state. Every name here is a key that browsers hold.
//!
//! Only what outlives a reload has a field. The controls are stored as the plain values that they are.

mod sharing;
mod version_1;

use serde::{Deserialize, Serialize};

use super::assets::{Asset, StorageStatus};
use super::files::{InputFile, OutputFile, UndecidedFile};
use super::hub::HubModel;
use super::shelf::{Content, Shelved};
use super::{AttentionAnswers, AttentionFile, BuildTab, Design, FilesTab, Origin, Pin, PretrainedTab};
use super::{ReadAs, Tab, Tabs, Training, WeightsFile, Workspace};
use crate::worker::HubAddress;
use crate::worker::events::{ModelInfo, OpenedArray};
use crate::worker::requests::Key;

/// Raise it when an earlier release would misread what is stored. Every earlier version must still open.
pub const VERSION: u32 = 3;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct StoredState {
    pub(super) version: u32,
    pub(super) tabs: StoredTabs,
    pub(super) pin: Option<Pin>,
    pub(super) assets: Vec<(Key, StoredAsset)>,
    /// Whether training had gone on past the weights that are kept.
    pub(super) was_training: bool,
    #[serde(default)]
    pub(super) shelf: Vec<StoredShelved>,
    /// The link whose model was on offer or on its way.
    #[serde(default)]
    pub(super) awaited_link: Option<String>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct StoredShelved {
    id: Key,
    name: String,
    content: StoredContent,
    is_from_elsewhere: bool,
    is_news: bool,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
enum StoredContent {
    Tab(Tab, Box<StoredTabs>),
    Pin(Box<Pin>),
}

impl StoredShelved {
    pub fn of(entry: &Shelved) -> Self {
        let Shelved { id, name, content, is_from_elsewhere, is_news } = entry.clone();
        let content = match content {
            Content::Tab(tab, tabs) => StoredContent::Tab(tab, Box::new(StoredTabs::of(&tabs))),
            Content::Pin(pin) => StoredContent::Pin(pin),
        };
        // An offer of Undo ends with the visit.
        Self { id, name, content, is_from_elsewhere, is_news: is_news && is_from_elsewhere }
    }

    pub fn open(self, version: u32) -> Shelved {
        let Self { id, name, content, is_from_elsewhere, is_news } = self;
        let content = match content {
            StoredContent::Tab(tab, tabs) => Content::Tab(tab, Box::new(tabs.open(version))),
            StoredContent::Pin(pin) => Content::Pin(pin),
        };
        Shelved { id, name, content, is_from_elsewhere, is_news }
    }
}

impl StoredState {
    /// The keys whose content must stay in storage.
    pub fn keys(&self) -> impl Iterator<Item = Key> {
        self.assets.iter().map(|(key, _)| *key)
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct StoredAsset {
    pub origin: Origin,
    pub reading: ReadAs,
    pub keeping: StorageStatus,
}

impl StoredAsset {
    pub fn of(asset: &Asset) -> Self {
        Self { origin: asset.origin.clone(), reading: asset.read_as, keeping: asset.status }
    }
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct StoredTabs {
    chosen: Tab,
    build: StoredBuild,
    pretrained: StoredPretrained,
    files: StoredFiles,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
struct StoredBuild {
    design: Design,
    training: Training,
    work: Workspace,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
struct StoredPretrained {
    model: Option<StoredHubModel>,
    work: Workspace,
    used: bool,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
struct StoredHubModel {
    key: Key,
    address: HubAddress,
    info: ModelInfo,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
struct StoredFiles {
    weights: Option<WeightsFile>,
    #[serde(alias = "vectors")]
    input: Option<InputFile>,
    attention: Option<StoredAttention>,
    output: Option<OutputFile>,
    undecided: Option<UndecidedFile>,
    left_out: Vec<String>,
    prefers_model: bool,
    denies_causal: bool,
    work: Workspace,
    used: bool,
    /// Only version 1 has this.
    #[serde(skip_serializing)]
    alone: bool,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
struct StoredAttention {
    key: Key,
    opened: OpenedArray,
    answers: StoredAnswers,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
struct StoredAnswers {
    axes: String,
    tokens: String,
    target_tokens: String,
    /// Only version 1 has these two.
    #[serde(skip_serializing)]
    mask: String,
    #[serde(skip_serializing)]
    causal: Option<bool>,
}

impl StoredTabs {
    pub fn of(tabs: &Tabs) -> Self {
        let Tabs { chosen, build, pretrained, files } = tabs.clone();
        let BuildTab { design, training, work, adjustment: _ } = build;
        let build = StoredBuild { design, training, work };
        let PretrainedTab { model, work, used, choice: _ } = pretrained;
        let model = model.map(|HubModel { key, address, info, fetched: _ }| StoredHubModel { key, address, info });
        Self { chosen, build, pretrained: StoredPretrained { model, work, used }, files: StoredFiles::of(files) }
    }

    /// The tabs that this version of the schema meant.
    pub fn open(self, version: u32) -> Tabs {
        let StoredBuild { design, training, work } = self.build;
        let build = BuildTab { design, training, work, adjustment: None };
        let StoredPretrained { model, work, used } = self.pretrained;
        let model = model.map(|StoredHubModel { key, address, info }| HubModel { key, address, info, fetched: None });
        let pretrained = PretrainedTab { model, work, used, choice: None };
        let files = if version == 1 { version_1::open(self.files) } else { self.files.open() };
        Tabs { chosen: self.chosen, build, pretrained, files }
    }
}

impl StoredFiles {
    fn of(tab: FilesTab) -> Self {
        let FilesTab {
            weights,
            input,
            attention,
            output,
            undecided,
            left_out,
            prefers_model,
            denies_causal,
            work,
            used,
        } = tab;
        let attention = attention.map(|AttentionFile { key, opened, answers }| {
            let AttentionAnswers { axes, tokens, target_tokens } = answers;
            let answers = StoredAnswers { axes, tokens, target_tokens, ..StoredAnswers::default() };
            StoredAttention { key, opened, answers }
        });
        Self {
            weights,
            input,
            attention,
            output,
            undecided,
            left_out,
            prefers_model,
            denies_causal,
            work,
            used,
            alone: false,
        }
    }

    fn open(self) -> FilesTab {
        let Self {
            weights,
            input,
            attention,
            output,
            undecided,
            left_out,
            prefers_model,
            denies_causal,
            work,
            used,
            ..
        } = self;
        let attention = attention.map(|StoredAttention { key, opened, answers }| {
            let StoredAnswers { axes, tokens, target_tokens, .. } = answers;
            AttentionFile { key, opened, answers: AttentionAnswers { axes, tokens, target_tokens } }
        });
        FilesTab { weights, input, attention, output, undecided, left_out, prefers_model, denies_causal, work, used }
    }
}
