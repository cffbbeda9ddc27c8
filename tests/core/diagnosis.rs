//! Each rule fires on its fault and stays quiet on a healthy model. tests/files covers the faults that only files can have.

use attnscope::{Bug, Cause, ImportOptions, Label, Level, import_attention};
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
fn flat_rows_among_few_keys_are_no_habit() {
    let config = json!({"preset": "javascript", "causal": true, "attention": {"kind": "local", "radius": 1}});
    let flat = run(config, &text()).report();
    assert!(flat.heads.iter().flatten().all(|head| head.label == Label::Broad));
    let sharp = of_map(2, |query, key| if query == key { 0.9 } else { 0.1 }, &ImportOptions::default());
    assert_eq!(sharp.heads[0][0].label, Label::Own);
}

#[test]
fn one_hot_rows_on_a_short_input_are_not_passed_off_as_sparsity() {
    let doubt = "it takes 8 tokens to tell";
    let short = Input::text("the cat sat on the mat");
    assert!(run(json!({"preset": "pytorch"}), &short).report().verdict.contains(doubt));
    assert!(!run(json!({"preset": "pytorch"}), &text()).report().verdict.contains(doubt));
    assert!(!run(json!({}), &short).report().verdict.contains(doubt));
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

fn of_json(file: serde_json::Value) -> Report {
    import_attention(&[File::new("maps.json", file.to_string())], &ImportOptions::default()).unwrap().report()
}

#[test]
fn no_scale_and_no_norm_are_told_apart_in_untrained_models() {
    for (seed, preset) in (0..8).zip(["default", "javascript", "numpy", "pytorch"].iter().cycle()) {
        for bug in [Bug::NoScale, Bug::NoNorm] {
            let config = json!({"preset": preset, "seed": seed, "layers": 2, "norm": (["post", "pre"][seed / 4])});
            let first = &with_bug(config, &text(), bug).findings[0];
            assert_eq!(
                (first.cause, first.layer, first.alternatives.len()),
                (Some(bug.into()), Some(0), 0),
                "{preset}"
            );
        }
    }
}

#[test]
fn correct_settings_that_look_odd_raise_no_alarm() {
    let repeating = Input::text("the dog saw the cat and the cat saw the dog run");
    for seed in 0..4 {
        for mut config in [
            json!({"cloned": true, "init": "xavier", "heads": 1}),
            json!({"embeddingInit": "uniform", "dModel": 512, "layers": 1, "init": "xavier"}),
            json!({"attention": {"kind": "linformer", "k": 2}}),
            json!({"dModel": 2, "heads": 1, "norm": "pre"}),
        ] {
            config["seed"] = json!(seed);
            assert_eq!(alarms(&run(config.clone(), &repeating).report()), [], "{config}");
        }
    }
}

#[test]
fn an_inverted_mask_is_named_with_an_unpadded_item_and_under_a_causal_mask() {
    let batch = Input::batch(vec![vec![1, 2, 3, 4, 5], vec![1, 2, 3]]);
    for causal in [false, true] {
        let report = with_bug(json!({"causal": causal}), &batch, Bug::MaskInverted);
        assert_eq!((alarms(&report), report.findings[0].cause), (vec![Rule::InvertedMask], Some(Cause::MaskInverted)));
    }
    // With a finite fill, the item that has no padding is flat.
    let (flat, on_padding) = ([[0.25; 4]; 4], [[0.0, 0.0, 0.625_1, 0.374_9]; 4]);
    let file = of_json(json!({"attentions": [[[flat], [on_padding]]], "attention_mask": [[1, 1, 1, 1], [1, 1, 0, 0]]}));
    assert_eq!((alarms(&file), file.findings[0].item), (vec![Rule::InvertedMask], Some(1)));
}

#[test]
fn dropout_on_two_words_is_dropout() {
    for seed in 0..20 {
        let report = with_bug(json!({"seed": seed}), &Input::text("two words"), Bug::DropoutOn);
        assert_eq!(
            (alarms(&report), report.findings[0].cause),
            (vec![Rule::Dropout], Some(Cause::DropoutOn)),
            "seed {seed}"
        );
    }
}

#[test]
fn a_leaking_head_keeps_its_statistics() {
    let report = with_bug(json!({}), &text().padded_to(15), Bug::MaskForgotten);
    assert!(report.heads.iter().flatten().all(|head| head.entropy > 0.9 && head.fault == Some(Rule::PaddingLeak)));
}

#[test]
fn a_report_that_judged_no_row_says_so() {
    let options = ImportOptions { padding: Some(vec![true; 3]), ..Default::default() };
    let report = of_map(3, |_, _| 0.9, &options);
    assert_eq!(
        (report.level, rules(&report)[0], &report.checked[..]),
        (Level::Warning, Rule::NoRows, &[Rule::NonFinite][..])
    );
    assert!(report.verdict.starts_with("No row was judged"), "{}", report.verdict);
}

#[test]
fn every_rule_is_checked_or_has_a_reason() {
    let reasons = |report: &Report| report.unchecked.iter().map(|unchecked| unchecked.rule).collect::<Vec<_>>();
    assert_eq!(reasons(&run(json!({}), &text().padded_to(14)).report()), [Rule::FutureLeak, Rule::HeadsScrambled]);
    let file = of_map(3, |query, key| if query == key { 0.5 } else { 0.25 }, &ImportOptions::default());
    let lacking = "inverted-mask padding-leak future-leak heads-scrambled saturated score-scale residual unnormalised unchained no-positions";
    assert_eq!(reasons(&file).iter().map(|rule| rule.name()).collect::<Vec<_>>().join(" "), lacking);
    assert!(
        file.unchecked.iter().all(|unchecked| !file.checked.contains(&unchecked.rule) && !unchecked.reason.is_empty())
    );
}

#[test]
fn learned_sinks_are_told_from_a_mask_after_the_softmax() {
    let score = |query: usize, key: usize| (((query * 7 + key * 3) % 5) as f32 * 0.37).exp();
    let total = |query, keys| (0..keys).map(|key| score(query, key)).sum::<f32>();
    let causal = |query, key, total: f32| if key <= query { score(query, key) / total } else { 0.0 };
    let sinks = of_map(9, |query, key| causal(query, key, total(query, query + 1) + 2.0), &ImportOptions::default());
    let masked_after = of_map(9, |query, key| causal(query, key, total(query, 9)), &ImportOptions::default());
    assert_eq!((alarms(&sinks), sinks.level), (vec![Rule::PartialRows], Level::Warning));
    assert_eq!(alarms(&masked_after), [Rule::RowSum]);
}

#[test]
fn the_manual_lists_every_cause_with_its_lines_and_every_rule() {
    let causes = include_str!("../../docs/causes.md");
    for entry in attnscope::internal::diagnosis::catalogue::entries() {
        let section = format!(
            "### `{}`\n\n{}. {}\n\n```diff\n- {}\n+ {}\n```",
            entry.cause, entry.title, entry.advice, entry.wrong, entry.right
        );
        assert!(causes.contains(&section), "docs/causes.md lacks:\n{section}");
    }
    for rule in Rule::ALL {
        assert!(include_str!("../../docs/diagnosis.md").contains(&format!("`{rule}`")), "{rule}");
    }
}

#[test]
fn the_steps_of_a_generation_show_a_mask_that_starts_at_the_top_left() {
    let file = |cached_row: fn(usize, usize) -> f32| {
        let weight = |query: usize, key| {
            if query < 3 { f32::from(key <= query) / (query + 1) as f32 } else { cached_row(query, key) }
        };
        let map: Vec<Vec<f32>> = (0..6).map(|query| (0..6).map(|key| weight(query, key)).collect()).collect();
        of_json(json!([[&map, &map]]))
    };
    assert_eq!(file(|_, key| f32::from(key == 0)).findings[0].cause, Some(Cause::CausalMisaligned));
    assert_eq!(alarms(&file(|query, key| f32::from(key <= query) / (query + 1) as f32)), []);
}

#[test]
fn one_hot_rows_in_a_file_are_a_warning_unless_they_follow_a_design() {
    let one_hot = |winner: fn(usize) -> usize| {
        of_map(12, |query, key| if key == winner(query) { 0.998_9 } else { 0.000_1 }, &ImportOptions::default())
    };
    assert_eq!(rules(&one_hot(|query| 11 - query))[0], Rule::OneHot);
    for winner in [|query| query, |query| query * query % 7] {
        let first = &one_hot(winner).findings[0];
        assert_eq!(
            (first.rule, first.cause, &first.alternatives[..]),
            (Rule::Saturated, None, &[Cause::NoScale, Cause::NoNorm][..])
        );
    }
}

#[test]
fn a_head_that_was_switched_off_is_not_taken_for_a_tiled_mask() {
    let (heard, silent) = ([[0.625_1, 0.374_9]; 2], [[0.0; 2]; 2]);
    let first = &of_json(json!({"attentions": [[[heard, silent], [heard, silent]]]})).findings[0];
    assert_eq!((first.rule, first.cause, first.head), (Rule::ZeroRow, None, Some(1)));
    assert!(first.advice.contains("head_mask"));
}

#[test]
fn a_positive_fill_and_the_mask_of_another_item_are_noticed_and_not_misnamed() {
    let whole = [[0.125_1, 0.374_9, 0.3, 0.2]; 4];
    let first_two = [[0.625_1, 0.374_9, 0.0, 0.0]; 4];
    let report = |long, short| {
        of_json(json!({"attentions": [[[long], [short]]], "attention_mask": [[1, 1, 1, 1], [1, 1, 0, 0]]}))
    };
    assert_eq!(alarms(&report(whole, first_two)), []);
    for (report, rule) in [
        (report(whole, [[0.0, 0.0, 0.5, 0.5]; 4]), Rule::InvertedMask),
        (report(first_two, first_two), Rule::HiddenKeys),
    ] {
        assert_eq!((alarms(&report), report.findings[0].cause), (vec![rule], None));
    }
}
