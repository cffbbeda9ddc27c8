//! The public face of training.

use std::ops::ControlFlow;

use super::Model;
use crate::diagnosis::Finding;
use crate::error::{Result, ensure};
use crate::input::{Input, prepare};
use crate::train::{GradientFlow, Step, TrainOptions, Trainer, probe};

/// A finished run.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Trained {
    /// If the run diverged, it has the last finite weights.
    pub model: Model,
    /// The share of held-out answers that are right.
    pub accuracy: f32,
    pub history: Vec<Step>,
    /// What went wrong, root cause first, or the note `unfinished`. Empty for a healthy run.
    pub findings: Vec<Finding>,
}

impl Trainer {
    /// The run so far, as [`train`] returns it.
    pub fn result(&self) -> Trained {
        let model = Model::made_here(self.encoder());
        Trained { model, accuracy: self.accuracy(), history: self.history().to_vec(), findings: self.findings() }
    }
}

/// Trains a fresh model on a task. If `on_step` breaks, the run ends early and returns what it has.
///
/// ```
/// use std::ops::ControlFlow;
///
/// let trained = attnscope::train(&Default::default(), |_step| ControlFlow::Continue(()))?;
/// assert!(trained.accuracy > 0.99 && trained.findings.is_empty());
/// # Ok::<(), attnscope::Error>(())
/// ```
pub fn train(options: &TrainOptions, mut on_step: impl FnMut(&Step) -> ControlFlow<()>) -> Result<Trained> {
    let mut trainer = Trainer::new(options, || 0.0)?;
    while !trainer.finished() {
        let step = trainer.step();
        if on_step(&step).is_break() {
            break;
        }
    }
    Ok(trainer.result())
}

impl Model {
    /// How large each layer's gradient is, for the mean squared error between the output and `target`.
    ///
    /// `target` is `[batch, tokens, d_model]`; left out, it is drawn from N(0, 1) with the model's seed.
    pub fn gradients(&self, input: &Input, target: Option<&[f32]>) -> Result<GradientFlow> {
        let is_for_decoder = input.decoder_text.is_some() || input.decoder_ids.is_some();
        ensure!(!is_for_decoder, InvalidInput, "Gradients are the encoder's, so they take no decoder's tokens.");
        let prepared = prepare(input, &self.encoder, &self.tokenizer)?;
        probe(&self.encoder, &prepared.batch, target)
    }
}
