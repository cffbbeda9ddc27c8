//! Our own format: one safetensors file, with the config and the tokenizer in its metadata.

use std::collections::BTreeMap;

use super::plan::Target;
use super::{Checkpoint, overridden};
use crate::config::{self, Config, Options};
use crate::error::{Error, Result, ensure, fail};
use crate::formats::safetensors::{self, Header};
use crate::formats::{self, File};
use crate::input::Tokenizer;
use crate::model::Encoder;

const NAME: &str = "attnscope-model.safetensors";
/// Raise it when an earlier release would misread a new file. Every earlier version must still open.
const VERSION: u32 = 1;

const VERSION_KEY: &str = "attnscope.version";
const CONFIG_KEY: &str = "attnscope.config";
const TOKENIZER_KEY: &str = "attnscope.tokenizer";
/// Written for a model that takes only ids, which must not start to hash words when it is reopened.
const NO_TOKENIZER: &str = "null";

/// The files that [`load`](super::load) makes the same model from.
pub fn save(encoder: &Encoder, tokenizer: &Tokenizer) -> Result<Vec<File>> {
    let config = serde_json::to_string(&encoder.config).expect("a config's keys are strings");
    let mut metadata = BTreeMap::from([(VERSION_KEY.into(), VERSION.to_string()), (CONFIG_KEY.into(), config)]);
    let absent = matches!(tokenizer, Tokenizer::Absent).then(|| NO_TOKENIZER.to_owned());
    metadata.extend(absent.or_else(|| tokenizer.to_json()).map(|json| (TOKENIZER_KEY.to_owned(), json)));
    let slots = &encoder.parts.layout.slots;
    let tensors: Vec<_> = slots.iter().map(|slot| (slot.name.clone(), slot.shape())).collect();
    let bytes = safetensors::write(&tensors, metadata, |index| encoder.weights.read(&slots[index]))?;
    Ok(vec![File::new(NAME, bytes)])
}

pub fn is_saved(file: &File) -> bool {
    Header::parse(&file.bytes).is_ok_and(|header| header.metadata.contains_key(VERSION_KEY))
}

/// Whether opening this file reads a pretrained tokenizer.
pub fn is_saved_with_tokenizer(file: &File) -> bool {
    let Ok(header) = Header::parse(&file.bytes) else { return false };
    header.metadata.get(TOKENIZER_KEY).is_some_and(|json| json != NO_TOKENIZER)
}

pub fn open(file: &File, options: &Options) -> Result<Checkpoint> {
    read(file, options).map_err(|error| error.in_file(&file.name))
}

fn read(file: &File, options: &Options) -> Result<Checkpoint> {
    let contents = formats::read_bytes(NAME, &file.bytes)?;
    match contents.string(VERSION_KEY).and_then(|version| version.parse::<u32>().ok()) {
        Some(1..=VERSION) => {}
        Some(version @ 1..) => fail!(
            Unsupported,
            "it is in format version {version}, and this release reads up to version {VERSION}. Use a newer attnscope."
        ),
        _ => fail!(BadFile, "its format version is damaged."),
    }
    let damaged = |cause: String| Error::BadFile(format!("its config is damaged: {cause}"));
    let json = serde_json::from_str(contents.string(CONFIG_KEY).unwrap_or_default());
    let stored: Config = config::parse(json.map_err(|error| damaged(error.to_string()))?, damaged)?;
    stored.validate().map_err(|error| damaged(error.to_string()))?;
    let mut encoder = Encoder::blank(overridden(stored, options)?)?;

    let mut tensors: BTreeMap<&str, _> = contents.tensors.iter().map(|tensor| (&*tensor.name, tensor)).collect();
    for slot in encoder.parts.layout.slots.clone() {
        let Some(tensor) = tensors.remove(&*slot.name) else {
            fail!(BadFile, "it lacks {}, which its config promises.", slot.name)
        };
        Target::new(slot).fill(&mut encoder, tensor)?;
    }
    let extra = tensors.into_keys().next();
    ensure!(extra.is_none(), BadFile, "it has {}, for which its config has no place.", extra.unwrap_or_default());
    let tokenizer = match contents.string(TOKENIZER_KEY) {
        Some(NO_TOKENIZER) => Tokenizer::Absent,
        Some(json) => Tokenizer::from_json(json.as_bytes())?,
        None => Tokenizer::for_config(&encoder.config),
    };
    Ok(Checkpoint::described(encoder, tokenizer))
}
