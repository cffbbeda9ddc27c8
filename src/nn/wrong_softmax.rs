//! Three ways to get the softmax wrong, for planted bugs.

use super::relative_bias::Bias;
use super::row::key_of;
use crate::kernel::{Matrix, dot, softmax};

/// Along these axes every score can be masked, and −∞ would give 0/0. So they mask as most tutorials do.
const FINITE_FILL: f64 = -1e9;

#[derive(Debug, Clone)]
pub enum WrongSoftmax {
    Twice,
    /// Holds ln Σ e^score down each key's column.
    OverQueries(Vec<f64>),
    /// Holds every head of the item.
    OverHeads(Vec<OtherHead>),
}

/// What a head's scores follow from.
#[derive(Debug, Clone)]
pub struct OtherHead {
    pub q: Matrix,
    pub k: Matrix,
    pub bias: Option<Bias>,
}

fn scaled(score: f32, scale: f32) -> f64 {
    if score == f32::NEG_INFINITY { FINITE_FILL } else { f64::from(score * scale) }
}

/// ln(eᵃ + eᵇ), without overflow.
fn log_add(a: f64, b: f64) -> f64 {
    a.max(b) + (-(a - b).abs()).exp().ln_1p()
}

/// Adds one query's masked scores to the columns' totals, which start at −∞.
pub fn add_to_columns(totals: &mut [f64], keys: Option<&[usize]>, scores: &[f32], scale: f32) {
    for (cell, &score) in scores.iter().enumerate() {
        let total = &mut totals[key_of(cell, keys)];
        *total = log_add(*total, scaled(score, scale));
    }
}

impl WrongSoftmax {
    /// Turns one query's masked scores into weights.
    pub fn apply(&self, query: usize, keys: Option<&[usize]>, row: &mut [f32], scale: f32) {
        match self {
            Self::Twice => {
                softmax(row, scale);
                softmax(row, 1.0);
            }
            Self::OverQueries(totals) => {
                for (cell, score) in row.iter_mut().enumerate() {
                    let total = totals[key_of(cell, keys)];
                    *score = (scaled(*score, scale) - total).exp() as f32;
                }
            }
            Self::OverHeads(heads) => {
                for (cell, score) in row.iter_mut().enumerate() {
                    *score = share_among_heads(*score, heads, query, key_of(cell, keys), scale);
                }
            }
        }
    }
}

fn share_among_heads(score: f32, heads: &[OtherHead], query: usize, key: usize, scale: f32) -> f32 {
    // Every head has the same fill in a masked cell, and a lone head has it all.
    if score == f32::NEG_INFINITY || heads.len() == 1 {
        return 1.0 / heads.len() as f32;
    }
    let mut total = f64::NEG_INFINITY;
    for head in heads {
        let bias = head.bias.as_ref().map_or(0.0, |bias| bias.row(query)[key]);
        let score = dot(head.q.row(query), head.k.row(key)) + bias / scale;
        total = log_add(total, scaled(score, scale));
    }
    (scaled(score, scale) - total).exp() as f32
}
