//! The data of each task: samples, their answers, and the split between training and held-out ones.

mod digits;
mod fusion;
mod lookup;
mod masked;

use rand::RngExt;
use serde::{Deserialize, Serialize};

use crate::config::{ImageConfig, Task};
use crate::error::{Result, ensure};
use crate::input::Image;
use crate::limits;
use crate::model::{Batch, Media};
use crate::nn::Sequences;
use crate::nn::random::{Generator, keyed};

/// The last entry of every vocabulary.
const UNKNOWN: &str = "[UNK]";
/// Shorter sequences are too few to hold some out.
const SHORTEST: usize = 4;

/// A held-out sample, as a user would enter it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Example {
    pub text: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub image: Option<Image>,
}

/// What the model should say at one position, as far as it is known.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Question {
    pub answer: Option<u32>,
    /// The position that holds the answer.
    pub right_key: Option<usize>,
}

impl Question {
    fn at(right_key: usize, answer: u32) -> Self {
        Self { answer: Some(answer), right_key: Some(right_key) }
    }
}

/// One for each position; `None` where nothing is asked.
pub type Questions = Vec<Option<Question>>;

#[derive(Debug, Clone, PartialEq)]
pub struct Sample {
    pub ids: Vec<u32>,
    /// The colour of each patch, if there is a picture.
    pub picture: Vec<u32>,
    pub questions: Questions,
}

impl Sample {
    /// One in eight generated samples is held out. Their content decides which, so none can be on both sides.
    fn is_held_out(&self) -> bool {
        let mut hash = 1_u64;
        for &value in self.ids.iter().chain(&self.picture) {
            hash = (hash ^ u64::from(value)).wrapping_mul(0x9e37_79b9_7f4a_7c15).rotate_left(29);
        }
        hash.is_multiple_of(8)
    }
}

/// Samples as the encoder takes them, and the answer wanted at each of their positions.
pub struct LabelledBatch {
    pub batch: Batch,
    pub answers: Vec<Option<u32>>,
}

impl LabelledBatch {
    pub fn answer_count(&self) -> usize {
        self.answers.iter().flatten().count()
    }
}

#[derive(Debug)]
enum TaskData {
    Digits(Task),
    Lookup,
    Masked(masked::Corpus),
    Fusion(fusion::Palette),
}

#[derive(Debug)]
pub struct Data {
    pub vocabulary: Vec<String>,
    /// How many different answers there are.
    answers: usize,
    of_task: TaskData,
    length: usize,
    seed: u64,
}

impl Data {
    pub fn new(task: Task, length: usize, text: Option<&str>, seed: u64) -> Result<Self> {
        ensure!(
            length >= SHORTEST,
            InvalidConfig,
            "length must be at least {shortest}, not {length}.",
            shortest = SHORTEST,
            length
        );
        ensure!(length <= limits::TOKENS, TooLarge, "length is past the limit of {limit}.", limit = limits::TOKENS);
        let (mut vocabulary, answers, of_task) = match task {
            Task::Reverse | Task::Pointer | Task::Sort => {
                (digits::vocabulary(), digits::in_use(task, length)?, TaskData::Digits(task))
            }
            Task::Lookup => (lookup::vocabulary(length)?, lookup::VALUES, TaskData::Lookup),
            Task::Masked => {
                let (vocabulary, corpus) = masked::Corpus::new(text.unwrap_or_default(), length)?;
                let words = vocabulary.len() - 1;
                (vocabulary, words, TaskData::Masked(corpus))
            }
            Task::Fusion => (fusion::vocabulary(), fusion::PATCHES, TaskData::Fusion(fusion::Palette::new()?)),
        };
        vocabulary.push(UNKNOWN.into());
        Ok(Self { vocabulary, answers, of_task, length, seed })
    }

    /// The loss of an even guess among the possible answers.
    pub fn guessing_loss(&self) -> f32 {
        (self.answers as f32).ln()
    }

    pub fn image_config(&self) -> Option<ImageConfig> {
        matches!(self.of_task, TaskData::Fusion(_)).then(fusion::image_config)
    }

    pub fn sequences(&self, items: usize) -> Sequences {
        match self.of_task {
            TaskData::Fusion(_) => fusion::sequences(items),
            _ => Sequences::full(items, self.length),
        }
    }

    fn draw(&self, generator: &mut Generator, held_out: bool) -> Sample {
        loop {
            let sample = match &self.of_task {
                TaskData::Digits(task) => digits::draw(*task, self.length, self.answers, generator),
                TaskData::Lookup => lookup::draw(self.length, generator),
                TaskData::Fusion(_) => fusion::draw(generator),
                TaskData::Masked(corpus) => return corpus.draw(generator, held_out),
            };
            if sample.is_held_out() == held_out {
                return sample;
            }
        }
    }

    pub fn held_out(&self, index: usize) -> Sample {
        self.draw(&mut keyed(self.seed, &format!("held out {index}")), true)
    }

    /// The samples of one step: new ones, or some of a fixed set of `size`.
    pub fn training(&self, step: usize, batch: usize, size: Option<usize>) -> Vec<Sample> {
        let mut generator = keyed(self.seed, &format!("batch {step}"));
        let sample = |_| match size {
            Some(size) => {
                let index = generator.random_range(0..size as u64);
                self.draw(&mut keyed(self.seed, &format!("training {index}")), false)
            }
            None => self.draw(&mut generator, false),
        };
        (0..batch).map(sample).collect()
    }

    pub fn batch(&self, samples: &[Sample]) -> LabelledBatch {
        let ids = samples.iter().flat_map(|sample| &sample.ids).copied().collect();
        let mut batch = Batch::of_ids(ids, self.sequences(samples.len()));
        if let TaskData::Fusion(palette) = &self.of_task {
            batch.media = Some(Media::Patches(palette.patches(samples)));
        }
        let questions = samples.iter().flat_map(|sample| &sample.questions);
        let answers = questions.map(|question| question.and_then(|question| question.answer)).collect();
        LabelledBatch { batch, answers }
    }

    pub fn example(&self, index: usize) -> Example {
        let sample = self.held_out(index);
        let words: Vec<&str> = sample.ids.iter().map(|&id| self.vocabulary[id as usize].as_str()).collect();
        let has_picture = !sample.picture.is_empty();
        Example { text: words.join(" "), image: has_picture.then(|| fusion::paint(&sample.picture)) }
    }
}

/// What a task asks at each real position of a user's first item.
pub fn questions(task: Task, vocabulary: &[String], batch: &Batch, item: usize) -> Questions {
    let media_tokens = batch.media_tokens();
    let words = batch.sequences.lengths[item].saturating_sub(media_tokens);
    let ids = &batch.ids[item * batch.text_tokens()..][..words];
    match (task, &batch.media) {
        (Task::Fusion, Some(Media::Patches(patches))) => fusion::read(patches, ids, media_tokens),
        (Task::Fusion, _) | (_, Some(_)) => Vec::new(),
        (Task::Reverse | Task::Pointer | Task::Sort, None) => digits::solve(task, ids),
        (Task::Lookup, None) => lookup::solve(ids, vocabulary.len()),
        (Task::Masked, None) => masked::blanks(ids, vocabulary),
    }
}
