//! Downloads a checkpoint from the Hugging Face Hub, straight into the model's weights and the cache.

use js_sys::Uint8Array;
use wasm_bindgen::prelude::*;
use wasm_bindgen_futures::JsFuture;
use web_sys::{AbortSignal, Headers, ReadableStreamDefaultReader, ReferrerPolicy, RequestCache, RequestInit, Response};

use super::cache::{Cache, Entry};
use super::host::{self, field, reason};
use crate::Model;
use crate::checkpoint::Loader;
use crate::config::Options;
use crate::error::{Error, Result, fail};
use crate::worker::HubAddress;

/// A second request is worth it if it spares this many bytes.
const WORTH_SKIPPING: u64 = 20_000_000;

#[derive(serde::Serialize, tsify::Tsify)]
pub struct Progress {
    pub file: String,
    /// Bytes of this file so far.
    pub loaded: u64,
    /// Absent if the host does not say.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub total: Option<u64>,
}

pub struct Download<'a> {
    pub address: &'a HubAddress,
    pub signal: Option<AbortSignal>,
    pub on_progress: &'a dyn Fn(Progress),
}

/// A response being read. Dropping it closes the connection.
struct Body {
    reader: Option<ReadableStreamDefaultReader>,
    loaded: u64,
    total: Option<u64>,
    /// Where a copy is going.
    entry: Option<Entry>,
}

impl Body {
    fn new(response: &Response, entry: Option<Entry>) -> Self {
        let total = response.headers().get("content-length").ok().flatten().and_then(|length| length.parse().ok());
        Self { reader: response.body().map(|body| body.get_reader().unchecked_into()), loaded: 0, total, entry }
    }
}

impl Drop for Body {
    fn drop(&mut self) {
        if let Some(cancelled) = self.reader.as_ref().map(ReadableStreamDefaultReader::cancel) {
            wasm_bindgen_futures::spawn_local(async { drop(JsFuture::from(cancelled).await) });
        }
    }
}

impl Download<'_> {
    pub async fn run(&self, options: Options) -> Result<Model> {
        let (cache, mut loader, mut absent) = (Cache::open().await, Loader::new(options), Vec::new());
        while let Some(file) = loader.wanted() {
            if file.starts_with("tokenizer") {
                super::tokenizer::fetch().await;
            }
            let found = match self.read_cached(&file, &mut loader, &cache).await {
                Ok(Some(found)) => found,
                Ok(None) => self.read_remote(&file, &mut loader, &cache).await?,
                Err(error) => {
                    if matches!(error, Error::BadFile(_) | Error::Network(_)) {
                        cache.remove(&self.address.url("")).await;
                    }
                    return Err(error);
                }
            };
            if !found {
                let not_found = |error| {
                    Error::Network(format!(
                        "{} has no {file} for {} (404). {error}",
                        self.address.host(),
                        self.address.repository
                    ))
                };
                loader.absent().map_err(not_found)?;
                absent.push(file);
            }
        }
        let model = loader.finish()?.into();
        // Remembering what is not there lets the model load offline.
        for file in absent {
            cache.put_absent(&self.address.url(&file)).await;
        }
        Ok(model)
    }

    /// Whether the file exists, if the cache knows.
    async fn read_cached(&self, file: &str, loader: &mut Loader, cache: &Cache) -> Result<Option<bool>> {
        let url = self.address.url(file);
        let parts = match (
            cache.get(&url).await,
            cache.get(&format!("{url}?head")).await,
            cache.get(&format!("{url}?rest")).await,
        ) {
            (Some(whole), ..) if !whole.ok() => return Ok(Some(false)),
            (Some(whole), ..) => vec![whole],
            (None, Some(head), Some(rest)) => vec![head, rest],
            _ => return Ok(None),
        };
        let mut head_length = None;
        for part in parts {
            if let Some((range, head_length)) = loader.needed_range().zip(head_length) {
                loader.skip_to(range.start.max(head_length));
            }
            let mut body = Body::new(&part, None);
            while self.feed(file, &mut body, loader).await?.is_some() {}
            head_length = Some(body.loaded);
        }
        loader.end().map(|()| Some(true))
    }

    /// Returns whether the file exists.
    async fn read_remote(&self, file: &str, loader: &mut Loader, cache: &Cache) -> Result<bool> {
        let url = self.address.url(file);
        let response = self.request(&url, None).await?;
        let (host, model) = (self.address.host(), &self.address.repository);
        match response.status() {
            200 => {}
            404 => return Ok(false),
            status @ (401 | 403) => fail!(
                Network,
                "{host} refused {model} ({status}): the model does not exist, or it is private or gated. Check the name, or download its files and open them here."
            ),
            429 => fail!(Network, "{host} says there were too many requests (429). Wait a minute and try again."),
            status => fail!(Network, "{host} answered {status} for {file}. Try again later."),
        }
        let mut body = Body::new(&response, cache.begin(&url));
        // The start of a safetensors file says which part of it is needed.
        let (mut head, mut head_entry) = (Vec::new(), None);
        while file.ends_with(".safetensors") && loader.needed_range().is_none() {
            let Some(chunk) = self.feed(file, &mut body, loader).await? else { break };
            head.extend(chunk);
        }
        if let Some((start, rest)) = self.request_rest(&url, &body, loader).await {
            loader.skip_to(start);
            body = Body::new(&rest, cache.begin(&format!("{url}?rest")));
            if let Some(entry) = cache.begin(&format!("{url}?head")) {
                head_entry = entry.write(&head.as_slice().into()).await;
            }
        }
        while self.feed(file, &mut body, loader).await?.is_some() {}
        loader.end().map_err(|error| match error {
            Error::BadFile(cause) if !file.ends_with(".json") => {
                Error::Network(format!("The download is broken. {cause}"))
            }
            other => other,
        })?;
        for entry in head_entry.into_iter().chain(body.entry.take()) {
            entry.commit().await;
        }
        Ok(true)
    }

    /// Asks for only the tensors in use, if that spares much. Any answer but exactly that range means going on without it.
    async fn request_rest(&self, url: &str, body: &Body, loader: &Loader) -> Option<(u64, Response)> {
        let needed = loader.needed_range()?;
        let (start, total) = (needed.start.max(body.loaded), body.total?);
        let length = needed
            .end
            .checked_sub(start)
            .filter(|&length| length > 0 && length + body.loaded + WORTH_SKIPPING < total)?;
        let response = self.request(url, Some(format!("bytes={start}-{}", needed.end - 1))).await.ok()?;
        let exact =
            response.status() == 206 && response.headers().get("content-length").ok()? == Some(length.to_string());
        if !exact {
            drop(Body::new(&response, None));
        }
        exact.then_some((start, response))
    }

    async fn request(&self, url: &str, range: Option<String>) -> Result<Response> {
        let options = RequestInit::new();
        options.set_referrer_policy(ReferrerPolicy::NoReferrer);
        // We keep our own copy, and a second one would double the disk space.
        options.set_cache(RequestCache::NoStore);
        options.set_signal(self.signal.as_ref());
        if let (Some(range), Ok(headers)) = (range, Headers::new()) {
            let _ = headers.set("range", &range);
            options.set_headers(&headers);
        }
        let response = JsFuture::from(host::fetch(url, &options)).await;
        response.map(JsCast::unchecked_into).map_err(|thrown| {
            self.failure(format!(
                "{} could not be reached ({}). Check the connection and the Hub endpoint.",
                self.address.host(),
                reason(&thrown)
            ))
        })
    }

    /// Moves one chunk into the loader and the cache, and returns it. `None` at the end.
    async fn feed(&self, file: &str, body: &mut Body, loader: &mut Loader) -> Result<Option<Vec<u8>>> {
        let Some(reader) = &body.reader else { return Ok(None) };
        let result = JsFuture::from(reader.read()).await.map_err(|thrown| {
            let loaded = crate::limits::readable(body.loaded);
            self.failure(format!("The download of {file} broke off after {loaded} ({}). Try again.", reason(&thrown)))
        })?;
        if self.is_cancelled() {
            return Err(Error::Cancelled);
        }
        let Ok(chunk) = field(&result, "value").dyn_into::<Uint8Array>() else { return Ok(None) };
        let bytes = chunk.to_vec();
        loader.push(&bytes)?;
        if let Some(entry) = body.entry.take() {
            body.entry = entry.write(&chunk).await;
        }
        body.loaded += bytes.len() as u64;
        // The length of a compressed response is not the length of the file.
        body.total = body.total.filter(|&total| total >= body.loaded);
        (self.on_progress)(Progress { file: file.to_owned(), loaded: body.loaded, total: body.total });
        Ok(Some(bytes))
    }

    fn is_cancelled(&self) -> bool {
        self.signal.as_ref().is_some_and(AbortSignal::aborted)
    }

    fn failure(&self, message: String) -> Error {
        if self.is_cancelled() { Error::Cancelled } else { Error::Network(message) }
    }
}
