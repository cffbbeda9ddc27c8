//! Sorts what the files hold into attention, tokens, masks and what is left out.

use std::collections::BTreeSet;

use super::choose::{self, Look, is_attention_key, names_attention};
use super::gaps;
use super::layers::have_one_shape;
use super::mask::{self, Mask};
use super::names::{self, Side, list_and_index, side_and_role, without_indices};
use super::steps::Paths;
use crate::error::{Result, ensure, fail};
use crate::formats::{self, Contents, Tensor, child_name};
use crate::limits;
use crate::trace::SiteKind;

/// The latest version of our own JSON export.
const VERSION: f64 = 2.0;

/// The arrays of one kind of attention, in order. There is at least one.
#[derive(Debug)]
pub struct Group<'a> {
    pub kind: SiteKind,
    pub arrays: Vec<Tensor<'a>>,
}

/// Labels as they were saved: one row, or a row for each item.
#[derive(Debug)]
pub struct TokenList {
    pub name: String,
    pub side: Option<Side>,
    pub rows: Vec<Vec<String>>,
}

impl TokenList {
    pub fn length(&self) -> usize {
        self.rows.first().map_or(0, Vec::len)
    }
}

#[derive(Debug, Default)]
pub struct Found<'a> {
    /// In the order self, decoder, cross. There is at least one.
    pub groups: Vec<Group<'a>>,
    pub tokens: Vec<TokenList>,
    pub masks: Vec<Mask>,
    pub beams: Option<Paths>,
    pub causal: Option<bool>,
    pub axes: Option<String>,
    /// The names of the arrays and lists that are none of these.
    pub left_out: Vec<String>,
}

/// Takes each file's name and contents.
pub fn gather<'a>(files: Vec<(&str, Contents<'a>)>) -> Result<Found<'a>> {
    let is_only_file = files.len() == 1;
    let mut found = Found::default();
    let mut attention = Vec::new();
    let mut absence = Ok(());
    for (file_name, mut contents) in files {
        check_version(&contents)?;
        let stem = if is_only_file { "" } else { stem(file_name) };
        name_companions(&mut contents, stem);
        if is_only_file {
            found.axes = contents.string("axes").map(str::to_owned);
        }
        found.take_companions(&mut contents)?;

        let mut choice = choose::choose(std::mem::take(&mut contents.tensors), stem);
        leave_out_states(&mut choice.attention, &mut choice.rest)?;
        let chosen: Vec<&Tensor> = choice.attention.iter().map(|(_, array)| array).collect();
        gaps::check_attention(&chosen, &choice.rest, &contents)?;
        if chosen.is_empty() {
            absence = absence.and_then(|()| gaps::explain_absence(&contents));
        } else if !chosen.iter().any(|array| names_attention(&array.name)) && has_empty_attention_key(&contents) {
            gaps::explain_absence(&contents)?;
        }
        for name in unused_names(&chosen, &choice.rest, &contents) {
            found.left_out.push(if name.is_empty() { file_name.to_owned() } else { name });
        }
        for (kind, array) in choice.attention {
            attention.push((kind, array, file_name));
        }
    }
    if attention.is_empty() {
        absence?;
        fail!(BadFile, "it holds no array with the shape of attention.");
    }
    found.take_attention(attention)?;
    Ok(found)
}

fn check_version(contents: &Contents) -> Result<()> {
    if contents.string("format") == Some("attnscope-attention") {
        let version = contents.scalar(&["version"]).unwrap_or(VERSION);
        ensure!(version <= VERSION, Unsupported, "it is in format version {version}. Use a newer attnscope.");
    }
    Ok(())
}

/// A file's name without its folders and its extension.
pub fn stem(file_name: &str) -> &str {
    let name = formats::base_name(file_name);
    name.rsplit_once('.').map_or(name, |(stem, _)| stem)
}

pub fn is_tokens(name: &str) -> bool {
    side_and_role(name).1 == "tokens"
}

pub fn is_beam_indices(name: &str) -> bool {
    names::key(name) == "beam_indices"
}

/// In a file such as `attention_mask.npy` or `tokens.json`, a value with no name takes the file's.
fn name_companions(contents: &mut Contents, stem: &str) {
    // "mask_0.npy" and "mask_1.npy" are likelier the layers of an experiment.
    let is_numbered = stem.contains(|char: char| char.is_ascii_digit());
    if is_numbered || !(mask::is_mask(stem) || is_tokens(stem) || is_beam_indices(stem) || stem.ends_with("_ids")) {
        return;
    }
    let array_names = contents.tensors.iter_mut().map(|array| &mut array.name);
    let text_names = contents.strings.iter_mut().map(|(name, _)| name);
    let number_names = contents.scalars.iter_mut().map(|(name, _)| name);
    for name in array_names.chain(text_names).chain(number_names) {
        if without_indices(name).is_empty() {
            *name = child_name(stem, name);
        }
    }
}

fn has_empty_attention_key(contents: &Contents) -> bool {
    let empty_lists = contents.strings.iter().filter(|(_, texts)| texts.is_empty()).map(|(name, _)| name);
    empty_lists.chain(&contents.nulls).any(|name| is_attention_key(name))
}

impl<'a> Found<'a> {
    /// Moves the tokens, masks and beam indices out of `contents`.
    fn take_companions(&mut self, contents: &mut Contents) -> Result<()> {
        gaps::check_companions(contents, is_tokens, mask::is_mask)?;
        if self.causal.is_none() {
            self.causal = contents.scalar(&["causal"]).map(|value| value != 0.0);
        }
        for (name, texts) in contents.strings.extract_if(.., |(name, texts)| is_tokens(name) && !texts.is_empty()) {
            self.add_tokens(&name, texts);
        }
        let mut masks: Vec<Tensor> = contents.tensors.extract_if(.., |array| mask::can_be_read(array)).collect();
        masks.sort_by_cached_key(|mask| names::natural(&mask.name));
        reserve(&masks.iter().collect::<Vec<_>>(), "These masks")?;
        for parts in masks.chunk_by(|a, b| without_indices(&a.name) == without_indices(&b.name)) {
            self.masks.extend(Mask::of_list(parts)?);
        }
        for indices in contents.tensors.extract_if(.., |array| is_beam_indices(&array.name)) {
            self.beams = Some(Paths::of_beams(&indices)?);
        }
        Ok(())
    }

    fn add_tokens(&mut self, name: &str, texts: Vec<String>) {
        let rows = unpack(&texts).unwrap_or_else(|| vec![texts]);
        let is_later_row = list_and_index(name).is_some_and(|(_, index)| index > 0);
        let name = without_indices(name);
        match self.tokens.last_mut() {
            Some(list) if list.name == name && is_later_row => list.rows.extend(rows),
            _ => self.tokens.push(TokenList { name: name.to_owned(), side: side_and_role(name).0, rows }),
        }
    }

    /// Groups the arrays that each file offers, each with its kind and its file's name.
    fn take_attention(&mut self, mut offered: Vec<(SiteKind, Tensor<'a>, &str)>) -> Result<()> {
        // A file that holds no attention still offers its likeliest array.
        let is_likely = |array: &Tensor| array.shape.len() >= 2 && array.element.is_float();
        if offered.iter().any(|(_, array, _)| is_likely(array)) {
            let unlikely = offered.extract_if(.., |(_, array, _)| !is_likely(array));
            self.left_out.extend(unlikely.map(|(_, _, file_name)| file_name.to_owned()));
        }
        reserve(&offered.iter().map(|(_, array, _)| array).collect::<Vec<_>>(), "These maps")?;

        for kind in [SiteKind::SelfAttention, SiteKind::Decoder, SiteKind::Cross] {
            let of_kind: Vec<_> = offered.extract_if(.., |offer| offer.0 == kind).collect();
            let are_states = which_are_states(&of_kind.iter().map(|(_, array, _)| array).collect::<Vec<_>>())?;
            let mut arrays = Vec::new();
            for ((_, array, file_name), is_states) in of_kind.into_iter().zip(are_states) {
                if is_states {
                    self.left_out.push(file_name.to_owned());
                } else {
                    arrays.push(array);
                }
            }
            if !arrays.is_empty() {
                self.groups.push(Group { kind, arrays });
            }
        }
        Ok(())
    }
}

/// A safetensors file can hold tokens only as JSON in its metadata.
fn unpack(texts: &[String]) -> Option<Vec<Vec<String>>> {
    let [json] = texts else { return None };
    match serde_json::from_str::<Vec<String>>(json) {
        Ok(row) => Some(vec![row]),
        Err(_) => serde_json::from_str(json).ok(),
    }
}

fn reserve(arrays: &[&Tensor], what: &str) -> Result<()> {
    let values: u64 = arrays.iter().map(|array| array.len() as u64).sum();
    limits::reserve(what, 4 * values, limits::WORKING_BYTES)
}

/// Among arrays that differ in shape, those that are a model's states or outputs and not its attention.
fn which_are_states(arrays: &[&Tensor]) -> Result<Vec<bool>> {
    let none = vec![false; arrays.len()];
    if arrays.is_empty() || have_one_shape(arrays) {
        return Ok(none);
    }
    reserve(arrays, "These maps")?;
    let looks = arrays.iter().map(|array| choose::look(array)).collect::<Result<Vec<Look>>>()?;
    let has_weights = arrays.iter().zip(&looks).any(|(array, &look)| look == Look::Weights && array.shape.len() >= 2);
    if has_weights {
        return Ok(looks.iter().map(|&look| look == Look::States).collect());
    }
    // With no weights to go by, only a name can tell raw scores from a model's states or parameters.
    let is_named = arrays.iter().all(|array| is_attention_key(&array.name));
    if let Some(index) = looks.iter().position(|&look| look == Look::States).filter(|_| !is_named) {
        let shape = &arrays[index].shape;
        fail!(
            BadFile,
            "its arrays differ in shape, and one of shape {shape:?} has values below zero, so they are not one \
             model's attention. Save a dictionary, with the maps under \"attentions\"."
        );
    }
    Ok(none)
}

/// Moves the states of a tuple such as (output, weights) from `attention` to `rest`.
fn leave_out_states<'a>(attention: &mut Vec<(SiteKind, Tensor<'a>)>, rest: &mut Vec<Tensor<'a>>) -> Result<()> {
    for kind in [SiteKind::SelfAttention, SiteKind::Decoder, SiteKind::Cross] {
        // Lists of bare numbers that differ in shape are likelier one array with a fault.
        let is_judged = |entry: &(SiteKind, Tensor)| entry.0 == kind && entry.1.is_binary();
        let arrays: Vec<&Tensor> = attention.iter().filter(|entry| is_judged(entry)).map(|(_, array)| array).collect();
        let mut are_states = which_are_states(&arrays)?.into_iter();
        let states = attention.extract_if(.., |entry| is_judged(entry) && are_states.next() == Some(true));
        rest.extend(states.map(|(_, array)| array));
    }
    Ok(())
}

/// What a file holds besides attention, tokens and masks, each under the shortest name that sets it apart.
fn unused_names(chosen: &[&Tensor], rest: &[Tensor], contents: &Contents) -> Vec<String> {
    let first_key = |name: &'_ str| name.split('.').next().unwrap_or_default().to_owned();
    let used_keys: BTreeSet<String> = chosen.iter().map(|array| first_key(&array.name)).collect();
    let used_roots: BTreeSet<&str> = chosen.iter().map(|array| without_indices(&array.name)).collect();

    let arrays = rest.iter().map(|array| &array.name);
    let lists = contents.strings.iter().filter(|(_, texts)| texts.len() > 1).map(|(name, _)| name);
    let objects = contents.unread.iter().map(|(name, _)| name);
    let mut names = Vec::new();
    for name in arrays.chain(lists).chain(objects) {
        names.push(if !used_keys.contains(&first_key(name)) {
            names::place(&first_key(name))
        } else if !used_roots.contains(without_indices(name)) {
            without_indices(name).to_owned()
        } else {
            names::place(name)
        });
    }
    // A kind of attention that was asked for and not recorded.
    for name in contents.nulls.iter().filter(|name| is_attention_key(name) && list_and_index(name).is_some()) {
        if !used_roots.contains(without_indices(name)) {
            names.push(without_indices(name).to_owned());
        }
    }
    names.dedup();
    names
}
