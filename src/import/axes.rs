//! Which axis of a stored array is which.

use crate::error::{Error, Result, fail};
use crate::language::t;
use crate::trace::SiteShape;

/// The order that a trace keeps: layers, batch, heads, queries, keys.
const ORDER: &str = "LBHQK";

/// What the caller or the file says about the axes.
#[derive(Debug, Clone, Copy)]
pub enum StatedAxes<'a> {
    /// A letter for each axis, and the error to give if they do not fit.
    Letters(&'a str, fn(String) -> Error),
    /// Only how many rows of tokens or of a mask came with the maps.
    Items(usize),
    /// How many heads each layer has, in one long list of maps.
    Heads(usize),
}

#[derive(Debug)]
pub struct Axes {
    pub letters: String,
    /// Whether another reading was as likely.
    pub assumed: bool,
    pub layers: usize,
    /// Each layer's. An axis that is not stored has size 1.
    pub shape: SiteShape,
    stored: Vec<StoredAxis>,
}

#[derive(Debug)]
struct StoredAxis {
    size: usize,
    /// How far one step along it leads among a layer's values. `None` for the axis of layers.
    step: Option<usize>,
}

impl Axes {
    /// `listed` says that the first axis was a list of arrays.
    pub fn new(stated: StatedAxes, shape: &[usize], listed: bool) -> Result<Self> {
        match stated {
            StatedAxes::Letters(letters, error) => Self::parse(letters, shape).map_err(error),
            StatedAxes::Items(items) => Self::guess(shape, listed, items),
            StatedAxes::Heads(heads) => match *shape {
                [maps, queries, keys] if heads > 0 && maps.is_multiple_of(heads) => {
                    Self::parse("LHQK", &[maps / heads, heads, queries, keys]).map_err(Error::InvalidInput)
                }
                _ => fail!(
                    InvalidInput,
                    "heads parts one list of maps into layers, and {shape} is no list of {heads} for each.",
                    shape = format!("{shape:?}"),
                    heads
                ),
            },
        }
    }

    fn parse(letters: &str, shape: &[usize]) -> std::result::Result<Self, String> {
        let mut letters = letters.trim().to_uppercase();
        let known_once = letters.chars().all(|letter| ORDER.contains(letter) && letters.matches(letter).count() == 1);
        if !(known_once && letters.contains('K')) {
            return Err(t!("axes \"{letters}\" must have K, and may have L, B, H and Q, each once.", letters));
        }
        // One query may have been saved with an axis of its own or without.
        if !letters.contains('Q') && shape.len() == letters.len() + 1 && shape[shape.len() - 2] == 1 {
            letters.insert(letters.len() - 1, 'Q');
        }
        if letters.len() != shape.len() {
            return Err(t!(
                "axes \"{letters}\" must have one letter for each axis of the shape {shape}.",
                letters,
                shape = format!("{shape:?}")
            ));
        }
        let size_of = |letter: char| letters.find(letter).map_or(1, |axis| shape[axis]);
        let [layers, items, heads, queries, keys] = ['L', 'B', 'H', 'Q', 'K'].map(size_of);
        let mut stored = Vec::new();
        for (letter, &size) in letters.chars().zip(shape) {
            let step = match letter {
                'L' => None,
                'B' => Some(heads * queries * keys),
                'H' => Some(queries * keys),
                'Q' => Some(keys),
                _ => Some(1),
            };
            stored.push(StoredAxis { size, step });
        }
        Ok(Self { letters, assumed: false, layers, shape: SiteShape { items, heads, queries, keys }, stored })
    }

    /// The usual reading. An axis as long as `items` is taken for the batch.
    fn guess(shape: &[usize], listed: bool, items: usize) -> Result<Self> {
        let is_batch = |size: usize| items > 1 && size == items;
        let (letters, assumed) = match *shape {
            [_, _] => ("QK", false),
            [first, _, _] if listed => ("LQK", first > 1),
            [first, _, _] if is_batch(first) => ("BQK", true),
            [first, _, _] => ("HQK", first > 1),
            // nn.MultiheadAttention averages its heads unless told not to.
            [_, second, _, _] if listed && is_batch(second) => ("LBQK", true),
            [first, _, _, _] if !listed && is_batch(first) => ("BHQK", true),
            [first, _, _, _] => ("LHQK", first > 1),
            [_, 1, _, _, _] => ("LBHQK", false),
            [_, _, _, _, _] if listed => ("LBHQK", false),
            [1, second, _, _, _] if !is_batch(second) => ("BLHQK", false),
            [first, second, _, _, _] if is_batch(first) && !is_batch(second) => ("BLHQK", true),
            [_, _, _, _, _] => ("LBHQK", true),
            _ => fail!(
                BadFile,
                "its shape {shape} is not that of attention: [layers, batch, heads, queries, keys], or fewer axes.",
                shape = format!("{shape:?}")
            ),
        };
        let axes = Self::parse(letters, shape).map_err(Error::BadFile)?;
        Ok(Self { assumed, ..axes })
    }

    /// The layer of the `index`-th stored value, and its place among that layer's values.
    fn locate(&self, mut index: usize) -> (usize, usize) {
        let mut layer = 0;
        let mut place = 0;
        for axis in self.stored.iter().rev() {
            let position = index % axis.size;
            match axis.step {
                Some(step) => place += position * step,
                None => layer = position,
            }
            index /= axis.size;
        }
        (layer, place)
    }

    /// Puts a run of stored values, the first of which is the `index`-th, in their places in `layers`.
    pub fn scatter(&self, mut index: usize, mut run: &[f32], layers: &mut [Vec<f32>]) {
        // Values along the last axis land evenly spaced, so only the first of each line is located.
        let (line_length, step) = match self.stored.last() {
            Some(&StoredAxis { size, step: Some(step) }) => (size, step),
            _ => (1, 1),
        };
        while !run.is_empty() {
            let rest_of_line = line_length - index % line_length;
            let (line, later) = run.split_at(rest_of_line.min(run.len()));
            let (layer, place) = self.locate(index);
            for (slot, &value) in layers[layer][place..].iter_mut().step_by(step).zip(line) {
                *slot = value;
            }
            index += line.len();
            run = later;
        }
    }
}
