//! Downloaded models in the browser's cache. Nothing here can fail a load: without a cache, or with a full one,
//! a model is simply fetched again next time.

use std::collections::BTreeMap;

use js_sys::{Array, Promise, Uint8Array};
use wasm_bindgen::prelude::*;
use wasm_bindgen_futures::JsFuture;
use web_sys::{CacheStorage, Request, Response, ResponseInit, TransformStream, WritableStreamDefaultWriter};

use super::host::field;

/// The version of the layout: an entry for each file, under its address. A file that the model lacks has an empty
/// 404. One of which only a range was fetched has two entries, under its address with `?head` and `?rest`.
const NAME: &str = "attnscope-models-v1";

async fn settle(promise: Promise) -> Option<JsValue> {
    JsFuture::from(promise).await.ok()
}

#[derive(Clone)]
pub struct Cache(Option<web_sys::Cache>);

/// An entry that is being written. It appears only if it is committed.
pub struct Entry {
    writer: WritableStreamDefaultWriter,
    stored: Promise,
}

impl Cache {
    pub async fn open() -> Self {
        let storage = field(&js_sys::global(), "caches");
        let opened = if storage.is_undefined() {
            None
        } else {
            settle(storage.unchecked_into::<CacheStorage>().open(NAME)).await
        };
        Self(opened.map(JsCast::unchecked_into))
    }

    pub async fn get(&self, url: &str) -> Option<Response> {
        settle(self.0.as_ref()?.match_with_str(url)).await?.dyn_into().ok()
    }

    pub fn begin(&self, url: &str) -> Option<Entry> {
        let (cache, pipe) = (self.0.as_ref()?, TransformStream::new().ok()?);
        let stored = cache.put_with_str(url, &Response::new_with_opt_readable_stream(Some(&pipe.readable())).ok()?);
        // Awaited at once, so that an entry that is given up does not count as an unhandled rejection.
        let stored = wasm_bindgen_futures::future_to_promise(async { Ok(settle(stored).await.into()) });
        Some(Entry { writer: pipe.writable().get_writer().ok()?, stored })
    }

    pub async fn put_absent(&self, url: &str) -> Option<()> {
        let status = ResponseInit::new();
        status.set_status(404);
        settle(self.0.as_ref()?.put_with_str(url, &Response::new_with_opt_str_and_init(None, &status).ok()?))
            .await
            .map(drop)
    }

    async fn urls(&self) -> Vec<String> {
        let keys = if let Some(cache) = &self.0 { settle(cache.keys()).await } else { None };
        keys.map_or(Vec::new(), |keys| {
            Array::from(&keys).iter().map(|key| key.unchecked_into::<Request>().url()).collect()
        })
    }

    /// Removes every entry whose address starts with `prefix`.
    pub async fn remove(&self, prefix: &str) {
        for url in self.urls().await.iter().filter(|url| url.starts_with(prefix)) {
            if let Some(cache) = &self.0 {
                settle(cache.delete_with_str(url)).await;
            }
        }
    }

    /// What each model's addresses start with, and its size. A model whose weights never arrived is left out.
    pub async fn models(&self) -> Vec<(String, u64)> {
        let mut models = BTreeMap::<String, (u64, bool)>::new();
        for url in self.urls().await {
            let (Some(response), Some((folder, file))) = (self.get(&url).await, url.rsplit_once('/')) else { continue };
            let blob = if let Ok(blob) = response.blob() { settle(blob).await } else { None };
            let model = models.entry(format!("{folder}/")).or_default();
            model.0 += blob.and_then(|blob| field(&blob, "size").as_f64()).unwrap_or(0.0) as u64;
            model.1 |= response.ok() && !file.ends_with(".json") && !file.ends_with(".txt");
        }
        models.into_iter().filter(|model| model.1.1).map(|(address, (size, _))| (address, size)).collect()
    }
}

impl Entry {
    /// Waits until the cache has taken the chunk, so that the download cannot pile up in memory. `None` if it gave up.
    pub async fn write(self, chunk: &Uint8Array) -> Option<Self> {
        let taken = Promise::race(&Array::of2(&self.writer.write_with_chunk(chunk), &self.stored));
        settle(taken)
            .await
            .filter(|_| self.writer.desired_size().is_ok_and(|room| room.is_some_and(|room| room > 0.0)))?;
        Some(self)
    }

    pub async fn commit(self) {
        settle(self.writer.close()).await;
        settle(self.stored.clone()).await;
    }
}

impl Drop for Entry {
    /// Breaking the stream makes the cache discard what it has. After a commit, this does nothing.
    fn drop(&mut self) {
        let aborted = self.writer.abort();
        wasm_bindgen_futures::spawn_local(async { drop(settle(aborted).await) });
    }
}
