//! The loss on a batch and its gradient, computed a part of the batch at a time so that threads can share them.

use super::evaluate::readout;
use super::loss::{Score, cross_entropy};
use super::recipe::Recipe;
use super::tape::{Memory, Tape};
use super::tasks::LabelledBatch;
use crate::kernel::parallel;
use crate::model::Encoder;
use crate::nn::{Gradients, Pass, Wiring};

pub struct Outcome {
    pub score: Score,
    pub gradients: Gradients,
    pub memory: Memory,
    /// Summed over threads, as is the next.
    pub forward_milliseconds: f64,
    pub backward_milliseconds: f64,
}

/// The gradient of `loss_scale` times the mean loss over every answer in `parts`, of which there is at least one.
pub fn differentiate(
    encoder: &Encoder,
    recipe: &Recipe,
    parts: &[LabelledBatch],
    step: usize,
    loss_scale: f32,
    clock: fn() -> f64,
) -> Outcome {
    let all_answers: usize = parts.iter().map(LabelledBatch::answer_count).sum();
    let wiring = Wiring::new(&encoder.config);
    let outcomes = parallel::map(parts.len(), |index| {
        let part = &parts[index];
        let share = part.answer_count() as f32 / all_answers as f32;
        let pass = Pass { dropout: recipe.dropout(step, index), ..encoder.pass(&wiring, &part.batch.sequences) };

        let forward_start = clock();
        let embedded = encoder.parts.stems.forward(&part.batch, &pass);
        let (output, tape) = Tape::forward(encoder, embedded, &pass, recipe.storage);
        let logits = readout(encoder).forward(&output, pass.weights);
        let (score, d_logits) = cross_entropy(logits, &part.answers, loss_scale * share);

        let backward_start = clock();
        let mut gradients = Gradients::new(pass.weights);
        let d_output = readout(encoder).backward(&output, &d_logits, pass.weights, &mut gradients);
        let (d_embedded, memory) = tape.backward(d_output, &mut gradients, |_, _| {});
        encoder.parts.stems.backward(&part.batch, d_embedded, &pass, &mut gradients);

        Outcome {
            score,
            gradients,
            memory,
            forward_milliseconds: backward_start - forward_start,
            backward_milliseconds: clock() - backward_start,
        }
    });
    Outcome::total(outcomes)
}

impl Outcome {
    fn total(outcomes: Vec<Self>) -> Self {
        let mut outcomes = outcomes.into_iter();
        let mut total = outcomes.next().expect("a batch has a part");
        let mut other_gradients = Vec::new();
        for other in outcomes {
            total.score.add(other.score);
            total.memory.kept += other.memory.kept;
            total.memory.plain += other.memory.plain;
            total.forward_milliseconds += other.forward_milliseconds;
            total.backward_milliseconds += other.backward_milliseconds;
            other_gradients.push(other.gradients);
        }
        total.gradients.add(&other_gradients);
        total
    }
}
