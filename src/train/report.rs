//! The rules that judge a training run. Measurements decide whether one fires; the settings only choose its advice.

use super::options::{Optimizer, Precision};
use super::recipe::Recipe;
use super::trainer::Step;
use crate::config::{Attention, EmbeddingInit, Norm, Positions, ResidualScale, Task};
use crate::diagnosis::{Finding, Rule};

/// Healthy runs reach about 100.
const UNEVEN_GRADIENTS: f32 = 1e3;
/// A loss above this share of guessing's has not begun to fall.
const STALLED: f32 = 0.8;
/// Much of a text cannot be predicted, so a healthy loss stays closer to guessing.
const STALLED_ON_TEXT: f32 = 0.9;
/// Steps past the warm-up that a run gets before it is called stalled.
const PATIENCE: usize = 100;
/// One batch is noisy, so rules look at this many steps.
const RECENT: usize = 20;

/// The largest layer's gradient norm over the smallest's; 1 if there is no gradient at all.
fn spread(norms: &[f32]) -> f32 {
    let most = norms.iter().copied().fold(0.0, f32::max);
    if most > 0.0 { most / norms.iter().copied().fold(most, f32::min) } else { 1.0 }
}

/// `gradient-flow`, if the layers' gradient norms differ too much.
pub fn gradient_flow(norms: &[f32], advice: impl Into<String>) -> Option<Finding> {
    let ratio = Some(spread(norms)).filter(|&ratio| ratio > UNEVEN_GRADIENTS)?;
    let by_norm = |a: &usize, b: &usize| norms[*a].total_cmp(&norms[*b]);
    let (least, most) = ((0..norms.len()).min_by(by_norm)?, (0..norms.len()).max_by(by_norm)?);
    let comparison = match ratio.is_finite() {
        true => format!("{:.1e}, which is {ratio:.1e} times smaller than", norms[least]),
        false => "zero, against".into(),
    };
    let message = format!(
        "Layer {least}'s gradient norm is {comparison} layer {most}'s {:.1e}. Healthy layers differ by 100 times at most.",
        norms[most]
    );
    Some(Finding::new(Rule::GradientFlow, message, advice).in_layer(least))
}

pub struct Run<'a> {
    pub recipe: &'a Recipe,
    pub history: &'a [Step],
    pub diverged: bool,
    pub guessing_loss: f32,
}

fn recent(history: &[Step]) -> &[Step] {
    &history[history.len().saturating_sub(RECENT)..]
}

/// NaN if there is no step yet.
fn recent_loss(history: &[Step]) -> f32 {
    recent(history).iter().map(|step| step.loss).sum::<f32>() / recent(history).len() as f32
}

impl Run<'_> {
    pub fn is_learning(&self) -> bool {
        let share = if self.recipe.task == Task::Masked { STALLED_ON_TEXT } else { STALLED };
        recent_loss(self.history) <= share * self.guessing_loss
    }

    pub fn findings(&self) -> Vec<Finding> {
        // Whatever else is odd just before a NaN is part of the same blow-up.
        let findings = match self.diverged {
            true => vec![self.divergence()],
            false => vec![self.uneven_gradients(), self.stall(), self.overfitting()],
        };
        findings.into_iter().flatten().collect()
    }

    fn divergence(&self) -> Option<Finding> {
        let (last, before) = self.history.split_last()?;
        let what = match (last.loss.is_finite(), last.gradient_norm.is_finite()) {
            (false, _) => format!("the loss was {}", last.loss),
            (_, false) => format!("the gradient norm was {}", last.gradient_norm),
            _ => format!("an update at rate {:.1e} made the model overflow", last.learning_rate),
        };
        let growth = before.first().zip(before.last()).map_or(String::new(), |(first, latest)| {
            format!(" The gradient norm had gone from {:.1e} to {:.1e}.", first.gradient_norm, latest.gradient_norm)
        });
        let message =
            format!("At step {} {what}.{growth} Training stopped, and kept the last finite weights.", last.step);
        let recipe = self.recipe;
        let advice = if recipe.clip.is_none() && recipe.optimizer == Optimizer::Sgd {
            "The gradients exploded: each large step made the next one larger. Clip the gradient norm at 1.".into()
        } else if recipe.storage.precision == Precision::F16 {
            "f16 ends at 65,504, and a value went past it. Use bf16, which has f32's range, or lower the rate.".into()
        } else if let Some(advice) = self.excessive_decay() {
            advice
        } else if recipe.config.norm == Norm::None {
            "With no LayerNorm, nothing bounds the activations. Turn it on, or lower the learning rate.".into()
        } else {
            format!("The steps are too large. Lower the learning rate to about {:.1e}.", recipe.usual_rate())
        };
        Some(Finding::new(Rule::Diverged, message, advice))
    }

    /// Judges the median of the recent steps, since a single odd batch means nothing.
    fn uneven_gradients(&self) -> Option<Finding> {
        let mut steps: Vec<&Step> = recent(self.history).iter().collect();
        steps.sort_by(|a, b| spread(&a.gradient_norms).total_cmp(&spread(&b.gradient_norms)));
        let cause = self.unstable_start().or_else(|| self.wrong_rate()).unwrap_or_else(|| {
            "Gradients fade on their way through the layers. Use Pre-LN or DeepNorm, or a lower learning rate.".into()
        });
        gradient_flow(&steps.get(steps.len() / 2)?.gradient_norms, cause)
    }

    fn stall(&self) -> Option<Finding> {
        let steps = self.history.len();
        if steps < self.recipe.warmup + PATIENCE || self.is_learning() {
            return None;
        }
        let (loss, guessing) = (recent_loss(self.history), self.guessing_loss);
        let message = format!("After {steps} steps the training loss is {loss:.2}, and guessing gives {guessing:.2}.");
        let cause = self.blind_model().or_else(|| self.large_embeddings()).or_else(|| self.excessive_decay());
        let advice = cause.or_else(|| self.unstable_start()).or_else(|| self.wrong_rate()).unwrap_or_else(|| {
            "No setting stands out. Train for longer, halve the learning rate, or give the model more width.".into()
        });
        Some(Finding::new(Rule::LossStalled, message, advice))
    }

    /// Needs two evaluations in a row, since one can land on a passing spike.
    fn overfitting(&self) -> Option<Finding> {
        let mut evaluations = self
            .history
            .iter()
            .rev()
            .filter_map(|step| Some((step.held_out.as_ref()?.loss, recent_loss(&self.history[..step.step]))));
        let apart = |&(held_out, training): &(f32, f32)| held_out >= 2.0 * training + 0.5;
        let (held_out, training) = evaluations.next().filter(apart)?;
        evaluations.next().filter(apart)?;
        let message = format!("The held-out loss is {held_out:.2}, while the training loss is {training:.3}.");
        let advice = match (self.recipe.training_size, self.recipe.task) {
            (Some(size), _) => format!(
                "The model has memorised its {size} training sequences instead of the rule. Train on {} or more.",
                size.saturating_mul(4).max(256)
            ),
            (None, Task::Masked) => {
                "The model has memorised the text. Use a longer one, add dropout, or stop earlier.".into()
            }
            (None, _) => {
                "The model fits its latest batches and little else. Use larger batches or a lower rate.".into()
            }
        };
        Some(Finding::new(Rule::Overfitting, message, advice))
    }

    /// A model that cannot see what the task needs, at any rate.
    fn blind_model(&self) -> Option<String> {
        let Recipe { task, ref config, tokens, .. } = *self.recipe;
        let advice = match config.attention {
            _ if config.positions == Positions::None && task != Task::Lookup => {
                "The model has no positions, so it cannot tell where a token is. Use sinusoidal or learned positions."
            }
            _ if config.causal && matches!(task, Task::Reverse | Task::Pointer | Task::Sort) => {
                "A causal mask hides later tokens, and this task's answers depend on them. Turn it off."
            }
            Attention::Local { .. } | Attention::GlobalLocal { .. } if task == Task::Fusion => {
                "Under local attention the words cannot see the patches. Use full attention."
            }
            Attention::Local { radius }
                if radius.saturating_mul(config.layers) < tokens - 1 && task != Task::Masked =>
            {
                "The local window does not reach across the sequence. Widen the radius, or add layers."
            }
            _ => return None,
        };
        Some(advice.into())
    }

    fn large_embeddings(&self) -> Option<String> {
        let config = &self.recipe.config;
        (config.scale_embedding && config.embedding_init == EmbeddingInit::Unit).then(|| {
            format!(
                "N(0,1) embeddings times √dModel have an RMS of {:.1}, which drowns the positions and saturates layer 0. \
                 Use the scaled embedding.",
                (config.d_model as f32).sqrt()
            )
        })
    }

    fn excessive_decay(&self) -> Option<String> {
        let decay = self.recipe.weight_decay;
        (decay > 1.0).then(|| format!("A weight decay of {decay} erases what each step learns. Use 0.1 or less."))
    }

    /// Post-LN stacks collapse when their first steps are large (Xiong et al. 2020).
    fn unstable_start(&self) -> Option<String> {
        let Recipe { ref config, warmup, .. } = *self.recipe;
        let (layers, plain) =
            (config.layers, config.norm == Norm::Post && config.residual_scale == ResidualScale::None);
        if !plain || self.peak_rate() < self.recipe.usual_rate() / 2.0 {
            None
        } else if layers >= 12 {
            Some(format!(
                "{layers} Post-LN layers magnify each update until all tokens look alike. Use DeepNorm or Pre-LN."
            ))
        } else if layers >= 3 && warmup < 50 {
            Some(format!(
                "With no real warm-up, the first large steps made all tokens look alike in these {layers} Post-LN layers. \
                 Warm up over 200 steps, or use Pre-LN."
            ))
        } else {
            None
        }
    }

    fn peak_rate(&self) -> f64 {
        self.recipe.rate(self.recipe.warmup.max(1))
    }

    fn wrong_rate(&self) -> Option<String> {
        let (peak, usual) = (self.peak_rate(), self.recipe.usual_rate());
        let verdict = match peak / usual {
            _ if self.recipe.optimizer == Optimizer::Sgd => {
                return Some(format!("Plain SGD at rate {peak:.1e} gives every weight the same step size. Use Adam."));
            }
            ..0.2 => "too low for the weights to move",
            2.0.. => "so high that each step undoes the last",
            _ => return None,
        };
        Some(format!(
            "A learning rate of {peak:.1e} is {verdict}. Use the default schedule, which peaks at {usual:.1e}."
        ))
    }
}
