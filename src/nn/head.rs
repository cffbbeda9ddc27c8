//! One head on one sequence: Attention(Q, K, V) = softmax(QKᵀ/√d_k + mask)·V
//!
//! The map need never be held whole. [`Head::weigh`] computes a band of its rows, and the forward pass,
//! the backward pass, the statistics and the heatmap all call it.

use std::cell::OnceCell;
use std::ops::Range;

use super::masks::{Masks, Triangle};
use super::pattern::Pattern;
use super::relative_bias::Bias;
use super::wrong_softmax::{self, WrongSoftmax};
use super::{Dropout, Row};
use crate::kernel::{Matrix, Packed, Start, Target, View, add_scaled, dot, multiply, softmax};

/// Queries in a band. At 512 keys their weights take 64 kB, and stay in cache from the scores to the mixing.
const BAND_ROWS: usize = 32;

pub struct Head<'a> {
    /// [queries, d_k]
    pub q: Matrix,
    /// [keys, d_k]
    pub k: Matrix,
    /// [keys, d_k]
    pub v: Matrix,
    /// What q·k is multiplied by.
    pub scale: f32,
    /// What is added to the scaled scores.
    pub(super) bias: Option<Bias>,
    /// Whether `q` and `k` have been turned by their positions.
    pub is_rotated: bool,
    pub masks: Masks,
    /// Set if only some pairs are computed.
    pub pattern: Option<Pattern<'a>>,
    /// Set only by a planted bug.
    pub(super) wrong_softmax: Option<WrongSoftmax>,
    /// Set only by a planted bug, with the name that keys its mask.
    pub(super) dropout: Option<(Dropout, String)>,
    k_transposed: OnceCell<Packed<'static>>,
}

pub struct HeadGradients {
    pub q: Matrix,
    pub k: Matrix,
    pub v: Matrix,
}

/// Room for some rows of the map. Under a pattern it is a single row, with its own list of keys.
#[derive(Default)]
struct Band {
    cells: Vec<f32>,
    keys: Vec<usize>,
}

impl<'a> Head<'a> {
    pub(super) fn new(q: Matrix, k: Matrix, v: Matrix, scale: f32, masks: Masks, pattern: Option<Pattern<'a>>) -> Self {
        Self {
            q,
            k,
            v,
            scale,
            bias: None,
            is_rotated: false,
            masks,
            pattern,
            wrong_softmax: None,
            dropout: None,
            k_transposed: OnceCell::new(),
        }
    }

    /// softmax(QKᵀ/√d_k + mask) for one band of queries.
    fn weigh(&self, queries: Range<usize>, band: &mut Band) {
        self.score(queries.clone(), band);
        let width = band.cells.len() / queries.len();
        let keys = self.listed(&band.keys);
        for (index, query) in queries.enumerate() {
            let row = &mut band.cells[index * width..][..width];
            self.masks.apply(query, keys, row);
            match &self.wrong_softmax {
                None => softmax(row, self.scale),
                Some(wrong) => wrong.apply(query, keys, row, self.scale),
            }
            if let Some((dropout, name)) = &self.dropout {
                dropout.apply(&format!("{name} {query}"), row);
            }
        }
    }

    /// The scores of one band of queries, before they are scaled.
    fn score(&self, queries: Range<usize>, band: &mut Band) {
        self.multiply_queries_and_keys(queries.clone(), band);
        let Some(bias) = &self.bias else { return };
        let width = band.cells.len() / queries.len();
        let keys = self.listed(&band.keys);
        for (index, query) in queries.enumerate() {
            // The scale comes later, and is not meant for the bias.
            bias.add_to(query, keys, &mut band.cells[index * width..][..width], 1.0 / self.scale);
        }
    }

    /// QKᵀ for one band of queries.
    fn multiply_queries_and_keys(&self, queries: Range<usize>, band: &mut Band) {
        if let Some(pattern) = &self.pattern {
            let query = queries.start;
            pattern.list(query, self.k.rows, self.is_causal(), &mut band.keys);
            band.cells.clear();
            band.cells.extend(band.keys.iter().map(|&key| dot(self.q.row(query), self.k.row(key))));
            return;
        }
        let k_transposed = self.k_transposed.get_or_init(|| Packed::new(self.k.view().transpose()));
        band.cells.resize(queries.len() * self.k.rows, 0.0);
        let scores = Target::rows(&mut band.cells, queries.len(), self.k.rows);
        multiply(rows_of(&self.q, &queries), k_transposed, Start::Zero, scores);
    }

    /// The values mixed by the weights: [queries, d_k]. The weights are added to the end of `map`, if there is one.
    pub fn forward(&self, mut map: Option<&mut Vec<f32>>) -> Matrix {
        let mut output = Matrix::zeros(self.q.rows, self.v.cols);
        let packed_v = self.pattern.is_none().then(|| Packed::new(self.v.view()));
        let mut band = Band::default();
        for queries in self.bands(0..self.q.rows) {
            self.weigh(queries.clone(), &mut band);
            if let Some(map) = &mut map {
                map.extend_from_slice(&band.cells);
            }
            match &packed_v {
                Some(v) => {
                    let weights = View::new(&band.cells, queries.len(), self.k.rows);
                    multiply(weights, v, Start::Zero, rows_of_mut(&mut output, &queries));
                }
                None => add_weighted_rows(output.row_mut(queries.start), &band.cells, &band.keys, &self.v),
            }
        }
        output
    }

    /// With P the weights and S the scores:
    /// dV = Pᵀ·dO, dP = dO·Vᵀ, dS = P ⊙ (dP − Σ P ⊙ dP)/√d_k, dQ = dS·K, dK = dSᵀ·Q.
    pub fn backward(&self, d_output: &Matrix) -> HeadGradients {
        let zeros_like = |matrix: &Matrix| Matrix::zeros(matrix.rows, matrix.cols);
        let mut gradients = HeadGradients { q: zeros_like(&self.q), k: zeros_like(&self.k), v: zeros_like(&self.v) };
        if self.pattern.is_some() {
            self.sparse_backward(d_output, &mut gradients);
        } else {
            self.dense_backward(d_output, &mut gradients);
        }
        gradients
    }

    fn dense_backward(&self, d_output: &Matrix, gradients: &mut HeadGradients) {
        let keys = self.k.rows;
        let k = Packed::new(self.k.view());
        let v_transposed = Packed::new(self.v.view().transpose());
        let mut band = Band::default();
        let mut d_cells = Vec::new();
        for queries in self.bands(0..self.q.rows) {
            self.weigh(queries.clone(), &mut band);
            let rows = queries.len();
            let d_mixed = rows_of(d_output, &queries);

            d_cells.resize(band.cells.len(), 0.0);
            multiply(d_mixed, &v_transposed, Start::Zero, Target::rows(&mut d_cells, rows, keys));
            for (d_row, weights) in d_cells.chunks_exact_mut(keys).zip(band.cells.chunks_exact(keys)) {
                self.softmax_backward(weights, d_row);
            }

            let weights = View::new(&band.cells, rows, keys);
            let d_scores = View::new(&d_cells, rows, keys);
            let q = Packed::new(rows_of(&self.q, &queries));
            multiply(d_scores, &k, Start::Zero, rows_of_mut(&mut gradients.q, &queries));
            multiply(d_scores.transpose(), &q, Start::Existing, rows_of_mut(&mut gradients.k, &(0..keys)));
            let d_v = rows_of_mut(&mut gradients.v, &(0..keys));
            multiply(weights.transpose(), &Packed::new(d_mixed), Start::Existing, d_v);
        }
    }

    fn sparse_backward(&self, d_output: &Matrix, gradients: &mut HeadGradients) {
        let mut band = Band::default();
        let mut d_cells = Vec::new();
        for query in 0..self.q.rows {
            self.weigh(query..query + 1, &mut band);
            let d_mixed = d_output.row(query);

            d_cells.clear();
            d_cells.extend(band.keys.iter().map(|&key| dot(d_mixed, self.v.row(key))));
            self.softmax_backward(&band.cells, &mut d_cells);

            add_weighted_rows(gradients.q.row_mut(query), &d_cells, &band.keys, &self.k);
            for (cell, &key) in band.keys.iter().enumerate() {
                add_scaled(gradients.k.row_mut(key), d_cells[cell], self.q.row(query));
                add_scaled(gradients.v.row_mut(key), band.cells[cell], d_mixed);
            }
        }
    }

    /// Turns one row of dP into dS.
    fn softmax_backward(&self, weights: &[f32], d_row: &mut [f32]) {
        let mean = dot(weights, d_row);
        for (d, weight) in d_row.iter_mut().zip(weights) {
            *d = weight * (*d - mean) * self.scale;
        }
    }

    /// Calls `visit` with the weights of each of `queries`, in order.
    pub fn for_each_row(&self, queries: Range<usize>, visit: &mut dyn FnMut(Row)) {
        let mut band = Band::default();
        for queries in self.bands(queries) {
            self.weigh(queries.clone(), &mut band);
            let width = band.cells.len() / queries.len();
            for (index, query) in queries.enumerate() {
                visit(Row { query, weights: &band.cells[index * width..][..width], keys: self.listed(&band.keys) });
            }
        }
    }

    /// What the softmax is given for one query: q·k/√d_k and any bias for each key, and −∞ where it is masked or not computed.
    pub fn scores(&self, query: usize) -> Vec<f32> {
        let mut band = Band::default();
        self.score(query..query + 1, &mut band);
        let keys = self.listed(&band.keys);
        self.masks.apply(query, keys, &mut band.cells);
        for score in &mut band.cells {
            *score *= self.scale;
        }
        let mut scores = vec![f32::NEG_INFINITY; self.k.rows];
        Row { query, weights: &band.cells, keys }.spread(&mut scores);
        scores
    }

    /// ln Σ e^score down each column.
    pub(super) fn column_totals(&self) -> Vec<f64> {
        let mut totals = vec![f64::NEG_INFINITY; self.k.rows];
        let mut band = Band::default();
        for query in 0..self.q.rows {
            self.score(query..query + 1, &mut band);
            let keys = self.listed(&band.keys);
            self.masks.apply(query, keys, &mut band.cells);
            wrong_softmax::add_to_columns(&mut totals, keys, &band.cells, self.scale);
        }
        totals
    }

    /// What is added to one query's scaled score for each key, if anything is.
    pub fn bias_of(&self, query: usize) -> Option<&[f32]> {
        Some(&self.bias.as_ref()?.row(query)[..self.k.rows])
    }

    /// Whether the scores depend on where the query and the key stand, by a rotation or by a bias.
    pub fn uses_positions(&self) -> bool {
        self.is_rotated || self.bias.is_some()
    }

    pub fn is_causal(&self) -> bool {
        self.masks.triangle == Triangle::Later
    }

    /// Full attention on as many tokens, to time a variant against.
    pub fn dense_twin(&self) -> Self {
        let masks = Masks { real_keys: self.masks.real_queries, ..self.masks };
        Self::new(self.q.clone(), self.q.clone(), self.q.clone(), self.scale, masks, None)
    }

    /// Under LSH, each real token's bucket in each round.
    pub fn buckets(&self) -> Vec<Vec<usize>> {
        match &self.pattern {
            Some(Pattern::Hashed(hashing)) => hashing.buckets(),
            _ => Vec::new(),
        }
    }

    fn bands(&self, queries: Range<usize>) -> impl Iterator<Item = Range<usize>> + use<> {
        let rows = if self.pattern.is_some() { 1 } else { BAND_ROWS };
        let end = queries.end;
        queries.step_by(rows).map(move |first| first..end.min(first + rows))
    }

    /// A band's list of keys, which means something only under a pattern.
    fn listed<'k>(&self, keys: &'k [usize]) -> Option<&'k [usize]> {
        self.pattern.is_some().then_some(keys)
    }
}

fn rows_of<'a>(matrix: &'a Matrix, rows: &Range<usize>) -> View<'a> {
    View::new(matrix.band(rows.clone()), rows.len(), matrix.cols)
}

fn rows_of_mut<'a>(matrix: &'a mut Matrix, rows: &Range<usize>) -> Target<'a> {
    Target::rows(&mut matrix.data[rows.start * matrix.cols..], rows.len(), matrix.cols)
}

/// Adds to `sum` the rows `keys` of `matrix`, each times its weight.
fn add_weighted_rows(sum: &mut [f32], weights: &[f32], keys: &[usize], matrix: &Matrix) {
    for (&weight, &key) in weights.iter().zip(keys) {
        add_scaled(sum, weight, matrix.row(key));
    }
}
