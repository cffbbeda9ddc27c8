//! What the engine asks of a pretrained tokenizer. The tokenizer's own WebAssembly module compiles this file too.

use std::ops::Range;

use serde::{Deserialize, Serialize};

/// A pretrained tokenizer, which splits words into the pieces of its vocabulary.
pub trait Splitter: Send + Sync {
    /// Splits one sentence or two into at most `most` pieces, with the special ones that the model expects.
    fn split(&self, first: &str, second: Option<&str>, most: usize) -> Result<Split, String>;

    fn id_of(&self, piece: &str) -> Option<u32>;

    /// The piece as the vocabulary spells it.
    fn piece_of(&self, id: u32) -> Option<String>;
}

#[derive(Serialize, Deserialize)]
pub struct Split {
    pub pieces: Vec<Piece>,
    /// The length before it was cut, if it was.
    pub cut_from: Option<usize>,
}

#[derive(Serialize, Deserialize)]
pub struct Piece {
    pub id: u32,
    pub origin: Origin,
    /// Whether it stands for something that the vocabulary lacks.
    pub unknown: bool,
}

#[derive(Serialize, Deserialize)]
pub enum Origin {
    /// The tokenizer added it, and this is its name.
    Added(String),
    /// It stands for these bytes of sentence 0 or 1.
    Typed { sentence: usize, bytes: Range<usize>, continues_word: bool },
}
