//! A decoder that stands beside an encoder.

use std::num::NonZeroUsize;

use serde::{Deserialize, Serialize};

use super::{Architecture, Attention, Config, Inputs, LeftOut, Positions, RelativeBias};

/// What is the decoder's own. In everything else it is built like the encoder, whose embeddings it shares if there are any.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct DecoderConfig {
    pub layers: usize,
    pub heads: usize,
    pub d_ff: usize,
    pub vocab_size: usize,
    pub max_tokens: usize,
    pub output: Output,
    pub has_output_bias: bool,
    /// Whether the last states are divided by √d_model before they score the vocabulary.
    pub scales_output: bool,
    pub writing: Writing,
}

/// The matrix that scores the vocabulary.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Output {
    Embeddings,
    Own,
    /// It has its own, and the checkpoint does not hold it.
    Absent,
}

/// The tokens that frame what a decoder writes.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Writing {
    pub start: Option<u32>,
    /// For each of the places after the start, the tokens to choose from: a language, a task and so on.
    pub prompt: Vec<Vec<u32>>,
    pub ends: Vec<u32>,
    /// Never written.
    pub suppressed: Vec<u32>,
    /// Never written right after the prompt.
    pub suppressed_at_first: Vec<u32>,
    /// Runs of tokens that are never written.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub banned: Vec<Vec<u32>>,
    /// No run of so many tokens is written twice.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub unrepeated: Option<NonZeroUsize>,
    /// The checkpoint's settings that would make transformers write something else.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub unheeded: Vec<String>,
}

impl Writing {
    /// Forgets what it would start with if the vocabulary lacks it, as when a small model keeps its family's defaults.
    pub fn keep_within(&mut self, vocab_size: usize) {
        let is_known = |id: &u32| (*id as usize) < vocab_size;
        self.start = self.start.filter(is_known);
        for choices in &mut self.prompt {
            choices.retain(is_known);
        }
        self.prompt.retain(|choices| !choices.is_empty());
    }
}

impl Config {
    /// The decoder as a stack of layers in its own right.
    #[doc(hidden)]
    pub fn decoder_config(&self) -> Option<Self> {
        let decoder = self.architecture.decoder.as_ref()?;
        Some(Self {
            layers: decoder.layers,
            heads: decoder.heads,
            head_width: if decoder.heads == self.heads { self.head_width } else { 0 },
            d_ff: decoder.d_ff,
            vocab_size: decoder.vocab_size,
            max_tokens: decoder.max_tokens,
            // The options' masks and positions are meant for the encoder.
            causal: true,
            attention: Attention::Full {},
            positions: if self.positions == Positions::Learned { Positions::Learned } else { Positions::None },
            architecture: Architecture {
                is_decoder: true,
                embedding_norm: self.architecture.embedding_norm,
                gated: self.architecture.gated,
                unscaled_scores: self.architecture.unscaled_scores,
                unbiased: self.architecture.unbiased,
                relative_bias: self.architecture.relative_bias.map(|bias| RelativeBias { two_sided: false, ..bias }),
                ..Architecture::default()
            },
            inputs: Inputs { text: self.inputs.text.clone(), ..Inputs::default() },
            training: None,
            left_out: LeftOut::default(),
            ..self.clone()
        })
    }
}
