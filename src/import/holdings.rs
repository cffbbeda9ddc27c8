//! What each array in one file is: a weight, an input, a map or an output. Its key and its values say so.

use std::collections::{BTreeMap, BTreeSet};

use super::choose::{is_attention_key, names_attention, names_something_else};
use super::gather::{is_beam_indices, is_tokens, stem};
use super::mask::is_mask;
use super::names::{Side, key, side_and_role, without_indices, words};
use super::values::Summary;
use crate::error::Result;
use crate::formats::{self, Contents, Element, File, Tensor, last_key};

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
pub enum Role {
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

#[derive(Debug)]
pub struct Array<'a> {
    pub tensor: Tensor<'a>,
    pub role: Role,
    /// Whether its key says what it is, so that it outranks an array that only looks the part.
    pub is_named: bool,
}

#[derive(Debug, Default)]
pub struct Holdings<'a> {
    pub arrays: Vec<Array<'a>>,
    /// Whether it has tokens or a mask that the reader of attention would take.
    pub has_companions: bool,
    /// Whether something else stands where maps should, such as `None`. The reader of attention explains that.
    pub has_missing_maps: bool,
    /// Whether it says that the model is causal.
    pub causal: Option<bool>,
}

impl<'a> Holdings<'a> {
    pub fn of(file: &'a File) -> Result<Self> {
        let contents = formats::read(file)?;
        Self::of_contents(contents, stem(&file.name)).map_err(|error| error.in_file(&file.name))
    }

    fn of_contents(contents: Contents<'a>, file_stem: &str) -> Result<Self> {
        let mut holdings = Self {
            has_companions: has_labels(&contents, file_stem),
            has_missing_maps: has_missing_maps(&contents),
            causal: contents.scalar(&["causal"]).map(|value| value != 0.0),
            arrays: Vec::new(),
        };
        let has_weights = has_weights(&contents.tensors)?;
        for mut tensor in contents.tensors {
            if is_called_after_file(&tensor, file_stem)? {
                tensor.name = formats::child_name(file_stem, &tensor.name);
            }
            let named = role_by_key(&tensor)?;
            let role = match named {
                _ if has_weights => role_among_weights(&tensor, named)?,
                Some(role) => role,
                None => role_by_values(&tensor)?,
            };
            holdings.has_companions |= !has_weights && (is_mask(&tensor.name) || is_beam_indices(&tensor.name));
            holdings.arrays.push(Array { tensor, role, is_named: named.is_some() });
        }
        holdings.join_layers();
        Ok(holdings)
    }

    pub fn with_role(&self, role: Role) -> impl Iterator<Item = &Array<'a>> {
        self.arrays.iter().filter(move |array| array.role == role)
    }

    pub fn has(&self, role: Role) -> bool {
        self.with_role(role).next().is_some()
    }

    /// The commonest length of a weight's rows, which is the model's width.
    pub fn model_width(&self) -> Option<usize> {
        let mut counts = BTreeMap::<usize, usize>::new();
        for array in self.with_role(Role::Weight) {
            for &size in array.tensor.shape.iter().filter(|&&size| size > 1) {
                *counts.entry(size).or_default() += 1;
            }
        }
        counts.into_iter().max_by_key(|&(_, count)| count).map(|(size, _)| size)
    }

    /// Arrays of one shape whose names differ only in a number are layers. One of them may be too faulty to look it.
    fn join_layers(&mut self) {
        let series = |array: &Array| (without_digits(&array.tensor.name), array.tensor.shape.clone());
        let mut squares = BTreeSet::new();
        let mut of_maps = BTreeSet::new();
        for array in &self.arrays {
            let is_second_square = matches!(array.role, Role::Square | Role::Picture) && !squares.insert(series(array));
            if array.role == Role::Map || is_second_square {
                of_maps.insert(series(array));
            }
        }
        for array in &mut self.arrays {
            if !array.is_named && of_maps.contains(&series(array)) {
                array.role = Role::Map;
            }
        }
    }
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

fn has_labels(contents: &Contents, file_stem: &str) -> bool {
    let are_tokens = |name: &str| is_tokens(name) || (is_unnamed(name) && is_tokens(file_stem));
    contents.strings.iter().any(|(name, texts)| are_tokens(name) && !texts.is_empty())
}

fn has_missing_maps(contents: &Contents) -> bool {
    let empty_lists = contents.strings.iter().filter(|(_, texts)| texts.is_empty()).map(|(name, _)| name);
    let unread = contents.unread.iter().map(|(name, _)| name);
    let mut gaps = contents.nulls.iter().chain(empty_lists).chain(unread);
    // A saved module has attributes such as `attn`, which are None until it runs.
    gaps.any(|name| {
        let is_at_the_top = !without_indices(name).contains('.');
        is_at_the_top && (is_attention_key(name) || (is_unnamed(name) && contents.tensors.is_empty()))
    })
}

/// A mask or beam indices may be a file of their own, named after their key. The values must bear the name out.
fn is_called_after_file(tensor: &Tensor, file_stem: &str) -> Result<bool> {
    if !is_unnamed(&tensor.name) || tensor.element == Element::Other || without_digits(file_stem) != file_stem {
        return Ok(false);
    }
    if is_beam_indices(file_stem) {
        return Ok(true);
    }
    Ok(is_mask(file_stem) && Summary::of(tensor)?.could_be_mask())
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
        if axes <= 2 && tensor.name.contains('.') && matches!(last_key(&tensor.name), "weight" | "bias") {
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
fn role_by_key(tensor: &Tensor) -> Result<Option<Role>> {
    let name = tensor.name.as_str();
    if is_unnamed(name) {
        return Ok(None);
    }
    let (side, key) = side_and_role(name);
    let key = key.as_str();
    let is_of_encoder = side != Some(Side::Target);
    let axes = tensor.shape.len();
    let role = if is_attention_key(name) {
        Role::Map
    } else if is_training_state(name) || tensor.element == Element::Other || tensor.len() == 0 {
        Role::Other
    } else if is_mask(name) {
        if is_of_encoder { Role::Mask } else { Role::Other }
    } else if TYPE_KEYS.contains(&key) {
        Role::TokenTypes
    } else if INPUT_KEYS.contains(&key) && is_of_encoder && axes <= 3 {
        // The key "" is what is left of "src" or "encoder", under which maps are saved too.
        match role_by_values(tensor)? {
            Role::Map | Role::Square if key.is_empty() => return Ok(None),
            Role::Ids | Role::Mask => Role::Ids,
            Role::Other => Role::Other,
            _ => Role::Vectors,
        }
    } else if OUTPUT_KEYS.contains(&key) && (2..=3).contains(&axes) && !Summary::of(tensor)?.is_probabilities() {
        if is_of_encoder { Role::Output } else { Role::Other }
    } else if names_something_else(name) || (INPUT_KEYS.contains(&key) && !key.is_empty()) {
        Role::Other
    } else if axes >= 2 && tensor.element.is_float() && names_maps(name) && is_square(tensor) {
        Role::Map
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
fn role_among_weights(tensor: &Tensor, named: Option<Role>) -> Result<Role> {
    let could_be_maps = tensor.shape.len() >= 3 && tensor.element.is_float();
    // A module's buffers lie deeper than what was saved beside it.
    let depth = without_indices(&tensor.name).matches('.').count();
    let is_in_inputs = words(&tensor.name).first().is_some_and(|word| word == "inputs" || word == "batch");
    Ok(match named {
        Some(Role::Map) if could_be_maps => Role::Map,
        Some(Role::Map | Role::Other) => Role::Weight,
        Some(role) if depth == 0 || is_in_inputs => role,
        None if could_be_maps && is_square(tensor) && Summary::of(tensor)?.is_probabilities() => Role::Map,
        _ => Role::Weight,
    })
}

fn role_by_values(tensor: &Tensor) -> Result<Role> {
    let axes = tensor.shape.len();
    if tensor.element == Element::Other || tensor.len() == 0 {
        return Ok(Role::Other);
    }
    let could_be_picture = matches!(tensor.shape[..], [_, 1 | 3, _, _]);
    if axes >= 4 && !could_be_picture {
        return Ok(Role::Map);
    }
    let summary = Summary::of(tensor)?;
    if could_be_picture {
        return Ok(if summary.is_nearly_probabilities() { Role::Map } else { Role::Picture });
    }
    let is_square = is_square(tensor);
    // A list in JSON has no type, so its values say whether it is of whole numbers.
    let is_whole = if tensor.is_binary() { !tensor.element.is_float() } else { summary.is_whole_numbers() };
    Ok(if is_square && (summary.is_probabilities() || (is_whole && axes == 3)) {
        Role::Map
    } else if is_whole && axes <= 2 {
        role_of_whole_numbers(tensor, &summary)
    } else if axes < 2 {
        Role::Other
    } else if summary.is_nearly_probabilities() || summary.has_masked_scores() {
        Role::Map
    } else if !is_square || summary.is_uniform_noise() {
        Role::Vectors
    } else if summary.is_constant() {
        Role::Map
    } else {
        Role::Square
    })
}

fn role_of_whole_numbers(tensor: &Tensor, summary: &Summary) -> Role {
    let has_input_key = INPUT_KEYS.contains(&side_and_role(&tensor.name).1.as_str());
    // A list under another key is a setting, such as each stage's number of layers.
    let is_setting = !tensor.is_binary() && !has_input_key;
    if is_setting || summary.has_negatives() {
        Role::Other
    } else if summary.is_zeros_and_ones() {
        Role::Mask
    } else {
        Role::Ids
    }
}
