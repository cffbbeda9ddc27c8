//! The rules that judge a training run. `suspects` then looks among the settings for what is behind each symptom.

use super::recipe::Recipe;
use super::suspects;
use super::trainer::Step;
use crate::config::{Attention, Task};
use crate::diagnosis::training::{LayerGradient, Overflow, Symptom, TrainingFault};
use crate::kernel::{larger, smaller};

/// How many times the largest layer's gradient norm may be the smallest's. Healthy runs reach about 100.
const UNEVEN_GRADIENTS: f32 = 1e3;
/// A loss above this share of guessing's has not begun to fall.
const STALLED: f32 = 0.8;
/// Much of a text cannot be predicted, so a healthy loss stays closer to guessing.
const STALLED_ON_TEXT: f32 = 0.9;
/// The held-out accuracy at which a task counts as solved.
const SOLVED: f32 = 0.9;
/// A window, a hash or a projection hides some right keys, so a healthy run with one solves only part of a task.
const SOLVED_IN_PART: f32 = 0.7;
/// A loss that is under this share of what it was [`TREND`] steps ago is still falling.
const FALLING: f32 = 0.8;
const TREND: usize = 50;
/// The steps that a run gets before it is expected to have learned anything.
const PATIENCE: usize = 100;
/// One batch is noisy, so rules look at this many steps.
const RECENT: usize = 20;

/// The largest layer's gradient norm over the smallest's; 1 if there is no gradient at all.
fn spread(norms: &[f32]) -> f32 {
    let largest = norms.iter().copied().fold(0.0, larger);
    let smallest = norms.iter().copied().fold(largest, smaller);
    if largest > 0.0 { largest / smallest } else { 1.0 }
}

/// `norms` has the gradient norm of each layer.
pub fn uneven_gradients(norms: &[f32]) -> Option<Symptom> {
    let layers = norms.iter().enumerate().map(|(layer, &norm)| LayerGradient { layer, norm });
    let smallest = layers.clone().min_by(|a, b| a.norm.total_cmp(&b.norm))?;
    let largest = layers.max_by(|a, b| a.norm.total_cmp(&b.norm))?;
    (spread(norms) > UNEVEN_GRADIENTS).then_some(Symptom::UnevenGradients { smallest, largest })
}

fn recent(history: &[Step]) -> &[Step] {
    &history[history.len().saturating_sub(RECENT)..]
}

/// NaN if there is no step yet.
fn recent_loss(history: &[Step]) -> f32 {
    let steps = recent(history);
    steps.iter().map(|step| step.loss).sum::<f32>() / steps.len() as f32
}

/// A run so far.
pub struct Run<'a> {
    pub recipe: &'a Recipe,
    pub history: &'a [Step],
    /// The steps that were planned at first. More steps do not put off the verdict on those.
    pub first_plan: usize,
    pub diverged: bool,
    pub guessing_loss: f32,
}

impl Run<'_> {
    /// Whether the loss is clearly below that of guessing.
    pub fn is_learning(&self) -> bool {
        let share = if self.recipe.task == Task::Masked { STALLED_ON_TEXT } else { STALLED };
        recent_loss(self.history) <= share * self.guessing_loss
    }

    /// The root cause comes first.
    pub fn faults(&self) -> Vec<TrainingFault> {
        let mut symptoms = Vec::new();
        if self.diverged {
            // Whatever else is odd just before a NaN is part of the same failure.
            symptoms.extend(self.divergence());
        } else {
            symptoms.extend(self.uneven_gradients());
            symptoms.extend(self.stall());
            symptoms.extend(self.overfitting().or_else(|| self.unsolved()));
        }
        if symptoms.is_empty() && self.history.len() < self.recipe.steps {
            symptoms.push(Symptom::Unfinished { steps: self.history.len(), planned: self.recipe.steps });
        }
        let explain = |symptom| TrainingFault { symptom, suspect: suspects::behind(symptom, self.recipe) };
        symptoms.into_iter().map(explain).collect()
    }

    fn divergence(&self) -> Option<Symptom> {
        let (last, before) = self.history.split_last()?;
        let overflow = if !last.loss.is_finite() {
            Overflow::Loss(last.loss)
        } else if !last.gradient_norm.is_finite() {
            Overflow::GradientNorm(last.gradient_norm)
        } else {
            Overflow::Update { rate: last.learning_rate }
        };
        let gradient_norms = match before {
            [first, .., latest] => Some((first.gradient_norm, latest.gradient_norm)),
            _ => None,
        };
        Some(Symptom::Diverged { step: last.step, overflow, gradient_norms })
    }

    /// Judges the median of the recent steps, since a single odd batch means nothing.
    fn uneven_gradients(&self) -> Option<Symptom> {
        let mut steps: Vec<&Step> = recent(self.history).iter().collect();
        steps.sort_by(|a, b| spread(&a.gradient_norms).total_cmp(&spread(&b.gradient_norms)));
        let median = steps.get(steps.len() / 2)?;
        uneven_gradients(&median.gradient_norms)
    }

    fn stall(&self) -> Option<Symptom> {
        let steps = self.history.len();
        // A slow rate is no fault in a run that is planned to be long.
        let half_way = (self.first_plan / 2).clamp(2 * PATIENCE, 10 * PATIENCE);
        let is_overdue = steps >= half_way.max(self.recipe.warmup + PATIENCE) || self.has_ended();
        let symptom = Symptom::Stalled { steps, loss: recent_loss(self.history), guessing_loss: self.guessing_loss };
        (is_overdue && !self.is_learning()).then_some(symptom)
    }

    /// Only the end is judged, since a healthy run can rest on a plateau on its way.
    fn unsolved(&self) -> Option<Symptom> {
        // No model gets every hidden word of a text right.
        if self.recipe.task == Task::Masked || !self.is_learning() || !self.has_ended() {
            return None;
        }
        let accuracy = self.history.iter().rev().find_map(|step| step.held_out.as_ref())?.accuracy;
        let sees_every_key = matches!(self.recipe.config.attention, Attention::Full { .. });
        let enough = if sees_every_key { SOLVED } else { SOLVED_IN_PART };
        let steps = self.history.len();
        let loss = recent_loss(self.history);
        let earlier_loss = recent_loss(&self.history[..steps.saturating_sub(TREND).max(1)]);
        let symptom = Symptom::Unsolved { steps, loss, accuracy, is_still_falling: loss <= FALLING * earlier_loss };
        (accuracy < enough).then_some(symptom)
    }

    fn has_ended(&self) -> bool {
        self.history.len() >= self.first_plan
    }

    /// Needs two evaluations in a row, since one can land on a passing spike.
    fn overfitting(&self) -> Option<Symptom> {
        let mut evaluated = self.history.iter().rev().filter(|step| step.held_out.is_some());
        let latest = self.overfitting_at(evaluated.next()?)?;
        self.overfitting_at(evaluated.next()?)?;
        Some(latest)
    }

    fn overfitting_at(&self, step: &Step) -> Option<Symptom> {
        let held_out_loss = step.held_out.as_ref()?.loss;
        let training_loss = recent_loss(&self.history[..step.step]);
        let are_apart = held_out_loss >= 2.0 * training_loss + 0.5;
        are_apart.then_some(Symptom::Overfitting { held_out_loss, training_loss })
    }
}
