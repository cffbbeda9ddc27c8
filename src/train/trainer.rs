//! A training run, one step at a time.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::differentiate::{Outcome, Part, differentiate};
use super::evaluate::{HeldOut, evaluate};
use super::optimizer::{Descent, Update};
use super::options::{Precision, TrainOptions};
use super::precision::LossScale;
use super::recipe::Recipe;
use super::report::Run;
use super::tape::Memory;
use super::tasks::{Data, Example};
use crate::diagnosis::Finding;
use crate::error::Result;
use crate::limits;
use crate::model::Encoder;
use crate::nn::{Gradients, Weights};

/// Two batches of held-out samples every ten steps take about a tenth of the time.
const EVALUATE_EVERY: usize = 10;
/// The held-out samples behind the final figures.
const FINAL_SAMPLES: usize = 256;

/// What one step measured.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "js", derive(tsify::Tsify))]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Step {
    /// Counted from 1.
    pub step: usize,
    /// The cross-entropy on this step's batch, before the update.
    pub loss: f32,
    pub accuracy: f32,
    pub learning_rate: f32,
    /// Over all parameters, before clipping.
    pub gradient_norm: f32,
    /// The same for each layer.
    pub gradient_norms: Vec<f32>,
    /// Only with f16.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub loss_scale: Option<f32>,
    /// After the update, on the first step, every tenth and the last.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub held_out: Option<HeldOut>,
}

/// Where the time has gone, in milliseconds.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Timing {
    pub forward: f64,
    pub backward: f64,
    pub update: f64,
    pub evaluation: f64,
}

#[derive(Debug)]
pub struct Trainer {
    recipe: Recipe,
    data: Data,
    encoder: Encoder,
    /// The latest weights that gave a finite loss and gradient, and how many updates they had had.
    last_finite: (Weights, usize),
    descent: Descent,
    loss_scale: Option<LossScale>,
    history: Vec<Step>,
    diverged: bool,
    clock: fn() -> f64,
    timing: Timing,
    memory: Memory,
}

impl Trainer {
    /// `clock` gives milliseconds. It is passed in because the standard library has none in a browser.
    pub fn new(options: &TrainOptions, clock: fn() -> f64) -> Result<Self> {
        let (recipe, data) = Recipe::new(options)?;
        let encoder = Encoder::random(recipe.config.clone())?;
        Ok(Self::starting_from(encoder, recipe, data, clock))
    }

    pub(super) fn starting_from(encoder: Encoder, recipe: Recipe, data: Data, clock: fn() -> f64) -> Self {
        Self {
            last_finite: (Weights::clone(&encoder.weights), 0),
            descent: Descent::new(recipe.optimizer, &encoder.weights),
            loss_scale: (recipe.storage.precision == Precision::F16).then(LossScale::new),
            history: Vec::new(),
            diverged: false,
            timing: Timing::default(),
            memory: Memory::default(),
            recipe,
            data,
            encoder,
            clock,
        }
    }

    /// Trains on the next batch. A run that has diverged stays as it is, and repeats its last step's figures.
    pub fn step(&mut self) -> Step {
        if let (true, Some(last)) = (self.diverged, self.history.last()) {
            return last.clone();
        }
        let samples = self.data.training(self.history.len() + 1, self.recipe.batch, self.recipe.training_size);
        let parts = samples.chunks(samples.len().div_ceil(self.recipe.parts()));
        self.step_on(&parts.map(|samples| self.data.batch(samples)).collect::<Vec<_>>())
    }

    pub(super) fn step_on(&mut self, parts: &[Part]) -> Step {
        // A step that overflows f16 is done again at half the scale, so that every step counts.
        let (mut step, gradients) = loop {
            let (step, gradients) = self.measure(parts);
            let overflowed = step.loss.is_finite() && !step.gradient_norm.is_finite();
            if !(overflowed && self.loss_scale.as_mut().is_some_and(LossScale::back_off)) {
                break (step, gradients);
            }
        };
        let start = (self.clock)();
        self.diverged = !(step.loss.is_finite() && step.gradient_norm.is_finite() && self.update(&step, &gradients));
        let updated = (self.clock)();
        self.timing.update += updated - start;

        let last = step.step == self.recipe.steps;
        if !self.diverged && (last || step.step == 1 || step.step.is_multiple_of(EVALUATE_EVERY)) {
            let held_out = self.evaluate(if last { FINAL_SAMPLES } else { FINAL_SAMPLES.min(2 * self.recipe.batch) });
            self.diverged = !held_out.loss.is_finite();
            step.held_out = Some(held_out);
            self.timing.evaluation += (self.clock)() - updated;
        }
        if self.diverged {
            self.encoder.weights = Arc::new(self.last_finite.0.clone());
        }
        self.history.push(step.clone());
        step
    }

    /// The forward and backward passes. The gradients carry the loss scale; the step's norms do not.
    fn measure(&mut self, parts: &[Part]) -> (Step, Gradients) {
        let (encoder, step, start) = (&self.encoder, self.history.len() + 1, (self.clock)());
        let loss_scale = self.loss_scale.as_ref().map(|scale| scale.factor);
        let scale = loss_scale.unwrap_or(1.0);
        let Outcome { score, gradients, memory, times: [forward, backward] } =
            differentiate(encoder, &self.recipe, parts, step, scale, self.clock);
        let squared_norm = |layer| gradients.squared_norm(&encoder.parts.layout, layer);
        let squares: Vec<f64> = (0..encoder.config.layers).map(Some).map(squared_norm).collect();
        let norm = |square: f64| (square.sqrt() / f64::from(scale)) as f32;

        self.memory = memory;
        // On threads the passes overlap, so the time that went by is shared out between them.
        let (elapsed, share) = ((self.clock)() - start, forward / (forward + backward).max(f64::MIN_POSITIVE));
        self.timing.forward += elapsed * share;
        self.timing.backward += elapsed * (1.0 - share);
        let step = Step {
            step,
            loss: score.loss(),
            accuracy: score.accuracy(),
            learning_rate: self.recipe.rate(step) as f32,
            gradient_norm: norm(squares.iter().sum::<f64>() + squared_norm(None)),
            gradient_norms: squares.into_iter().map(norm).collect(),
            loss_scale,
            held_out: None,
        };
        (step, gradients)
    }

    /// Returns whether the new weights are finite.
    fn update(&mut self, step: &Step, gradients: &Gradients) -> bool {
        self.last_finite.0.0.clone_from(&self.encoder.weights.0);
        self.last_finite.1 = step.step - 1;
        // The 1e-6 is `clip_grad_norm_`'s.
        let clipping = self.recipe.clip.map_or(1.0, |clip| (clip / (step.gradient_norm + 1e-6)).min(1.0));
        let update = Update {
            step: step.step,
            rate: self.recipe.rate(step.step),
            factor: clipping / step.loss_scale.unwrap_or(1.0),
            weight_decay: self.recipe.weight_decay,
        };
        let weights = Arc::make_mut(&mut self.encoder.weights);
        self.descent.apply(weights, gradients, update);
        self.loss_scale.iter_mut().for_each(LossScale::succeed);
        // A fold has no early exit, so it vectorises.
        weights.0.iter().all(|array| array.iter().fold(true, |finite, weight| finite & weight.is_finite()))
    }

    fn evaluate(&self, samples: usize) -> HeldOut {
        evaluate(&self.encoder, &self.data, samples, self.recipe.batch)
    }

    fn run(&self) -> Run<'_> {
        let guessing_loss = self.data.guessing_loss();
        Run { recipe: &self.recipe, history: &self.history, diverged: self.diverged, guessing_loss }
    }

    /// Whether the planned steps are done, or the run has diverged.
    pub fn finished(&self) -> bool {
        self.diverged || self.history.len() >= self.recipe.steps
    }

    /// How many steps are planned.
    pub fn steps(&self) -> usize {
        self.recipe.steps
    }

    /// Plans this many more steps.
    pub fn extend(&mut self, steps: usize) {
        self.recipe.steps = self.recipe.steps.saturating_add(steps).min(limits::TRAINING_STEPS);
    }

    /// The model as it is now. It shares the weights until the next step.
    pub fn encoder(&self) -> Encoder {
        let mut encoder = self.encoder.clone();
        if let Some(record) = &mut encoder.config.extras.training {
            record.steps = if self.diverged { self.last_finite.1 } else { self.history.len() };
            record.learning = self.run().is_learning();
        }
        encoder
    }

    pub fn history(&self) -> &[Step] {
        &self.history
    }

    /// The share of held-out answers that the model gets right now.
    pub fn accuracy(&self) -> f32 {
        let last = self.history.last().filter(|last| last.step == self.recipe.steps && !self.diverged);
        match last.and_then(|last| last.held_out.as_ref()) {
            Some(held_out) => held_out.accuracy,
            None => self.evaluate(FINAL_SAMPLES).accuracy,
        }
    }

    /// What has gone wrong so far, root cause first.
    pub fn findings(&self) -> Vec<Finding> {
        self.run().findings()
    }

    pub fn example(&self, index: usize) -> Example {
        self.data.example(index)
    }

    pub fn timing(&self) -> Timing {
        self.timing
    }

    /// As measured in the latest step; zeros before the first.
    pub fn memory(&self) -> Memory {
        self.memory
    }
}
