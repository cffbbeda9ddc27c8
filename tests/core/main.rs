//! The encoder, its diagnosis and its views, through the public API and the worker's messages.
#![cfg(not(target_arch = "wasm32"))]

mod causes;
mod design;
mod diagnosis;
mod languages;
mod properties;
mod steps;
mod surface;
mod variants;
mod verdicts;
mod views;
mod worker;

use attnscope::{Bug, File, Input, Model, Options, Report, Rule, RunOptions, Severity, Trace};

const SENTENCE: &str = "The animal didn't cross the street because it was too tired.";

fn options(json: serde_json::Value) -> Options {
    serde_json::from_value(json).unwrap()
}

fn run(json: serde_json::Value, input: &Input) -> Trace {
    Model::random(&options(json)).unwrap().run(input, &RunOptions::default()).unwrap()
}

fn rules(report: &Report) -> Vec<Rule> {
    report.findings.iter().map(|finding| finding.rule).collect()
}

/// The errors and warnings.
fn alarms(report: &Report) -> Vec<Rule> {
    rules(report).into_iter().filter(|rule| rule.severity() != Severity::Note).collect()
}

fn fixture(path: &str) -> File {
    let bytes = std::fs::read(format!("{}/tests/fixtures/{path}", env!("CARGO_MANIFEST_DIR"))).unwrap();
    File::new(path.rsplit('/').next().unwrap(), bytes)
}

/// The sharp encoder of tests/reference/mistakes.py, built so that the bug can act.
fn sharp_for(bug: Option<Bug>) -> Model {
    let causal = matches!(bug, Some(Bug::CausalForgotten | Bug::CausalOffByOne));
    let norm = if bug == Some(Bug::ResidualNormed) { "pre" } else { "post" };
    let config = serde_json::json!({
        "heads": 4, "positions": "sinusoidal", "scaleEmbedding": false, "activation": "relu", "norm": norm, "causal": causal,
    });
    Model::load(&[fixture("mistakes/weights.safetensors")], &options(config)).unwrap()
}

/// Seeded N(0, 1) values.
fn normal(seed: u64, count: usize) -> Vec<f32> {
    use rand::{RngExt, SeedableRng};
    let mut generator = rand_chacha::ChaCha8Rng::seed_from_u64(seed);
    (0..count).map(|_| generator.sample(rand_distr::StandardNormal)).collect()
}

#[track_caller]
fn assert_close(ours: &[f32], theirs: &[f32], tolerance: f32) {
    assert_eq!(ours.len(), theirs.len());
    for (index, (ours, theirs)) in ours.iter().zip(theirs).enumerate() {
        assert!((ours - theirs).abs() <= tolerance, "at {index}: {ours} against {theirs}");
    }
}
