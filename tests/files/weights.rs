//! Small encoders in every layout, against PyTorch's results.

use attnscope::{Activation, File, Input, Model, Options, RunOptions};
use serde_json::Value;

use crate::support::*;

const TOLERANCE: f32 = 2e-5;

fn check(files: &[File], case: &Value) {
    let name = &case["file"];
    let model = Model::load(files, &parse(&case["options"])).unwrap_or_else(|error| panic!("{name}: {error}"));
    let lengths: Vec<usize> = parse(&case["lengths"]);
    let input = match case.get("ids") {
        Some(ids) => Input::ids(parse::<Vec<u32>>(ids)),
        None => Input::vectors(floats(&case["vectors"]), parse(&case["shape"])).with_lengths(lengths.clone()),
    };
    let trace = model.run(&input, &RunOptions::default()).unwrap();
    let (tokens, width) = (trace.keys(), model.config().d_model);
    let (actual, expected, output) = (all_maps(&trace), floats(&case["attention"]), floats(&case["output"]));
    assert_eq!(actual.len(), expected.len(), "{name}");
    for (index, (actual, expected)) in actual.chunks(tokens * tokens).zip(expected.chunks(tokens * tokens)).enumerate()
    {
        let real = lengths[index / trace.heads() % lengths.len()] * tokens;
        let gap = distance(&actual[..real], &expected[..real]);
        assert!(gap < TOLERANCE, "{name}: map {index} is off by {gap}");
    }
    for (item, expected) in output.chunks(tokens * width).enumerate() {
        let real = lengths[item] * width;
        let gap = distance(&trace.output(item).unwrap()[..real], &expected[..real]);
        assert!(gap < TOLERANCE, "{name}: output {item} is off by {gap}");
    }
}

fn check_folder(folder: &str) {
    for case in json::<Vec<Value>>(&format!("{folder}/cases.json")) {
        let files = fixture(&format!("{folder}/{}", case["file"].as_str().unwrap()));
        check(&files, &case);
    }
}

#[test]
fn transformer_encoders_match_pytorch() {
    check_folder("encoders");
}

#[test]
fn own_layouts_match_pytorch() {
    check_folder("own");
}

#[test]
fn saved_modules_and_training_checkpoints_match_pytorch() {
    check_folder("trained");
}

#[test]
fn a_saved_modules_activation_is_followed_or_refused() {
    let load = |name| Model::load(&fixture(name), &Options::default());
    assert_eq!(load("trained/silu_module.pt").unwrap().config().activation, Activation::Silu);
    assert_refused(load("trained/mish_function.pt"), "unsupported", &["activation", "torch.nn."]);
}

#[test]
fn two_models_with_an_equal_claim_are_refused() {
    assert_refused(Model::load(&fixture("trained/two_models.pt"), &heads(2)), "bad-file", &["left.", "right."]);
}

#[test]
fn own_weights_are_not_mixed_with_those_in_a_subfolder() {
    let case = &json::<Value>("own/cases.json")[0];
    let [other] = <[File; 1]>::try_from(fixture("trained/teacher.pt")).unwrap();
    let mut files = vec![File::new("checkpoint-500/model.pt", other.bytes)];
    files.extend(fixture(&format!("own/{}", case["file"].as_str().unwrap())));
    check(&files, case);
}

#[test]
fn families_match_pytorch() {
    check_folder("families");
}

#[test]
fn a_dropped_folder_may_be_untidy() {
    let [config, weights] = <[File; 2]>::try_from(fixture("families/bert")).unwrap();
    let windows = format!("\u{feff}{}", String::from_utf8(config.bytes).unwrap().replace('\n', "\r\n"));
    let files = [
        File::new("mine/1_Pooling/config.json", "{}"),
        File::new("mine/README.md", "# Mine"),
        File::new("mine/training_args.bin", "not weights"),
        File::new("mine/config (1).json", windows),
        File::new("mine/Tuned.SAFETENSORS", weights.bytes),
    ];
    check(&files, &json::<Value>("families/cases.json")[0]);
}

#[test]
fn a_private_config_does_not_make_a_family() {
    let files = [fixture("encoders/post_relu.safetensors"), vec![File::new("config.json", r#"{"nhead": 4}"#)]].concat();
    assert_eq!(Model::load(&files, &Options::default()).unwrap().config().heads, 4);
}

#[test]
fn vocab_txt_stands_in_for_tokenizer_json() {
    let vocabulary = File::new("vocab.txt", "[PAD]\r\n[UNK]\r\n[CLS]\r\n[SEP]\r\ncafe\r\nCafé\r\n");
    let mut files = [fixture("families/bert"), vec![vocabulary]].concat();
    let ids = |files: &[File]| {
        let model = Model::load(files, &Options::default()).unwrap();
        model.run(&Input::text("Café"), &RunOptions::default()).unwrap().ids().to_vec()
    };
    assert_eq!(ids(&files), [2, 4, 3]);
    files.push(File::new("tokenizer_config.json", r#"{"do_lower_case": false}"#));
    assert_eq!(ids(&files), [2, 5, 3]);
}

#[test]
fn options_change_a_checkpoints_masks() {
    let model = Model::load(&fixture("families/bert"), &Options { causal: Some(true), ..Options::default() }).unwrap();
    let trace = model.run(&Input::ids([2, 5]), &RunOptions::default()).unwrap();
    assert_eq!(trace.attention(1, 0, 0).unwrap()[..2], [1.0, 0.0]);
}
