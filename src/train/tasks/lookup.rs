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

/// Half of a sequence is pairs, each with a key of its own.
fn key_count(length: usize) -> usize {
    length / 2
}

/// A pair such as "c=1", or a bare key.
#[derive(Clone, Copy)]
struct Word {
    key: usize,
    value: Option<usize>,
}

impl Word {
    fn id(self) -> u32 {
        let bare_key = VALUES + self.key * (VALUES + 1);
        match self.value {
            Some(value) => (bare_key + 1 + value) as u32,
            None => bare_key as u32,
        }
    }

    /// `None` for a bare value.
    fn of_id(id: u32) -> Option<Self> {
        let index = (id as usize).checked_sub(VALUES)?;
        let past_bare_key = index % (VALUES + 1);
        Some(Self { key: index / (VALUES + 1), value: past_bare_key.checked_sub(1) })
    }
}

pub fn vocabulary(length: usize) -> Result<Vec<String>> {
    ensure!(
        key_count(length) <= LETTERS,
        InvalidConfig,
        "Lookup has {letters} keys, too few for a length of {length}.",
        letters = LETTERS,
        length
    );
    let mut vocabulary: Vec<String> = (0..VALUES).map(|value| value.to_string()).collect();
    for key in ('a'..='z').take(key_count(length)) {
        vocabulary.push(key.into());
        vocabulary.extend((0..VALUES).map(|value| format!("{key}={value}")));
    }
    Ok(vocabulary)
}

pub fn draw(length: usize, generator: &mut Generator) -> Sample {
    let mut keys: Vec<usize> = (0..key_count(length)).collect();
    keys.shuffle(generator);
    let mut ids = Vec::new();
    for &key in &keys {
        let value = generator.random_range(0..VALUES);
        ids.push(Word { key, value: Some(value) }.id());
    }
    while ids.len() < length {
        let key = keys[generator.random_range(0..keys.len())];
        ids.push(Word { key, value: None }.id());
    }
    Sample { questions: solve(&ids, usize::MAX), ids, picture: Vec::new() }
}

pub fn solve(ids: &[u32], vocab_size: usize) -> Questions {
    let unknown = vocab_size - 1;
    let words: Vec<Option<Word>> = ids.iter().map(|&id| Word::of_id(id).filter(|_| (id as usize) < unknown)).collect();
    let ask = |word: &Option<Word>| match *word {
        Some(Word { key, value: None }) => Some(look_up(key, &words)),
        _ => None,
    };
    words.iter().map(ask).collect()
}

fn look_up(wanted: usize, words: &[Option<Word>]) -> Question {
    let mut pairs = Vec::new();
    for (position, word) in words.iter().enumerate() {
        if let Some(Word { key, value: Some(value) }) = *word
            && key == wanted
        {
            pairs.push(Question::at(position, value as u32));
        }
    }
    // A key that is given twice has no one answer.
    if let [only] = pairs[..] { only } else { Question::default() }
}
