//! What a trained model says about an input that a user gave it.

use serde::{Deserialize, Serialize};

use super::loss::argmax;
use super::tasks::questions;
use crate::config::Attention;
use crate::kernel::Matrix;
use crate::model::{Batch, Encoder};

/// One entry for each position; `None` where it is not asked, or the answer is unknown.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Answer {
    pub predicted: Vec<Option<String>>,
    pub expected: Vec<Option<String>>,
    /// The column of the map that holds the answer. A Linformer's columns are not tokens, so it has none.
    pub right_keys: Vec<Option<usize>>,
}

/// The answer for one item, given the encoder's output for the batch.
pub fn answer(encoder: &Encoder, batch: &Batch, output: &Matrix, item: usize) -> Answer {
    let tokens = batch.sequences.tokens;
    let mut answer =
        Answer { predicted: vec![None; tokens], expected: vec![None; tokens], right_keys: vec![None; tokens] };
    let (Some(record), Some(readout)) = (&encoder.config.training, &encoder.parts.readout) else {
        return answer;
    };
    let keys_are_tokens = !matches!(encoder.config.attention, Attention::Linformer { .. });
    let word = |id: usize| record.vocabulary.get(id).cloned();
    for (position, question) in questions(record.task, &record.vocabulary, batch, item).into_iter().enumerate() {
        let Some(question) = question else { continue };
        let row = item * tokens + position;
        let state = output.cut(row..row + 1, 0..output.cols);
        let scores = readout.forward(&state, &encoder.weights).data;
        if scores.iter().all(|score| score.is_finite()) {
            answer.predicted[position] = word(argmax(&scores));
        }
        answer.expected[position] = question.answer.and_then(|id| word(id as usize));
        if keys_are_tokens {
            answer.right_keys[position] = question.right_key;
        }
    }
    answer
}
