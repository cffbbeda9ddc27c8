//! What the user has brought, and the models and inputs that come of it.

use super::events::{ModelInfo, Opened, OpenedArray, OpenedWeights};
use super::requests::{InputSpec, Shelf, Source, Subject};
use crate::checkpoint;
use crate::config::Options;
use crate::error::{Error, Result, ensure};
use crate::formats::{self, File};
use crate::import::ImportOptions;
use crate::input::audio::Audio;
use crate::input::{Image, Input, Tokenizer};
use crate::nn::random;
use crate::trace::Trace;
use crate::{Model, limits};

enum Weights {
    /// The files said everything.
    Whole(Box<Model>),
    /// They are read again whenever the user's answers change.
    Bare(Vec<File>),
}

#[derive(Default)]
pub struct Shelves {
    pub pretrained: Option<Model>,
    pub picture: Option<Image>,
    pub sound: Option<Audio>,
    weights: Option<Weights>,
    vectors: Option<(Vec<usize>, Vec<f32>)>,
    attention: Vec<File>,
    /// The last model that had to be made, so that a new text does not make it again.
    made: Option<(Source, Model)>,
}

fn missing(what: &str) -> Error {
    Error::InvalidInput(format!("There is no {what} yet."))
}

fn names(files: &[File]) -> String {
    match files {
        [file] => file.name.clone(),
        _ => format!("{} and {} more", files[0].name, files.len() - 1),
    }
}

impl ModelInfo {
    pub(super) fn of(model: &Model) -> Self {
        let layout = &model.encoder.parts.layout;
        Self {
            config: model.config().clone(),
            parameters: (layout.count(|slot| slot.layer().is_some()), layout.count(|_| true)),
            reads_text: !matches!(model.tokenizer, Tokenizer::Absent),
        }
    }
}

/// The shelf that a file looks to belong on. Vectors have values below zero, and maps of any kind are nearly always square.
fn shelf_of(file: &File) -> Shelf {
    let vectors = |(shape, values): (Vec<usize>, Vec<f32>)| {
        shape[shape.len() - 1] != shape[shape.len() - 2] && values.iter().any(|&value| value < 0.0)
    };
    if formats::read_vectors(file).is_ok_and(vectors) {
        Shelf::Vectors
    } else if checkpoint::holds_attention(std::slice::from_ref(file)) {
        Shelf::Attention
    } else {
        Shelf::Weights
    }
}

impl Shelves {
    /// Reads every file before it changes any shelf, so that a bad one leaves them all as they were.
    pub fn open(&mut self, files: Vec<File>, shelf: Option<Shelf>) -> Result<Opened> {
        let (mut weights, mut vectors, mut attention) = (Vec::new(), Vec::new(), Vec::new());
        for file in files {
            match shelf.unwrap_or_else(|| shelf_of(&file)) {
                Shelf::Weights => weights.push(file),
                Shelf::Vectors => vectors.push(file),
                Shelf::Attention => attention.push(file),
            }
        }
        ensure!(vectors.len() < 2, InvalidInput, "{}: give one file of input vectors at a time.", names(&vectors));
        let mut opened = Opened::default();
        let read_vectors = vectors.first().map(formats::read_vectors).transpose()?;
        if let Some((shape, _)) = &read_vectors {
            opened.vectors = Some(OpenedArray { name: names(&vectors), shape: shape.clone(), axes: String::new() });
        }
        if !attention.is_empty() {
            let maps = crate::import::read(&attention, &ImportOptions::default())?.layout;
            opened.attention = Some(OpenedArray { name: names(&attention), shape: maps.shape, axes: maps.axes });
        }
        if !weights.is_empty() {
            opened.weights = Some(self.open_weights(weights)?);
        }
        self.vectors = read_vectors.or(self.vectors.take());
        if !attention.is_empty() {
            self.attention = attention;
        }
        Ok(opened)
    }

    fn open_weights(&mut self, files: Vec<File>) -> Result<OpenedWeights> {
        let proposal = checkpoint::propose(&files)?;
        let roles = proposal.as_ref().map(checkpoint::Proposal::roles);
        let mut loaded = checkpoint::load(&files, &Options::default(), roles.as_ref());
        let needs_heads = matches!(loaded, Err(Error::MissingOption(_))) || (loaded.is_err() && proposal.is_some());
        if needs_heads {
            // One head fits any width, which is enough to learn the rest and to offer the right choices.
            loaded = checkpoint::load(&files, &Options { heads: Some(1), ..Options::default() }, roles.as_ref());
        }
        let (name, loaded) = (names(&files), if proposal.is_some() { loaded.ok() } else { Some(loaded?) });
        let (assumed, unused) = loaded.as_ref().map(|it| (it.assumed.clone(), it.unused.clone())).unwrap_or_default();
        let model = loaded.map(Model::from);
        let opened =
            OpenedWeights { name, model: model.as_ref().map(ModelInfo::of), assumed, unused, needs_heads, proposal };
        self.weights = Some(match model {
            Some(model) if opened.assumed.is_empty() && opened.proposal.is_none() => Weights::Whole(model.into()),
            _ => Weights::Bare(files),
        });
        self.made = None;
        Ok(opened)
    }

    /// Takes a checkpoint that was streamed in from dropped files.
    pub fn put_weights(&mut self, name: String, model: Model) -> Opened {
        let weights = OpenedWeights { name, model: Some(ModelInfo::of(&model)), ..OpenedWeights::default() };
        self.weights = Some(Weights::Whole(model.into()));
        Opened { weights: Some(weights), ..Opened::default() }
    }

    pub fn imported(&self, options: &ImportOptions) -> Result<Trace> {
        ensure!(!self.attention.is_empty(), InvalidInput, "There is no attention file yet.");
        Ok(crate::import::read(&self.attention, options)?.trace)
    }

    /// The model of a source that is fresh, downloaded or on the shelf.
    pub fn model(&mut self, source: &Source) -> Result<Model> {
        if let Some((_, model)) = self.made.as_ref().filter(|made| made.0 == *source) {
            return Ok(model.clone());
        }
        let model = match (source, &self.weights) {
            (Source::Fresh(options), _) => Model::random(options)?,
            (Source::Own { .. }, Some(Weights::Whole(model))) => return Ok(Model::clone(model)),
            (Source::Own { options, roles }, Some(Weights::Bare(files))) => {
                checkpoint::load(files, options, roles.as_ref())?.into()
            }
            (Source::Pretrained, _) => return self.pretrained.clone().ok_or_else(|| missing("downloaded model")),
            _ => return Err(missing("model")),
        };
        self.made = Some((source.clone(), model.clone()));
        Ok(model)
    }

    pub fn input(&self, subject: &Subject, width: usize) -> Result<Input> {
        let with_any = |input: Input, text: &String| if text.trim().is_empty() { input } else { input.with_text(text) };
        let vectors = |values, shape: [usize; 3], lengths: &[usize]| {
            let padded = vec![shape[1].saturating_sub(subject.padding).max(1); shape[0]];
            Input::vectors(values, shape).with_lengths(if lengths.is_empty() { &padded } else { lengths })
        };
        let input = match &subject.input {
            InputSpec::Text { text, pair } => Input::text(text).with_pair(pair),
            InputSpec::Ids(ids) => Input::ids(ids.clone()),
            InputSpec::Picture { text } => {
                with_any(Input::image(self.picture.clone().ok_or_else(|| missing("picture"))?), text)
            }
            InputSpec::Sound { text } => with_any(
                Input { audio: Some(self.sound.clone().ok_or_else(|| missing("sound"))?), ..Input::default() },
                text,
            ),
            &InputSpec::Random { items, tokens, seed } => {
                limits::reserve(
                    "This batch",
                    limits::product(&[4, items, tokens.max(1), width]),
                    limits::WORKING_BYTES / 4,
                )?;
                let values = random::normal(&mut random::keyed(seed, "input"), items * tokens * width, 1.0);
                vectors(values, [items, tokens, width], &[])
            }
            InputSpec::Vectors { tokens_first, lengths } => {
                match self.vectors.as_ref().map(|(shape, values)| (&shape[..], values)) {
                    Some((&[tokens, items, width], values)) if *tokens_first => {
                        let row = |index: usize| &values[(index % tokens * items + index / tokens) * width..][..width];
                        vectors((0..items * tokens).flat_map(row).copied().collect(), [items, tokens, width], lengths)
                    }
                    Some((&[items, tokens, width], values)) => vectors(values.clone(), [items, tokens, width], lengths),
                    Some((&[tokens, width], values)) => vectors(values.clone(), [1, tokens, width], lengths),
                    _ => return Err(missing("file of vectors")),
                }
            }
        };
        Ok(Input { extra_padding: subject.padding, ..input })
    }
}
