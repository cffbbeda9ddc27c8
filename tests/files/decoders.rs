//! Decoders and cross-attention against PyTorch (tests/reference/families.py).

use attnscope::{Bug, Input, Model, Options, Rule, RunOptions, SiteKind, Trace};
use serde_json::Value;

use crate::families::{assert_matches, case, cases, lengths, load, run};
use crate::support::*;

fn given(case: &Value) -> Input {
    Input::batch(parse(&case["ids"])).with_decoder_ids(parse(&case["decoderIds"]))
}

fn assert_decoded(name: &Value, trace: &Trace, lengths: &[usize], expected: &Value) {
    assert_matches(name, trace.decoder().unwrap(), lengths, &expected["decoder"]);
    assert_matches(name, trace.cross().unwrap(), lengths, &expected["cross"]);
}

#[test]
fn all_three_kinds_match_pytorch_on_a_padded_batch_with_no_alarm() {
    for case in cases("decoders").as_array().unwrap() {
        let loaded = load(case);
        let saved = Model::load(&loaded.save().unwrap(), &Options::default()).unwrap();
        for model in [loaded, saved] {
            let trace = run(&model, &given(case));
            assert_matches(&case["name"], &trace, &lengths(&case["ids"]), &case["self"]);
            assert_decoded(&case["name"], &trace, &lengths(&case["decoderIds"]), case);
            assert_eq!(alarms(&trace), [], "{}", case["name"]);
        }
    }
}

#[test]
fn a_decoder_writes_what_generate_writes_alone_and_in_a_batch() {
    for case in cases("decoders").as_array().unwrap() {
        let model = load(case);
        let sources: Vec<Vec<u32>> = parse(&case["ids"]);
        let batch = run(&model, &Input::batch(sources.clone()));
        for (item, expected) in parse::<Vec<Vec<u32>>>(&case["written"]).into_iter().enumerate() {
            let alone = run(&model, &Input::ids(sources[item].clone()));
            let decoder = alone.decoder().unwrap();
            assert_eq!(decoder.ids()[..decoder.queries().min(25)], expected, "{}", case["name"]);

            let states = decoder.output(0).unwrap();
            let in_batch = &batch.decoder().unwrap().output(item).unwrap()[..states.len()];
            assert!(distance(states, in_batch) < 1e-4, "{}", case["name"]);
            let was_stopped = alone.report().findings.iter().any(|finding| finding.rule == Rule::Truncated);
            assert_eq!(was_stopped, decoder.queries() == model.config().max_tokens.min(224));
        }
    }
}

#[test]
fn whisper_chooses_a_language_and_writes_no_suppressed_token() {
    let case = cases("sound");
    let samples: Vec<f32> = (0..8000).map(|at| (0.3 * f64::from(at)).sin() as f32).collect();
    let trace = run(&load(&case), &Input::audio(samples, 16_000));
    assert_eq!(trace.decoder().unwrap().ids(), parse::<Vec<u32>>(&case["written"][0]));
    assert_decoded(&case["name"], &trace, &lengths(&case["written"]), &case);
    assert_eq!(alarms(&trace), []);
}

#[test]
fn a_typed_target_is_shifted_as_labels_are() {
    let case = case("tokenizers", "t5_text");
    let input = Input::text("the cat").with_decoder_text(case["target"]["text"].as_str().unwrap());
    let trace = run(&load(&case), &input);
    let cross = trace.cross().unwrap();
    assert_eq!(cross.ids(), parse::<Vec<u32>>(&case["target"]["ids"]));
    assert_eq!((cross.tokens().len(), cross.keys()), (cross.queries(), trace.keys()));
    assert_eq!(cross.norm_weighted(0, 0, 0).unwrap().len(), cross.queries() * cross.keys());
    assert!(!cross.svg(0, 0).unwrap().contains("Linformer"));
    assert_refused(cross.rollout(0), "unsupported", &["same tokens"]);
}

#[test]
fn silenced_heads_match_pytorch_and_are_no_bug() {
    let case = case("decoders", "bart");
    let model = load(&case);
    let options = RunOptions { ablate_decoder: vec![(0, 1)], ablate_cross: vec![(0, 0)], ..Default::default() };
    let silenced = model.run(&given(&case), &options).unwrap();
    assert_decoded(&case["name"], &silenced, &lengths(&case["decoderIds"]), &case["silenced"]);

    let findings = run(&model, &given(&case)).compare(&silenced).unwrap().findings;
    let found: Vec<_> = findings.iter().map(|finding| (finding.rule, finding.site)).collect();
    assert_eq!(found, [(Rule::Silenced, SiteKind::Decoder), (Rule::Silenced, SiteKind::Cross)]);
}

#[test]
fn a_bug_is_planted_in_the_encoder_and_blamed_on_it_alone() {
    let case = case("decoders", "bart");
    let model = load(&case);
    let input = Input::batch(vec![(4..16).collect(), (20..29).collect()]);
    let correct = run(&model, &input);
    for &bug in Bug::ALL {
        let wrong = model.run(&input, &RunOptions { bug: Some(bug), ..Default::default() }).unwrap();
        assert_eq!(wrong.cross().unwrap().keys(), 12);
        let mut findings = alarms(&wrong);
        findings.extend(correct.compare(&wrong).map_or(Vec::new(), |comparison| comparison.findings));
        let in_decoder: Vec<_> = findings.iter().filter(|finding| finding.site != SiteKind::SelfAttention).collect();
        assert!(in_decoder.iter().all(|finding| finding.cause.is_none()), "{bug}: {in_decoder:#?}");
    }
}

#[test]
fn what_a_decoder_cannot_take_is_refused() {
    let t5 = load(&case("tokenizers", "t5_text"));
    let source = Input::ids([5, 6]);
    let with_ids = |ids: Vec<Vec<u32>>| source.clone().with_decoder_ids(ids);
    for (input, words) in [
        (with_ids(vec![vec![0, 320]]), "out of range"),
        (with_ids(vec![vec![]]), "start token"),
        (with_ids(vec![vec![0], vec![0]]), "each of the 1 items"),
        (with_ids(vec![vec![0]]).with_decoder_text("a"), "not both"),
        (source.clone().with_decoder_text(" "), "empty"),
    ] {
        assert_refused(t5.run(&input, &RunOptions::default()), "invalid-input", &[words]);
    }
    let no_such_head = RunOptions { ablate_cross: vec![(0, 1)], ..Default::default() };
    assert_refused(t5.run(&source, &no_such_head), "invalid-input", &["the decoder has"]);
    let bart = load(&case("decoders", "bart"));
    assert_refused(bart.run(&with_ids(vec![vec![2; 141]]), &RunOptions::default()), "too-large", &["140"]);

    let encoder = load(&case("text", "t5_encoder"));
    assert_refused(encoder.run(&with_ids(vec![vec![0]]), &RunOptions::default()), "invalid-input", &["no decoder"]);
    assert_refused(encoder.run(&source, &no_such_head), "invalid-input", &["no decoder"]);
}
