//! One of the browser's caches. Nothing here can fail a load: without a cache, or with a full one, a model is
//! simply fetched again next time.

use js_sys::{Array, Promise, Uint8Array};
use wasm_bindgen::prelude::*;
use web_sys::{Blob, CacheStorage, Request, Response, ResponseInit, TransformStream, WritableStreamDefaultWriter};

use crate::js::host::{field, ignore, settle};

#[derive(Clone)]
pub struct Store(web_sys::Cache);

/// An entry that is being written. It appears only if it is committed.
pub struct Entry {
    writer: WritableStreamDefaultWriter,
    /// Resolves to whether the cache took the entry, which it says early if it refuses.
    stored: Promise,
}

impl Store {
    /// `None` in Node, on a page without HTTPS, and where the user has forbidden storage.
    pub async fn open(name: &str) -> Option<Self> {
        let storage = field(&js_sys::global(), "caches");
        if !storage.is_object() {
            return None;
        }
        let cache = settle(storage.unchecked_into::<CacheStorage>().open(name)).await?;
        Some(Self(cache.unchecked_into()))
    }

    pub async fn get(&self, key: &str) -> Option<Response> {
        settle(self.0.match_with_str(key)).await?.dyn_into().ok()
    }

    /// An entry's body, which stays on disk.
    pub async fn blob(&self, key: &str) -> Option<Blob> {
        let response = self.get(key).await?;
        settle(response.blob().ok()?).await?.dyn_into().ok()
    }

    pub async fn text(&self, key: &str) -> Option<String> {
        let response = self.get(key).await?;
        settle(response.text().ok()?).await?.as_string()
    }

    /// Returns whether the cache took it.
    pub async fn put_text(&self, key: &str, text: &str, status: u16) -> bool {
        let options = ResponseInit::new();
        options.set_status(status);
        let Ok(response) = Response::new_with_opt_str_and_init(Some(text), &options) else { return false };
        settle(self.0.put_with_str(key, &response)).await.is_some()
    }

    pub fn begin(&self, key: &str) -> Option<Entry> {
        let pipe = TransformStream::new().ok()?;
        let response = Response::new_with_opt_readable_stream(Some(&pipe.readable())).ok()?;
        let putting = self.0.put_with_str(key, &response);
        let stored = wasm_bindgen_futures::future_to_promise(async { Ok(settle(putting).await.is_some().into()) });
        Some(Entry { writer: pipe.writable().get_writer().ok()?, stored })
    }

    pub async fn keys(&self) -> Vec<String> {
        let Some(requests) = settle(self.0.keys()).await else { return Vec::new() };
        Array::from(&requests).iter().map(|request| request.unchecked_into::<Request>().url()).collect()
    }

    pub async fn delete(&self, key: &str) {
        settle(self.0.delete_with_str(key)).await;
    }
}

impl Entry {
    /// Waits until the cache has taken the chunk, so that the download cannot pile up in memory. `None` if it gave up.
    pub async fn write(self, chunk: &Uint8Array) -> Option<Self> {
        let written = self.writer.write_with_chunk(chunk);
        let first = settle(Promise::race(&Array::of2(&written, &self.stored))).await?;
        let was_refused = first.as_bool().is_some();
        (!was_refused).then_some(self)
    }

    /// Returns whether the cache took it.
    pub async fn commit(self) -> bool {
        ignore(self.writer.close());
        settle(self.stored.clone()).await.is_some_and(|stored| stored.is_truthy())
    }
}

impl Drop for Entry {
    /// Breaking the stream makes the cache discard what it has. After a commit, this does nothing.
    fn drop(&mut self) {
        ignore(self.writer.abort());
    }
}
