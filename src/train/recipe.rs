//! From a caller's options to the checked settings of a run.

use super::options::{Optimizer, Precision, TrainOptions};
use super::tape::Storage;
use super::tasks::Data;
use crate::config::{Attention, Config, Inputs, Options, Task, TrainingRecord};
use crate::error::{Result, ensure};
use crate::language::t;
use crate::limits;
use crate::nn::Dropout;

/// Leaves room to type more than a task's length, and keeps learned positions and Linformer's projections small.
const TYPED_TOKENS: usize = 64;
const DEFAULT_WARMUP: usize = 100;

/// What is known to solve a task.
struct Defaults {
    d_model: usize,
    heads: usize,
    layers: usize,
    steps: usize,
    batch: usize,
    rate_scale: f64,
    weight_decay: f64,
}

fn defaults(task: Task) -> Defaults {
    let small =
        Defaults { d_model: 16, heads: 1, layers: 1, steps: 300, batch: 32, rate_scale: 1.0, weight_decay: 0.0 };
    let larger = Defaults { d_model: 32, heads: 2, layers: 2, steps: 400, ..small };
    match task {
        Task::Reverse => small,
        Task::Pointer => Defaults { rate_scale: 0.5, ..small },
        // In lookup and fusion a head can saturate on the wrong key, where it gets no gradient. The decay frees it.
        Task::Lookup => Defaults { steps: 400, weight_decay: 0.2, ..small },
        Task::Fusion => Defaults { heads: 4, layers: 1, batch: 16, rate_scale: 0.4, weight_decay: 0.1, ..larger },
        Task::Sort => Defaults { steps: 500, batch: 64, rate_scale: 0.2, ..larger },
        Task::Masked => Defaults { rate_scale: 0.5, ..larger },
    }
}

#[derive(Debug, Clone)]
pub struct Recipe {
    pub task: Task,
    pub config: Config,
    pub steps: usize,
    pub seed: u64,
    pub batch: usize,
    /// Positions in a sequence, patches included.
    pub tokens: usize,
    pub warmup: usize,
    pub constant_rate: Option<f64>,
    pub rate_scale: f64,
    pub optimizer: Optimizer,
    pub clip: Option<f32>,
    pub weight_decay: f32,
    pub training_size: Option<usize>,
    pub storage: Storage,
}

impl Recipe {
    /// The settings, and the data that they describe.
    pub fn new(options: &TrainOptions) -> Result<(Self, Data)> {
        validate(options)?;
        let task = options.task.unwrap_or(Task::Reverse);
        let model = options.model.clone().unwrap_or_default();
        let seed = options.seed.or(model.seed).unwrap_or(1);
        let data = Data::new(task, options.length.unwrap_or(8), options.text.as_deref(), seed)?;
        let config = config(model, task, seed, &data)?;
        let usual_warmup = if options.learning_rate.is_some() { 0 } else { DEFAULT_WARMUP };
        let clip = options.clip.unwrap_or(1.0) as f32;
        let recipe = Self {
            task,
            steps: options.steps.unwrap_or(defaults(task).steps),
            seed,
            batch: options.batch.unwrap_or(defaults(task).batch),
            tokens: data.sequences(1).tokens,
            warmup: options.warmup.unwrap_or(usual_warmup),
            constant_rate: options.learning_rate,
            rate_scale: options.rate_scale.unwrap_or(usual_rate_scale(task, &config)),
            optimizer: options.optimizer.unwrap_or(Optimizer::Adam),
            clip: (clip > 0.0).then_some(clip),
            weight_decay: options.weight_decay.unwrap_or(defaults(task).weight_decay) as f32,
            training_size: options.training_size,
            storage: Storage {
                checkpointing: options.checkpointing.unwrap_or(false),
                precision: options.precision.unwrap_or(Precision::F32),
            },
            config,
        };
        limits::reserve(t("Training this model with this batch"), recipe.bytes(), limits::WORKING_BYTES)?;
        Ok((recipe, data))
    }

    /// The learning rate at a step, counted from 1.
    pub fn rate(&self, step: usize) -> f64 {
        match self.constant_rate {
            Some(rate) => {
                let share_of_warmup = step as f64 / self.warmup.max(1) as f64;
                rate * share_of_warmup.min(1.0)
            }
            None => self.rate_scale * schedule(self.config.d_model, self.warmup, step),
        }
    }

    /// The rate at the end of the warm-up.
    pub fn peak_rate(&self) -> f64 {
        self.rate(self.warmup.max(1))
    }

    pub fn usual_steps(&self) -> usize {
        defaults(self.task).steps
    }

    /// The highest rate that the default settings would use on this model.
    pub fn usual_rate(&self) -> f64 {
        usual_rate_scale(self.task, &self.config) * schedule(self.config.d_model, DEFAULT_WARMUP, DEFAULT_WARMUP)
    }

    /// Each part of each step's batch gets masks of its own.
    pub fn dropout(&self, step: usize, part: usize) -> Option<Dropout> {
        let rate = self.config.dropout as f32;
        let step = step * self.parts() + part;
        (rate > 0.0).then_some(Dropout { rate, seed: self.seed, step })
    }

    /// Into how many parts a batch is cut, for threads to share. How many threads there are must play no part.
    ///
    /// Each has gradients of its own to clear and add. A tiny step is not worth that, and nor is a large model,
    /// whose matrix products are long enough to be shared.
    pub fn parts(&self) -> usize {
        let Config { d_model, d_ff, layers, .. } = self.config;
        let weights = limits::product(&[layers, d_model, 4 * self.config.inner_width() + 2 * d_ff]);
        let rows = limits::product(&[self.batch, self.tokens]);
        let is_worthwhile = weights <= 2_000_000 && weights.saturating_mul(rows) >= 16_000_000;
        if !is_worthwhile {
            return 1;
        }
        let parts = (rows / 64).clamp(1, 8) as usize;
        parts.min(self.batch)
    }

    /// How many samples each part has, but for the last.
    pub fn part_size(&self) -> usize {
        self.batch.div_ceil(self.parts())
    }

    /// An estimate of the most that a step holds, made before anything is allocated.
    fn bytes(&self) -> u64 {
        let Config { d_model, d_ff, layers, vocab_size, max_tokens, .. } = self.config;
        let slots = if let Attention::Linformer { k, .. } = self.config.attention { k } else { 0 };
        let rows = limits::product(&[self.batch, self.tokens]);
        // Beside the weights: each part's gradients, Adam's two moments, the last finite ones and a snapshot.
        let copies = (self.parts() + 4) * size_of::<f32>();
        let blocks = limits::product(&[copies, layers, d_model, 4 * self.config.inner_width() + 2 * d_ff]);
        let linformer = limits::product(&[copies, layers, 2 * slots, max_tokens]);
        let tables = limits::product(&[copies, d_model, 2 * vocab_size + max_tokens]);
        let activations = self.storage.bytes(&self.config, rows);
        // The logits, their gradient and its packed copy, and the samples themselves.
        let logits = rows.saturating_mul(12 * vocab_size as u64 + 256);
        [blocks, linformer, tables, activations, logits].into_iter().fold(0, u64::saturating_add)
    }
}

/// dModel^−0.5 · min(step^−0.5, step · warmup^−1.5)
fn schedule(d_model: usize, warmup: usize, step: usize) -> f64 {
    let step = step as f64;
    let rising = step * (warmup.max(1) as f64).powf(-1.5);
    let falling = step.powf(-0.5);
    (d_model as f64).powf(-0.5) * falling.min(rising)
}

/// The schedule suits a task's own small model. Wider and deeper ones need less of it.
fn usual_rate_scale(task: Task, config: &Config) -> f64 {
    let for_width = 4.0 / (config.d_model as f64).sqrt();
    let for_depth = 1.5 / config.layers as f64;
    defaults(task).rate_scale.min(for_width).min(for_depth)
}

fn validate(options: &TrainOptions) -> Result<()> {
    for (name, count) in [("steps", options.steps), ("batch", options.batch), ("trainingSize", options.training_size)] {
        ensure!(count != Some(0), InvalidConfig, "{name} must be at least 1, not 0.", name);
    }
    for (name, count) in [("steps", options.steps), ("warmup", options.warmup)] {
        let most = limits::TRAINING_STEPS;
        ensure!(count.unwrap_or(0) <= most, TooLarge, "{name} is past the limit of {most}.", name, most);
    }
    for (name, value) in [
        ("learningRate", options.learning_rate),
        ("rateScale", options.rate_scale),
        ("clip", options.clip),
        ("weightDecay", options.weight_decay),
    ] {
        let value = value.unwrap_or(0.0);
        let possible = value >= 0.0 && (value as f32).is_finite();
        ensure!(
            possible,
            InvalidConfig,
            "{name} must be a finite number, 0 or more, not {value}.",
            name,
            value = format!("{value:?}")
        );
    }
    Ok(())
}

/// The caller's model, with only the stems and the vocabulary that the task uses.
fn config(mut model: Options, task: Task, seed: u64, data: &Data) -> Result<Config> {
    if model.preset.is_none() {
        let defaults = defaults(task);
        let d_model = *model.d_model.get_or_insert(defaults.d_model);
        let heads = if d_model.is_multiple_of(defaults.heads) { defaults.heads } else { 1 };
        model.heads.get_or_insert(heads);
        model.layers.get_or_insert(defaults.layers);
        model.d_ff.get_or_insert(d_model.saturating_mul(2));
    }
    model.seed.get_or_insert(seed);
    let mut config = Config::fresh(&model)?;

    fit_to_length(&mut config, data.sequences(1).tokens)?;
    config.vocab_size = data.vocabulary.len();
    let training = TrainingRecord { task, vocabulary: data.vocabulary.clone(), steps: 0, learning: false };
    let image = data.image_config();
    config.inputs = Inputs { fusion: image.is_some(), image, ..Inputs::default() };
    config.training = Some(training);
    Ok(config)
}

/// Checks that the model takes sequences of `tokens` tokens, and keeps it from being built for far longer ones.
fn fit_to_length(config: &mut Config, tokens: usize) -> Result<()> {
    let fitted = |name: &str, most: usize| -> Result<usize> {
        ensure!(
            tokens <= most,
            InvalidConfig,
            "{name} is {most}, and this task's sequences have {tokens} tokens.",
            name,
            most,
            tokens
        );
        Ok(tokens.max(TYPED_TOKENS).min(most))
    };
    config.max_tokens = fitted("maxTokens", config.max_tokens)?;
    match &mut config.attention {
        Attention::Linformer { max_tokens, .. } => *max_tokens = fitted("attention.maxTokens", *max_tokens)?,
        Attention::GlobalLocal { global, .. } => {
            for &index in global.iter() {
                ensure!(
                    index < tokens,
                    InvalidConfig,
                    "Global position {index} is past the end: this task's sequences have {tokens} tokens, counted from 0.",
                    index,
                    tokens
                );
            }
        }
        _ => {}
    }
    Ok(())
}
