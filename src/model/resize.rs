//! Fits a square table of positions to another number of patches, as `interpolate(mode="bicubic")` does in PyTorch.
//!
//! Picture libraries use another cubic, and smooth when they shrink, so none of them gives these numbers.

use crate::kernel::{Matrix, add_scaled};

/// The free parameter of Keys's cubic.
const SHARPNESS: f32 = -0.75;

/// `table` is [1 + from², width]: the class token's vector, which stays, and then the square row by row.
pub fn resized(table: &[f32], width: usize, from: usize, to: usize) -> Matrix {
    let vector = |place: usize| &table[place * width..][..width];
    let mut resized = Matrix::zeros(1 + to * to, width);
    resized.row_mut(0).copy_from_slice(vector(0));
    for patch in 0..to * to {
        for (row, row_weight) in neighbours(patch / to, from, to) {
            for (col, col_weight) in neighbours(patch % to, from, to) {
                add_scaled(resized.row_mut(1 + patch), row_weight * col_weight, vector(1 + row * from + col));
            }
        }
    }
    resized
}

/// Along one axis, the four old places around a new one, each with its weight. The edge is repeated.
fn neighbours(place: usize, from: usize, to: usize) -> [(usize, f32); 4] {
    let centre = from as f32 / to as f32 * (place as f32 + 0.5) - 0.5;
    [-1.0, 0.0, 1.0, 2.0].map(|offset| {
        let neighbour = centre.floor() + offset;
        (neighbour.clamp(0.0, from as f32 - 1.0) as usize, cubic((neighbour - centre).abs()))
    })
}

fn cubic(distance: f32) -> f32 {
    if distance <= 1.0 {
        ((SHARPNESS + 2.0) * distance - (SHARPNESS + 3.0)) * distance * distance + 1.0
    } else {
        SHARPNESS * (((distance - 5.0) * distance + 8.0) * distance - 4.0)
    }
}
