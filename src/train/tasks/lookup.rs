//! "c=1 a=4 a c": pairs, then keys whose values are asked for.
//!
//! Ids are the values, and then for each key the key itself and its pairs.

use rand::RngExt;
use rand::seq::SliceRandom;

use super::{Question, Questions, Sample};
use crate::error::{Result, ensure};
use crate::nn::random::Generator;

pub const VALUES: usize = 10;
const LETTERS: usize = 26;

fn keys(length: usize) -> usize {
    length / 2
}

fn id(key: usize, value: Option<usize>) -> u32 {
    (VALUES + key * (VALUES + 1) + value.map_or(0, |value| value + 1)) as u32
}

/// The inverse of [`id`].
fn parse(id: u32) -> Option<(usize, Option<usize>)> {
    let index = (id as usize).checked_sub(VALUES)?;
    Some((index / (VALUES + 1), (index % (VALUES + 1)).checked_sub(1)))
}

pub fn vocabulary(length: usize) -> Result<Vec<String>> {
    ensure!(keys(length) <= LETTERS, InvalidConfig, "Lookup has {LETTERS} keys, too few for a length of {length}.");
    let mut vocabulary: Vec<String> = (0..VALUES).map(|value| value.to_string()).collect();
    for key in ('a'..='z').take(keys(length)) {
        vocabulary.push(key.into());
        vocabulary.extend((0..VALUES).map(|value| format!("{key}={value}")));
    }
    Ok(vocabulary)
}

pub fn draw(length: usize, generator: &mut Generator) -> Sample {
    let mut keys: Vec<usize> = (0..keys(length)).collect();
    keys.shuffle(generator);
    keys.truncate(length / 2);
    let mut ids: Vec<u32> = keys.iter().map(|&key| id(key, Some(generator.random_range(0..VALUES)))).collect();
    ids.extend((keys.len()..length).map(|_| id(keys[generator.random_range(0..keys.len())], None)));
    Sample { questions: solve(&ids, usize::MAX), ids, picture: Vec::new() }
}

pub fn solve(ids: &[u32], vocab_size: usize) -> Questions {
    let tokens: Vec<_> = ids.iter().map(|&id| parse(id).filter(|_| id as usize + 1 < vocab_size)).collect();
    let find = |wanted: usize| {
        let mut pairs = tokens.iter().enumerate().filter_map(|(position, &token)| match token? {
            (key, Some(value)) if key == wanted => Some(Question::at(position, value as u32)),
            _ => None,
        });
        // A key that is given twice has no one answer.
        pairs.next().filter(|_| pairs.next().is_none()).unwrap_or_default()
    };
    tokens.iter().map(|&token| if let Some((key, None)) = token { Some(find(key)) } else { None }).collect()
}
