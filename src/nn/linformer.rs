//! Linformer's projection of keys or values along the sequence: slots = Eᵀ·x (Wang et al. 2020).

use super::{Gradients, Id, Layout, Role, Weights};
use crate::kernel::{Matrix, Packed, Start, View, add_scaled, product};

/// E is [maxTokens, slots], and is shared by the heads.
#[derive(Debug)]
pub struct SequenceProjection {
    matrix: Id,
    slots: usize,
}

impl SequenceProjection {
    pub fn new(layout: &mut Layout, name: String, max_tokens: usize, slots: usize) -> Self {
        Self { matrix: layout.add(name, Role::Projection, max_tokens, slots), slots }
    }

    fn first_rows<'a>(&self, length: usize, weights: &'a Weights) -> View<'a> {
        View::new(&weights[self.matrix], length, self.slots)
    }

    /// [tokens, d_k] → [slots, d_k], from the first `length` tokens, so that no padding gets into a slot.
    pub fn forward(&self, x: &Matrix, length: usize, weights: &Weights) -> Matrix {
        let real_tokens = Packed::new(View::new(&x.data, length, x.cols));
        product(self.first_rows(length, weights).transpose(), &real_tokens, Start::Zero)
    }

    /// dE += x·dSlotsᵀ and dx = E·dSlots
    pub fn backward(
        &self,
        x: &Matrix,
        length: usize,
        d_slots: &Matrix,
        weights: &Weights,
        gradients: &mut Gradients,
    ) -> Matrix {
        let real_tokens = View::new(&x.data, length, x.cols);
        let d_matrix = product(real_tokens, &Packed::new(d_slots.view().transpose()), Start::Zero);
        let sum = gradients.of(self.matrix, weights);
        add_scaled(&mut sum[..d_matrix.data.len()], 1.0, &d_matrix.data);
        product(self.first_rows(length, weights), &Packed::new(d_slots.view()), Start::Zero)
    }
}
