//! From [tokens, d_model] to one head's [tokens, d_k], and back.

use super::Pass;
use crate::config::LayerSpec;
use crate::kernel::{Matrix, add_scaled};

/// One head on one item of the batch.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct HeadIndex {
    pub item: usize,
    pub head: usize,
}

/// Cuts a head out of the `group`-th d_model columns: `x.view(tokens, heads, d_k).transpose(0, 1)[head]`.
pub fn split(matrix: &Matrix, group: usize, index: HeadIndex, spec: &LayerSpec, pass: &Pass) -> Matrix {
    let rows = pass.sequences.rows(index.item);
    let group_start = group * spec.d_model;
    if pass.wiring_of(spec).split_by_reshape {
        // The mistake: x.view(heads, tokens, d_k)[head]
        let all_heads = matrix.cut(rows.clone(), group_start..group_start + spec.d_model);
        let size = rows.len() * spec.head_width;
        let values = &all_heads.data[index.head * size..][..size];
        return Matrix::new(rows.len(), spec.head_width, values.to_vec());
    }
    let first = group_start + index.head * spec.head_width;
    matrix.cut(rows, first..first + spec.head_width)
}

/// Adds a head to its columns among the `group`-th d_model, which undoes [`split`].
pub fn join(matrix: &mut Matrix, group: usize, index: HeadIndex, head: &Matrix, spec: &LayerSpec, pass: &Pass) {
    let first_row = index.item * pass.sequences.tokens;
    if pass.wiring_of(spec).joined_by_reshape {
        // The mistake: heads.reshape(tokens, d_model)
        let first = first_row * spec.d_model + index.head * head.data.len();
        return add_scaled(&mut matrix.data[first..][..head.data.len()], 1.0, &head.data);
    }
    let first_column = group * spec.d_model + index.head * spec.head_width;
    matrix.add_at(first_row, first_column, head);
}
