//! Loads a family's checkpoint one file at a time, with no I/O of its own.

use std::ops::Range;

use super::description::Description;
use super::families::{StemInput, rotary};
use super::preprocessor::{self, PREPROCESSOR_FILE, PROCESSOR_FILE};
use super::settings::Settings;
use super::tokenizer::{self, TokenizerFiles};
use super::weights::{PartialModel, is_plain_name};
use super::writing::{self, GENERATION_FILE};
use super::{Checkpoint, overridden, unsupported};
use crate::config::Options;
use crate::error::{Error, Result, ensure, fail};
use crate::formats::safetensors::{Header, PREFIX};
use crate::formats::{self, File};
use crate::input::Tokenizer;
use crate::kernel::{Half, Width};
use crate::language::t;
use crate::limits;
use crate::model::Encoder;

pub const CONFIG_FILE: &str = "config.json";

/// Where the weights may be, best first.
pub const WEIGHT_FILES: [&str; 4] =
    ["model.safetensors", "model.safetensors.index.json", "pytorch_model.bin", "pytorch_model.bin.index.json"];

/// The file that is wanted next.
#[derive(Debug, Clone, PartialEq)]
enum Step {
    Config,
    /// One of the tokenizer's files.
    Tokenizer(&'static str),
    Generation,
    Processor,
    Preprocessor,
    /// The file at this index of [`WEIGHT_FILES`].
    UsualWeights(usize),
    /// The file that config.json names in their place.
    NamedWeights(String),
    /// The shards that are left, never none.
    Shards(Vec<String>),
    Done,
}

/// For each file that it has [`wanted`](Self::wanted), call `absent`, or `push` its bytes and `end` it.
///
/// A loader that has failed is of no further use.
pub struct Loader {
    options: Options,
    layers_only: bool,
    step: Step,
    /// There from when config.json has been read.
    model: Option<PartialModel>,
    /// There if the model takes or writes text.
    tokenizer: Option<TokenizerFiles>,
    /// A file that is read whole, or a safetensors header.
    buffer: Vec<u8>,
}

impl Loader {
    pub fn new(options: Options) -> Self {
        Self { options, layers_only: false, step: Step::Config, model: None, tokenizer: None, buffer: Vec::new() }
    }

    /// The name of the next file. config.json is first, so that a model is refused before its large download.
    pub fn wanted(&self) -> Option<String> {
        let name = match &self.step {
            Step::Config => CONFIG_FILE,
            Step::Tokenizer(file) => file,
            Step::Generation => GENERATION_FILE,
            Step::Processor => PROCESSOR_FILE,
            Step::Preprocessor => PREPROCESSOR_FILE,
            Step::UsualWeights(choice) => WEIGHT_FILES[*choice],
            Step::NamedWeights(name) => name,
            Step::Shards(names) => &names[0],
            Step::Done => return None,
        };
        Some(name.to_owned())
    }

    /// Says that the wanted file does not exist. Without a tokenizer, a model still takes ids.
    pub fn absent(&mut self) -> Result<()> {
        self.step = match self.step.clone() {
            Step::Config => fail!(BadFile, "config.json is missing, so nothing says what the model is."),
            Step::Tokenizer(file) => self.step_after_tokenizer(file),
            Step::Generation => self.step_after_text(),
            Step::Processor => Step::Preprocessor,
            Step::Preprocessor => self.apply_preprocessor(&Settings::default())?,
            Step::UsualWeights(choice) if choice + 1 < WEIGHT_FILES.len() => Step::UsualWeights(choice + 1),
            Step::UsualWeights(_) => fail!(
                BadFile,
                "The weights are missing: there is no model.safetensors, no pytorch_model.bin and no index of shards."
            ),
            Step::NamedWeights(name) => {
                fail!(BadFile, "{name} is missing, and config.json names it as the weights.", name)
            }
            Step::Shards(names) => {
                fail!(BadFile, "{names} is missing, and the index of shards lists it.", names = names[0])
            }
            Step::Done => Step::Done,
        };
        Ok(())
    }

    /// Takes the wanted file whole, without a copy. Errors give its own name.
    pub fn take(&mut self, file: &File) -> Result<()> {
        let name = self.wanted().unwrap_or_default();
        if is_streamed(&name) {
            self.push_streamed(&file.bytes).map_err(|error| error.in_file(&file.name))?;
        }
        self.buffer = Vec::new();
        self.complete(&name, &file.bytes).map_err(|error| error.in_file(&file.name))
    }

    pub fn finish(self) -> Result<Checkpoint> {
        if let Some(wanted) = self.wanted() {
            fail!(BadFile, "{wanted} has not been read.", wanted);
        }
        let model = self.model.expect("config.json is read first");
        let mut config = model.encoder.config.clone();
        let tokenizer = match self.tokenizer {
            Some(files) => files.finish(&mut config)?,
            None => Tokenizer::Absent,
        };
        Ok(Checkpoint::described(model.encoder.reconfigured(config)?, tokenizer))
    }

    fn hold(&mut self, chunk: &[u8]) -> Result<()> {
        formats::check_size(self.buffer.len() as u64 + chunk.len() as u64)?;
        ensure!(self.buffer.try_reserve(chunk.len()).is_ok(), TooLarge, "it does not fit in the memory that is left.");
        self.buffer.extend_from_slice(chunk);
        Ok(())
    }

    /// Holds the bytes of a safetensors file until its header is whole, and passes the rest on.
    fn push_streamed(&mut self, mut chunk: &[u8]) -> Result<()> {
        while !started(&mut self.model).is_streaming() {
            let missing = self.missing_header_bytes(chunk)?;
            if missing == 0 {
                started(&mut self.model).start_stream(&self.buffer)?;
            } else if chunk.is_empty() {
                return Ok(());
            } else {
                let (now, later) = chunk.split_at(missing.min(chunk.len()));
                self.hold(now)?;
                chunk = later;
            }
        }
        started(&mut self.model).push(chunk)
    }

    /// How many bytes the buffer lacks: first to know the header's length, and then to hold all of it.
    fn missing_header_bytes(&self, next_chunk: &[u8]) -> Result<usize> {
        match Header::end(&self.buffer) {
            Ok(end) => Ok(end.unwrap_or(PREFIX) - self.buffer.len()),
            Err(error) => {
                // The start of the file may show what it really is.
                let start = [&self.buffer, &next_chunk[..next_chunk.len().min(64)]].concat();
                formats::refuse_impostors("", &start)?;
                Err(error)
            }
        }
    }

    /// Reads a finished file and moves on. Of a streamed file, `bytes` may be the header alone.
    fn complete(&mut self, name: &str, bytes: &[u8]) -> Result<()> {
        formats::refuse_impostors("", bytes)?;
        self.step = match self.step.clone() {
            Step::Config => self.read_config(bytes)?,
            Step::Tokenizer(file) => self.read_tokenizer_file(file, bytes)?,
            Step::Generation => self.read_generation(Settings::parse(bytes)?)?,
            Step::Processor => self.read_processor(&Settings::parse(bytes)?)?,
            Step::Preprocessor => self.apply_preprocessor(&Settings::parse(bytes)?)?,
            Step::UsualWeights(_) | Step::NamedWeights(_) if name.ends_with(".json") => {
                Step::Shards(started(&mut self.model).read_index(&Settings::parse(bytes)?)?)
            }
            Step::UsualWeights(_) | Step::NamedWeights(_) => self.read_weights(name, bytes, &[])?,
            Step::Shards(names) => self.read_weights(name, bytes, &names[1..])?,
            Step::Done => Step::Done,
        };
        Ok(())
    }

    fn read_config(&mut self, bytes: &[u8]) -> Result<Step> {
        let mut description = Description::read(Settings::parse(bytes)?)?;
        if self.layers_only && description.decoder.take().is_some() {
            description.config.left_out.decoder = Some(t("this copy was stored without it").to_owned());
        }
        if self.layers_only {
            description.config.left_out.task_head = Some(t("this copy was stored without it").to_owned());
        }
        match description.config.validate() {
            // The fault is the file's, and not that of the user's options.
            Err(error @ Error::InvalidConfig { .. }) => return Err(Error::BadFile(error.to_string())),
            other => other?,
        }
        if let Some(name) = &description.weights_file {
            ensure!(
                is_plain_name(name),
                BadFile,
                "transformers_weights is \"{name}\", which is no file of weights.",
                name
            );
        }
        let config = overridden(description.config.clone(), &self.options)?;
        if config.max_tokens > description.config.max_tokens && rotary::is_dynamic(&description.settings) {
            return Err(unsupported(t("maxTokens reaches past where the dynamic rotary scaling starts")));
        }
        let encoder = Encoder::without_weights(config)?;
        // Only the weights' own file says for sure how wide they are.
        let least_bytes = encoder.parts.layout.bytes(Width::Half(Half::Bf16));
        limits::check_bytes(t("Even in 16 bits, this model"), least_bytes, limits::WEIGHT_BYTES)?;

        let mut next = Step::Processor;
        if description.family.takes == StemInput::Text || description.decoder.is_some() {
            self.tokenizer = Some(TokenizerFiles::new(&description));
            next = Step::Tokenizer(tokenizer::CONFIG_FILE);
        }
        self.model = Some(PartialModel::new(description, encoder));
        Ok(next)
    }

    fn read_tokenizer_file(&mut self, file: &'static str, bytes: &[u8]) -> Result<Step> {
        if let Some(files) = &mut self.tokenizer {
            files.read(file, bytes)?;
        }
        Ok(self.step_after_tokenizer(file))
    }

    fn step_after_tokenizer(&mut self, file: &str) -> Step {
        match self.tokenizer.as_ref().and_then(|files| files.file_after(file)) {
            Some(next) => Step::Tokenizer(next),
            None if started(&mut self.model).description.decoder.is_some() => Step::Generation,
            None => self.step_after_text(),
        }
    }

    fn read_generation(&mut self, generation: Settings) -> Result<Step> {
        let description = &mut started(&mut self.model).description;
        if let Some(decoder) = &mut description.decoder {
            decoder.writing = writing::read_generation(generation, &description.settings, &decoder.writing)?;
        }
        Ok(self.step_after_text())
    }

    fn step_after_text(&mut self) -> Step {
        match started(&mut self.model).description.family.takes {
            StemInput::Text => self.first_weights_step(),
            StemInput::Images | StemInput::Sound => Step::Processor,
        }
    }

    fn read_processor(&mut self, processor: &Settings) -> Result<Step> {
        match preprocessor::section(processor, &started(&mut self.model).encoder.config)? {
            Some(settings) => self.apply_preprocessor(&settings),
            None => Ok(Step::Preprocessor),
        }
    }

    fn apply_preprocessor(&mut self, settings: &Settings) -> Result<Step> {
        preprocessor::apply(settings, &mut started(&mut self.model).encoder.config)?;
        Ok(self.first_weights_step())
    }

    fn first_weights_step(&mut self) -> Step {
        match &started(&mut self.model).description.weights_file {
            Some(name) => Step::NamedWeights(name.clone()),
            None => Step::UsualWeights(0),
        }
    }

    fn read_weights(&mut self, name: &str, bytes: &[u8], later_shards: &[String]) -> Result<Step> {
        let model = started(&mut self.model);
        if is_streamed(name) {
            model.end_stream()?;
        } else {
            model.read_whole(name, bytes)?;
        }
        if !later_shards.is_empty() {
            return Ok(Step::Shards(later_shards.to_vec()));
        }
        model.check_complete()?;
        Ok(Step::Done)
    }
}

/// For the browser, which gets a file a chunk at a time and may fetch only part of it.
#[cfg_attr(not(feature = "js"), allow(dead_code))]
impl Loader {
    /// This loader takes the encoder alone, with no decoder and no task head.
    pub fn layers_only(self) -> Self {
        Self { layers_only: true, ..self }
    }

    /// Whether the wanted file is about the model's input, so that the model loads without it.
    pub fn wanted_is_optional(&self) -> bool {
        matches!(self.step, Step::Tokenizer(_) | Step::Generation | Step::Processor | Step::Preprocessor)
    }

    /// Whether, by the files so far, [`finish`](Self::finish) will make a pretrained tokenizer.
    pub fn needs_tokenizer(&self) -> bool {
        self.tokenizer.as_ref().is_some_and(TokenizerFiles::has_vocabulary)
    }

    /// Once a safetensors header has been read, the bytes of that file that hold every tensor in use.
    pub fn needed_range(&self) -> Option<Range<u64>> {
        self.model.as_ref()?.needed_range()
    }

    /// Says that the next chunk starts at `offset`, and that the file may stop where the needed range does.
    pub fn skip_to(&mut self, offset: u64) {
        if let Some(model) = &mut self.model {
            model.skip_to(offset);
        }
    }

    /// Takes the next bytes of the wanted file.
    pub fn push(&mut self, chunk: &[u8]) -> Result<()> {
        let name = self.wanted().unwrap_or_default();
        let pushed = if is_streamed(&name) { self.push_streamed(chunk) } else { self.hold(chunk) };
        pushed.map_err(|error| error.in_file(&name))
    }

    /// Says that the file is over. It fails if the file was cut off or cannot be read.
    pub fn end(&mut self) -> Result<()> {
        let name = self.wanted().unwrap_or_default();
        let bytes = std::mem::take(&mut self.buffer);
        self.complete(&name, &bytes).map_err(|error| error.in_file(&name))
    }
}

fn started(model: &mut Option<PartialModel>) -> &mut PartialModel {
    model.as_mut().expect("config.json is read first")
}

fn is_streamed(name: &str) -> bool {
    name.ends_with(".safetensors")
}
