//! Attention maps from a user's files.

mod axes;
mod gather;

use serde::{Deserialize, Serialize};

use crate::error::{Error, Result, ensure};
use crate::formats::{self, File};
use crate::limits;
use crate::trace::Maps;
use axes::Axes;
use gather::Found;

/// What a file of attention cannot say, or says wrongly. Each field overrides the file's own.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "js", derive(tsify::Tsify))]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
pub struct ImportOptions {
    /// A label for each key.
    pub tokens: Option<Vec<String>>,
    /// For each key, whether it is padding, in every item.
    pub padding: Option<Vec<bool>>,
    /// One row for each item: 1 for a real token and 0 for padding.
    pub attention_mask: Option<Vec<Vec<u8>>>,
    /// Whether the model was meant to hide later tokens.
    pub causal: Option<bool>,
    /// A letter for each axis: Layers, Batch, Heads, Queries, Keys. A list of arrays counts as the first axis.
    pub axes: Option<String>,
}

pub fn read_maps(files: &[File], options: &ImportOptions) -> Result<Maps> {
    ensure!(!files.is_empty(), BadFile, "No files were given.");
    let mut files = formats::array_files(files);
    files.sort_by_cached_key(|file| gather::natural(&file.name));
    let contents = files.iter().map(|file| formats::read(file)).collect::<Result<Vec<_>>>()?;
    let name = match files[..] {
        [first, _, .., last] => format!("{} to {}", first.name, last.name),
        _ => files.iter().map(|file| file.name.as_str()).collect::<Vec<_>>().join(" and "),
    };
    gather::gather(&contents).and_then(|found| arrange(found, options)).map_err(|error| error.in_file(&name))
}

fn arrange(found: Found, options: &ImportOptions) -> Result<Maps> {
    let both = options.padding.is_some() && options.attention_mask.is_some();
    ensure!(!both, InvalidInput, "Give padding or attentionMask, not both.");
    let from_mask = |mask: &Vec<Vec<u8>>| mask.iter().map(|row| row.iter().map(|&real| real == 0).collect()).collect();
    let padding: Option<Vec<Vec<bool>>> =
        options.padding.clone().map(|row| vec![row]).or(options.attention_mask.as_ref().map(from_mask));

    let axes = match (&options.axes, &found.axes) {
        (Some(letters), _) => Axes::parse(letters, &found.shape, Error::InvalidInput)?,
        (None, Some(letters)) => Axes::parse(letters, &found.shape, Error::BadFile)?,
        (None, None) => {
            let items = padding.as_ref().unwrap_or(&found.padding).len().max(found.tokens.len());
            Axes::guess(&found.shape, found.listed, items)?
        }
    };
    let [items, layers, heads, queries, keys] = axes.sizes;
    let counts = [
        ("items", items, limits::TOKENS),
        ("layers", layers, limits::LAYERS),
        ("heads", heads, limits::HEADS),
        ("tokens", queries.max(keys), limits::TOKENS),
        ("maps", items.saturating_mul(layers).saturating_mul(heads), limits::ENTRIES),
    ];
    for (what, count, limit) in counts {
        let letters = &axes.letters;
        ensure!(count <= limit, TooLarge, "read as {letters} it has {count} {what}, and the limit is {limit}.");
    }
    let len = limits::product(&axes.sizes);
    limits::reserve("These maps", len.saturating_mul(4), limits::WORKING_BYTES)?;

    let tokens = match &options.tokens {
        Some(tokens) if tokens.is_empty() => Vec::new(),
        Some(tokens) => for_each_item(vec![tokens.clone()], "tokens", items, keys, Error::InvalidInput)?,
        None if found.tokens.is_empty() => Vec::new(),
        None => for_each_item(found.tokens, "tokens", items, keys, Error::BadFile)?,
    };
    let padding = match padding {
        Some(rows) => for_each_item(rows, "the padding", items, keys, Error::InvalidInput)?,
        None if found.padding.is_empty() => vec![vec![false; keys]; items],
        None => for_each_item(found.padding, "the mask", items, keys, Error::BadFile)?,
    };
    let mut values = vec![0.0; len as usize];
    for (index, array) in found.arrays.iter().enumerate() {
        array.decode(|start, run| axes.scatter(index * array.len() + start, run, &mut values))?;
    }
    Ok(Maps {
        items,
        layers,
        heads,
        queries,
        keys,
        values,
        tokens,
        padding,
        causal: options.causal.or(found.causal).unwrap_or(false),
        stored_shape: found.shape,
        axes: axes.letters,
        axes_assumed: axes.assumed,
    })
}

/// Checks rows that have an entry for each key. A single row serves every item.
fn for_each_item<T: Clone>(
    rows: Vec<Vec<T>>,
    what: &str,
    items: usize,
    keys: usize,
    kind: fn(String) -> Error,
) -> Result<Vec<Vec<T>>> {
    if let Some(row) = rows.iter().find(|row| row.len() != keys) {
        return Err(kind(format!("There are {} entries in {what}, and the maps have {keys} keys.", row.len())));
    }
    match rows.len() {
        1 => Ok(vec![rows[0].clone(); items]),
        count if count == items => Ok(rows),
        count => Err(kind(format!("There are {count} rows in {what}, and the batch has {items} items."))),
    }
}
