//! Which of a run's settings is likeliest to be behind a symptom.

use super::options::{Optimizer, Precision};
use super::recipe::Recipe;
use crate::config::{Attention, EmbeddingInit, Norm, Positions, ResidualScale, Task};
use crate::diagnosis::training::{Suspect, Symptom};

/// Looks at one setting, and names it if it is out of the ordinary.
type Check = fn(&Recipe) -> Option<Suspect>;

pub fn behind(symptom: Symptom, recipe: &Recipe) -> Suspect {
    // The likeliest comes first.
    let checks: &[Check] = match symptom {
        Symptom::Diverged { .. } | Symptom::ForwardOverflow { .. } | Symptom::BackwardOverflow(_) => {
            &[unclipped_sgd, half_precision, excessive_decay, no_norm, large_steps]
        }
        Symptom::UnevenGradients { .. } => &[unstable_start, wrong_rate],
        Symptom::Stalled { .. } => {
            &[blind_model, large_embeddings, excessive_decay, long_warmup, unstable_start, wrong_rate, few_steps]
        }
        Symptom::Unsolved { is_still_falling: true, .. } => &[few_steps, blind_model, long_warmup, wrong_rate],
        Symptom::Unsolved { .. } => {
            &[blind_model, large_embeddings, excessive_decay, little_data, long_warmup, wrong_rate, few_steps]
        }
        Symptom::Overfitting { .. } => &[little_data],
        Symptom::Unfinished { .. } => &[],
    };
    checks.iter().find_map(|check| check(recipe)).unwrap_or(Suspect::Unknown)
}

fn unclipped_sgd(recipe: &Recipe) -> Option<Suspect> {
    (recipe.clip.is_none() && recipe.optimizer == Optimizer::Sgd).then_some(Suspect::UnclippedSgd)
}

fn half_precision(recipe: &Recipe) -> Option<Suspect> {
    (recipe.storage.precision == Precision::F16).then_some(Suspect::HalfPrecision)
}

fn excessive_decay(recipe: &Recipe) -> Option<Suspect> {
    (recipe.weight_decay > 1.0).then_some(Suspect::WeightDecay { decay: recipe.weight_decay })
}

fn no_norm(recipe: &Recipe) -> Option<Suspect> {
    (recipe.config.norm == Norm::None).then_some(Suspect::NoNorm)
}

fn large_steps(recipe: &Recipe) -> Option<Suspect> {
    Some(Suspect::LargeSteps { usual_rate: recipe.usual_rate() })
}

/// A model that cannot see what the task needs, at any rate.
fn blind_model(recipe: &Recipe) -> Option<Suspect> {
    let Recipe { task, ref config, tokens, .. } = *recipe;
    if config.positions == Positions::None && task != Task::Lookup {
        return Some(Suspect::NoPositions);
    }
    if config.positions.is_rotary() && matches!(task, Task::Reverse | Task::Pointer) {
        return Some(Suspect::RelativePositions);
    }
    if config.causal && matches!(task, Task::Reverse | Task::Pointer | Task::Sort) {
        return Some(Suspect::CausalMask);
    }
    match (&config.attention, task) {
        (Attention::Local { .. } | Attention::GlobalLocal { .. }, Task::Fusion) => Some(Suspect::PatchesOutOfSight),
        // A hidden word can be guessed from its neighbours.
        (_, Task::Masked) => None,
        (Attention::Local { radius }, _) => {
            let reach = radius.saturating_mul(config.layers);
            (reach < tokens - 1).then_some(Suspect::NarrowWindow)
        }
        _ => None,
    }
}

fn large_embeddings(recipe: &Recipe) -> Option<Suspect> {
    let config = &recipe.config;
    let are_large = config.scale_embedding && config.embedding_init == EmbeddingInit::Unit;
    are_large.then_some(Suspect::LargeEmbeddings { rms: (config.d_model as f32).sqrt() })
}

fn little_data(recipe: &Recipe) -> Option<Suspect> {
    // A set is no limit if the run sees each sequence only once or twice.
    let seen = recipe.steps.saturating_mul(recipe.batch);
    match recipe.training_size {
        Some(count) if count < seen / 2 => Some(Suspect::FewSequences { count }),
        _ => (recipe.task == Task::Masked).then_some(Suspect::ShortText),
    }
}

fn long_warmup(recipe: &Recipe) -> Option<Suspect> {
    let rate = recipe.rate(recipe.steps);
    let ends_too_low = recipe.warmup > recipe.steps && rate < recipe.usual_rate() / 2.0;
    ends_too_low.then_some(Suspect::LongWarmup { warmup: recipe.warmup, rate })
}

/// Post-LN stacks collapse when their first steps are large (Xiong et al. 2020).
fn unstable_start(recipe: &Recipe) -> Option<Suspect> {
    let config = &recipe.config;
    let is_plain_post_norm = config.norm == Norm::Post && config.residual_scale == ResidualScale::None;
    let has_large_steps = recipe.peak_rate() >= recipe.usual_rate() / 2.0;
    if !(is_plain_post_norm && has_large_steps) {
        return None;
    }
    match config.layers {
        layers @ 12.. => Some(Suspect::DeepPostNorm { layers }),
        layers @ 3.. if recipe.warmup < 50 => Some(Suspect::NoWarmup { layers }),
        _ => None,
    }
}

fn wrong_rate(recipe: &Recipe) -> Option<Suspect> {
    let peak = recipe.peak_rate();
    let usual = recipe.usual_rate();
    // The usual rate is Adam's.
    if recipe.optimizer == Optimizer::Sgd {
        return Some(Suspect::Sgd { rate: peak });
    }
    match peak / usual {
        ..0.2 => Some(Suspect::RateTooLow { peak, usual }),
        2.0.. => Some(Suspect::RateTooHigh { peak, usual }),
        _ => None,
    }
}

fn few_steps(recipe: &Recipe) -> Option<Suspect> {
    let usual = recipe.usual_steps();
    (recipe.steps < usual).then_some(Suspect::FewSteps { usual })
}
