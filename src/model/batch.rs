//! A batch as the stems take it.

use crate::kernel::Matrix;
use crate::nn::Sequences;

/// Where text and media share a sequence, the media comes first.
#[derive(Debug, Clone)]
pub struct Batch {
    pub sequences: Sequences,
    /// Token ids, item after item. May be empty.
    pub ids: Vec<u32>,
    /// For each id, 0 in sentence A and 1 in sentence B.
    pub types: Vec<u32>,
    pub media: Option<Media>,
}

#[derive(Debug, Clone)]
pub enum Media {
    /// [items · tokens, d_model], for layer 0 as they are.
    Vectors(Matrix),
    /// [items · patches, 3 · patch²]
    Patches(Matrix),
    /// [frames, bands] of one item.
    Spectrogram(Matrix),
}

impl Batch {
    /// Sequences of ids alone.
    pub fn of_ids(ids: Vec<u32>, sequences: Sequences) -> Self {
        Self { sequences, types: vec![0; ids.len()], ids, media: None }
    }

    /// How many positions of each item are text.
    pub fn text_tokens(&self) -> usize {
        self.ids.len() / self.sequences.items()
    }

    /// How many are not.
    pub fn media_tokens(&self) -> usize {
        self.sequences.tokens - self.text_tokens()
    }
}
