//! Finds the file that a loader wants among those that a user dropped.
//!
//! A dropped folder often holds more than one model: Trainer's `checkpoint-500/`, or the `2_Dense/` of a sentence
//! transformer. Their files must not be mixed with the model's own.

use std::collections::BTreeSet;

use super::loader::{CONFIG_FILE, WEIGHT_FILES};
use super::preprocessor::{PREPROCESSOR_FILE, PROCESSOR_FILE};
use super::tokenizer;
use super::writing::GENERATION_FILE;
use crate::error::{Result, fail};
use crate::formats::extension;

/// How names start that Trainer, other tools and macOS put beside the weights.
const NOT_WEIGHTS: [&str; 7] = ["training_args", "optimizer", "scheduler", "scaler", "rng_state", "openvino", "._"];
const TORCH_EXTENSIONS: [&str; 4] = ["bin", "pt", "pth", "ckpt"];

/// A dropped file's name, in its parts.
struct Path<'n> {
    /// With the separator at its end, or empty.
    folder: &'n str,
    /// In lower case, and without the number that a browser gives a second download.
    file: String,
    /// Whether it had such a number.
    is_copy: bool,
}

impl<'n> Path<'n> {
    fn of(name: &'n str) -> Self {
        let folder = folder_of(name);
        let as_dropped = name[folder.len()..].to_lowercase();
        match without_copy_number(&as_dropped) {
            Some(file) => Self { folder, file, is_copy: true },
            None => Self { folder, file: as_dropped, is_copy: false },
        }
    }

    fn is_weights(&self) -> bool {
        let extension = extension(&self.file);
        let has_tensors = extension == "safetensors" || TORCH_EXTENSIONS.contains(&extension.as_str());
        let is_other = NOT_WEIGHTS.iter().any(|start| self.file.starts_with(start));
        (has_tensors && !is_other) || self.file.ends_with(".index.json")
    }

    /// Whether it says how to prepare the model's input.
    fn is_about_input(&self) -> bool {
        let file = self.file.as_str();
        tokenizer::FILES.contains(&file) || [GENERATION_FILE, PROCESSOR_FILE, PREPROCESSOR_FILE].contains(&file)
    }
}

/// The folders of a name, with the separator at their end.
pub fn folder_of(name: &str) -> &str {
    name.rfind(['/', '\\']).map_or("", |at| &name[..=at])
}

/// How many folders lead to a name.
pub fn depth(name: &str) -> usize {
    name.matches(['/', '\\']).count()
}

/// Undoes a browser's renaming of a second download: "config (1).json" or "config(1).json".
fn without_copy_number(name: &str) -> Option<String> {
    let (before, rest) = name.split_once('(')?;
    let (number, after) = rest.split_once(')')?;
    number.parse::<u32>().ok()?;
    Some(format!("{}{after}", before.trim_end()))
}

fn folders_with<'n>(paths: &[Path<'n>], test: impl Fn(&Path) -> bool) -> BTreeSet<&'n str> {
    paths.iter().filter(|path| test(path)).map(|path| path.folder).collect()
}

/// Those of the folders that lie least deep.
fn shallowest<'n>(folders: &BTreeSet<&'n str>) -> Vec<&'n str> {
    let least = folders.iter().map(|folder| depth(folder)).min();
    folders.iter().copied().filter(|folder| Some(depth(folder)) == least).collect()
}

/// The shallowest folders that have a config.json and weights.
fn whole_models<'n>(paths: &[Path<'n>]) -> Vec<&'n str> {
    let with_config = folders_with(paths, |path| path.file == CONFIG_FILE);
    let mut folders = folders_with(paths, |path| path.is_weights());
    // A sentence transformer's last linear layer has both, and is no model.
    folders.retain(|folder| with_config.contains(folder) && !folder.trim_end_matches(['/', '\\']).ends_with("_Dense"));
    shallowest(&folders)
}

/// Refuses files of which two folders have an equal claim to be the model.
pub fn ensure_one_model(names: &[String]) -> Result<()> {
    let paths: Vec<Path> = names.iter().map(|name| Path::of(name)).collect();
    match whole_models(&paths)[..] {
        [first, second, ..] => {
            fail!(BadFile, "{first} and {second} each hold a model. Open one of them.", first, second)
        }
        _ => Ok(()),
    }
}

/// The folder whose config.json counts.
fn model_folder<'n>(paths: &[Path<'n>]) -> Option<&'n str> {
    if let Some(&folder) = whole_models(paths).first() {
        return Some(folder);
    }
    shallowest(&folders_with(paths, |path| path.file == CONFIG_FILE)).first().copied()
}

/// The one folder that all files of a kind come from. That is the model's own if it has any.
fn folder_for<'n>(paths: &[Path<'n>], model: &'n str, is_of_kind: impl Fn(&Path) -> bool) -> Option<&'n str> {
    let mut folders = folders_with(paths, is_of_kind);
    if folders.contains(model) {
        return Some(model);
    }
    // A folder with a config.json is another model's, unless this model lies within it.
    let with_config = folders_with(paths, |path| path.file == CONFIG_FILE);
    folders.retain(|folder| !with_config.contains(folder) || model.starts_with(folder));
    match shallowest(&folders)[..] {
        [only] => Some(only),
        _ => None,
    }
}

/// The innermost folder around the model's config.json.
#[cfg(feature = "js")]
pub fn folder_name(names: &[String]) -> Option<&str> {
    folder_of(&names[locate(CONFIG_FILE, names)?]).rsplit(['/', '\\']).nth(1)
}

/// The indices of the config.json, and of the files of arrays that are no part of any checkpoint, such as saved attention.
pub fn beside_checkpoint(names: &[String]) -> Vec<usize> {
    let own_weights: Vec<usize> = WEIGHT_FILES.iter().filter_map(|wanted| locate(wanted, names)).collect();
    let mut indices = Vec::new();
    for (index, name) in names.iter().enumerate() {
        let path = Path::of(name);
        let file = path.file.as_str();
        let is_weights = own_weights.contains(&index) || WEIGHT_FILES.contains(&file) || file.contains("-of-");
        let is_training_state = NOT_WEIGHTS.iter().any(|start| file.starts_with(start));
        let is_description = file == CONFIG_FILE || path.is_about_input();
        if crate::formats::names_arrays(file) && !is_weights && !is_training_state && !is_description {
            indices.push(index);
        }
    }
    indices.extend(locate(CONFIG_FILE, names));
    indices
}

/// The index of `wanted` in `names`.
pub fn locate(wanted: &str, names: &[String]) -> Option<usize> {
    let paths: Vec<Path> = names.iter().map(|name| Path::of(name)).collect();
    let wanted = Path::of(wanted);
    let model = model_folder(&paths)?;
    let folder = if wanted.file == CONFIG_FILE {
        model
    } else if wanted.is_about_input() {
        folder_for(&paths, model, |path| path.is_about_input())?
    } else {
        folder_for(&paths, model, |path| path.is_weights())?
    };

    let in_folder: Vec<(usize, &Path)> = paths.iter().enumerate().filter(|(_, path)| path.folder == folder).collect();
    let named = in_folder.iter().filter(|(_, path)| path.file == wanted.file);
    match named.min_by_key(|(_, path)| path.is_copy) {
        Some(&(index, _)) => Some(index),
        None => renamed_weights(&wanted.file, &in_folder),
    }
}

/// The only file that could be the wanted weights, in a folder where none has a usual name.
fn renamed_weights(wanted: &str, in_folder: &[(usize, &Path)]) -> Option<usize> {
    let extensions: &[&str] = match wanted {
        "model.safetensors" => &["safetensors"],
        "pytorch_model.bin" => &TORCH_EXTENSIONS,
        _ => return None,
    };
    let mut candidates = Vec::new();
    for &(index, path) in in_folder {
        if WEIGHT_FILES.contains(&path.file.as_str()) {
            return None;
        }
        let is_shard = path.file.contains("-of-");
        if path.is_weights() && !is_shard && extensions.contains(&extension(&path.file).as_str()) {
            candidates.push(index);
        }
    }
    match candidates[..] {
        [only] => Some(only),
        _ => None,
    }
}
