//! A window's bands against the same keys taken pair by pair.

use super::Head;
use super::masks::{Masks, Triangle};
use super::pattern::Pattern;
use crate::kernel::Matrix;

const TOKENS: usize = 53;

fn values(seed: f32) -> Matrix {
    Matrix::from_fn(TOKENS, 6, |row, col| 2.0 * (seed * (1 + 7 * row + col) as f32).sin())
}

/// The head that uses bands, and the one that cannot.
fn twins(radius: usize, triangle: Triangle, real: usize, v: &Matrix) -> [Head<'static>; 2] {
    let masks = Masks { triangle, real_queries: real, real_keys: real, ..Masks::default() };
    let patterns = [Pattern::within(radius, None), Pattern::within(radius, Some(Pattern::within(TOKENS, None)))];
    patterns.map(|pattern| Head::new(values(1.1), values(2.3), v.clone(), 0.7, masks, Some(pattern)))
}

fn assert_close(a: &[f32], b: &[f32]) {
    assert_eq!(a.len(), b.len());
    for (a, b) in a.iter().zip(b) {
        assert!(a == b || (a - b).abs() < 2e-5, "{a} against {b}");
    }
}

#[test]
fn bands_give_the_rows_outputs_and_gradients_of_pairs() {
    for radius in [0, 1, 5, 16, 40, usize::MAX] {
        for triangle in [Triangle::Neither, Triangle::Later, Triangle::Earlier] {
            for real in [TOKENS, 30] {
                let [banded, paired] = twins(radius, triangle, real, &values(3.7));
                assert!(!banded.goes_pair_by_pair() && paired.goes_pair_by_pair());
                assert_close(&banded.forward(None).data, &paired.forward(None).data);

                let mut rows = Vec::new();
                paired
                    .for_each_row(3..TOKENS, &mut |row| rows.push((row.keys.unwrap().to_vec(), row.weights.to_vec())));
                banded.for_each_row(3..TOKENS, &mut |row| {
                    let (keys, weights) = &rows[row.query - 3];
                    assert_eq!(row.keys.unwrap(), keys);
                    assert_close(row.weights, weights);
                    assert_close(&banded.scores(row.query), &paired.scores(row.query));
                });

                let [ours, theirs] = [&banded, &paired].map(|head| head.backward(&values(5.9)));
                assert_close(&ours.q.data, &theirs.q.data);
                assert_close(&ours.k.data, &theirs.k.data);
                assert_close(&ours.v.data, &theirs.v.data);
            }
        }
    }
}

#[test]
fn a_nan_reaches_only_the_queries_whose_window_holds_it() {
    let mut v = values(3.7);
    v.row_mut(20)[0] = f32::NAN;
    let [head, _] = twins(2, Triangle::Neither, TOKENS, &v);
    let output = head.forward(None);
    let reached: Vec<usize> = (0..TOKENS).filter(|&query| output.row(query)[0].is_nan()).collect();
    assert_eq!(reached, [18, 19, 20, 21, 22]);
}
