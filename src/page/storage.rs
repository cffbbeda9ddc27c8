//! What outlives a reload: the controls and the pin here, and the content of the assets beside them.

use super::assets::{Asset, StorageStatus};
use super::outbox::Purpose;
use super::stored::{StoredAsset, StoredState, StoredTabs, VERSION};
use super::{Origin, Place, State, Tabs, media};
use crate::limits::readable;

/// What the user's files, pictures, sounds and trained weights may take together. Downloaded models are apart.
pub const STORAGE_BYTES: u64 = 500_000_000;

impl State {
    /// During the tour, it is the user's own settings that are saved.
    pub fn saved(&self) -> StoredState {
        let tabs = self.tour.as_ref().map_or(&self.tabs, |tour| &tour.before);
        let mut used = tabs.keys();
        used.extend(self.pin.iter().flat_map(|pin| pin.subject.keys()));
        let mut assets = Vec::new();
        for (&key, asset) in &self.assets.all {
            if used.contains(&key) && asset.origin != Origin::Training && media::sample(key).is_none() {
                assets.push((key, StoredAsset::of(asset)));
            }
        }
        let was_training = self.tour.is_none() && self.is_training();
        StoredState { version: VERSION, tabs: StoredTabs::of(tabs), pin: self.pin.clone(), assets, was_training }
    }

    /// The bytes that the page keeps in storage.
    pub fn stored_bytes(&self) -> u64 {
        self.assets.stored_bytes()
    }

    /// What will be gone after a reload, a sentence for each.
    pub fn not_kept(&self) -> Vec<String> {
        let mut sentences = Vec::new();
        for asset in self.assets.all.values() {
            let reason = match asset.status {
                StorageStatus::PastLimit => format!("the page keeps at most {} of files", readable(STORAGE_BYTES)),
                StorageStatus::Refused => "this browser refused to store it".to_owned(),
                StorageStatus::NotYet | StorageStatus::Writing | StorageStatus::Kept => continue,
            };
            sentences.push(format!("{} will be gone after a reload: {reason}.", asset.origin.name()));
        }
        sentences
    }

    pub(super) fn start(&mut self, saved: Option<Box<StoredState>>, fragment: &str, reloaded: bool) {
        let restored = saved.is_some_and(|saved| self.restore(*saved));
        if !(restored && reloaded) {
            self.follow_link(fragment);
        }
    }

    fn restore(&mut self, saved: StoredState) -> bool {
        if !(1..=VERSION).contains(&saved.version) {
            self.report(Place::Storage, "What this browser had kept is from a newer attnscope, and was not opened.");
            return false;
        }
        self.tabs = saved.tabs.open(saved.version);
        self.pin = saved.pin;
        let mut losses: Vec<String> = self.end_live_training().into_iter().collect();
        if saved.was_training && losses.is_empty() && self.tabs.build.training.run.is_some() {
            losses.push("Training was under way, and is back at the step where it last paused.".to_owned());
        }
        for (key, StoredAsset { origin, reading, keeping }) in saved.assets {
            // A write that had begun has most likely ended. If not, the load will say so.
            let is_there = matches!(keeping, StorageStatus::Kept | StorageStatus::Writing);
            let name = origin.name();
            let asset =
                Asset { origin, read_as: reading, status: StorageStatus::Kept, in_engine: false, picture: None };
            self.assets.all.insert(key, asset);
            if !is_there {
                losses.push(format!("{name} could not be kept in this browser, and is gone."));
                self.forget_asset(key);
            }
        }
        if !losses.is_empty() {
            self.report(Place::Storage, losses.join(" "));
        }
        true
    }

    /// With nothing left that refers to them, the assets are discarded.
    pub(super) fn clear_storage(&mut self) {
        self.tour = None;
        self.unpin();
        self.tabs = Tabs::default();
        self.assets.incoming_files.clear();
        self.assets.incoming_media.clear();
        self.outbox.withdraw(|purpose| matches!(purpose, Purpose::Train(_) | Purpose::Example(..)));
        self.problems.clear();
    }
}
