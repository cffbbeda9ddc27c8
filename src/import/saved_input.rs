//! The input that a user's model was given, and the output that it gave.

use super::classify::{Array, ArrayRole, ClassifiedFile};
use super::mask::{Context, Mask};
use super::names::{place, without_indices};
use super::padding::Extent;
use crate::error::{Result, ensure, fail};
use crate::formats::Tensor;
use crate::input::Input;

/// Ids are decoded as f32, which holds every whole number up to this one.
const LARGEST_ID: f32 = 16_777_216.0;

#[derive(Debug, Clone, PartialEq)]
pub struct SavedInput {
    /// The file's name.
    pub name: String,
    /// Its key in that file. It is empty for a file's only array.
    pub key: String,
    /// Padding at the items' ends is in here, as their lengths. So are the tokens' types.
    pub input: Input,
    /// [items, tokens] for ids, and [items, tokens, width] for vectors.
    pub shape: Vec<usize>,
    /// For each item and token, whether it is real, if a mask was saved too. It may put padding anywhere.
    pub real_tokens: Option<Vec<Vec<bool>>>,
    /// What its file says, by a `causal` key or by a triangle in its mask.
    pub causal: Option<bool>,
    /// Whether it was saved as [tokens, batch, …], which its mask showed. It has been turned round.
    pub was_tokens_first: bool,
}

#[derive(Debug, Clone, PartialEq)]
pub struct SavedArray {
    pub shape: Vec<usize>,
    pub values: Vec<f32>,
}

impl SavedArray {
    pub fn of(tensor: &Tensor) -> Result<Self> {
        Ok(Self { shape: tensor.shape.clone(), values: tensor.values()? })
    }

    /// With its first two axes exchanged.
    pub fn transposed(&self) -> Self {
        let [rows, columns, ..] = self.shape[..] else { return self.clone() };
        let width: usize = self.shape[2..].iter().product();
        let mut values = Vec::with_capacity(self.values.len());
        for column in 0..columns {
            for row in 0..rows {
                values.extend_from_slice(&self.values[(row * columns + column) * width..][..width]);
            }
        }
        let mut shape = self.shape.clone();
        shape.swap(0, 1);
        Self { shape, values }
    }
}

/// The arrays of one file that are its input: one array, or a row of ids for each item. Empty if it has none.
pub fn input_arrays<'f, 'a>(file: &'f ClassifiedFile<'a>) -> Result<Vec<&'f Array<'a>>> {
    let mut candidates: Vec<&Array> = file.with_role(ArrayRole::Ids).collect();
    // Vectors beside maps are as likely to be the model's output, unless their key says otherwise.
    let has_maps = file.has(ArrayRole::Map);
    candidates.extend(file.with_role(ArrayRole::Vectors).filter(|array| array.is_named || !has_maps));

    // Of two that are named, ids come first. Of two that are not, the one with fewer axes is likely the labels.
    let rank =
        |array: &Array| (array.is_named, array.is_named && array.role == ArrayRole::Ids, array.tensor.shape.len());
    let best = candidates.iter().map(|array| rank(array)).max();
    candidates.retain(|array| Some(rank(array)) == best);

    let [first, second, ..] = candidates[..] else { return Ok(candidates) };
    let list = without_indices(&first.tensor.name);
    let is_row = |array: &&Array| array.tensor.shape.len() == 1 && without_indices(&array.tensor.name) == list;
    if candidates.iter().all(is_row) {
        return Ok(candidates);
    }
    if has_maps && !first.is_named {
        return Ok(Vec::new());
    }
    fail!(
        BadFile,
        "{name} and {other_name} could each be the input. Save a dictionary, with the one that the model was given under \"input\".",
        name = place(&first.tensor.name),
        other_name = place(&second.tensor.name)
    )
}

impl SavedInput {
    /// `arrays` are what [`input_arrays`] gave. `masks` are the masks that could be theirs.
    pub fn read(file: &ClassifiedFile, arrays: &[&Array], masks: &[&Tensor]) -> Result<Self> {
        let first = arrays[0];
        let are_ids = first.role == ArrayRole::Ids;
        let mut array = SavedArray::of(&first.tensor)?;
        let batch_axes = if are_ids { 2 } else { 3 };
        if array.shape.len() < batch_axes {
            array.shape.insert(0, 1);
        }
        let was_tokens_first = arrays.len() == 1 && masks.iter().any(|mask| is_tokens_first(&array.shape, mask));
        if was_tokens_first {
            array = array.transposed();
        }

        let mut shape = array.shape.clone();
        let input = if are_ids {
            let mut rows = whole_rows(&array)?;
            for later in &arrays[1..] {
                rows.extend(whole_rows(&SavedArray::of(&later.tensor)?)?);
            }
            shape = vec![rows.len(), rows.iter().map(Vec::len).max().unwrap_or(0)];
            Input::batch(rows)
        } else {
            Input::vectors(array.values, [shape[0], shape[1], shape[2]])
        };
        let key = if arrays.len() == 1 { &first.tensor.name } else { without_indices(&first.tensor.name) };
        let mut saved = Self {
            name: file.name.to_owned(),
            key: place(key),
            input,
            shape,
            real_tokens: None,
            causal: file.causal,
            was_tokens_first,
        };
        // Rows of ids that differ in length need no mask: the shorter ones are padded.
        if arrays.iter().all(|array| array.tensor.shape == first.tensor.shape) {
            for mask in masks {
                saved.take_mask(mask)?;
            }
        }
        if let Some(types) = file.with_role(ArrayRole::TokenTypes).next() {
            saved.take_types(&types.tensor)?;
        }
        if let Some(mask) = saved.real_tokens.as_deref().filter(|mask| is_padded_downwards(mask)) {
            let real_tokens = columns(mask);
            saved = Self { was_tokens_first: true, ..saved.transposed()? };
            saved.input.lengths = lengths_of(&real_tokens);
            saved.real_tokens = Some(real_tokens);
        }
        Ok(saved)
    }

    pub fn is_ids(&self) -> bool {
        self.shape.len() == 2
    }

    /// For one that was saved as [tokens, batch, …] with no mask to show it.
    pub fn transposed(&self) -> Result<Self> {
        let mut turned = self.clone();
        turned.shape.swap(0, 1);
        if let Some((values, shape)) = &self.input.vectors {
            let array = SavedArray { shape: shape.to_vec(), values: values.clone() }.transposed();
            turned.input = Input::vectors(array.values, [shape[1], shape[0], shape[2]]);
        } else if let Some(rows) = &self.input.ids {
            let is_even = rows.iter().all(|row| row.len() == self.shape[1]);
            ensure!(is_even, InvalidInput, "{name}: its rows differ in length, so each is an item.", name = self.name);
            turned.input = Input::batch(columns(rows));
            turned.input.types = self.input.types.as_deref().map(columns);
        }
        Ok(turned)
    }

    fn take_types(&mut self, tensor: &Tensor) -> Result<()> {
        let mut types = SavedArray::of(tensor)?;
        if !self.is_ids() || types.values.iter().all(|&kind| kind == 0.0) {
            return Ok(());
        }
        if self.was_tokens_first {
            types = types.transposed();
        }
        let rows = whole_rows(&types)?;
        let fits = rows.len() == self.shape[0] && rows[0].len() == self.shape[1];
        ensure!(
            fits,
            BadFile,
            "{name} has shape {shape}, and the ids have {other_shape}.",
            name = tensor.name,
            shape = format!("{:?}", tensor.shape),
            other_shape = format!("{:?}", self.shape)
        );
        self.input.types = Some(rows);
        Ok(())
    }

    fn take_mask(&mut self, tensor: &Tensor) -> Result<()> {
        let items = self.shape[0];
        let tokens = self.shape[1];
        let extent =
            Extent { items, heads: 1, queries: tokens, tokens, counts_keys: true, prompt: None, repeats_items: false };
        let mask = Mask::of_list(std::slice::from_ref(tensor))?.remove(0);
        if mask.keys() != tokens {
            return Ok(());
        }
        // A mask for each head fits only the maps, whose reader takes it.
        let Ok(Some(reading)) = mask.read(&Context { extent, labelled: None, layer: None }) else { return Ok(()) };
        if reading.causal {
            self.causal = self.causal.or(Some(true));
        }
        if reading.causal && reading.padding.count() == 0 {
            return Ok(());
        }
        let mut rows = self.real_tokens.take().unwrap_or_else(|| vec![vec![true; tokens]; items]);
        for (item, row) in rows.iter_mut().enumerate() {
            for (is_real, is_padding) in row.iter_mut().zip(reading.padding.row(item, items)) {
                *is_real &= !is_padding;
            }
        }
        self.input.lengths = lengths_of(&rows);
        self.real_tokens = Some(rows);
        Ok(())
    }
}

fn columns<T: Copy>(rows: &[Vec<T>]) -> Vec<Vec<T>> {
    (0..rows[0].len()).map(|column| rows.iter().map(|row| row[column]).collect()).collect()
}

/// How many real tokens each item has. `None` unless all padding follows them.
pub fn lengths_of(real_tokens: &[Vec<bool>]) -> Option<Vec<usize>> {
    let mut lengths = Vec::new();
    for row in real_tokens {
        let length = row.iter().take_while(|&&is_real| is_real).count();
        if row[length..].contains(&true) {
            return None;
        }
        lengths.push(length);
    }
    Some(lengths)
}

/// PyTorch's modules take [tokens, batch, …] by default, and a padding mask as [batch, tokens] even then.
fn is_tokens_first(shape: &[usize], mask: &Tensor) -> bool {
    shape[0] != shape[1] && mask.shape == [shape[1], shape[0]]
}

/// Whether a mask has its padding at the end of each column, and not at the end of each row.
fn is_padded_downwards(real_tokens: &[Vec<bool>]) -> bool {
    let has_more_rows = real_tokens.len() > real_tokens[0].len();
    has_more_rows && lengths_of(real_tokens).is_none() && lengths_of(&columns(real_tokens)).is_some()
}

fn whole_rows(array: &SavedArray) -> Result<Vec<Vec<u32>>> {
    let is_in_range = |value: &f32| (0.0..LARGEST_ID).contains(value);
    ensure!(
        array.values.iter().all(is_in_range),
        BadFile,
        "its ids are not all between 0 and {largest_id}.",
        largest_id = LARGEST_ID
    );
    let length = array.shape.last().copied().unwrap_or(1);
    Ok(array.values.chunks(length).map(|row| row.iter().map(|&id| id as u32).collect()).collect())
}
