//! One head on one sequence: Attention(Q, K, V) = softmax(QKᵀ/√d_k + mask)·V
//!
//! The map need never be held whole. [`Head::weigh`] computes a band of its rows, and the forward pass,
//! the backward pass, the statistics and the heatmap all call it.

use std::borrow::Cow;
use std::cell::OnceCell;
use std::ops::Range;

use super::band::Band;
use super::masks::{Masks, Triangle};
use super::pattern::{Pattern, Window};
use super::relative_bias::Bias;
use super::wrong_softmax::{self, WrongSoftmax};
use super::{Dropout, Row};
use crate::kernel::{Matrix, Packed, Start, Target, View, add_listed, dot_with_listed, multiply, softmax};

/// Queries in a band. At 512 keys their weights take 64 kB, and stay in cache from the scores to the mixing.
const BAND_ROWS: usize = 32;
/// Under a window, each further query adds a column that most of the others do not need.
const WINDOW_BAND_ROWS: usize = 16;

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
    pub masks: Masks,
    /// Set if only some pairs are computed.
    pub pattern: Option<Pattern<'a>>,
    /// Set only by a planted bug.
    pub(super) wrong_softmax: Option<WrongSoftmax>,
    /// Set only by a planted bug, with the name that keys its mask.
    pub(super) dropout: Option<(Dropout, String)>,
    /// Set if the pattern is a plain window, so that a band of queries is a small dense product.
    window: Option<Window>,
    all_k_transposed: OnceCell<Packed<'static>>,
}

impl<'a> Head<'a> {
    pub(super) fn new(q: Matrix, k: Matrix, v: Matrix, scale: f32, masks: Masks, pattern: Option<Pattern<'a>>) -> Self {
        let window = pattern.as_ref().and_then(|pattern| pattern.as_window(masks.triangle == Triangle::Later));
        // The product gives a value outside a query's window the weight 0, and 0 · NaN would let it in.
        let window = window.filter(|_| v.is_finite());
        Self {
            q,
            k,
            v,
            scale,
            bias: None,
            masks,
            pattern,
            wrong_softmax: None,
            dropout: None,
            window,
            all_k_transposed: OnceCell::new(),
        }
    }

    /// softmax(QKᵀ/√d_k + mask) for one band of queries.
    pub(super) fn weigh(&self, queries: Range<usize>, band: &mut Band) {
        self.score(queries.clone(), band);
        for query in queries {
            let (keys, row) = band.row_mut(query);
            self.masks.apply(query, keys, row);
            match &self.wrong_softmax {
                None => softmax(row, self.scale),
                Some(wrong) => wrong.apply(query, keys, row, self.scale),
            }
            self.masks.apply_after_softmax(query, keys, row);
            if let Some((dropout, name)) = &self.dropout {
                dropout.apply(&format!("{name} {query}"), row);
            }
        }
    }

    /// The scores of one band of queries, before they are scaled.
    fn score(&self, queries: Range<usize>, band: &mut Band) {
        self.multiply_queries_and_keys(queries.clone(), band);
        let Some(bias) = &self.bias else { return };
        for query in queries {
            let (keys, row) = band.row_mut(query);
            // The scale comes later, and is not meant for the bias.
            bias.add_to(query, keys, row, 1.0 / self.scale);
        }
    }

    /// QKᵀ for one band of queries.
    fn multiply_queries_and_keys(&self, queries: Range<usize>, band: &mut Band) {
        band.queries = queries.clone();
        band.window = self.window;
        let keys = self.reach(&queries);
        if let Some(pattern) = &self.pattern {
            let listed = band.keys.get_or_insert_default();
            if self.goes_pair_by_pair() {
                let query = queries.start;
                pattern.list(query, self.k.rows, self.is_causal(), listed);
                return dot_with_listed(self.q.row(query), &self.k, listed, &mut band.cells);
            }
            listed.clear();
            listed.extend(keys.clone());
        }
        let k_transposed = self.packed(self.k.rows_view(&keys).transpose(), &self.all_k_transposed);
        band.cells.resize(queries.len() * keys.len(), 0.0);
        let scores = Target::rows(&mut band.cells, queries.len(), keys.len());
        multiply(self.q.rows_view(&queries), &k_transposed, Start::Zero, scores);
    }

    /// The values mixed by the weights: [queries, d_k]. The weights are added to the end of `map`, if there is one.
    pub fn forward(&self, mut map: Option<&mut Vec<f32>>) -> Matrix {
        let mut output = Matrix::zeros(self.q.rows, self.v.cols);
        let all_v = OnceCell::new();
        let mut band = Band::default();
        for queries in self.bands(0..self.q.rows) {
            self.weigh(queries.clone(), &mut band);
            if let Some(map) = &mut map {
                map.extend_from_slice(&band.cells);
            }
            if self.goes_pair_by_pair() {
                add_weighted_rows(output.row_mut(queries.start), band.row(queries.start), &self.v);
            } else {
                let v = self.packed(self.v.rows_view(&self.reach(&queries)), &all_v);
                multiply(band.rectangle(), &v, Start::Zero, output.rows_target(&queries));
            }
        }
        output
    }

    /// Calls `visit` with the weights of each of `queries`, in order.
    pub fn for_each_row(&self, queries: Range<usize>, visit: &mut dyn FnMut(Row)) {
        let mut band = Band::default();
        for queries in self.bands(queries) {
            self.weigh(queries.clone(), &mut band);
            for query in queries {
                visit(band.row(query));
            }
        }
    }

    /// What the softmax is given for one query: q·k/√d_k and any bias for each key, and −∞ where it is masked or not computed.
    pub fn scores(&self, query: usize) -> Vec<f32> {
        let mut band = Band::default();
        self.score(query..query + 1, &mut band);
        let (keys, row) = band.row_mut(query);
        self.masks.apply(query, keys, row);
        for score in row {
            *score *= self.scale;
        }
        let mut scores = vec![f32::NEG_INFINITY; self.k.rows];
        band.row(query).spread(&mut scores);
        scores
    }

    /// ln Σ e^score down each column.
    pub(super) fn column_totals(&self) -> Vec<f64> {
        let mut totals = vec![f64::NEG_INFINITY; self.k.rows];
        let mut band = Band::default();
        for query in 0..self.q.rows {
            self.score(query..query + 1, &mut band);
            let (keys, row) = band.row_mut(query);
            self.masks.apply(query, keys, row);
            wrong_softmax::add_to_columns(&mut totals, keys, row, self.scale);
        }
        totals
    }

    /// What is added to one query's scaled score for each key, if anything is.
    pub fn bias_of(&self, query: usize) -> Option<&[f32]> {
        Some(&self.bias.as_ref()?.row(query)[..self.k.rows])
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

    /// Whether the keys of neighbouring queries are too scattered for the matrix product.
    pub(super) fn goes_pair_by_pair(&self) -> bool {
        self.pattern.is_some() && self.window.is_none()
    }

    pub(super) fn bands(&self, queries: Range<usize>) -> impl Iterator<Item = Range<usize>> + use<> {
        let rows = match (&self.pattern, self.window) {
            (None, _) => BAND_ROWS,
            (Some(_), Some(_)) => WINDOW_BAND_ROWS,
            (Some(_), None) => 1,
        };
        let end = queries.end;
        queries.step_by(rows).map(move |first| first..end.min(first + rows))
    }

    /// The keys that a band of queries meets in the matrix product.
    pub(super) fn reach(&self, queries: &Range<usize>) -> Range<usize> {
        match self.window {
            Some(window) => window.reach(queries.clone(), self.k.rows),
            None => 0..self.k.rows,
        }
    }

    /// A band's share of K or V. Without a window every band has all of it, which is packed once and kept in `all`.
    pub(super) fn packed<'p>(&self, share: View, all: &'p OnceCell<Packed<'static>>) -> Cow<'p, Packed<'static>> {
        match self.window {
            Some(_) => Cow::Owned(Packed::new(share)),
            None => Cow::Borrowed(all.get_or_init(|| Packed::new(share))),
        }
    }
}

/// Adds to `sum` the rows of `matrix` that are the keys of `row`, each times its weight.
pub(super) fn add_weighted_rows(sum: &mut [f32], row: Row, matrix: &Matrix) {
    add_listed(sum, row.weights, matrix, row.keys.expect("only a pattern goes pair by pair"));
}
