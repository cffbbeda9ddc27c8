//! Moves a checkpoint's files, a chunk at a time, straight into the model's weights and the cache.

use js_sys::Uint8Array;
use web_sys::Response;

use super::Progress;
use super::body::Body;
use super::request::Client;
use super::revision::{Revision, refusal};
use crate::Model;
use crate::checkpoint::Loader;
use crate::config::Options;
use crate::error::{Error, Result, ensure, fail};
use crate::js::cache::{CachedFile, Entry, Folder, Part, is_weights};
use crate::js::local;
use crate::language::t;

/// A second request is worth it if it spares this many bytes.
const WORTH_SKIPPING: u64 = 20_000_000;

pub struct Transfer<'a> {
    pub client: Client<'a>,
    /// Absent if the host cannot be asked, or has moved on from the cached copy.
    pub revision: Option<&'a Revision>,
    /// Absent where there is no cache.
    pub folder: Option<Folder>,
    /// The copy of another revision, whose weights may be the same.
    pub earlier: Option<Folder>,
    /// Whether the cache has taken every file so far.
    pub all_stored: bool,
}

/// A file on its way.
struct Incoming<'a> {
    file: &'a str,
    body: Body<'a>,
    /// Where a copy is going.
    entry: Option<Entry>,
}

impl<'a> Transfer<'a> {
    pub async fn read_remote(&mut self, options: Options) -> Result<Model> {
        let mut loader = Loader::new(options);
        while let Some(file) = loader.wanted() {
            if self.take_over(&file).await? {
                self.read_stored(&file, &mut loader).await?;
            } else {
                self.download(&file, &mut loader).await?;
            }
        }
        local::finish(loader).await
    }

    pub async fn read_cached(&mut self, mut loader: Loader) -> Result<Model> {
        while let Some(file) = loader.wanted() {
            self.read_stored(&file, &mut loader).await?;
        }
        local::finish(loader).await
    }

    /// Makes the earlier copy's file a part of the new one, if it holds weights and the host's has the same ETag.
    async fn take_over(&mut self, file: &str) -> Result<bool> {
        let (Some(revision), Some(folder), Some(earlier)) = (self.revision, &mut self.folder, &self.earlier) else {
            return Ok(false);
        };
        let Some(cached) = earlier.etag(file).filter(|_| is_weights(file)) else { return Ok(false) };
        let answer = revision.ask(&self.client, file, 0).await?;
        revision.check_same(&answer)?;
        let is_same = answer.status() < 300 && answer.etag().as_deref() == Some(cached);
        if is_same {
            folder.take_over(file, earlier);
        }
        Ok(is_same)
    }

    async fn read_stored(&mut self, file: &str, loader: &mut Loader) -> Result<()> {
        let stored = match &self.folder {
            Some(folder) => folder.get(file).await,
            None => CachedFile::Lost,
        };
        match stored {
            CachedFile::Whole(response) => {
                self.read_entry(file, response, loader).await?;
                loader.end()
            }
            CachedFile::Ranged { head, rest } => self.read_ranged(file, head, rest, loader).await,
            // An earlier release may have read fewer of a model's small files.
            CachedFile::Unknown if self.revision.is_some() && !is_weights(file) => self.download(file, loader).await,
            CachedFile::Unknown | CachedFile::Absent => loader.absent(),
            CachedFile::Lost => fail!(BadFile, "The cached copy of {file} is gone.", file),
        }
    }

    /// Returns the entry's length.
    async fn read_entry(&self, file: &str, response: Response, loader: &mut Loader) -> Result<u64> {
        let mut incoming = Incoming { file, body: Body::new(response, file, &self.client, None), entry: None };
        while self.feed(&mut incoming, loader).await?.is_some() {}
        Ok(incoming.body.loaded)
    }

    async fn read_ranged(&self, file: &str, head: Response, rest: Response, loader: &mut Loader) -> Result<()> {
        let head_length = self.read_entry(file, head, loader).await?;
        let Some(needed) = loader.needed_range() else { fail!(BadFile, "The cached copy of {file} is cut off.", file) };
        let start = needed.start.max(head_length);
        loader.skip_to(start);
        let rest_length = self.read_entry(file, rest, loader).await?;
        // Bytes from another range would be read as weights without complaint.
        ensure!(
            start + rest_length == needed.end,
            BadFile,
            "The cached part of {file} is not the one that is needed.",
            file
        );
        loader.end()
    }

    async fn download(&mut self, file: &str, loader: &mut Loader) -> Result<()> {
        let Some(revision) = self.revision else { return loader.absent() };
        let body = self.client.get(&revision.address, file, None).await?;
        revision.check_same(&body)?;
        match body.status() {
            200 => self.receive(revision, file, body, loader).await,
            // A mirror in a storage bucket answers 403 for a file that it lacks.
            status if status == 404 || (status == 403 && loader.wanted_is_optional()) => {
                let not_found = refusal(&revision.address, file, 404);
                loader.absent().map_err(|consequence| Error::Network(format!("{not_found} {consequence}")))?;
                if let Some(folder) = &self.folder {
                    self.all_stored &= folder.add_absent(file).await;
                }
                Ok(())
            }
            status => Err(refusal(&revision.address, file, status)),
        }
    }

    async fn receive(&mut self, revision: &Revision, file: &str, body: Body<'a>, loader: &mut Loader) -> Result<()> {
        let (last_modified, etag) = (body.header("last-modified"), body.etag());
        let mut incoming = Incoming { file, body, entry: self.begin(file, Part::Whole) };
        let mut entries = Vec::new();

        // The start of a safetensors file says which part of it is needed.
        let mut head = Vec::new();
        while file.ends_with(".safetensors") && loader.needed_range().is_none() {
            let Some(chunk) = self.feed(&mut incoming, loader).await? else { break };
            head.extend(chunk.to_vec());
        }
        if let Some((start, rest)) = self.request_rest(revision, &incoming, loader).await {
            loader.skip_to(start);
            incoming = Incoming { file, body: rest, entry: self.begin(file, Part::Rest) };
            entries.push(write(self.begin(file, Part::Head), &head.as_slice().into()).await);
        }

        while self.feed(&mut incoming, loader).await?.is_some() {}
        loader.end().map_err(|error| match error {
            Error::BadFile(..) if is_weights(file) => Error::Network(t!("The download is broken. {error}", error)),
            other => other,
        })?;

        entries.push(incoming.entry);
        for entry in entries {
            self.all_stored &= match entry {
                Some(entry) => entry.commit().await,
                None => false,
            };
        }
        if let Some(folder) = &mut self.folder {
            folder.add(file, last_modified, etag);
        }
        Ok(())
    }

    /// Asks for only the tensors in use, if that spares much. Any answer but exactly that range means going on without it.
    async fn request_rest(
        &self,
        revision: &Revision,
        whole: &Incoming<'_>,
        loader: &Loader,
    ) -> Option<(u64, Body<'a>)> {
        let needed = loader.needed_range()?;
        let start = needed.start.max(whole.body.loaded);
        let length = needed.end.saturating_sub(start);
        let spared = whole.body.total?.saturating_sub(whole.body.loaded + length);
        if length == 0 || spared <= WORTH_SKIPPING {
            return None;
        }
        let rest = self.client.get(&revision.address, whole.file, Some(start..needed.end)).await.ok()?;
        revision.check_same(&rest).ok()?;
        let is_exact = rest.status() == 206 && rest.total == Some(length);
        is_exact.then_some((start, rest))
    }

    fn begin(&self, file: &str, part: Part) -> Option<Entry> {
        self.folder.as_ref().filter(|_| self.all_stored)?.begin(file, part)
    }

    /// Moves one chunk into the loader and the cache, and returns it. `None` at the end.
    async fn feed(&self, incoming: &mut Incoming<'_>, loader: &mut Loader) -> Result<Option<Uint8Array>> {
        let Some(chunk) = incoming.body.read().await? else { return Ok(None) };
        local::in_chunks(&chunk, &mut |bytes| loader.push(bytes))?;
        incoming.entry = write(incoming.entry.take(), &chunk).await;
        let Body { loaded, total, .. } = incoming.body;
        (self.client.on_progress)(Progress { file: incoming.file.to_owned(), loaded, total, wait: None });
        Ok(Some(chunk))
    }
}

/// The entry with one more chunk, unless the cache has given it up.
async fn write(entry: Option<Entry>, chunk: &Uint8Array) -> Option<Entry> {
    entry?.write(chunk).await
}
