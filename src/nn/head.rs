//! One head on one sequence: Attention(Q, K, V) = softmax(QKᵀ/√d_k + mask)·V
//!
//! The map need never be held whole. [`Head::weigh`] computes a block of its rows, and the forward pass,
//! the backward pass, the statistics and the heatmap all call it.

use std::cell::OnceCell;
use std::ops::Range;

use super::pattern::Pattern;
use super::{PaddingMask, Wiring};
use crate::kernel::{Matrix, Packed, Start, Target, View, add_scaled, dot, multiply, softmax};

/// Queries in a block. At 512 keys their weights take 64 kB, and stay in cache from the scores to the mixing.
const BLOCK_ROWS: usize = 32;

pub struct Head<'a> {
    /// [queries, d_k]
    pub q: Matrix,
    /// [keys, d_k]
    pub k: Matrix,
    /// [keys, d_k]
    pub v: Matrix,
    /// Set if only some pairs are computed.
    pub pattern: Option<Pattern<'a>>,
    pub wiring: &'a Wiring,
    pub real_queries: usize,
    pub real_keys: usize,
    /// (layer, item, head), which keys the dropout.
    pub place: (usize, usize, usize),
    pub(super) k_transposed: OnceCell<Packed<'static>>,
}

/// One query's weights.
#[derive(Debug, Clone, Copy)]
pub struct Row<'a> {
    pub query: usize,
    pub weights: &'a [f32],
    /// The key of each weight, in ascending order. `None` means every key.
    pub keys: Option<&'a [usize]>,
}

impl Row<'_> {
    /// (key, weight) pairs.
    pub fn cells(&self) -> impl Iterator<Item = (usize, f32)> {
        self.weights.iter().enumerate().map(|(index, &weight)| (self.keys.map_or(index, |keys| keys[index]), weight))
    }

    /// The weights of a range of keys.
    pub fn within(&self, range: Range<usize>) -> &[f32] {
        let index = |key: usize| match self.keys {
            Some(keys) => keys.partition_point(|&other| other < key),
            None => key.min(self.weights.len()),
        };
        &self.weights[index(range.start)..index(range.end)]
    }

    /// Writes the weights at their keys in `dense`, and leaves its other cells alone.
    pub fn spread(&self, dense: &mut [f32]) {
        match self.keys {
            Some(_) => self.cells().for_each(|(key, weight)| dense[key] = weight),
            None => dense.copy_from_slice(self.weights),
        }
    }
}

/// Room for the weights of some queries. A pattern's block is a single query, with its own list of keys.
#[derive(Default)]
struct Block {
    weights: Vec<f32>,
    keys: Vec<usize>,
}

impl Head<'_> {
    fn blocks(&self, queries: Range<usize>) -> impl Iterator<Item = Range<usize>> + use<> {
        let rows = if self.pattern.is_some() { 1 } else { BLOCK_ROWS };
        queries.clone().step_by(rows).map(move |first| first..queries.end.min(first + rows))
    }

    /// Computes softmax(QKᵀ/√d_k + mask) for one block of queries.
    fn weigh(&self, queries: Range<usize>, block: &mut Block) {
        if let Some(pattern) = &self.pattern {
            let query = queries.start;
            pattern.list(query, self.k.rows, self.wiring.causal, &mut block.keys);
            block.weights.clear();
            block.weights.extend(block.keys.iter().map(|&key| dot(self.q.row(query), self.k.row(key))));
            let real = block.keys.partition_point(|&key| key < self.real_keys);
            return self.normalize(query, &mut block.weights, real);
        }
        let k_transposed = self.k_transposed.get_or_init(|| Packed::new(self.k.view().transpose()));
        block.weights.resize(queries.len() * self.k.rows, 0.0);
        let scores = Target::rows(&mut block.weights, queries.len(), self.k.rows);
        multiply(band(&self.q, &queries), k_transposed, Start::Zero, scores);
        for (query, row) in queries.zip(block.weights.chunks_exact_mut(self.k.rows)) {
            if self.wiring.causal {
                row[query + 1..].fill(f32::NEG_INFINITY);
            }
            self.normalize(query, row, self.real_keys);
        }
    }

    /// Turns one row of scores into weights. Its first `real` scores are for real keys, and the rest for padding.
    fn normalize(&self, query: usize, row: &mut [f32], real: usize) {
        match self.wiring.padding {
            // What softmax makes of a row of −∞ when nothing guards it: e^(−∞ − −∞).
            PaddingMask::Unguarded if query >= self.real_queries => return row.fill(f32::NAN),
            PaddingMask::Applied | PaddingMask::Unguarded => row[real..].fill(f32::NEG_INFINITY),
            PaddingMask::Inverted => row[..real].fill(f32::NEG_INFINITY),
            PaddingMask::Forgotten => {}
        }
        softmax(row, self.wiring.scale);
        if let Some(dropout) = self.wiring.weight_dropout {
            let (layer, item, head) = self.place;
            dropout.apply(&format!("weights {layer} {item} {head} {query}"), row);
        }
    }

    /// Whether the masks set this pair's score to −∞.
    pub fn hides(&self, query: usize, key: usize) -> bool {
        let as_padding = match self.wiring.padding {
            PaddingMask::Applied => key >= self.real_keys,
            PaddingMask::Unguarded => key >= self.real_keys || query >= self.real_queries,
            PaddingMask::Inverted => key < self.real_keys,
            PaddingMask::Forgotten => false,
        };
        as_padding || (self.wiring.causal && key > query)
    }

    /// Full attention of the same size, to time a variant against.
    pub fn dense_twin(&self) -> Self {
        let (q, k, v) = (self.q.clone(), self.q.clone(), self.q.clone());
        Self { q, k, v, pattern: None, real_keys: self.real_queries, k_transposed: OnceCell::new(), ..*self }
    }

    /// Under LSH, each real token's bucket in each round.
    pub fn buckets(&self) -> Vec<Vec<usize>> {
        if let Some(Pattern::Hashed(hashing)) = &self.pattern { hashing.buckets() } else { Vec::new() }
    }

    /// Calls `visit` with the weights of each of `queries`, in order.
    pub fn for_each_row(&self, queries: Range<usize>, visit: &mut dyn FnMut(Row)) {
        let mut block = Block::default();
        for queries in self.blocks(queries) {
            self.weigh(queries.clone(), &mut block);
            let (width, keys) = (block.weights.len() / queries.len(), self.pattern.as_ref().map(|_| &block.keys[..]));
            for (index, query) in queries.enumerate() {
                visit(Row { query, weights: &block.weights[index * width..][..width], keys });
            }
        }
    }

    /// The values mixed by the weights: [queries, d_k]. The weights are added to the end of `map`, if there is one.
    pub fn forward(&self, mut map: Option<&mut Vec<f32>>) -> Matrix {
        let mut out = Matrix::zeros(self.q.rows, self.v.cols);
        let v = self.pattern.is_none().then(|| Packed::new(self.v.view()));
        let mut block = Block::default();
        for queries in self.blocks(0..self.q.rows) {
            self.weigh(queries.clone(), &mut block);
            map.iter_mut().for_each(|map| map.extend_from_slice(&block.weights));
            match &v {
                Some(v) => {
                    let weights = View::new(&block.weights, queries.len(), self.k.rows);
                    multiply(weights, v, Start::Zero, band_mut(&mut out, &queries));
                }
                None => gather(out.row_mut(queries.start), &block.weights, &block.keys, &self.v),
            }
        }
        out
    }

    /// Returns [dQ, dK, dV]. With P the weights and S the scores:
    /// dV = Pᵀ·dO, dP = dO·Vᵀ, dS = P ⊙ (dP − Σ P ⊙ dP)/√d_k, dQ = dS·K, dK = dSᵀ·Q.
    pub fn backward(&self, d_out: &Matrix) -> [Matrix; 3] {
        let [mut dq, mut dk, mut dv] = [&self.q, &self.k, &self.v].map(|like| Matrix::zeros(like.rows, like.cols));
        let packed =
            self.pattern.is_none().then(|| (Packed::new(self.k.view()), Packed::new(self.v.view().transpose())));
        let (keys, mut block, mut ds) = (self.k.rows, Block::default(), Vec::new());
        for queries in self.blocks(0..self.q.rows) {
            self.weigh(queries.clone(), &mut block);
            let (p, rows) = (&block.weights, queries.len());
            ds.resize(p.len(), 0.0);
            if let Some((k, v_transposed)) = &packed {
                multiply(band(d_out, &queries), v_transposed, Start::Zero, Target::rows(&mut ds, rows, keys));
                ds.chunks_exact_mut(keys).zip(p.chunks_exact(keys)).for_each(|(d, p)| self.softmax_backward(p, d));
                let (p, ds) = (View::new(p, rows, keys), View::new(&ds, rows, keys));
                multiply(ds, k, Start::Zero, band_mut(&mut dq, &queries));
                for (left, right, sum) in [(ds, &self.q, &mut dk), (p, d_out, &mut dv)] {
                    let right = Packed::new(band(right, &queries));
                    multiply(left.transpose(), &right, Start::Existing, band_mut(sum, &(0..keys)));
                }
            } else {
                let (q, d_out) = (self.q.row(queries.start), d_out.row(queries.start));
                ds.iter_mut().zip(&block.keys).for_each(|(d, &key)| *d = dot(d_out, self.v.row(key)));
                self.softmax_backward(p, &mut ds);
                gather(dq.row_mut(queries.start), &ds, &block.keys, &self.k);
                for ((&key, &p), &ds) in block.keys.iter().zip(p).zip(&ds) {
                    add_scaled(dk.row_mut(key), ds, q);
                    add_scaled(dv.row_mut(key), p, d_out);
                }
            }
        }
        [dq, dk, dv]
    }

    /// Turns one row of dP into dS.
    fn softmax_backward(&self, p: &[f32], d: &mut [f32]) {
        let mean = dot(p, d);
        d.iter_mut().zip(p).for_each(|(d, p)| *d = p * (*d - mean) * self.wiring.scale);
    }
}

fn band<'a>(matrix: &'a Matrix, rows: &Range<usize>) -> View<'a> {
    View::new(matrix.band(rows.clone()), rows.len(), matrix.cols)
}

fn band_mut<'a>(matrix: &'a mut Matrix, rows: &Range<usize>) -> Target<'a> {
    Target::rows(&mut matrix.data[rows.start * matrix.cols..], rows.len(), matrix.cols)
}

/// Adds to `sum` the rows `keys` of `matrix`, each times its weight.
fn gather(sum: &mut [f32], weights: &[f32], keys: &[usize], matrix: &Matrix) {
    weights.iter().zip(keys).for_each(|(&weight, &key)| add_scaled(sum, weight, matrix.row(key)));
}
