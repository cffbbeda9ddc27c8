//! What makes a config possible.

use super::{Attention, Config, Norm, ResidualScale};
use crate::error::{Result, ensure};
use crate::limits;

/// Wider than any real layer, and small enough that three times it fits 32 bits.
const WIDTH: usize = 1 << 24;

fn within(name: &str, value: usize, least: usize, most: usize) -> Result<()> {
    ensure!(value >= least, InvalidConfig, "{name} must be at least {least}, not {value}.");
    ensure!(value <= most, TooLarge, "{name} is past the limit of {most}.");
    Ok(())
}

impl Config {
    /// Checks each field and how they combine. The total size is checked when weights are allocated.
    pub(crate) fn validate(&self) -> Result<()> {
        let Self { d_model, heads, eps, dropout, .. } = *self;
        within("dModel", d_model, 1, WIDTH)?;
        within("heads", heads, 1, usize::MAX)?;
        ensure!(
            d_model.is_multiple_of(heads),
            InvalidConfig,
            "{heads} heads do not divide dModel {d_model}: each head takes an equal share of it."
        );
        within("heads", heads, 1, limits::HEADS)?;
        within("layers", self.layers, 1, limits::LAYERS)?;
        within("dFf", self.d_ff, 1, 4 * WIDTH)?;
        within("vocabSize", self.vocab_size, 0, WIDTH)?;
        within("maxTokens", self.max_tokens, 1, limits::TOKENS)?;
        ensure!(eps as f32 > 0.0 && (eps as f32).is_finite(), InvalidConfig, "eps must be above 0, not {eps}.");
        ensure!((0.0..1.0).contains(&dropout), InvalidConfig, "dropout must be from 0 to below 1, not {dropout}.");
        ensure!(
            self.residual_scale == ResidualScale::None || self.norm == Norm::Post,
            InvalidConfig,
            "DeepNorm scales the residual inside a Post-LN block, so it needs norm \"post\"."
        );
        self.validate_attention()?;
        self.validate_extras()
    }

    fn validate_attention(&self) -> Result<()> {
        match self.attention {
            Attention::Full {} | Attention::Local { .. } | Attention::GlobalLocal { .. } => Ok(()),
            Attention::Strided { stride } => within("attention.stride", stride, 1, usize::MAX),
            Attention::Linformer { k, max_tokens } => {
                ensure!(
                    !self.causal,
                    InvalidConfig,
                    "Linformer cannot be causal: each slot mixes all tokens, later ones included."
                );
                within("attention.k", k, 1, limits::TOKENS)?;
                within("attention.maxTokens", max_tokens, 1, limits::TOKENS)
            }
            Attention::Lsh { buckets, chunk, rounds } => {
                within("attention.buckets", buckets, 2, 1024)?;
                ensure!(
                    buckets.is_multiple_of(2),
                    InvalidConfig,
                    "attention.buckets must be even, since angular hashing pairs each direction with its opposite."
                );
                within("attention.chunk", chunk, 1, limits::TOKENS)?;
                within("attention.rounds", rounds, 1, 16)
            }
        }
    }

    fn validate_extras(&self) -> Result<()> {
        within("the number of token types", self.extras.token_types, 0, 1024)?;
        if let Some(image) = &self.extras.image {
            within("the image size", image.size, 1, 2048)?;
            within("the patch size", image.patch, 1, image.size)?;
            within("the number of patches", image.side().pow(2), 1, limits::TOKENS / 2)?;
            let can_resize = image.processor.is_none_or(|processor| processor.resize.is_possible());
            ensure!(can_resize, InvalidConfig, "the size that pictures are resized to is out of range.");
        }
        if let Some(audio) = &self.extras.audio {
            within("the number of mel bands", audio.bands, 1, 256)?;
        }
        if let Some(training) = &self.extras.training {
            let fits = self.vocab_size > 0 && training.vocabulary.len() == self.vocab_size;
            ensure!(fits, InvalidConfig, "vocabSize must be the size of the trained vocabulary.");
        }
        Ok(())
    }
}
