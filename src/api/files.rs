//! Models and attention, from files and to them.

use std::sync::Arc;

use super::Model;
use crate::checkpoint::{self, Checkpoint, Roles};
use crate::config::Options;
use crate::error::Result;
use crate::formats::File;
use crate::import::{self, ImportOptions};
use crate::trace::Trace;

/// What loading a user's own weights had to assume, and to leave out.
#[derive(Debug, Default)]
pub(super) struct LoadNotes {
    assumed: Vec<String>,
    unused: Vec<String>,
    pub unused_in_layers: Vec<String>,
}

impl From<Checkpoint> for Model {
    fn from(checkpoint: Checkpoint) -> Self {
        Self::loaded(checkpoint, &Options::default())
    }
}

impl Model {
    /// Opens a Hugging Face checkpoint, a model that was [saved](Self::save) here, or your own encoder's weights.
    ///
    /// The options give what the files cannot say, such as `heads`, and may change anything but the weights' shapes.
    pub fn load(files: &[File], options: &Options) -> Result<Self> {
        Self::load_with_roles(files, options, &Roles::new())
    }

    /// The same, with the roles of those of your own tensors whose names and shapes leave a choice.
    pub fn load_with_roles(files: &[File], options: &Options, roles: &Roles) -> Result<Self> {
        Ok(Self::loaded(checkpoint::load(files, options, Some(roles))?, options))
    }

    /// What the options have settled is no longer assumed.
    pub(super) fn loaded(checkpoint: Checkpoint, options: &Options) -> Self {
        let Checkpoint { encoder, tokenizer, mut assumed, unused, unused_in_layers } = checkpoint;
        let settled = serde_json::json!(options);
        assumed.retain(|field| settled.get(field).is_none());
        Self { encoder, tokenizer, notes: Arc::new(LoadNotes { assumed, unused, unused_in_layers }) }
    }

    /// What neither your weights nor the options said: config fields, and "qkv", "segments" or "roles".
    pub fn assumed(&self) -> &[String] {
        &self.notes.assumed
    }

    /// The tensors of your weights that play no part. If any lies inside a layer, every report warns of it.
    pub fn unused(&self) -> &[String] {
        &self.notes.unused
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
