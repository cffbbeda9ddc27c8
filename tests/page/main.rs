//! The page's state against the real worker, with a stand-in for the browser between them.
#![cfg(not(target_arch = "wasm32"))]

mod answers;
mod browser;
mod checking;
mod comparing;
mod decoders;
mod exports;
mod files;
mod invariants;
mod keeping;
mod lessons;
mod links;
mod looks;
mod mixing;
mod models;
mod opening;
mod problems;
mod retraining;
mod sites;
mod training;
mod verdicts;
mod walks;

use attnscope::internal::page::*;
use attnscope::{Bug, File};
use browser::Browser;

/// A link to a model that runs in a millisecond.
const SMALL: &str = "v=1&dModel=8&heads=2&layers=2";

const SVG: Format = Format::Svg(Picture::View);

/// The models of the stand-in for the Hub. Each is a folder of the fixtures.
const BERT: &str = "families/bert";
const GPT2: &str = "families/gpt2";

fn fixture_path(path: &str) -> String {
    format!("{}/tests/fixtures/{path}", env!("CARGO_MANIFEST_DIR"))
}

fn fixture(path: &str) -> File {
    File::new(path.rsplit('/').next().unwrap(), std::fs::read(fixture_path(path)).unwrap())
}

fn plant(bug: Bug) -> Action {
    Action::Plant { bug: Some(bug), layer: None }
}

fn command(command: TrainingCommand) -> Action {
    Action::Training(TrainingAction::Command(command))
}

fn training_field(name: &str, text: &str) -> Action {
    Action::Training(TrainingAction::SetField(name.into(), text.into()))
}

#[track_caller]
fn assert_has(text: &str, part: &str) {
    assert!(text.contains(part), "“{part}” is not in: {text}");
}
