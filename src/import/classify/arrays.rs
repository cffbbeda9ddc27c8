//! What each array in one file is: a weight, an input, a map or an output. Its key and its values say so.

use std::collections::BTreeSet;

use super::values::Summary;
use crate::error::Result;
use crate::formats::{self, Contents, Element, File, Tensor, last_key};
use crate::import::mask::is_mask;
use crate::import::names::{Side, key, list_and_index, side_and_role, stem, without_indices, words};
use crate::import::names::{is_attention_key, is_beam_indices, is_tokens, names_attention, names_something_else};

const INPUT_KEYS: [&str; 20] = [
    "input",
    "inputs",
    "x",
    "",
    "input_ids",
    "ids",
    "idx",
    "token_ids",
    "tokens",
    "batch",
    "sample",
    "example",
    "example_input",
    "vectors",
    "input_vectors",
    "inputs_embeds",
    "input_embeds",
    "pixel_values",
    "input_features",
    "input_values",
];
const OUTPUT_KEYS: [&str; 5] = ["output", "outputs", "out", "last_hidden_state", "final_output"];
const TYPE_KEYS: [&str; 3] = ["token_type_ids", "segment_ids", "type_ids"];
/// What maps are called where their name does not have "att" in it.
const MAP_WORDS: [&str; 4] = ["map", "maps", "scores", "probs"];
/// Parts of the names of what a training checkpoint keeps beside the weights.
const TRAINING_STATE: [&str; 6] = ["optimizer", "exp_avg", "momentum_buffer", "param_groups", "rng_state", "scheduler"];
/// A layer has at least so many matrices: one for Q, K and V, one after them, and two in its feed-forward network.
const LAYER_MATRICES: usize = 4;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ArrayRole {
    /// Also buffers, and whatever else a checkpoint keeps.
    Weight,
    Map,
    Ids,
    Vectors,
    /// Raw scores or input vectors: only the other files can tell.
    Square,
    /// Pixels, or the raw scores of one head or three.
    Picture,
    Mask,
    TokenTypes,
    Output,
    Other,
}

impl ArrayRole {
    /// What a square array is, beside a model of this width: its input is as wide as it is.
    pub fn of_square(shape: &[usize], d_model: usize) -> Self {
        if shape.last() == Some(&d_model) { Self::Vectors } else { Self::Map }
    }
}

#[derive(Debug)]
pub struct Array<'a> {
    pub tensor: Tensor<'a>,
    pub role: ArrayRole,
    /// Whether its key says what it is, so that it outranks an array that only looks the part.
    pub is_named: bool,
}

impl Array<'_> {
    /// Whether some values are below zero and its last two axes differ, as tokens and features do.
    pub fn looks_like_states(&self) -> Result<bool> {
        Ok(!is_square(&self.tensor) && Summary::of(&self.tensor)?.has_negatives())
    }
}

#[derive(Debug)]
pub struct ClassifiedFile<'a> {
    pub name: &'a str,
    pub arrays: Vec<Array<'a>>,
    /// All that it holds but arrays.
    pub rest: Contents<'a>,
    /// Whether it says that the model is causal.
    pub causal: Option<bool>,
}

impl<'a> ClassifiedFile<'a> {
    /// Judges the file by itself. The other files may still settle a square array or a picture.
    pub fn open(file: &'a File) -> Result<Self> {
        let mut rest = read_named(file)?;
        let causal = stated_causal(&rest, &file.name);
        let arrays = with_roles(std::mem::take(&mut rest.tensors)).map_err(|error| error.in_file(&file.name))?;
        Ok(Self { name: &file.name, arrays, rest, causal })
    }

    /// Opens a file whose roles are known, without the arrays that have none.
    pub fn reopen(file: &'a File, roles: &[Option<ArrayRole>]) -> Result<Self> {
        let mut rest = read_named(file)?;
        let causal = stated_causal(&rest, &file.name);
        let with_role = |(tensor, &role): (_, &Option<_>)| Some(Array { tensor, role: role?, is_named: false });
        let arrays = rest.tensors.drain(..).zip(roles).filter_map(with_role).collect();
        Ok(Self { name: &file.name, arrays, rest, causal })
    }

    pub fn with_role(&self, role: ArrayRole) -> impl Iterator<Item = &Array<'a>> {
        self.arrays.iter().filter(move |array| array.role == role)
    }

    pub fn has(&self, role: ArrayRole) -> bool {
        self.with_role(role).next().is_some()
    }

    pub fn has_input(&self) -> bool {
        self.has(ArrayRole::Ids) || self.has(ArrayRole::Vectors)
    }

    /// Whether it has tokens or a mask that the reader of attention would take.
    pub fn has_companions(&self) -> bool {
        let has_tokens = self.rest.strings.iter().any(|(name, texts)| is_tokens(name) && !texts.is_empty());
        let is_companion = |array: &Array| is_mask(&array.tensor.name) || is_beam_indices(&array.tensor.name);
        has_tokens || (!self.has(ArrayRole::Weight) && self.arrays.iter().any(is_companion))
    }

    /// Whether something else stands where maps should, such as `None`. The reader of attention explains that.
    pub fn has_missing_maps(&self) -> bool {
        let is_text_for_numbers = |name: &str| is_attention_key(name) && list_and_index(name).is_some();
        let lists = self.rest.strings.iter().filter(|(name, texts)| texts.is_empty() || is_text_for_numbers(name));
        let unread = self.rest.unread.iter().map(|(name, _)| name);
        let mut gaps = self.rest.nulls.iter().chain(lists.map(|(name, _)| name)).chain(unread);
        // A saved module has attributes such as `attn`, which are None until it runs.
        gaps.any(|name| {
            let is_at_the_top = !without_indices(name).contains('.');
            is_at_the_top && (is_attention_key(name) || (is_unnamed(name) && self.arrays.is_empty()))
        })
    }
}

fn stated_causal(contents: &Contents, file_name: &str) -> Option<bool> {
    contents.scalar(&["causal"])?;
    let (_, value) = contents.settings(file_name).into_iter().find(|(name, _)| last_key(name) == "causal")?;
    Some(value != 0.0)
}

/// Reads a file. In one such as `attention_mask.npy` or `tokens.json`, a value with no name takes the file's.
fn read_named(file: &File) -> Result<Contents<'_>> {
    let mut contents = formats::read(file)?;
    let stem = stem(&file.name);
    // "mask_0.npy" and "mask_1.npy" are likelier the layers of an experiment.
    if without_digits(stem) != stem || !(is_mask(stem) || is_tokens(stem) || is_beam_indices(stem)) {
        return Ok(contents);
    }
    let mut names: Vec<&mut String> = contents.strings.iter_mut().map(|(name, _)| name).collect();
    names.extend(contents.scalars.iter_mut().map(|(name, _)| name));
    for tensor in contents.tensors.iter_mut().filter(|tensor| tensor.element != Element::Other) {
        // The values must bear the name out.
        let summary = || Summary::of(tensor).map_err(|error| error.in_file(&file.name));
        if is_beam_indices(stem) || (is_mask(stem) && summary()?.could_be_mask()) {
            names.push(&mut tensor.name);
        }
    }
    for name in names.into_iter().filter(|name| is_unnamed(name)) {
        *name = formats::child_name(stem, name);
    }
    Ok(contents)
}

fn with_roles(tensors: Vec<Tensor>) -> Result<Vec<Array>> {
    let has_weights = has_weights(&tensors)?;
    let mut arrays = Vec::new();
    for tensor in tensors {
        let named = role_by_key(&tensor)?;
        let role = match named {
            _ if has_weights => role_among_weights(&tensor, named)?,
            Some(role) => role,
            None => role_by_values(&tensor)?,
        };
        arrays.push(Array { tensor, role, is_named: named.is_some() });
    }
    join_layers(&mut arrays)?;
    Ok(arrays)
}

/// Arrays whose names differ only in a number are layers or steps. One of them may be too faulty to look it.
fn join_layers(arrays: &mut [Array]) -> Result<()> {
    let series = |array: &Array| (without_digits(&array.tensor.name), array.tensor.shape.clone());
    let mut squares = BTreeSet::new();
    let mut of_maps = BTreeSet::new();
    for array in &*arrays {
        let is_square = matches!(array.role, ArrayRole::Square | ArrayRole::Picture);
        if array.role == ArrayRole::Map || (is_square && !squares.insert(series(array))) {
            of_maps.insert(series(array));
        }
    }
    let names_of_maps: BTreeSet<&String> = of_maps.iter().map(|(name, _)| name).collect();
    for array in arrays.iter_mut().filter(|array| !array.is_named) {
        let (name, shape) = series(array);
        let is_floats = matches!(array.role, ArrayRole::Vectors | ArrayRole::Square | ArrayRole::Picture);
        let is_in_series = is_floats && names_of_maps.contains(&name);
        if of_maps.contains(&(name, shape)) || (is_in_series && !array.looks_like_states()?) {
            array.role = ArrayRole::Map;
        }
    }
    Ok(())
}

fn without_digits(name: &str) -> String {
    name.replace(|char: char| char.is_ascii_digit(), "")
}

fn is_unnamed(name: &str) -> bool {
    without_indices(name).is_empty()
}

fn is_square(tensor: &Tensor) -> bool {
    matches!(tensor.shape[..], [.., rows, columns] if rows == columns)
}

fn is_training_state(name: &str) -> bool {
    TRAINING_STATE.iter().any(|part| name.contains(part))
}

/// Whether the arrays are a model's parameters, under PyTorch's names or under any others.
fn has_weights(tensors: &[Tensor]) -> Result<bool> {
    let mut matrices = BTreeSet::new();
    let mut has_vectors = false;
    for tensor in tensors {
        let axes = tensor.shape.len();
        let is_pytorchs = axes <= 2 && tensor.name.contains('.') && matches!(last_key(&tensor.name), "weight" | "bias");
        if is_pytorchs || tensor.is_kernel() {
            return Ok(true);
        }
        if !tensor.element.is_float() || is_unnamed(&tensor.name) || is_training_state(&tensor.name) {
            continue;
        }
        has_vectors |= axes == 1;
        if axes == 2 && matrices.len() < 2 * LAYER_MATRICES && Summary::of(tensor)?.has_negatives() {
            matrices.insert(&tensor.name);
        }
    }
    // The Q, K, V and scores of one head are matrices too. But they come with no norms or biases, and are fewer.
    let kinds: BTreeSet<String> = matrices.iter().map(|name| without_digits(name)).collect();
    let is_a_layer = matrices.len() >= LAYER_MATRICES && has_vectors && kinds.len() > 1;
    Ok(is_a_layer || kinds.len() > LAYER_MATRICES)
}

/// `None` if the key leaves it open.
fn role_by_key(tensor: &Tensor) -> Result<Option<ArrayRole>> {
    let name = tensor.name.as_str();
    if is_unnamed(name) {
        return Ok(None);
    }
    let (side, key) = side_and_role(name);
    let key = key.as_str();
    let is_of_encoder = side != Some(Side::Target);
    let axes = tensor.shape.len();
    let role = if tensor.is_kernel() {
        ArrayRole::Other
    } else if is_attention_key(name) {
        ArrayRole::Map
    } else if is_training_state(name) || tensor.element == Element::Other || tensor.len() == 0 {
        ArrayRole::Other
    } else if is_mask(name) {
        if is_of_encoder { ArrayRole::Mask } else { ArrayRole::Other }
    } else if TYPE_KEYS.contains(&key) {
        ArrayRole::TokenTypes
    } else if INPUT_KEYS.contains(&key) && is_of_encoder && axes <= 3 {
        // The key "" is what is left of "src" or "encoder", under which maps are saved too.
        match role_by_values(tensor)? {
            ArrayRole::Map | ArrayRole::Square if key.is_empty() => return Ok(None),
            ArrayRole::Ids | ArrayRole::Mask => ArrayRole::Ids,
            ArrayRole::Other => ArrayRole::Other,
            _ => ArrayRole::Vectors,
        }
    } else if OUTPUT_KEYS.contains(&key) && (2..=3).contains(&axes) && !Summary::of(tensor)?.is_probabilities() {
        if is_of_encoder { ArrayRole::Output } else { ArrayRole::Other }
    } else if names_something_else(name) || (INPUT_KEYS.contains(&key) && !key.is_empty()) {
        ArrayRole::Other
    } else if axes >= 2 && tensor.element.is_float() && names_maps(name) && is_square(tensor) {
        ArrayRole::Map
    } else {
        return Ok(None);
    };
    Ok(Some(role))
}

fn names_maps(name: &str) -> bool {
    let key = key(name);
    names_attention(key) || words(key).iter().any(|word| MAP_WORDS.contains(&word.as_str()))
}

/// Among weights, buffers look like anything. So an input needs its key, and maps need a key or sound rows.
fn role_among_weights(tensor: &Tensor, named: Option<ArrayRole>) -> Result<ArrayRole> {
    let could_be_maps = tensor.shape.len() >= 3 && tensor.element.is_float();
    // A module's buffers lie deeper than what was saved beside it.
    let depth = without_indices(&tensor.name).matches('.').count();
    let is_in_inputs = words(&tensor.name).first().is_some_and(|word| word == "inputs" || word == "batch");
    Ok(match named {
        Some(ArrayRole::Map) if could_be_maps => ArrayRole::Map,
        Some(ArrayRole::Map | ArrayRole::Other) => ArrayRole::Weight,
        Some(role) if depth == 0 || is_in_inputs => role,
        None if could_be_maps && is_square(tensor) && Summary::of(tensor)?.is_probabilities() => ArrayRole::Map,
        _ => ArrayRole::Weight,
    })
}

fn role_by_values(tensor: &Tensor) -> Result<ArrayRole> {
    let axes = tensor.shape.len();
    if tensor.element == Element::Other || tensor.len() == 0 {
        return Ok(ArrayRole::Other);
    }
    let could_be_picture = matches!(tensor.shape[..], [_, 1 | 3, _, _]);
    if axes >= 4 && !could_be_picture {
        return Ok(ArrayRole::Map);
    }
    let summary = Summary::of(tensor)?;
    if could_be_picture {
        return Ok(if summary.is_nearly_probabilities() { ArrayRole::Map } else { ArrayRole::Picture });
    }
    let is_square = is_square(tensor);
    // A list in JSON has no type, so its values say whether it is of whole numbers.
    let is_whole = if tensor.is_binary() { !tensor.element.is_float() } else { summary.is_whole_numbers() };
    Ok(if is_square && (summary.is_probabilities() || (is_whole && axes == 3)) {
        ArrayRole::Map
    } else if is_whole && axes <= 2 {
        role_of_whole_numbers(tensor, &summary)
    } else if axes < 2 {
        ArrayRole::Other
    } else if summary.is_nearly_probabilities() || summary.has_masked_scores() {
        ArrayRole::Map
    } else if !is_square || summary.is_uniform_noise() {
        ArrayRole::Vectors
    } else if summary.is_constant() {
        ArrayRole::Map
    } else {
        ArrayRole::Square
    })
}

fn role_of_whole_numbers(tensor: &Tensor, summary: &Summary) -> ArrayRole {
    let has_input_key = INPUT_KEYS.contains(&side_and_role(&tensor.name).1.as_str());
    // A list under another key is a setting, such as each stage's number of layers.
    let is_setting = !tensor.is_binary() && !has_input_key;
    if is_setting || summary.has_negatives() {
        ArrayRole::Other
    } else if summary.is_zeros_and_ones() {
        ArrayRole::Mask
    } else {
        ArrayRole::Ids
    }
}
