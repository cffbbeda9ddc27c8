//! Attention maps from a user's files. docs/attention-files.md says what is read, and how.
//!
//! `gather` sorts what the files hold, `kinds` turns the arrays of each kind of attention into layers, `sequence`
//! works out the tokens and their padding, and `sites` puts these together. Each guess leaves a [`Remark`].

mod axes;
mod capture;
mod causal;
mod choose;
mod gaps;
mod gather;
mod grid;
mod holdings;
mod kinds;
mod layers;
mod mask;
mod names;
mod options;
mod padding;
mod saved_input;
mod sequence;
mod sites;
mod steps;
#[cfg(test)]
mod tests;
mod values;

pub use capture::describe;
pub use holdings::{Holdings, Role};
pub use layers::Layout;
pub use options::{ImportOptions, ImportSettings};
pub use saved_input::{SavedArray, SavedInput, input_arrays, lengths_of};

use crate::error::{Result, ensure};
use crate::formats::{self, File};
use crate::trace::{Remark, SavedSite, Trace};
use gather::Found;

/// What some files held.
#[derive(Debug)]
pub struct Imported {
    pub trace: Trace,
    /// How the arrays of the trace itself were read.
    pub layout: Layout,
}

pub fn read(files: &[File], options: impl Into<ImportSettings>) -> Result<Imported> {
    read_except(files, options, &[])
}

/// Passes over the arrays of the given names, which another reader has taken.
pub fn read_except(files: &[File], options: impl Into<ImportSettings>, taken: &[String]) -> Result<Imported> {
    let options = options.into();
    ensure!(!files.is_empty(), BadFile, "No files were given.");
    let has_two_masks = options.padding.is_some() && options.attention_mask.is_some();
    ensure!(!has_two_masks, InvalidInput, "Give padding or attentionMask, not both.");

    let mut array_files = formats::array_files(files);
    array_files.sort_by_cached_key(|file| names::natural(&file.name));
    let mut contents = Vec::new();
    let mut measured = None;
    for file in &array_files {
        let mut of_file = formats::read(file)?;
        of_file.tensors.retain(|array| !taken.contains(&array.name));
        measured = capture::take_measured(&mut of_file).map_err(|error| error.in_file(&file.name))?.or(measured);
        contents.push((file.name.as_str(), of_file));
    }
    let blame = |error: crate::error::Error| error.in_file(&joint_name(&array_files));
    let mut found = gather::gather(contents).map_err(blame)?;
    if array_files.len() < files.len() {
        let others = files.iter().filter(|file| !formats::names_arrays(&file.name) && !formats::is_hidden(file));
        found.left_out.extend(others.map(|file| file.name.clone()));
    }

    let mut remarks = Vec::new();
    let (sites, layout) = arrange(found, options, &mut remarks).map_err(blame)?;
    let mut trace = Trace::from_saved(sites, remarks);
    if let Some(measured) = measured {
        capture::attach(&mut trace, measured).map_err(blame)?;
    }
    Ok(Imported { trace, layout })
}

fn arrange(
    mut found: Found,
    mut options: ImportSettings,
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
