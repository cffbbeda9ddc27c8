//! Each rule fires on its fault and stays quiet on a healthy model. tests/files covers the faults that only files can have.

use attnscope::{Bug, ImportOptions, Label, import_attention};
use serde_json::json;

use super::*;

fn text() -> Input {
    Input::text(SENTENCE)
}

fn with_bug(config: serde_json::Value, input: &Input, bug: Bug) -> Report {
    Model::random(&options(config))
        .unwrap()
        .run(input, &RunOptions { bug: Some(bug), ..Default::default() })
        .unwrap()
        .report()
}

/// A single map, as an import.
fn of_map(size: usize, weight: impl Fn(usize, usize) -> f32, options: &ImportOptions) -> Report {
    let rows: Vec<Vec<f32>> = (0..size).map(|query| (0..size).map(|key| weight(query, key)).collect()).collect();
    import_attention(&[File::new("map.json", json!(rows).to_string().into_bytes())], options).unwrap().report()
}

#[test]
fn healthy_fresh_models_raise_no_alarm_and_only_the_uniform_note() {
    let patterns = [
        json!({"kind": "full"}),
        json!({"kind": "local", "radius": 1}),
        json!({"kind": "strided", "stride": 4}),
        json!({"kind": "global-local", "radius": 0, "global": [0]}),
        json!({"kind": "linformer", "k": 8}),
        json!({"kind": "lsh", "buckets": 4, "chunk": 4}),
    ];
    for (seed, attention) in (0..48).zip(patterns.iter().cycle()) {
        let causal = seed % 4 == 3 && attention["kind"] != "linformer";
        let (norm, init) = (["post", "pre"][seed / 6 % 2], ["torch", "uniform", "normal", "torch"][seed / 12]);
        let config = json!({"seed": seed, "attention": attention, "causal": causal, "norm": norm, "init": init});
        let report = run(config.clone(), &text().padded_to(12 + seed % 5)).report();
        assert_eq!(rules(&report), [Rule::Uniform], "{config}");
        assert!(report.verdict.starts_with("Rows are valid. Not sparse"), "{}", report.verdict);
    }
}

#[test]
fn the_javascript_preset_is_uniform_and_not_at_fault() {
    let report = run(json!({"preset": "javascript"}), &text()).report();
    assert_eq!(rules(&report), [Rule::Uniform]);
    assert!(report.heads.iter().flatten().all(|head| head.entropy > 0.99 && head.label == Label::Broad));
}

#[test]
fn the_pytorch_preset_saturates_layer_0_until_its_embedding_is_scaled() {
    let report = run(json!({"preset": "pytorch"}), &text()).report();
    assert_eq!(rules(&report), [Rule::Saturated, Rule::IdenticalLayers]);
    assert_eq!(report.findings[0].layer, Some(0));
    assert!(report.findings[0].message.contains("RMS of 22."), "{}", report.findings[0].message);
    assert!(report.heads[0].iter().all(|head| head.label == Label::Own && head.fault == Some(Rule::Saturated)));
    assert_eq!(
        alarms(&run(json!({"preset": "pytorch", "embeddingInit": "scaled", "layers": 2}), &text()).report()),
        []
    );
}

#[test]
fn the_numpy_preset_changes_its_input_as_measured_with_and_without_residuals() {
    // The range holds for the average. Single seeds leave it in NumPy too: 0.084 to 0.181 over 600 of them.
    let mut average = 0.0;
    for seed in 0..20 {
        let (model, vectors) =
            (Model::random(&options(json!({"preset": "numpy", "seed": seed}))).unwrap(), normal(seed, 2 * 10 * 64));
        let change = |bug| {
            let trace = model
                .run(&Input::vectors(vectors.clone(), [2, 10, 64]), &RunOptions { bug, ..Default::default() })
                .unwrap();
            let output = [trace.output(0).unwrap(), trace.output(1).unwrap()].concat();
            (
                output.iter().zip(&vectors).map(|(after, before)| (after - before).abs()).sum::<f32>()
                    / output.len() as f32,
                alarms(&trace.report()),
            )
        };
        let (healthy, broken) = (change(None), change(Some(Bug::NoResidual)));
        average += healthy.0 / 20.0;
        assert!(healthy.1.is_empty(), "seed {seed}: {healthy:?}");
        assert!(broken.0 > 1.0 && broken.1 == [Rule::Residual], "seed {seed}: {broken:?}");
    }
    assert!((0.10..0.18).contains(&average), "{average}");
}

#[test]
fn each_bug_that_a_fresh_model_can_show_is_its_only_alarm() {
    let cases = [
        (Bug::NoResidual, Rule::Residual),
        (Bug::NoPositions, Rule::NoPositions),
        (Bug::MaskForgotten, Rule::PaddingLeak),
        (Bug::MaskInverted, Rule::InvertedMask),
        (Bug::MaskedRow, Rule::NonFinite),
        (Bug::DropoutOn, Rule::Dropout),
    ];
    for (seed, (bug, rule)) in (0..30).zip(cases.iter().cycle()) {
        assert_eq!(
            alarms(&with_bug(json!({"seed": seed}), &text().padded_to(15), *bug)),
            [*rule],
            "{bug}, seed {seed}"
        );
    }
    let dropout = with_bug(json!({}), &text(), Bug::DropoutOn);
    assert!(dropout.findings[0].message.contains("p ≈ 0.10"), "{}", dropout.findings[0].message);
    assert_eq!(alarms(&with_bug(json!({}), &text(), Bug::NoScale)), [Rule::ScoreScale]);
}

#[test]
fn nan_in_the_input_is_one_finding_that_points_at_the_input() {
    let mut vectors = normal(1, 10 * 64);
    vectors[200] = f32::NAN;
    let report = run(json!({}), &Input::vectors(vectors, [1, 10, 64])).report();
    assert_eq!(rules(&report), [Rule::NonFinite]);
    assert!(report.findings[0].message.contains("input to layer 0"));
    assert!(
        report.verdict.contains("240 of 240 rows are faulty") && report.verdict.contains("cannot be judged"),
        "{}",
        report.verdict
    );
}

#[test]
fn a_row_with_no_key_is_zeros_and_is_reported() {
    let trace = run(json!({}), &Input::vectors(normal(1, 2 * 4 * 64), [2, 4, 64]).with_lengths([4, 0]));
    assert_eq!(trace.attention(0, 0, 1).unwrap(), [0.0; 16]);
    assert_eq!(alarms(&trace.report()), [Rule::ZeroRow]);
}

#[test]
fn one_token_has_a_weight_of_1_and_that_is_no_fault() {
    let trace = run(json!({}), &Input::text("one"));
    assert_eq!(trace.attention(0, 0, 0).unwrap(), [1.0]);
    assert_eq!(rules(&trace.report()), []);
}

#[test]
fn text_is_read_by_words_and_single_cjk_characters_and_cut_with_a_note() {
    let trace = run(json!({}), &Input::text("Don't 你好カナ한글 👩‍👩‍👧, <b>"));
    assert_eq!(trace.tokens(), ["Don't", "你", "好", "カ", "ナ", "한", "글", "👩‍👩‍👧", ",", "<", "b", ">"]);
    let cut = run(json!({"maxTokens": 5}), &text());
    assert_eq!((cut.queries(), rules(&cut.report())), (5, vec![Rule::Uniform, Rule::Truncated]));
}

#[test]
fn tokens_collapse_in_a_deep_post_ln_stack_and_not_with_deepnorm() {
    let collapses = |scale| {
        rules(&run(json!({"layers": 48, "init": "xavier", "residualScale": scale}), &text()).report())
            .contains(&Rule::TokenCollapse)
    };
    assert_eq!([collapses("none"), collapses("deepnorm")], [true, false]);
}

#[test]
fn heads_get_the_first_label_that_fits_with_exact_statistics() {
    const SIZE: usize = 20;
    let head = |weight: &dyn Fn(usize, usize) -> f32| {
        of_map(SIZE, weight, &ImportOptions::default()).heads.remove(0).remove(0)
    };
    let on = |target: fn(usize) -> usize| head(&|query, key| if key == target(query) { 0.81 } else { 0.01 });
    assert_eq!(on(|query| query.saturating_sub(1)).label, Label::Previous);
    assert_eq!(on(|query| (query + 1) % SIZE).label, Label::Next);
    assert_eq!(on(|query| query).label, Label::Own);
    assert_eq!(on(|query| query ^ 2).label, Label::Local);
    assert_eq!(on(|query| (query + 10) % SIZE).label, Label::Sparse);
    assert_eq!((on(|_| 7).label, on(|_| 7).sink), (Label::Sink, Some("7".into())));
    assert_eq!(head(&|_, _| 0.05).label, Label::Broad);

    let five = head(&|query, key| if (query + key) % 4 == 1 { 0.2 } else { 0.0 });
    assert_eq!(five.label, Label::Mixed);
    assert_close(&[five.entropy, five.effective_keys, five.mean_max], &[5_f32.ln() / 20_f32.ln(), 5.0, 0.2], 1e-5);
    assert_close(&[on(|query| (query + 10) % SIZE).mean_distance.unwrap()], &[0.8 * 10.0 + 0.01 * 133.0], 1e-4);
}

#[test]
fn sums_that_are_wrong_in_other_ways_are_not_called_dropout() {
    let causal_sigmoid = of_map(
        12,
        |query, key| if key <= query { 0.151_7 + 0.001_3 * key as f32 } else { 0.0 },
        &ImportOptions::default(),
    );
    let one_row_doubled =
        of_map(12, |query, key| f32::from(key < 7) / if query == 3 { 3.5 } else { 7.0 }, &ImportOptions::default());
    assert_eq!(alarms(&causal_sigmoid), [Rule::RowSum]);
    assert_eq!((alarms(&one_row_doubled), one_row_doubled.findings[0].row), (vec![Rule::RowSum], Some(3)));
}
