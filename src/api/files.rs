//! Models and attention, from files and to them.

use super::Model;
use crate::checkpoint::{self, Checkpoint};
use crate::config::Options;
use crate::error::Result;
use crate::formats::File;
use crate::import::{self, ImportOptions};
use crate::trace::Trace;

impl From<Checkpoint> for Model {
    fn from(checkpoint: Checkpoint) -> Self {
        Self { encoder: checkpoint.encoder, tokenizer: checkpoint.tokenizer }
    }
}

impl Model {
    /// Opens a Hugging Face checkpoint, a model that was [saved](Self::save) here, or your own encoder's weights.
    ///
    /// The options give what the files cannot say, such as `heads`, and may change anything but the weights' shapes.
    pub fn load(files: &[File], options: &Options) -> Result<Self> {
        checkpoint::load(files, options, None).map(Self::from)
    }

    /// The files that [`load`](Self::load) makes the same model from.
    pub fn save(&self) -> Result<Vec<File>> {
        checkpoint::save(&self.encoder, &self.tokenizer)
    }
}

/// A trace of attention that was computed elsewhere: one file, or one for each layer.
pub fn import_attention(files: &[File], options: &ImportOptions) -> Result<Trace> {
    Ok(import::read(files, options)?.trace)
}
