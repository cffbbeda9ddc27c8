//! Collects the maps, tokens and masks of classified files, and lists what is left out.

use std::collections::BTreeSet;

use super::classify::{Array, ArrayRole, ClassifiedFile};
use super::layers::have_one_shape;
use super::mask::{self, Mask};
use super::names::{self, Side, list_and_index, side_and_role, without_indices};
use super::names::{is_attention_key, is_beam_indices, is_tokens, names_attention, stem};
use super::steps::BeamPaths;
use super::{choose, gaps};
use crate::error::{Result, ensure, fail};
use crate::formats::{Contents, Tensor};
use crate::language::t;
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
pub struct SavedAttention<'a> {
    /// In the order self, decoder, cross. There is at least one.
    pub groups: Vec<Group<'a>>,
    pub tokens: Vec<TokenList>,
    pub masks: Vec<Mask>,
    pub beams: Option<BeamPaths>,
    pub causal: Option<bool>,
    pub axes: Option<String>,
    /// The names of the arrays and lists that are none of these.
    pub left_out: Vec<String>,
}

/// An array that may be attention, with its kind and its file's name.
type Offer<'a> = (SiteKind, Array<'a>, &'a str);

pub fn gather(files: Vec<ClassifiedFile>) -> Result<SavedAttention> {
    let is_only_file = files.len() == 1;
    let mut found = SavedAttention::default();
    let mut attention = Vec::new();
    let mut absence = Ok(());
    for ClassifiedFile { name: file_name, mut arrays, rest: mut contents, causal } in files {
        found.causal = found.causal.or(causal);
        check_version(&contents)?;
        let stem = if is_only_file { "" } else { stem(file_name) };
        if is_only_file {
            found.axes = contents.string("axes").map(str::to_owned);
        }
        found.take_companions(&mut arrays, &mut contents)?;

        let choice = choose::choose(arrays, stem);
        let chosen: Vec<&Tensor> = choice.attention.iter().map(|(_, array)| &array.tensor).collect();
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
        ensure!(version <= VERSION, Unsupported, "it is in format version {version}. Use a newer attnscope.", version);
    }
    Ok(())
}

fn has_empty_attention_key(contents: &Contents) -> bool {
    let empty_lists = contents.strings.iter().filter(|(_, texts)| texts.is_empty()).map(|(name, _)| name);
    empty_lists.chain(&contents.nulls).any(|name| is_attention_key(name))
}

impl<'a> SavedAttention<'a> {
    /// Moves the tokens, masks and beam indices out of a file.
    fn take_companions(&mut self, arrays: &mut Vec<Array>, contents: &mut Contents) -> Result<()> {
        gaps::check_companions(contents)?;
        for (name, texts) in contents.strings.extract_if(.., |(name, texts)| is_tokens(name) && !texts.is_empty()) {
            self.add_tokens(&name, texts);
        }
        let masks = arrays.extract_if(.., |array| mask::can_be_read(&array.tensor));
        let mut masks: Vec<Tensor> = masks.map(|array| array.tensor).collect();
        masks.sort_by_cached_key(|mask| names::natural(&mask.name));
        reserve(masks.iter(), t("These masks"))?;
        for parts in masks.chunk_by(|a, b| without_indices(&a.name) == without_indices(&b.name)) {
            self.masks.extend(Mask::of_list(parts)?);
        }
        for indices in arrays.extract_if(.., |array| is_beam_indices(&array.tensor.name)) {
            self.beams = Some(BeamPaths::of_beams(&indices.tensor)?);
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

    /// Groups by kind the arrays that the files offer.
    fn take_attention(&mut self, mut offered: Vec<Offer<'a>>) -> Result<()> {
        // A file that holds no attention still offers its likeliest array.
        let could_be_maps = |array: &Array| {
            let is_matrix = array.tensor.shape.len() >= 2 && array.tensor.element.is_float();
            array.role == ArrayRole::Map || (is_matrix && array.role != ArrayRole::Weight)
        };
        self.prefer(&mut offered, could_be_maps);
        reserve(offered.iter().map(|(_, array, _)| &array.tensor), t("These maps"))?;

        for kind in [SiteKind::SelfAttention, SiteKind::Decoder, SiteKind::Cross] {
            let mut of_kind: Vec<Offer> = offered.extract_if(.., |offer| offer.0 == kind).collect();
            self.prefer(&mut of_kind, |array| array.role == ArrayRole::Map);
            let arrays: Vec<Array> = of_kind.into_iter().map(|(_, array, _)| array).collect();
            if !arrays.is_empty() {
                refuse_states(&arrays)?;
                self.groups.push(Group { kind, arrays: arrays.into_iter().map(|array| array.tensor).collect() });
            }
        }
        Ok(())
    }

    /// If any array passes the test, the files of those that do not are left out.
    fn prefer(&mut self, offered: &mut Vec<Offer>, passes: fn(&Array) -> bool) {
        if offered.iter().any(|(_, array, _)| passes(array)) {
            let others = offered.extract_if(.., |(_, array, _)| !passes(array));
            self.left_out.extend(others.map(|(_, _, file_name)| file_name.to_owned()));
        }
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

fn reserve<'t>(arrays: impl Iterator<Item = &'t Tensor<'t>>, what: &str) -> Result<()> {
    let values: u64 = arrays.map(|array| array.len() as u64).sum();
    limits::reserve(what, 4 * values, limits::WORKING_BYTES)
}

/// Arrays that differ in shape and look like a model's states are raw scores only if their key says so.
fn refuse_states(arrays: &[Array]) -> Result<()> {
    if have_one_shape(&arrays.iter().map(|array| &array.tensor).collect::<Vec<_>>()) {
        return Ok(());
    }
    for array in arrays.iter().filter(|array| !is_attention_key(&array.tensor.name)) {
        ensure!(
            !array.looks_like_states()?,
            BadFile,
            "its arrays differ in shape, and one of shape {shape} has values below zero, so they are not one model's \
             attention. Save a dictionary, with the maps under \"attentions\".",
            shape = format!("{:?}", array.tensor.shape)
        );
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
