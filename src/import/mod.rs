//! Attention maps from a user's files. docs/attention-files.md says what is read, and how.
//!
//! `classify` says what each array and file is, and `gather` collects the maps, tokens and masks. `kinds` turns the maps
//! of each kind of attention into layers, `sequence` works out the tokens and their padding, and `sites` puts these
//! together. Each guess leaves a [`Remark`].

mod axes;
mod capture;
mod causal;
mod choose;
mod classify;
mod gaps;
mod gather;
mod grid;
mod kinds;
mod layers;
mod mask;
mod names;
mod options;
mod padding;
mod pattern;
mod saved_input;
mod sequence;
mod sites;
mod steps;
#[cfg(test)]
mod tests;

pub use capture::describe;
pub use classify::{ArrayRole, Dropped, classify, classify_as};
pub use layers::Layout;
pub use options::ImportOptions;
pub use saved_input::{SavedArray, SavedInput, lengths_of};

use crate::error::{Result, ensure};
use crate::formats::{self, File};
use crate::language::t;
use crate::trace::{Remark, SavedSite, Trace};
use classify::ClassifiedFile;
use gather::SavedAttention;

/// What some files held.
#[derive(Debug)]
pub struct Imported {
    pub trace: Trace,
    /// How the arrays of the trace itself were read.
    pub layout: Layout,
}

/// Reads files that are said to be attention. Whatever else they hold is listed as left out.
pub fn read(files: &[File], options: &ImportOptions) -> Result<Imported> {
    ensure!(!files.is_empty(), BadFile, "No files were given.");
    let mut array_files = formats::array_files(files);
    if array_files.len() < files.len() {
        array_files.extend(files.iter().filter(|file| formats::holds_table(file)));
    }
    let is_passed_over = |file: &&File| !array_files.iter().any(|read| read.name == file.name);
    let others = files.iter().filter(is_passed_over).filter(|file| !formats::is_hidden(file));
    let left_out = others.map(|file| file.name.clone()).collect();
    read_maps(open_all(&array_files)?, left_out, options)
}

fn open_all<'a>(files: &[&'a File]) -> Result<Vec<ClassifiedFile<'a>>> {
    let mut classified = files.iter().map(|file| ClassifiedFile::open(file)).collect::<Result<Vec<_>>>()?;
    classify::settle(&mut classified)?;
    Ok(classified)
}

/// `left_out` names the files that are not among these.
fn read_maps(mut files: Vec<ClassifiedFile>, left_out: Vec<String>, options: &ImportOptions) -> Result<Imported> {
    let has_two_masks = options.padding.is_some() && options.attention_mask.is_some();
    ensure!(!has_two_masks, InvalidInput, "Give padding or attentionMask, not both.");

    files.sort_by_cached_key(|file| names::natural(file.name));
    let mut measured = None;
    for file in &mut files {
        measured = capture::take_measured(&mut file.rest).map_err(|error| error.in_file(file.name))?.or(measured);
    }
    let name = joint_name(&files);
    let blame = |error: crate::error::Error| error.in_file(&name);
    let mut found = gather::gather(files).map_err(blame)?;
    found.left_out.extend(left_out);

    let mut remarks = Vec::new();
    let (sites, layout) = arrange(found, options.clone(), &mut remarks).map_err(blame)?;
    let mut trace = Trace::from_saved(sites, remarks);
    if let Some(measured) = measured {
        capture::attach(&mut trace, measured).map_err(blame)?;
    }
    Ok(Imported { trace, layout })
}

fn arrange(
    mut found: SavedAttention,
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
fn joint_name(files: &[ClassifiedFile]) -> String {
    match files {
        [] => String::new(),
        [only] => only.name.to_owned(),
        [first, second] => t!("{name} and {other_name}", name = first.name, other_name = second.name),
        [first, .., last] => t!("{name} to {other_name}", name = first.name, other_name = last.name),
    }
}
