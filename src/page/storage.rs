//! What outlives a reload: the controls and the pin here, and the content of the assets beside them.

use super::assets::{Asset, StorageStatus};
use super::link::Link;
use super::outbox::Purpose;
use super::stored::{StoredAsset, StoredShelved, StoredState, StoredTabs, VERSION};
use super::{Origin, Place, State, Tab, Tabs, media};
use crate::language::{joined, t};
use crate::limits::readable;

/// What the user's files, pictures, sounds and trained weights may take together. Downloaded models are apart.
pub const STORAGE_BYTES: u64 = 500_000_000;

impl State {
    /// During the tour, it is the user's own settings that are saved.
    pub fn saved(&self) -> StoredState {
        let tabs = self.own_tabs();
        let mut used = tabs.keys();
        used.extend(self.shelved_keys());
        used.extend(self.pin.iter().flat_map(|pin| pin.subject.keys()));
        let mut assets = Vec::new();
        for (&key, asset) in &self.assets.all {
            if used.contains(&key) && asset.origin != Origin::Training && media::sample(key).is_none() {
                assets.push((key, StoredAsset::of(asset)));
            }
        }
        let was_training = self.tour.is_none() && self.is_training();
        StoredState {
            version: VERSION,
            tabs: StoredTabs::of(tabs),
            pin: self.pin.clone(),
            assets,
            was_training,
            shelf: self.shelf.iter().map(StoredShelved::of).collect(),
            awaited_link: self.awaited_link().map(Link::encode),
        }
    }

    /// The bytes that the page keeps in storage, besides the shelf's.
    pub fn stored_bytes(&self) -> u64 {
        self.assets.stored_bytes(&self.keys_in_use())
    }

    /// What will be gone after a reload, a sentence for each.
    pub fn not_kept(&self) -> Vec<String> {
        let mut sentences = Vec::new();
        let used = self.keys_in_use();
        for (_, asset) in self.assets.all.iter().filter(|(key, _)| used.contains(key)) {
            let reason = match asset.status {
                StorageStatus::PastLimit => {
                    t!("the page keeps at most {storage_bytes} of files", storage_bytes = readable(STORAGE_BYTES))
                }
                StorageStatus::Refused => t("this browser refused to store it").to_owned(),
                StorageStatus::NotYet | StorageStatus::Writing | StorageStatus::Kept => continue,
            };
            sentences.push(t!("{name} will be gone after a reload: {reason}.", name = asset.origin.name(), reason));
        }
        sentences
    }

    pub(super) fn start(
        &mut self,
        saved: Option<Box<StoredState>>,
        mut shared: Option<Box<StoredState>>,
        fragment: &str,
        reloaded: bool,
    ) {
        let restored = saved.or_else(|| shared.take()).is_some_and(|saved| self.restore(*saved));
        if let Some(shared) = shared {
            self.sync_known();
            self.restore(self.saved_with(*shared));
        }
        // The plain address of the site asks for nothing, so it opens where the user left off.
        if !restored || !(reloaded || fragment.is_empty()) {
            let before = self.as_it_is(true);
            self.follow_link(fragment);
            self.shelve_what_is_gone(before);
        }
    }

    pub(super) fn restore(&mut self, saved: StoredState) -> bool {
        if !(1..=VERSION).contains(&saved.version) {
            self.report(Place::Storage, t("What this browser had kept is from a newer attnscope, and was not opened."));
            return false;
        }
        self.tabs = saved.tabs.open(saved.version);
        self.pin = saved.pin;
        self.shelf = saved.shelf.into_iter().map(|entry| entry.open(saved.version)).collect();
        let mut losses: Vec<String> = self.end_live_training().into_iter().collect();
        let awaited = saved.awaited_link.and_then(|fragment| Link::decode(&fragment).ok());
        // A link's model is simply trained again.
        if awaited.as_ref().is_some_and(|link| link.fields.tab == Tab::Build) {
            losses.clear();
        } else if saved.was_training && losses.is_empty() && self.tabs.build.training.run.is_some() {
            losses.push(t("Training was under way, and is back at the step where it last paused.").to_owned());
        }
        for (key, StoredAsset { origin, reading, keeping }) in saved.assets {
            // A write that had begun has most likely ended. If not, the load will say so.
            let is_there = matches!(keeping, StorageStatus::Kept | StorageStatus::Writing);
            let name = origin.name();
            let asset =
                Asset { origin, read_as: reading, status: StorageStatus::Kept, in_engine: false, picture: None };
            self.assets.all.insert(key, asset);
            if !is_there {
                losses.push(t!("{name} could not be kept in this browser, and is gone.", name));
                self.forget_asset(key);
            }
        }
        if !losses.is_empty() {
            self.report(Place::Storage, joined(&losses));
        }
        match awaited {
            Some(link) if link.fields.tab == Tab::Build => self.follow_to_build(&link),
            Some(link) => self.follow_to_pretrained(link),
            None => {}
        }
        true
    }

    /// With nothing left that refers to them, the assets are discarded.
    pub(super) fn clear_storage(&mut self) {
        self.tour = None;
        self.shelf.clear();
        self.unpin();
        self.tabs = Tabs::default();
        self.assets.incoming_files.clear();
        self.assets.incoming_media.clear();
        self.outbox.withdraw(|purpose| matches!(purpose, Purpose::Train(_) | Purpose::Example(..)));
        self.problems.clear();
    }
}
