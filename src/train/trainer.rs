//! A training run, one step at a time.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::differentiate::differentiate;
use super::evaluate::{HeldOut, evaluate};
use super::optimizer::{OptimizerState, Update};
use super::options::{Precision, TrainOptions};
use super::precision::LossScale;
use super::recipe::Recipe;
use super::report::Run;
use super::tape::Memory;
use super::tasks::{Data, Example, LabelledBatch};
use crate::diagnosis::training::TrainingFault;
use crate::diagnosis::{self, Finding};
use crate::error::Result;
use crate::kernel::{all_finite, parallel};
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

/// The latest weights that gave a finite loss and gradient.
#[derive(Debug)]
struct LastFinite {
    weights: Weights,
    /// How many updates they have had.
    steps: usize,
}

#[derive(Debug)]
pub struct Trainer {
    recipe: Recipe,
    /// The steps that were planned before any were added.
    first_plan: usize,
    data: Data,
    encoder: Encoder,
    last_finite: LastFinite,
    optimizer: OptimizerState,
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
            last_finite: LastFinite { weights: Weights::clone(&encoder.weights), steps: 0 },
            optimizer: OptimizerState::new(recipe.optimizer, &encoder.weights),
            loss_scale: (recipe.storage.precision == Precision::F16).then(LossScale::new),
            history: Vec::new(),
            diverged: false,
            timing: Timing::default(),
            memory: Memory::default(),
            first_plan: recipe.steps,
            recipe,
            data,
            encoder,
            clock,
        }
    }

    /// Trains on the next batch. A run that has diverged stays as it is, and repeats its last step's figures.
    pub fn step(&mut self) -> Step {
        if self.diverged
            && let Some(last) = self.history.last()
        {
            return last.clone();
        }
        let samples = self.data.training(self.history.len() + 1, self.recipe.batch, self.recipe.training_size);
        let parts: Vec<LabelledBatch> =
            samples.chunks(self.recipe.part_size()).map(|part| self.data.batch(part)).collect();
        self.step_on(&parts)
    }

    pub(super) fn step_on(&mut self, parts: &[LabelledBatch]) -> Step {
        let (mut step, gradients) = self.measure_within_range(parts);
        self.diverged = !step.loss.is_finite() || !step.gradient_norm.is_finite();
        if !self.diverged {
            self.update(&step, &gradients);
        }
        if !self.diverged {
            step.held_out = self.evaluate_if_due(step.step);
        }
        if self.diverged {
            self.encoder.weights = Arc::new(self.last_finite.weights.clone());
        }
        self.history.push(step.clone());
        step
    }

    /// A step that overflows f16 is done again at half the loss scale, so that every step counts.
    fn measure_within_range(&mut self, parts: &[LabelledBatch]) -> (Step, Gradients) {
        loop {
            let (step, gradients) = self.measure(parts);
            let overflowed = step.loss.is_finite() && !step.gradient_norm.is_finite();
            let tries_again = overflowed && self.loss_scale.as_mut().is_some_and(LossScale::back_off);
            if !tries_again {
                return (step, gradients);
            }
        }
    }

    /// The forward and backward passes. The gradients carry the loss scale; the step's norms do not.
    fn measure(&mut self, parts: &[LabelledBatch]) -> (Step, Gradients) {
        let start = (self.clock)();
        let number = self.history.len() + 1;
        let loss_scale = self.loss_scale.as_ref().map(|scale| scale.factor);
        let factor = loss_scale.unwrap_or(1.0);
        let outcome = differentiate(&self.encoder, &self.recipe, parts, number, factor, self.clock);

        let squared_norm = |layer| outcome.gradients.squared_norm(&self.encoder.parts.layout, layer);
        let in_layers = parallel::map(self.encoder.config.layers, |layer| squared_norm(Some(layer)));
        let outside_layers = squared_norm(None);
        let norm = |square: f64| (square.sqrt() / f64::from(factor)) as f32;
        let step = Step {
            step: number,
            loss: outcome.score.loss(),
            accuracy: outcome.score.accuracy(),
            learning_rate: self.recipe.rate(number) as f32,
            gradient_norm: norm(in_layers.iter().sum::<f64>() + outside_layers),
            gradient_norms: in_layers.into_iter().map(norm).collect(),
            loss_scale,
            held_out: None,
        };

        // On threads the passes overlap, so the time that went by is shared out between them.
        let elapsed = (self.clock)() - start;
        let both_passes = outcome.forward_milliseconds + outcome.backward_milliseconds;
        let forward_share = outcome.forward_milliseconds / both_passes.max(f64::MIN_POSITIVE);
        self.timing.forward += elapsed * forward_share;
        self.timing.backward += elapsed * (1.0 - forward_share);
        self.memory = outcome.memory;
        (step, outcome.gradients)
    }

    /// Changes the weights. The run has diverged if one of them is then not finite.
    fn update(&mut self, step: &Step, gradients: &Gradients) {
        let start = (self.clock)();
        parallel::for_each_mut(&mut self.last_finite.weights.arrays, |index, kept| {
            kept.values_mut().copy_from_slice(&self.encoder.weights.arrays[index].all());
        });
        self.last_finite.steps = step.step - 1;
        let clipping = match self.recipe.clip {
            // The 1e-6 is `clip_grad_norm_`'s.
            Some(clip) => (clip / (step.gradient_norm + 1e-6)).min(1.0),
            None => 1.0,
        };
        let update = Update {
            step: step.step,
            rate: self.recipe.rate(step.step),
            factor: clipping / step.loss_scale.unwrap_or(1.0),
            weight_decay: self.recipe.weight_decay,
        };
        let weights = Arc::make_mut(&mut self.encoder.weights);
        self.optimizer.apply(weights, gradients, update);
        self.diverged = !weights.arrays.iter().all(|array| all_finite(&array.all()));
        if let Some(loss_scale) = &mut self.loss_scale {
            loss_scale.succeed();
        }
        self.timing.update += (self.clock)() - start;
    }

    /// The run has diverged if the held-out loss is not finite.
    fn evaluate_if_due(&mut self, step: usize) -> Option<HeldOut> {
        let samples = if step == self.recipe.steps {
            FINAL_SAMPLES
        } else if step == 1 || step.is_multiple_of(EVALUATE_EVERY) {
            FINAL_SAMPLES.min(2 * self.recipe.batch)
        } else {
            return None;
        };
        let start = (self.clock)();
        let held_out = self.evaluate(samples);
        self.diverged = !held_out.loss.is_finite();
        self.timing.evaluation += (self.clock)() - start;
        Some(held_out)
    }

    fn evaluate(&self, samples: usize) -> HeldOut {
        evaluate(&self.encoder, &self.data, samples, &self.recipe)
    }

    fn run(&self) -> Run<'_> {
        let guessing_loss = self.data.guessing_loss();
        Run {
            recipe: &self.recipe,
            history: &self.history,
            first_plan: self.first_plan,
            diverged: self.diverged,
            guessing_loss,
        }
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
        if let Some(record) = &mut encoder.config.training {
            record.steps = if self.diverged { self.last_finite.steps } else { self.history.len() };
            record.learning = self.run().is_learning();
        }
        encoder
    }

    pub fn history(&self) -> &[Step] {
        &self.history
    }

    /// The share of held-out answers that the model gets right now.
    pub fn accuracy(&self) -> f32 {
        // The last planned step has measured it already.
        if let Some(Step { step, held_out: Some(held_out), .. }) = self.history.last()
            && *step == self.recipe.steps
            && !self.diverged
        {
            return held_out.accuracy;
        }
        self.evaluate(FINAL_SAMPLES).accuracy
    }

    /// What has gone wrong so far, root cause first.
    pub fn findings(&self) -> Vec<Finding> {
        diagnosis::of_training(self.faults())
    }

    /// The numbers behind the findings.
    pub(super) fn faults(&self) -> Vec<TrainingFault> {
        self.run().faults()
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
