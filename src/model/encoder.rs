//! The whole stack, with its weights.

use std::sync::Arc;

use super::block::Block;
use super::init;
use super::stem::Stems;
use crate::config::{Attention, Config};
use crate::error::{Result, ensure, fail};
use crate::kernel::Matrix;
use crate::limits;
use crate::nn::{Gradients, LayerNorm, Layout, Linear, Pass, Sequences, Weights, Wiring};

/// The layers of an encoder, which refer to its weights by id.
#[derive(Debug)]
pub struct Parts {
    pub layout: Layout,
    pub stems: Stems,
    pub blocks: Vec<Block>,
    final_norm: Option<LayerNorm>,
    /// From states to a score for each token of the vocabulary. Only a model trained here has one.
    pub readout: Option<Linear>,
}

/// Cloning one shares its weights until either copy changes them.
#[derive(Debug, Clone)]
pub struct Encoder {
    pub config: Config,
    pub parts: Arc<Parts>,
    pub weights: Arc<Weights>,
}

impl Parts {
    fn new(config: &Config) -> Self {
        let mut layout = Layout::default();
        let stems = Stems::new(&mut layout, config);
        let blocks = (0..config.layers).map(|layer| Block::new(&mut layout, config, layer)).collect();
        let final_norm = config.final_norm.then(|| LayerNorm::new(&mut layout, "final_norm", config.d_model));
        let trained = config.extras.training.is_some();
        let readout = trained.then(|| Linear::new(&mut layout, "readout", config.d_model, config.vocab_size));
        Self { layout, stems, blocks, final_norm, readout }
    }
}

impl Encoder {
    /// An encoder whose weights are all zero, for a checkpoint to fill.
    pub fn blank(config: Config) -> Result<Self> {
        config.validate()?;
        let parts = Parts::new(&config);
        let bytes = parts.layout.count(|_| true).saturating_mul(4);
        limits::reserve("This model", bytes, 4 * limits::PARAMETERS)?;
        Ok(Self { config, weights: Arc::new(parts.layout.allocate()), parts: Arc::new(parts) })
    }

    /// An untrained encoder.
    pub fn random(config: Config) -> Result<Self> {
        let mut encoder = Self::blank(config)?;
        let weights = Arc::make_mut(&mut encoder.weights);
        for slot in &encoder.parts.layout.slots {
            weights.write(slot, 0, &init::draw(slot, &encoder.config), false);
        }
        Ok(encoder)
    }

    /// The same weights under other masks.
    pub fn masked(&self, causal: bool, attention: Attention) -> Result<Self> {
        let own_weights = attention.has_own_weights() || self.config.attention.has_own_weights();
        ensure!(
            attention == self.config.attention || !own_weights,
            InvalidConfig,
            "Linformer and LSH have weights of their own, so a model cannot change to or from them once it is made."
        );
        let config = Config { causal, attention, ..self.config.clone() };
        config.validate()?;
        Ok(Self { config, ..self.clone() })
    }

    /// Checks that sequences of this length suit the attention pattern.
    pub fn check(&self, sequences: &Sequences) -> Result<()> {
        let tokens = sequences.tokens;
        ensure!(tokens <= limits::TOKENS, TooLarge, "{tokens} tokens are past the limit of {}.", limits::TOKENS);
        match self.config.attention {
            Attention::GlobalLocal { ref global, .. } => match global.iter().find(|&&index| index >= tokens) {
                Some(index) => fail!(
                    InvalidInput,
                    "Global position {index} is past the end: the input has {tokens} tokens, counted from 0."
                ),
                None => Ok(()),
            },
            Attention::Linformer { max_tokens, .. } if tokens > max_tokens => {
                fail!(TooLarge, "This Linformer projects at most {max_tokens} tokens, and the input has {tokens}.")
            }
            _ => Ok(()),
        }
    }

    /// The bytes that one block has in use at once, for each token.
    pub fn block_bytes(&self) -> u64 {
        4 * (14 * self.config.d_model as u64 + 2 * self.config.d_ff as u64)
    }

    /// A pass with no dropout.
    pub fn pass<'a>(&'a self, wiring: &'a Wiring, sequences: &'a Sequences) -> Pass<'a> {
        Pass { config: &self.config, weights: &self.weights, wiring, sequences, dropout: None, keep_maps: false }
    }

    /// Runs the layers from `first` on, and the final norm.
    pub fn forward_from(&self, first: usize, x: Matrix, pass: &Pass) -> Matrix {
        self.finish(&self.parts.blocks[first..].iter().fold(x, |x, block| block.forward(x, pass).0), pass)
    }

    /// From the last layer's output to the encoder's.
    pub fn finish(&self, x: &Matrix, pass: &Pass) -> Matrix {
        match self.parts.final_norm.as_ref().filter(|_| pass.wiring.normalize) {
            Some(norm) => norm.forward(x, pass),
            None => x.clone(),
        }
    }

    pub fn finish_backward(&self, x: &Matrix, dy: Matrix, pass: &Pass, gradients: &mut Gradients) -> Matrix {
        match self.parts.final_norm.as_ref().filter(|_| pass.wiring.normalize) {
            Some(norm) => norm.backward(x, dy, pass, gradients),
            None => dy,
        }
    }
}
