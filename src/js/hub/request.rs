//! One request for a file, which can be cancelled and never waits for ever.

use std::ops::Range;

use js_sys::{Function, Promise, Uint8Array};
use wasm_bindgen::prelude::*;
use web_sys::{
    AbortController, AbortSignal, Headers, ReadableStreamDefaultReader, ReferrerPolicy, RequestCache, RequestInit,
    Response,
};

use crate::error::{Error, Result, fail};
use crate::js::host::{self, field, reason};
use crate::limits;
use crate::worker::HubAddress;

/// When to stop waiting.
#[derive(Clone)]
pub struct Client {
    pub signal: Option<AbortSignal>,
    /// How long the host may be silent.
    pub seconds: u32,
}

/// A response being read, from the host or the cache. Dropping it closes the connection.
pub struct Body {
    response: Response,
    reader: Option<ReadableStreamDefaultReader>,
    client: Client,
    file: String,
    /// The bytes that were read so far.
    pub loaded: u64,
    pub total: Option<u64>,
    /// Absent for a response from the cache.
    connection: Option<Connection>,
}

/// Aborts one request when the caller's signal says so, or when it is dropped.
struct Connection {
    controller: AbortController,
    signal: Option<AbortSignal>,
    listener: Function,
}

impl Connection {
    fn new(signal: Option<AbortSignal>) -> Result<Self> {
        let controller = AbortController::new().map_err(|thrown| Error::Network(reason(&thrown)))?;
        let abort: Function = field(&controller, "abort").unchecked_into();
        let listener: Function = abort.bind0(&controller).unchecked_into();
        if let Some(signal) = &signal {
            let _ = signal.add_event_listener_with_callback("abort", &listener);
        }
        Ok(Self { controller, signal, listener })
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        if let Some(signal) = &self.signal {
            let _ = signal.remove_event_listener_with_callback("abort", &self.listener);
        }
        self.controller.abort();
    }
}

impl Client {
    pub fn check_cancelled(&self) -> Result<()> {
        if self.signal.as_ref().is_some_and(AbortSignal::aborted) { Err(Error::Cancelled) } else { Ok(()) }
    }

    /// Asks for a file, or for a range of its bytes. Any status counts as an answer.
    pub async fn get(&self, address: &HubAddress, file: &str, range: Option<Range<u64>>) -> Result<Body> {
        self.check_cancelled()?;
        let connection = Connection::new(self.signal.clone())?;
        let options = RequestInit::new();
        options.set_referrer_policy(ReferrerPolicy::NoReferrer);
        // We keep our own copy, and a second one would double the disk space.
        options.set_cache(RequestCache::NoStore);
        options.set_signal(Some(&connection.controller.signal()));
        if let (Some(range), Ok(headers)) = (range, Headers::new()) {
            let _ = headers.set("range", &format!("bytes={}-{}", range.start, range.end - 1));
            options.set_headers(&headers);
        }
        match self.wait(host::fetch(&address.url(file), &options)).await? {
            Ok(response) => {
                let mut body = Body::new(response.unchecked_into(), file, self);
                body.connection = Some(connection);
                Ok(body)
            }
            Err(cause) => {
                let host = address.host();
                fail!(Network, "{host} could not be reached ({cause}). Check the connection and the Hub endpoint.")
            }
        }
    }

    /// What a promise resolves to, or why it did not. Only cancelling is an error here.
    async fn wait(&self, promise: Promise) -> Result<std::result::Result<JsValue, String>> {
        let outcome = host::within(self.seconds, &promise).await;
        self.check_cancelled()?;
        Ok(match outcome {
            Some(outcome) => outcome.map_err(|thrown| reason(&thrown)),
            None => Err(format!("nothing arrived for {} seconds", self.seconds)),
        })
    }
}

impl Body {
    pub fn new(response: Response, file: &str, client: &Client) -> Self {
        let reader = response.body().map(|body| body.get_reader().unchecked_into());
        let (client, file) = (client.clone(), file.to_owned());
        let mut body = Self { response, reader, client, file, loaded: 0, total: None, connection: None };
        body.total = body.header("content-length").and_then(|length| length.parse().ok());
        body
    }

    pub fn status(&self) -> u16 {
        self.response.status()
    }

    pub fn header(&self, name: &str) -> Option<String> {
        self.response.headers().get(name).ok().flatten()
    }

    /// The commit that the file is from, if the host says.
    pub fn commit(&self) -> Option<String> {
        let commit = self.header("x-repo-commit")?;
        let is_hash = commit.len() >= 7 && commit.chars().all(|char| char.is_ascii_hexdigit());
        is_hash.then_some(commit)
    }

    /// The next bytes, or `None` at the end.
    pub async fn read(&mut self) -> Result<Option<Uint8Array>> {
        let Some(reader) = &self.reader else { return Ok(None) };
        let result = self.client.wait(reader.read()).await?.map_err(|cause| self.broken(&cause))?;
        if field(&result, "done").is_truthy() {
            return Ok(None);
        }
        // Not checked with instanceof, which fails if fetch is from another realm, as under Jest.
        let chunk: Uint8Array = field(&result, "value").unchecked_into();
        self.loaded += u64::from(chunk.length());
        // The length of a compressed response is not the length of the file.
        self.total = self.total.filter(|&total| total >= self.loaded);
        Ok(Some(chunk))
    }

    fn broken(&self, cause: &str) -> Error {
        let file = &self.file;
        if self.connection.is_none() {
            return Error::BadFile(format!("The cached copy of {file} cannot be read ({cause})."));
        }
        let loaded = limits::readable(self.loaded);
        Error::Network(format!("The download of {file} broke off after {loaded} ({cause}). Try again."))
    }
}

impl Drop for Body {
    fn drop(&mut self) {
        if let Some(reader) = &self.reader {
            host::ignore(reader.cancel());
        }
    }
}
