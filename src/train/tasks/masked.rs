//! Masked-word prediction on windows of the user's text.

use std::collections::{BTreeMap, BTreeSet};

use rand::RngExt;
use rand::seq::SliceRandom;

use super::{Question, Questions, Sample};
use crate::error::{Result, ensure};
use crate::nn::random::Generator;
use crate::{input, limits};

const MASK: &str = "[MASK]";
/// Rarer words are unknown. Scoring every word at every position would otherwise cost more than the encoder.
const MOST_WORDS: usize = 500;
/// As in BERT. It rounds to at least one word at every allowed length.
const MASKED_SHARE: f32 = 0.15;
/// The last fifth of the text is held out.
const PARTS: usize = 5;

#[derive(Debug)]
pub struct Corpus {
    ids: Vec<u32>,
    /// Words have the ids below it, and the unknown word the one above.
    mask: u32,
    length: usize,
    /// Where the windows of each side start.
    training: Vec<usize>,
    held_out: Vec<usize>,
}

impl Corpus {
    /// Also returns the vocabulary, which ends with the mask.
    pub fn new(text: &str, length: usize) -> Result<(Vec<String>, Self)> {
        let limit = limits::readable(limits::TEXT_BYTES as u64);
        ensure!(text.len() <= limits::TEXT_BYTES, TooLarge, "The training text is past the limit of {limit}.", limit);
        let text = text.to_lowercase();
        let words = input::words(&text);
        let count = words.len();
        let least = PARTS * length;
        ensure!(
            count >= least,
            InvalidInput,
            "The masked task needs a text of at least {least} words, so that some can be held out. This has {count}.",
            least,
            count
        );
        let split = count - count / PARTS;
        let mut vocabulary = commonest(&words[..split]);
        let mask = vocabulary.len() as u32;
        let index: BTreeMap<&str, u32> = vocabulary.iter().copied().zip(0..).collect();
        let unknown = mask + 1;
        let ids: Vec<u32> = words.iter().map(|word| index.get(word).copied().unwrap_or(unknown)).collect();

        let window = |start: usize| &ids[start..start + length];
        let has_known_word = |start: &usize| window(*start).iter().any(|&id| id < mask);
        let held_out: Vec<usize> = (split..=count - length).filter(has_known_word).collect();
        ensure!(
            !held_out.is_empty(),
            InvalidInput,
            "The last fifth of the text is held out, and none of its words occurs before it. Use a longer text."
        );
        // A passage that comes again in the held-out part is not trained on.
        let taken: BTreeSet<&[u32]> = held_out.iter().map(|&start| window(start)).collect();
        let training: Vec<usize> =
            (0..=split - length).filter(has_known_word).filter(|&start| !taken.contains(window(start))).collect();
        ensure!(
            !training.is_empty(),
            InvalidInput,
            "The text only repeats itself, so nothing is left to train on once a part is held out. Use a more varied text."
        );
        vocabulary.push(MASK);
        let vocabulary = vocabulary.into_iter().map(String::from).collect();
        Ok((vocabulary, Self { ids, mask, length, training, held_out }))
    }

    pub fn draw(&self, generator: &mut Generator, held_out: bool) -> Sample {
        let starts = if held_out { &self.held_out } else { &self.training };
        let start = starts[generator.random_range(0..starts.len())];
        let mut ids = self.ids[start..start + self.length].to_vec();
        let mut known: Vec<usize> = (0..self.length).filter(|&position| ids[position] < self.mask).collect();
        known.shuffle(generator);
        let mut questions = vec![None; self.length];
        let hidden = (self.length as f32 * MASKED_SHARE).round() as usize;
        for position in known.into_iter().take(hidden) {
            questions[position] = Some(Question { answer: Some(ids[position]), right_key: None });
            ids[position] = self.mask;
        }
        Sample { ids, picture: Vec::new(), questions }
    }
}

fn commonest<'a>(words: &[&'a str]) -> Vec<&'a str> {
    let mut counts = BTreeMap::<&str, usize>::new();
    for word in words {
        *counts.entry(word).or_default() += 1;
    }
    let mut distinct: Vec<&str> = counts.keys().copied().collect();
    distinct.sort_by_key(|word| std::cmp::Reverse(counts[word]));
    distinct.truncate(MOST_WORDS);
    distinct
}

/// Asks wherever the user typed the mask. Only they know the answer.
pub fn blanks(ids: &[u32], vocabulary: &[String]) -> Questions {
    let masked = |id: u32| vocabulary.get(id as usize).is_some_and(|word| word == MASK);
    ids.iter().map(|&id| masked(id).then(Question::default)).collect()
}
