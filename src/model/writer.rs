//! Greedy writing: a decoder takes its likeliest next token, again and again.

use std::cell::LazyCell;

use super::{Batch, Encoder};
use crate::config::Writing;
use crate::kernel::Matrix;
use crate::nn::{Pass, Past, Sequences, Wiring};

/// Writes the answers to a batch, all in step, so that they share each product with the weights.
///
/// Thanks to the key cache, each token goes through the layers only once.
#[derive(Debug)]
pub struct Writer {
    /// For each item, the start token and what has been written, without the end token.
    pub ids: Vec<Vec<u32>>,
    /// The caches of the items whose answers have not ended.
    unfinished: Vec<Past>,
}

impl Writer {
    pub fn new(decoder: &Encoder, items: usize, start: u32) -> Self {
        let no_tokens = Matrix::zeros(0, decoder.config.qkv_width());
        let past = |item| Past { item, qkv: vec![no_tokens.clone(); decoder.config.layers] };
        Self { ids: vec![vec![start]; items], unfinished: (0..items).map(past).collect() }
    }

    /// Whether some answer has not ended, and has fewer than `most` tokens.
    pub fn goes_on(&self, most: usize) -> bool {
        self.unfinished.first().is_some_and(|past| self.ids[past.item].len() < most)
    }

    /// Adds a token to each answer, unless the decoder ends it or has no token to give.
    pub fn step(&mut self, decoder: &Encoder, wiring: &Wiring, writing: &Writing) {
        let states = self.run_last_tokens(decoder, wiring);
        let logits = LazyCell::new(|| decoder.next_token_logits(&states));
        for (row, past) in std::mem::take(&mut self.unfinished).into_iter().enumerate() {
            let ids = &mut self.ids[past.item];
            let own_logits = || logits.as_ref().map(|logits| logits.row(row));
            let next = match writing.prompt.get(ids.len() - 1).map(Vec::as_slice) {
                Some(&[only]) => Some(only),
                Some(choices) => own_logits().and_then(|logits| best(logits, choices.iter().copied())),
                None => own_logits().and_then(|logits| free_choice(logits.to_vec(), ids, writing)),
            };
            if let Some(next) = next {
                ids.push(next);
                self.unfinished.push(past);
            }
        }
    }

    /// The final state of each unfinished answer's last token. Its keys and values join the cache.
    fn run_last_tokens(&mut self, decoder: &Encoder, wiring: &Wiring) -> Matrix {
        let last_ids = self.unfinished.iter().filter_map(|past| self.ids[past.item].last().copied()).collect();
        let batch = Batch::of_ids(last_ids, Sequences::full(self.unfinished.len(), 1));
        let pass = Pass { past: Some(&self.unfinished), ..decoder.pass(wiring, &batch.sequences) };
        let mut progress = decoder.embed(&batch, &pass);
        let mut new_rows = Vec::new();
        while let Some(activations) = decoder.run_layer(&mut progress, &pass) {
            new_rows.push(activations.attention.sublayer.qkv);
        }
        let states = decoder.finish(&progress.state, &pass);

        for (row, past) in self.unfinished.iter_mut().enumerate() {
            for (cached, new) in past.qkv.iter_mut().zip(&new_rows) {
                *cached = std::mem::take(cached).followed_by(&new.cut(row..row + 1, 0..new.cols));
            }
        }
        states
    }
}

/// The best token that may follow those that are written, unless it ends the answer.
fn free_choice(mut logits: Vec<f32>, written: &[u32], writing: &Writing) -> Option<u32> {
    let is_first = written.len() == 1 + writing.prompt.len();
    let at_first = if is_first { &writing.suppressed_at_first[..] } else { &[] };
    let earlier_runs = writing.unrepeated.into_iter().flat_map(|length| written.windows(length.get()));
    let runs = writing.banned.iter().map(Vec::as_slice).chain(earlier_runs);
    let last_of_runs = runs.filter_map(<[u32]>::split_last).filter(|(_, before)| written.ends_with(before));
    for &id in writing.suppressed.iter().chain(at_first).chain(last_of_runs.map(|(last, _)| last)) {
        if let Some(logit) = logits.get_mut(id as usize) {
            *logit = f32::NEG_INFINITY;
        }
    }
    best(&logits, 0..logits.len() as u32).filter(|id| !writing.ends.contains(id))
}

/// The first of the choices with the largest logit. None if all are NaN, as they are once the encoder's output is.
fn best(logits: &[f32], choices: impl Iterator<Item = u32>) -> Option<u32> {
    let mut best = None;
    let mut largest = f32::NEG_INFINITY;
    for id in choices {
        if logits[id as usize] > largest {
            largest = logits[id as usize];
            best = Some(id);
        }
    }
    best
}
