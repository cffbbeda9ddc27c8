//! What users give a model, turned into what its stems take.

pub mod audio;
mod image;
pub mod pieces;
mod prepare;
mod resample;
mod target;
mod text;
pub mod token;

pub use image::{Image, patches, seen_shares};
pub use prepare::{Prepared, prepare};
pub use target::Target;
pub use text::{Tokenizer, words};

/// What to run through a model. Text may share it with a picture or a sound.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Input {
    /// One text for each item of the batch.
    pub(crate) text: Option<Vec<String>>,
    pub(crate) pair: Option<String>,
    pub(crate) pad_to: Option<usize>,
    /// Padding to add to text or ids, whatever their length and as far as the model has room.
    pub(crate) extra_padding: usize,
    /// One list for each item of the batch.
    pub(crate) ids: Option<Vec<Vec<u32>>>,
    pub(crate) vectors: Option<(Vec<f32>, [usize; 3])>,
    pub(crate) lengths: Option<Vec<usize>>,
    /// The token type of each of `ids`, where a file gives them.
    pub(crate) types: Option<Vec<Vec<u32>>>,
    pub(crate) image: Option<Image>,
    pub(crate) audio: Option<audio::Audio>,
    /// One for all items of the batch, or one for each.
    pub(crate) decoder_text: Option<Vec<String>>,
    /// One list for each item of the batch.
    pub(crate) decoder_ids: Option<Vec<Vec<u32>>>,
}

impl Input {
    /// A text, for the model's tokenizer.
    pub fn text(text: impl Into<String>) -> Self {
        Self::default().with_text(text)
    }

    /// Several texts as one batch. The shorter ones are padded, and a pair goes with each.
    pub fn texts(texts: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { text: Some(texts.into_iter().map(Into::into).collect()), ..Self::default() }
    }

    /// One sequence of token ids.
    pub fn ids(ids: impl Into<Vec<u32>>) -> Self {
        Self::batch(vec![ids.into()])
    }

    /// Several sequences of token ids. The shorter ones are padded.
    pub fn batch(ids: Vec<Vec<u32>>) -> Self {
        Self { ids: Some(ids), ..Self::default() }
    }

    /// Vectors of shape `[batch, tokens, d_model]`. They go straight into layer 0, with no positions.
    pub fn vectors(values: impl Into<Vec<f32>>, shape: [usize; 3]) -> Self {
        Self { vectors: Some((values.into(), shape)), ..Self::default() }
    }

    /// A picture of any size.
    pub fn image(image: Image) -> Self {
        Self { image: Some(image), ..Self::default() }
    }

    /// Up to 30 seconds of mono sound.
    pub fn audio(samples: impl Into<Vec<f32>>, sample_rate: usize) -> Self {
        Self { audio: Some(audio::Audio { samples: samples.into(), rate: sample_rate }), ..Self::default() }
    }

    /// Puts a text after the picture or the sound, in the same sequence.
    pub fn with_text(self, text: impl Into<String>) -> Self {
        Self { text: Some(vec![text.into()]), ..self }
    }

    /// Adds sentence B.
    pub fn with_pair(self, pair: impl Into<String>) -> Self {
        Self { pair: Some(pair.into()), ..self }
    }

    /// Gives a decoder this answer, after its start tokens, in place of the one that it would write.
    pub fn with_decoder_text(self, text: impl Into<String>) -> Self {
        Self { decoder_text: Some(vec![text.into()]), ..self }
    }

    /// Gives a decoder these ids as they are, start token included: one list for each item of the batch.
    pub fn with_decoder_ids(self, ids: Vec<Vec<u32>>) -> Self {
        Self { decoder_ids: Some(ids), ..self }
    }

    /// Pads text or ids to at least this many tokens.
    pub fn padded_to(self, tokens: usize) -> Self {
        Self { pad_to: Some(tokens), ..self }
    }

    /// Says how many tokens of each item are real. The rest are padding.
    pub fn with_lengths(self, lengths: impl Into<Vec<usize>>) -> Self {
        Self { lengths: Some(lengths.into()), ..self }
    }
}
