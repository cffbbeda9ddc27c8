//! Which axis of a stored array is which.

use crate::error::{Error, Result, fail};

/// The order that a trace keeps: batch, layers, heads, queries, keys.
const ORDER: &str = "BLHQK";

#[derive(Debug)]
pub struct Axes {
    pub letters: String,
    /// Whether another reading was as likely.
    pub assumed: bool,
    /// In the trace's order; 1 for an axis that is not stored.
    pub sizes: [usize; 5],
    /// Each stored axis's size, and its step in the trace's values.
    stored: Vec<(usize, usize)>,
}

impl Axes {
    /// A failure is wrapped by `kind`.
    pub fn parse(letters: &str, shape: &[usize], kind: fn(String) -> Error) -> Result<Self> {
        let letters = letters.trim().to_uppercase();
        let places: Option<Vec<usize>> = letters.chars().map(|letter| ORDER.find(letter)).collect();
        let sound = ORDER.chars().all(|letter| letters.matches(letter).count() <= 1);
        let Some(places) = places.filter(|_| sound && letters.contains('Q') && letters.contains('K')) else {
            return Err(kind(format!("axes \"{letters}\" must have Q and K, and may have L, B and H, each once.")));
        };
        if places.len() != shape.len() {
            return Err(kind(format!("axes \"{letters}\" must have one letter for each axis of the shape {shape:?}.")));
        }
        let mut sizes = [1; 5];
        places.iter().zip(shape).for_each(|(&place, &size)| sizes[place] = size);
        let step = |place: usize| sizes[place + 1..].iter().fold(1, |step: usize, &size| step.saturating_mul(size));
        let stored = places.iter().map(|&place| (sizes[place], step(place))).collect();
        Ok(Self { letters, assumed: false, sizes, stored })
    }

    /// The usual reading. `listed` says that the first axis was a list of arrays, and `items` how many rows of
    /// tokens or padding came with them.
    pub fn guess(shape: &[usize], listed: bool, items: usize) -> Result<Self> {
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
                "its shape {shape:?} is not that of attention: [layers, batch, heads, queries, keys], or fewer axes."
            ),
        };
        Ok(Self { assumed, ..Self::parse(letters, shape, Error::BadFile)? })
    }

    /// Puts a run of stored values, the first of which is the `start`-th, in their places in `values`.
    pub fn scatter(&self, mut start: usize, mut run: &[f32], values: &mut [f32]) {
        let (line, step) = self.stored[self.stored.len() - 1];
        while !run.is_empty() {
            let (mut rest, mut place) = (start, 0);
            for &(size, step) in self.stored.iter().rev() {
                (rest, place) = (rest / size, place + rest % size * step);
            }
            let (now, later) = run.split_at(run.len().min(line - start % line));
            values[place..].iter_mut().step_by(step).zip(now).for_each(|(place, value)| *place = *value);
            (start, run) = (start + now.len(), later);
        }
    }
}
