//! What the engine must be given before it can run: files, models, pictures and sounds.
//!
//! The rest of the state refers to them by key. One is loaded when a run first needs it, written to storage once it has
//! loaded, and freed when nothing refers to it any more. A reload and a restart of the engine need nothing more.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::files::IncomingFiles;
use super::media::{self, IncomingMedia};
use super::outbox::Purpose;
use super::{Effect, Place, STORAGE_BYTES, State};
use crate::input::Image;
use crate::language::t;
use crate::worker::HubAddress;
use crate::worker::events::{Event, Outcome, Reply};
use crate::worker::requests::{FileKind, Key, Request};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct FileInfo {
    /// Its path within whatever was chosen.
    pub name: String,
    pub bytes: u64,
}

/// Where an asset's content comes from.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum Origin {
    /// The browser holds these under the asset's key.
    Files(Vec<FileInfo>),
    /// One of the site's own files.
    Site(String),
    Hub(HubAddress),
    /// A training run. It exists only in the engine, and cannot be loaded again.
    Training,
}

impl Origin {
    pub fn name(&self) -> String {
        match self {
            Self::Files(files) => match &files[..] {
                [] => t("No file").to_owned(),
                [file] => file.name.clone(),
                [first, rest @ ..] => t!("{name} and {count} more", name = first.name, count = rest.len()),
            },
            Self::Site(path) => path.rsplit('/').next().unwrap_or(path).to_owned(),
            Self::Hub(address) => address.name(),
            Self::Training => t("The training run").to_owned(),
        }
    }

    /// What it takes of the browser's storage.
    pub(super) fn bytes(&self) -> u64 {
        match self {
            Self::Files(files) => files.iter().map(|file| file.bytes).sum(),
            Self::Site(_) | Self::Hub(_) | Self::Training => 0,
        }
    }
}

/// How the content is read.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum ReadAs {
    Files(Option<FileKind>),
    Picture,
    /// RGBA bytes that need no decoding.
    Pixels {
        width: usize,
        height: usize,
    },
    Sound,
}

/// Whether an asset will be there after a reload.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum StorageStatus {
    NotYet,
    Writing,
    /// It is in storage, or can be fetched again.
    Kept,
    PastLimit,
    Refused,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Asset {
    pub origin: Origin,
    pub read_as: ReadAs,
    pub status: StorageStatus,
    pub in_engine: bool,
    /// A picture's pixels, for drawing it.
    pub picture: Option<Arc<Image>>,
}

pub struct Assets {
    pub all: BTreeMap<Key, Asset>,
    last_key: Key,
    /// Those that could not be opened again.
    lost: Vec<Key>,
    pub incoming_files: Vec<IncomingFiles>,
    pub incoming_media: Vec<IncomingMedia>,
}

/// Keys below this are the samples'.
const FIRST_KEY: Key = 16;

impl Assets {
    pub fn new(first_key: Key) -> Self {
        let last_key = FIRST_KEY + first_key / 2;
        Self {
            all: BTreeMap::new(),
            last_key,
            lost: Vec::new(),
            incoming_files: Vec::new(),
            incoming_media: Vec::new(),
        }
    }

    pub fn new_key(&mut self) -> Key {
        self.last_key += 1;
        self.last_key
    }

    pub fn add(&mut self, key: Key, origin: Origin, read_as: ReadAs) {
        let status = if matches!(origin, Origin::Files(_)) { StorageStatus::NotYet } else { StorageStatus::Kept };
        let in_engine = origin == Origin::Training;
        self.all.insert(key, Asset { origin, read_as, status, in_engine, picture: None });
    }

    /// Adds one under a new key.
    pub fn create(&mut self, origin: Origin, read_as: ReadAs) -> Key {
        let key = self.new_key();
        self.add(key, origin, read_as);
        key
    }

    pub fn name(&self, key: Key) -> String {
        match (self.all.get(&key), media::sample(key)) {
            (Some(asset), _) => asset.origin.name(),
            (None, Some((origin, _))) => origin.name(),
            (None, None) => String::new(),
        }
    }

    pub fn is_in_engine(&self, key: Key) -> bool {
        self.all.get(&key).is_some_and(|asset| asset.in_engine)
    }

    pub fn is_lost(&self, key: Key) -> bool {
        self.lost.contains(&key) || !self.all.contains_key(&key)
    }

    pub fn set_kept(&mut self, key: Key, kept: bool) {
        if let Some(asset) = self.all.get_mut(&key) {
            asset.status = if kept { StorageStatus::Kept } else { StorageStatus::Refused };
        }
    }

    pub fn forget_engine(&mut self) {
        self.all.retain(|_, asset| asset.origin != Origin::Training);
        for asset in self.all.values_mut() {
            asset.in_engine = false;
        }
    }

    /// The bytes of these that are in storage, or being written to it.
    pub fn stored_bytes(&self, keys: &[Key]) -> u64 {
        let listed = self.all.iter().filter(|(key, _)| keys.contains(key)).map(|(_, asset)| asset);
        let stored = listed.filter(|asset| matches!(asset.status, StorageStatus::Writing | StorageStatus::Kept));
        stored.map(|asset| asset.origin.bytes()).sum()
    }

    fn incoming_keys(&self) -> Vec<Key> {
        let files = self.incoming_files.iter().map(|files| files.key);
        files.chain(self.incoming_media.iter().map(|media| media.key)).collect()
    }
}

impl State {
    /// Has the browser hold bytes that the engine made, as if they were a file of this name.
    pub(super) fn hold(&mut self, name: String, bytes: Vec<u8>, read_as: ReadAs) -> Key {
        let file = FileInfo { name, bytes: bytes.len() as u64 };
        let key = self.assets.create(Origin::Files(vec![file]), read_as);
        self.outbox.push(Effect::Hold { key, bytes });
        key
    }

    /// Whether the engine holds an asset. If it does not, this starts to load it.
    pub(super) fn require(&mut self, key: Key) -> bool {
        if !self.assets.all.contains_key(&key)
            && let Some((origin, read_as)) = media::sample(key)
        {
            self.assets.add(key, origin, read_as);
        }
        let Some(asset) = self.assets.all.get(&key) else { return false };
        if asset.in_engine || self.outbox.is_pending(Purpose::Load(key)) {
            return asset.in_engine;
        }
        let read_as = asset.read_as;
        match asset.origin.clone() {
            Origin::Hub(address) => self.load_cached_model(key, address),
            origin => {
                let id = self.outbox.open(Purpose::Load(key));
                self.outbox.push(Effect::Load { id, key, origin, read_as });
            }
        }
        false
    }

    pub(super) fn on_load(&mut self, key: Key, reply: Reply) {
        let Some(asset) = self.assets.all.get_mut(&key) else {
            // It was given up while it loaded, so the engine may have been told to release it too early.
            if matches!(reply.outcome, Outcome::Done(_)) {
                self.outbox.tell(Request::Release(key));
            }
            return;
        };
        match reply.outcome {
            Outcome::Progress(event) => self.on_download_progress(key, event),
            Outcome::Cancelled => {}
            Outcome::Failed(failure) => self.on_load_failure(key, failure.message),
            Outcome::Done(event) => {
                asset.in_engine = true;
                match event {
                    Event::Opened(opened) => self.on_files_opened(key, *opened),
                    Event::Downloaded(info, fetched) => self.on_downloaded(key, *info, fetched),
                    Event::Picture { width, height } => {
                        asset.picture = Some(Arc::new(Image { data: reply.bytes, width, height }));
                        self.on_media_loaded(key);
                    }
                    _ => self.on_media_loaded(key),
                }
            }
        }
    }

    fn on_load_failure(&mut self, key: Key, message: String) {
        let asset = &self.assets.all[&key];
        let is_new = self.assets.incoming_keys().contains(&key);
        let is_media = matches!(asset.read_as, ReadAs::Picture | ReadAs::Sound);
        if matches!(asset.origin, Origin::Hub(_)) {
            self.report(Place::Hub, message);
        } else if media::sample(key).is_some() {
            // There is nothing to fall back on, so the run waits until the user chooses an input again.
            self.runs.missing_sample = Some(key);
            self.report(Place::Media, message);
        } else if is_new {
            self.report(if is_media { Place::Media } else { Place::Files }, message);
        } else {
            self.report(
                Place::Storage,
                t!("{name} could not be opened again. {message}", name = asset.origin.name(), message),
            );
        }
        self.forget_asset(key);
    }

    /// Removes whatever refers to an asset that cannot be had.
    pub(super) fn forget_asset(&mut self, key: Key) {
        self.assets.incoming_files.retain(|files| files.key != key);
        self.assets.incoming_media.retain(|media| media.key != key);
        self.assets.lost.push(key);
        self.forget_on_shelf(key);
        for tabs in self.all_tabs_mut() {
            tabs.forget(key);
        }
        if self.pin.as_ref().is_some_and(|pin| pin.subject.keys().contains(&key)) {
            self.unpin();
            self.report(
                Place::Compare,
                t!("The pinned run is gone, since it needed {key}.", key = self.assets.name(key)),
            );
        }
    }

    pub(super) fn sync_assets(&mut self) {
        let incoming = self.assets.incoming_keys();
        for &key in &incoming {
            self.require(key);
        }
        let used = self.keys_in_use();
        let shelved = self.shelved_keys();
        let mut unused: Vec<Key> = self.assets.all.keys().copied().collect();
        unused.retain(|key| !used.contains(key) && !incoming.contains(key) && media::sample(*key).is_none());
        for key in unused {
            if shelved.contains(&key) { self.unload(key) } else { self.free(key) }
        }
        // The shelf has a limit of its own, so a file has the room of the one that it replaces.
        for &key in &used {
            self.keep(key, STORAGE_BYTES.saturating_sub(self.assets.stored_bytes(&used)));
        }
        for key in shelved {
            self.keep(key, STORAGE_BYTES);
        }
    }

    pub(super) fn keys_in_use(&self) -> Vec<Key> {
        let mut used = self.tabs.keys();
        used.extend(self.tour.iter().flat_map(|tour| tour.before.keys()));
        used.extend(self.pin.iter().flat_map(|pin| pin.subject.keys()));
        used.extend(self.runs.pin_in_making.iter().flat_map(|pin| pin.subject.keys()));
        used
    }

    /// Frees the engine's copy of something that can be loaded again.
    fn unload(&mut self, key: Key) {
        let Some(asset) = self.assets.all.get_mut(&key) else { return };
        if asset.in_engine && asset.origin != Origin::Training {
            asset.in_engine = false;
            self.outbox.tell(Request::Release(key));
        }
    }

    fn free(&mut self, key: Key) {
        let Some(asset) = self.assets.all.remove(&key) else { return };
        self.outbox.cancel(|purpose| purpose == Purpose::Load(key));
        self.outbox.tell(Request::Release(key));
        if matches!(asset.origin, Origin::Files(_)) {
            self.outbox.push(Effect::Discard(key));
        }
    }

    fn keep(&mut self, key: Key, room: u64) {
        let Some(asset) = self.assets.all.get_mut(&key) else { return };
        if !matches!(asset.status, StorageStatus::NotYet | StorageStatus::PastLimit) {
            return;
        }
        if asset.origin.bytes() > room {
            asset.status = StorageStatus::PastLimit;
        } else {
            asset.status = StorageStatus::Writing;
            self.outbox.push(Effect::Keep(key));
        }
    }
}
