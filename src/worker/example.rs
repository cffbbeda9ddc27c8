//! An input that a model trained on a task can read.

use super::events::{Event, Failure, Reply};
use super::requests::{Key, ModelSource};
use super::store::Store;
use crate::config::{Task, TrainingRecord};
use crate::error::Error;
use crate::language::t;
use crate::train::{Example, TrainOptions, Trainer};

/// The length that tasks have unless it is set.
const USUAL_LENGTH: usize = 8;
const LENGTHS: std::ops::RangeInclusive<usize> = 4..=64;

/// From the data of a training run, or else from what a saved model records of its task.
pub fn reply(id: u32, store: &mut Store, key: Key, index: usize) -> Result<Reply, Failure> {
    let example = match store.training(key) {
        Ok(training) => training.example(index),
        Err(_) => {
            let model = store.model(&ModelSource::whole(key))?;
            let no_task = || Error::InvalidInput(t("This model was not trained on a task.").into());
            of_record(model.config().training.as_ref().ok_or_else(no_task)?, index)
        }
    };
    let size = example.image.as_ref().map(|image| (image.width, image.height));
    let bytes = example.image.map(|image| image.data).unwrap_or_default();
    Ok(Reply { bytes, ..Reply::done(id, Event::Example { text: example.text, size }) })
}

/// A saved model does not say how long its sequences were, so this takes the first length that gives its vocabulary.
fn of_record(record: &TrainingRecord, index: usize) -> Example {
    for length in std::iter::once(USUAL_LENGTH).chain(LENGTHS) {
        let options = TrainOptions { task: Some(record.task), length: Some(length), ..TrainOptions::default() };
        let Ok(trainer) = Trainer::new(&options, || 0.0) else { continue };
        let encoder = trainer.encoder();
        if encoder.config.training.is_some_and(|other| other.vocabulary == record.vocabulary) {
            return trainer.example(index);
        }
    }
    // The passage that the masked task learnt from is not saved, but its words are.
    let plain_words = record.vocabulary.iter().map(String::as_str).filter(|word| !word.starts_with('['));
    let mut words: Vec<&str> = plain_words.take(USUAL_LENGTH).collect();
    if record.task == Task::Masked {
        words.insert(words.len() / 2, "[MASK]");
    }
    Example { text: words.join(" "), image: None }
}
