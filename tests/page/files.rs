//! The My files tab: its cards, its questions, its masks, and the check of a user's code.

use attnscope::internal::formats::write_npy;
use attnscope::internal::worker::requests::FileKind;
use attnscope::{Cause, Level};
use serde_json::{Value, json};

use super::browser::Disk;
use super::*;

pub const WEIGHTS: &str = "encoders/post_relu.safetensors";
pub const VECTORS: &str = "views/vectors.npy";

pub fn with(paths: &[&str]) -> Browser {
    let mut browser = Browser::open(SMALL);
    browser.drop_fixtures(paths);
    browser
}

pub fn type_padding(browser: &mut Browser, text: &str) {
    browser.edit_input(|input| input.lengths = text.into());
}

/// The attention of the fixtures' weights on their vectors, as a file that also holds its masks.
fn attention_made_with(change: impl FnOnce(&mut Browser)) -> File {
    let mut browser = with(&[WEIGHTS, VECTORS]);
    browser.answer_heads(4);
    change(&mut browser);
    browser.export(Format::Json)
}

fn edited(file: &File, change: impl FnOnce(&mut Value)) -> File {
    let mut value: Value = serde_json::from_slice(&file.bytes).unwrap();
    change(&mut value);
    File::new(&file.name, value.to_string())
}

pub fn checking(attention: File) -> Browser {
    let mut browser = Browser::open(SMALL);
    browser.drop_files(vec![fixture(WEIGHTS), fixture(VECTORS), attention]);
    browser
}

#[track_caller]
pub fn agrees(browser: &Browser) -> bool {
    assert!(browser.state.is_current(), "{:?}", browser.state.problems());
    let overview = &browser.shown().overview;
    overview.checked.as_ref().unwrap_or_else(|| panic!("not checked: {:?}", overview.comparison)).agrees
}

pub fn cause(browser: &Browser) -> Option<Cause> {
    browser.shown().first_alarm()?.cause
}

#[test]
fn three_files_in_any_order_are_checked_with_no_question() {
    let mut paths = [WEIGHTS, VECTORS, "views/correct.npy"];
    for _ in 0..3 {
        paths.rotate_left(1);
        let mut browser = Browser::open(SMALL);
        for path in paths {
            browser.drop_fixtures(&[path]);
        }
        assert!(agrees(&browser) && browser.state.open_question().is_none());
        assert_eq!(browser.shown().verdict().level, Level::Ok);
        assert_eq!(browser.drawn().figures.len(), 3);

        browser.drop_fixtures(&["views/no-scale.npy"]);
        assert_eq!((agrees(&browser), cause(&browser)), (false, Some(Cause::NoScale)));
    }
}

#[test]
fn the_files_own_masks_are_used_until_the_user_says_otherwise() {
    let mut browser = checking(attention_made_with(|maker| {
        maker.act(Action::SetCausal(Some(true)));
        type_padding(maker, "6");
    }));
    assert!(agrees(&browser));
    assert_has(&browser.state.tabs.files.about_padding().unwrap(), "6 real tokens, padded to 9");

    for (text, is_right) in [("7", false), ("1 1 1 1 1 1 0 0 0", true), ("tensor([[1, 1, 1, 1, 1, 1, 0, 0, 0]])", true)]
    {
        type_padding(&mut browser, text);
        assert_eq!(browser.shown().verdict().level == Level::Ok, is_right, "{text}");
    }
    browser.act(Action::SetCausal(Some(false)));
    assert_ne!(browser.shown().verdict().level, Level::Ok);
}

#[test]
fn code_that_ignores_the_masks_of_its_own_file_is_not_cleared() {
    let unmasked = attention_made_with(|_| {});
    assert!(agrees(&checking(unmasked.clone())));
    for (key, value) in [("causal", json!(true)), ("attention_mask", json!([[1, 1, 1, 1, 1, 1, 0, 0, 0]]))] {
        let browser = checking(edited(&unmasked, |file| file[key] = value));
        assert!(!agrees(&browser) && browser.shown().verdict().level == Level::Error, "{key}");
    }
}

#[test]
fn a_padding_that_does_not_fit_is_refused_beside_its_control() {
    let mut browser = checking(fixture("views/correct.npy"));
    for (text, words) in [("12", "9 tokens"), ("5 4", "for 2 items"), ("1 1 0", "3 long"), ("many", "“many”")] {
        type_padding(&mut browser, text);
        assert_has(&browser.problem(Place::Padding), words);
    }
    type_padding(&mut browser, "0 1 1 1 1 1 1 1 1");
    assert_eq!(browser.shown().verdict().findings[0].cause, Some(attnscope::Cause::MaskForgotten));
}

#[test]
fn the_mask_of_the_input_serves_the_attention_and_a_different_one_is_refused() {
    let ids = |mask: Value| {
        File::new("in.json", json!({ "ids": [[3, 1, 4, 1, 5, 9, 2, 6, 5]], "attention_mask": mask }).to_string())
    };
    let mut browser = with(&["views/correct.npy"]);
    assert_eq!(browser.shown().verdict().level, Level::Ok);
    browser.drop_files(vec![ids(json!([[1, 1, 1, 1, 1, 1, 1, 0, 0]]))]);
    assert_eq!(browser.shown().first_alarm().unwrap().rule.name(), "padding-leak");

    browser.drop_files(vec![attention_made_with(|maker| type_padding(maker, "6"))]);
    assert_has(&browser.problem(Place::Padding), "different padding");
}

#[test]
fn typed_masks_stay_for_the_next_try_of_the_same_code_only() {
    let mut browser = checking(fixture("views/correct.npy"));
    type_padding(&mut browser, "6");
    browser.drop_fixtures(&["views/gelu.npy"]);
    assert_eq!(browser.state.tabs.input().lengths, "6");

    browser.act(Action::OpenSample { path: "samples/mask_after_softmax.npy".into(), mask: "7".into() });
    assert!(browser.shown().overview.comparison.is_none() && browser.shown().verdict().level == Level::Error);
    browser.drop_fixtures(&["views/correct.npy"]);
    assert!(agrees(&browser));
}

#[test]
fn attention_is_diagnosed_while_the_weights_wait_for_an_input() {
    let browser = with(&[WEIGHTS, "attention/nan_row.npy"]);
    assert!(browser.name().starts_with("nan_row.npy") && browser.state.open_question().is_none());
    assert_eq!(browser.shown().first_alarm().unwrap().rule.name(), "non-finite");
}

#[test]
fn the_report_of_a_check_covers_the_attention_file() {
    for (bug, cause_name) in [(Bug::MaskForgotten, "mask-forgotten"), (Bug::DropoutOn, "dropout")] {
        let mut browser = checking(attention_made_with(|maker| maker.act(plant(bug))));
        assert_eq!(browser.shown().verdict().level, Level::Error);
        assert_has(&browser.export_text(Format::Markdown), cause_name);
    }
}

#[test]
fn a_typed_input_is_compared_with_the_attention_under_its_padding() {
    let checkpoint = ["families/bert/config.json", "families/bert/model.safetensors"];
    let type_ids = |browser: &mut Browser| {
        browser.edit_input(|input| *input = Input { kind: InputKind::Ids, ids: "2 7 9 3".into(), ..input.clone() });
    };
    let mut maker = with(&checkpoint);
    type_ids(&mut maker);
    maker.edit_masks(|masks| masks.padding = 2);

    let mut browser = Browser::open(SMALL);
    browser.drop_files(vec![fixture(checkpoint[0]), fixture(checkpoint[1]), maker.export(Format::Json)]);
    assert!(browser.name().starts_with("attention.json"));
    browser.act(Action::PreferModel(true));
    type_ids(&mut browser);
    assert_has(&browser.shown().verdict().detail, "agree");
    assert_eq!(browser.shown().overview.keys.len(), 6);
}

#[test]
fn a_check_shows_its_progress_and_can_be_cancelled_and_resumed() {
    let mut browser = Browser::open(SMALL);
    let drop = browser.dropping([WEIGHTS, VECTORS, "views/no-scale.npy"].map(fixture).into());
    browser.send(drop);
    while browser.state.check_progress().is_none() {
        assert!(!browser.is_idle());
        browser.finish_task(0);
        browser.step_engine();
        browser.deliver(0);
    }
    assert!(browser.state.shown().is_none(), "Build's run stands in for the answer");
    assert_eq!(browser.state.next_steps(), [NextStep::CancelCheck]);

    browser.act(Action::Check(false));
    assert!(browser.state.is_current() && browser.shown().overview.checked.is_none());
    assert!(browser.state.next_steps().contains(&NextStep::Check));
    browser.act(Action::Check(true));
    assert_eq!(cause(&browser), Some(Cause::NoScale));
}

#[test]
fn the_fitted_encoder_can_be_run_broken_and_pinned() {
    let mut browser = checking(fixture("views/no-scale.npy"));
    browser.act(Action::PreferModel(true));
    assert_eq!(browser.state.model_size(), (browser.shown().grid.shapes.len(), 4));
    browser.act(plant(Bug::NoScale));
    assert_has(&browser.shown().verdict().detail, "agree");
    browser.act(Action::Pin);
    let view = browser.view();
    browser.reload();
    assert_eq!(browser.view(), view);
}

#[test]
fn token_ids_fill_the_input_card_and_ask_for_weights() {
    let mut browser = with(&["tutorial/input.pt"]);
    assert_eq!(browser.state.open_question(), Some(OpenQuestion::WeightsForIds));
    assert!(browser.state.shown().is_none() && browser.state.problems().is_empty());
    browser.drop_fixtures(&["tutorial/weights_3.pt"]);
    browser.answer_heads(4);
    assert_has(&browser.name(), "weights_3.pt: 3 layers × 4 heads × 9 queries × 9 keys in a batch of 2");
}

#[test]
fn a_square_array_is_asked_about_unless_the_weights_or_a_card_settle_it() {
    let width = with(&[WEIGHTS]).state.tabs.files.weights.unwrap().opened.model.unwrap().config.d_model;
    let square = |size: usize| {
        let values: Vec<f32> = (0..size * size).map(|index| (index as f32).sin()).collect();
        vec![File::new("x.npy", write_npy(&[1, size, size], &values))]
    };
    let cards =
        |browser: &Browser| (browser.state.tabs.files.input.is_some(), browser.state.tabs.files.attention.is_some());

    let mut browser = Browser::open(SMALL);
    browser.drop_files(square(8));
    assert_eq!(browser.state.open_question(), Some(OpenQuestion::InputOrAttention));
    browser.act(Action::DecideFile(Some(FileKind::Input)));
    browser.reload();
    assert!(cards(&browser) == (true, false) && browser.state.is_current());

    for (size, expected) in [(width, (true, false)), (width + 1, (false, true))] {
        let mut browser = with(&[WEIGHTS]);
        browser.drop_files(square(size));
        assert_eq!(cards(&browser), expected);
    }
    let mut browser = with(&[WEIGHTS]);
    browser.choose_as(FileKind::Attention, square(width));
    assert_eq!(cards(&browser), (false, true));
}

#[test]
fn a_card_refuses_another_kind_of_file() {
    let mut browser = checking(fixture("views/correct.npy"));
    browser.choose_as(FileKind::Attention, vec![fixture("tutorial/weights_3.pt")]);
    assert_has(&browser.problem(Place::Files), "weights_3.pt holds weights, not attention");
    assert!(agrees(&browser));
}

#[test]
fn weights_that_fail_keep_neither_the_attention_beside_them_out_nor_the_old_weights_in() {
    let broken = || vec![fixture("families/bert/config.json"), File::new("model.safetensors", "cut")];
    let mut browser = checking(fixture("views/correct.npy"));
    let view = browser.view();
    browser.drop_files(broken());
    assert_has(&browser.problem(Place::Files), "model.safetensors");
    assert_eq!(browser.view(), view);

    browser.drop_files([broken(), vec![fixture("attention/nan_row.npy")]].concat());
    assert_has(&browser.problem(Place::Files), "model.safetensors");
    assert!(browser.state.tabs.files.weights.is_none() && browser.name().starts_with("nan_row.npy"));
}

#[test]
fn a_model_that_cannot_run_does_not_leave_the_last_one_on_show() {
    let mut browser = with(&[WEIGHTS, VECTORS]);
    browser.answer_heads(4);
    browser.drop_fixtures(&["families/bert/config.json", "families/bert/model.safetensors"]);
    assert_has(&browser.problem(Place::Input), "wide");
    assert!(browser.state.shown().is_none());
}

#[test]
fn a_folder_that_gives_no_files_or_only_blobs_is_explained() {
    let blobs = vec![File::new("models--a--b/blobs/0a1b2c", "{}"), File::new("models--a--b/refs/main", "0a")];
    for (files, words) in [(Vec::new(), "empty"), (blobs, "Hugging Face's cache")] {
        let mut browser = Browser::open(SMALL);
        browser.drop_files(files);
        let (_, message) = &browser.state.problems()[0];
        assert!(message.contains(words) && message.contains("symbolic links"), "{message}");
    }
}

#[test]
fn the_weights_are_described_again_under_corrected_roles() {
    let mut browser = with(&["own/unknown_names.safetensors"]);
    let weights = |browser: &Browser| browser.state.tabs.files.weights.clone().unwrap();
    let first = weights(&browser);
    let mut roles = first.roles().unwrap();
    *roles.values_mut().find(|role| *role == "query.weight").unwrap() = "ignore".into();
    browser.act(Action::AnswerWeights(WeightAnswers { roles: Some(roles), ..WeightAnswers::default() }));
    assert_has(&weights(&browser).opened.fault_of_roles.unwrap(), "query");
    assert_eq!(browser.state.open_question(), Some(OpenQuestion::Roles));

    browser.act(Action::AnswerWeights(WeightAnswers { roles: first.roles(), ..WeightAnswers::default() }));
    assert_eq!(weights(&browser).opened.model, first.opened.model);
}

/// The tab as version 1 stored it, with all three files and a mask that was typed for the attention.
fn stored_in_version_1(browser: &Browser, is_alone: bool) -> Disk {
    let mut saved = serde_json::to_value(browser.state.saved()).unwrap();
    saved["version"] = json!(1);
    let tab = saved["tabs"]["files"].take();
    let kept = |file: &Value, fields: &[&str]| -> Value {
        fields.iter().map(|&field| (field.to_owned(), file["opened"][field].clone())).collect()
    };
    saved["tabs"]["files"] = json!({
        "weights": {
            "key": tab["weights"]["key"],
            "opened": kept(&tab["weights"], &["name", "model", "assumed", "unused", "needs_heads"]),
            "answers": { "options": { "heads": 4 }, "roles": null, "roles_confirmed": false },
        },
        "vectors": { "key": tab["input"]["key"], "opened": kept(&tab["input"], &["name", "shape", "axes"]) },
        "attention": {
            "key": tab["attention"]["key"],
            "opened": kept(&tab["attention"], &["name", "shape", "axes"]),
            "answers": { "axes": "", "tokens": "", "target_tokens": "", "mask": "1 1 1 1 1 1 0 0 0", "causal": true },
        },
        "alone": is_alone,
        "work": { "input": { "kind": "vectors" }, "reference": "file" },
        "used": true,
    });
    Disk { state: Some(saved.to_string()), ..browser.disk.clone() }
}

#[test]
fn files_and_masks_that_version_1_stored_still_open() {
    let mut maker = with(&[WEIGHTS, VECTORS]);
    maker.answer_heads(4);
    maker.act(Action::SetCausal(Some(true)));
    type_padding(&mut maker, "6");
    let today = checking(maker.export(Format::Npy));

    let browser = Browser::visit(stored_in_version_1(&today, false), "", true, 1);
    assert!(agrees(&browser) && browser.state.problems().is_empty());
    assert_eq!(browser.state.tabs.files.chosen_causal(), Some(true));
    let alone = Browser::visit(stored_in_version_1(&today, true), "", true, 1);
    assert!(alone.name().starts_with("attention.npy") && alone.shown().overview.comparison.is_none());
}
