//! How far one layer's maps are from another trace's, and whether that counts as agreeing.

use crate::diagnosis::evidence::RowPlace;
use crate::kernel::{Matrix, larger};
use crate::nn::{Row, Sequences};
use crate::trace::{Site, Trace};

/// Calls its last argument on every row of the map of one head and one item.
pub type Rows<'a> = &'a dyn Fn(usize, usize, &mut dyn FnMut(Row));

/// Where a head differs most.
#[derive(Debug, Clone, Copy, Default)]
pub struct Spot {
    pub row: RowPlace,
    /// Infinite where either side is not finite.
    pub size: f32,
    /// Whether the row is NaN on both sides.
    pub both_nan: bool,
}

#[derive(Debug, Default)]
pub struct LayerGap {
    pub heads: Vec<Spot>,
    /// The largest difference if NaN on both sides counts as none: a planted bug that gives the same NaN has reproduced it.
    pub largest: f32,
    /// The same in the rows of padding, which tell some mask bugs apart.
    pub in_padding_rows: f32,
    noise: Noise,
    /// The relative error that storing the weights can have added.
    storage_error: f32,
    has_padding: bool,
    /// Real rows that have no key on either side.
    blank_rows: f64,
}

/// Weighted sums over cells. With x and y the two sides' log-weights, less their row's mean, d is x − y.
#[derive(Debug, Default)]
struct Noise {
    rows: f64,
    d_squared: f64,
    y_squared: f64,
    d_times_y: f64,
}

impl LayerGap {
    /// `ours` describes the tokens of `rows`. One side may have more padding at the end than the other.
    pub fn measure(rows: Rows, ours: &Site, other: &Trace, layer: usize) -> Self {
        let theirs = other.site(layer);
        let keys = ours.shape.keys.max(theirs.shape.keys);
        let storage_error = ours.rounding.cell_error() + theirs.rounding.cell_error();
        let has_padding = (0..ours.shape.items).any(|item| ours.has_padding_keys(item));
        let mut gap =
            Self { heads: vec![Spot::default(); ours.shape.heads], storage_error, has_padding, ..Self::default() };
        let mut our_row = vec![0.0; keys];
        let mut their_map = vec![0.0; theirs.shape.queries * keys];
        for (item, head) in ours.maps() {
            their_map.fill(0.0);
            other.all_rows(layer, head, item, &mut |row| {
                row.spread(&mut their_map[row.query * keys..][..theirs.shape.keys])
            });
            rows(head, item, &mut |row| {
                let Some(their_token) = theirs.queries_of(item).get(row.query) else { return };
                our_row.fill(0.0);
                row.spread(&mut our_row[..ours.shape.keys]);
                let is_real = their_token.is_real() && ours.queries_of(item)[row.query].is_real();
                let place = RowPlace { head, item, query: row.query };
                gap.add_row(place, is_real, &our_row, &their_map[row.query * keys..][..keys]);
            });
        }
        // If no real row is left to show it, the padding must.
        if gap.blank_rows == gap.noise.rows && gap.blank_rows > 0.0 {
            gap.largest = gap.in_padding_rows;
        }
        gap
    }

    fn add_row(&mut self, row: RowPlace, is_real: bool, ours: &[f32], theirs: &[f32]) {
        let is_finite = |weights: &[f32]| weights.iter().all(|weight| weight.is_finite());
        let both_nan = !is_finite(ours) && !is_finite(theirs);
        let size = if is_finite(ours) && is_finite(theirs) {
            ours.iter().zip(theirs).map(|(a, b)| (a - b).abs()).fold(0.0, larger)
        } else {
            f32::INFINITY
        };
        // Where a mask leaves no key, our softmax gives zeros. Others give NaN, or a flat row if the fill is finite.
        let is_blank = !is_finite(theirs) || theirs.iter().all(|&weight| weight == theirs[0]);
        let both_blank = self.has_padding && is_blank && ours.iter().all(|&weight| weight == 0.0);
        let unexplained = if both_nan || both_blank { 0.0 } else { size };
        if !is_real {
            self.in_padding_rows = self.in_padding_rows.max(unexplained);
            return;
        }
        self.largest = self.largest.max(unexplained);
        if size > self.heads[row.head].size {
            self.heads[row.head] = Spot { row, size, both_nan };
        }
        self.noise.rows += 1.0;
        self.blank_rows += f64::from(u8::from(both_blank));
        if size > 1e-5 && size.is_finite() {
            self.noise.add_row(ours, theirs);
        }
    }

    /// Whether the differences are as small, for the size of the scores, as 16-bit products leave them.
    fn is_as_small_as_noise(&self, allowance: f64) -> bool {
        let noise = (self.noise.d_squared / self.noise.rows).sqrt();
        let spread = (self.noise.y_squared / self.noise.rows).sqrt();
        let has_no_outlier = f64::from(self.largest) <= 5.0 * noise;
        // Scores also share a part that the softmax removes. In a flat map that is small too.
        let score_size = spread + spread.min(0.5);
        has_no_outlier && noise <= allowance * score_size + f64::from(self.storage_error)
    }

    /// Rounding touches every head, and errs to both sides. A wrong formula, however close, leans one way.
    fn is_rounding_noise(&self) -> bool {
        let Noise { d_squared, y_squared, d_times_y, .. } = self.noise;
        let correlation = d_times_y / (d_squared * y_squared).sqrt();
        let touched_heads = self.heads.iter().filter(|spot| spot.size > 1e-5).count();
        4 * touched_heads >= 3 * self.heads.len()
            && correlation.abs() < 0.7
            && self.is_as_small_as_noise(FIRST_LAYER_NOISE)
    }
}

impl Noise {
    fn add_row(&mut self, ours: &[f32], theirs: &[f32]) {
        let pairs = ours.iter().zip(theirs).filter(|(a, b)| **a > 1e-6 && **b > 1e-6);
        // (weight, x, y)
        let cells: Vec<[f64; 3]> = pairs.map(|(&a, &b)| [(a + b) / 2.0, a.ln(), b.ln()].map(f64::from)).collect();
        let total: f64 = cells.iter().map(|cell| cell[0]).sum();
        let mean_x = cells.iter().map(|[weight, x, _]| weight * x).sum::<f64>() / total;
        let mean_y = cells.iter().map(|[weight, _, y]| weight * y).sum::<f64>() / total;
        for [weight, x, y] in cells {
            let y = y - mean_y;
            let d = x - mean_x - y;
            self.d_squared += weight * d * d;
            self.y_squared += weight * y * y;
            self.d_times_y += weight * d * y;
        }
    }
}

/// The error that bf16 leaves in log-weights, over their spread. docs/diagnosis.md gives the measurements.
const FIRST_LAYER_NOISE: f64 = 0.015;
const LATER_LAYER_NOISE: f64 = 0.05;

/// Judges one layer after another.
#[derive(Debug, Clone, Copy)]
pub struct Allowance {
    /// What two correct sides may differ by, for their arithmetic and their storage.
    pub tolerance: f32,
    /// Only a file can come from 16-bit arithmetic.
    pub may_be_noisy: bool,
    /// Whether layer 0 showed that it does. A difference that starts later has another cause.
    pub is_noisy: bool,
}

impl Allowance {
    pub fn accepts(&mut self, layer: usize, gap: &LayerGap) -> bool {
        if layer == 0 {
            self.is_noisy = self.may_be_noisy && gap.is_rounding_noise();
        }
        gap.largest <= self.tolerance || (self.is_noisy && gap.is_as_small_as_noise(LATER_LAYER_NOISE))
    }
}

/// The largest difference between two runs' outputs on real tokens, over their largest value.
pub fn output_gap(ours: &Matrix, sequences: &Sequences, other: &Trace) -> Option<f32> {
    let record = other.record().filter(|record| record.state.cols == ours.cols)?;
    let their_sequences = &record.batch.sequences;
    let mut gap = 0.0_f32;
    let mut largest = 1.0_f32;
    for item in 0..sequences.items() {
        for (our_row, their_row) in sequences.real(item).zip(their_sequences.real(item)) {
            for (a, b) in ours.row(our_row).iter().zip(record.state.row(their_row)) {
                if a.is_finite() != b.is_finite() {
                    return Some(f32::INFINITY);
                }
                if a.is_finite() {
                    gap = gap.max((a - b).abs());
                    largest = largest.max(a.abs());
                }
            }
        }
    }
    Some(gap / largest)
}
