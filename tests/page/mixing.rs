//! A result is about the files and the settings that it names, and about no earlier ones.

use attnscope::Level;
use attnscope::internal::formats::write_npy;
use attnscope::internal::worker::requests::FileKind;
use serde_json::json;

use super::files::{VECTORS, WEIGHTS, agrees, checking, type_padding, with};
use super::*;

const CHECKPOINT: [&str; 2] = ["families/bert/config.json", "families/bert/model.safetensors"];

fn lstm() -> File {
    let matrix = |rows: usize| {
        let row = |row: usize| (0..8).map(|column| ((8 * row + column) as f32).sin()).collect::<Vec<_>>();
        json!((0..rows).map(row).collect::<Vec<_>>())
    };
    let mut weights = serde_json::Map::new();
    weights.insert("embedding.weight".into(), matrix(50));
    for layer in 0..2 {
        for part in ["ih", "hh"] {
            weights.insert(format!("lstm.weight_{part}_l{layer}"), matrix(32));
            weights.insert(format!("lstm.bias_{part}_l{layer}"), json!(vec![0.5; 32]));
        }
    }
    weights.insert("fc.weight".into(), matrix(3));
    weights.insert("fc.bias".into(), json!(vec![0.5; 3]));
    File::new("lstm.json", json!(weights).to_string())
}

#[test]
fn weights_that_make_no_encoder_never_turn_an_error_green() {
    let mut browser = checking(fixture("views/no-scale.npy"));
    browser.drop_files(vec![lstm()]);
    assert_has(&browser.problem(Place::Files), "lstm.json");
    assert_eq!(browser.shown().verdict().level, Level::Error);

    browser.choose_as(FileKind::Weights, vec![lstm()]);
    assert_eq!(browser.state.open_question(), Some(OpenQuestion::Roles), "{:?}", browser.state.problems());
    assert!(browser.state.shown().is_none());
}

#[test]
fn an_output_or_a_square_input_may_come_first() {
    let width = with(&[VECTORS]).state.tabs.files.input.unwrap().opened.shape.pop().unwrap();
    let mut browser = Browser::open(SMALL);
    browser.drop_files(vec![File::new("out.json", json!({ "output": [vec![vec![-0.5; width]; 9]] }).to_string())]);
    assert_has(browser.state.what_is_missing().unwrap(), "output is here");
    browser.drop_fixtures(&[WEIGHTS, VECTORS, "views/correct.npy"]);
    assert!(!agrees(&browser), "that output is wrong");

    let values: Vec<f32> = (0..width * width).map(|index| (index as f32).sin()).collect();
    for next in [WEIGHTS, "views/correct.npy"] {
        let mut browser = Browser::open(SMALL);
        browser.drop_files(vec![File::new("x.npy", write_npy(&[1, width, width], &values))]);
        browser.drop_fixtures(&[next]);
        assert_eq!(browser.state.tabs.files.input.unwrap().opened.name, "x.npy");
    }
}

#[test]
fn new_weights_beside_damaged_attention_are_not_checked_against_the_old() {
    let mut browser = checking(fixture("views/correct.npy"));
    let whole = fixture("tutorial/merge-in-the-only-layer.pt").bytes;
    let damaged = File::new("attention.pt", whole[..whole.len() / 2].to_vec());
    browser.drop_files(vec![fixture(CHECKPOINT[0]), fixture(CHECKPOINT[1]), damaged]);
    let problem = browser.problem(Place::Files);
    assert!(problem.contains("attention.pt") && problem.contains("cut off") && !problem.contains("EOCD"), "{problem}");
    assert!(browser.state.tabs.files.attention.is_none());
    assert_has(&browser.state.shelf_news().unwrap().name, "correct.npy");
}

#[test]
fn answers_survive_the_same_files_and_masks_do_not_reach_another_model() {
    let mut browser = checking(fixture("views/correct.npy"));
    browser.answer_heads(4);
    browser.act(Action::SetCausal(Some(true)));
    type_padding(&mut browser, "6");
    browser.act(Action::AnswerAttention(AttentionAnswers { tokens: "a b c d e f g h i".into(), ..Default::default() }));
    let answers = |browser: &Browser| {
        let files = &browser.state.tabs.files;
        let of_files = (files.weights.clone().unwrap().answers, files.attention.clone().unwrap().answers);
        (of_files, files.chosen_causal(), files.work.input.lengths.clone())
    };
    let before = answers(&browser);
    browser.drop_fixtures(&[WEIGHTS, VECTORS, "views/correct.npy"]);
    assert_eq!(answers(&browser), before);

    browser.drop_fixtures(&["tutorial/weights_1.pt", "tutorial/input.pt", "tutorial/merge-in-the-only-layer.pt"]);
    assert_eq!(answers(&browser), (Default::default(), None, String::new()));
}

#[test]
fn a_bias_follows_its_weight() {
    let weights = with(&["own/unknown_names.safetensors"]).state.tabs.files.weights.unwrap();
    let roles = weights.roles().unwrap();
    let name_of = |role: &str| roles.iter().find(|entry| entry.1 == role).unwrap().0;
    let changed = weights.changed_roles(name_of("query.weight"), "key.weight");
    assert_eq!((changed.len(), changed[name_of("query.bias")].as_str()), (2, "key.bias"));
    assert_eq!(weights.changed_roles(name_of("query.bias"), "key.bias").len(), 1);
}

#[test]
fn two_checkpoints_in_one_folder_are_named() {
    let mut browser = Browser::open(SMALL);
    browser.drop_fixtures(&["tutorial/weights_1.pt", "tutorial/weights_3.pt"]);
    assert_has(&browser.problem(Place::Files), "weights_1.pt and weights_3.pt are two checkpoints");
}

#[test]
fn a_tab_with_nothing_to_show_says_what_to_give_it_and_exports_nothing() {
    let mut browser = Browser::open(SMALL);
    assert_eq!(browser.state.what_is_missing(), None);
    for (tab, words) in [(Tab::Files, "Drop your"), (Tab::Pretrained, "Choose a model")] {
        browser.act(Action::SwitchTab(tab));
        assert_has(browser.state.what_is_missing().unwrap(), words);
        browser.act(Action::Export(Format::Csv));
        assert!(browser.downloads.is_empty() && !browser.state.has_model_in_view());
    }
}

#[test]
fn each_item_has_its_own_answer() {
    let mut browser = Browser::open(SMALL);
    browser.train(1);
    browser.edit_input(|input| input.text = "1 2 3\n4 5 6 7".into());
    browser.select(|selection| selection.item = 1);
    let of_batch = browser.shown().overview.answer.clone().unwrap();
    assert_eq!(of_batch.expected.iter().flatten().collect::<Vec<_>>(), ["7", "6", "5", "4"]);
    assert_eq!(of_batch.right_keys, [Some(3), Some(2), Some(1), Some(0)]);
    browser.edit_input(|input| input.text = "4 5 6 7".into());
    assert_eq!(browser.shown().overview.answer, Some(of_batch));
}

#[test]
fn typed_tokens_label_one_item_after_another() {
    let mut browser = Browser::open(SMALL);
    browser.drop_files(vec![File::new("maps.npy", write_npy(&[1, 2, 1, 2, 2], &[0.5; 8]))]);
    browser.select(|selection| selection.item = 1);
    for (tokens, of_item_1) in [("a b\nc d", ["c", "d"]), ("[['a', 'b'], ['e', 'f']]", ["e", "f"]), ("a b", ["0", "1"])]
    {
        let answers = AttentionAnswers { axes: "LBHQK".into(), tokens: tokens.into(), ..Default::default() };
        browser.act(Action::AnswerAttention(answers));
        assert_eq!(browser.shown().overview.keys, of_item_1);
    }
}

#[test]
fn the_token_to_read_and_the_kind_of_input_belong_to_one_text_and_one_model() {
    let mut browser = Browser::open(SMALL);
    browser.act(Action::ChooseModel(BERT.into()));
    let natural = browser.state.tabs.input().kind;
    browser.select(|selection| selection.token = Some(2));
    browser.edit_input(|input| input.ids = "2 7 4 9".into());
    assert_eq!(browser.state.tabs.work().selection.token, None);

    browser.edit_input(|input| input.kind = InputKind::Random);
    browser.act(Action::ChooseModel(GPT2.into()));
    browser.act(Action::ChooseModel(BERT.into()));
    assert_eq!(browser.state.tabs.input().kind, natural);
}

#[test]
fn under_dropout_steps_exports_the_weights_that_it_shows() {
    let mut browser = Browser::open(SMALL);
    browser.act(plant(Bug::DropoutOn));
    browser
        .select(|selection| *selection = Selection { view: View::Steps, step: "softmax".into(), ..selection.clone() });
    let csv = browser.export_text(Format::Csv);
    let weights = csv
        .lines()
        .filter(|line| line.starts_with('w'))
        .filter_map(|line| line.rsplit(',').next()?.parse::<f32>().ok());
    assert!((weights.sum::<f32>() - 1.0).abs() < 1e-4, "{csv}");
}

#[test]
fn a_zoomed_picture_is_of_what_is_in_sight() {
    let mut browser = Browser::open(SMALL);
    let words: Vec<String> = (0..48).map(|place| format!("w{place}x")).collect();
    browser.edit_input(|input| input.text = words.join(" "));
    browser.act(Action::SetZoom(Zoom { factor: 4.0, x: 1.0, y: 1.0 }));
    let svg = browser.export_text(SVG);
    assert!(svg.contains(">w36x<") && svg.contains(">w47x<") && !svg.contains(">w35x<"));
    assert_has(&svg, "12 of 48 queries");
}

#[test]
fn runs_of_other_sizes_stand_side_by_side() {
    let mut browser = Browser::open(SMALL);
    browser.act(Action::Pin);
    browser.edit_input(|input| input.text = "a b c".into());
    browser.act(Action::SetHeads(4));
    browser.act(Action::SelectHead((0, 3)));
    let [ours, pinned] = &browser.drawn().figures[..] else { panic!("two maps, and no difference") };
    assert!(ours.size() == (3, 3) && pinned.size().0 > 3);
    assert_eq!(pinned.title, "Pinned run: Layer 0, head 1");
}
