//! Telling weights, inputs and attention apart by what the files hold.

use std::collections::BTreeMap;

use attnscope::internal::formats::{self, safetensors, write_npy};
use attnscope::internal::import::{Dropped, classify, classify_as};
use attnscope::{File, ImportOptions, Input};
use serde_json::{Value, json};

use crate::support::{all_maps, assert_refused, fixture, path, read};

fn named(name: &str, fixture_name: &str) -> File {
    File::new(name, read(&path(fixture_name)).bytes)
}

fn weights() -> File {
    named("w.pt", "tutorial/weights_3.pt")
}

fn maps() -> File {
    named("m.pt", "tutorial/correct-pre-gelu.pt")
}

fn of_json(name: &str, value: &Value) -> File {
    File::new(name, value.to_string())
}

/// Spread evenly from `least` to 1.
fn noise(shape: &[usize], least: f32) -> Vec<f32> {
    let share = |index: usize| (index as f32 * 0.618_034).fract();
    (0..shape.iter().product()).map(|index| least + share(index) * (1.0 - least)).collect()
}

fn npy(name: &str, shape: &[usize], least: f32) -> File {
    File::new(name, write_npy(shape, &noise(shape, least)))
}

/// The arrays of several files in one, each file's under a key.
fn joined(parts: &[(&str, File)]) -> File {
    let mut shapes = Vec::new();
    let mut values = Vec::new();
    for (key, file) in parts {
        for tensor in formats::read(file).unwrap().tensors {
            shapes.push((formats::child_name(key, &tensor.name), tensor.shape.clone()));
            values.push(tensor.values().unwrap());
        }
    }
    File::new("all.safetensors", safetensors::write(&shapes, BTreeMap::new(), |index| values[index].clone()).unwrap())
}

fn names(files: &[File]) -> Vec<&str> {
    files.iter().map(|file| file.name.as_str()).collect()
}

fn input_shape(dropped: &Dropped) -> &[usize] {
    &dropped.input.as_ref().expect("an input").shape
}

#[test]
fn names_and_order_do_not_matter() {
    let mut files = [
        named("attention.pt", "tutorial/weights_3.pt"),
        named("weights.pt", "tutorial/input.pt"),
        named("input.pt", "tutorial/correct-pre-gelu.pt"),
    ];
    for _ in 0..3 {
        files.rotate_left(1);
        let dropped = classify(&files[..]).unwrap();
        assert_eq!(names(&dropped.weights), ["attention.pt"]);
        assert_eq!(names(&dropped.attention), ["input.pt"]);
        assert_eq!(input_shape(&dropped), [2, 9]);
        assert_eq!(dropped.output.unwrap().shape, [2, 9, 24]);
        assert!(dropped.left_out.is_empty());
    }
}

#[test]
fn every_file_that_imports_is_attention_however_faulty() {
    for folder in ["attention", "reports", "saved", "maps", "mistakes", "views"] {
        for file in fixture(folder) {
            let files = [file];
            let Ok(trace) = attnscope::import_attention(&files, &ImportOptions::default()) else { continue };
            if files[0].name.contains("expected")
                || ["cases.json", "weights.safetensors", "vectors.npy"].contains(&&*files[0].name)
            {
                continue;
            }
            let dropped = classify(&[files[0].clone(), weights(), named("i.pt", "tutorial/input.pt")]).unwrap();
            assert_eq!(names(&dropped.attention), names(&files), "{folder}");
            assert_eq!(names(&dropped.weights), ["w.pt"]);
            let sorted = dropped.read_attention(&ImportOptions::default()).unwrap().trace;
            assert_eq!(sorted.shape_of(0), trace.shape_of(0), "{files:?}");
            assert_eq!(sorted.layers(), trace.layers(), "{files:?}");
        }
    }
}

#[test]
fn every_file_of_weights_is_weights_alone() {
    for file in fixture("own").into_iter().chain(fixture("encoders")).filter(|file| file.name != "cases.json") {
        let files = [file];
        let dropped = classify(&files[..]).unwrap();
        assert_eq!(names(&dropped.weights), names(&files));
        assert!(dropped.attention.is_empty() && dropped.input.is_none() && dropped.output.is_none(), "{files:?}");
    }
}

#[test]
fn inputs_are_not_taken_for_attention() {
    let cases: [(File, &[usize]); 7] = [
        (npy("rand.npy", &[1, 10, 24], 0.0), &[1, 10, 24]),
        (npy("square rand.npy", &[1, 16, 16], 0.0), &[1, 16, 16]),
        (npy("randn.npy", &[10, 24], -1.0), &[1, 10, 24]),
        (named("ids.pt", "tutorial/input.pt"), &[2, 9]),
        (of_json("ids.json", &json!([3, 1, 4])), &[1, 3]),
        (of_json("square ids.json", &json!([[3, 1], [4, 1]])), &[2, 2]),
        (of_json("ragged.json", &json!([[3, 1, 4], [4, 2]])), &[2, 3]),
    ];
    for (file, shape) in cases {
        for files in [vec![file.clone()], vec![maps(), file.clone(), weights()]] {
            let dropped = classify(&files[..]).unwrap();
            assert_eq!(input_shape(&dropped), shape, "{files:?}");
            assert!(!names(&dropped.attention).contains(&file.name.as_str()));
        }
    }
}

#[test]
fn a_square_array_is_settled_by_the_other_files_or_refused() {
    let square = |size| npy("x.npy", &[1, size, size], -1.0);
    assert_refused(classify(&[square(24)]), "bad-file", &["x.npy", "input vectors or raw attention scores"]);
    assert_eq!(input_shape(&classify(&[square(24), weights()]).unwrap()), [1, 24, 24]);
    assert_eq!(input_shape(&classify(&[square(24), maps()]).unwrap()), [1, 24, 24]);
    assert_eq!(names(&classify(&[square(9), weights()]).unwrap().attention), ["x.npy"]);
    assert_eq!(names(&classify(&[square(24), named("i.pt", "tutorial/input.pt")]).unwrap().attention), ["x.npy"]);
}

#[test]
fn a_tokenizers_output_gives_ids_and_padding() {
    let mut saved = json!({
        "input_ids": [[2, 7, 3], [2, 3, 0]],
        "token_type_ids": [[0, 0, 0], [0, 0, 0]],
        "attention_mask": [[1, 1, 1], [1, 1, 0]],
    });
    let expected = Input::batch(vec![vec![2, 7, 3], vec![2, 3, 0]]).with_lengths([3, 2]);
    let input = classify(&[of_json("a.json", &saved)]).unwrap().input.unwrap();
    assert_eq!(input.input, expected);

    let map = [[0.5, 0.5, 0.0]; 3];
    saved["attentions"] = json!([[[map], [map]]]);
    let dropped = classify(&[of_json("a.json", &saved)]).unwrap();
    assert!(dropped.weights.is_empty());
    assert_eq!(dropped.read_attention(&ImportOptions::default()).unwrap().trace.items(), 2);
    assert_eq!(dropped.input.unwrap().input, expected);
}

#[test]
fn saved_token_types_reach_the_model() {
    let model = attnscope::Model::load(&fixture("checkpoints/bert_added_tokens"), &Default::default()).unwrap();
    let run = |input: &Input| model.run(input, &Default::default()).unwrap();
    let pair = run(&Input::text("a").with_pair("b"));
    let saved = json!({ "input_ids": pair.ids(), "token_type_ids": [[0, 0, 0, 1, 1]] });
    let input = classify(&[of_json("a.json", &saved)]).unwrap().input.unwrap().input;
    assert_eq!(all_maps(&run(&input)), all_maps(&pair));
}

#[test]
fn a_mask_shows_that_the_tokens_come_first() {
    let saved = json!({
        "x": [[[0.5, 1.5], [-1.0, 2.0]], [[2.5, 3.5], [-3.0, 4.0]], [[4.5, 5.5], [-5.0, 6.0]]],
        "src_key_padding_mask": [[0, 0, 0], [0, 0, 1]],
    });
    let values = [0.5, 1.5, 2.5, 3.5, 4.5, 5.5, -1.0, 2.0, -3.0, 4.0, -5.0, 6.0];
    let input = classify(&[of_json("a.json", &saved)]).unwrap().input.unwrap();
    assert_eq!(input.input, Input::vectors(values, [2, 3, 2]).with_lengths([3, 2]));
}

#[test]
fn one_file_may_hold_everything() {
    let expected = attnscope::import_attention(&[maps()], &ImportOptions::default()).unwrap();
    for key in ["", "state_dict"] {
        let all = joined(&[
            (key, weights()),
            ("optimizer.state.0.exp_avg_sq", npy("", &[24, 24], 0.0)),
            ("x", npy("", &[2, 9, 24], -1.0)),
            ("", maps()),
        ]);
        let dropped = classify(&[all]).unwrap();
        assert_eq!(names(&dropped.weights), ["all.safetensors"]);
        assert_eq!(all_maps(&dropped.read_attention(&ImportOptions::default()).unwrap().trace), all_maps(&expected));
        assert_eq!(input_shape(&dropped), [2, 9, 24]);
        assert!(dropped.output.is_some());
    }
}

#[test]
fn attention_is_found_within_a_checkpoints_folder() {
    for folder in
        ["checkpoints/trainer_folder_bin_and_checkpoint", "checkpoints/bert_added_tokens", "families/bert_shards"]
    {
        let checkpoint = fixture(folder);
        let dropped = classify([&checkpoint[..], &[maps(), File::new("cut.pt", "PK")]].concat()).unwrap();
        assert_eq!(names(&dropped.attention), ["m.pt"]);
        assert!(dropped.input.is_none());
        attnscope::Model::load(&dropped.weights, &Default::default()).unwrap();
        assert!(matches!(&dropped.left_out[..], [only] if only.starts_with("cut.pt")), "{:?}", dropped.left_out);
    }
}

#[test]
fn nothing_is_dropped_in_silence() {
    let two_inputs = [npy("a.npy", &[9, 24], -1.0), npy("b.npy", &[9, 24], -2.0)];
    assert_refused(classify(&two_inputs), "bad-file", &["a.npy and b.npy", "\"output\""]);
    assert_refused(classify(&[npy("loss.npy", &[9], 0.0)]), "bad-file", &["loss.npy", "[9]"]);
    assert_refused(classify(&[File::new("README.md", "Hello"), File::new("m.onnx", "x")]), "unsupported", &["ONNX"]);
    let as_text = of_json("a.json", &json!({ "attentions": [["0.5", "0.5"], ["1", "0"]], "tokens": ["a", "b"] }));
    let read = classify(&[as_text]).unwrap().read_attention(&ImportOptions::default());
    assert_refused(read, "bad-file", &["attentions[0]", "holds the text"]);

    let others = [npy("loss.npy", &[9], 0.0), npy("cat.npy", &[1, 3, 16, 16], -1.0), File::new("train.py", "pass")];
    let dropped = classify([&others[..], &[maps()]].concat()).unwrap();
    assert_eq!(names(&dropped.attention), ["m.pt"]);
    let mentioned: Vec<&str> = dropped.left_out.iter().filter_map(|sentence| sentence.split(':').next()).collect();
    assert_eq!(mentioned, names(&others));
}

#[test]
fn a_mask_that_is_padded_down_its_columns_shows_it_too() {
    let saved = json!({ "src": [[4, 5], [6, 7], [0, 8]], "mask": [[1, 1], [1, 1], [0, 1]] });
    let input = classify(&[of_json("a.json", &saved)]).unwrap().input.unwrap();
    assert_eq!(input.input, Input::batch(vec![vec![4, 6, 0], vec![5, 7, 8]]).with_lengths([2, 3]));
}

#[test]
fn an_output_that_was_saved_with_its_maps_is_left_out_on_every_route() {
    let probabilities = || File::new("", write_npy(&[1, 2, 5, 5], &[0.2; 50]));
    for [output_key, maps_key] in [["0", "1"], ["attn.0", "attn.1"]] {
        for shape in [&[1, 5, 8][..], &[1, 2, 5, 4]] {
            let files = [joined(&[(output_key, npy("", shape, -1.0)), (maps_key, probabilities())])];
            let imported = attnscope::import_attention(&files, &ImportOptions::default()).unwrap();
            let dropped = classify(&files[..]).unwrap().read_attention(&ImportOptions::default()).unwrap().trace;
            assert_eq!([all_maps(&imported), all_maps(&dropped)], [[0.2; 50]; 2], "{output_key}: {shape:?}");
        }
    }
}

#[test]
fn weights_among_files_that_are_imported_are_never_read_as_maps() {
    let files = fixture("layouts/gamma_beta");
    let trace = attnscope::import_attention(&files, &ImportOptions::default()).unwrap();
    assert_eq!((trace.layers(), trace.keys()), (3, 9));
    assert!(trace.decoder().is_none() && trace.cross().is_none());
    assert!(trace.report().findings.iter().any(|finding| finding.message.contains("Not used")));
}

#[test]
fn a_square_array_that_the_page_asks_about_is_read_both_ways() {
    let dropped = classify_as(vec![npy("x.npy", &[1, 6, 6], -1.0)], None).unwrap();
    assert!(dropped.is_either);
    assert_eq!(input_shape(&dropped), [1, 6, 6]);
    assert_eq!(dropped.read_attention(&ImportOptions::default()).unwrap().trace.keys(), 6);
}
