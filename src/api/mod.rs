//! The public face: a model, and what can be done with one.

mod answers;
mod check;
pub mod command;
pub mod explain;
mod files;
pub(crate) mod job;
mod training;

pub use explain::{Explanation, explain};
pub use files::import_attention;
pub use training::{Trained, train};

use std::sync::Arc;

use crate::config::{Config, Options};
use crate::diagnosis::catalogue;
use crate::error::Result;
use crate::input::{Input, Prepared, Target, Tokenizer, prepare};
use crate::model::Encoder;
use crate::trace::predictions::Given;
use crate::trace::{AfterEncoder, Decoding, Remark, RunOptions, Trace};

/// An encoder with its weights and its tokenizer. Cloning one is cheap.
#[derive(Debug, Clone)]
pub struct Model {
    pub(crate) encoder: Encoder,
    pub(crate) tokenizer: Tokenizer,
    notes: Arc<files::LoadNotes>,
}

impl Model {
    /// An untrained model. The same options always give the same weights.
    pub fn random(options: &Options) -> Result<Self> {
        Ok(Self::made_here(Encoder::random(Config::fresh(options)?)?))
    }

    /// A fresh or trained encoder, with the tokenizer that its config implies.
    pub(crate) fn made_here(encoder: Encoder) -> Self {
        Self { tokenizer: Tokenizer::for_config(&encoder.config), encoder, notes: Arc::default() }
    }

    /// What the model computes, with every default filled in.
    pub fn config(&self) -> &Config {
        &self.encoder.config
    }

    /// Runs an input through every layer, and then through the decoder's if there is one.
    pub fn run(&self, input: &Input, options: &RunOptions) -> Result<Trace> {
        let mut trace = self.start(input, options)?;
        while trace.advance() {}
        Ok(trace)
    }

    /// A run with no layer done yet.
    pub(crate) fn start(&self, input: &Input, options: &RunOptions) -> Result<Trace> {
        let prepared = prepare(input, &self.encoder, &self.tokenizer)?;
        let wiring = catalogue::wiring_for(options, self.config())?;
        let decoding = self.decoding(input, &prepared, options)?;
        let given = Given::for_answers(&self.encoder, &self.tokenizer, &prepared.batch);
        let has_decoding = decoding.is_some();
        let after = AfterEncoder { given, decoding: decoding.map(Box::new) };
        let mut trace = Trace::start(&self.encoder, prepared, wiring, after)?;
        let config = self.config();
        if !has_decoding && (config.architecture.decoder.is_some() || config.left_out.decoder.is_some()) {
            trace.remarks.push(Remark::DecoderLeftOut { reason: config.left_out.decoder.clone() });
        }
        if !self.notes.unused_in_layers.is_empty() {
            trace.remarks.push(Remark::UnusedWeights { names: self.notes.unused_in_layers.clone() });
        }
        Ok(trace)
    }

    /// What the decoder is to do after the encoder, if anything.
    fn decoding(&self, input: &Input, prepared: &Prepared, options: &RunOptions) -> Result<Option<Decoding>> {
        let source = &prepared.batch.sequences;
        let target = Target::of(input, source.items(), self.config(), &self.tokenizer)?;
        let wiring = catalogue::decoder_wiring_for(options, self.config())?;
        let (Some(target), Some(wiring)) = (target, wiring) else { return Ok(None) };
        Decoding::new(&self.encoder, source, &prepared.tokens, target, &self.tokenizer, wiring)
    }
}
