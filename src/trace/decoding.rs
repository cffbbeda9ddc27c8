//! The decoder's part of a run: it gets its tokens, by writing them if need be, and then runs on all of them at once.

use std::sync::Arc;

use super::predictions::Given;
use super::record::{self, Record};
use super::site::Tokens;
use super::{AfterEncoder, Causal, Origin, Remark, Site, SiteKind, Trace};
use crate::config::{DecoderConfig, Writing};
use crate::error::Result;
use crate::input::token::{Kind, Token};
use crate::input::{Target, Tokenizer};
use crate::kernel::Matrix;
use crate::model::{Batch, Encoder, Writer};
use crate::nn::{Sequences, Wiring};

/// What is left to do once the encoder has finished.
#[derive(Debug)]
pub struct Decoding {
    target: Target,
    writing: Writing,
    /// A writer stops when it has this many tokens.
    most_written: usize,
    tokenizer: Tokenizer,
    wiring: Wiring,
    /// The encoder's tokens, as they were given.
    source: Sequences,
    source_tokens: Tokens,
    mapped_layers: usize,
    /// Each item's ids, once they have been written.
    written: Vec<Vec<u32>>,
    stage: Stage,
}

#[derive(Debug)]
enum Stage {
    Waiting,
    Writing { decoder: Box<Encoder>, writer: Writer },
    Running { record: Box<Record>, tokens: Tokens },
}

impl Decoding {
    /// Makes sure now that it will fit. `source` and `source_tokens` are those of the encoder's input.
    pub fn new(
        encoder: &Encoder,
        source: &Sequences,
        source_tokens: &[Vec<Token>],
        target: Target,
        tokenizer: &Tokenizer,
        wiring: Wiring,
    ) -> Result<Option<Self>> {
        let (Some(own), Some(config)) = (&encoder.config.architecture.decoder, encoder.config.decoder_config()) else {
            return Ok(None);
        };
        let mapped_layers = record::reserve(&config, source.items(), target.most_tokens(own), source.tokens)?;
        Ok(Some(Self {
            most_written: most_written(&target, own),
            target,
            writing: own.writing.clone(),
            tokenizer: tokenizer.clone(),
            wiring,
            source: source.clone(),
            source_tokens: Arc::new(source_tokens.to_vec()),
            mapped_layers,
            written: Vec::new(),
            stage: Stage::Waiting,
        }))
    }

    /// Writes a token of each answer, or runs a layer. Returns false if there was nothing left to do.
    pub fn advance(&mut self, encoded: &Record) -> bool {
        match &mut self.stage {
            Stage::Waiting => {
                let states = in_item_order(&encoded.state, &encoded.wiring, &self.source);
                let Some(decoder) = encoded.encoder.decoder_on(&states, &self.source) else {
                    return false;
                };
                self.stage = match self.writing.start.filter(|_| !matches!(self.target, Target::Ids(_))) {
                    Some(start) => {
                        let writer = Writer::new(&decoder, self.source.items(), start);
                        Stage::Writing { decoder: Box::new(decoder), writer }
                    }
                    None => self.running(decoder),
                };
            }
            Stage::Writing { decoder, writer } if writer.goes_on(self.most_written) => {
                writer.step(decoder, &self.wiring, &self.writing);
            }
            Stage::Writing { decoder, writer } => {
                let decoder = Encoder::clone(decoder);
                self.written = std::mem::take(&mut writer.ids);
                self.stage = self.running(decoder);
            }
            Stage::Running { record, .. } => return record.advance(),
        }
        true
    }

    /// Starts on the layers, with all the tokens at once.
    fn running(&self, decoder: Encoder) -> Stage {
        let (batch, tokens) = self.batch(decoder.config.inputs.text.padding_id, decoder.config.vocab_size);
        let record = Record::start_reserved(&decoder, batch, self.wiring.clone(), self.mapped_layers);
        Stage::Running { record: Box::new(record), tokens: Arc::new(tokens) }
    }

    /// Every item's ids and labels, padded to one length.
    fn batch(&self, padding_id: Option<u32>, vocab_size: usize) -> (Batch, Vec<Vec<Token>>) {
        let mut items = match &self.target {
            Target::Ids(given) => given.clone(),
            Target::Text(_) | Target::Written => self.written.clone(),
        };
        let mut labels: Vec<Vec<Token>> = items.iter().map(|ids| self.labels(ids)).collect();
        if let Target::Text(texts) = &self.target {
            for ((item, labels), text) in items.iter_mut().zip(&mut labels).zip(texts) {
                item.extend(&text.ids);
                labels.extend_from_slice(&text.tokens);
            }
        }

        let lengths: Vec<usize> = items.iter().map(Vec::len).collect();
        let tokens = lengths.iter().copied().max().unwrap_or(0);
        let padding_id = padding_id.filter(|&id| (id as usize) < vocab_size).unwrap_or(0);
        for (item, labels) in items.iter_mut().zip(&mut labels) {
            item.resize(tokens, padding_id);
            labels.resize(tokens, Token::new("[PAD]", Kind::Padding));
        }
        (Batch::of_ids(items.concat(), Sequences { tokens, lengths, grid: None }), labels)
    }

    /// An answer is one sentence, even if its start token is the one that parts two.
    fn labels(&self, ids: &[u32]) -> Vec<Token> {
        self.tokenizer.labels(ids).into_iter().map(|token| Token { segment: 0, ..token }).collect()
    }

    pub fn remarks(&self) -> impl Iterator<Item = Remark> {
        let keys = self.writing.unheeded.clone();
        let differs = matches!(self.target, Target::Written) && !keys.is_empty();
        self.remark_on_tokens().into_iter().chain(differs.then_some(Remark::WritingDiffers { keys }))
    }

    fn remark_on_tokens(&self) -> Option<Remark> {
        match &self.target {
            Target::Text(texts) => {
                let text = texts.iter().find(|text| !text.unknown.is_empty())?;
                Some(Remark::UnknownTokens { texts: text.unknown.clone() })
            }
            Target::Written if self.written.iter().any(|ids| ids.len() == self.most_written) => {
                Some(Remark::WritingCutOff { tokens: self.most_written })
            }
            _ => None,
        }
    }

    /// The decoder's own attention, and its cross-attention.
    pub fn into_traces(self, has_answers: bool) -> Vec<Arc<Trace>> {
        let Stage::Running { mut record, tokens } = self.stage else { return Vec::new() };
        let cross = record.split_off_cross();
        let trace = |kind, record: Record, keys: Option<Tokens>, causal| {
            let config = &record.encoder.config;
            let site = |_| Site::of_run(config.heads, Arc::clone(&tokens), keys.clone(), causal);
            let sites = (0..config.layers).map(site).collect();
            let given = Given::for_answers(&record.encoder, &self.tokenizer, &record.batch).filter(|_| has_answers);
            Arc::new(Trace::new(kind, sites, Origin::Run(Box::new(record), AfterEncoder { given, decoding: None })))
        };
        vec![
            trace(SiteKind::Decoder, *record, None, Causal::Declared),
            trace(SiteKind::Cross, cross, Some(self.source_tokens), Causal::No),
        ]
    }
}

/// The encoder's output, item after item. Layers that took the batch for the tokens leave it the other way round.
pub(super) fn in_item_order(output: &Matrix, wiring: &Wiring, source: &Sequences) -> Matrix {
    if !wiring.input.axes_swapped {
        return output.clone();
    }
    Matrix::from_fn(output.rows, output.cols, |row, col| {
        let item = row / source.tokens;
        let position = row % source.tokens;
        output.row(position * source.items() + item)[col]
    })
}

/// Before a typed text, only the start and the prompt are written.
fn most_written(target: &Target, decoder: &DecoderConfig) -> usize {
    match target {
        Target::Text(_) => 1 + decoder.writing.prompt.len(),
        Target::Ids(_) | Target::Written => target.most_tokens(decoder),
    }
}
