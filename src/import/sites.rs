//! Each layer's maps with their tokens, as a trace takes them.

use super::causal::CausalEvidence;
use super::kinds::{Kinds, Maps};
use super::layers::Layer;
use super::sequence::{Sequence, Sequences, TOKEN_BYTES, numbered};
use crate::error::Result;
use crate::language::t;
use crate::limits;
use crate::trace::survey::RowMeasure;
use crate::trace::{Causal, Remark, SavedSite, SiteKind, SiteShape};

/// `declared` is whether the caller or the file says that the model is causal.
pub fn assemble(
    kinds: Kinds,
    sequences: &Sequences,
    declared: Option<bool>,
    remarks: &mut Vec<Remark>,
) -> Result<Vec<SavedSite>> {
    reserve_rows(&kinds)?;
    let has_decoder = kinds.get(SiteKind::Decoder).is_some();
    let has_cross = kinds.get(SiteKind::Cross).is_some();
    let mut sites = Vec::new();
    for maps in kinds.all {
        let keys_are = if maps.kind == SiteKind::Decoder { &sequences.target } else { &sequences.source };
        let causal = match maps.kind {
            SiteKind::Cross => Causal::No,
            // What is said of an encoder-decoder is said of its decoder.
            SiteKind::SelfAttention if has_decoder || has_cross => causal_of_encoder(&maps, keys_are, remarks),
            _ => {
                let by_mask = keys_are.has_causal_mask.then_some(true);
                causal_of(&maps, keys_are, declared.or(by_mask), remarks)
            }
        };
        let has_key_cache = causal != Causal::No || maps.kind == SiteKind::Decoder || maps.generation.is_some();

        for layer in maps.layers {
            let SiteShape { items, queries, keys, .. } = layer.shape;
            let key_tokens = keys_are.whole(items, keys);
            let (query_tokens, key_tokens) = if maps.kind == SiteKind::Cross {
                (sequences.target.last(items, queries), Some(key_tokens))
            } else if queries == keys {
                (key_tokens, None)
            } else if queries < keys && has_key_cache {
                (key_tokens.iter().map(|row| row[keys - queries..].to_vec()).collect(), Some(key_tokens))
            } else {
                (numbered(items, queries), Some(key_tokens))
            };
            sites.push(SavedSite {
                kind: maps.kind,
                shape: layer.shape,
                values: layer.values,
                queries: query_tokens,
                keys: key_tokens,
                causal,
                half_precision: layer.half_precision,
            });
        }
    }
    Ok(sites)
}

/// With one query or key in each map, the tokens or the rows' measurements take more memory than the weights.
fn reserve_rows(kinds: &Kinds) -> Result<()> {
    let mut bytes = 0;
    for layer in kinds.all.iter().flat_map(|maps| &maps.layers) {
        let SiteShape { items, heads, queries, keys } = layer.shape;
        bytes += limits::product(&[items, queries + keys, TOKEN_BYTES]);
        bytes += limits::product(&[items, heads, queries, size_of::<RowMeasure>()]);
    }
    limits::reserve(t("Its tokens and rows"), bytes, limits::WORKING_BYTES)
}

/// Whether self-attention is causal: as declared, or else as its weights show.
fn causal_of(maps: &Maps, sequence: &Sequence, declared: Option<bool>, remarks: &mut Vec<Remark>) -> Causal {
    match declared {
        Some(true) => return Causal::Declared,
        Some(false) => return Causal::No,
        None => {}
    }
    let evidence = evidence_of(maps, sequence, |_, _, _| true);
    let is_generated = maps.generation.is_some();
    if is_generated && !evidence.looks_ahead() {
        return Causal::Declared;
    }
    if evidence.shows_causal() {
        remarks.push(Remark::CausalNoticed { site: maps.kind });
        return Causal::Noticed;
    }
    // Padding on the left may see everything, and the file need not say where it is. No later query sees it.
    let is_seen = |layer: &Layer, item, key| layer.row(item, 0, layer.shape.queries - 1)[key] != 0.0;
    let is_decoder = is_generated || maps.kind == SiteKind::Decoder;
    if is_decoder && evidence_of(maps, sequence, is_seen).looks_ahead() {
        remarks.push(Remark::DecoderLooksAhead { site: maps.kind });
    }
    Causal::No
}

fn causal_of_encoder(maps: &Maps, sequence: &Sequence, remarks: &mut Vec<Remark>) -> Causal {
    if !evidence_of(maps, sequence, |_, _, _| true).shows_causal() {
        return Causal::No;
    }
    remarks.push(Remark::EncoderIsCausal);
    Causal::Noticed
}

/// Looks at the real tokens that `counts` accepts. It takes a layer, an item and a key.
fn evidence_of(maps: &Maps, sequence: &Sequence, counts: impl Fn(&Layer, usize, usize) -> bool) -> CausalEvidence {
    let mut evidence = CausalEvidence::default();
    for layer in &maps.layers {
        let tokens = sequence.whole(layer.shape.items, layer.shape.keys);
        evidence.add(layer, |item, key| tokens[item][key].is_real() && counts(layer, item, key));
    }
    evidence
}
