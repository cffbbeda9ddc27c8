//! The three tabs. Each has its own model, and its own workspace around that model.

use serde::{Deserialize, Serialize};
use strum::VariantArray;

use super::{
    Arrangement, Design, FilesTab, Input, InputKind, Interventions, Masks, Pattern, PretrainedTab, Reference, SENTENCE,
    Sample, Selection, Training, TrainingRun, Zoom,
};
use crate::config::{Attention, DecoderConfig, Task};
use crate::language::t;
use crate::trace::SiteKind;
use crate::worker::events::ModelInfo;
use crate::worker::requests::Key;

/// Where a model comes from.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash, Serialize, Deserialize, VariantArray)]
#[serde(rename_all = "kebab-case")]
pub enum Tab {
    #[default]
    Build,
    Pretrained,
    Files,
}

impl std::fmt::Display for Tab {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        formatter.write_str(match self {
            Self::Build => t("Build"),
            Self::Pretrained => t("Pretrained"),
            Self::Files => t("My files"),
        })
    }
}

/// What goes into a model, what is done to it, and how the result is looked at.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Workspace {
    pub input: Input,
    pub masks: Masks,
    pub interventions: Interventions,
    pub reference: Reference,
    pub selection: Selection,
    pub zoom: Zoom,
    pub arrangement: Arrangement,
}

#[derive(Debug, Clone, Default, PartialEq)]
pub struct BuildTab {
    pub design: Design,
    /// Set while the width or the heads differ from what the user chose, since one must divide the other.
    pub(super) adjustment: Option<super::design::Adjustment>,
    pub training: Training,
    pub work: Workspace,
}

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Tabs {
    pub chosen: Tab,
    pub build: BuildTab,
    pub pretrained: PretrainedTab,
    pub files: FilesTab,
}

impl Workspace {
    /// Makes it fit a model that has just been loaded. What was done to the last model does not carry over.
    pub(super) fn welcome(&mut self, info: Option<&ModelInfo>) {
        self.interventions = Interventions::default();
        self.selection.token = None;
        self.input.target.clear();
        if self.input.kind != InputKind::File {
            self.input.kind = InputKind::taken_by(info)[0];
        }
        if info.is_some_and(|info| info.config.architecture.decoder.is_some()) {
            self.selection.site = Some(SiteKind::Cross);
            if self.input.text == SENTENCE {
                self.input.text = Sample::Translation.text();
            }
        } else if self.input.text == Sample::Translation.text() {
            self.input.text = SENTENCE.to_owned();
        }
        self.suit(info);
    }

    /// Changes what a loaded model cannot take.
    pub(super) fn suit(&mut self, info: Option<&ModelInfo>) {
        let kinds = InputKind::taken_by(info);
        if !kinds.contains(&self.input.kind) && self.input.kind != InputKind::File {
            self.input.kind = kinds[0];
        }
        if self.masks.pattern.has_weights() {
            self.masks.pattern = Pattern::Full;
        }
    }
}

impl Tabs {
    /// The tab whose model is shown and whose workspace the controls act on.
    /// Behind a tab that has no model yet, that is Build.
    pub fn in_view(&self) -> Tab {
        match self.chosen {
            Tab::Pretrained if self.pretrained.model.is_some() => Tab::Pretrained,
            Tab::Files if self.files.has_any_file() => Tab::Files,
            _ => Tab::Build,
        }
    }

    pub fn work(&self) -> &Workspace {
        self.work_of(self.in_view())
    }

    pub(super) fn work_mut(&mut self) -> &mut Workspace {
        self.work_of_mut(self.in_view())
    }

    pub fn work_of(&self, tab: Tab) -> &Workspace {
        match tab {
            Tab::Build => &self.build.work,
            Tab::Pretrained => &self.pretrained.work,
            Tab::Files => &self.files.work,
        }
    }

    pub(super) fn work_of_mut(&mut self, tab: Tab) -> &mut Workspace {
        match tab {
            Tab::Build => &mut self.build.work,
            Tab::Pretrained => &mut self.pretrained.work,
            Tab::Files => &mut self.files.work,
        }
    }

    /// A tab's first workspace: the user's input and view so far, with nothing done to the model.
    pub(super) fn first_workspace(&self) -> Workspace {
        let Workspace { input, selection, .. } = &self.build.work;
        Workspace { input: input.clone(), selection: selection.clone(), ..Workspace::default() }
    }

    /// The training run whose model is in view.
    pub fn trained(&self) -> Option<&TrainingRun> {
        if self.in_view() == Tab::Build { self.build.trained() } else { None }
    }

    /// The input of the model in view. A trained model has its own, since it reads only its task's words.
    pub fn input(&self) -> &Input {
        match self.trained() {
            Some(run) => &run.input,
            None => &self.work().input,
        }
    }

    pub(super) fn input_of_mut(&mut self, tab: Tab) -> &mut Input {
        if tab != Tab::Build {
            return &mut self.work_of_mut(tab).input;
        }
        let is_trained = self.build.trained().is_some();
        match &mut self.build.training.run {
            Some(run) if is_trained => &mut run.input,
            _ => &mut self.build.work.input,
        }
    }

    /// What is known of the model in view, if it was downloaded or dropped.
    pub fn loaded_model(&self) -> Option<&ModelInfo> {
        match self.in_view() {
            Tab::Build => None,
            Tab::Pretrained => Some(&self.pretrained.model.as_ref()?.info),
            Tab::Files => self.files.weights.as_ref()?.opened.model.as_ref(),
        }
    }

    /// Whether the model in view has Build's design. So has the one that dropped vectors go through, without weights.
    pub fn uses_design(&self) -> bool {
        match self.in_view() {
            Tab::Build => true,
            Tab::Pretrained => false,
            Tab::Files => self.files.has_only_vectors(),
        }
    }

    /// Whether what is in view is an attention file, which has no model and no input.
    pub fn shows_attention_file(&self) -> bool {
        self.in_view() == Tab::Files && self.files.shows_attention()
    }

    /// The kinds of input that the model in view takes, in the order of the menu.
    pub fn input_kinds(&self) -> Vec<InputKind> {
        let mut kinds = vec![InputKind::Text, InputKind::Random, InputKind::Ids];
        match self.trained() {
            Some(run) if run.task == Task::Fusion => kinds.push(InputKind::Picture),
            Some(_) => {}
            None if self.uses_design() => kinds.extend([InputKind::Picture, InputKind::Sound]),
            None => kinds = InputKind::taken_by(self.loaded_model()),
        }
        if self.in_view() == Tab::Files && self.files.input.is_some() {
            kinds.push(InputKind::File);
        }
        kinds.sort_by_key(|&kind| kind as usize);
        kinds
    }

    /// The decoder of the model in view.
    pub fn decoder(&self) -> Option<&DecoderConfig> {
        self.loaded_model()?.config.architecture.decoder.as_ref()
    }

    /// Whether that decoder can be given a text.
    pub fn takes_target(&self) -> bool {
        let has_start = self.decoder().is_some_and(|decoder| decoder.writing.start.is_some());
        has_start && self.loaded_model().is_some_and(|info| info.reads_text)
    }

    /// Whether text can follow a picture or a sound.
    pub fn takes_caption(&self) -> bool {
        self.uses_design() || self.loaded_model().is_some_and(|info| info.config.inputs.fusion)
    }

    /// Whether the masks in view are those of the user's files.
    pub fn has_file_masks(&self) -> bool {
        self.in_view() == Tab::Files && self.files.has_file_masks()
    }

    /// Whether the run in view hides later tokens.
    pub fn is_causal(&self) -> bool {
        let is_chosen =
            if self.has_file_masks() { self.files.causal() == Some(true) } else { self.work().masks.causal };
        is_chosen || self.is_always_causal()
    }

    /// Whether the input can be padded. A picture or a sound has a fixed length, and typed lengths pad vectors.
    pub fn takes_padding(&self) -> bool {
        let input = self.input();
        match input.kind {
            _ if self.has_file_masks() => {
                self.files.attention.is_none() && self.files.input_lengths().is_ok_and(|lengths| lengths.is_empty())
            }
            InputKind::Picture | InputKind::Sound => self.takes_caption() && !input.caption.trim().is_empty(),
            InputKind::File | InputKind::Random => input.lengths.trim().is_empty(),
            InputKind::Text | InputKind::Ids => true,
        }
    }

    /// Whether the model in view is causal by its own config, whatever the control says.
    pub fn is_always_causal(&self) -> bool {
        self.loaded_model().is_some_and(|info| info.config.causal)
    }

    /// The patterns that can be put on the model in view. None if it was saved with a pattern of its own.
    pub fn patterns(&self) -> Vec<Pattern> {
        if self.loaded_model().is_some_and(|info| info.config.attention != Attention::Full {}) {
            return Vec::new();
        }
        let all = Pattern::VARIANTS.iter().copied();
        all.filter(|pattern| self.in_view() == Tab::Build || !pattern.has_weights()).collect()
    }

    /// The key of everything that these tabs refer to.
    pub(super) fn keys(&self) -> Vec<Key> {
        let mut keys = self.files.keys();
        keys.extend(self.pretrained.keys());
        keys.extend(self.build.training.keys());
        for work in [&self.build.work, &self.pretrained.work, &self.files.work] {
            keys.extend(work.input.keys());
        }
        keys
    }

    /// Removes whatever refers to something that is gone.
    pub(super) fn forget(&mut self, key: Key) {
        self.files.forget(key);
        self.pretrained.forget(key);
        self.build.training.forget(key);
        for work in [&mut self.build.work, &mut self.pretrained.work, &mut self.files.work] {
            work.input.forget(key);
        }
    }
}
