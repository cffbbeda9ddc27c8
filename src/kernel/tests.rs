//! Each fast kernel against the plain way to compute the same thing.

#[cfg(target_arch = "wasm32")]
use wasm_bindgen_test::wasm_bindgen_test as test;

use super::*;
use crate::config::Activation;

// For all of the library's tests, which `wasm-pack test --headless` would otherwise skip.
#[cfg(target_arch = "wasm32")]
wasm_bindgen_test::wasm_bindgen_test_configure!(run_in_browser);

fn pattern(rows: usize, cols: usize, seed: usize) -> Matrix {
    Matrix::from_fn(rows, cols, |row, col| ((row * 31 + col * 17 + seed * 7) % 23) as f32 - 11.0)
}

fn plain_product(a: View, b: View) -> Matrix {
    Matrix::from_fn(a.rows, b.cols, |row, col| (0..a.cols).map(|k| a.get(row, k) * b.get(k, col)).sum())
}

// Small whole numbers add exactly in f32, so these products must be equal, not merely close.
#[test]
fn products_match_three_loops_for_every_edge() {
    let every_cut_into_tiles = (0..24).map(|rows| (rows, 9, 11));
    let others = [(1, 1, 1), (4, 8, 8), (5, 0, 3), (9, 13, 17), (33, 4, 24), (130, 900, 75), (261, 1601, 9)];
    for (rows, depth, cols) in every_cut_into_tiles.chain(others) {
        let a = pattern(rows, depth, 1);
        let b = pattern(depth, cols, 2);
        let a_t = pattern(depth, rows, 3);
        let b_t = pattern(cols, depth, 4);
        for a in [a.view(), a_t.view().transpose()] {
            for b in [b.view(), b_t.view().transpose()] {
                assert_eq!(product(a, &Packed::new(b), Start::Zero), plain_product(a, b), "{rows}×{depth}×{cols}");
            }
        }
    }
}

#[test]
fn listed_rows_give_what_the_whole_product_gives_for_them() {
    for (cols, count) in [(1, 1), (4, 4), (7, 5), (8, 0), (19, 9)] {
        let (matrix, vector) = (pattern(12, cols, 1), pattern(1, cols, 2));
        let listed: Vec<usize> = (0..count).map(|index| index * 5 % 12).collect();
        let chosen = Matrix::from_fn(count, cols, |row, col| matrix.row(listed[row])[col]);
        let mut dots = vec![9.0];
        dot_with_listed(&vector.data, &matrix, &listed, &mut dots);
        assert_eq!(dots, plain_product(vector.view(), chosen.view().transpose()).data);

        let weights = pattern(1, count, 3);
        let mut sum = vec![0.0; cols];
        add_listed(&mut sum, &weights.data, &matrix, &listed);
        assert_eq!(sum, plain_product(weights.view(), chosen.view()).data);
    }
}

#[test]
fn a_product_starts_from_its_bias_or_its_target() {
    let a = pattern(9, 5, 1);
    let b = pattern(5, 11, 2);
    let bias = pattern(1, 11, 3);
    let plain = plain_product(a.view(), b.view());
    let mut out = product(a.view(), &Packed::new(b.view()), Start::Bias(&bias.data));
    multiply(a.view(), &Packed::new(b.view()), Start::Existing, Target::rows(&mut out.data, 9, 11));
    assert_eq!(out, Matrix::from_fn(9, 11, |row, col| 2.0 * plain.row(row)[col] + bias.data[col]));
}

#[test]
fn packed_targets_and_transposes_have_the_packed_layout() {
    let (a, b) = (pattern(19, 5, 1), pattern(5, 11, 2));
    let plain = plain_product(a.view(), b.view());
    let mut out = vec![0.0; Packed::len(19, 11)];
    multiply(a.view(), &Packed::new(b.view()), Start::Existing, Target::packed(&mut out, 19, 11));
    assert_eq!(out, *Packed::new(plain.view()).data.all());
    assert_eq!(out[Packed::index(19, 13, 9)], plain.row(13)[9]);
    assert_eq!(Packed::borrow(&Array::F32(out), 19, 11).transpose().data, Packed::new(plain.view().transpose()).data);
}

#[test]
fn every_16_bit_number_widens_to_its_own_value() {
    let is_same = |a: f32, b: f32| a.to_bits() == b.to_bits() || (a.is_nan() && b.is_nan());
    let every: Vec<u16> = (0..=u16::MAX).collect();
    let bf16s = Array::Half(Half::Bf16, every.clone());
    let f16s = Array::Half(Half::F16, every.clone());
    for (index, bits) in every.into_iter().enumerate() {
        assert!(is_same(bf16s.get(index), half::bf16::from_bits(bits).to_f32()), "{bits:x}");
        let value = half::f16::from_bits(bits).to_f32();
        assert!(is_same(f16s.get(index), value), "{bits:x}");

        let subnormal = 3e-7_f32;
        let mut array = Array::Half(Half::ScaledF16, vec![Half::ScaledF16.narrow(subnormal), 0]);
        array.admit(&[value]);
        let Array::Half(half, stored) = &mut array else { panic!("it stays in 16 bits") };
        assert_eq!(*half == Half::ScaledF16, value.abs() < 64.0);
        stored[1] = half.narrow(value);
        assert!(is_same(array.get(1), value), "{bits:x}");
        assert!((array.get(0) - subnormal).abs() < 6e-8);
    }
}

#[test]
fn weights_of_16_bits_give_the_very_results_of_f32() {
    for (rows, depth, cols) in [(1, 7, 3), (6, 30, 16), (17, 1601, 21), (140, 900, 200)] {
        let a = Matrix::from_fn(rows, depth, |row, col| (row as f32 + 0.37 * col as f32).sin());
        let bias = pattern(1, cols, 3);
        for half in [Half::Bf16, Half::F16, Half::ScaledF16] {
            let bits = (0..Packed::len(depth, cols)).map(|index| half.narrow((index as f32).sin().powi(3)));
            let narrow = Array::Half(half, bits.collect());
            let wide = Array::F32(narrow.all().into_owned());
            let of = |array| product(a.view(), &Packed::borrow(array, depth, cols), Start::Bias(&bias.data));
            assert_eq!(of(&narrow), of(&wide), "{half:?}, {rows}×{depth}×{cols}");
            let table = wide.all();
            let one_by_one = Matrix::from_fn(rows, cols, |row, col| dot(a.row(row), &table[col * depth..][..depth]));
            assert_eq!([&narrow.dot_rows(&a, cols), &wide.dot_rows(&a, cols)], [&one_by_one; 2]);
        }
    }
}

#[test]
fn columns_can_be_packed_in_any_pieces() {
    let columns = pattern(21, 7, 1);
    for split in 0..=columns.rows {
        let mut out = vec![0.0; Packed::len(7, 21)];
        Packed::write_columns(&mut out, 7, split, columns.band(split..21));
        Packed::write_columns(&mut out, 7, 0, columns.band(0..split));
        assert!((0..21).all(|col| (0..7).all(|row| out[Packed::index(7, row, col)] == columns.row(col)[row])));
    }
}

#[test]
fn softmax_and_its_summary_match_f64() {
    for length in [1, 2, 7, 64, 131] {
        let scores = pattern(1, length, 5).data;
        let total: f64 = scores.iter().map(|&score| (0.75 * score as f64).exp()).sum();
        let plain: Vec<f64> = scores.iter().map(|&score| (0.75 * score as f64).exp() / total).collect();
        let mut row = scores;
        softmax(&mut row, 0.75);
        assert!(row.iter().zip(&plain).all(|(&fast, plain)| (fast as f64 / plain - 1.0).abs() < 3e-6));

        let summary = summarize(&row, 1);
        let entropy: f64 = plain.iter().map(|weight| -weight * weight.ln()).sum();
        let distance: f64 = plain.iter().enumerate().map(|(key, weight)| weight * key.abs_diff(1) as f64).sum();
        assert!((summary.entropy as f64 - entropy).abs() < 1e-5 && (summary.distance as f64 - distance).abs() < 1e-4);
        assert_eq!((summary.zeros, summary.most), (0, row.iter().copied().fold(0.0, f32::max)));
    }
}

#[test]
fn a_summary_finds_the_extremes_at_any_length_and_beside_a_nan() {
    for length in 2..14 {
        let row: Vec<f32> = (1..=length).map(|value| value as f32).collect();
        let summary = summarize(&row, 0);
        assert_eq!((summary.least, summary.most), (1.0, length as f32));
        for place in 1..length {
            let mut with_nan = row.clone();
            with_nan.insert(place, f32::NAN);
            let summary = summarize(&with_nan, 0);
            assert_eq!((summary.least, summary.most), (1.0, length as f32));
        }
    }
}

#[test]
fn softmax_handles_masks_huge_scores_and_nan() {
    let of = |mut row: [f32; 3]| {
        softmax(&mut row, 1.0);
        row
    };
    const MASKED: f32 = f32::NEG_INFINITY;
    assert_eq!(of([1e30, MASKED, -1e30]), [1.0, 0.0, 0.0]);
    assert_eq!(of([MASKED; 3]), [0.0; 3]);
    for row in [[f32::NAN; 3], [0.0, f32::NAN, 1.0], [f32::INFINITY, 0.0, 0.0]] {
        assert!(of(row).iter().all(|weight| weight.is_nan()));
    }
}

/// Φ by Simpson's rule, which shares nothing with the fitted polynomial.
fn normal_cdf(x: f64) -> f64 {
    let density = |t: f64| (-t * t / 2.0).exp() / std::f64::consts::TAU.sqrt();
    let step = x / 400.0;
    let panel = |t: f64| density(t) + 4.0 * density(t + step / 2.0) + density(t + step);
    0.5 + (0..400).map(|i| panel(i as f64 * step)).sum::<f64>() * step / 6.0
}

#[test]
fn activations_and_slopes_match_their_definitions() {
    let inputs: Vec<f32> = (-300..301).map(|i| i as f32 / 25.0 + 0.01).collect();
    for &kind in Activation::ALL {
        let plain = |x: f64| match kind {
            Activation::Relu => x.max(0.0),
            Activation::Gelu => x * normal_cdf(x),
            Activation::Silu => x / (1.0 + (-x).exp()),
            Activation::GeluTanh => 0.5 * x * (1.0 + (0.797_884_560_8 * (x + 0.044715 * x.powi(3))).tanh()),
        };
        let mut outputs = inputs.clone();
        let mut slopes = vec![1.0; inputs.len()];
        activate(kind, &inputs, &mut outputs);
        multiply_by_slope(kind, &inputs, &mut slopes);
        for ((&x, output), slope) in inputs.iter().zip(outputs).zip(slopes) {
            let x = x as f64;
            assert!((output as f64 - plain(x)).abs() < 1e-6, "{kind}({x})");
            assert!((slope as f64 - (plain(x + 1e-4) - plain(x - 1e-4)) / 2e-4).abs() < 2e-6, "{kind}′({x})");
        }
        let mut extremes = [0.0; 3];
        activate(kind, &[1e20, -1e20, f32::NAN], &mut extremes);
        assert!(extremes[..2] == [1e20, 0.0] && extremes[2].is_nan(), "{kind}: {extremes:?}");
    }
}

#[cfg(all(feature = "threads", not(target_arch = "wasm32")))]
#[test]
fn a_native_build_splits_work_over_the_current_pool() {
    let (a, b) = (pattern(70, 90, 1), pattern(90, 130, 2));
    for threads in [1, 3] {
        rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap().install(|| {
            assert_eq!(parallel::parts_for(70 * 90 * 130) > 1, threads > 1);
            let result = product(a.view(), &Packed::new(b.view()), Start::Zero);
            assert_eq!(result.data, plain_product(a.view(), b.view()).data);
        });
    }
}
