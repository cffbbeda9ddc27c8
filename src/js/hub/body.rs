//! An answer that is being read. If the connection breaks, it asks for the rest.

use std::ops::Range;

use js_sys::Uint8Array;
use wasm_bindgen::JsCast;
use web_sys::{ReadableStreamDefaultReader, Response};

use super::request::{Client, Connection};
use super::retry;
use crate::error::{Error, Result, ensure};
use crate::js::host::{self, field};
use crate::language::t;
use crate::limits;
use crate::worker::HubAddress;

/// A response from the host or the cache. Dropping it closes the connection.
pub struct Body<'a> {
    response: Response,
    reader: Option<ReadableStreamDefaultReader>,
    client: Client<'a>,
    file: String,
    /// The bytes that were read so far.
    pub loaded: u64,
    pub total: Option<u64>,
    /// Absent for a response from the cache.
    source: Option<Source>,
    /// Bytes that are coming a second time, from a host that has no ranges.
    repeated: u64,
}

/// What was asked of the host.
pub struct Source {
    pub address: HubAddress,
    pub range: Option<Range<u64>>,
    pub connection: Connection,
}

impl<'a> Body<'a> {
    pub fn new(response: Response, file: &str, client: &Client<'a>, source: Option<Source>) -> Self {
        let reader = response.body().map(|body| body.get_reader().unchecked_into());
        let (client, file) = (client.clone(), file.to_owned());
        let mut body = Self { response, reader, client, file, loaded: 0, total: None, source, repeated: 0 };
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
        HubAddress::is_commit(&commit).then_some(commit)
    }

    /// What names the file's contents, if the host says. A proxy that compresses a file marks its tag as weak.
    pub fn etag(&self) -> Option<String> {
        self.header("etag").map(|etag| etag.trim_start_matches("W/").to_owned())
    }

    /// All that tells one version of a file from another.
    fn version(&self) -> [Option<String>; 3] {
        [self.commit(), self.etag(), self.header("last-modified")]
    }

    /// The next bytes, or `None` at the end.
    pub async fn read(&mut self) -> Result<Option<Uint8Array>> {
        let mut failures = 0;
        loop {
            let Some(reader) = &self.reader else { return Ok(None) };
            match self.client.wait(reader.read()).await? {
                Ok(result) if field(&result, "done").is_truthy() => return Ok(None),
                Ok(result) => {
                    // Not checked with instanceof, which fails if fetch is from another realm, as under Jest.
                    let chunk = self.new_part(&field(&result, "value").unchecked_into());
                    if chunk.length() > 0 {
                        return Ok(Some(chunk));
                    }
                }
                Err(cause) if failures < self.client.retries && self.source.is_some() => {
                    self.client.pause(&self.file, self.loaded, retry::backoff(failures)).await?;
                    failures += 1;
                    self.resume(&cause).await?;
                }
                Err(cause) => return Err(self.broken(&cause)),
            }
        }
    }

    fn new_part(&mut self, chunk: &Uint8Array) -> Uint8Array {
        let skipped = self.repeated.min(chunk.length().into());
        self.repeated -= skipped;
        let new = chunk.subarray(skipped as u32, chunk.length());
        self.loaded += u64::from(new.length());
        // The length of a compressed response is not the length of the file.
        self.total = self.total.filter(|&total| total >= self.loaded);
        new
    }

    /// Goes on from where it broke off, unless the rest might be of another version of the file.
    async fn resume(&mut self, cause: &str) -> Result<()> {
        let is_known = self.version().iter().any(Option::is_some);
        let is_safe = |source: &&mut Source| is_known || HubAddress::is_commit(&source.address.revision);
        let Some(source) = self.source.as_mut().filter(is_safe) else {
            return Err(self.broken(cause));
        };
        let asked = source.range.clone().filter(|_| self.response.status() == 206).unwrap_or(0..u64::MAX);
        let start = asked.start + self.loaded;
        let mut rest = self.client.get(&source.address, &self.file, Some(start..asked.end)).await?;
        if let Some(new) = rest.source.take() {
            source.connection = new.connection;
        }
        self.repeated = match rest.status() {
            206 if rest.header("content-range").is_none_or(|range| range.starts_with(&format!("bytes {start}-"))) => 0,
            200 if asked.end == u64::MAX => start,
            _ => return Err(self.broken(cause)),
        };
        let file = &self.file;
        ensure!(rest.version() == self.version(), Network, "{file} changed during the download. Try again.", file);
        std::mem::swap(&mut self.reader, &mut rest.reader);
        Ok(())
    }

    fn broken(&self, cause: &str) -> Error {
        let file = &self.file;
        if self.source.is_none() {
            return Error::BadFile(t!("The cached copy of {file} cannot be read ({cause}).", file, cause));
        }
        let loaded = limits::readable(self.loaded);
        Error::Network(t!("The download of {file} broke off after {loaded} ({cause}). Try again.", file, loaded, cause))
    }
}

impl Drop for Body<'_> {
    fn drop(&mut self) {
        if let Some(reader) = &self.reader {
            host::ignore(reader.cancel());
        }
    }
}
