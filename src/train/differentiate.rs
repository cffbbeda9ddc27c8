//! The loss on a batch and its gradient, computed a part of the batch at a time so that threads can share them.

use super::evaluate::readout;
use super::loss::{Score, cross_entropy};
use super::recipe::Recipe;
use super::tape::{Memory, Tape};
use crate::kernel::parallel;
use crate::model::{Batch, Encoder};
use crate::nn::{Gradients, Pass, Wiring};

/// Some of a batch's samples, and the answer wanted at each of their positions.
pub type Part = (Batch, Vec<Option<u32>>);

pub struct Outcome {
    pub score: Score,
    pub gradients: Gradients,
    pub memory: Memory,
    /// The milliseconds that the forward and the backward passes took, summed over threads.
    pub times: [f64; 2],
}

/// The gradient of `scale` times the mean loss over every answer in `parts`, of which there is at least one.
pub fn differentiate(
    encoder: &Encoder,
    recipe: &Recipe,
    parts: &[Part],
    step: usize,
    scale: f32,
    clock: fn() -> f64,
) -> Outcome {
    let asked = |part: &Part| part.1.iter().flatten().count() as f32;
    let (all_asked, wiring) = (parts.iter().map(asked).sum::<f32>(), Wiring::new(&encoder.config));
    let outcomes = parallel::map(parts.len(), |index| {
        let ((batch, answers), start) = (&parts[index], clock());
        let pass = Pass { dropout: recipe.dropout(step, index), ..encoder.pass(&wiring, &batch.sequences) };
        let (output, tape) = Tape::forward(encoder, encoder.parts.stems.forward(batch, &pass), &pass, recipe.storage);
        let mut scores = readout(encoder).forward(&output, pass.weights);
        let score = cross_entropy(&mut scores, answers, scale * (asked(&parts[index]) / all_asked));
        let turn = clock();

        let mut gradients = Gradients::new(pass.weights);
        let d_output = readout(encoder).backward(&output, &scores, pass.weights, &mut gradients);
        let (dx, memory) = tape.backward(d_output, &mut gradients, |_, _| {});
        encoder.parts.stems.backward(batch, dx, &pass, &mut gradients);
        Outcome { score, gradients, memory, times: [turn - start, clock() - turn] }
    });
    outcomes.into_iter().reduce(Outcome::plus).expect("a batch has a part")
}

impl Outcome {
    fn plus(mut self, other: Self) -> Self {
        self.score.add(other.score);
        self.gradients.add(&other.gradients);
        self.memory.kept += other.memory.kept;
        self.memory.plain += other.memory.plain;
        self.times = [0, 1].map(|pass| self.times[pass] + other.times[pass]);
        self
    }
}
