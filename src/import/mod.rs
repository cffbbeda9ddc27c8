//! Attention maps from a user's files. docs/attention-files.md says what is read, and how.
//!
//! `gather` sorts what the files hold, `kinds` turns the arrays of each kind of attention into layers, `sequence`
//! works out the tokens and their padding, and `sites` puts these together. Each guess leaves a [`Remark`].

mod axes;
mod causal;
mod choose;
mod gaps;
mod gather;
mod grid;
mod kinds;
mod layers;
mod mask;
mod names;
mod padding;
mod sequence;
mod sites;
mod steps;
#[cfg(test)]
mod tests;

use serde::{Deserialize, Serialize};

pub use layers::Layout;

use crate::error::{Result, ensure};
use crate::formats::{self, File};
use crate::trace::{Remark, SavedSite, Trace};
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
    /// Whether the model, or its decoder if it has one, was meant to hide later tokens. Left out, the maps tell.
    pub causal: Option<bool>,
    /// A letter for each axis: Layers, Batch, Heads, Queries, Keys. A list of arrays counts as the first axis.
    pub axes: Option<String>,
}

/// What some files held.
#[derive(Debug)]
pub struct Imported {
    pub trace: Trace,
    /// How the arrays of the trace itself were read.
    pub layout: Layout,
}

pub fn read(files: &[File], options: &ImportOptions) -> Result<Imported> {
    ensure!(!files.is_empty(), BadFile, "No files were given.");
    let has_two_masks = options.padding.is_some() && options.attention_mask.is_some();
    ensure!(!has_two_masks, InvalidInput, "Give padding or attentionMask, not both.");

    let mut array_files = formats::array_files(files);
    array_files.sort_by_cached_key(|file| names::natural(&file.name));
    let mut contents = Vec::new();
    for file in &array_files {
        contents.push((file.name.as_str(), formats::read(file)?));
    }
    let blame = |error: crate::error::Error| error.in_file(&joint_name(&array_files));
    let mut found = gather::gather(contents).map_err(blame)?;
    if array_files.len() < files.len() {
        let others = files.iter().filter(|file| !formats::names_arrays(&file.name) && !formats::is_hidden(file));
        found.left_out.extend(others.map(|file| file.name.clone()));
    }

    let mut remarks = Vec::new();
    let (sites, layout) = arrange(found, options.clone(), &mut remarks).map_err(blame)?;
    Ok(Imported { trace: Trace::from_saved(sites, remarks), layout })
}

fn arrange(
    mut found: Found,
    mut options: ImportOptions,
    remarks: &mut Vec<Remark>,
) -> Result<(Vec<SavedSite>, Layout)> {
    let kinds = kinds::read(&mut found, &mut options, remarks)?;
    let sequences = sequence::read(&kinds, &mut found, &options, remarks)?;
    let layout = kinds.all[0].layout.clone();
    let sites = sites::assemble(kinds, &sequences, options.causal.or(found.causal), remarks)?;

    let mut names = found.left_out;
    names.sort_by_cached_key(|name| names::natural(name));
    names.dedup();
    if !names.is_empty() {
        remarks.push(Remark::LeftOut { names });
    }
    Ok((sites, layout))
}

/// What to call some files in a message.
fn joint_name(files: &[&File]) -> String {
    match files {
        [] => String::new(),
        [only] => only.name.clone(),
        [first, second] => format!("{} and {}", first.name, second.name),
        [first, .., last] => format!("{} to {}", first.name, last.name),
    }
}
