//! Greedy writing: a decoder takes its likeliest next token, again and again.

use super::{Batch, Encoder};
use crate::config::Writing;
use crate::kernel::Matrix;
use crate::nn::{Pass, Past, Sequences, Wiring};

/// Writes the answer to one item. Thanks to its key cache, each token goes through the layers only once.
#[derive(Debug)]
pub struct Writer {
    /// The start token and what has been written, without the end token.
    pub ids: Vec<u32>,
    past: Past,
}

impl Writer {
    pub fn new(decoder: &Encoder, item: usize, start: u32) -> Self {
        let no_tokens = Matrix::zeros(0, decoder.config.qkv_width());
        Self { ids: vec![start], past: Past { item, qkv: vec![no_tokens; decoder.config.layers] } }
    }

    /// Adds a token. Returns false, and adds none, if the decoder ends its answer or has no token to give.
    pub fn step(&mut self, decoder: &Encoder, wiring: &Wiring, writing: &Writing) -> bool {
        let state = self.run_last_token(decoder, wiring);
        let place = self.ids.len() - 1;
        let next = match writing.prompt.get(place).map(Vec::as_slice) {
            Some(&[only]) => Some(only),
            Some(choices) => {
                decoder.next_token_logits(&state.data).and_then(|logits| best(&logits, choices.iter().copied()))
            }
            None => decoder.next_token_logits(&state.data).and_then(|logits| free_choice(logits, place, writing)),
        };
        self.ids.extend(next);
        next.is_some()
    }

    /// The last token's final state. Its keys and values join the cache.
    fn run_last_token(&mut self, decoder: &Encoder, wiring: &Wiring) -> Matrix {
        let last = self.ids[self.ids.len() - 1];
        let batch = Batch::of_ids(vec![last], Sequences::full(1, 1));
        let pass = Pass { past: Some(&self.past), ..decoder.pass(wiring, &batch.sequences) };
        let mut progress = decoder.embed(&batch, &pass);
        let mut new_rows = Vec::new();
        while let Some(activations) = decoder.run_layer(&mut progress, &pass) {
            new_rows.push(activations.attention.sublayer.qkv);
        }
        let state = decoder.finish(&progress.state, &pass);

        for (cached, new_row) in self.past.qkv.iter_mut().zip(&new_rows) {
            *cached = std::mem::take(cached).followed_by(new_row);
        }
        state
    }
}

/// The best token that may be written at this place after the start, unless it ends the answer.
fn free_choice(mut logits: Vec<f32>, place: usize, writing: &Writing) -> Option<u32> {
    let at_first = if place == writing.prompt.len() { &writing.suppressed_at_first[..] } else { &[] };
    for &id in writing.suppressed.iter().chain(at_first) {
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
