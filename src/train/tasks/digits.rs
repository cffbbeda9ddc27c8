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
    ensure!(
        length <= DIGITS,
        InvalidConfig,
        "A digit points at one of {digits} places, so length cannot be {length}.",
        digits = DIGITS,
        length
    );
    Ok(length)
}

pub fn draw(task: Task, length: usize, digits: usize, generator: &mut Generator) -> Sample {
    let ids: Vec<u32> = (0..length).map(|_| generator.random_range(0..digits as u32)).collect();
    Sample { questions: solve(task, &ids), ids, picture: Vec::new() }
}

pub fn solve(task: Task, ids: &[u32]) -> Questions {
    if task == Task::Sort {
        return sort(ids);
    }
    let digit = |position: usize| ids.get(position).copied().filter(|&id| (id as usize) < DIGITS);
    let copy = |key: usize| Some(Question::at(key, digit(key)?));
    let question = |position: usize| match task {
        Task::Reverse => copy(ids.len() - 1 - position),
        _ => copy(digit(position)? as usize),
    };
    // Every position is asked, even where what the user typed has no answer.
    (0..ids.len()).map(|position| Some(question(position).unwrap_or_default())).collect()
}

/// There is no answer unless every token is a digit.
fn sort(ids: &[u32]) -> Questions {
    let are_digits = ids.iter().all(|&id| (id as usize) < DIGITS);
    let mut sorted = ids.to_vec();
    sorted.sort_unstable();
    sorted.into_iter().map(|digit| Some(Question { answer: are_digits.then_some(digit), right_key: None })).collect()
}
