//! The two losses, each with its gradient.

use crate::kernel::{Matrix, softmax};
use crate::nn::Sequences;

/// Sums over the positions that were asked.
#[derive(Debug, Clone, Copy, Default)]
pub struct Score {
    loss: f64,
    right: usize,
    asked: usize,
}

impl Score {
    pub fn loss(&self) -> f32 {
        (self.loss / self.asked as f64) as f32
    }

    pub fn accuracy(&self) -> f32 {
        self.right as f32 / self.asked as f32
    }

    pub fn add(&mut self, other: Self) {
        self.loss += other.loss;
        self.right += other.right;
        self.asked += other.asked;
    }
}

/// The place of the first largest value.
pub fn argmax(values: &[f32]) -> usize {
    let mut best = 0;
    for (index, &value) in values.iter().enumerate() {
        if value > values[best] {
            best = index;
        }
    }
    best
}

/// The mean of −ln softmax(logits)[answer] over the rows that have an answer, and the gradient of `factor` times it.
pub fn cross_entropy(mut logits: Matrix, answers: &[Option<u32>], factor: f32) -> (Score, Matrix) {
    let mut score = Score { asked: answers.iter().flatten().count(), ..Score::default() };
    let share = factor / score.asked as f32;
    // Each row turns into its probabilities, and then into its gradient: the probabilities, less 1 at the answer.
    for (row, answer) in logits.data.chunks_exact_mut(logits.cols).zip(answers) {
        let Some(answer) = answer.map(|id| id as usize) else {
            row.fill(0.0);
            continue;
        };
        let best = argmax(row);
        let gap = row[best] - row[answer];
        softmax(row, 1.0);
        // By way of the best token, since the answer's own probability can underflow to 0.
        score.loss += f64::from(gap - row[best].ln());
        score.right += usize::from(best == answer);
        row[answer] -= 1.0;
        for value in row {
            *value *= share;
        }
    }
    (score, logits)
}

/// The mean of (output − target)² over real tokens, and its gradient.
pub fn squared_error(output: &Matrix, target: &[f32], sequences: &Sequences) -> (f32, Matrix) {
    let count = (sequences.all_real().count() * output.cols) as f32;
    let mut sum = 0.0;
    let mut gradient = Matrix::zeros(output.rows, output.cols);
    for row in sequences.all_real() {
        let wanted = &target[row * output.cols..][..output.cols];
        for (col, slope) in gradient.row_mut(row).iter_mut().enumerate() {
            let error = output.row(row)[col] - wanted[col];
            sum += f64::from(error).powi(2);
            *slope = 2.0 * error / count;
        }
    }
    ((sum / f64::from(count)) as f32, gradient)
}
