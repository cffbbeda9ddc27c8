//! RMSNorm, rotary positions and a free head width in models that are built here. `src/train/tests` holds them to PyTorch.

use attnscope::{Bug, Cause};
use serde_json::{Value, json};

use super::*;

fn variants() -> [Value; 3] {
    [
        json!({"init": "xavier", "positions": "rotary", "normStyle": "rms", "norm": "pre", "activation": "silu"}),
        json!({"init": "xavier", "positions": "rotary-pairs", "rotaryBase": 100, "heads": 3, "headWidth": 10}),
        json!({"init": "xavier", "normStyle": "rms", "heads": 2, "headWidth": 64}),
    ]
}

fn batch() -> Input {
    Input::batch(vec![vec![3, 5, 7, 3, 9, 2, 4, 8, 1, 6], vec![6, 1, 8, 2, 7, 9]])
}

#[test]
fn rotary_weights_depend_on_distance_and_not_on_place() {
    for positions in ["rotary", "rotary-pairs"] {
        let config = json!({"init": "xavier", "positions": positions, "attention": {"kind": "local", "radius": 2}});
        let map = run(config, &Input::ids([5, 9, 5, 7, 3].repeat(3))).attention(0, 1, 0).unwrap();
        let window = |query: usize| &map[query * 15 + query - 2..][..5];
        assert_close(window(2), window(12), 1e-6);
        // Keys 0 and 2 are the same token.
        assert!((window(2)[0] - window(2)[2]).abs() > 1e-3);
    }
}

#[test]
fn a_variant_raises_no_alarm_and_its_bugs_are_never_misnamed() {
    for config in variants() {
        let model = Model::random(&options(config.clone())).unwrap();
        let correct = model.run(&batch(), &RunOptions::default()).unwrap();
        assert_eq!(alarms(&correct.report()), []);
        for &bug in Bug::ALL.iter().filter(|&&bug| bug != Bug::BatchFirst) {
            let wrong = model.run(&batch(), &RunOptions { bug: Some(bug), ..Default::default() }).unwrap();
            let first_fault = wrong.report().findings.into_iter().find(|finding| finding.severity != Severity::Note);
            let findings: Vec<_> = first_fault.into_iter().chain(correct.compare(&wrong).unwrap().findings).collect();
            let cause = Cause::from(bug);
            let mut is_named = false;
            for finding in &findings {
                let names_it = finding.cause == Some(cause) || finding.alternatives.contains(&cause);
                assert!(names_it || finding.cause.is_none(), "{config}, {bug}: {finding:#?}");
                is_named |= names_it;
            }
            let is_idle = match bug {
                Bug::KeyHeadsTiled => true,
                Bug::CausalForgotten | Bug::CausalOffByOne => config["causal"] != true,
                Bug::ResidualNormed => config["norm"] != "pre",
                Bug::PositionsOverBatch => config["positions"].is_string(),
                Bug::ScaleDModel => config["headWidth"] == 64,
                _ => false,
            };
            assert_eq!(is_named, !is_idle, "{config}, {bug}: {findings:#?}");
        }
    }
}

#[test]
fn a_saved_variant_reopens_exactly() {
    for config in variants() {
        let model = Model::random(&options(config)).unwrap();
        let files = model.save().unwrap();
        let reopened = Model::load(&files, &Options::default()).unwrap();
        let [before, after] = [model, reopened].map(|model| model.run(&batch(), &RunOptions::default()).unwrap());
        assert_eq!(before.output(1).unwrap(), after.output(1).unwrap());
    }
}

#[test]
fn impossible_variants_are_refused() {
    for (config, code, words) in [
        (json!({"positions": "rotary", "headWidth": 5}), "invalid-config", "cannot be 5 wide"),
        (json!({"positions": "rotary-pairs", "dModel": 24}), "invalid-config", "cannot be 3 wide"),
        (json!({"rotaryBase": 0}), "invalid-config", "rotaryBase"),
        (json!({"headWidth": 100_000_000}), "too-large", "headWidth"),
    ] {
        let error = Model::random(&options(config)).unwrap_err();
        assert!(error.code() == code && error.to_string().contains(words), "{error}");
    }
}
