//! Downloaded models in the browser's cache.
//!
//! A model's files lie together in a folder, with an entry for each. A file that the model lacks has an empty 404.
//! One of which only a range was fetched has two entries, its name with `?head` and with `?rest`.
//!
//! - In version 1 the folder is the model's address, and nothing says which revision the files are from.
//! - In version 2 each download has a folder of its own. When it is complete, a [`Record`] under the model's address
//!   is made to point to it. So a reader sees the old files or the new ones, and never some of each.
//! - Version 3 shares that cache. Its record also has each file's ETag, and weights that a new revision leaves unchanged
//!   stay in the folder of the download that brought them.

mod store;

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use web_sys::{Blob, Response, Url};

pub use store::Entry;
use store::Store;

use crate::worker::{CachedModel, HubAddress};

const VERSION_1: &str = "attnscope-models-v1";
const VERSION_2: &str = "attnscope-models-v2";
const RECORD: &str = ".record";
/// A download's folder is this, the time at which it began, a dash and a random number.
const DOWNLOAD: &str = ".download-";
/// A download that began so long ago and has no record was cut off, as by closing its tab.
const ABANDONED_MILLISECONDS: f64 = 24.0 * 3600.0 * 1000.0;

#[derive(Serialize, Deserialize)]
struct Record {
    /// Absent before version 3.
    #[serde(default)]
    version: u32,
    address: HubAddress,
    folder: String,
    /// Absent if the host does not say.
    commit: Option<String>,
    /// The files that were downloaded, each with the host's Last-Modified if it sent one.
    files: BTreeMap<String, Option<String>>,
    /// Those of them for which the host sent an ETag.
    #[serde(default)]
    tagged: BTreeMap<String, Tagged>,
}

#[derive(Clone, Serialize, Deserialize)]
struct Tagged {
    etag: String,
    folder: String,
}

impl Record {
    fn new(address: &HubAddress, folder: String, commit: Option<String>) -> Self {
        Self { version: 3, address: address.clone(), folder, commit, files: BTreeMap::new(), tagged: BTreeMap::new() }
    }

    fn folder_with(&self, file: &str) -> &str {
        self.tagged.get(file).map_or(&self.folder, |tagged| &tagged.folder)
    }

    /// Whether an entry is a part of this copy.
    fn has(&self, key: &str) -> bool {
        folder_of(key) == self.folder_with(file_of(key))
    }
}

/// The files of one model, from one revision.
pub struct Folder {
    store: Store,
    record: Record,
}

/// Which of a file's bytes an entry holds.
#[derive(Clone, Copy)]
pub enum Part {
    Whole,
    /// The first bytes, which say what else is needed.
    Head,
    /// The needed bytes that are not in the head.
    Rest,
}

pub enum CachedFile {
    Whole(Response),
    Ranged {
        head: Response,
        rest: Response,
    },
    /// The host has no such file.
    Absent,
    /// It was stored, and is gone.
    Lost,
    /// The host was never asked for it.
    Unknown,
}

pub fn is_weights(file: &str) -> bool {
    file.ends_with(".safetensors") || file.ends_with(".bin")
}

/// What the keys of a model's entries start with, spelled as the browser will list them.
fn prefix_of(address: &HubAddress) -> String {
    let url = address.url("");
    Url::new(&url).map_or(url, |parsed| parsed.href())
}

fn folder_of(key: &str) -> &str {
    key.rfind('/').map_or("", |slash| &key[..=slash])
}

fn file_of(key: &str) -> &str {
    let name = &key[folder_of(key).len()..];
    name.split_once('?').map_or(name, |(file, _)| file)
}

async fn read_record(store: &Store, key: &str) -> Option<Record> {
    serde_json::from_str(&store.text(key).await?).ok()
}

async fn delete_where(store: &Store, test: impl Fn(&str) -> bool) {
    for key in store.keys().await {
        if test(&key) {
            store.delete(&key).await;
        }
    }
}

/// Every model that opens without a download, once each.
pub async fn list() -> Vec<CachedModel> {
    let mut addresses = BTreeMap::new();
    if let Some(store) = Store::open(VERSION_1).await {
        for key in store.keys().await {
            addresses.extend(HubAddress::of_folder(folder_of(&key)).map(|address| (prefix_of(&address), address)));
        }
    }
    if let Some(store) = Store::open(VERSION_2).await {
        for record in tidy(&store).await {
            addresses.insert(prefix_of(&record.address), record.address);
        }
    }
    let mut models = Vec::new();
    for address in addresses.into_values() {
        if let Some(folder) = Folder::find(&address).await {
            models.push(CachedModel { address, bytes: folder.bytes().await });
        }
    }
    models
}

pub async fn remove(address: &HubAddress) {
    let prefix = prefix_of(address);
    if let Some(store) = Store::open(VERSION_1).await {
        delete_where(&store, |key| folder_of(key) == prefix).await;
    }
    if let Some(store) = Store::open(VERSION_2).await {
        let key = prefix + RECORD;
        let record = read_record(&store, &key).await;
        store.delete(&key).await;
        if let Some(record) = record {
            delete_where(&store, |key| record.has(key)).await;
        }
    }
}

/// Deletes what abandoned downloads left, and returns every record.
async fn tidy(store: &Store) -> Vec<Record> {
    let keys = store.keys().await;
    let mut records = Vec::new();
    for key in keys.iter().filter(|key| key.ends_with(RECORD)) {
        records.extend(read_record(store, key).await);
    }
    for key in &keys {
        let is_recorded = records.iter().any(|record| record.has(key));
        let is_old = began(key).is_some_and(|began| js_sys::Date::now() - began as f64 > ABANDONED_MILLISECONDS);
        if is_old && !is_recorded {
            store.delete(key).await;
        }
    }
    records
}

/// When the download that wrote an entry began.
fn began(key: &str) -> Option<u64> {
    let (_, name) = key.rsplit_once(DOWNLOAD)?;
    name.split('-').next()?.parse().ok()
}

impl Folder {
    /// The cached copy of a model, if there is one.
    pub async fn find(address: &HubAddress) -> Option<Self> {
        let prefix = prefix_of(address);
        let store = Store::open(VERSION_2).await?;
        if let Some(record) = read_record(&store, &format!("{prefix}{RECORD}")).await {
            return Some(Self { store, record });
        }
        let record = Record::new(address, prefix, None);
        let folder = Self { store: Store::open(VERSION_1).await?, record };
        // Version 1 kept the small files of a download whose weights never arrived.
        for file in folder.files().await {
            if is_weights(&file) && matches!(folder.get(&file).await, CachedFile::Whole(_) | CachedFile::Ranged { .. })
            {
                return Some(folder);
            }
        }
        None
    }

    /// An empty folder, which no reader finds until it is [published](Self::publish).
    pub async fn create(address: &HubAddress, commit: Option<String>) -> Option<Self> {
        let store = Store::open(VERSION_2).await?;
        tidy(&store).await;
        let now = js_sys::Date::now() as u64;
        let random = (js_sys::Math::random() * 1e9) as u64;
        let folder = format!("{}{DOWNLOAD}{now}-{random}/", prefix_of(address));
        Some(Self { store, record: Record::new(address, folder, commit) })
    }

    /// Makes this the model's cached copy, in place of any other. Returns whether the cache took it.
    pub async fn publish(&self) -> bool {
        let prefix = prefix_of(&self.record.address);
        let key = format!("{prefix}{RECORD}");
        let replaced = read_record(&self.store, &key).await;
        let Ok(json) = serde_json::to_string(&self.record) else { return false };
        if !self.store.put_text(&key, &json, 200).await {
            return false;
        }
        if let Some(replaced) = replaced {
            delete_where(&self.store, |key| replaced.has(key) && !self.record.has(key)).await;
        }
        if let Some(old_store) = Store::open(VERSION_1).await {
            delete_where(&old_store, |key| folder_of(key) == prefix).await;
        }
        true
    }

    /// Deletes a folder that was not published.
    pub async fn discard(self) {
        delete_where(&self.store, |key| folder_of(key) == self.record.folder).await;
    }

    pub fn commit(&self) -> Option<&str> {
        self.record.commit.as_deref()
    }

    pub fn last_modified(&self, file: &str) -> Option<&str> {
        self.record.files.get(file)?.as_deref()
    }

    pub fn etag(&self, file: &str) -> Option<&str> {
        Some(&self.record.tagged.get(file)?.etag)
    }

    fn key(&self, file: &str, part: Part) -> String {
        let suffix = match part {
            Part::Whole => "",
            Part::Head => "?head",
            Part::Rest => "?rest",
        };
        format!("{}{file}{suffix}", self.record.folder_with(file))
    }

    async fn keys(&self) -> Vec<String> {
        let mut keys = self.store.keys().await;
        keys.retain(|key| self.record.has(key));
        keys
    }

    /// The names of the files that have an entry, absent ones too.
    pub async fn files(&self) -> BTreeSet<String> {
        self.keys().await.iter().map(|key| file_of(key).to_owned()).collect()
    }

    async fn bytes(&self) -> u64 {
        let mut total = 0;
        for key in self.keys().await {
            total += self.store.blob(&key).await.map_or(0, |blob| blob.size() as u64);
        }
        total
    }

    pub async fn get(&self, file: &str) -> CachedFile {
        if let Some(whole) = self.store.get(&self.key(file, Part::Whole)).await {
            return if whole.ok() { CachedFile::Whole(whole) } else { CachedFile::Absent };
        }
        let head = self.store.get(&self.key(file, Part::Head)).await;
        let rest = self.store.get(&self.key(file, Part::Rest)).await;
        match (head, rest) {
            (Some(head), Some(rest)) => CachedFile::Ranged { head, rest },
            _ if self.record.files.contains_key(file) => CachedFile::Lost,
            _ => CachedFile::Unknown,
        }
    }

    pub async fn blob(&self, file: &str, part: Part) -> Option<Blob> {
        self.store.blob(&self.key(file, part)).await
    }

    pub fn begin(&self, file: &str, part: Part) -> Option<Entry> {
        self.store.begin(&self.key(file, part))
    }

    /// Notes that all of a file's entries were committed.
    pub fn add(&mut self, file: &str, last_modified: Option<String>, etag: Option<String>) {
        self.record.files.insert(file.to_owned(), last_modified);
        let folder = self.record.folder.clone();
        self.record.tagged.extend(etag.map(|etag| (file.to_owned(), Tagged { etag, folder })));
    }

    /// Makes a file of another copy a part of this one too, where it lies.
    pub fn take_over(&mut self, file: &str, other: &Self) {
        self.record.files.insert(file.to_owned(), None);
        self.record.tagged.extend(other.record.tagged.get(file).map(|tagged| (file.to_owned(), tagged.clone())));
    }

    /// Remembering what is not there lets the model load offline. Returns whether the cache took it.
    pub async fn add_absent(&self, file: &str) -> bool {
        self.store.put_text(&self.key(file, Part::Whole), "", 404).await
    }
}
