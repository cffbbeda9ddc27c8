//! Reformer's locality-sensitive hashing (Kitaev et al. 2020).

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
        let bucket = |token| {
            let directions = rotated.row(token).iter().copied().chain(rotated.row(token).iter().map(|value| -value));
            directions
                .enumerate()
                .reduce(|best, next| if next.1 > best.1 { next } else { best })
                .map_or(0, |best| best.0)
        };
        let buckets: Vec<usize> = (0..vectors.rows).map(bucket).collect();
        let mut order: Vec<usize> = (0..vectors.rows).collect();
        order.sort_by_key(|&token| buckets[token]);
        let mut ranks = vec![0; order.len()];
        order.iter().enumerate().for_each(|(rank, &token)| ranks[token] = rank);
        Self { buckets, order, ranks }
    }
}

impl Hashing {
    /// Each rotation is d_k × buckets/2.
    pub fn new(vectors: &Matrix, rotations: &[Matrix], chunk: usize) -> Self {
        Self { rounds: rotations.iter().map(|rotation| Round::new(vectors, rotation)).collect(), chunk }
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
            let near =
                &round.order[chunk.saturating_sub(1) * self.chunk..round.order.len().min((chunk + 1) * self.chunk)];
            let before = |bucket: usize| near.partition_point(|&key| round.buckets[key] < bucket);
            merge(keys, &near[before(round.buckets[query])..before(round.buckets[query] + 1)]);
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
    let (mut old, mut new) = (keys.len(), more.len());
    keys.extend(more);
    while old > 0 && new > 0 {
        let takes_old = keys[old - 1] > more[new - 1];
        keys[old + new - 1] = keys[old - 1].max(more[new - 1]);
        (old, new) = (old - usize::from(takes_old), new - usize::from(!takes_old));
    }
    keys[..new].copy_from_slice(&more[..new]);
}

/// k = q / ‖q‖
pub fn unit_rows(q: &Matrix) -> Matrix {
    let mut k = Matrix::zeros(q.rows, q.cols);
    for row in 0..q.rows {
        add_scaled(k.row_mut(row), 1.0 / dot(q.row(row), q.row(row)).sqrt().max(SHORTEST), q.row(row));
    }
    k
}

/// dq += (dk − k·(k·dk)) / ‖q‖
pub fn unit_rows_backward(q: &Matrix, k: &Matrix, dk: &Matrix, dq: &mut Matrix) {
    for row in 0..q.rows {
        let inverse = 1.0 / dot(q.row(row), q.row(row)).sqrt().max(SHORTEST);
        add_scaled(dq.row_mut(row), inverse, dk.row(row));
        add_scaled(dq.row_mut(row), -inverse * dot(k.row(row), dk.row(row)), k.row(row));
    }
}
