//! What a table of positions that was saved with the weights holds.
//!
//! A replay adds the table as it is, so it agrees with code that computes the table wrongly.

use super::setting::Halves;
use crate::kernel::Matrix;
use crate::model::Encoder;
use crate::model::positions::waves;
use crate::sorting;

/// The first rows are enough to tell one formula from another.
const ROWS: usize = 16;
pub const PAPERS_BASE: u32 = 10_000;
/// The paper's base, and others that are chosen for shorter or longer inputs.
const BASES: [u32; 4] = [PAPERS_BASE, 100, 1_000, 100_000];
/// It allows for a table in bf16.
const TOLERANCE: f32 = 1e-2;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Table {
    /// Every place has the same vector.
    EqualRows,
    /// The paper's formula with this base, in any order of the columns.
    Sinusoids { base: u32 },
    /// It starts as sines and cosines do, and goes on as no known formula does.
    OtherWaves,
    /// Learned, as far as can be told.
    Other,
}

impl Table {
    /// `None` if the encoder has no table, or one with a single row.
    pub fn of(encoder: &Encoder) -> Option<Self> {
        let slot = encoder.parts.layout.slot("tokens.positions").filter(|slot| slot.rows > 1)?;
        let whole = Matrix::new(slot.rows, slot.cols, encoder.weights.read(slot));
        let table = whole.cut(0..whole.rows.min(ROWS), 0..whole.cols);
        if (1..table.rows).all(|place| table.row(place) == table.row(0)) {
            return Some(Self::EqualRows);
        }
        for base in BASES {
            if holds_the_same(&table, &waves(table.rows, table.cols, 1.0, base.into())) {
                return Some(Self::Sinusoids { base });
            }
        }
        if holds_the_same(&table, &Halves::WithWholeRange.table(table.rows, table.cols)) {
            return Some(Self::Sinusoids { base: PAPERS_BASE });
        }
        Some(if starts_like_waves(&table) { Self::OtherWaves } else { Self::Other })
    }
}

fn is_close(a: f32, b: f32) -> bool {
    (a - b).abs() < TOLERANCE
}

/// Whether each row has the same values in some order. Row 0 is left out, since some code clears it for padding.
fn holds_the_same(table: &Matrix, expected: &Matrix) -> bool {
    let sorted = |row: &[f32]| {
        let mut values = row.to_vec();
        sorting::sort_by(&mut values, f32::total_cmp);
        values
    };
    (1..table.rows).all(|place| {
        let mut pairs = sorted(table.row(place)).into_iter().zip(sorted(expected.row(place)));
        pairs.all(|(saved, right)| is_close(saved, right))
    })
}

/// Whatever the rates, row 0 has sin 0 and cos 0. And most wrong formulas still have sin p in column 0.
fn starts_like_waves(table: &Matrix) -> bool {
    let first = table.row(0);
    let is_at_angle_zero = first.contains(&1.0) && first.iter().all(|&value| value == 0.0 || value == 1.0);
    let has_first_sine = (0..table.rows).all(|place| is_close(table.row(place)[0], (place as f32).sin()));
    is_at_angle_zero || has_first_sine
}
