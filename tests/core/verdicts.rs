//! A verdict claims what was tested and no more, whichever way the evidence came.

use std::ops::ControlFlow;

use attnscope::{Bug, Cause, Explanation, ImportOptions, Level, TrainOptions, explain, import_attention};
use serde_json::json;

use super::*;

const IDS: [u32; 12] = [3, 5, 7, 11, 9, 2, 4, 6, 1, 8, 10, 12];

fn model(seed: u64) -> Model {
    let config = json!({"dModel": 16, "heads": 2, "layers": 2, "init": "xavier", "causal": true, "seed": seed});
    Model::random(&options(config)).unwrap()
}

/// [layer][item][head][query][key]
fn maps(trace: &Trace) -> Vec<Vec<Vec<Vec<Vec<f32>>>>> {
    let map = |layer, head| trace.attention(layer, head, 0).unwrap().chunks(trace.keys()).map(Vec::from).collect();
    (0..trace.layers()).map(|layer| vec![(0..trace.heads()).map(|head| map(layer, head)).collect()]).collect()
}

fn explained(weights: &Model, maps: serde_json::Value) -> Explanation {
    let mut files = weights.save().unwrap();
    files.push(File::new("input.json", json!({"input_ids": [IDS]}).to_string()));
    files.push(File::new("attention.json", json!({"attentions": maps, "causal": true}).to_string()));
    explain(&files, &Options::default()).unwrap()
}

fn planted(model: &Model, bug: Option<Bug>) -> Trace {
    model.run(&Input::ids(IDS), &RunOptions { bug, ..Default::default() }).unwrap()
}

#[test]
fn what_the_maps_prove_stands_when_the_weights_explain_nothing() {
    let twice = explained(&model(1), json!(maps(&planted(&model(2), Some(Bug::SoftmaxTwice)))));
    assert_eq!((twice.level, twice.bug), (Level::Error, Some(Cause::SoftmaxTwice)), "{}", twice.headline);

    let mut leaking = maps(&planted(&model(1), None));
    leaking[0][0][1][2] = vec![1.0 / 12.0; 12];
    let leak = explained(&model(1), json!(leaking));
    let rules: Vec<Rule> = leak.findings.iter().map(|finding| finding.rule).collect();
    assert_eq!(
        (leak.headline.as_str(), &rules[..2]),
        ("Attention on later tokens", &[Rule::FutureLeak, Rule::Mismatch][..])
    );
}

#[test]
fn numbers_that_are_not_understood_are_a_question_and_no_error() {
    let other = explained(&model(1), json!(maps(&planted(&model(2), None))));
    assert_eq!((other.agrees, other.level, other.bug), (false, Level::Warning, None));
    assert!(other.verdict.contains("or a design that is not known here"), "{}", other.verdict);
}

#[test]
fn every_clean_verdict_says_what_was_not_tested_and_none_says_correct() {
    let trace = planted(&model(1), None);
    let file = File::new("maps.json", json!({"attentions": maps(&trace)}).to_string());
    let saved = import_attention(&[file], &ImportOptions::default()).unwrap();
    let fit = explained(&model(1), json!(maps(&trace)));
    assert_eq!(
        fit.headline,
        "Matches a causal Post-LN encoder with ReLU and 2 heads; padding masks and the output not tested"
    );
    for (verdict, untested) in [
        (trace.report().verdict, "padding masks and the splitting of heads."),
        (saved.report().verdict, "padding masks, the scale, the splitting of heads, residuals, norms,"),
        (fit.verdict, "padding masks and the output."),
    ] {
        assert!(verdict.contains(&format!("Not tested: {untested}")) && !verdict.contains("correct"), "{verdict}");
    }
}

#[test]
fn the_first_difference_is_the_first_and_not_the_largest() {
    let model = model(1);
    let run = |ids: [u32; 12]| model.run(&Input::ids(ids), &RunOptions::default()).unwrap();
    for first_changed in 1..10 {
        let mut other = IDS;
        other[first_changed..].reverse();
        let findings = run(IDS).compare(&run(other)).unwrap().findings;
        let [finding] = &findings[..] else { panic!("{findings:?}") };
        assert_eq!((finding.layer, finding.head, finding.row), (Some(0), Some(0), Some(first_changed)));
        assert_eq!((finding.rule, finding.severity), (Rule::Mismatch, Severity::Note));
    }
}

#[test]
fn one_wrong_row_is_not_lost_among_many_or_taken_for_rounding() {
    let model = Model::random(&options(json!({"layers": 1, "init": "xavier"}))).unwrap();
    let trace = model.run(&Input::ids((0..200).collect::<Vec<u32>>()), &RunOptions::default()).unwrap();
    let mut maps = maps(&trace);
    let row = &mut maps[0][0][5][77];
    (row[3], row[4]) = (row[3] * 0.99, row[4] + row[3] * 0.01);
    let file = File::new("maps.json", json!({"attentions": maps}).to_string());
    let saved = import_attention(&[file], &ImportOptions::default()).unwrap();
    let first = &trace.compare(&saved).unwrap().findings[0];
    assert_eq!((first.severity, first.cause, first.head, first.row), (Severity::Warning, None, Some(5), Some(77)));
}

#[test]
fn huge_scores_from_a_wild_learning_rate_are_no_wrong_softmax() {
    for (seed, rate) in [(1, 0.3), (2, 0.3), (3, 0.3), (4, 1.0), (5, 3.0), (6, 30.0)] {
        let options =
            TrainOptions { learning_rate: Some(rate), steps: Some(150), seed: Some(seed), ..Default::default() };
        let model = attnscope::train(&options, |_| ControlFlow::Continue(())).unwrap().model;
        for text in ["1 2 3 4 5 6 7 8", "9 9 0 4 4 1 7 3", "5 0 2 8 6 3 3 1"] {
            let report = model.run(&Input::text(text), &RunOptions::default()).unwrap().report();
            assert_eq!(
                alarms(&report).into_iter().find(|&rule| rule != Rule::Saturated),
                None,
                "{:?}",
                report.findings
            );
        }
    }
}

#[test]
fn a_training_run_that_is_cancelled_says_how_far_it_got() {
    let stop_at_7 =
        |step: &attnscope::Step| if step.step == 7 { ControlFlow::Break(()) } else { ControlFlow::Continue(()) };
    let findings =
        attnscope::train(&TrainOptions { steps: Some(300), ..Default::default() }, stop_at_7).unwrap().findings;
    assert_eq!((findings.len(), findings[0].rule, findings[0].severity), (1, Rule::Unfinished, Severity::Note));
    assert!(findings[0].message.contains("7 of its 300 steps"), "{}", findings[0].message);
}
