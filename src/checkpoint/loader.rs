//! Loads a family's checkpoint one file at a time, with no I/O of its own.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use super::families::Takes;
use super::family::{self, Description, Settings};
use super::plan::Plan;
use super::stream::Stream;
use super::{Checkpoint, overridden};
use crate::config::Options;
use crate::error::{Error, Result, ensure, fail};
use crate::formats::safetensors::{Header, PREFIX};
use crate::formats::{self, File};
use crate::input::Tokenizer;
use crate::model::Encoder;

/// Where the weights may be, best first.
const WEIGHTS: [&str; 4] =
    ["model.safetensors", "model.safetensors.index.json", "pytorch_model.bin", "pytorch_model.bin.index.json"];

/// The file that is wanted next.
#[derive(Debug, Clone, PartialEq)]
enum Step {
    Config,
    Tokenizer,
    TokenizerConfig,
    Vocabulary {
        lowercase: bool,
        strip_accents: Option<bool>,
    },
    Preprocessor,
    /// One of [`WEIGHTS`].
    Weights(usize),
    /// The shards that are left, never none.
    Shards(Vec<String>),
    Done,
}

/// The model, from when config.json has been read.
struct Building {
    description: Description,
    encoder: Encoder,
    /// Made once the names of all tensors are known.
    plan: Option<Plan>,
}

/// For each file that it has [`wanted`](Self::wanted), call `absent`, or `push` its bytes and `end` it.
///
/// A loader that has failed is of no further use.
pub struct Loader {
    options: Options,
    step: Step,
    model: Option<Building>,
    tokenizer: Tokenizer,
    /// A file that is read whole, or a safetensors header.
    buffer: Vec<u8>,
    stream: Option<Stream>,
}

impl Loader {
    pub fn new(options: Options) -> Self {
        Self { options, step: Step::Config, model: None, tokenizer: Tokenizer::Absent, buffer: vec![], stream: None }
    }

    /// The name of the next file. config.json is first, so that a model is refused before its large download.
    pub fn wanted(&self) -> Option<String> {
        let name = match &self.step {
            Step::Config => "config.json",
            Step::Tokenizer => "tokenizer.json",
            Step::TokenizerConfig => "tokenizer_config.json",
            Step::Vocabulary { .. } => "vocab.txt",
            Step::Preprocessor => "preprocessor_config.json",
            Step::Weights(choice) => WEIGHTS[*choice],
            Step::Shards(names) => &names[0],
            Step::Done => return None,
        };
        Some(name.to_owned())
    }

    /// Says that the wanted file does not exist. Without a tokenizer, a model still takes ids.
    pub fn absent(&mut self) -> Result<()> {
        let word_pieces = self.model.as_ref().is_some_and(|model| model.description.family.takes == Takes::WordPieces);
        self.step = match &self.step {
            Step::Config => fail!(BadFile, "config.json is missing, so nothing says what the model is."),
            Step::Tokenizer if word_pieces => Step::TokenizerConfig,
            Step::TokenizerConfig => Step::Vocabulary { lowercase: true, strip_accents: None },
            Step::Tokenizer | Step::Vocabulary { .. } | Step::Preprocessor => Step::Weights(0),
            Step::Weights(choice) if choice + 1 < WEIGHTS.len() => Step::Weights(choice + 1),
            Step::Weights(_) => fail!(
                BadFile,
                "The weights are missing: there is no model.safetensors, no pytorch_model.bin and no index of shards."
            ),
            Step::Shards(names) => fail!(BadFile, "{} is missing, and the index of shards lists it.", names[0]),
            Step::Done => Step::Done,
        };
        Ok(())
    }

    /// Takes the next bytes of the wanted file.
    pub fn push(&mut self, chunk: &[u8]) -> Result<()> {
        let name = self.wanted().unwrap_or_default();
        let pushed = if streams(&name) { self.push_weights(chunk) } else { self.hold(chunk) };
        pushed.map_err(|error| error.in_file(&name))
    }

    /// Says that the file is over. It fails if the file was cut off or cannot be read.
    pub fn end(&mut self) -> Result<()> {
        let (name, bytes) = (self.wanted().unwrap_or_default(), std::mem::take(&mut self.buffer));
        self.complete(&name, &bytes).map_err(|error| error.in_file(&name))
    }

    /// Takes the wanted file whole, without a copy. Errors give its own name.
    pub fn take(&mut self, file: &File) -> Result<()> {
        let name = self.wanted().unwrap_or_default();
        let pushed = if streams(&name) { self.push_weights(&file.bytes) } else { Ok(()) };
        self.buffer = Vec::new();
        pushed.and_then(|()| self.complete(&name, &file.bytes)).map_err(|error| error.in_file(&file.name))
    }

    /// Once a safetensors header has been read, the bytes of that file that hold every tensor in use.
    pub fn needed_range(&self) -> Option<Range<u64>> {
        self.stream.as_ref().map(|stream| stream.needed.clone())
    }

    /// Says that the next chunk starts at `offset`, and that the file may stop where the needed range does.
    pub fn skip_to(&mut self, offset: u64) {
        if let Some(stream) = &mut self.stream {
            stream.skip_to(offset);
        }
    }

    pub fn finish(self) -> Result<Checkpoint> {
        match (self.wanted(), self.model) {
            (None, Some(model)) => Ok(Checkpoint::described(model.encoder, self.tokenizer)),
            (wanted, _) => fail!(BadFile, "{} has not been read.", wanted.unwrap_or_default()),
        }
    }

    fn hold(&mut self, chunk: &[u8]) -> Result<()> {
        formats::check_size(self.buffer.len() as u64 + chunk.len() as u64)?;
        ensure!(self.buffer.try_reserve(chunk.len()).is_ok(), TooLarge, "it does not fit in the memory that is left.");
        self.buffer.extend_from_slice(chunk);
        Ok(())
    }

    fn push_weights(&mut self, mut chunk: &[u8]) -> Result<()> {
        while self.stream.is_none() {
            let end = Header::end(&self.buffer).map_err(|error| {
                let start = [&self.buffer, &chunk[..chunk.len().min(64)]].concat();
                formats::refuse_impostors("", &start).err().unwrap_or(error)
            })?;
            let missing = end.unwrap_or(PREFIX) - self.buffer.len();
            if missing == 0 {
                let header = Header::parse(&self.buffer)?;
                let plan = building(&mut self.model).plan(header.entries.iter().map(|entry| &*entry.name))?.0;
                self.stream = Some(Stream::new(header, self.buffer.len() as u64, plan)?);
            } else if chunk.is_empty() {
                return Ok(());
            } else {
                let (now, later) = chunk.split_at(missing.min(chunk.len()));
                self.hold(now)?;
                chunk = later;
            }
        }
        self.stream.as_mut().map_or(Ok(()), |stream| stream.push(chunk, &mut building(&mut self.model).encoder))
    }

    /// Reads a finished file and moves on. Of a streamed file, `bytes` may be the header alone.
    fn complete(&mut self, name: &str, bytes: &[u8]) -> Result<()> {
        formats::refuse_impostors("", bytes)?;
        self.step = match self.step.clone() {
            Step::Config => self.read_config(bytes)?,
            Step::Tokenizer => {
                self.tokenizer = Tokenizer::from_json(formats::text(bytes)?.as_bytes())?;
                Step::Weights(0)
            }
            Step::TokenizerConfig => vocabulary_step(&Settings::parse(bytes)?)?,
            Step::Vocabulary { lowercase, strip_accents } => {
                self.tokenizer = Tokenizer::from_vocab(formats::text(bytes)?, lowercase, strip_accents)?;
                Step::Weights(0)
            }
            Step::Preprocessor => {
                family::preprocess(&Settings::parse(bytes)?, &mut building(&mut self.model).encoder.config)?;
                Step::Weights(0)
            }
            Step::Weights(_) if name.ends_with(".json") => self.read_index(&Settings::parse(bytes)?)?,
            Step::Weights(_) => self.read_weights(name, bytes, &[])?,
            Step::Shards(names) => self.read_weights(name, bytes, &names[1..])?,
            Step::Done => Step::Done,
        };
        Ok(())
    }

    fn read_config(&mut self, bytes: &[u8]) -> Result<Step> {
        let description = Description::read(&Settings::parse(bytes)?)?;
        description.config.validate().map_err(|error| match error {
            Error::InvalidConfig(message) => Error::BadFile(message),
            other => other,
        })?;
        let encoder = Encoder::blank(overridden(description.config.clone(), &self.options)?)?;
        let takes_text = matches!(description.family.takes, Takes::Text | Takes::WordPieces);
        self.model = Some(Building { description, encoder, plan: None });
        Ok(if takes_text { Step::Tokenizer } else { Step::Preprocessor })
    }

    /// Lists the shards that hold a tensor in use.
    fn read_index(&mut self, index: &Settings) -> Result<Step> {
        let Some(shard_of) = index.get::<BTreeMap<String, String>>("weight_map")? else {
            fail!(BadFile, "it has no weight_map.")
        };
        let plan = building(&mut self.model).plan(shard_of.keys().map(String::as_str))?.0;
        let shards: BTreeSet<&String> = plan.keys().map(|name| &shard_of[name]).collect();
        for shard in &shards {
            // The name becomes part of an address.
            let plain = shard.chars().all(|letter| letter.is_alphanumeric() || "._-".contains(letter));
            ensure!(plain && formats::names_arrays(shard), BadFile, "\"{shard}\" is not the name of a shard.");
        }
        Ok(Step::Shards(shards.into_iter().cloned().collect()))
    }

    fn read_weights(&mut self, name: &str, bytes: &[u8], later: &[String]) -> Result<Step> {
        let model = building(&mut self.model);
        if streams(name) {
            let Some(stream) = self.stream.take() else { fail!(BadFile, "the file is cut off within its header.") };
            stream.end()?;
        } else {
            let tensors = formats::read_bytes(name, bytes)?.tensors;
            let (plan, encoder) = model.plan(tensors.iter().map(|tensor| &*tensor.name))?;
            for tensor in &tensors {
                plan.remove(&tensor.name).map_or(Ok(()), |target| target.fill(encoder, tensor))?;
            }
        }
        if !later.is_empty() {
            return Ok(Step::Shards(later.to_vec()));
        }
        match model.plan.iter().flat_map(Plan::keys).next() {
            Some(missing) => fail!(BadFile, "no shard holds {missing}, though the index lists it."),
            None => Ok(Step::Done),
        }
    }
}

impl Building {
    /// The plan, made from `names` unless an index has given them already.
    fn plan<'n>(&mut self, names: impl Iterator<Item = &'n str>) -> Result<(&mut Plan, &mut Encoder)> {
        let plan = self.plan.take().map_or_else(|| self.description.plan(&self.encoder, names), Ok)?;
        Ok((self.plan.insert(plan), &mut self.encoder))
    }
}

fn building(model: &mut Option<Building>) -> &mut Building {
    model.as_mut().expect("config.json is read first")
}

fn streams(name: &str) -> bool {
    name.ends_with(".safetensors")
}

/// What follows tokenizer_config.json. vocab.txt is of use only with BERT's own way of splitting words.
fn vocabulary_step(settings: &Settings) -> Result<Step> {
    let class = settings.get::<String>("tokenizer_class")?;
    let plain = class.is_none_or(|class| class.contains("BertTokenizer") || class.starts_with("ElectraTokenizer"));
    let lowercase = settings.get("do_lower_case")?.unwrap_or(true);
    Ok(if plain {
        Step::Vocabulary { lowercase, strip_accents: settings.get("strip_accents")? }
    } else {
        Step::Weights(0)
    })
}
