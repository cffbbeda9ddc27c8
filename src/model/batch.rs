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

#[derive(Debug, Clone, PartialEq)]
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

    /// Whether both hold the same real tokens, whatever padding follows them.
    pub fn is_same_input(&self, other: &Self) -> bool {
        let same_lengths = self.sequences.lengths == other.sequences.lengths;
        let same_media = match (&self.media, &other.media) {
            (Some(Media::Vectors(ours)), Some(Media::Vectors(theirs))) => {
                let mut rows = self.sequences.all_real().zip(other.sequences.all_real());
                rows.all(|(our_row, their_row)| ours.row(our_row) == theirs.row(their_row))
            }
            (ours, theirs) => ours == theirs,
        };
        same_lengths && same_media && self.real_ids().eq(other.real_ids())
    }

    /// Each real text token's id, and its sentence.
    fn real_ids(&self) -> impl Iterator<Item = (u32, u32)> {
        let width = self.text_tokens();
        let is_real = move |&index: &usize| self.media_tokens() + index % width < self.sequences.lengths[index / width];
        (0..self.ids.len()).filter(is_real).map(|index| (self.ids[index], self.types[index]))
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
