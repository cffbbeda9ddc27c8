//! A decoder is a stack like the encoder, with cross-attention in each block and a score for each token at its end.
//!
//! So it runs as an [`Encoder`] of its own, on the same store of weights.

use std::sync::Arc;

use super::Encoder;
use super::encoder::Parts;
use crate::config::{Config, Output};
use crate::kernel::Matrix;
use crate::nn::{Id, Layout, Memory, Role, Sequences};

/// What the names of a decoder's parameters start with.
pub const DECODER_PREFIX: &str = "decoder.";

#[derive(Debug)]
pub struct Decoder {
    config: Config,
    parts: Arc<Parts>,
}

/// logits = (scale · state)·Wᵀ + b, where W has a row for each token of the vocabulary.
#[derive(Debug)]
pub struct NextToken {
    matrix: Id,
    bias: Option<Id>,
    scale: f32,
}

impl Decoder {
    /// `None` if the encoder, whose config this is, has none.
    pub(super) fn new(layout: &mut Layout, encoder: &Config) -> Option<Self> {
        let own = encoder.architecture.decoder.as_ref()?;
        let config = encoder.decoder_config()?;
        layout.prefix = DECODER_PREFIX;
        let mut parts = Parts::stack(layout, &config);
        let matrix = match own.output {
            Output::Embeddings => parts.stems.embedding(),
            Output::Own => Some(layout.add("output.weight".into(), Role::Embedding, own.vocab_size, config.d_model)),
            Output::Absent => None,
        };
        let bias = own.has_output_bias.then(|| layout.add("output.bias".into(), Role::Shift, own.vocab_size, 1));
        layout.prefix = "";

        let scale = if own.scales_output { 1.0 / (config.d_model as f32).sqrt() } else { 1.0 };
        parts.next_token = matrix.map(|matrix| NextToken { matrix, bias, scale });
        Some(Self { config, parts: Arc::new(parts) })
    }
}

impl Encoder {
    /// This model's decoder, at work on an output of this encoder: [batch · tokens, d_model].
    pub fn decoder_on(&self, output: &Matrix, sequences: &Sequences) -> Option<Self> {
        let decoder = self.parts.decoder.as_ref()?;
        let crosses = decoder.parts.blocks.iter().filter_map(|block| block.cross.as_ref());
        let keys_values = crosses.map(|cross| cross.sublayer.keys_and_values(output, &self.weights)).collect();
        Some(Self {
            config: decoder.config.clone(),
            parts: Arc::clone(&decoder.parts),
            weights: Arc::clone(&self.weights),
            memory: Some(Arc::new(Memory { sequences: sequences.clone(), keys_values })),
        })
    }

    /// From each of a decoder's last states, a score for each token of the vocabulary as the next one.
    ///
    /// `None` unless this is a decoder whose checkpoint has the matrix for that.
    pub fn next_token_logits(&self, states: &Matrix) -> Option<Matrix> {
        let next_token = self.parts.next_token.as_ref()?;
        let mut logits = self.weights.array(next_token.matrix).dot_rows(states, self.config.vocab_size);
        logits.data.iter_mut().for_each(|logit| *logit *= next_token.scale);
        if let Some(bias) = next_token.bias {
            logits.add_to_rows(&self.weights[bias]);
        }
        Some(logits)
    }
}
