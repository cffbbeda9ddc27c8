//! Our own format: one safetensors file, with the config and the tokenizer in its metadata.

use std::collections::BTreeMap;

use super::plan::Target;
use super::{Checkpoint, overridden};
use crate::config::{self, Config, Options};
use crate::error::{Error, Result, fail};
use crate::formats::safetensors::{self, Header};
use crate::formats::{self, Contents, File};
use crate::input::Tokenizer;
use crate::language::t;
use crate::model::Encoder;

const NAME: &str = "attnscope-model.safetensors";
/// Raise it when an earlier release would misread a new file. Every earlier version must still open.
const VERSION: u32 = 4;

const VERSION_KEY: &str = "attnscope.version";
const CONFIG_KEY: &str = "attnscope.config";
const TOKENIZER_KEY: &str = "attnscope.tokenizer";
/// Written for a model that takes only ids, which must not start to hash words when it is reopened.
const NO_TOKENIZER: &str = "null";

/// The files that [`load`](super::load) makes the same model from.
pub fn save(encoder: &Encoder, tokenizer: &Tokenizer) -> Result<Vec<File>> {
    let config = serde_json::to_string(&encoder.config).expect("a config's keys are strings");
    let mut metadata = BTreeMap::new();
    metadata.insert(VERSION_KEY.to_owned(), VERSION.to_string());
    metadata.insert(CONFIG_KEY.to_owned(), config);
    if matches!(tokenizer, Tokenizer::Absent) {
        metadata.insert(TOKENIZER_KEY.to_owned(), NO_TOKENIZER.to_owned());
    } else if let Some(json) = tokenizer.to_json() {
        metadata.insert(TOKENIZER_KEY.to_owned(), json);
    }
    let slots = &encoder.parts.layout.slots;
    let tensors: Vec<_> = slots.iter().map(|slot| (slot.name.clone(), slot.shape())).collect();
    let bytes = safetensors::write(&tensors, metadata, |index| encoder.weights.read(&slots[index]))?;
    Ok(vec![File::new(NAME, bytes)])
}

pub fn is_saved(file: &File) -> bool {
    Header::parse(&file.bytes).is_ok_and(|header| header.metadata.contains_key(VERSION_KEY))
}

/// Whether opening this file reads a pretrained tokenizer.
#[cfg(feature = "js")]
pub fn is_saved_with_tokenizer(file: &File) -> bool {
    let Ok(header) = Header::parse(&file.bytes) else { return false };
    header.metadata.get(TOKENIZER_KEY).is_some_and(|json| json != NO_TOKENIZER)
}

pub fn open(file: &File, options: &Options) -> Result<Checkpoint> {
    read(file, options).map_err(|error| error.in_file(&file.name))
}

fn read(file: &File, options: &Options) -> Result<Checkpoint> {
    let contents = formats::read_bytes(NAME, &file.bytes)?;
    check_version(&contents)?;
    let config = overridden(stored_config(&contents)?, options)?;
    let mut encoder = Encoder::blank(config)?;
    fill(&mut encoder, &contents)?;
    let tokenizer = match contents.string(TOKENIZER_KEY) {
        Some(NO_TOKENIZER) => Tokenizer::Absent,
        Some(json) => Tokenizer::from_json(json.as_bytes())?,
        None => Tokenizer::for_config(&encoder.config),
    };
    Ok(Checkpoint::described(encoder, tokenizer))
}

fn check_version(contents: &Contents) -> Result<()> {
    match contents.string(VERSION_KEY).unwrap_or_default().parse::<u32>() {
        Ok(1..=VERSION) => Ok(()),
        Ok(version @ 1..) => fail!(
            Unsupported,
            "it is in format version {version}, and this release reads up to version {newest}. Use a newer attnscope.",
            version,
            newest = VERSION
        ),
        _ => fail!(BadFile, "its format version is damaged."),
    }
}

fn stored_config(contents: &Contents) -> Result<Config> {
    let damaged = |cause: String| Error::BadFile(t!("its config is damaged: {cause}", cause));
    let text = contents.string(CONFIG_KEY).unwrap_or_default();
    let json = serde_json::from_str(text).map_err(|error| damaged(error.to_string()))?;
    let config: Config = config::parse(json, damaged)?;
    config.validate().map_err(|error| damaged(error.to_string()))?;
    Ok(config)
}

/// Each slot has the tensor of its name, and there is no other.
fn fill(encoder: &mut Encoder, contents: &Contents) -> Result<()> {
    let mut tensors: BTreeMap<&str, _> = contents.tensors.iter().map(|tensor| (tensor.name.as_str(), tensor)).collect();
    for slot in encoder.parts.layout.slots.clone() {
        let Some(tensor) = tensors.remove(slot.name.as_str()) else {
            fail!(BadFile, "it lacks {name}, which its config promises.", name = slot.name)
        };
        Target::new(slot).fill(encoder, tensor)?;
    }
    match tensors.keys().next() {
        Some(extra) => fail!(BadFile, "it has {extra}, for which its config has no place.", extra),
        None => Ok(()),
    }
}
