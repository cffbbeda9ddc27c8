//! The trace of a model's run.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::predictions::Given;
use super::{Causal, Decoding, Origin, Record, Remark, Site, SiteKind, Trace};
use crate::config::{Attention, Bug};
use crate::error::Result;
use crate::input::Prepared;
use crate::input::token::{Kind, Token};
use crate::language::t;
use crate::limits;
use crate::model::{Batch, Encoder, Media};
use crate::nn::{Sequences, Wiring};

/// Changes to one run. The model stays as it is.
///
/// Later releases may add fields, so end a literal with `..Default::default()`.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "js", derive(tsify::Tsify))]
#[serde(rename_all = "camelCase", default, deny_unknown_fields)]
pub struct RunOptions {
    /// (layer, head) pairs whose output is zeroed. Their own maps stay as they were.
    pub ablate: Vec<(usize, usize)>,
    /// The same for the decoder's own attention.
    pub ablate_decoder: Vec<(usize, usize)>,
    /// And for its cross-attention.
    pub ablate_cross: Vec<(usize, usize)>,
    /// A mistake to plant. A decoder stays correct, and reads what the encoder makes of it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub bug: Option<Bug>,
    /// The one layer that makes the mistake. Left out, all do.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub bug_layer: Option<usize>,
}

/// What a run does with its encoder's output.
#[derive(Debug, Default)]
pub struct AfterEncoder {
    /// Set if the model has answers.
    pub given: Option<Box<Given>>,
    /// Set while its decoder has work left.
    pub decoding: Option<Box<Decoding>>,
}

impl Trace {
    /// A run that has embedded its input. Call `advance` until it returns false.
    pub(crate) fn start(encoder: &Encoder, prepared: Prepared, wiring: Wiring, after: AfterEncoder) -> Result<Self> {
        let config = &encoder.config;
        let mut remarks = remarks_on(&prepared);
        let Prepared { mut batch, mut tokens, .. } = prepared;
        let given_tokens = batch.sequences.tokens;
        let mut before_swap = None;
        if wiring.input.axes_swapped {
            let swapped = swap_axes(encoder, &batch)?;
            before_swap = Some(std::mem::replace(&mut batch, swapped));
            tokens = swap_labels(&tokens);
        }
        if batch.sequences.tokens != given_tokens {
            remarks.push(Remark::TokensNumberTheBatch { tokens: given_tokens, keys: batch.sequences.tokens });
        }
        let mut record = Record::start(encoder, batch, wiring)?;
        record.before_swap = before_swap;

        let slots = match config.attention {
            Attention::Linformer { k, .. } => {
                let bytes = limits::product(&[tokens.len(), k, 2 * size_of::<Token>()]);
                limits::reserve(t("This run"), bytes, limits::WORKING_BYTES)?;
                Some(Arc::new(vec![Token::numbered(k, "slot "); tokens.len()]))
            }
            _ => None,
        };
        let tokens = Arc::new(tokens);
        let mut sites = Vec::new();
        for block in &encoder.parts.blocks {
            let causal = if block.spec.causal { Causal::Declared } else { Causal::No };
            sites.push(Site::of_run(block.spec.heads, Arc::clone(&tokens), slots.clone(), causal));
        }
        Ok(Self { remarks, ..Self::new(SiteKind::SelfAttention, sites, Origin::Run(Box::new(record), after)) })
    }
}

fn remarks_on(prepared: &Prepared) -> Vec<Remark> {
    let mut remarks = Vec::new();
    if !prepared.unknown.is_empty() {
        remarks.push(Remark::UnknownTokens { texts: prepared.unknown.clone() });
    }
    if let Some(tokens) = prepared.cut_from {
        remarks.push(Remark::Truncated { tokens, kept: prepared.batch.text_tokens() });
    }
    remarks
}

/// The embedded batch as layers read it that expect [tokens, batch, d_model]. No padding mask fits those axes.
fn swap_axes(encoder: &Encoder, batch: &Batch) -> Result<Batch> {
    let given = &batch.sequences;
    let sequences = Sequences::full(given.tokens, given.items());
    encoder.check(&sequences)?;
    let bytes = limits::product(&[given.items(), given.tokens, 3 * 4, encoder.config.d_model]);
    limits::reserve(t("This run"), bytes, limits::WORKING_BYTES)?;

    let wiring = Wiring::new(&encoder.config);
    let embeddings = encoder.parts.stems.forward(batch, &encoder.pass(&wiring, given));
    let swapped = embeddings.swap_row_axes(given.items());
    Ok(Batch { sequences, ids: Vec::new(), types: Vec::new(), media: Some(Media::Vectors(swapped)) })
}

fn swap_labels(items: &[Vec<Token>]) -> Vec<Vec<Token>> {
    let at = |position: usize| items.iter().map(|item| Token::new(&item[position].text, Kind::Word)).collect();
    (0..items[0].len()).map(at).collect()
}
