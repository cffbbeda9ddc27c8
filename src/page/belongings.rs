//! What in a tab took the user some effort.

use super::{FilesTab, Input, Origin, State, Tab, Tabs, Workspace};
use crate::language::{in_a_row, t};
use crate::worker::requests::Key;

#[derive(Debug, Clone, PartialEq)]
pub(super) struct Belonging {
    pub key: Key,
    pub name: String,
}

/// Those of `before` that `after` lacks. One file can fill several cards, so each counts as often as it is listed.
pub(super) fn missing(mut before: Vec<Belonging>, after: &[Belonging]) -> Vec<Belonging> {
    for kept in after {
        if let Some(place) = before.iter().position(|belonging| belonging == kept) {
            before.remove(place);
        }
    }
    before
}

/// "weights.pt, input.pt"
pub(super) fn name_of(belongings: &[Belonging]) -> String {
    let mut names: Vec<&str> = belongings.iter().map(|belonging| belonging.name.as_str()).collect();
    names.dedup();
    in_a_row(&names)
}

impl FilesTab {
    fn belongings(&self) -> Vec<Belonging> {
        let mut files = Vec::new();
        files.extend(self.weights.as_ref().map(|file| (file.key, file.opened.name.as_str())));
        files.extend(self.input.as_ref().map(|file| (file.key, file.opened.name.as_str())));
        files.extend(self.attention.as_ref().map(|file| (file.key, file.opened.name.as_str())));
        files.extend(self.undecided.as_ref().map(|file| (file.key, file.as_input.name.as_str())));
        files.extend(self.output.as_ref().map(|file| (file.key, t("the saved output"))));
        files.into_iter().map(|(key, name)| Belonging { key, name: name.to_owned() }).collect()
    }
}

impl State {
    /// The trained model, and the user's own files, pictures and sounds.
    pub(super) fn belongings(&self, tabs: &Tabs, tab: Tab) -> Vec<Belonging> {
        let mut all = Vec::new();
        if tab == Tab::Build
            && let Some(run) = &tabs.build.training.run
        {
            all.push(Belonging { key: run.key, name: t("the trained model").to_owned() });
        }
        if tab == Tab::Files {
            all.extend(tabs.files.belongings());
        }
        all.extend(tabs.work_of(tab).input.keys().map(|key| Belonging { key, name: self.assets.name(key) }));
        let is_sample = |key| self.assets.all.get(&key).is_some_and(|asset| matches!(asset.origin, Origin::Site(_)));
        all.retain(|belonging| !is_sample(belonging.key));
        all
    }
}

impl Tabs {
    /// Tabs that are empty but for this one. A pretrained model can be had again, so only its workspace is taken.
    pub(super) fn only(&self, tab: Tab) -> Self {
        let mut tabs = Self::default();
        match tab {
            Tab::Build => tabs.build = self.build.clone(),
            Tab::Pretrained => tabs.pretrained.work = self.pretrained.work.clone(),
            Tab::Files => tabs.files = self.files.clone(),
        }
        tabs.build.training.abandon_start();
        tabs
    }

    /// Undoes [`only`](Self::only).
    pub(super) fn put_back(&mut self, tab: Tab, from: Self) {
        match tab {
            Tab::Build if from.build.training.run.is_some() => {
                self.build = from.build;
                self.build.show_trained();
            }
            Tab::Build => {
                self.build.end_experiment();
                self.build.training.abandon_start();
                self.build.set_design(from.build.design);
                self.build.work = from.build.work;
            }
            Tab::Pretrained => {
                self.pretrained.choice = None;
                self.pretrained.work = from.pretrained.work;
                self.pretrained.suit_work();
            }
            Tab::Files => self.files = from.files,
        }
    }

    /// Whether the user had set a tab's controls, and `after` has them otherwise. How a run is looked at does not count.
    pub(super) fn loses_settings_to(&self, after: &Self, tab: Tab) -> bool {
        let settings = |tabs: &Self| {
            let Workspace { input, masks, interventions, .. } = tabs.work_of(tab).clone();
            let design = (tab == Tab::Build).then(|| tabs.build.design.clone());
            // A link spells these two from other settings.
            let input = Input { seed: 0, one_text: false, ..input };
            (design, input, masks, interventions)
        };
        settings(self) != settings(after) && settings(self) != settings(&Self::default())
    }
}
