//! Pretrained tokenizers.
//!
//! The library that runs them is about as large as the rest of the engine. So the page and the npm package leave it
//! out, and fetch it as a module of its own (`tokenizer/`) with the first model that needs it.

mod interface;
#[cfg(any(not(target_arch = "wasm32"), feature = "built-in-tokenizer"))]
mod library;

use std::sync::OnceLock;

#[cfg(feature = "js")]
pub use interface::Split;
pub use interface::{Origin, Splitter};

use crate::error::{Error, Result};
use crate::language::t;

/// Makes a splitter from the text of a `tokenizer.json`.
pub type Reader = fn(&str) -> Result<Box<dyn Splitter>>;

/// Set by a host that runs the library outside this crate.
pub static HOST_READER: OnceLock<Reader> = OnceLock::new();

/// A splitter, with the file that it was made from.
pub struct Pretrained {
    pub json: String,
    pub splitter: Box<dyn Splitter>,
}

impl Pretrained {
    pub fn read(json: &str) -> Result<Self> {
        let read = HOST_READER.get().copied().unwrap_or(read_here);
        Ok(Self { splitter: read(json)?, json: json.to_owned() })
    }
}

impl std::fmt::Debug for Pretrained {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(formatter, "a tokenizer.json of {} bytes", self.json.len())
    }
}

pub fn unreadable(cause: impl std::fmt::Display) -> Error {
    Error::BadFile(t!("this is not a tokenizer that can be read: {cause}", cause))
}

#[cfg(any(not(target_arch = "wasm32"), feature = "built-in-tokenizer"))]
fn read_here(json: &str) -> Result<Box<dyn Splitter>> {
    Ok(Box::new(library::Library::read(json).map_err(unreadable)?))
}

#[cfg(not(any(not(target_arch = "wasm32"), feature = "built-in-tokenizer")))]
fn read_here(_json: &str) -> Result<Box<dyn Splitter>> {
    Err(Error::Unsupported(t("reading a tokenizer needs the crate's feature built-in-tokenizer.").to_owned()))
}
