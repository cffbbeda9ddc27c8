//! The backward pass of one head. With P the weights and S the scores:
//!
//! dV = Pᵀ·dO, dP = dO·Vᵀ, dS = P ⊙ (dP − Σ P ⊙ dP)/√d_k, dQ = dS·K, dK = dSᵀ·Q.

use std::cell::OnceCell;

use super::band::Band;
use super::head::add_weighted_rows;
use super::{Head, Row};
use crate::kernel::{Matrix, Packed, Start, Target, View, add_scaled, dot, multiply};

pub struct HeadGradients {
    pub q: Matrix,
    pub k: Matrix,
    pub v: Matrix,
}

impl Head<'_> {
    pub fn backward(&self, d_output: &Matrix) -> HeadGradients {
        let zeros_like = |matrix: &Matrix| Matrix::zeros(matrix.rows, matrix.cols);
        let mut gradients = HeadGradients { q: zeros_like(&self.q), k: zeros_like(&self.k), v: zeros_like(&self.v) };
        if self.goes_pair_by_pair() {
            self.backward_by_pairs(d_output, &mut gradients);
        } else {
            self.backward_by_bands(d_output, &mut gradients);
        }
        gradients
    }

    fn backward_by_bands(&self, d_output: &Matrix, gradients: &mut HeadGradients) {
        let all_k = OnceCell::new();
        let all_v_transposed = OnceCell::new();
        let mut band = Band::default();
        let mut d_cells = Vec::new();
        for queries in self.bands(0..self.q.rows) {
            self.weigh(queries.clone(), &mut band);
            let keys = self.reach(&queries);
            let weights = band.rectangle();
            let d_mixed = d_output.rows_view(&queries);

            let v_transposed = self.packed(self.v.rows_view(&keys).transpose(), &all_v_transposed);
            d_cells.resize(queries.len() * keys.len(), 0.0);
            multiply(d_mixed, &v_transposed, Start::Zero, Target::rows(&mut d_cells, queries.len(), keys.len()));
            multiply(weights.transpose(), &Packed::new(d_mixed), Start::Existing, gradients.v.rows_target(&keys));
            for (d_row, weights) in d_cells.chunks_exact_mut(keys.len()).zip(band.cells.chunks_exact(keys.len())) {
                self.softmax_backward(weights, d_row);
            }

            let d_scores = View::new(&d_cells, queries.len(), keys.len());
            let k = self.packed(self.k.rows_view(&keys), &all_k);
            let q = Packed::new(self.q.rows_view(&queries));
            multiply(d_scores, &k, Start::Zero, gradients.q.rows_target(&queries));
            multiply(d_scores.transpose(), &q, Start::Existing, gradients.k.rows_target(&keys));
        }
    }

    fn backward_by_pairs(&self, d_output: &Matrix, gradients: &mut HeadGradients) {
        let mut band = Band::default();
        let mut d_cells = Vec::new();
        for query in 0..self.q.rows {
            self.weigh(query..query + 1, &mut band);
            let row = band.row(query);
            let d_mixed = d_output.row(query);

            d_cells.clear();
            d_cells.extend(row.cells().map(|(key, _)| dot(d_mixed, self.v.row(key))));
            self.softmax_backward(row.weights, &mut d_cells);

            add_weighted_rows(gradients.q.row_mut(query), Row { weights: &d_cells, ..row }, &self.k);
            for ((key, weight), &d_score) in row.cells().zip(&d_cells) {
                add_scaled(gradients.k.row_mut(key), d_score, self.q.row(query));
                add_scaled(gradients.v.row_mut(key), weight, d_mixed);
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
}
