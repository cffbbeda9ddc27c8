//! Opens a checkpoint of the Hugging Face Hub: from the browser's cache if that is up to date, and else from the host.

mod body;
mod request;
mod retry;
mod revision;
mod transfer;

use web_sys::AbortSignal;

use super::cache::{self, Folder};
use crate::Model;
use crate::checkpoint::Loader;
use crate::config::Options;
use crate::error::{Error, Result};
use crate::language::t;
use crate::limits;
use crate::worker::{Fetched, FetchedFrom, HubAddress};
use request::Client;
use revision::Revision;
use transfer::Transfer;

/// With a copy at hand, a silent host is not worth a long wait.
const CHECK_SECONDS: u32 = 4;

#[derive(serde::Serialize, tsify::Tsify)]
pub struct Progress {
    pub file: String,
    /// Bytes of this file so far.
    pub loaded: u64,
    /// Absent if the host does not say.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub total: Option<u64>,
    /// After a failure, the seconds until the next try.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub wait: Option<u32>,
}

pub struct Download<'a> {
    pub address: &'a HubAddress,
    pub signal: Option<AbortSignal>,
    pub on_progress: &'a dyn Fn(Progress),
    /// If not, only a cached copy opens, even an outdated one.
    pub may_download: bool,
}

impl Download<'_> {
    pub async fn run(&self, options: Options) -> Result<(Model, Fetched)> {
        if let Some(folder) = Folder::find(self.address).await {
            match self.open_cached(folder, options.clone()).await {
                Ok(Some(opened)) => return Ok(opened),
                Ok(None) => {}
                Err(Error::BadFile(..)) => cache::remove(self.address).await,
                // A damaged config.json can look like a model that is not supported. The host's copy will tell.
                Err(Error::Unsupported(..)) if self.may_download => {}
                Err(error) => return Err(error),
            }
        }
        if !self.may_download {
            let model = self.address.label();
            return Err(Error::Network(t!("This browser has no whole copy of {model}. Download it again.", model)));
        }
        let earlier = Folder::find(self.address).await;
        let has_earlier = earlier.is_some();
        match self.download(options.clone(), earlier).await {
            // A file that was taken over from the earlier copy may be the damaged one.
            Err(Error::BadFile(..)) if has_earlier => self.download(options, None).await,
            outcome => outcome,
        }
    }

    fn client(&self) -> Client<'_> {
        let (signal, on_progress) = (self.signal.clone(), self.on_progress);
        Client { signal, seconds: limits::STALL_SECONDS, retries: retry::RETRIES, knows_host: true, on_progress }
    }

    fn transfer<'a>(&'a self, revision: Option<&'a Revision>, folder: Option<Folder>) -> Transfer<'a> {
        Transfer { client: self.client(), revision, folder, earlier: None, all_stored: true }
    }

    /// `None` if the copy is outdated, and should be replaced.
    async fn open_cached(&self, folder: Folder, options: Options) -> Result<Option<(Model, Fetched)>> {
        let (source, revision) = match self.current_revision_if_same(&folder).await {
            Ok(Some(revision)) => (FetchedFrom::Cache, Some(revision)),
            Ok(None) if self.may_download => return Ok(None),
            Ok(None) => (FetchedFrom::CacheOutdated, None),
            Err(Error::Cancelled) => return Err(Error::Cancelled),
            Err(_) => (FetchedFrom::CacheUnchecked, None),
        };
        let mut transfer = self.transfer(revision.as_ref(), Some(folder));
        match transfer.read_cached(Loader::new(options.clone())).await {
            Err(Error::BadFile(..)) => {}
            whole => return Ok(Some((whole?, Fetched { kept: true, source }))),
        }
        // Earlier releases kept only the bytes of the encoder's layers, where that spared much.
        let model = transfer.read_cached(Loader::new(options).layers_only()).await?;
        if self.may_download && source == FetchedFrom::Cache {
            return Ok(None);
        }
        Ok(Some((model, Fetched { kept: true, source: FetchedFrom::CacheOutdated })))
    }

    async fn current_revision_if_same(&self, folder: &Folder) -> Result<Option<Revision>> {
        let client = Client { seconds: CHECK_SECONDS, retries: 0, ..self.client() };
        let revision = Revision::current(&client, self.address).await?;
        let is_same = revision.matches(&client, folder).await?;
        Ok(is_same.then_some(revision))
    }

    /// Takes the weights from the `earlier` copy, if they have not changed.
    async fn download(&self, options: Options, earlier: Option<Folder>) -> Result<(Model, Fetched)> {
        let revision = Revision::current(&Client { knows_host: false, ..self.client() }, self.address).await?;
        let folder = Folder::create(self.address, revision.commit.clone()).await;
        let has_outdated_copy = earlier.is_some();
        let mut transfer = Transfer { earlier, ..self.transfer(Some(&revision), folder) };
        let loaded = transfer.read_remote(options).await;

        let mut kept = false;
        if let Some(folder) = transfer.folder {
            kept = loaded.is_ok() && transfer.all_stored && folder.publish().await;
            if !kept {
                folder.discard().await;
            }
            // The outdated copy is never opened while the host answers, and it may be what leaves no room.
            if loaded.is_ok() && !kept && has_outdated_copy {
                cache::remove(self.address).await;
            }
        }
        Ok((loaded?, Fetched { kept, source: FetchedFrom::Host }))
    }
}
