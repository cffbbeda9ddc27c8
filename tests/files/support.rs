//! Reading fixtures, and comparing with them.

use std::path::{Path, PathBuf};

use attnscope::{File, Finding, Options, Result, Severity, Trace};
use base64::prelude::{BASE64_STANDARD, Engine};
use serde::de::DeserializeOwned;
use serde_json::Value;

pub fn path(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures").join(name)
}

pub fn read(path: &Path) -> File {
    let bytes = std::fs::read(path).unwrap_or_else(|error| panic!("{}: {error}", path.display()));
    File::new(path.file_name().unwrap().to_str().unwrap(), bytes)
}

/// A fixture, or every file under a folder of them, named by its path within that folder.
pub fn fixture(name: &str) -> Vec<File> {
    let Ok(entries) = std::fs::read_dir(path(name)) else { return vec![read(&path(name))] };
    let mut files = Vec::new();
    for entry in entries {
        let entry = entry.unwrap().path();
        if !entry.is_dir() {
            files.push(read(&entry));
            continue;
        }
        let folder = entry.file_name().unwrap().to_str().unwrap();
        for file in fixture(&format!("{name}/{folder}")) {
            files.push(File::new(format!("{folder}/{}", file.name), file.bytes));
        }
    }
    files.sort_by(|a, b| a.name.cmp(&b.name));
    files
}

pub fn json<T: DeserializeOwned>(name: &str) -> T {
    serde_json::from_slice(&read(&path(name)).bytes).unwrap()
}

pub fn parse<T: DeserializeOwned>(value: &Value) -> T {
    serde_json::from_value(value.clone()).unwrap()
}

pub fn heads(count: usize) -> Options {
    Options { heads: Some(count), ..Options::default() }
}

pub fn floats(base64: &Value) -> Vec<f32> {
    let bytes = BASE64_STANDARD.decode(base64.as_str().unwrap()).unwrap();
    bytes.as_chunks().0.iter().map(|&value| f32::from_le_bytes(value)).collect()
}

/// The largest difference; infinite if there is a NaN.
pub fn distance(actual: &[f32], expected: &[f32]) -> f32 {
    assert_eq!(actual.len(), expected.len());
    let gaps = actual.iter().zip(expected).map(|(a, b)| (a - b).abs());
    gaps.map(|gap| if gap.is_nan() { f32::INFINITY } else { gap }).fold(0.0, f32::max)
}

/// [layers, batch, heads, queries, keys]
pub fn all_maps(trace: &Trace) -> Vec<f32> {
    let mut values = Vec::new();
    for layer in 0..trace.layers() {
        for item in 0..trace.items() {
            (0..trace.heads()).for_each(|head| values.extend(trace.attention(layer, head, item).unwrap()));
        }
    }
    values
}

/// The errors and warnings.
pub fn alarms(trace: &Trace) -> Vec<Finding> {
    trace.report().findings.into_iter().filter(|finding| finding.severity != Severity::Note).collect()
}

#[track_caller]
pub fn assert_refused<T>(result: Result<T>, code: &str, words: &[&str]) {
    let Err(error) = result else { panic!("accepted, instead of {code} with {words:?}") };
    assert_eq!(error.code(), code, "{error}");
    words.iter().for_each(|word| assert!(error.to_string().contains(word), "\"{error}\" lacks \"{word}\""));
}

/// Replaces text in one of the files. In a binary file the two must be equally long.
pub fn edited(mut files: Vec<File>, name: &str, old: &str, new: &str) -> Vec<File> {
    let bytes = &mut files.iter_mut().find(|file| file.name == name).unwrap().bytes;
    let at = bytes.windows(old.len()).position(|window| window == old.as_bytes()).expect(old);
    bytes.splice(at..at + old.len(), new.bytes());
    files
}
