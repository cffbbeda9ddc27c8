//! scores += table[bucket(key − query), head] (Raffel et al. 2020)
//!
//! No task here trains the table, and it lies outside the layers whose gradients are probed, so it has no backward pass.

use std::ops::Range;

use super::row::key_of;
use super::{Id, Layout, Role, Weights};
use crate::config::RelativeBias;
use crate::kernel::add_scaled;

/// [buckets, heads]
#[derive(Debug)]
pub struct BiasTable {
    table: Id,
    spec: RelativeBias,
    heads: usize,
}

/// One head's bias. It is the same along each diagonal of the map.
#[derive(Debug, Clone)]
pub struct Bias {
    /// From the bottom left corner to the top right.
    diagonals: Vec<f32>,
    queries: usize,
}

impl BiasTable {
    pub fn new(layout: &mut Layout, spec: RelativeBias, heads: usize) -> Self {
        let table = layout.add_shared("relative_bias".into(), Role::Table, spec.buckets, heads);
        Self { table, spec, heads }
    }

    /// For the queries at some positions, and the first `keys` keys.
    pub fn of_head(&self, head: usize, queries: Range<usize>, keys: usize, weights: &Weights) -> Bias {
        let least_offset = 1 - queries.end as isize;
        let end_offset = keys as isize - queries.start as isize;
        let value = |offset| weights[self.table][self.bucket(offset) * self.heads + head];
        Bias { diagonals: (least_offset..end_offset).map(value).collect(), queries: queries.len() }
    }

    /// `offset` is the key's position less the query's.
    fn bucket(&self, offset: isize) -> usize {
        let bucket = self.bucket_of_distance(offset.unsigned_abs());
        match (offset > 0, self.spec.two_sided) {
            (false, _) => bucket,
            (true, true) => bucket + self.spec.buckets_on_a_side(),
            (true, false) => 0,
        }
    }

    /// Short distances have a bucket each. Past them, the buckets widen geometrically.
    fn bucket_of_distance(&self, distance: usize) -> usize {
        let buckets = self.spec.buckets_on_a_side();
        let exact = self.spec.exact_distances();
        if distance < exact {
            return distance;
        }
        // Some distances fall exactly on a border, so each step is rounded to f32 as it is in PyTorch.
        let log_distance = f64::from(distance as f32 / exact as f32).ln() as f32;
        let log_range = (self.spec.max_distance as f64 / exact as f64).ln() as f32;
        let steps = log_distance / log_range * (buckets - exact) as f32;
        (exact + steps as usize).min(buckets - 1)
    }
}

impl Bias {
    /// The bias of each key.
    pub fn row(&self, query: usize) -> &[f32] {
        &self.diagonals[self.queries - 1 - query..]
    }

    /// Adds `factor` times the bias to one query's cells. `keys` lists their keys, unless there is a cell for every key.
    pub fn add_to(&self, query: usize, keys: Option<&[usize]>, cells: &mut [f32], factor: f32) {
        let row = self.row(query);
        if keys.is_none() {
            return add_scaled(cells, factor, &row[..cells.len()]);
        }
        for (cell, score) in cells.iter_mut().enumerate() {
            *score += factor * row[key_of(cell, keys)];
        }
    }
}
