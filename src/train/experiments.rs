//! Runs that fail in a known way, each with the change that cures it.

use macro_rules_attribute::apply;

use super::options::{Optimizer, TrainOptions};
use crate::config::{EmbeddingInit, Norm, Options, Positions, ResidualScale, Task, choice};
use crate::language::t;

/// A way for training to go wrong.
#[apply(choice)]
pub enum Experiment {
    RateTooLow,
    RateTooHigh,
    LargeEmbeddings,
    NoWarmup,
    VanishingGradients,
    ExplodingGradients,
    Overfitting,
    DeepStack,
}

impl Experiment {
    pub fn title(self) -> &'static str {
        match self {
            Self::RateTooLow => t("Learning rate too low"),
            Self::RateTooHigh => t("Learning rate too high"),
            Self::LargeEmbeddings => t("Embeddings too large"),
            Self::NoWarmup => t("No warm-up"),
            Self::VanishingGradients => t("Vanishing gradients"),
            Self::ExplodingGradients => t("Exploding gradients"),
            Self::Overfitting => t("Overfitting"),
            Self::DeepStack => t("24 layers"),
        }
    }

    pub fn explanation(self) -> &'static str {
        match self {
            Self::RateTooLow => t("At a constant rate of 0.00001 the weights barely move, and the loss stays flat."),
            Self::RateTooHigh => t("At a constant rate of 0.3 each step overshoots, and the loss never settles."),
            Self::LargeEmbeddings => {
                t("N(0,1) embeddings times √d_model drown the positions, so the model cannot tell where a token is.")
            }
            Self::NoWarmup => t(
                "Six Post-LN layers start at the full rate. The first steps make all tokens look alike, and the model never recovers.",
            ),
            Self::VanishingGradients => t(
                "The schedule starts at its peak. Six Post-LN layers collapse, and almost no gradient reaches the first ones.",
            ),
            Self::ExplodingGradients => t(
                "With no LayerNorm and no clipping, each SGD step makes the next gradient larger, until the loss is NaN.",
            ),
            Self::Overfitting => t(
                "With only 8 training sequences the model memorises them. The training loss falls while the held-out loss rises.",
            ),
            Self::DeepStack => t(
                "24 Post-LN layers magnify every update, and the loss stays at guessing. DeepNorm strengthens the residual path.",
            ),
        }
    }

    /// The label of the button that applies the cure.
    pub fn cure(self) -> &'static str {
        match self {
            Self::RateTooLow | Self::RateTooHigh => t("Use the warm-up schedule"),
            Self::LargeEmbeddings => t("Use scaled embeddings"),
            Self::NoWarmup | Self::VanishingGradients => t("Warm up over 200 steps"),
            Self::ExplodingGradients => t("Clip gradients at 1"),
            Self::Overfitting => t("Train on 256 sequences"),
            Self::DeepStack => t("Use DeepNorm"),
        }
    }

    pub fn broken(self) -> TrainOptions {
        let base = TrainOptions { task: Some(Task::Reverse), steps: Some(200), ..TrainOptions::default() };
        let small =
            Options { d_model: Some(16), heads: Some(1), layers: Some(1), d_ff: Some(32), ..Options::default() };
        let stack = |layers| TrainOptions {
            model: Some(Options { layers: Some(layers), heads: Some(2), ..small.clone() }),
            batch: Some(16),
            steps: Some(300),
            ..base.clone()
        };
        match self {
            Self::RateTooLow => TrainOptions { learning_rate: Some(1e-5), ..base },
            Self::RateTooHigh => TrainOptions { learning_rate: Some(0.3), ..base },
            Self::LargeEmbeddings => {
                TrainOptions { model: Some(Options { embedding_init: Some(EmbeddingInit::Unit), ..small }), ..base }
            }
            // The rate stays this high after the cure, and batches of 16 would leave the accuracy wandering.
            Self::NoWarmup => TrainOptions { learning_rate: Some(0.02), batch: Some(32), ..stack(6) },
            Self::VanishingGradients => TrainOptions { rate_scale: Some(0.5), warmup: Some(1), ..stack(6) },
            Self::ExplodingGradients => TrainOptions {
                // With sinusoids, SGD at this rate would not get past two answers in three even when it is clipped.
                model: Some(Options {
                    layers: Some(4),
                    norm: Some(Norm::None),
                    positions: Some(Positions::Learned),
                    ..small
                }),
                steps: Some(400),
                optimizer: Some(Optimizer::Sgd),
                learning_rate: Some(1.0),
                clip: Some(0.0),
                ..base
            },
            Self::Overfitting => TrainOptions { training_size: Some(8), ..base },
            Self::DeepStack => TrainOptions { rate_scale: Some(0.5), steps: Some(200), ..stack(24) },
        }
    }

    /// The broken run with one setting changed.
    pub fn cured(self) -> TrainOptions {
        let mut options = self.broken();
        match self {
            Self::RateTooLow | Self::RateTooHigh => options.learning_rate = None,
            Self::LargeEmbeddings => options.model.get_or_insert_default().embedding_init = Some(EmbeddingInit::Scaled),
            Self::NoWarmup | Self::VanishingGradients => options.warmup = Some(200),
            Self::ExplodingGradients => options.clip = Some(1.0),
            Self::Overfitting => options.training_size = Some(256),
            Self::DeepStack => options.model.get_or_insert_default().residual_scale = Some(ResidualScale::Deepnorm),
        }
        options
    }
}
