//! Reverse, pointer and sort. The id of a digit is the digit.

use rand::RngExt;

use super::{Question, Questions, Sample};
use crate::config::Task;
use crate::error::{Result, ensure};
use crate::nn::random::Generator;

const DIGITS: usize = 10;

pub fn vocabulary() -> Vec<String> {
    (0..DIGITS).map(|digit| digit.to_string()).collect()
}

/// How many digits the task draws from.
pub fn in_use(task: Task, length: usize) -> Result<usize> {
    if task != Task::Pointer {
        return Ok(DIGITS);
    }
    ensure!(length <= DIGITS, InvalidConfig, "A digit points at one of {DIGITS} places, so length cannot be {length}.");
    Ok(length)
}

pub fn draw(task: Task, length: usize, digits: usize, generator: &mut Generator) -> Sample {
    let ids: Vec<u32> = (0..length).map(|_| generator.random_range(0..digits as u32)).collect();
    Sample { questions: solve(task, &ids), ids, picture: Vec::new() }
}

pub fn solve(task: Task, ids: &[u32]) -> Questions {
    let digit = |position: usize| ids.get(position).copied().filter(|&id| (id as usize) < DIGITS);
    let copy = |key: usize| Some(Question::at(key, digit(key)?));
    let questions: Questions = match task {
        Task::Reverse => (0..ids.len()).rev().map(copy).collect(),
        Task::Pointer => (0..ids.len()).map(|position| copy(digit(position)? as usize)).collect(),
        _ => {
            let mut sorted: Option<Vec<u32>> = (0..ids.len()).map(digit).collect();
            sorted.iter_mut().for_each(|sorted| sorted.sort_unstable());
            let question =
                |position: usize| Some(Question { answer: Some(sorted.as_ref()?[position]), right_key: None });
            (0..ids.len()).map(question).collect()
        }
    };
    // Every position is asked, even where what the user typed has no answer.
    questions.into_iter().map(|question| Some(question.unwrap_or_default())).collect()
}
