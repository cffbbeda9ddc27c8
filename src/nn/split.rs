//! From [tokens, heads · d_k] to one head's [tokens, d_k], and back.

use super::Pass;
use crate::config::LayerSpec;
use crate::kernel::{Matrix, add_scaled};

/// One head on one item of the batch.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct HeadIndex {
    pub item: usize,
    pub head: usize,
}

/// The columns of a matrix in which some heads stand side by side.
#[derive(Debug, Clone, Copy)]
pub struct Columns {
    pub first: usize,
    pub heads: usize,
    pub head_width: usize,
}

impl Columns {
    /// Those of the queries, or of the heads' outputs.
    pub fn of_queries(spec: &LayerSpec) -> Self {
        Self { first: 0, heads: spec.heads, head_width: spec.head_width }
    }

    /// The columns of so many heads after these.
    pub fn followed_by(self, heads: usize) -> Self {
        Self { first: self.first + self.width(), heads, ..self }
    }

    pub fn width(self) -> usize {
        self.heads * self.head_width
    }

    /// A copy of one head's columns in some rows.
    pub fn cut(self, matrix: &Matrix, rows: std::ops::Range<usize>, head: usize) -> Matrix {
        let first = self.first + head * self.head_width;
        matrix.cut(rows, first..first + self.head_width)
    }
}

/// Cuts a head out: `x.view(tokens, heads, d_k).transpose(0, 1)[head]`.
pub fn split(matrix: &Matrix, columns: Columns, index: HeadIndex, spec: &LayerSpec, pass: &Pass) -> Matrix {
    let rows = pass.sequences.rows(index.item);
    if pass.wiring_of(spec).split_by_reshape {
        // The mistake: x.view(heads, tokens, d_k)[head]
        let all_heads = matrix.cut(rows.clone(), columns.first..columns.first + columns.width());
        let size = rows.len() * columns.head_width;
        let values = &all_heads.data[index.head * size..][..size];
        return Matrix::new(rows.len(), columns.head_width, values.to_vec());
    }
    columns.cut(matrix, rows, index.head)
}

/// Adds a head to its columns, which undoes [`split`].
pub fn join(matrix: &mut Matrix, columns: Columns, index: HeadIndex, head: &Matrix, spec: &LayerSpec, pass: &Pass) {
    let first_row = index.item * pass.sequences.tokens;
    if pass.wiring_of(spec).joined_by_reshape {
        // The mistake: heads.reshape(tokens, heads · d_k)
        let first = first_row * matrix.cols + index.head * head.data.len();
        return add_scaled(&mut matrix.data[first..][..head.data.len()], 1.0, &head.data);
    }
    matrix.add_at(first_row, columns.first + index.head * columns.head_width, head);
}
