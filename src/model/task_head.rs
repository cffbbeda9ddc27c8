//! From the encoder's output to a score for each answer.

use std::sync::Arc;

use super::encoder::{Encoder, Parts};
use crate::config::{Activation, Config, NormSpec, Pooling, TaskConfig, TaskKind};
use crate::error::Result;
use crate::kernel::{Matrix, activate, add_scaled};
use crate::language::t;
use crate::limits;
use crate::nn::{Id, LayerNorm, Layout, Linear, Role, Weights};

const WORD_EMBEDDINGS: &str = "tokens.embedding";
const OUTPUT_WEIGHT: &str = "task.output.weight";

#[derive(Debug)]
pub struct TaskHead {
    hidden: Option<Hidden>,
    /// One row for each answer.
    output_weight: Id,
    output_bias: Id,
}

#[derive(Debug)]
struct Hidden {
    dense: Linear,
    /// `None` stands for tanh.
    activation: Option<Activation>,
    norm: Option<LayerNorm>,
}

impl TaskHead {
    /// Its parameters must be the layout's last, so that a head can be added to weights that are there already.
    pub fn new(layout: &mut Layout, config: &Config) -> Option<Self> {
        let task = config.architecture.task.as_ref()?;
        let embeddings = layout.slot(WORD_EMBEDDINGS).filter(|_| task.kind.answers_with_tokens()).cloned();
        let pooled_width = match task.kind {
            TaskKind::SequenceClass(Pooling::FirstAndMean) => 2 * config.d_model,
            _ => config.d_model,
        };
        // The embeddings may be narrower than the layers, and a hidden layer then leads back to their width.
        let width = match &embeddings {
            Some(table) if task.hidden.is_some() => table.cols,
            _ => pooled_width,
        };
        let answers = embeddings.as_ref().map_or(task.labels.len(), |table| table.rows);

        let hidden = task.hidden.map(|hidden| {
            let norm_spec = NormSpec { width, ..config.norm_spec() };
            Hidden {
                dense: Linear::new(layout, "task.dense", pooled_width, width),
                activation: hidden.activation,
                norm: hidden.norm.then(|| LayerNorm::new(layout, "task.norm", norm_spec)),
            }
        });
        let output_bias = layout.add("task.output.bias".into(), Role::Bias { inputs: width }, answers, 1);
        let output_weight = match embeddings {
            Some(table) if task.tied && table.cols == width => table.id,
            _ => layout.add(OUTPUT_WEIGHT.into(), Role::Embedding, answers, width),
        };
        Some(Self { hidden, output_weight, output_bias })
    }

    /// The logit of each answer, for each row of `x`. That is one token's state, or a pooled one.
    pub fn logits(&self, mut x: Matrix, weights: &Weights) -> Matrix {
        if let Some(hidden) = &self.hidden {
            x = hidden.forward(&x, weights);
        }
        let bias = &weights[self.output_bias];
        let mut logits = weights.array(self.output_weight).dot_rows(&x, bias.len());
        logits.add_to_rows(bias);
        logits
    }
}

impl Hidden {
    fn forward(&self, x: &Matrix, weights: &Weights) -> Matrix {
        let before = self.dense.forward(x, weights);
        let mut after = before.clone();
        match self.activation {
            Some(activation) => activate(activation, &before.data, &mut after.data),
            None => after.data.iter_mut().for_each(|value| *value = value.tanh()),
        }
        match &self.norm {
            Some(norm) => norm.forward(&after, weights),
            None => after,
        }
    }
}

/// One vector for a sequence, from the states of its real tokens. There must be at least one.
pub fn pool(pooling: Pooling, states: &[&[f32]]) -> Vec<f32> {
    let first = states[0];
    let mean_of = |states: &[&[f32]]| {
        let mut mean = vec![0.0; first.len()];
        for state in states {
            add_scaled(&mut mean, 1.0 / states.len() as f32, state);
        }
        mean
    };
    match pooling {
        Pooling::First => first.to_vec(),
        Pooling::Last => states[states.len() - 1].to_vec(),
        Pooling::Mean => mean_of(states),
        Pooling::FirstAndMean => [first, &mean_of(&states[1..])].concat(),
    }
}

impl Encoder {
    /// Gives it this task head in place of any other. Parameters that are new are zero, for a checkpoint to fill.
    pub fn set_task(&mut self, task: Option<TaskConfig>) -> Result<()> {
        let mut config = self.config.clone();
        config.architecture.task = task;
        config.validate()?;
        let parts = Arc::new(Parts::new(&config));
        let bytes = parts.layout.bytes(self.weights.width);
        let added = bytes.saturating_sub(self.parts.layout.bytes(self.weights.width));
        limits::check_bytes(t("With it, the model"), bytes, limits::WEIGHT_BYTES)?;
        limits::reserve(t("It"), added, limits::WEIGHT_BYTES)?;
        parts.layout.resize(Arc::make_mut(&mut self.weights));
        self.config = config;
        self.parts = parts;
        Ok(())
    }

    /// Many files hold tied weights twice. This drops the task head's copy if it equals the word embeddings.
    pub fn tie_if_equal(&mut self) -> Result<()> {
        let layout = &self.parts.layout;
        let (Some(embeddings), Some(output)) = (layout.slot(WORD_EMBEDDINGS), layout.slot(OUTPUT_WEIGHT)) else {
            return Ok(());
        };
        let are_equal = || self.weights.array(embeddings.id) == self.weights.array(output.id);
        match self.config.architecture.task.clone() {
            Some(task) if task.kind.answers_with_tokens() && are_equal() => {
                self.set_task(Some(TaskConfig { tied: true, ..task }))
            }
            _ => Ok(()),
        }
    }
}
