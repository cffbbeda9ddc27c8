//! Imports run one way (docs/architecture.md).

use std::collections::BTreeMap;
use std::path::Path;

/// A module may use those of its own rank and below.
const RANKS: &[&[&str]] = &[
    &["error", "language", "Language", "limits", "config"],
    &["kernel", "formats"],
    &["nn"],
    &["model"],
    &["input"],
    &["checkpoint"],
    &["trace"],
    &["import"],
    &["diagnosis"],
    &["figure"],
    &["lesson"],
    &["train"],
    &["api", "Model", "Trace", "import_attention"],
    &["worker"],
    &["page"],
    &["js"],
];

/// Each source file under a path that is not a test, with its text.
fn sources(path: &Path) -> Vec<(String, String)> {
    let name = path.to_string_lossy().into_owned();
    match path.read_dir() {
        _ if path.file_stem().is_some_and(|stem| stem == "tests") => Vec::new(),
        Ok(entries) => entries.flat_map(|entry| sources(&entry.unwrap().path())).collect(),
        Err(_) => std::fs::read_to_string(path)
            .map(|text| (name, text.split("#[cfg(test)]\nmod tests {").next().unwrap().to_owned()))
            .into_iter()
            .collect(),
    }
}

fn module(name: &str) -> Vec<(String, String)> {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    [sources(&folder.join(name)), sources(&folder.join(format!("{name}.rs")))].concat()
}

/// The first name of each path that starts with `crate::`, also within braces.
fn imports(text: &str) -> Vec<&str> {
    fn first(path: &str) -> &str {
        path.trim().split(|char: char| !char.is_alphanumeric() && char != '_').next().unwrap()
    }
    // A macro's `$crate` is the way in from outside.
    let starts = text.match_indices("crate::").filter(|&(at, _)| !text[..at].ends_with('$'));
    let paths = starts.map(|(at, start)| &text[at + start.len()..]).flat_map(|rest| match rest.strip_prefix('{') {
        Some(list) => list.split('}').next().unwrap().split(',').collect(),
        None => vec![rest],
    });
    paths.map(first).collect()
}

#[test]
fn no_module_uses_one_above_it() {
    let rank = |name: &str| {
        RANKS.iter().position(|names| names.contains(&name)).unwrap_or_else(|| panic!("{name} has no rank"))
    };
    for &name in RANKS.iter().copied().flatten().filter(|name| name.chars().all(char::is_lowercase)) {
        assert!(!module(name).is_empty(), "{name}");
        for (file, text) in module(name) {
            for import in imports(&text) {
                assert!(rank(import) <= rank(name), "{file} uses {import}");
                assert!(
                    name != "formats" || rank(import) == 0 || import == name,
                    "{file} uses {import}, but formats knows no model"
                );
            }
        }
    }
}

#[test]
fn only_js_and_ui_touch_the_browser_and_no_family_is_named_below_checkpoint() {
    for (rank, names) in RANKS[..RANKS.len() - 1].iter().enumerate() {
        for (file, text) in names.iter().flat_map(|name| module(name)) {
            let code: String = text.lines().filter(|line| !line.trim_start().starts_with("//")).collect();
            assert!(
                !["web_sys", "js_sys", "wasm_bindgen::", "leptos"].iter().any(|browser| code.contains(browser)),
                "{file}"
            );
            assert!(
                rank > 3 || !["bert", "gpt", "whisper"].iter().any(|family| code.to_lowercase().contains(family)),
                "{file}"
            );
        }
    }
}

/// The files of the diagnosis that a file imports, as paths such as "search/replay". A folder stands for its mod.rs.
fn imports_in_diagnosis(file: &str, text: &str, files: &[String]) -> Vec<String> {
    let folder = file.rsplit_once('/').map_or("", |(folder, _)| folder);
    let parent = if file.ends_with("/mod") { folder.rsplit_once('/').map_or("", |(parent, _)| parent) } else { folder };
    let mut found = Vec::new();
    for statement in text.split("\nuse ").skip(1).chain(text.split("\npub use ").skip(1)) {
        let statement = statement.split(';').next().unwrap();
        let path = match statement.split_once("::").unwrap() {
            ("super", rest) => format!("{parent}::{rest}"),
            ("crate", rest) if rest.starts_with("diagnosis::") => rest["diagnosis::".len()..].to_owned(),
            (first, _) if file.ends_with("mod") && text.contains(&format!("mod {first};")) => {
                format!("{folder}::{statement}")
            }
            _ => continue,
        };
        let path = path.trim_start_matches("::");
        let (stem, names) = path.split_once('{').unwrap_or(("", path));
        for name in names.trim_end_matches('}').split(',').map(str::trim).filter(|name| !name.is_empty()) {
            let path = format!("{stem}{name}/").replace("::", "/");
            let holders = files.iter().filter(|file| path.starts_with(format!("{file}/").trim_end_matches("mod/")));
            let holder = holders.max_by_key(|file| file.trim_end_matches("mod").len());
            found.extend(holder.filter(|&holder| holder != file).cloned());
        }
    }
    found
}

#[test]
fn no_file_of_the_diagnosis_imports_another_in_a_circle() {
    let short = |file: &str| file.split_once("diagnosis/").unwrap().1.trim_end_matches(".rs").to_owned();
    let sources: Vec<_> = module("diagnosis").into_iter().map(|(file, text)| (short(&file), text)).collect();
    let files: Vec<String> = sources.iter().map(|(file, _)| file.clone()).collect();
    let mut left: BTreeMap<String, Vec<String>> =
        sources.iter().map(|(file, text)| (file.clone(), imports_in_diagnosis(file, text, &files))).collect();
    assert!(
        left["resolve"].contains(&"wording/mod".into()) && left["wording/mod"].contains(&"wording/findings".into())
    );
    while let Some(free) = left.iter().find(|(_, imports)| imports.iter().all(|import| !left.contains_key(import))) {
        left.remove(&free.0.clone());
    }
    assert!(left.is_empty(), "these are in a circle, or import one: {left:#?}");
}

#[test]
fn a_cause_is_named_in_few_files_and_never_by_the_search_the_live_check_or_the_lessons() {
    let files = module("");
    for cause in attnscope::Cause::ALL {
        let names = [format!("Cause::{cause:?}"), format!("Bug::{cause:?}"), format!("\"{cause}\"")];
        let naming = files.iter().filter(|(_, text)| names.iter().any(|name| text.contains(name)));
        let naming: Vec<&String> = naming.map(|(file, _)| file).collect();
        // The list of ids is one more.
        assert!((1..6).contains(&naming.len()), "{cause}: {naming:?}");
        for folder in ["explain/", "compare/", "search/", "live.rs", "lesson/", "wording/", "resolve.rs"] {
            assert!(!naming.iter().any(|file| file.contains(folder)), "{cause}: {naming:?}");
        }
    }
}

#[test]
fn no_fold_of_the_engine_leaves_nan_to_the_cpu() {
    for (file, text) in RANKS.iter().copied().flatten().flat_map(|name| module(name)) {
        assert!(!text.contains("f32::max)") && !text.contains("f32::min)"), "{file}: use kernel::larger or smaller");
    }
}
