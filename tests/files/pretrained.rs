//! Real checkpoints, and what tests/reference/real_models.py recorded of them.

use std::path::PathBuf;

use attnscope::{File, Input, Model, Options, RunOptions, Trace};
use serde_json::Value;

use crate::support::*;

/// The files that tests/models.txt lists for a repository.
pub fn files(repo: &str) -> Vec<File> {
    let default = || std::env::home_dir().unwrap().join(".cache/attnscope/models");
    let folder = std::env::var_os("ATTNSCOPE_MODELS").map_or_else(default, PathBuf::from).join(repo);
    let line = include_str!("../models.txt").lines().find(|line| line.split(' ').nth(1) == Some(repo)).unwrap();
    line.split(' ').skip(2).map(|name| read(&folder.join(name))).collect()
}

pub fn load(repo: &str) -> Model {
    Model::load(&files(repo), &Options::default()).unwrap()
}

pub fn recorded(repo: &str) -> Vec<Value> {
    json(&format!("models/{}.json", repo.split_once('/').unwrap().1))
}

/// Compares rows of every head and the last token's output, and expects no error or warning.
pub fn check(repo: &str, trace: &Trace, case: &Value, tolerance: f32) {
    let mut sampled = Vec::new();
    for (layer, heads) in parse::<Vec<Vec<Vec<usize>>>>(&case["rows"]).iter().enumerate() {
        for (head, rows) in heads.iter().enumerate() {
            let map = trace.attention(layer, head, 0).unwrap();
            rows.iter().for_each(|row| sampled.extend(&map[row * trace.keys()..][..trace.keys()]));
        }
    }
    let (output, expected) = (trace.output(0).unwrap(), floats(&case["lastOutput"]));
    let scale = expected.iter().fold(1.0, |most: f32, value| most.max(value.abs()));
    let output_gap = distance(&output[output.len() - expected.len()..], &expected) / scale;
    let gap = distance(&sampled, &floats(&case["attention"]));
    println!("{repo}, {} tokens: attention within {gap:.1e}, output within {output_gap:.1e}", trace.keys());
    assert!(gap < tolerance && output_gap < tolerance, "{repo}");
    assert_eq!(alarms(trace), [], "{repo}");
}

/// Checks every recorded text, and gives their traces.
pub fn check_texts(repo: &str, model: &Model) -> Vec<Trace> {
    let run = |case: &Value| {
        let text = Input::text(case["text"].as_str().unwrap());
        let input = case["pair"].as_str().into_iter().fold(text, Input::with_pair);
        let trace = model.run(&input, &RunOptions::default()).unwrap();
        assert_eq!(trace.ids(), parse::<Vec<u32>>(&case["ids"]), "{repo}");
        check(repo, &trace, case, 1e-4);
        trace
    };
    recorded(repo).iter().map(run).collect()
}
