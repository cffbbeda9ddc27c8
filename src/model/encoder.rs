//! The whole stack, with its weights.

use std::sync::Arc;

use super::decoder::{Decoder, NextToken};
use super::stem::Stems;
use super::task_head::TaskHead;
use super::{Activations, Batch, Block, init};
use crate::config::{Attention, Config};
use crate::error::{Result, ensure};
use crate::kernel::{Matrix, Width};
use crate::language::t;
use crate::limits;
use crate::nn::{Gradients, LayerNorm, Layout, Linear, Memory, Pass, Sequences, Weights, Wiring};

/// The layers of an encoder, which refer to its weights by id.
#[derive(Debug)]
pub struct Parts {
    pub layout: Layout,
    pub stems: Stems,
    pub blocks: Vec<Block>,
    final_norm: Option<LayerNorm>,
    /// From states to a score for each token of the vocabulary. Only a model trained here has one.
    pub readout: Option<Linear>,
    pub(super) decoder: Option<Decoder>,
    /// Only a decoder's own parts have it.
    pub(super) next_token: Option<NextToken>,
    /// Only a checkpoint has one.
    pub task: Option<TaskHead>,
}

/// Cloning one shares its weights until either copy changes them.
#[derive(Debug, Clone)]
pub struct Encoder {
    pub config: Config,
    pub parts: Arc<Parts>,
    pub weights: Arc<Weights>,
    /// Set if this is a decoder at work on an encoder's output. See [`decoder_on`](Self::decoder_on).
    pub(super) memory: Option<Arc<Memory>>,
}

/// A pass that has got as far as some layer.
#[derive(Debug, Clone)]
pub struct Progress {
    pub next_layer: usize,
    /// [batch · tokens, d_model]: the embeddings at first, and then the last finished layer's output.
    pub state: Matrix,
    /// Layer 0's input.
    pub embeddings: Arc<Matrix>,
}

impl Progress {
    /// That of the same batch, so many times over.
    pub fn repeated(&self, times: usize) -> Self {
        let embeddings = Arc::new(self.embeddings.repeated(times));
        Self { next_layer: self.next_layer, state: self.state.repeated(times), embeddings }
    }
}

impl Parts {
    pub(super) fn new(config: &Config) -> Self {
        let mut layout = Layout::default();
        let mut parts = Self::stack(&mut layout, config);
        let trained = config.training.is_some();
        parts.readout = trained.then(|| Linear::new(&mut layout, "readout", config.d_model, config.vocab_size));
        parts.decoder = Decoder::new(&mut layout, config);
        parts.task = TaskHead::new(&mut layout, config);
        Self { layout, ..parts }
    }

    /// The stems, the blocks and the final norm. Their parameters are added to `layout`, and their own stays empty.
    pub(super) fn stack(layout: &mut Layout, config: &Config) -> Self {
        let stems = Stems::new(layout, config);
        let blocks = config.layer_specs().into_iter().map(|spec| Block::new(layout, spec)).collect();
        let final_norm = config.final_norm.then(|| LayerNorm::new(layout, "final_norm", config.norm_spec()));
        Self {
            layout: Layout::default(),
            stems,
            blocks,
            final_norm,
            readout: None,
            decoder: None,
            next_token: None,
            task: None,
        }
    }
}

impl Encoder {
    /// An encoder whose weights are all zero, for a checkpoint to fill.
    pub fn blank(config: Config) -> Result<Self> {
        let mut encoder = Self::without_weights(config)?;
        encoder.clear(Width::F32)?;
        Ok(encoder)
    }

    /// The layers alone, which cannot run before [`clear`](Self::clear).
    pub fn without_weights(config: Config) -> Result<Self> {
        config.validate()?;
        let parts = Arc::new(Parts::new(&config));
        Ok(Self { config, parts, weights: Arc::default(), memory: None })
    }

    /// Replaces the weights by zeros of this width.
    pub fn clear(&mut self, width: Width) -> Result<()> {
        // The old ones go first, so that the model is never in memory twice.
        self.weights = Arc::default();
        let layout = &self.parts.layout;
        limits::reserve(t("This model"), layout.bytes(width), limits::WEIGHT_BYTES)?;
        layout.check_arrays()?;
        self.weights = Arc::new(layout.allocate(width));
        Ok(())
    }

    /// An untrained encoder.
    pub fn random(config: Config) -> Result<Self> {
        let mut encoder = Self::blank(config)?;
        for slot in 0..encoder.parts.layout.slots.len() {
            encoder.draw(slot);
        }
        Ok(encoder)
    }

    /// Gives one tensor of a blank encoder its random values.
    pub fn draw(&mut self, slot: usize) {
        init::fill(Arc::make_mut(&mut self.weights), &self.parts.layout.slots[slot], &self.config);
    }

    /// The same weights under other masks.
    pub fn masked(&self, causal: bool, attention: Attention) -> Result<Self> {
        let own_weights = attention.has_own_weights() || self.config.attention.has_own_weights();
        ensure!(
            attention == self.config.attention || !own_weights,
            InvalidConfig,
            "Linformer and LSH have weights of their own, so a model cannot change to or from them once it is made."
        );
        self.reconfigured(Config { causal, attention, ..self.config.clone() })
    }

    /// The same weights under another config, which must need the same tensors.
    pub fn reconfigured(&self, config: Config) -> Result<Self> {
        config.validate()?;
        let parts = Arc::new(Parts::new(&config));
        let fits = parts.layout.has_arrays_of(&self.parts.layout);
        ensure!(fits, InvalidConfig, "That config needs other tensors than these weights have.");
        Ok(Self { config, parts, weights: Arc::clone(&self.weights), memory: None })
    }

    pub fn has_weights_of(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.weights, &other.weights) || self.weights == other.weights
    }

    /// Checks that sequences of this length suit the attention pattern.
    pub fn check(&self, sequences: &Sequences) -> Result<()> {
        let tokens = sequences.tokens;
        limits::check_tokens(tokens)?;
        if let Attention::GlobalLocal { global, .. } = &self.config.attention {
            for index in global {
                ensure!(
                    *index < tokens,
                    InvalidInput,
                    "Global position {index} is past the end: the input has {tokens} tokens, counted from 0.",
                    index,
                    tokens
                );
            }
        }
        if let Attention::Linformer { max_tokens, .. } = self.config.attention {
            ensure!(
                tokens <= max_tokens,
                TooLarge,
                "This Linformer projects at most {max_tokens} tokens, and the input has {tokens}.",
                max_tokens,
                tokens
            );
        }
        Ok(())
    }

    /// The bytes that one block has in use at once, for each token.
    pub fn block_bytes(&self) -> u64 {
        self.config.block_bytes()
    }

    /// A pass with no dropout.
    pub fn pass<'a>(&'a self, wiring: &'a Wiring, sequences: &'a Sequences) -> Pass<'a> {
        let memory = self.memory.as_deref();
        let copies = std::slice::from_ref(wiring);
        Pass { weights: &self.weights, wiring, sequences, dropout: None, keep_maps: false, memory, past: None, copies }
    }

    /// Turns the input into vectors, ready for layer 0.
    pub fn embed(&self, batch: &Batch, pass: &Pass) -> Progress {
        let mut state = self.parts.stems.forward(batch, pass);
        if pass.wiring.input.has_nan {
            state.row_mut(batch.sequences.tokens - 1)[0] = f32::NAN;
        }
        Progress { next_layer: 0, embeddings: Arc::new(state.clone()), state }
    }

    /// Runs the next layer, if there is one.
    pub fn run_layer(&self, progress: &mut Progress, pass: &Pass) -> Option<Activations> {
        let block = self.parts.blocks.get(progress.next_layer)?;
        let x = if pass.wiring_of(&block.spec).reads_embeddings {
            Matrix::clone(&progress.embeddings)
        } else {
            std::mem::take(&mut progress.state)
        };
        let (y, activations) = block.forward(x, pass);
        progress.state = y;
        progress.next_layer += 1;
        Some(activations)
    }

    /// Runs the layers that are left, and the final norm.
    pub fn run_to_end(&self, mut progress: Progress, pass: &Pass) -> Matrix {
        while self.run_layer(&mut progress, pass).is_some() {}
        self.finish(&progress.state, pass)
    }

    /// From the last layer's output to the encoder's.
    pub fn finish(&self, x: &Matrix, pass: &Pass) -> Matrix {
        match &self.parts.final_norm {
            Some(norm) => norm.forward_along(pass.wiring.final_norm, x, pass),
            None => x.clone(),
        }
    }

    pub fn finish_backward(&self, x: &Matrix, dy: Matrix, pass: &Pass, gradients: &mut Gradients) -> Matrix {
        match &self.parts.final_norm {
            Some(norm) => norm.backward(x, dy, pass.weights, gradients),
            None => dy,
        }
    }
}
