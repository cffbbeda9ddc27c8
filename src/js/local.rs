//! Files that the caller has already: bytes, or what was dropped on the page.

use js_sys::{Object, Uint8Array};
use wasm_bindgen::prelude::*;
use wasm_bindgen_futures::JsFuture;
use web_sys::Blob;

use super::host::{field, reason};
use super::tokenizer;
use crate::checkpoint::{self, Loader};
use crate::config::Options;
use crate::error::{Error, Result, ensure, fail};
use crate::formats::{self, File};
use crate::language::t;
use crate::{Model, limits};

/// How much of a checkpoint is in wasm memory at once.
const CHUNK_BYTES: u32 = 4 << 20;

/// What receives a file, a chunk at a time.
type ChunkReceiver<'a> = &'a mut dyn FnMut(&[u8]) -> Result<()>;

enum Content {
    Bytes(Uint8Array),
    Blob(Blob),
}

pub struct LocalFile {
    pub name: String,
    size: u64,
    content: Content,
}

/// Copies bytes into wasm memory, never many at once.
pub fn in_chunks(bytes: &Uint8Array, take: ChunkReceiver) -> Result<()> {
    for start in (0..bytes.length()).step_by(CHUNK_BYTES as usize) {
        take(&bytes.subarray(start, start.saturating_add(CHUNK_BYTES)).to_vec())?;
    }
    Ok(())
}

impl LocalFile {
    /// Reads `{ name: content }`, where each content is a Uint8Array or a Blob.
    pub fn all(files: &JsValue) -> Result<Vec<Self>> {
        let names = Object::try_from(files).map(Object::keys).unwrap_or_default();
        ensure!(
            names.length() > 0,
            BadFile,
            "There are no files. Pass them by name, as in {{ \"attention.npy\": bytes }}."
        );
        names.iter().filter_map(|name| name.as_string()).map(|name| Self::new(field(files, &name), name)).collect()
    }

    fn new(value: JsValue, name: String) -> Result<Self> {
        if let Some(bytes) = value.dyn_ref::<Uint8Array>() {
            // Uint8Array::length would wrap at 4 GiB.
            let size = field(bytes, "length").as_f64().unwrap_or(0.0) as u64;
            ensure!(size <= u32::MAX.into(), TooLarge, "{name}: a file of over 4 GiB must be given as a Blob.", name);
            Ok(Self { name, size, content: Content::Bytes(bytes.clone()) })
        } else if let Some(blob) = value.dyn_ref::<Blob>() {
            Ok(Self { name, size: blob.size() as u64, content: Content::Blob(blob.clone()) })
        } else {
            fail!(BadFile, "{name}: expected its bytes, as a Uint8Array, an ArrayBuffer or a Blob.", name)
        }
    }

    /// Hands the file to `take`, a chunk at a time.
    async fn stream(&self, take: ChunkReceiver<'_>) -> Result<()> {
        match &self.content {
            Content::Bytes(bytes) => {
                let is_intact = u64::from(bytes.length()) == self.size;
                ensure!(
                    is_intact,
                    BadFile,
                    "{name}: its buffer was transferred or resized while it was read.",
                    name = self.name
                );
                in_chunks(bytes, take)
            }
            Content::Blob(blob) => self.stream_blob(blob, take).await,
        }
    }

    async fn stream_blob(&self, blob: &Blob, take: ChunkReceiver<'_>) -> Result<()> {
        let unreadable = |thrown| {
            Error::BadFile(t!("{name}: it could not be read ({thrown}).", name = self.name, thrown = reason(&thrown)))
        };
        for start in (0..self.size).step_by(CHUNK_BYTES as usize) {
            let end = self.size.min(start + u64::from(CHUNK_BYTES));
            let slice = blob.slice_with_f64_and_f64(start as f64, end as f64).map_err(unreadable)?;
            let buffer = JsFuture::from(slice.array_buffer()).await.map_err(unreadable)?;
            in_chunks(&Uint8Array::new(&buffer), take)?;
        }
        Ok(())
    }
}

/// Copies files into wasm memory.
pub async fn read_whole(locals: &[LocalFile]) -> Result<Vec<File>> {
    let mut files = Vec::new();
    let mut total = 0;
    for local in locals {
        total += local.size;
        let in_file = |error: Error| error.in_file(&local.name);
        limits::check_bytes(t("Reading it"), total, limits::FILE_BYTES).map_err(in_file)?;
        limits::reserve(t("Reading it"), local.size, limits::FILE_BYTES).map_err(in_file)?;
        let mut bytes = Vec::with_capacity(local.size as usize);
        let mut append = |chunk: &[u8]| {
            bytes.extend_from_slice(chunk);
            Ok(())
        };
        local.stream(&mut append).await?;
        files.push(File { name: local.name.clone(), bytes });
    }
    if files.iter().any(may_hold_tokenizer) {
        tokenizer::fetch().await;
    }
    Ok(files)
}

/// A checkpoint has its vocabulary in a file of its own, and a saved model in its metadata.
fn may_hold_tokenizer(file: &File) -> bool {
    let name = file.name.to_lowercase();
    name.contains("tokenizer") || name.contains("vocab") || checkpoint::is_saved_with_tokenizer(file)
}

/// Streams in a checkpoint that has a config.json. Other files are for `read_whole`.
pub async fn stream_checkpoint(locals: &[LocalFile], options: &Options) -> Result<Option<Model>> {
    let names: Vec<String> = locals.iter().map(|local| local.name.clone()).collect();
    let has_weights = names.iter().any(|name| ["safetensors", "bin"].contains(&&*formats::extension(name)));
    let Some(config) = checkpoint::locate("config.json", &names).filter(|_| has_weights) else { return Ok(None) };
    if !checkpoint::has_family_config(&read_whole(&locals[config..=config]).await?) {
        return Ok(None);
    }
    checkpoint::ensure_one_model(&names)?;
    let mut loader = Loader::new(options.clone());
    while let Some(wanted) = loader.wanted() {
        match checkpoint::locate(&wanted, &names) {
            Some(index) => {
                locals[index].stream(&mut |chunk| loader.push(chunk)).await?;
                loader.end()?;
            }
            None => loader.absent()?,
        }
    }
    finish(loader).await.map(Some)
}

/// Makes the model of a loader that has had all its files.
pub async fn finish(loader: Loader) -> Result<Model> {
    if loader.needs_tokenizer() {
        tokenizer::fetch().await;
    }
    loader.finish().map(Model::from)
}
