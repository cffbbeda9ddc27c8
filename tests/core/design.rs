//! Imports run one way (docs/architecture.md).

use std::path::Path;

/// A module may use those of its own rank and below.
const RANKS: &[&[&str]] = &[
    &["error", "limits", "config"],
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
    let paths = text.split("crate::").skip(1).flat_map(|rest| match rest.strip_prefix('{') {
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

#[test]
fn no_rule_reads_what_was_planted() {
    for name in ["rules", "signs", "rows", "layer", "coverage", "stats", "mod"] {
        let files = module(&format!("diagnosis/{name}"));
        assert!(!files.is_empty(), "{name}");
        for (file, text) in files {
            let code: String = text.lines().filter(|line| !line.trim_start().starts_with("//")).collect();
            assert!(!["wiring", "Wiring", "Bug", ".masks", ".pass()"].iter().any(|word| code.contains(word)), "{file}");
        }
    }
}

#[test]
fn only_the_wording_writes_a_finding() {
    for (file, text) in ["diagnosis", "trace", "import", "train"].into_iter().flat_map(module) {
        assert!(file.contains("wording") || !text.contains("Finding::new("), "{file}");
    }
}

#[test]
fn no_fold_of_the_engine_leaves_nan_to_the_cpu() {
    for (file, text) in RANKS.iter().copied().flatten().flat_map(|name| module(name)) {
        assert!(!text.contains("f32::max)") && !text.contains("f32::min)"), "{file}: use kernel::larger or smaller");
    }
}
