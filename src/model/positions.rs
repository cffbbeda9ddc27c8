//! What tells a token its place.

use std::sync::{Mutex, PoisonError};

use super::resize::resized;
use crate::config::{Config, Positions};
use crate::kernel::{Matrix, add_scaled};
use crate::nn::wiring::PositionAxis;
use crate::nn::{Gradients, Id, Layout, Pass, Role, Weights};

/// The base of the sinusoids in “Attention Is All You Need”.
pub const PAPERS_BASE: u32 = 10_000;

/// PE(p, 2i) = sin(p / 10000^(2i/d)) and PE(p, 2i + 1) = cos(p / 10000^(2i/d))
pub fn sinusoidal(count: usize, width: usize) -> Matrix {
    waves(count, width, 1.0, PAPERS_BASE.into())
}

/// Sines and cosines whose rates fall geometrically from `fastest` towards `fastest / range`.
pub fn waves(count: usize, width: usize, fastest: f64, range: f64) -> Matrix {
    let mut rates = Vec::new();
    for col in 0..width {
        let even_col = col / 2 * 2;
        rates.push(fastest * range.powf(-(even_col as f64) / width as f64));
    }
    Matrix::from_fn(count, width, |position, col| {
        let angle = position as f64 * rates[col];
        let wave = if col % 2 == 0 { angle.sin() } else { angle.cos() };
        wave as f32
    })
}

/// For a class token and a square of patches: half the dimensions encode the row, and the others the column.
fn sinusoidal_grid(side: usize, width: usize) -> Matrix {
    // Text's rates suit thousands of places. Across a few patches most of them would hardly change.
    let short_waves = |width| waves(side, width, 2.0, 2.0 * side as f64);
    let of_row = short_waves(width / 2);
    let of_col = short_waves(width - of_row.cols);
    Matrix::from_fn(1 + side * side, width, |token, col| match token.checked_sub(1) {
        None => 0.0,
        Some(patch) if col < of_row.cols => of_row.row(patch / side)[col],
        Some(patch) => of_col.row(patch % side)[col - of_row.cols],
    })
}

/// The position vectors of one stem.
#[derive(Debug)]
pub struct PositionTable {
    kind: Option<TableKind>,
    width: usize,
    /// How many places there are.
    count: usize,
    /// Those of the longest input so far, since sines are slow.
    sinusoids: Mutex<Matrix>,
}

#[derive(Debug, Clone, Copy)]
enum TableKind {
    Learned(Id),
    /// A table that was learned for a square of patches with the side `from`. Such a model is never trained here.
    Resized {
        table: Id,
        from: usize,
        to: usize,
    },
    Sinusoids,
    /// Sinusoids over a square of patches with this side.
    Grid(usize),
}

impl PositionTable {
    pub fn new(layout: &mut Layout, stem: &str, config: &Config, count: usize, grid: Option<usize>) -> Self {
        let width = config.d_model;
        let learned_side = config.inputs.image.as_ref().and_then(|image| image.position_side);
        let kind = match config.positions {
            Positions::Learned => match learned_side.zip(grid) {
                Some((from, to)) => {
                    let table = layout.add(format!("{stem}.positions"), Role::Table, 1 + from * from, width);
                    Some(TableKind::Resized { table, from, to })
                }
                None => Some(TableKind::Learned(layout.add(format!("{stem}.positions"), Role::Table, count, width))),
            },
            Positions::Sinusoidal => Some(grid.map_or(TableKind::Sinusoids, TableKind::Grid)),
            Positions::None | Positions::Rotary | Positions::RotaryPairs => None,
        };
        Self { kind, width, count, sinusoids: Mutex::default() }
    }

    /// The vectors of the first `count` places, or more.
    fn first(&self, count: usize, weights: &Weights) -> Option<Matrix> {
        Some(match self.kind? {
            TableKind::Learned(id) => Matrix::new(count, self.width, weights[id][..count * self.width].to_vec()),
            TableKind::Resized { table, from, to } => resized(&weights[table], self.width, from, to),
            TableKind::Sinusoids => self.first_sinusoids(count),
            TableKind::Grid(side) => sinusoidal_grid(side, self.width),
        })
    }

    fn first_sinusoids(&self, count: usize) -> Matrix {
        let mut kept = self.sinusoids.lock().unwrap_or_else(PoisonError::into_inner);
        if kept.rows < count {
            *kept = sinusoidal(count, self.width);
        }
        Matrix::new(count, self.width, kept.band(0..count).to_vec())
    }

    /// What this pass adds to the `tokens` rows of one item. `None` if the model has no positions.
    pub fn added_to(&self, item: usize, tokens: usize, pass: &Pass) -> Option<Matrix> {
        let same_for_all = |place: usize| {
            let place = place % self.count;
            let table = self.first(place + 1, pass.weights)?;
            Some(Matrix::new(tokens, self.width, table.row(place).repeat(tokens)))
        };
        match pass.wiring.input.positions {
            PositionAxis::Tokens => {
                let first = pass.first_position();
                let table = self.first(first + tokens, pass.weights)?;
                Some(if first == 0 { table } else { table.cut(first..first + tokens, 0..self.width) })
            }
            PositionAxis::Items => same_for_all(item),
            PositionAxis::FirstPlace => same_for_all(0),
            PositionAxis::PlaceAfterLast => same_for_all(pass.sequences.tokens),
            PositionAxis::LeftOut => self.kind.map(|_| Matrix::zeros(tokens, self.width)),
        }
    }

    /// Adds positions to each of the items in `x`.
    pub fn forward(&self, x: &mut Matrix, pass: &Pass) {
        let tokens = x.rows / pass.sequences.items();
        let differs_by_item = pass.wiring.input.positions == PositionAxis::Items;
        let mut added = None;
        for (item, states) in x.data.chunks_exact_mut(tokens * self.width).enumerate() {
            if item == 0 || differs_by_item {
                added = self.added_to(item, tokens, pass);
            }
            if let Some(added) = &added {
                add_scaled(states, 1.0, &added.data);
            }
        }
    }

    pub fn backward(&self, dx: &Matrix, pass: &Pass, gradients: &mut Gradients) {
        let Some(TableKind::Learned(id)) = self.kind else { return };
        let item_size = dx.data.len() / pass.sequences.items();
        let d_table = &mut gradients.of(id, pass.weights)[..item_size];
        for d_item in dx.data.chunks_exact(item_size) {
            add_scaled(d_table, 1.0, d_item);
        }
    }
}
