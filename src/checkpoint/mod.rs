//! From files to an encoder and back. No family's name appears outside this folder.

mod families;
mod family;
mod loader;
mod locate;
mod own;
mod plan;
mod saved;
mod stream;
#[cfg(all(test, not(target_arch = "wasm32")))]
mod tests;

pub use loader::Loader;
pub use locate::locate;
pub use own::{Proposal, Proposed, ROLES, Roles};
pub use saved::{is_saved_with_tokenizer, save};

use crate::config::{Config, Norm, Options, Positions};
use crate::error::{Error, Result, ensure};
use crate::formats::{self, File};
use crate::input::Tokenizer;
use crate::model::Encoder;

/// A loaded model.
pub struct Checkpoint {
    pub encoder: Encoder,
    pub tokenizer: Tokenizer,
    /// The config fields that the files could not say, whether or not the options did.
    pub assumed: Vec<String>,
    /// The names in a user's own weights that play no part, such as a task head's.
    pub unused: Vec<String>,
}

impl Checkpoint {
    /// From files that say everything.
    fn described(encoder: Encoder, tokenizer: Tokenizer) -> Self {
        Self { encoder, tokenizer, assumed: Vec::new(), unused: Vec::new() }
    }
}

/// Refuses a model because of `cause`, which reads as a sentence without its full stop.
fn unsupported(cause: impl std::fmt::Display) -> Error {
    Error::Unsupported(format!(
        "{cause}, so this model cannot be computed exactly here. Save its attention in Python and import that instead."
    ))
}

fn names(files: &[File]) -> Vec<String> {
    files.iter().map(|file| file.name.clone()).collect()
}

/// Whether the files have a Hugging Face config.json. Users' own training scripts write that name too.
pub fn has_family_config(files: &[File]) -> bool {
    locate("config.json", &names(files)).is_some_and(|index| !family::is_private_config(&files[index].bytes))
}

/// Loads a model saved here, a checkpoint of a known family, or a user's own weights.
pub fn load(files: &[File], options: &Options, roles: Option<&Roles>) -> Result<Checkpoint> {
    ensure!(!files.is_empty(), BadFile, "No files were given.");
    if let Some(file) = files.iter().find(|file| saved::is_saved(file)) {
        return saved::open(file, options);
    }
    if !has_family_config(files) {
        return own::load(files, options, roles);
    }
    let (mut loader, names) = (Loader::new(options.clone()), names(files));
    while let Some(wanted) = loader.wanted() {
        match locate(&wanted, &names) {
            Some(index) => loader.take(&files[index])?,
            None => loader.absent().map_err(|missing| other_format(files).unwrap_or(missing))?,
        }
    }
    loader.finish()
}

/// Says what to use instead, if the weights came as ONNX or the like.
fn other_format(files: &[File]) -> Option<Error> {
    let refusal = |file: &File| Some(formats::refuse_impostors(&file.name, &file.bytes).err()?.in_file(&file.name));
    let only_other = !files.iter().any(|file| ["safetensors", "bin"].contains(&&*formats::extension(&file.name)));
    files.iter().filter_map(refusal).find(|error| only_other && matches!(error, Error::Unsupported(_)))
}

/// A role for each tensor of a layer, for the user to confirm; None if the names are known.
pub fn propose(files: &[File]) -> Result<Option<Proposal>> {
    if files.iter().any(saved::is_saved) || has_family_config(files) { Ok(None) } else { own::propose(files) }
}

/// Whether dropped files look like attention maps and not like weights.
pub fn holds_attention(files: &[File]) -> bool {
    if files.is_empty() || files.iter().any(saved::is_saved) || has_family_config(files) {
        return false;
    }
    formats::array_files(files).iter().any(|file| {
        // One array cannot be a model, so even a broken one is for the importer to explain.
        formats::extension(&file.name) == "npy"
            || formats::read(file).is_ok_and(|contents| own::lacks_weights(&contents))
    })
}

/// `found` with the options on top, which may change anything but the shapes of the weights.
fn overridden(found: Config, options: &Options) -> Result<Config> {
    let config = options.over(found.clone());
    let learned = |config: &Config| config.positions == Positions::Learned;
    let own_weights = config.attention.has_own_weights() || found.attention.has_own_weights();
    let sizes = [
        ("dModel", config.d_model, found.d_model),
        ("layers", config.layers, found.layers),
        ("dFf", config.d_ff, found.d_ff),
        ("vocabSize", config.vocab_size, found.vocab_size),
        ("maxTokens", if learned(&found) { config.max_tokens } else { found.max_tokens }, found.max_tokens),
    ];
    for (name, asked, stored) in sizes {
        ensure!(asked == stored, InvalidConfig, "{name} is {stored} in these weights, and cannot be set to {asked}.");
    }
    let changes = [
        ("finalNorm", config.final_norm != found.final_norm),
        ("attentionBias", config.attention_bias != found.attention_bias),
        ("norm", (config.norm == Norm::None) != (found.norm == Norm::None)),
        ("positions", learned(&config) != learned(&found)),
        ("attention", own_weights && config.attention != found.attention),
    ];
    for (name, changed) in changes {
        ensure!(!changed, InvalidConfig, "That value of {name} needs other tensors than these weights have.");
    }
    Ok(config)
}
