//! What holds for any config, shape and mask.

use std::cell::Cell;

use proptest::prelude::*;
use proptest::test_runner::{RngSeed, TestRunner};
use serde_json::{Value, json};

use super::*;

fn attention(sizes: impl Strategy<Value = usize> + Clone) -> impl Strategy<Value = Value> {
    (0..6, sizes.clone(), sizes.clone(), sizes).prop_map(|(kind, a, b, c)| match kind {
        0 => json!({"kind": "full"}),
        1 => json!({"kind": "local", "radius": a}),
        2 => json!({"kind": "strided", "stride": a}),
        3 => json!({"kind": "global-local", "radius": a, "global": [b / 8, c / 8]}),
        4 => json!({"kind": "linformer", "k": a, "maxTokens": 64}),
        _ => json!({"kind": "lsh", "buckets": a.saturating_mul(2), "chunk": b, "rounds": c}),
    })
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 200, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn rows_are_distributions_over_allowed_keys_and_padding_changes_nothing(
        (heads, width, layers, d_ff) in (1..4_usize, 1..7_usize, 1..3_usize, 1..20_usize),
        (tokens, padding, seed) in (1..40_usize, 0..5_usize, any::<u32>()),
        (attention, causal, norm) in (attention(1..7_usize), any::<bool>(), prop::sample::select(vec!["post", "pre", "none"])),
    ) {
        let (slots, ids) = (attention["kind"] == "linformer", (0..tokens as u32).map(|index| index * 7 % 11).collect::<Vec<_>>());
        let causal = causal && !slots;
        let config = json!({"dModel": heads * width, "heads": heads, "layers": layers, "dFf": d_ff, "seed": seed, "vocabSize": 11,
            "attention": attention, "causal": causal, "norm": norm, "init": "xavier"});
        let (bare, padded) = (run(config.clone(), &Input::ids(ids.clone())), run(config, &Input::ids(ids).padded_to(tokens + padding)));
        assert_close(&padded.output(0).unwrap()[..tokens * heads * width], bare.output(0).unwrap(), 1e-4);
        for (query, row) in padded.attention(layers - 1, heads - 1, 0).unwrap().chunks(padded.keys()).take(tokens).enumerate() {
            prop_assert!((row.iter().sum::<f32>() - 1.0).abs() < 1e-5);
            let horizon = if causal { query + 1 } else { tokens };
            prop_assert!(slots || row[horizon..].iter().all(|&weight| weight == 0.0));
        }
        prop_assert!(padded.report().findings.iter().all(|finding| finding.severity != Severity::Error));
    }
}

#[test]
fn any_settings_give_a_result_or_an_error() {
    let size = prop_oneof![1 => prop::sample::select(vec![0, 1, 1 << 31, usize::MAX]), 1 => Just(2), 8 => Just(4)];
    let settings = (
        prop::collection::vec(size, 6),
        attention(prop::sample::select(vec![0, 1, 3, 3, 3, 3, 3, 3, usize::MAX])),
        0..5_usize,
        prop::sample::select(attnscope::Bug::ALL),
        prop::option::weighted(0.3, 0..3_usize),
        any::<bool>(),
    );
    let (accepted, refused) = (Cell::new(0), Cell::new(0));
    let config =
        ProptestConfig { cases: 1500, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() };
    let result = TestRunner::new(config).run(&settings, |(sizes, attention, length, bug, bug_layer, causal)| {
        let config = json!({"dModel": sizes[0], "heads": sizes[1], "layers": sizes[2], "dFf": sizes[3], "vocabSize": sizes[4],
            "attention": attention, "causal": causal});
        let traces = Model::random(&options(config)).and_then(|model| {
            let input = Input::text("a b c a").padded_to(sizes[5]).with_lengths([length]);
            let changes = RunOptions { bug: Some(bug), bug_layer, ablate: vec![(0, 1)], ..Default::default() };
            Ok((model.run(&input, &changes)?, model.run(&input, &RunOptions::default())?))
        });
        match traces {
            Ok((trace, correct)) => {
                accepted.set(accepted.get() + 1);
                prop_assert!(!trace.report().verdict.is_empty() && trace.svg(0, 0).is_ok());
                let is_finite = !rules(&trace.report()).contains(&Rule::NonFinite);
                prop_assert!(!is_finite || trace.compare(&trace).unwrap().findings.is_empty());
                prop_assert!(trace.compare(&correct).is_ok() || bug == attnscope::Bug::BatchFirst);
            }
            Err(error) => {
                refused.set(refused.get() + 1);
                prop_assert!(["invalid-config", "invalid-input", "too-large"].contains(&error.code()));
            }
        }
        Ok(())
    });
    result.unwrap();
    assert!(accepted.get() > 300 && refused.get() > 300, "{accepted:?} accepted, {refused:?} refused");
}

#[test]
fn a_saved_config_that_lacks_a_field_opens_with_its_default() {
    let model = Model::random(&options(json!({"layers": 1}))).unwrap();
    let whole = serde_json::to_value(model.config()).unwrap();
    let defaults = serde_json::to_value(attnscope::Config::default()).unwrap();
    for field in whole.as_object().unwrap().keys() {
        let mut lacking = whole.clone();
        lacking.as_object_mut().unwrap().remove(field);
        let read: attnscope::Config = serde_json::from_value(lacking).unwrap();
        assert_eq!(serde_json::to_value(read).unwrap()[field], defaults[field], "{field}");
    }
}

/// A thread that waits for one survey takes up other tasks, which ask for the same survey.
#[cfg(feature = "threads")]
#[test]
fn many_rayon_tasks_can_ask_for_one_report() {
    use rayon::prelude::*;
    let pool = rayon::ThreadPoolBuilder::new().num_threads(4).build().unwrap();
    for _ in 0..20 {
        let trace = run(json!({}), &Input::text(SENTENCE));
        let reports: Vec<Report> = pool.install(|| (0..32).into_par_iter().map(|_| trace.report()).collect());
        assert!(reports.iter().all(|report| *report == reports[0]));
    }
}

#[test]
fn the_whole_rollout_matrix_has_a_limit() {
    let config =
        json!({"dModel": 2, "heads": 1, "layers": 1, "maxTokens": 5000, "attention": {"kind": "local", "radius": 1}});
    let error = run(config, &Input::ids(vec![0; 4097])).rollout(0).unwrap_err();
    assert!(error.code() == "too-large" && error.to_string().contains("4096"), "{error}");
}

#[test]
fn adding_a_layer_leaves_the_others_as_they_were_and_a_seed_changes_them() {
    let map = |config| run(config, &Input::text(SENTENCE)).attention(1, 0, 0).unwrap();
    assert_eq!(map(json!({"layers": 2})), map(json!({"layers": 5})));
    assert_ne!(map(json!({"seed": 2})), map(json!({"seed": 3})));
}

#[test]
fn impossible_variants_and_inputs_are_refused_with_the_cause() {
    let refusal = |config, input: Input| {
        Model::random(&options(config)).and_then(|model| model.run(&input, &RunOptions::default())).unwrap_err()
    };
    let text = || Input::text("a b c");
    for (error, code, cause) in [
        (refusal(json!({"heads": 7}), text()), "invalid-config", "do not divide"),
        (refusal(json!({"dModel": 8192, "layers": 48}), text()), "too-large", "GB"),
        (
            refusal(json!({"attention": {"kind": "linformer", "k": 2}, "causal": true}), text()),
            "invalid-config",
            "causal",
        ),
        (
            refusal(json!({"attention": {"kind": "global-local", "radius": 1, "global": [3]}}), text()),
            "invalid-input",
            "past the end",
        ),
        (refusal(json!({}), Input::text(" \n")), "invalid-input", "empty"),
        (refusal(json!({}), Input::text("a ".repeat(600_000))), "too-large", "1.0 MB"),
        (refusal(json!({}), Input::ids([4096])), "invalid-input", "out of range"),
        (refusal(json!({}), Input::vectors([0.0; 64], [1, 2, 64])), "invalid-input", "shape"),
        (refusal(json!({}), Input::audio(vec![0.0; 31 * 8000], 8000)), "too-large", "30 seconds"),
    ] {
        assert!(error.code() == code && error.to_string().contains(cause), "{error:?}");
    }
}

#[test]
fn transparency_counts_as_white_and_any_shape_fits() {
    let map = |pixel: [u8; 4], width, height| {
        let image = attnscope::Image { data: pixel.repeat(width * height), width, height };
        run(json!({"layers": 1}), &Input::image(image)).attention(0, 0, 0).unwrap()
    };
    assert_eq!(map([9, 200, 30, 0], 3, 700), map([255; 4], 224, 224));
    assert_ne!(map([9, 200, 30, 255], 3, 700), map([255; 4], 224, 224));
}
