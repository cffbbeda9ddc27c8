//! What a table of positions that was saved with the weights holds.
//!
//! A replay adds the table as it is, so it agrees with code that computes the table wrongly.

use crate::diagnosis::replayed::Table;
use crate::diagnosis::search::setting::SinesFirst;
use crate::kernel::{Matrix, dot, larger};
use crate::model::Encoder;
use crate::model::positions::{PAPERS_BASE, waves};

/// The first rows are enough to tell one formula from another.
const ROWS: usize = 16;
/// The paper's base, and others that are chosen for shorter or longer inputs.
const BASES: [u32; 4] = [PAPERS_BASE, 100, 1_000, 100_000];
/// With fewer rows, a learned column might follow a rule by chance.
const LEAST_ROWS_FOR_A_RULE: usize = 8;
/// It allows for a table in bf16.
const TOLERANCE: f32 = 1e-2;

/// `None` if the encoder has no table, or one with a single row.
pub fn of(encoder: &Encoder) -> Option<Table> {
    let mut slot = encoder.parts.layout.slot("tokens.positions").filter(|slot| slot.rows > 1)?.clone();
    slot.rows = slot.rows.min(ROWS);
    let table = Matrix::new(slot.rows, slot.cols, encoder.weights.read(&slot));
    if (1..table.rows).all(|place| table.row(place) == table.row(0)) {
        return Some(Table::EqualRows);
    }
    let places = table.rows + 1;
    let mut known = BASES.map(|base| (base, waves(places, table.cols, 1.0, base.into()))).to_vec();
    known.push((PAPERS_BASE, SinesFirst::WithWholeRange.table(places, table.cols)));
    for (base, expected) in known {
        if holds_the_same(&table, &expected, 0) || holds_the_same(&table, &expected, 1) {
            return Some(Table::Sinusoids { base });
        }
    }
    let is_computed = starts_at_angle_zero(&table) || first_column_follows_a_rule(&table);
    Some(if is_computed { Table::OtherFormula } else { Table::Other })
}

/// Whether each row has the same values in some order. Row 0 is left out, since some code clears it for padding.
fn holds_the_same(table: &Matrix, expected: &Matrix, first_place: usize) -> bool {
    let sorted = |row: &[f32]| {
        let mut values = row.to_vec();
        values.sort_by(f32::total_cmp);
        values
    };
    (1..table.rows).all(|row| {
        let mut pairs = sorted(table.row(row)).into_iter().zip(sorted(expected.row(first_place + row)));
        pairs.all(|(saved, right)| (saved - right).abs() < TOLERANCE)
    })
}

/// Whatever the rates, sin 0 is 0 and cos 0 is 1.
fn starts_at_angle_zero(table: &Matrix) -> bool {
    let first = table.row(0);
    first.contains(&1.0) && first.iter().all(|&value| value == 0.0 || value == 1.0)
}

/// In a wave of any rate, phase and height, and in a straight line, x[p − 1] + x[p + 1] = c · x[p] with one c.
fn first_column_follows_a_rule(table: &Matrix) -> bool {
    let column: Vec<f32> = (1..table.rows).map(|place| table.row(place)[0]).collect();
    let middles: Vec<f32> = column.windows(3).map(|three| three[1]).collect();
    let neighbours: Vec<f32> = column.windows(3).map(|three| three[0] + three[2]).collect();
    let best_factor = dot(&neighbours, &middles) / dot(&middles, &middles);
    let allowed = 1e-4 * column.iter().map(|value| value.abs()).fold(0.0, larger);
    let mut misses = neighbours.iter().zip(&middles).map(|(sum, middle)| sum - best_factor * middle);
    table.rows >= LEAST_ROWS_FOR_A_RULE && misses.all(|miss| miss.abs() < allowed)
}
