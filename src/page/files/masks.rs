//! The one padding and the one causal mask that the user's input and attention share.
//!
//! What the user typed comes first. Otherwise a file's own mask serves the other file too.

use super::{AttentionFile, FilesTab};
use crate::import::{ImportOptions, lengths_of};
use crate::language::{count, in_a_row, joined, t};
use crate::page::InputKind;
use crate::page::input::{entries, numbers};
use crate::trace::Shape;
use crate::worker::events::OpenedArray;

/// For each item, whether each token is real.
type Rows = Vec<Vec<bool>>;

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Size {
    pub items: usize,
    pub tokens: usize,
}

/// The padding as it was typed.
enum TypedPadding {
    Lengths(Vec<usize>),
    Mask(Rows),
}

fn bit(entry: &str) -> Option<bool> {
    match entry {
        "1" | "1." | "True" | "true" => Some(true),
        "0" | "0." | "False" | "false" => Some(false),
        _ => None,
    }
}

impl TypedPadding {
    /// Zeros and ones are a mask, with a line or a pair of brackets for each item. Other numbers are lengths.
    fn parse(text: &str) -> Result<Option<Self>, String> {
        let text = text.trim().trim_start_matches("tensor").trim_start_matches("array");
        if entries(text).next().is_none() {
            return Ok(None);
        }
        if entries(text).all(|entry| bit(entry).is_some()) {
            let lines = text.split(['\n', ']', ';']);
            let rows = lines.map(|line| entries(line).filter_map(bit).collect::<Vec<bool>>());
            return Ok(Some(Self::Mask(rows.filter(|row| !row.is_empty()).collect())));
        }
        let advice = t("Give each item's number of real tokens, or a mask with 1 for a real token and 0 for padding.");
        let lengths = numbers(text).map_err(|complaint| joined([&complaint, advice]))?;
        Ok(Some(Self::Lengths(lengths)))
    }

    /// One length or one row stands for every item.
    fn rows(&self, size: Size) -> Result<Rows, String> {
        let Size { items, tokens } = size;
        let mut rows = Vec::new();
        match self {
            Self::Lengths(lengths) => {
                for &length in lengths {
                    if length > tokens {
                        return Err(t!(
                            "The padding has a length of {length}, and an item has {tokens} tokens.",
                            length,
                            tokens
                        ));
                    }
                    rows.push((0..tokens).map(|token| token < length).collect());
                }
            }
            Self::Mask(mask) => rows.clone_from(mask),
        }
        if let Some(row) = rows.iter().find(|row| row.len() != tokens) {
            return Err(t!(
                "A row of the mask is {count} long, and an item has {tokens} tokens.",
                count = row.len(),
                tokens
            ));
        }
        match rows.len() {
            1 => Ok(vec![rows.remove(0); items]),
            count if count == items => Ok(rows),
            count => Err(t!(
                "The padding is for {count} items, and the batch has {items}.",
                count,
                items = count::items(items)
            )),
        }
    }
}

/// A file's own mask, if it has padding and is of this size.
fn own_padding(file: &OpenedArray, size: Size) -> Option<&Rows> {
    let rows = &file.masks.real_keys;
    let fits = rows.len() == size.items && rows.iter().all(|row| row.len() == size.tokens);
    (fits && rows.iter().flatten().any(|&is_real| !is_real)).then_some(rows)
}

fn real_counts(rows: &Rows) -> Vec<usize> {
    rows.iter().map(|row| row.iter().filter(|&&is_real| is_real).count()).collect()
}

/// The tokens that were typed with spaces between them, or pasted from Python.
fn tokens(text: &str) -> Option<Vec<String>> {
    // A Python list of strings is valid JSON5, and so is a list of such lists.
    let nested: Option<Vec<Vec<String>>> = json5::from_str(text).ok();
    let listed: Option<Vec<String>> = nested.map(|items| items.concat()).or_else(|| json5::from_str(text).ok());
    let tokens = listed.unwrap_or_else(|| text.split_whitespace().map(String::from).collect());
    (!tokens.is_empty()).then_some(tokens)
}

impl AttentionFile {
    /// The axes that were typed, or else those that were guessed.
    pub fn axes(&self) -> String {
        let typed = self.answers.axes.trim().to_uppercase();
        if typed.is_empty() { self.opened.axes.clone() } else { typed }
    }

    /// The size of its maps under those axes.
    pub fn maps(&self) -> Shape {
        let axes = self.axes();
        // A state that an earlier release stored has only the array's shape.
        if axes == self.opened.axes && self.opened.maps.layers > 0 {
            return self.opened.maps;
        }
        let size = |letter| axes.find(letter).and_then(|axis| self.opened.shape.get(axis).copied()).unwrap_or(1);
        Shape { layers: size('L'), items: size('B'), heads: size('H'), queries: size('Q'), keys: size('K') }
    }
}

impl FilesTab {
    /// Whether the masks are those of files, and not ones that the user puts on an input of their choice.
    pub fn has_file_masks(&self) -> bool {
        self.attention.is_some() || (self.input.is_some() && self.work.input.kind == InputKind::File)
    }

    pub fn input_size(&self) -> Option<Size> {
        let file = &self.input.as_ref()?.opened;
        Some(match file.shape[..] {
            [tokens, _] if !file.are_ids => Size { items: 1, tokens },
            [tokens, items, ..] if self.work.input.tokens_first => Size { items, tokens },
            [items, tokens, ..] => Size { items, tokens },
            _ => return None,
        })
    }

    fn attention_size(&self) -> Option<Size> {
        let maps = self.attention.as_ref()?.maps();
        Some(Size { items: maps.items, tokens: maps.keys })
    }

    /// Whether the maps have the input's items as their tokens, and its tokens as their items.
    pub fn has_swapped_axes(&self) -> bool {
        let Some((input, maps)) = self.input_size().zip(self.attention_size()) else { return false };
        input != maps && input.items == maps.tokens && input.tokens == maps.items
    }

    fn typed_padding(&self) -> Result<Option<TypedPadding>, String> {
        TypedPadding::parse(&self.work.input.lengths)
    }

    /// The padding that the files have for a batch of this size.
    fn padding_of_files(&self, size: Size) -> Result<Option<Rows>, String> {
        let of_input = self.input.as_ref().and_then(|file| own_padding(&file.opened, size));
        let of_attention = self.attention.as_ref().and_then(|file| own_padding(&file.opened, size));
        if of_input.zip(of_attention).is_some_and(|(one, other)| one != other) {
            return Err(t("The input and the attention were saved with different padding. Type the right one.").into());
        }
        Ok(of_input.or(of_attention).cloned())
    }

    fn padding(&self, size: Size) -> Result<Option<Rows>, String> {
        match self.typed_padding()? {
            Some(typed) => typed.rows(size).map(Some),
            None => self.padding_of_files(size),
        }
    }

    /// The real tokens of each item of the input file. Empty if nothing is padded.
    pub(in crate::page) fn input_lengths(&self) -> Result<Vec<usize>, String> {
        let Some(size) = self.input_size() else { return Ok(Vec::new()) };
        Ok(self.padding(size)?.map(|rows| real_counts(&rows)).unwrap_or_default())
    }

    /// Whether the input file has padding before a real token, which no run here can have.
    pub(in crate::page) fn pads_on_the_left(&self) -> bool {
        let rows = self.input_size().and_then(|size| self.padding(size).ok()?);
        rows.is_some_and(|rows| lengths_of(&rows).is_none())
    }

    /// The attention's size, and the real tokens of each of its items if any is padded.
    pub(in crate::page) fn attention_lengths(&self) -> Option<(Size, Vec<usize>)> {
        let size = self.attention_size()?;
        Some((size, lengths_of(&self.padding(size).ok()??)?))
    }

    /// The mask to read the attention under. `None` leaves it to the file.
    fn attention_mask(&self, file: &AttentionFile, size: Size) -> Result<Option<Rows>, String> {
        let Some(typed) = self.typed_padding()? else {
            let rows = self.padding_of_files(size)?;
            return Ok(rows.filter(|_| own_padding(&file.opened, size).is_none()));
        };
        // Code that mixes up its axes gives maps of another size than its input.
        let fits_input = self.input_size().is_some_and(|input| typed.rows(input).is_ok());
        match (typed.rows(size), typed) {
            (Ok(rows), _) => Ok(Some(rows)),
            (Err(_), _) if fits_input => Ok(None),
            // The reader also takes the mask of a generation's prompt, and says why another does not fit.
            (Err(_), TypedPadding::Mask(rows)) if self.input.is_none() => Ok(Some(rows)),
            (Err(complaint), _) => Err(complaint),
        }
    }

    /// How the attention file is to be read. The error is about the padding.
    pub(in crate::page) fn import_settings(&self) -> Result<ImportOptions, String> {
        let Some((file, size)) = self.attention.as_ref().zip(self.attention_size()) else {
            return Ok(ImportOptions::default());
        };
        let as_numbers = |rows: Rows| rows.iter().map(|row| row.iter().map(|&bit| u8::from(bit)).collect()).collect();
        let has_axes = !file.answers.axes.trim().is_empty();
        Ok(ImportOptions {
            tokens: tokens(&file.answers.tokens),
            target_tokens: tokens(&file.answers.target_tokens),
            attention_mask: self.attention_mask(file, size)?.map(as_numbers),
            causal: self.stated_causal(),
            axes: has_axes.then(|| file.axes()),
            labels_each_item: size.items > 1,
            ..ImportOptions::default()
        })
    }

    /// What the user said. `None` leaves it to the files.
    pub fn chosen_causal(&self) -> Option<bool> {
        if self.work.masks.causal { Some(true) } else { self.denies_causal.then_some(false) }
    }

    pub(in crate::page) fn choose_causal(&mut self, causal: Option<bool>) {
        self.work.masks.causal = causal == Some(true);
        self.denies_causal = causal == Some(false);
    }

    fn declared_causal(&self) -> Option<bool> {
        let of_attention = self.attention.as_ref().and_then(|file| file.opened.masks.declared_causal);
        of_attention.or(self.input.as_ref().and_then(|file| file.opened.masks.declared_causal))
    }

    /// What the user says, or else what the files declare.
    pub(in crate::page) fn stated_causal(&self) -> Option<bool> {
        self.chosen_causal().or(self.declared_causal())
    }

    /// What the files declare, or else what the maps show. `None` if nothing speaks of a causal mask.
    pub fn causal_of_files(&self) -> Option<bool> {
        let is_noticed = self.attention.as_ref().is_some_and(|file| file.opened.masks.causal);
        self.declared_causal().or(is_noticed.then_some(true))
    }

    pub(in crate::page) fn causal(&self) -> Option<bool> {
        self.chosen_causal().or(self.causal_of_files())
    }

    /// Says what the padding is while none is typed.
    pub fn about_padding(&self) -> Option<String> {
        if !self.work.input.lengths.trim().is_empty() {
            return None;
        }
        let size = self.input_size().or(self.attention_size())?;
        let Some(rows) = self.padding_of_files(size).ok()? else {
            return Some(t("The files show no padding.").to_owned());
        };
        let counts: Vec<String> = real_counts(&rows).iter().take(8).map(usize::to_string).collect();
        let more = if rows.len() > counts.len() { ", …" } else { "" };
        Some(t!(
            "From the files: {counts} real tokens, padded to {tokens}.",
            counts = in_a_row(&counts) + more,
            tokens = size.tokens
        ))
    }

    pub(super) fn clear_masks(&mut self) {
        self.work.input.lengths.clear();
        self.choose_causal(None);
    }

    /// Forgets a typed padding that fits none of the files.
    pub(super) fn drop_unfit_padding(&mut self) {
        let typed = self.typed_padding().ok().flatten();
        let size = self.input_size().or(self.attention_size());
        if typed.zip(size).is_none_or(|(typed, size)| typed.rows(size).is_err()) {
            self.work.input.lengths.clear();
        }
    }
}
