//! Reformer's locality-sensitive hashing (Kitaev et al. 2020).

use super::random;
use crate::config::{Attention, LayerSpec};
use crate::kernel::{Matrix, Packed, Start, add_scaled, dot, product};

/// Keeps the division finite for a zero vector, as `torch.nn.functional.normalize` does.
const SHORTEST: f32 = 1e-12;

/// The real tokens of one head, sorted into buckets in each of several rounds.
#[derive(Debug)]
pub struct Hashing {
    rounds: Vec<Round>,
    chunk: usize,
}

#[derive(Debug)]
struct Round {
    buckets: Vec<usize>,
    /// Tokens by bucket, and then by position.
    order: Vec<usize>,
    /// Each token's place in `order`.
    ranks: Vec<usize>,
}

impl Round {
    /// h(x) = argmax [xR, −xR]
    fn new(vectors: &Matrix, rotation: &Matrix) -> Self {
        let rotated = product(vectors.view(), &Packed::new(rotation.view()), Start::Zero);
        let buckets: Vec<usize> = (0..vectors.rows).map(|token| bucket(rotated.row(token))).collect();
        let mut order: Vec<usize> = (0..vectors.rows).collect();
        order.sort_by_key(|&token| buckets[token]);
        let mut ranks = vec![0; order.len()];
        for (rank, &token) in order.iter().enumerate() {
            ranks[token] = rank;
        }
        Self { buckets, order, ranks }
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
        let rounds = rotations.iter().map(|rotation| Round::new(vectors, rotation)).collect();
        Self { rounds, chunk }
    }

    /// Each real token's bucket in each round.
    pub fn buckets(&self) -> Vec<Vec<usize>> {
        self.rounds.iter().map(|round| round.buckets.clone()).collect()
    }

    /// Fills the empty `keys` with the tokens that share a bucket with `query`, in its chunk or the one before.
    pub fn list(&self, query: usize, causal: bool, keys: &mut Vec<usize>) {
        for round in &self.rounds {
            let Some(&rank) = round.ranks.get(query) else { break };
            let chunk = rank / self.chunk;
            let first_rank = chunk.saturating_sub(1) * self.chunk;
            let end_rank = round.order.len().min((chunk + 1) * self.chunk);
            let near = &round.order[first_rank..end_rank];

            let bucket = round.buckets[query];
            let start = near.partition_point(|&key| round.buckets[key] < bucket);
            let end = near.partition_point(|&key| round.buckets[key] <= bucket);
            merge(keys, &near[start..end]);
        }
        // A pair found in two rounds counts once.
        keys.dedup();
        keys.retain(|&key| key < query || (key > query && !causal));
        // A shared query and key would always prefer itself, so it may do so only for want of others.
        if keys.is_empty() {
            keys.push(query);
        }
    }
}

/// Merges one ascending list into another, from the back. Sorting both together takes a third of a run's time.
fn merge(keys: &mut Vec<usize>, more: &[usize]) {
    let mut old = keys.len();
    let mut new = more.len();
    keys.extend(more);
    while old > 0 && new > 0 {
        let takes_old = keys[old - 1] > more[new - 1];
        keys[old + new - 1] = keys[old - 1].max(more[new - 1]);
        old -= usize::from(takes_old);
        new -= usize::from(!takes_old);
    }
    keys[..new].copy_from_slice(&more[..new]);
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
