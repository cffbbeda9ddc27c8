//! What `explain` says about PyTorch encoders of many layouts, which tests/reference/own_encoders.py runs and saves.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::Command;

use attnscope::{Cause, Explanation, File, Options};
use serde::Deserialize;

use crate::judge::Outcome;
use crate::{OUTCOMES, has_flag};

#[derive(Debug, Deserialize)]
struct Case {
    weights: String,
    run: String,
    /// Those that the catalogue lacks start with "unknown".
    causes: Vec<String>,
    layer: Option<usize>,
    saving: String,
}

impl Case {
    fn row(&self) -> String {
        match &self.causes[..] {
            [] => "A correct encoder".to_owned(),
            [cause] if cause.starts_with("unknown") => "A mistake that has no id".to_owned(),
            [cause] => format!("`{cause}`"),
            _ => "Two mistakes".to_owned(),
        }
    }

    /// For a correct encoder, "named" stands for agreement and "noticed" for an alarm with no cause.
    fn outcome(&self, explanation: &Explanation) -> Outcome {
        let is_made = |cause: &Cause| self.causes.iter().any(|made| made == cause.name());
        let fits = explanation.bug.iter().chain(&explanation.alternatives).any(is_made);
        let is_placed = explanation.layer == self.layer || self.saving == "last-layer";
        match explanation.bug {
            None if explanation.agrees && self.causes.is_empty() => Outcome::Named,
            None if explanation.agrees => Outcome::Missed,
            None => Outcome::Noticed,
            Some(_) if fits && is_placed => Outcome::Named,
            Some(_) => Outcome::Misnamed,
        }
    }
}

pub fn print_table() {
    let folder = write_cases();
    let read = |name: &str| File::new(name, std::fs::read(folder.join(name)).expect("the script wrote it"));
    let cases: Vec<Case> = serde_json::from_slice(&read("cases.json").bytes).expect("the script wrote it");
    let mut counts: BTreeMap<String, [usize; 4]> = BTreeMap::new();
    for case in cases.iter().step_by(if has_flag("--quick") { 5 } else { 1 }) {
        let result = attnscope::explain(&[read(&case.weights), read(&case.run)], &Options::default());
        let outcome = result.as_ref().map_or(Outcome::Noticed, |explanation| case.outcome(explanation));
        let column = OUTCOMES.iter().position(|&known| known == outcome).expect("every outcome is listed");
        counts.entry(case.row()).or_default()[column] += 1;

        let is_unknown = case.causes.iter().any(|cause| cause.starts_with("unknown"));
        if outcome != if is_unknown { Outcome::Noticed } else { Outcome::Named } || result.is_err() {
            eprintln!("{outcome:?}: {case:?}\n  {:?}", result.map(|explanation| explanation.verdict));
        }
    }
    println!("\n## `explain` on PyTorch encoders: named / only noticed / misnamed / missed\n");
    println!("| Mistake | With no options |\n| --- | --- |");
    for (row, outcomes) in counts {
        println!("| {row} | {} |", outcomes.map(|count| count.to_string()).join(" / "));
    }
}

fn write_cases() -> PathBuf {
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join("own-encoders");
    let script = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/reference/own_encoders.py");
    let python = std::env::var("ATTNSCOPE_PYTHON").expect("./dev sets ATTNSCOPE_PYTHON");
    let status = Command::new(python).arg(script).arg(&folder).status().expect("Python starts");
    assert!(status.success(), "the encoders could not be run");
    folder
}
