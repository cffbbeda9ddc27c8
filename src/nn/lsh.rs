//! Reformer's locality-sensitive hashing (Kitaev et al. 2020).

use std::cell::RefCell;
use std::ops::Range;

use super::random;
use crate::config::{Attention, LayerSpec};
use crate::kernel::{Matrix, Packed, Start, add_scaled, dot, product};

/// Keeps the division finite for a zero vector, as `torch.nn.functional.normalize` does.
const SHORTEST: f32 = 1e-12;

/// The real tokens of one head, sorted into buckets in each of several rounds.
#[derive(Debug)]
pub struct Hashing {
    rounds: Vec<Round>,
    /// A bit for each token. All are clear between two queries.
    found: RefCell<Vec<u64>>,
}

#[derive(Debug)]
struct Round {
    buckets: Vec<usize>,
    /// Tokens by bucket, and then by position.
    order: Vec<usize>,
    /// For each token, the places in `order` of those that share its bucket, in its chunk or the one before.
    neighbours: Vec<Range<usize>>,
}

impl Round {
    /// h(x) = argmax [xR, −xR]
    fn new(vectors: &Matrix, rotation: &Matrix, chunk: usize) -> Self {
        let rotated = product(vectors.view(), &Packed::new(rotation.view()), Start::Zero);
        let buckets: Vec<usize> = (0..vectors.rows).map(|token| bucket(rotated.row(token))).collect();
        let mut order: Vec<usize> = (0..vectors.rows).collect();
        order.sort_by_key(|&token| buckets[token]);
        let mut neighbours = vec![0..0; order.len()];
        let mut start = 0;
        for bucket in order.chunk_by(|&a, &b| buckets[a] == buckets[b]) {
            let end = start + bucket.len();
            for (place, &token) in (start..).zip(bucket) {
                let own_chunk = place / chunk * chunk;
                neighbours[token] = start.max(own_chunk.saturating_sub(chunk))..end.min(own_chunk + chunk);
            }
            start = end;
        }
        Self { buckets, order, neighbours }
    }
}

/// The index of the first largest value in [rotated, −rotated].
fn bucket(rotated: &[f32]) -> usize {
    let opposites = rotated.iter().map(|value| -value);
    let mut best = 0;
    let mut largest = rotated[0];
    for (direction, value) in rotated.iter().copied().chain(opposites).enumerate() {
        if value > largest {
            best = direction;
            largest = value;
        }
    }
    best
}

/// The random directions of one head: a matrix of d_k × buckets/2 for each round.
pub fn rotations(spec: &LayerSpec, head: usize) -> Vec<Matrix> {
    let Attention::Lsh { buckets, rounds, .. } = spec.pattern else { return Vec::new() };
    let directions = buckets / 2;
    let mut generator = random::keyed(spec.seed, &format!("rotations {} {head}", spec.index));
    let mut rotations = Vec::new();
    for _ in 0..rounds {
        let values = random::normal(&mut generator, spec.head_width * directions, 1.0);
        rotations.push(Matrix::new(spec.head_width, directions, values));
    }
    rotations
}

impl Hashing {
    /// Each rotation is d_k × buckets/2.
    pub fn new(vectors: &Matrix, rotations: &[Matrix], chunk: usize) -> Self {
        let rounds = rotations.iter().map(|rotation| Round::new(vectors, rotation, chunk)).collect();
        Self { rounds, found: vec![0; vectors.rows.div_ceil(64)].into() }
    }

    /// Each real token's bucket in each round.
    pub fn buckets(&self) -> Vec<Vec<usize>> {
        self.rounds.iter().map(|round| round.buckets.clone()).collect()
    }

    /// Fills the empty `keys` with the neighbours of `query` in any round.
    pub fn list(&self, query: usize, causal: bool, keys: &mut Vec<usize>) {
        // A set of bits puts them in order, and counts a pair that two rounds find once.
        let mut found = self.found.borrow_mut();
        for round in &self.rounds {
            let Some(places) = round.neighbours.get(query) else { break };
            for &key in &round.order[places.clone()] {
                found[key / 64] |= 1 << (key % 64);
            }
        }
        for (index, word) in found.iter_mut().enumerate() {
            while *word != 0 {
                keys.push(64 * index + word.trailing_zeros() as usize);
                *word &= *word - 1;
            }
        }
        if let Ok(own) = keys.binary_search(&query) {
            keys.drain(own..if causal { keys.len() } else { own + 1 });
        }
        // A shared query and key would always prefer itself, so it may do so only for want of others.
        if keys.is_empty() {
            keys.push(query);
        }
    }
}

fn inverse_length(vector: &[f32]) -> f32 {
    let length = dot(vector, vector).sqrt();
    1.0 / length.max(SHORTEST)
}

/// k = q / ‖q‖
pub fn unit_rows(q: &Matrix) -> Matrix {
    let mut k = Matrix::zeros(q.rows, q.cols);
    for row in 0..q.rows {
        add_scaled(k.row_mut(row), inverse_length(q.row(row)), q.row(row));
    }
    k
}

/// dq += (dk − k·(k·dk)) / ‖q‖
pub fn unit_rows_backward(q: &Matrix, k: &Matrix, dk: &Matrix, dq: &mut Matrix) {
    for row in 0..q.rows {
        let inverse = inverse_length(q.row(row));
        add_scaled(dq.row_mut(row), inverse, dk.row(row));
        add_scaled(dq.row_mut(row), -inverse * dot(k.row(row), dk.row(row)), k.row(row));
    }
}
