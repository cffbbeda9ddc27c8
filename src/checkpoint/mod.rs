//! From files to an encoder and back. No family's name appears outside this folder.

mod copies;
mod decoder;
mod description;
mod families;
mod languages;
mod loader;
mod locate;
mod names;
mod own;
mod plan;
mod preprocessor;
mod saved;
mod settings;
mod stream;
mod task_heads;
#[cfg(all(test, not(target_arch = "wasm32")))]
mod tests;
mod tokenizer;
mod weights;
mod width;
mod writing;

pub use loader::Loader;
pub use locate::{beside_checkpoint, ensure_one_model, locate};
pub use own::{OwnWeights, Proposal, Proposed, ROLES, Reading, Roles, StandIns, gather, guess_d_model};
pub use saved::{is_saved, save};
#[cfg(feature = "js")]
pub use {locate::folder_name, saved::is_saved_with_tokenizer};

use crate::config::{Config, Norm, Options, Positions};
use crate::error::{Error, Result, ensure};
use crate::formats::{self, File};
use crate::input::Tokenizer;
use crate::language::t;
use crate::model::Encoder;

/// A loaded model.
#[derive(Clone)]
pub struct Checkpoint {
    pub encoder: Encoder,
    pub tokenizer: Tokenizer,
    /// What the files could not say, whether or not the options did.
    pub assumed: Vec<String>,
    /// The names in a user's own weights that play no part, such as a task head's.
    pub unused: Vec<String>,
    /// Those of them that lie inside the layers.
    pub unused_in_layers: Vec<String>,
}

impl Checkpoint {
    /// From files that say everything.
    pub fn described(encoder: Encoder, tokenizer: Tokenizer) -> Self {
        Self { encoder, tokenizer, assumed: Vec::new(), unused: Vec::new(), unused_in_layers: Vec::new() }
    }
}

/// Refuses a model because of `cause`, which reads as a sentence without its full stop.
fn unsupported(cause: impl std::fmt::Display) -> Error {
    Error::Unsupported(t!(
        "{cause}, so this model cannot be computed exactly here. Save its attention in Python and import that instead.",
        cause
    ))
}

fn file_names(files: &[File]) -> Vec<String> {
    files.iter().map(|file| file.name.clone()).collect()
}

/// Whether the files have a Hugging Face config.json. Users' own training scripts write that name too.
pub fn has_family_config(files: &[File]) -> bool {
    let Some(index) = locate(loader::CONFIG_FILE, &file_names(files)) else { return false };
    !description::is_private_config(&files[index].bytes)
}

/// Whether the files say what the model is, so that nothing has to be guessed.
pub fn are_described(files: &[File]) -> bool {
    files.iter().any(saved::is_saved) || has_family_config(files)
}

/// Loads a model saved here, a checkpoint of a known family, or a user's own weights.
pub fn load(files: &[File], options: &Options, roles: Option<&Roles>) -> Result<Checkpoint> {
    ensure!(!files.is_empty(), BadFile, "No files were given.");
    let has_roles = roles.is_some_and(|roles| !roles.is_empty());
    ensure!(
        !has_roles || !are_described(files),
        InvalidConfig,
        "These files say what each tensor is, so they take no roles."
    );
    if let Some(file) = files.iter().find(|file| saved::is_saved(file)) {
        return saved::open(file, options);
    }
    if !has_family_config(files) {
        return own::load(files, options, roles);
    }
    let names = file_names(files);
    ensure_one_model(&names)?;
    let mut loader = Loader::new(options.clone());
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
    let is_readable = |file: &File| matches!(formats::extension(&file.name).as_str(), "safetensors" | "bin");
    if files.iter().any(is_readable) {
        return None;
    }
    for file in files {
        if let Err(error @ Error::Unsupported(_)) = formats::refuse_impostors(&file.name, &file.bytes) {
            return Some(error.in_file(&file.name));
        }
    }
    None
}

/// A role for each tensor of a layer, for the user to check. None if the files say what the model is.
pub fn propose(files: &[File]) -> Result<Option<Proposal>> {
    if are_described(files) { Ok(None) } else { own::propose(files).map(Some) }
}

/// `found` with the options on top, which may change anything but the shapes of the weights.
fn overridden(found: Config, options: &Options) -> Result<Config> {
    let config = options.over(found.clone());
    let mut sizes = vec![
        ("dModel", config.d_model, found.d_model),
        ("layers", config.layers, found.layers),
        ("dFf", config.d_ff, found.d_ff),
        ("vocabSize", config.vocab_size, found.vocab_size),
    ];
    let has_position_table = |config: &Config| config.positions == Positions::Learned;
    if has_position_table(&found) {
        sizes.push(("maxTokens", config.max_tokens, found.max_tokens));
    }
    for (name, asked, stored) in sizes {
        ensure!(
            asked == stored,
            InvalidConfig,
            "{name} is {stored} in these weights, and cannot be set to {asked}.",
            name,
            stored,
            asked
        );
    }
    config.validate()?;
    let heads_fit = config.inner_width() == found.inner_width() && config.key_width() == found.key_width();
    ensure!(
        heads_fit,
        InvalidConfig,
        "{heads} heads of width {head_width} do not fit these weights, whose queries are {inner_width} wide and whose keys are {key_width}.",
        heads = config.heads,
        head_width = config.head_width(),
        inner_width = found.inner_width(),
        key_width = found.key_width()
    );

    let attention_has_weights = config.attention.has_own_weights() || found.attention.has_own_weights();
    let changes = [
        ("heads", found.architecture.relative_bias.is_some() && config.heads != found.heads),
        ("finalNorm", config.final_norm != found.final_norm),
        ("attentionBias", config.attention_bias != found.attention_bias),
        ("norm", (config.norm == Norm::None) != (found.norm == Norm::None)),
        ("positions", has_position_table(&config) != has_position_table(&found)),
        ("attention", attention_has_weights && config.attention != found.attention),
    ];
    for (name, changed) in changes {
        ensure!(!changed, InvalidConfig, "That value of {name} needs other tensors than these weights have.", name);
    }
    Ok(config)
}
