//! Which revision of a model the host has now, and whether a cached copy is that one.

use js_sys::Uint8Array;
use web_sys::Blob;

use super::body::Body;
use super::request::Client;
use crate::error::{Error, Result, fail};
use crate::js::cache::{CachedFile, Folder, Part, is_weights};
use crate::js::host::settle;
use crate::language::t;
use crate::worker::HubAddress;

const CONFIG: &str = "config.json";
/// How much of the weights is compared at each place, where no commit says whether they have changed.
const SAMPLE_BYTES: u64 = 1 << 16;
/// Other files are compared from their start, up to this length.
const SMALL_FILE_BYTES: u64 = 1 << 20;

/// A model as the host has it at one moment.
pub struct Revision {
    /// By its commit if the host allows that, so that a push during the download changes nothing.
    pub address: HubAddress,
    pub commit: Option<String>,
}

/// The error for a status other than 200.
pub fn refusal(address: &HubAddress, file: &str, status: u16) -> Error {
    let host = address.host();
    let model = &address.repository;
    let path = address.path(file);
    Error::Network(match status {
        401 | 403 => t!(
            "{host} refused {model} ({status}): the model does not exist, or it is private or gated. \
             Check the name, or download its files and open them here.",
            host,
            model,
            status
        ),
        404 => t!("{host} has no {path} for {model} (404).", host, path, model),
        429 => t!("{host} says there were too many requests (429). Wait a minute and try again.", host),
        _ => t!("{host} answered {status} for {path}. Try again later.", host, status, path),
    })
}

/// Whether a 404 is about the revision, and not about the model or the file.
async fn lacks_revision(client: &Client<'_>, address: &HubAddress, answer: &Body<'_>) -> bool {
    if let Some(code) = answer.header("x-error-code") {
        return code == "RevisionNotFound";
    }
    if address.has_default_revision() {
        return false;
    }
    let at_main = client.get(&address.at_revision("main"), CONFIG, None).await;
    at_main.is_ok_and(|answer| answer.status() == 200)
}

impl Revision {
    /// Asks the host what an address stands for.
    pub async fn current(client: &Client<'_>, address: &HubAddress) -> Result<Self> {
        let mut answer = client.get(address, CONFIG, None).await?;
        if answer.status() == 404 && lacks_revision(client, address, &answer).await {
            let HubAddress { repository, revision, .. } = address;
            let host = address.host();
            fail!(
                Network,
                "{host} has no revision \"{revision}\" of {repository} (404). Check the branch, tag or commit.",
                host,
                revision,
                repository
            );
        }
        if answer.status() != 200 {
            return Err(refusal(address, CONFIG, answer.status()));
        }
        if read_start(&mut answer, 64).await?.trim_ascii_start().starts_with(b"<") {
            let host = address.host();
            fail!(
                Network,
                "{host} answered with a web page in the place of {config}. The network may want you to sign in.",
                host,
                config = CONFIG
            );
        }
        let mut revision = Self { address: address.clone(), commit: answer.commit() };
        if let Some(commit) = revision.commit.as_ref().filter(|&commit| *commit != address.revision) {
            // Some mirrors name the commit, and still serve only the branch.
            let pinned = address.at_revision(commit);
            if client.get(&pinned, CONFIG, None).await.is_ok_and(|answer| answer.status() == 200) {
                revision.address = pinned;
            }
        }
        Ok(revision)
    }

    /// Fails if an answer is from another commit.
    pub fn check_same(&self, answer: &Body<'_>) -> Result<()> {
        match (&self.commit, answer.commit()) {
            (Some(ours), Some(theirs)) if *ours != theirs => {
                fail!(
                    Network,
                    "{repository} changed during the download. Try again.",
                    repository = self.address.repository
                )
            }
            _ => Ok(()),
        }
    }

    /// Whether a cached copy is of this revision.
    ///
    /// Version 1 of the cache has no commit, and neither have some mirrors. Then the files themselves are compared.
    pub async fn matches(&self, client: &Client<'_>, folder: &Folder) -> Result<bool> {
        if let (Some(current), Some(cached)) = (&self.commit, folder.commit()) {
            return Ok(current == cached);
        }
        for file in folder.files().await {
            if !self.matches_file(client, folder, &file).await? {
                return Ok(false);
            }
        }
        Ok(true)
    }

    async fn matches_file(&self, client: &Client<'_>, folder: &Folder, file: &str) -> Result<bool> {
        let mut answer = self.ask(client, file, 0).await?;
        let exists = ![403, 404].contains(&answer.status());
        let part = match folder.get(file).await {
            CachedFile::Whole(_) => Part::Whole,
            CachedFile::Ranged { .. } => Part::Head,
            CachedFile::Absent => return Ok(!exists),
            CachedFile::Lost | CachedFile::Unknown => return Ok(false),
        };
        let Some(blob) = folder.blob(file, part).await.filter(|_| exists) else { return Ok(false) };
        let differs = |current: Option<String>, cached: Option<&str>| current.zip(cached).is_some_and(|(a, b)| a != b);
        if differs(answer.etag(), folder.etag(file))
            || differs(answer.header("last-modified"), folder.last_modified(file))
        {
            return Ok(false);
        }
        let size = blob.size() as u64;
        if !is_weights(file) {
            let cached = slice(&blob, 0, SMALL_FILE_BYTES).await;
            return Ok(read_start(&mut answer, SMALL_FILE_BYTES).await? == cached);
        }
        let cached = slice(&blob, 0, SAMPLE_BYTES).await;
        if !read_start(&mut answer, SAMPLE_BYTES).await?.starts_with(&cached) {
            return Ok(false);
        }
        drop(answer);
        // The rest of a ranged file is stored without its offset, so it cannot be sampled.
        if matches!(part, Part::Head) {
            return Ok(true);
        }
        for end in [size / 4, size / 2, size / 4 * 3, size] {
            let start = end.saturating_sub(SAMPLE_BYTES);
            if start > 0 && !self.matches_sample(client, &blob, file, start).await? {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// A host without ranges gives no evidence of a change.
    async fn matches_sample(&self, client: &Client<'_>, blob: &Blob, file: &str, start: u64) -> Result<bool> {
        let mut answer = self.ask(client, file, start).await?;
        match answer.status() {
            200 => Ok(true),
            206 => Ok(read_start(&mut answer, SAMPLE_BYTES).await? == slice(blob, start, SAMPLE_BYTES).await),
            _ => Ok(false),
        }
    }

    /// Asks for as much of a file as is compared. It fails unless the answer says something about the file.
    pub async fn ask<'a>(&self, client: &Client<'a>, file: &str, start: u64) -> Result<Body<'a>> {
        const PAST_THE_END: u16 = 416;
        let range = is_weights(file).then_some(start..start + SAMPLE_BYTES);
        let answer = client.get(&self.address, file, range).await?;
        match answer.status() {
            200 | 206 | 403 | 404 | PAST_THE_END => Ok(answer),
            status => Err(refusal(&self.address, file, status)),
        }
    }
}

/// Up to `length` bytes of a blob. Empty if it cannot be read.
async fn slice(blob: &Blob, start: u64, length: u64) -> Vec<u8> {
    let Ok(slice) = blob.slice_with_f64_and_f64(start as f64, (start + length) as f64) else { return Vec::new() };
    settle(slice.array_buffer()).await.map_or(Vec::new(), |buffer| Uint8Array::new(&buffer).to_vec())
}

/// Up to `length` bytes of an answer.
async fn read_start(answer: &mut Body<'_>, length: u64) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    while answer.loaded < length {
        let Some(chunk) = answer.read().await? else { break };
        bytes.extend(chunk.subarray(0, length as u32).to_vec());
    }
    bytes.truncate(length as usize);
    Ok(bytes)
}
