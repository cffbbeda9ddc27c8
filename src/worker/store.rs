//! What the engine holds for the page, by key, and the models and inputs that come of it.

use std::collections::BTreeMap;

use super::events::Failure;
use super::files::{Files, Vectors, Weights};
use super::requests::{InputSpec, Key, ModelRun, Source};
use super::training::Training;
use crate::config::{Config, Invalid, Names};
use crate::error::{Error, Part, Result, ensure};
use crate::import::ImportSettings;
use crate::input::audio::Audio;
use crate::input::{Image, Input};
use crate::nn::random;
use crate::trace::Trace;
use crate::{Model, checkpoint, import, limits};

pub enum Held {
    Files(Files),
    Picture(Image),
    Sound(Audio),
    Training(Box<Training>),
}

#[derive(Default)]
pub struct Store {
    held: BTreeMap<Key, Held>,
    /// The last model that had to be made, so that a new text does not make it again.
    made: Option<(Source, Model)>,
}

fn missing(what: &str) -> Error {
    Error::InvalidInput(format!("The engine does not have {what}."))
}

impl From<Invalid> for Failure {
    fn from(invalid: Invalid) -> Self {
        Self::about(invalid.field.part, invalid.error)
    }
}

impl Store {
    pub fn put(&mut self, key: Key, held: Held) {
        self.release(key);
        self.held.insert(key, held);
    }

    pub fn release(&mut self, key: Key) {
        self.held.remove(&key);
        self.made.take_if(|(source, _)| source.key() == Some(key));
    }

    pub fn keys(&self) -> Vec<Key> {
        self.held.keys().copied().collect()
    }

    pub fn training(&mut self, key: Key) -> Result<&mut Training> {
        match self.held.get_mut(&key) {
            Some(Held::Training(training)) => Ok(training),
            _ => Err(missing("that training run")),
        }
    }

    fn files(&self, key: Key) -> Result<&Files> {
        match self.held.get(&key) {
            Some(Held::Files(files)) => Ok(files),
            _ => Err(missing("those files")),
        }
    }

    pub fn imported(&self, key: Key, options: &ImportSettings) -> Result<Trace> {
        Ok(import::read(&self.files(key)?.attention, options.clone())?.trace)
    }

    pub fn model(&mut self, source: &Source) -> std::result::Result<Model, Failure> {
        if let Some((_, model)) = self.made.as_ref().filter(|(made, _)| made == source) {
            return Ok(model.clone());
        }
        let model = match source {
            Source::Trained { key, step } => return Ok(Model::made_here(self.training(*key)?.encoder(*step))),
            Source::Fresh(options) => {
                options.over(Config::default()).check(Names::Page)?;
                Model::random(options)?
            }
            Source::Loaded { key, options, roles } => match &self.files(*key)?.weights {
                Some(Weights::Whole(model)) => return Ok(Model::clone(model)),
                Some(Weights::Bare(files)) => checkpoint::load(files, options, roles.as_ref())?.into(),
                None => return Err(missing("those weights").into()),
            },
        };
        self.made = Some((source.clone(), model.clone()));
        Ok(model)
    }

    /// The run's model, under the run's masks.
    pub fn masked_model(&mut self, run: &ModelRun) -> std::result::Result<Model, Failure> {
        let mut model = self.model(&run.source)?;
        let attention = run.attention.as_ref().unwrap_or(&model.config().attention).clone();
        Config { causal: run.causal, attention: attention.clone(), ..model.config().clone() }.check(Names::Page)?;
        model.encoder =
            model.encoder.masked(run.causal, attention).map_err(|error| Failure::about(Part::Masks, error))?;
        Ok(model)
    }

    pub fn input(&self, run: &ModelRun, d_model: usize) -> Result<Input> {
        let input = match &run.input {
            InputSpec::Text { text, pair } => Input::text(text).with_pair(pair),
            InputSpec::Ids(ids) => Input::ids(ids.clone()),
            InputSpec::Picture { key, text } => match self.held.get(key) {
                Some(Held::Picture(image)) => with_caption(Input::image(image.clone()), text),
                _ => return Err(missing("that picture")),
            },
            InputSpec::Sound { key, text } => match self.held.get(key) {
                Some(Held::Sound(sound)) => with_caption(Input::audio(sound.samples.clone(), sound.rate), text),
                _ => return Err(missing("that sound")),
            },
            &InputSpec::Random { items, tokens, seed, ref lengths } => {
                let bytes = limits::product(&[4, items, tokens.max(1), d_model]);
                limits::reserve("This batch", bytes, limits::WORKING_BYTES / 4)?;
                let values = random::normal(&mut random::keyed(seed, "input"), items * tokens * d_model, 1.0);
                padded_vectors(values, [items, tokens, d_model], lengths, run.padding)?
            }
            InputSpec::Vectors { key, tokens_first, lengths } => {
                let vectors = self.files(*key)?.vectors.as_ref().ok_or_else(|| missing("those vectors"))?;
                let (values, shape) = batch_first(vectors, *tokens_first)?;
                let width = shape[2];
                ensure!(
                    width == d_model,
                    InvalidInput,
                    "The vectors are {width} wide, and the model's d_model is {d_model}."
                );
                padded_vectors(values, shape, lengths, run.padding)?
            }
        };
        Ok(Input { extra_padding: run.padding, ..input })
    }
}

fn with_caption(media: Input, text: &str) -> Input {
    if text.trim().is_empty() { media } else { media.with_text(text) }
}

/// Without `lengths`, the last `padding` vectors of each item are taken for padding.
fn padded_vectors(values: Vec<f32>, shape: [usize; 3], lengths: &[usize], padding: usize) -> Result<Input> {
    let [items, tokens, _] = shape;
    let real = tokens.saturating_sub(padding).max(1);
    let lengths = if lengths.is_empty() { vec![real; items] } else { lengths.to_vec() };
    let fit = lengths.len() == items && lengths.iter().all(|&length| length <= tokens);
    ensure!(fit, InvalidInput, "Lengths needs one number for each item ({items} in all), none over {tokens}.");
    Ok(Input::vectors(values, shape).with_lengths(lengths))
}

/// The values as [items, tokens, width], and that shape.
fn batch_first(vectors: &Vectors, tokens_first: bool) -> Result<(Vec<f32>, [usize; 3])> {
    match vectors.shape[..] {
        [tokens, items, width] if tokens_first => {
            let mut values = Vec::with_capacity(vectors.values.len());
            for item in 0..items {
                for token in 0..tokens {
                    values.extend(&vectors.values[(token * items + item) * width..][..width]);
                }
            }
            Ok((values, [items, tokens, width]))
        }
        [items, tokens, width] => Ok((vectors.values.clone(), [items, tokens, width])),
        [tokens, width] => Ok((vectors.values.clone(), [1, tokens, width])),
        _ => Err(Error::InvalidInput("Input vectors have two axes or three.".into())),
    }
}
