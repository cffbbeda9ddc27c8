//! The page's check of a user's code, held to `explain` on the same files.

use attnscope::internal::formats;
use attnscope::internal::worker::events::Checked;
use attnscope::{Level, Options, explain};
use serde_json::Value;

use super::*;

fn cases(folder: &str) -> Vec<Value> {
    serde_json::from_slice(&fixture(&format!("{folder}/cases.json")).bytes).unwrap()
}

fn files_in<'a>(folder: &str, names: impl IntoIterator<Item = &'a str>) -> Vec<File> {
    names.into_iter().map(|name| fixture(&format!("{folder}/{name}"))).collect()
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap()
}

fn all_drops() -> Vec<Vec<File>> {
    let mut drops = Vec::new();
    for case in cases("layouts") {
        drops.push(files_in(&format!("layouts/{}", text(&case["file"])), ["weights.pt", "input.pt", "attention.pt"]));
    }
    for case in cases("tutorial") {
        drops.push(files_in("tutorial", [&case["file"], &case["beside"][0], &case["beside"][1]].map(text)));
    }
    // Each encoder has six runs, so this takes one or two of every encoder.
    for case in cases("explain").into_iter().step_by(5) {
        drops.push(files_in("explain", [&case["weights"], &case["run"]].map(text)));
    }
    drops
}

#[test]
fn the_page_answers_as_explain_does_and_its_fitted_encoder_is_not_blamed() {
    let mut wrong = Vec::new();
    for files in all_drops() {
        let expected = explain(&files, &Options::default()).unwrap();
        let mut browser = Browser::open(SMALL);
        browser.drop_files(files.clone());
        let verdict = browser.state.shown().map(|shown| shown.verdict());
        if verdict
            .as_ref()
            .is_none_or(|verdict| (verdict.level, &verdict.headline) != (expected.level, &expected.headline))
        {
            wrong.push(format!("{files:?}: {verdict:?} {:?}, not {}", browser.state.problems(), expected.headline));
        }
        if expected.level != Level::Ok {
            continue;
        }
        // Maps that were saved in part, or averaged, cannot be set beside a run's. But none may be said to differ.
        browser.act(Action::PreferModel(true));
        let comparison = browser.state.shown().and_then(|shown| shown.overview.comparison.clone());
        let differs = comparison.clone().and_then(Result::ok).is_some_and(|found| !found.findings.is_empty());
        if differs || !browser.state.is_current() {
            wrong.push(format!("{files:?}, as the weights' run: {comparison:?} {:?}", browser.state.problems()));
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}

#[test]
fn the_page_opens_on_the_first_maps_that_differ() {
    let opened_on = |file| {
        let mut browser = Browser::open(SMALL);
        browser.drop_files(files_in("tutorial", ["weights_3.pt", "input.pt", file]));
        assert!(browser.state.is_current());
        let selection = &browser.state.tabs.work().selection;
        (selection.layer, selection.item)
    };
    assert_eq!(opened_on("merge-no-transpose.pt").0, 1);
    // Only the second item has padding.
    assert_eq!(opened_on("mask-fill-zero.pt"), (0, 1));
    assert_eq!(opened_on("correct.pt"), (0, 0));
}

#[test]
fn show_me_leads_to_the_maps_that_a_mistake_changes() {
    let mut browser = Browser::open(SMALL);
    browser.drop_files(files_in("tutorial", ["weights_3.pt", "input.pt", "merge-no-transpose.pt"]));
    assert_eq!(browser.shown().first_alarm().unwrap().layer, Some(0));
    assert_eq!(browser.shown().where_alarm_shows().unwrap().layer, Some(1));
}

fn nested(values: &[f32], shape: &[usize]) -> Value {
    let Some((&length, rest)) = shape.split_first() else { return values[0].into() };
    values.chunks(values.len() / length).map(|part| nested(part, rest)).collect()
}

/// An encoder's run, and its weights with some modules under other names.
fn with_renamed(run: &str, modules: &[(&str, &str)]) -> Vec<File> {
    let (encoder, _) = run.split_once('-').unwrap();
    let weights = fixture(&format!("explain/{encoder}.pt"));
    let mut renamed = serde_json::Map::new();
    for tensor in &formats::read(&weights).unwrap().tensors {
        let new_name = |(old, new): &(&str, &str)| Some(format!("{new}{}", tensor.name.strip_prefix(old)?));
        let name = modules.iter().find_map(new_name).unwrap_or(tensor.name.clone());
        renamed.insert(name, nested(&tensor.values().unwrap(), &tensor.shape));
    }
    vec![File::new("weights.json", serde_json::to_vec(&renamed).unwrap()), fixture(&format!("explain/{run}.pt"))]
}

fn checked_by_page(files: Vec<File>) -> Checked {
    let mut browser = Browser::open(SMALL);
    browser.drop_files(files);
    browser.shown().overview.checked.clone().unwrap_or_else(|| panic!("{:?}", browser.state.problems()))
}

#[test]
fn tables_and_norms_whose_names_say_nothing_are_placed_by_the_numbers() {
    let table = ("pos_embed", "where");
    let last_norm = ("final_norm", "last");
    let cases: [(&str, &[(&str, &str)]); 7] = [
        ("scale_and_shift-0", &[table]),
        ("scale_and_shift-0", &[last_norm]),
        ("scale_and_shift-0", &[table, last_norm, ("embed", "E")]),
        ("scale_and_shift-2", &[table, last_norm]),
        ("conv1d-3", &[table, ("ln_f", "closing")]),
        ("side_by_side-0", &[table, ("layer_norm_emb", "opening")]),
        ("side_by_side-3", &[("layer_norm_emb", "opening")]),
    ];
    for (run, modules) in cases {
        let expected = explain(&with_renamed(run, &[]), &Options::default()).unwrap();
        let checked = checked_by_page(with_renamed(run, modules));
        assert_eq!(checked.headline, expected.headline, "{run} with {modules:?}");
        assert_eq!(checked.model.unused, [""; 0], "{run} with {modules:?}");
    }

    let explanation = explain(&with_renamed("scale_and_shift-0", &[table, last_norm]), &Options::default()).unwrap();
    assert_eq!(explanation.roles["where.weight"], "positions.weight");
    assert_eq!(explanation.roles["last.bias"], "final_norm.bias");
}

#[test]
fn where_nothing_fits_no_setting_counts_as_found_and_tensors_without_a_place_are_named() {
    // A table with such a name is a task head's.
    let failed = checked_by_page(with_renamed("scale_and_shift-0", &[("pos_embed", "classifier")]));
    assert_has(&failed.verdict, "No place was found for “classifier.weight”");
    for field in ["norm", "activation", "positions", "scaleEmbedding"] {
        assert!(failed.model.assumed.iter().any(|assumed| assumed == field), "{field}");
    }
    let misnamed = checked_by_page(with_renamed("side_by_side-0", &[("layer_norm_emb", "last")]));
    assert_has(&misnamed.verdict, "No place was found for “last.");
    let fitted = checked_by_page(with_renamed("scale_and_shift-0", &[]));
    assert!(!fitted.model.assumed.iter().any(|assumed| assumed == "norm" || assumed == "activation"));
}
