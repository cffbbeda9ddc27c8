//! A forward pass through the layers that keeps what the backward pass needs, and that backward pass.

use std::mem::take;

use serde::{Deserialize, Serialize};

use super::options::Precision;
use super::precision::{Stored, round};
use crate::config::Config;
use crate::kernel::Matrix;
use crate::model::{Activations, Encoder};
use crate::nn::{Gradients, Pass};

/// How activations wait for the backward pass.
#[derive(Debug, Clone, Copy)]
pub struct Storage {
    pub checkpointing: bool,
    pub precision: Precision,
}

impl Storage {
    /// An estimate of the most that both passes hold for this many tokens.
    pub fn bytes(self, config: &Config, rows: u64) -> u64 {
        let d_model = config.d_model as u64;
        let d_ff = (1 + u64::from(config.architecture.gated)) * config.d_ff as u64;
        let inner_width = config.inner_width() as u64;
        let each_layer = if self.checkpointing { d_model } else { 4 * d_model + 4 * inner_width + d_ff };
        let value_bytes = if self.precision == Precision::F32 { 4 } else { 2 };
        let one_backward = 4 * (12 * d_model + 12 * inner_width + 4 * d_ff);
        rows.saturating_mul(config.layers as u64 * each_layer * value_bytes + one_backward)
    }
}

/// The bytes of activations in one step, measured.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Memory {
    /// The peak, which includes the one layer that is recomputed or widened to f32.
    pub kept: u64,
    /// The same in f32 with no checkpointing.
    pub plain: u64,
}

/// What is kept of one layer.
enum Entry {
    Input(Stored),
    /// The values of [`Activations::for_backward`], and the emptied struct that they go back into.
    Everything(Vec<Stored>, Box<Activations>),
}

impl Entry {
    fn everything(mut activations: Activations, precision: Precision) -> Self {
        // The backward pass does not read these two.
        activations.attention.branch = Matrix::default();
        activations.feed_forward.branch = Matrix::default();
        let stored =
            activations.for_backward().into_iter().map(|matrix| Stored::new(take(matrix), precision)).collect();
        Self::Everything(stored, Box::new(activations))
    }

    fn bytes(&self) -> u64 {
        match self {
            Self::Input(input) => input.bytes(),
            Self::Everything(stored, _) => stored.iter().map(Stored::bytes).sum(),
        }
    }
}

pub struct Tape<'a> {
    encoder: &'a Encoder,
    pass: &'a Pass<'a>,
    precision: Precision,
    entries: Vec<Entry>,
    /// The last layer's output, before any final norm.
    last: Matrix,
}

impl<'a> Tape<'a> {
    /// From layer 0's input to the encoder's output.
    pub fn forward(encoder: &'a Encoder, x: Matrix, pass: &'a Pass<'a>, storage: Storage) -> (Matrix, Self) {
        let Storage { checkpointing, precision } = storage;
        let mut entries = Vec::new();
        // Rounding each layer's input makes what is stored exactly what was used, so recomputing repeats the pass.
        let mut x = round(x, precision);
        for block in &encoder.parts.blocks {
            let (y, activations) = block.forward(x, pass);
            if checkpointing {
                entries.push(Entry::Input(Stored::new(activations.attention.input, precision)));
            } else {
                entries.push(Entry::everything(activations, precision));
            }
            x = round(y, precision);
        }
        (encoder.finish(&x, pass), Self { encoder, pass, precision, entries, last: x })
    }

    /// From the gradient of the encoder's output to that of layer 0's input.
    /// `after_layer` is called as soon as a layer's gradients are complete.
    pub fn backward(
        mut self,
        dy: Matrix,
        gradients: &mut Gradients,
        mut after_layer: impl FnMut(usize, &mut Gradients),
    ) -> (Matrix, Memory) {
        let mut d_state = self.encoder.finish_backward(&self.last, dy, self.pass, gradients);
        let mut memory = Memory::default();
        while let Some(entry) = self.entries.pop() {
            let layer = self.entries.len();
            let mut activations = self.restore(layer, entry);
            let in_use: usize = activations.for_backward().iter().map(|matrix| size_of_val(&matrix.data[..])).sum();
            let waiting: u64 = self.entries.iter().map(Entry::bytes).sum();
            memory.kept = memory.kept.max(in_use as u64 + waiting);
            memory.plain += in_use as u64;

            let block = &self.encoder.parts.blocks[layer];
            d_state = block.backward(&activations, round(d_state, self.precision), self.pass, gradients);
            after_layer(layer, gradients);
        }
        (round(d_state, self.precision), memory)
    }

    fn restore(&self, layer: usize, entry: Entry) -> Activations {
        match entry {
            Entry::Input(input) => {
                let (_, activations) = self.encoder.parts.blocks[layer].forward(input.widen(), self.pass);
                // Through the same rounding as if they had been kept, so checkpointing changes no result.
                self.restore(layer, Entry::everything(activations, self.precision))
            }
            Entry::Everything(stored, mut activations) => {
                for (matrix, stored) in activations.for_backward().into_iter().zip(stored) {
                    *matrix = stored.widen();
                }
                *activations
            }
        }
    }
}
