//! What the engine holds for the page, by key, and the models and inputs that come of it.

use std::collections::BTreeMap;

use super::check::Fit;
use super::events::{Failure, OpenedWeights};
use super::files::{Files, Weights, describe_weights};
use super::requests::{Case, InputSpec, Key, ModelRun, ModelSource};
use super::training::Training;
use crate::checkpoint::Roles;
use crate::config::{Config, Invalid, Names};
use crate::error::{Error, Part, Result, ensure};
use crate::import::{ImportOptions, SavedInput};
use crate::input::audio::Audio;
use crate::input::{Image, Input};
use crate::language::t;
use crate::nn::random;
use crate::trace::Trace;
use crate::{Model, checkpoint, limits};

/// A run needs one fit, and what it is compared with may need another.
const KEPT_FITS: usize = 2;

/// What a check found, or why the files could not be checked.
pub type Outcome = std::result::Result<Fit, Failure>;

pub enum HeldItem {
    Files(Box<Files>),
    Picture(Image),
    Sound(Audio),
    Training(Box<Training>),
}

#[derive(Default)]
pub struct Store {
    held: BTreeMap<Key, HeldItem>,
    /// The last model that had to be made, so that a new text does not make it again.
    made: Option<(ModelSource, Model)>,
    /// The last checks, oldest first.
    fits: Vec<(Case, Outcome)>,
}

pub fn missing(what: &str) -> Error {
    Error::InvalidInput(t!("The engine does not have {what}.", what))
}

impl From<Invalid> for Failure {
    fn from(invalid: Invalid) -> Self {
        Self::about(invalid.field.part, invalid.error)
    }
}

impl Store {
    pub fn put(&mut self, key: Key, held: HeldItem) {
        self.release(key);
        self.held.insert(key, held);
    }

    pub fn release(&mut self, key: Key) {
        self.held.remove(&key);
        self.made.take_if(|(source, _)| source.key() == Some(key));
        self.fits.retain(|(case, _)| !case.keys().contains(&key));
    }

    pub fn put_fit(&mut self, case: Case, fit: Outcome) {
        if self.fits.len() == KEPT_FITS {
            self.fits.drain(..1);
        }
        self.fits.push((case, fit));
    }

    /// A fit holds sentences, which are in one language.
    pub fn forget_fits(&mut self) {
        self.fits.clear();
    }

    pub fn has_fit(&self, case: &Case) -> bool {
        self.fits.iter().any(|(fitted, _)| fitted == case)
    }

    pub fn fit(&self, case: &Case) -> std::result::Result<&Fit, Failure> {
        let (_, fit) = self.fits.iter().find(|(fitted, _)| fitted == case).ok_or_else(|| missing(t("that check")))?;
        fit.as_ref().map_err(Failure::clone)
    }

    pub fn keys(&self) -> Vec<Key> {
        self.held.keys().copied().collect()
    }

    pub fn training(&mut self, key: Key) -> Result<&mut Training> {
        match self.held.get_mut(&key) {
            Some(HeldItem::Training(training)) => Ok(training),
            _ => Err(missing(t("that training run"))),
        }
    }

    pub fn files(&self, key: Key) -> Result<&Files> {
        match self.held.get(&key) {
            Some(HeldItem::Files(files)) => Ok(files),
            _ => Err(missing(t("those files"))),
        }
    }

    pub fn imported(&self, key: Key, options: &ImportOptions) -> Result<Trace> {
        Ok(self.files(key)?.rest.read_attention(options)?.trace)
    }

    pub fn saved_input(&self, key: Key, tokens_first: bool) -> Result<SavedInput> {
        let saved = self.files(key)?.rest.input.as_ref().ok_or_else(|| missing(t("that input")))?;
        if tokens_first { saved.transposed() } else { Ok(saved.clone()) }
    }

    pub fn describe(&self, key: Key, roles: Option<&Roles>) -> Result<OpenedWeights> {
        let files = self.files(key)?;
        let Some(Weights::Bare(weights)) = &files.weights else { return Err(missing(t("those weights"))) };
        let (opened, _) = describe_weights(weights, roles, &files.rest.beside_weights)?;
        Ok(opened)
    }

    pub fn model(&mut self, source: &ModelSource) -> std::result::Result<Model, Failure> {
        if let Some((_, model)) = self.made.as_ref().filter(|(made, _)| made == source) {
            return Ok(model.clone());
        }
        let model = match source {
            ModelSource::Trained { key, step } => return Ok(Model::made_here(self.training(*key)?.encoder(*step))),
            ModelSource::Fitted(case) => return Ok(self.fit(case)?.model.clone()),
            ModelSource::Fresh(options) => {
                options.over(Config::default()).check(Names::Page)?;
                Model::random(options)?
            }
            ModelSource::Loaded { key, options, roles } => match &self.files(*key)?.weights {
                Some(Weights::Whole(model)) => return Ok(Model::clone(model)),
                Some(Weights::Bare(files)) => checkpoint::load(files, options, roles.as_ref())?.into(),
                None => return Err(missing(t("those weights")).into()),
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

    /// `padding` tokens are added to text or ids, or made of the last vectors.
    pub fn input(&self, spec: &InputSpec, padding: usize, d_model: usize) -> Result<Input> {
        let input = match spec {
            InputSpec::Text { text, pair } => Input::text(text).with_pair(pair),
            InputSpec::Texts { texts, pair } => Input::texts(texts).with_pair(pair),
            InputSpec::Ids(ids) => Input::ids(ids.clone()),
            InputSpec::Picture { key, text } => match self.held.get(key) {
                Some(HeldItem::Picture(image)) => with_caption(Input::image(image.clone()), text),
                _ => return Err(missing(t("that picture"))),
            },
            InputSpec::Sound { key, text } => match self.held.get(key) {
                Some(HeldItem::Sound(sound)) => with_caption(Input::audio(sound.samples.clone(), sound.rate), text),
                _ => return Err(missing(t("that sound"))),
            },
            &InputSpec::Random { items, tokens, seed, ref lengths } => {
                let bytes = limits::product(&[4, items, tokens.max(1), d_model]);
                limits::reserve(t("This batch"), bytes, limits::WORKING_BYTES / 4)?;
                let values = random::normal(&mut random::keyed(seed, "input"), items * tokens * d_model, 1.0);
                padded_vectors(values, [items, tokens, d_model], lengths, padding)?
            }
            InputSpec::File { key, tokens_first, lengths } => {
                input_of_file(self.saved_input(*key, *tokens_first)?, lengths, padding, d_model)?
            }
        };
        Ok(Input { extra_padding: padding, ..input })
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
    ensure!(
        fit,
        InvalidInput,
        "Lengths needs one number for each item ({items} in all), none over {tokens}.",
        items,
        tokens
    );
    Ok(Input::vectors(values, shape).with_lengths(lengths))
}

fn input_of_file(saved: SavedInput, lengths: &[usize], padding: usize, d_model: usize) -> Result<Input> {
    let mut input = saved.input;
    let Some((values, shape)) = input.vectors.take() else {
        return Ok(if lengths.is_empty() { input } else { input.with_lengths(lengths) });
    };
    let width = shape[2];
    ensure!(
        width == d_model,
        InvalidInput,
        "The vectors are {width} wide, and the model's d_model is {d_model}.",
        width,
        d_model
    );
    padded_vectors(values, shape, lengths, padding)
}
