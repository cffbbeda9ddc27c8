//! Finds what stands where a map, a row or a weight should, so that a file is refused and not read in part.

use std::collections::{BTreeMap, BTreeSet};

use super::mask::is_mask;
use super::names::{is_attention_key, is_tokens, list_and_index, place, without_indices};
use crate::error::{Result, ensure, fail};
use crate::formats::{Contents, Tensor};
use crate::language::t;

/// Refuses a list of attention that has anything else in it. `contents` has lost its tensors: `attention` are those
/// that were chosen, and `rest` the others.
pub fn check_attention(attention: &[&Tensor], rest: &[Tensor], contents: &Contents) -> Result<()> {
    // A tuple with no name may hold anything beside its arrays. Under a name, or among bare numbers, all must be maps.
    let is_strict = |array: &&&Tensor| !array.is_binary() || !without_indices(&array.name).is_empty();
    let roots: BTreeSet<&str> = attention.iter().filter(is_strict).map(|array| without_indices(&array.name)).collect();
    let lists: BTreeSet<&str> = attention.iter().filter_map(|array| list_of(&array.name)).collect();
    // A list that holds other arrays too, as a module's (output, weights, None) does, is no list of layers.
    let records: BTreeSet<&str> =
        rest.iter().filter(|array| array.is_binary()).filter_map(|array| list_of(&array.name)).collect();

    let is_under_root =
        |name: &str| list_of(name).is_some_and(|list| !records.contains(list)) && roots.contains(without_indices(name));
    let is_beside_maps = |name: &str| list_of(name).is_some_and(|list| lists.contains(list) && !records.contains(list));

    if let Some(name) = contents.nulls.iter().find(|name| is_under_root(name) || is_beside_maps(name)) {
        ensure!(
            attention.iter().all(|array| array.is_binary()),
            BadFile,
            "{name} is None, where a number or a list of numbers should be.",
            name = place(name)
        );
        fail!(
            BadFile,
            "item {name} is None. Record every layer, with attn_implementation=\"eager\".",
            name = place(name)
        );
    }
    if let Some((name, maker)) = contents.unread.iter().find(|(name, _)| is_under_root(name) || is_beside_maps(name)) {
        return refuse_unread(name, maker);
    }
    if let Some((name, texts)) = contents.strings.iter().find(|(name, _)| is_under_root(name)) {
        return refuse_texts(name, texts);
    }
    if let Some(name) = inner_dictionary(&roots, contents, rest) {
        fail!(BadFile, "{name} is within a dictionary, where a number or a list of numbers should be.", name);
    }
    let mut parsed: Vec<&Tensor> = attention.iter().copied().chain(rest).collect();
    parsed.retain(|array| !array.is_binary() && is_under_root(&array.name));
    check_rows(&parsed)?;
    if let Some((name, _)) = contents.scalars.iter().find(|(name, _)| is_under_root(name)) {
        let list = place(list_of(name).unwrap_or_default());
        let list = if list.is_empty() { t("the outer list") } else { &list };
        fail!(
            BadFile,
            "{list} mixes lists with single values, such as {name}, so it has no shape.",
            list,
            name = place(name)
        );
    }
    Ok(())
}

fn list_of(name: &str) -> Option<&str> {
    list_and_index(name).map(|(list, _)| list)
}

/// A value in a dictionary that stands in a cell of a list of bare numbers.
fn inner_dictionary<'c>(roots: &BTreeSet<&str>, contents: &'c Contents, rest: &'c [Tensor]) -> Option<&'c str> {
    let is_cell = |name: &&String| list_of(name).is_some() && roots.contains(without_indices(name));
    let broken_row = list_of(contents.scalars.iter().map(|(name, _)| name).find(is_cell)?)?;
    let scalars = contents.scalars.iter().map(|(name, _)| name);
    let strings = contents.strings.iter().map(|(name, _)| name);
    let mut names = scalars.chain(strings).chain(rest.iter().map(|array| &array.name));
    let within = format!("{broken_row}.");
    names.find(|name| name.starts_with(&within) && list_of(name).is_none()).map(String::as_str)
}

/// Lists of numbers fall apart into single rows only where one of those is longer or shorter than the others.
fn check_rows(arrays: &[&Tensor]) -> Result<()> {
    for axes in [1, 2] {
        let parts: Vec<&Tensor> = arrays.iter().copied().filter(|array| array.shape.len() == axes).collect();
        for list in parts.chunk_by(|a, b| list_of(&a.name) == list_of(&b.name)) {
            let mut counts = BTreeMap::<&[usize], usize>::new();
            for array in list {
                *counts.entry(&array.shape).or_default() += 1;
            }
            let usual = counts.iter().max_by_key(|(_, count)| **count).map(|(shape, _)| *shape).unwrap_or_default();
            // Steps of generation may be single maps that differ, if nothing with more axes stands beside them.
            let is_part_of_more = axes == 1 || parts.len() < arrays.len();
            if let Some(odd) = list.iter().find(|array| array.shape != usual && is_part_of_more) {
                fail!(
                    BadFile,
                    "{name} has shape {shape}, and those beside it have {usual}.",
                    name = place(&odd.name),
                    shape = format!("{:?}", odd.shape),
                    usual = format!("{usual:?}")
                );
            }
        }
    }
    Ok(())
}

fn refuse_texts(name: &str, texts: &[String]) -> Result<()> {
    let Some(text) = texts.first() else {
        fail!(BadFile, "{name} is empty, where numbers should be.", name = place(name))
    };
    let start: String = text.chars().take(20).collect();
    fail!(
        BadFile,
        "{name} holds the text {start}, where a number should be.",
        name = place(name),
        start = format!("{start:?}")
    )
}

fn refuse_unread(name: &str, maker: &str) -> Result<()> {
    let place = if name.is_empty() { t("what it holds").to_owned() } else { place(name) };
    fail!(
        BadFile,
        "{place} is made by Python's {maker}, which cannot be read. Save dense tensors or NumPy arrays.",
        place,
        maker
    )
}

/// Says why a file has no attention, if it has something in its place.
pub fn explain_absence(contents: &Contents) -> Result<()> {
    let is_expected = |name: &str| without_indices(name).is_empty() || is_attention_key(name);
    // Newer versions of transformers give an empty tuple where older ones gave a tuple of `None`.
    let has_empty_list = contents.strings.iter().any(|(name, texts)| texts.is_empty() && is_expected(name));
    ensure!(
        !has_empty_list && !contents.nulls.iter().any(|name| is_expected(name)),
        BadFile,
        "it holds None where attention should be. Load the model with attn_implementation=\"eager\" and run it with \
         output_attentions=True; give nn.MultiheadAttention need_weights=True."
    );
    if let Some((name, maker)) = contents.unread.iter().find(|(name, _)| is_expected(name)) {
        return refuse_unread(name, maker);
    }
    match contents.strings.iter().find(|(name, _)| is_expected(name) && list_of(name).is_some()) {
        Some((name, texts)) => refuse_texts(name, texts),
        None => Ok(()),
    }
}

/// Refuses a list of tokens or a mask that has something else in a cell.
pub fn check_companions(contents: &Contents) -> Result<()> {
    let numbers = contents.scalars.iter().map(|(name, _)| name);
    if let Some(name) = numbers.chain(&contents.nulls).find(|name| list_of(name).is_some() && is_tokens(name)) {
        fail!(BadFile, "{name} is not text, as each token must be.", name = place(name));
    }
    match contents.strings.iter().find(|(name, _)| list_of(name).is_some() && is_mask(name)) {
        Some((name, texts)) => refuse_texts(name, texts),
        None => Ok(()),
    }
}
