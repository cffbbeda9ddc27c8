//! The browser's tabs share one stored state. Each puts the others' work on its shelf, and so overwrites none of it.

use strum::VariantArray;

use super::{StoredShelved, StoredState};
use crate::page::belongings::name_of;
use crate::page::shelf::{Content, PINNED_RUN, Shelved};
use crate::page::{State, Tab};
use crate::worker::requests::Key;

impl State {
    /// What this page saves, with the work in `other` that it has never had. So what was deleted here stays deleted.
    pub fn saved_with(&self, other: StoredState) -> StoredState {
        let is_unknown = |key: &Key| !self.known.contains(key);
        let assets = other.assets.clone();
        let mut saved = self.saved();
        for entry in as_entries(other) {
            let keys = entry.content.keys();
            if !is_unknown(&entry.id) && !keys.iter().any(is_unknown) {
                continue;
            }
            let present: Vec<Key> = saved.keys().collect();
            let needed = assets.iter().filter(|(key, _)| keys.contains(key) && !present.contains(key));
            saved.assets.extend(needed.cloned());
            saved.shelf.retain(|earlier| earlier.id != entry.id);
            saved.shelf.push(StoredShelved::of(&entry));
        }
        saved
    }

    /// Notes all that the page has now.
    pub(in crate::page) fn sync_known(&mut self) {
        self.known.extend(self.assets.all.keys());
        self.known.extend(self.shelf.iter().map(|entry| entry.id));
        self.known.extend(self.pin.as_ref().map(|pin| pin.key));
        let runs: Vec<Key> =
            self.all_tabs_mut().filter_map(|tabs| Some(tabs.build.training.run.as_ref()?.key)).collect();
        self.known.extend(runs);
    }
}

/// All that a stored state holds of the user's, as entries for another page's shelf.
fn as_entries(stored: StoredState) -> Vec<Shelved> {
    let mut other = State::new(0, String::new());
    other.restore(stored);
    let mut entries = std::mem::take(&mut other.shelf);
    let mut add =
        |id, name, content| entries.push(Shelved { id, name, content, is_from_elsewhere: true, is_news: true });
    for &tab in Tab::VARIANTS {
        let belongings = other.belongings(&other.tabs, tab);
        if let Some(id) = belongings.iter().map(|belonging| belonging.key).max() {
            add(id, name_of(&belongings), Content::Tab(tab, Box::new(other.tabs.only(tab))));
        }
    }
    if let Some(pin) = other.pin {
        add(pin.key, PINNED_RUN.to_string(), Content::Pin(Box::new(pin)));
    }
    entries
}
