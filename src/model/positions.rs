//! What tells a token its place.

use crate::config::{Config, Positions};
use crate::kernel::{Matrix, add_scaled};
use crate::nn::{Gradients, Id, Layout, Pass, Role, Weights};

/// PE(p, 2i) = sin(p / 10000^(2i/d)) and PE(p, 2i + 1) = cos(p / 10000^(2i/d))
pub fn sinusoidal(count: usize, width: usize) -> Matrix {
    waves(count, width, 1.0, 10_000.0)
}

/// Sines and cosines whose rates fall geometrically from `fastest` towards `fastest / range`.
fn waves(count: usize, width: usize, fastest: f64, range: f64) -> Matrix {
    let rate = |col: usize| fastest * range.powf(-((col / 2 * 2) as f64) / width as f64);
    let rates: Vec<f64> = (0..width).map(rate).collect();
    Matrix::from_fn(count, width, |position, col| {
        let angle = position as f64 * rates[col];
        (if col % 2 == 0 { angle.sin() } else { angle.cos() }) as f32
    })
}

/// For a class token and a square of patches: half the dimensions encode the row, and the others the column.
fn sinusoidal_grid(side: usize, width: usize) -> Matrix {
    // Text's rates suit thousands of places. Across a few patches most of them would hardly change.
    let [of_row, of_col] = [width / 2, width - width / 2].map(|width| waves(side, width, 2.0, 2.0 * side as f64));
    Matrix::from_fn(1 + side * side, width, |token, col| match token.checked_sub(1) {
        None => 0.0,
        Some(patch) if col < of_row.cols => of_row.row(patch / side)[col],
        Some(patch) => of_col.row(patch % side)[col - of_row.cols],
    })
}

/// The positions of one stem.
#[derive(Debug)]
pub struct Places {
    learned: Option<Id>,
    grid: Option<usize>,
}

impl Places {
    pub fn new(layout: &mut Layout, stem: &str, config: &Config, count: usize, grid: Option<usize>) -> Self {
        let learned = config.positions == Positions::Learned;
        Self {
            learned: learned.then(|| layout.add(format!("{stem}.positions"), Role::Table, count, config.d_model)),
            grid,
        }
    }

    /// The vectors of the first `count` places.
    pub fn table(&self, count: usize, width: usize, weights: &Weights) -> Matrix {
        match (self.learned, self.grid) {
            (Some(id), _) => Matrix::new(count, width, weights[id][..count * width].to_vec()),
            (None, Some(side)) => sinusoidal_grid(side, width),
            (None, None) => sinusoidal(count, width),
        }
    }

    /// Adds them to each of the items in `x`.
    pub fn forward(&self, x: &mut Matrix, pass: &Pass) {
        if pass.wiring.positions {
            let table = self.table(x.rows / pass.sequences.items(), x.cols, pass.weights);
            x.data.chunks_exact_mut(table.data.len()).for_each(|item| add_scaled(item, 1.0, &table.data));
        }
    }

    pub fn backward(&self, dx: &Matrix, pass: &Pass, gradients: &mut Gradients) {
        if let Some(id) = self.learned {
            let sum = &mut gradients.of(id, pass.weights)[..dx.data.len() / pass.sequences.items()];
            dx.data.chunks_exact(sum.len()).for_each(|item| add_scaled(sum, 1.0, item));
        }
    }
}
