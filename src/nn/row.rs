//! One query's weights, on every key or on the few that a pattern lists.

use std::ops::Range;

use crate::kernel::add_scaled;

#[derive(Debug, Clone, Copy)]
pub struct Row<'a> {
    pub query: usize,
    pub weights: &'a [f32],
    /// The key of each weight, in ascending order. `None` means every key.
    pub keys: Option<&'a [usize]>,
}

/// How many of a row's `cells` belong to keys before `key`.
#[inline(always)]
pub fn cells_before(key: usize, keys: Option<&[usize]>, cells: usize) -> usize {
    match (first_of_run(keys), keys) {
        (None, Some(keys)) => keys.partition_point(|&other| other < key),
        (first, _) => key.saturating_sub(first.unwrap_or(0)).min(cells),
    }
}

/// The first key, if the others follow it with no gap.
#[inline(always)]
fn first_of_run(keys: Option<&[usize]>) -> Option<usize> {
    match keys {
        Some(keys @ &[first, .., last]) => (last - first + 1 == keys.len()).then_some(first),
        Some(&[only]) => Some(only),
        Some(&[]) | None => Some(0),
    }
}

/// The key of a row's cell.
#[inline]
pub fn key_of(cell: usize, keys: Option<&[usize]>) -> usize {
    keys.map_or(cell, |keys| keys[cell])
}

impl Row<'_> {
    /// (key, weight) pairs.
    pub fn cells(&self) -> impl Iterator<Item = (usize, f32)> {
        self.weights.iter().enumerate().map(|(cell, &weight)| (key_of(cell, self.keys), weight))
    }

    /// The first key, if the others follow it with no gap. Such a row can be worked on four weights at a time.
    #[inline]
    pub fn first_of_run(&self) -> Option<usize> {
        first_of_run(self.keys)
    }

    /// The weights of a range of keys.
    #[inline]
    pub fn within(&self, range: Range<usize>) -> &[f32] {
        let start = cells_before(range.start, self.keys, self.weights.len());
        let end = cells_before(range.end, self.keys, self.weights.len());
        &self.weights[start..end]
    }

    /// Writes the weights at their keys in `dense`, and leaves its other cells alone.
    pub fn spread(&self, dense: &mut [f32]) {
        if let Some(first) = self.first_of_run() {
            return dense[first..][..self.weights.len()].copy_from_slice(self.weights);
        }
        for (key, weight) in self.cells() {
            dense[key] = weight;
        }
    }

    /// `dense[key] += factor * weight`
    pub fn add_to(&self, dense: &mut [f32], factor: f32) {
        if let Some(first) = self.first_of_run() {
            return add_scaled(&mut dense[first..][..self.weights.len()], factor, self.weights);
        }
        for (key, weight) in self.cells() {
            dense[key] += factor * weight;
        }
    }
}
