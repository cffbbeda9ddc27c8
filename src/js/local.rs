//! Files that the caller has already: bytes, text, or what was dropped on the page.

use js_sys::{ArrayBuffer, Object, Uint8Array};
use wasm_bindgen::prelude::*;
use wasm_bindgen_futures::JsFuture;
use web_sys::Blob;

use super::host::{field, reason};
use crate::checkpoint::{self, Loader};
use crate::config::Options;
use crate::error::{Error, Result, ensure, fail};
use crate::formats::{self, File};
use crate::{Model, limits};

/// How much of a checkpoint is in wasm memory at once.
const CHUNK: u64 = 4 << 20;

enum Content {
    Bytes(Uint8Array),
    Blob(Blob),
}

pub struct Local {
    pub name: String,
    content: Content,
}

impl Local {
    /// Reads `{ name: content }`.
    pub fn all(files: &JsValue) -> Result<Vec<Self>> {
        let named = Object::try_from(files).filter(|_| !ArrayBuffer::is_view(files));
        let names: Vec<String> =
            named.map(Object::keys).unwrap_or_default().iter().filter_map(|name| name.as_string()).collect();
        ensure!(
            !names.is_empty(),
            BadFile,
            "There are no files. Pass them by name, as in {{ \"attention.npy\": bytes }}."
        );
        names.into_iter().map(|name| Self::new(&field(files, &name), name)).collect()
    }

    fn new(value: &JsValue, name: String) -> Result<Self> {
        let content = if let Some(text) = value.as_string() {
            Content::Bytes(text.as_bytes().into())
        } else if ArrayBuffer::is_view(value) {
            let number = |name| field(value, name).as_f64().unwrap_or(0.0) as u32;
            Content::Bytes(Uint8Array::new_with_byte_offset_and_length(
                &field(value, "buffer"),
                number("byteOffset"),
                number("byteLength"),
            ))
        } else if value.is_instance_of::<ArrayBuffer>() {
            Content::Bytes(Uint8Array::new(value))
        } else if let Some(blob) = value.dyn_ref::<Blob>() {
            Content::Blob(blob.clone())
        } else {
            fail!(BadFile, "{name}: expected its bytes, as a Uint8Array, an ArrayBuffer or a Blob.")
        };
        Ok(Self { name, content })
    }

    fn size(&self) -> u64 {
        match &self.content {
            Content::Bytes(bytes) => bytes.length().into(),
            Content::Blob(blob) => blob.size() as u64,
        }
    }

    /// Hands the file to `take`, a chunk at a time.
    async fn stream(&self, take: &mut dyn FnMut(&[u8]) -> Result<()>) -> Result<()> {
        let unreadable = |thrown| Error::BadFile(format!("{}: it could not be read ({}).", self.name, reason(&thrown)));
        for start in (0..self.size()).step_by(CHUNK as usize) {
            let end = self.size().min(start + CHUNK);
            let chunk = match &self.content {
                Content::Bytes(bytes) => bytes.subarray(start as u32, end as u32),
                Content::Blob(blob) => {
                    let slice = blob.slice_with_f64_and_f64(start as f64, end as f64).map_err(unreadable)?;
                    Uint8Array::new(&JsFuture::from(slice.array_buffer()).await.map_err(unreadable)?)
                }
            };
            take(&chunk.to_vec())?;
        }
        Ok(())
    }
}

/// Copies files into wasm memory.
pub async fn read_whole(locals: &[Local]) -> Result<Vec<File>> {
    let mut files = Vec::new();
    let mut total = 0;
    for local in locals {
        total += local.size();
        limits::reserve("Reading it", total, limits::FILE_BYTES).map_err(|error| error.in_file(&local.name))?;
        let mut bytes = Vec::with_capacity(local.size() as usize);
        local
            .stream(&mut |chunk| {
                bytes.extend_from_slice(chunk);
                Ok(())
            })
            .await?;
        files.push(File { name: local.name.clone(), bytes });
    }
    if files.iter().any(may_hold_tokenizer) {
        super::tokenizer::fetch().await;
    }
    Ok(files)
}

/// A checkpoint has its tokenizer in a file of its own, and a saved model in its metadata.
fn may_hold_tokenizer(file: &File) -> bool {
    let name = file.name.to_lowercase();
    name.contains("tokenizer") || name.contains("vocab") || checkpoint::is_saved_with_tokenizer(file)
}

/// Streams in a checkpoint that has a config.json. Other files are for `read_whole`.
pub async fn stream_checkpoint(locals: &[Local], options: &Options) -> Result<Option<Model>> {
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
                if wanted.starts_with("tokenizer") || wanted.starts_with("vocab") {
                    super::tokenizer::fetch().await;
                }
                locals[index].stream(&mut |chunk| loader.push(chunk)).await?;
                loader.end()?;
            }
            None => loader.absent()?,
        }
    }
    Ok(Some(loader.finish()?.into()))
}
