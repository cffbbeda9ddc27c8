//! Picks the attention, the tokens and the mask out of whatever was saved with them.

use crate::error::{Result, ensure, fail};
use crate::formats::{Contents, Tensor, last_key};

/// The version of our own JSON export.
const VERSION: f64 = 1.0;
/// The keys that attention is saved under, best first.
const KEYS: [&str; 4] = ["attention", "attentions", "encoder_attentions", "attn"];
/// Parts of the names of arrays that are saved beside attention.
const OTHERS: [&str; 9] = ["mask", "padding", "ids", "hidden", "logits", "pooler", "past_key", "embedding", "labels"];

#[derive(Debug)]
pub struct Found<'c> {
    /// All of one shape, in order.
    pub arrays: Vec<&'c Tensor<'c>>,
    /// The shape of the arrays when stacked.
    pub shape: Vec<usize>,
    /// Whether the first axis comes from stacking.
    pub listed: bool,
    pub tokens: Vec<Vec<String>>,
    pub padding: Vec<Vec<bool>>,
    pub causal: Option<bool>,
    pub axes: Option<String>,
}

/// A key that sorts "layer.2" before "layer.10".
pub fn natural(name: &str) -> Vec<(usize, Vec<u8>)> {
    let runs = name.as_bytes().chunk_by(|a, b| a.is_ascii_digit() == b.is_ascii_digit());
    runs.map(|run| {
        let digits = &run[run.iter().take_while(|&&byte| byte == b'0').count()..];
        if run[0].is_ascii_digit() { (digits.len(), digits.to_vec()) } else { (usize::MAX, run.to_vec()) }
    })
    .collect()
}

/// Whether `name` is `key`, or an item of a list of that name.
fn is_under(name: &str, key: &str) -> bool {
    name.rsplit('.').find(|part| part.parse::<usize>().is_err()) == Some(key)
}

/// The arrays of one file that are likeliest to be attention.
fn choose<'c>(contents: &'c Contents<'c>) -> Vec<&'c Tensor<'c>> {
    let rank = |tensor: &Tensor| {
        let name = tensor.name.to_lowercase();
        let key = KEYS.iter().position(|key| is_under(&name, key));
        let aside = OTHERS.iter().any(|part| name.contains(part)) || is_under(&name, "tokens");
        let says = |parts: &[&str]| parts.iter().any(|part| name.contains(part));
        let hints = [tensor.shape.len() >= 2, tensor.element.is_float(), says(&["pattern", "prob"]), says(&["att"])];
        (key.is_some() || !aside).then(|| (key.unwrap_or(KEYS.len()), hints.map(|hint| !hint)))
    };
    let best = contents.tensors.iter().filter_map(rank).min();
    let mut arrays: Vec<_> = contents.tensors.iter().filter(|tensor| best.is_some() && rank(tensor) == best).collect();
    arrays.sort_by_cached_key(|tensor| natural(&tensor.name));
    arrays
}

/// The sizes of the lists that the arrays were in: one, or two for a list of lists such as layers of heads.
fn list_shape(arrays: &[&Tensor]) -> Vec<usize> {
    let indices = |tensor: &Tensor| {
        let mut keys = tensor.name.rsplit('.').map_while(|key| key.parse::<usize>().ok());
        (keys.next(), keys.next())
    };
    match (arrays, arrays.last().map(|tensor| indices(tensor))) {
        (_, Some((Some(inner), Some(outer)))) if arrays.len().is_multiple_of(inner.saturating_add(1)) && outer > 0 => {
            vec![arrays.len() / (inner + 1), inner + 1]
        }
        ([only], Some((index, _))) if index.is_none() || only.shape.len() > 4 => Vec::new(),
        _ => vec![arrays.len()],
    }
}

/// From an attention mask, or from PyTorch's key padding mask, which means the opposite.
fn padding(contents: &Contents) -> Result<Vec<Vec<bool>>> {
    let masks =
        [("attention_mask", true), ("attentionMask", true), ("padding", false), ("src_key_padding_mask", false)];
    let mut rows = Vec::new();
    for (key, marks_real) in masks {
        for mask in contents.tensors.iter().filter(|tensor| is_under(&tensor.name, key) && tensor.len() > 0) {
            let keys = mask.shape.last().copied().unwrap_or(1);
            let values = mask.values()?;
            // An additive mask has 0 for a real token and a large negative number for padding.
            let marks_real = marks_real && !values.iter().any(|&value| value < 0.0);
            rows.extend(values.chunks(keys).map(|row| row.iter().map(|&value| (value == 0.0) == marks_real).collect()));
        }
        if !rows.is_empty() {
            break;
        }
    }
    Ok(rows)
}

fn tokens(contents: &Contents) -> Vec<Vec<String>> {
    let lists = contents.strings.iter().filter(|(name, list)| is_under(name, "tokens") && !list.is_empty());
    // A safetensors file can hold them only as JSON in its metadata.
    let unpacked = |list: &Vec<String>| if let [json] = &list[..] { serde_json::from_str(json).ok() } else { None };
    lists.map(|(_, list)| unpacked(list).unwrap_or_else(|| list.clone())).collect()
}

pub fn gather<'c>(files: &'c [Contents<'c>]) -> Result<Found<'c>> {
    for contents in files.iter().filter(|contents| contents.string("format") == Some("attnscope-attention")) {
        let version = contents.scalar(&["version"]).unwrap_or(VERSION);
        ensure!(version <= VERSION, Unsupported, "it is in format version {version}. Use a newer attnscope.");
    }
    let arrays: Vec<&Tensor> = files.iter().flat_map(choose).collect();
    let is_item = |name: &&String| last_key(name).parse::<usize>().is_ok() && !name.contains("past_key");
    let Some(first) = arrays.first() else {
        let nulls =
            files.iter().any(|contents| !contents.nulls.is_empty() || contents.strings.iter().any(is_empty_root));
        ensure!(
            !nulls,
            BadFile,
            "it holds None where attention should be. Load the model with attn_implementation=\"eager\" and run it with \
             output_attentions=True; give nn.MultiheadAttention need_weights=True."
        );
        fail!(BadFile, "it holds no array with the shape of attention.")
    };
    let in_list = |name: &&String| name.rsplit_once('.').map(|it| it.0) == first.name.rsplit_once('.').map(|it| it.0);
    if let Some(gap) = files.iter().flat_map(|contents| &contents.nulls).filter(is_item).find(in_list) {
        fail!(BadFile, "item {gap} is None. Record every layer, with attn_implementation=\"eager\".");
    }
    if let Some(other) = arrays.iter().find(|array| array.shape != first.shape) {
        let shapes = format!("{} {:?} and {} {:?}", first.name, first.shape, other.name, other.shape);
        fail!(BadFile, "its arrays differ in shape ({}), so they are not one model's attention.", shapes.trim());
    }
    ensure!(first.len() > 0, BadFile, "its shape {:?} holds no values.", first.shape);
    let lists = list_shape(&arrays);
    let paddings = files.iter().map(padding).collect::<Result<Vec<_>>>()?;
    Ok(Found {
        shape: [&lists[..], &first.shape].concat(),
        listed: !lists.is_empty(),
        tokens: files.iter().map(tokens).find(|rows| !rows.is_empty()).unwrap_or_default(),
        padding: paddings.into_iter().find(|rows| !rows.is_empty()).unwrap_or_default(),
        causal: files.iter().find_map(|contents| contents.scalar(&["causal"])).map(|value| value != 0.0),
        axes: files[0].string("axes").filter(|_| files.len() == 1).map(str::to_owned),
        arrays,
    })
}

/// Newer versions of transformers give an empty tuple where older ones gave a tuple of `None`.
fn is_empty_root((name, list): &(String, Vec<String>)) -> bool {
    list.is_empty() && (name.is_empty() || KEYS.contains(&name.as_str()))
}
