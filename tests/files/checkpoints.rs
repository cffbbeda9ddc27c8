//! Small Hugging Face checkpoints whose settings are off their defaults, against transformers.

use std::collections::BTreeMap;

use attnscope::{File, Image, Input, Model, Options, Result, RunOptions, Trace};
use safetensors::tensor::{SafeTensors, TensorView};
use serde_json::{Value, json};

use crate::support::*;

const BERT: &str = "checkpoints/bert_do_lower_case_overrides_json";
const ROBERTA: &str = "checkpoints/roberta_pair_default_types";
const GPT2: &str = "checkpoints/gpt2_alias_keys";
const VIT: &str = "checkpoints/vit_center_crop";
const TOLERANCE: f32 = 1e-4;

fn load(files: &[File]) -> Result<Model> {
    Model::load(files, &Options::default())
}

fn run(model: &Model, input: &Input) -> Result<Trace> {
    model.run(input, &RunOptions::default())
}

/// Head 0 of the last layer.
fn last_map(trace: &Trace) -> Vec<f32> {
    trace.attention(trace.layers() - 1, 0, 0).unwrap()
}

/// The first pixels of picture.rgba, in rows of this width.
fn picture(width: usize, height: usize) -> Input {
    let mut data = read(&path("checkpoints/picture.rgba")).bytes;
    data.truncate(4 * width * height);
    Input::image(Image { data, width, height })
}

fn input_of(given: &Value) -> Input {
    if given == "picture.rgba" {
        return picture(120, 80);
    }
    if let Some(size) = given.get("picture") {
        let [width, height] = parse(size);
        return picture(width, height);
    }
    if let Some(ids) = given.get("ids") {
        return Input::ids(parse::<Vec<u32>>(ids));
    }
    let mut input = Input::text(given["text"].as_str().unwrap());
    if let Some(pair) = given["pair"].as_str() {
        input = input.with_pair(pair);
    }
    if let Some(tokens) = given.get("padTo") {
        input = input.padded_to(parse(tokens));
    }
    input
}

/// How a model's run differs from a recorded one, if it does.
fn mismatch(model: &Model, recorded: &Value) -> Option<String> {
    let trace = match run(model, &input_of(&recorded["input"])) {
        Ok(trace) => trace,
        Err(error) => return Some(error.to_string()),
    };
    if !recorded["ids"].is_null() && json!(trace.ids()) != recorded["ids"] {
        return Some(format!("ids {:?}, and not {}", trace.ids(), recorded["ids"]));
    }
    let attention = &recorded["attention"];
    let expected = if attention.is_string() { floats(attention) } else { parse(attention) };
    let gap = distance(&last_map(&trace), &expected);
    (gap >= TOLERANCE).then(|| format!("attention is off by {gap}"))
}

/// Checks a model as it is loaded, and again once it has been saved and reopened.
fn mismatches(name: &str, files: &[File], runs: &[Value]) -> Vec<String> {
    let loaded = match load(files) {
        Ok(model) => model,
        Err(error) => return vec![format!("{name}: {error}")],
    };
    let reopened = load(&loaded.save().unwrap()).unwrap();
    let mut found = Vec::new();
    for recorded in runs {
        if let Some(fault) = mismatch(&loaded, recorded).or_else(|| mismatch(&reopened, recorded)) {
            found.push(format!("{name}, {}: {fault}", recorded["input"]));
        }
    }
    found
}

fn check_variants(group: &str) {
    let groups: BTreeMap<String, Vec<Value>> = json("checkpoints/variants.json");
    assert!(!groups[group].is_empty());
    let mut found = Vec::new();
    for variant in &groups[group] {
        let base = variant["base"].as_str().unwrap();
        let mut files = fixture(base);
        for (name, text) in parse::<BTreeMap<String, Option<String>>>(&variant["files"]) {
            files.retain(|file| file.name != name);
            files.extend(text.map(|text| File::new(name, text)));
        }
        let name = format!("{base}, {}", variant["name"]);
        found.extend(mismatches(&name, &files, variant["runs"].as_array().unwrap()));
    }
    assert!(found.is_empty(), "{}", found.join("\n"));
}

/// A fixture with keys set in one of its JSON files, which is made if it is not there.
fn with_keys(base: &str, name: &str, keys: &Value) -> Vec<File> {
    let mut files = fixture(base);
    let mut settings = serde_json::Map::new();
    if let Some(index) = files.iter().position(|file| file.name == name) {
        settings = serde_json::from_slice(&files.remove(index).bytes).unwrap();
    }
    settings.extend(keys.as_object().unwrap().clone());
    files.push(File::new(name, json!(settings).to_string()));
    files
}

fn in_folder(folder: &str, files: Vec<File>) -> Vec<File> {
    files.into_iter().map(|file| File::new(format!("{folder}{}", file.name), file.bytes)).collect()
}

#[test]
fn folders_as_people_save_them_match_transformers() {
    for mut case in json::<Vec<Value>>("checkpoints/cases.json") {
        let name: String = parse(&case["file"]);
        let files = fixture(&format!("checkpoints/{name}"));
        if case["mayRefuse"] == true {
            let model = load(&files).unwrap();
            assert_refused(run(&model, &input_of(&case["input"])), "unsupported", &["tokenizer_class", "ids"]);
            case["input"] = json!({ "ids": case["ids"] });
        }
        let reversed = files.iter().rev().cloned().collect();
        for files in [files, in_folder("runs\\mine\\", reversed)] {
            assert_eq!(mismatches(&name, &files, std::slice::from_ref(&case)), [""; 0]);
        }
    }
}

#[test]
fn config_keys_and_their_aliases_are_honoured() {
    check_variants("config");
}

#[test]
fn robertas_positions_skip_the_padding() {
    check_variants("positions");
}

#[test]
fn token_types_are_those_of_the_tokenizers_class() {
    check_variants("types");
}

#[test]
fn word_pieces_follow_every_file() {
    check_variants("wordPieces");
}

#[test]
fn byte_level_tokenizers_follow_every_file() {
    check_variants("byteLevel");
}

#[test]
fn unigram_tokenizers_follow_their_class() {
    check_variants("unigram");
}

#[test]
fn pictures_are_resized_and_cropped_as_the_processor_says() {
    check_variants("pictures");
}

#[test]
fn the_ids_of_a_pair_get_the_pairs_token_types() {
    for name in [BERT, ROBERTA] {
        let model = load(&fixture(name)).unwrap();
        let pair = run(&model, &Input::text("the cat").with_pair("sat")).unwrap();
        assert_eq!(last_map(&run(&model, &Input::ids(pair.ids())).unwrap()), last_map(&pair), "{name}");
    }
}

#[test]
fn each_item_of_a_batch_skips_its_own_padding() {
    let model = load(&fixture(ROBERTA)).unwrap();
    let items = vec![vec![1, 0, 9, 2], vec![0, 9, 1, 2]];
    let together = run(&model, &Input::batch(items.clone())).unwrap();
    for (item, ids) in items.into_iter().enumerate() {
        let alone = last_map(&run(&model, &Input::ids(ids)).unwrap());
        assert_eq!(together.attention(1, 0, item).unwrap(), alone);
    }
}

#[test]
fn settings_that_cannot_be_followed_are_refused_by_name() {
    let config = "config.json";
    let preprocessor = "preprocessor_config.json";
    let changes = [
        (GPT2, config, json!({ "scale_attn_weights": false }), "scale_attn_weights"),
        (GPT2, config, json!({ "scale_attn_by_inverse_layer_idx": true }), "inverse_layer_idx"),
        (BERT, config, json!({ "add_cross_attention": true }), "add_cross_attention"),
        (BERT, config, json!({ "auto_map": { "AutoModel": "mine.Model" } }), "auto_map"),
        (BERT, config, json!({ "per_layer_config": { "1": { "hidden_act": "relu" } } }), "per_layer_config"),
        (VIT, config, json!({ "head_dim": 4 }), "head_dim"),
        (VIT, config, json!({ "image_size": [32, 48] }), "square"),
        (VIT, preprocessor, json!({ "image_processor_type": "ConvNextImageProcessor" }), "ConvNext"),
        (VIT, preprocessor, json!({ "crop_size": 24 }), "crop_size"),
        (VIT, preprocessor, json!({ "do_center_crop": false }), "image_size"),
        (VIT, preprocessor, json!({ "size": { "shortest_edge": 40, "longest_edge": 50 } }), "longest_edge"),
        (VIT, preprocessor, json!({ "resample": 9 }), "resample"),
        (VIT, preprocessor, json!({ "do_pad": true }), "do_pad"),
    ];
    for (base, file, keys, word) in changes {
        assert_refused(load(&with_keys(base, file, &keys)), "unsupported", &[file, word]);
    }
}

#[test]
fn damaged_settings_are_refused_by_file_and_key() {
    let changes = [
        (BERT, "config.json", json!({ "is_decoder": "yes" }), "is_decoder"),
        (BERT, "tokenizer_config.json", json!({ "do_lower_case": "False" }), "do_lower_case"),
        (BERT, "added_tokens.json", json!({ "covid": "35" }), "covid"),
        (BERT, "tokenizer.json", json!({ "model": [] }), "model"),
        (VIT, "preprocessor_config.json", json!({ "size": 0 }), "size"),
        (VIT, "preprocessor_config.json", json!({ "image_std": 0 }), "image_std"),
    ];
    for (base, file, keys, word) in changes {
        assert_refused(load(&with_keys(base, file, &keys)), "bad-file", &[file, word]);
    }
}

#[test]
fn any_value_under_any_key_gives_a_result_or_an_error() {
    let values = json!([null, true, 0, -1, 0.5, 16_384, u64::MAX, "", "x", [], [0], [["a"]], {}, { "a": 1 }]);
    let cases =
        [(BERT, Input::text("a").with_pair("b")), (ROBERTA, Input::text("a").padded_to(5)), (VIT, picture(9, 5))];
    let mut accepted = 0;
    let mut refused = 0;
    for (base, input) in cases {
        for file in fixture(base).iter().filter(|file| file.name.ends_with(".json")) {
            let settings: BTreeMap<String, Value> = serde_json::from_slice(&file.bytes).unwrap();
            for key in settings.keys() {
                for value in values.as_array().unwrap() {
                    let files = with_keys(base, &file.name, &json!({ key: value }));
                    match load(&files).and_then(|model| run(&model, &input)) {
                        Ok(_) => accepted += 1,
                        Err(_) => refused += 1,
                    }
                }
            }
        }
    }
    assert!(accepted > 500 && refused > 500, "{accepted} accepted, {refused} refused");
}

#[test]
fn a_tokenizer_that_cannot_be_followed_leaves_only_ids() {
    let with = |keys: Value| with_keys(BERT, "tokenizer_config.json", &keys);
    let no_merges = [fixture("families/gpt2"), vec![File::new("vocab.json", r#"{"a": 0}"#)]].concat();
    let cases = [
        (with(json!({ "tokenizer_class": "BertweetTokenizer" })), "BertweetTokenizer"),
        (with(json!({ "auto_map": { "AutoTokenizer": ["mine.Tokenizer", null] } })), "auto_map"),
        (with(json!({ "split_special_tokens": true })), "split_special_tokens"),
        (no_merges, "merges.txt"),
    ];
    for (files, word) in cases {
        let loaded = load(&files).unwrap();
        let reopened = load(&loaded.save().unwrap()).unwrap();
        for model in [loaded, reopened] {
            assert_refused(run(&model, &Input::text("a")), "unsupported", &[word]);
            assert_eq!(run(&model, &Input::ids([2, 3])).unwrap().keys(), 2);
        }
    }
}

#[test]
fn a_cased_tokenizer_json_stays_cased_without_its_config() {
    let mut files = edited(fixture(BERT), "tokenizer.json", "\"lowercase\": true", "\"lowercase\": false");
    files.retain(|file| file.name != "tokenizer_config.json");
    assert_eq!(run(&load(&files).unwrap(), &Input::text("The Cat")).unwrap().ids(), [2, 13, 14, 3]);
}

#[test]
fn a_picture_that_the_processor_leaves_oblong_is_refused() {
    let keys = json!({ "size": { "shortest_edge": 32 }, "do_center_crop": false });
    let model = load(&with_keys(VIT, "preprocessor_config.json", &keys)).unwrap();
    assert_eq!(run(&model, &picture(80, 80)).unwrap().keys(), 17);
    assert_refused(run(&model, &picture(120, 80)), "invalid-input", &["48 × 32", "crop"]);
}

#[test]
fn a_folder_never_borrows_from_another_model() {
    let mut no_weights = fixture("checkpoints/sentence_transformer_bin_and_dense");
    no_weights.retain(|file| file.name != "pytorch_model.bin");
    assert_refused(load(&no_weights), "bad-file", &[]);

    let two = [in_folder("checkpoint-500/", fixture(BERT)), in_folder("checkpoint-1000/", fixture(BERT))].concat();
    assert_refused(load(&two), "bad-file", &["checkpoint-500/", "checkpoint-1000/"]);

    let nested = [fixture("families/bert"), in_folder("other/", fixture(BERT))].concat();
    assert_refused(run(&load(&nested).unwrap(), &Input::text("cat")), "invalid-input", &["no tokenizer"]);
}

#[test]
fn a_familys_teacher_or_averaged_copy_is_passed_over() {
    let [config, weights] = <[File; 2]>::try_from(fixture("families/gpt2")).unwrap();
    let stored = SafeTensors::deserialize(&weights.bytes).unwrap();
    let zeros = vec![0; weights.bytes.len()];
    let with_copy = |main: &str, copy: &str| {
        let mut tensors = Vec::new();
        for (name, tensor) in stored.tensors() {
            let blank = TensorView::new(tensor.dtype(), tensor.shape().to_vec(), &zeros[..tensor.data().len()]);
            tensors.push((format!("{copy}{name}"), blank.unwrap()));
            tensors.push((format!("{main}{name}"), tensor));
        }
        load(&[config.clone(), File::new("model.safetensors", safetensors::serialize(tensors, None).unwrap())])
    };
    let map_of = |model: Result<Model>| last_map(&run(&model.unwrap(), &Input::ids([2, 7, 5])).unwrap());
    let expected = map_of(load(&[config.clone(), weights.clone()]));
    for (main, copy) in [("student.", "teacher."), ("model.", "ema.model."), ("", "ema_model.")] {
        assert_eq!(map_of(with_copy(main, copy)), expected, "{copy}");
    }
    assert_refused(with_copy("left.", "right."), "unsupported", &["left.", "right."]);
}

#[test]
fn a_tokenizer_is_found_above_its_model_and_beside_it() {
    let (tokenizer, model): (Vec<File>, _) = fixture(BERT).into_iter().partition(|file| file.name.starts_with("token"));
    for folder in ["run/", "run/tokenizer/"] {
        let files = [in_folder(folder, tokenizer.clone()), in_folder("run/checkpoint-500/", model.clone())].concat();
        assert_eq!(run(&load(&files).unwrap(), &Input::text("The cat")).unwrap().ids(), [2, 13, 6, 3], "{folder}");
    }
}

#[test]
fn text_files_may_come_from_windows() {
    let files = fixture("checkpoints/bert_added_tokens");
    let mut from_windows = files.clone();
    for file in from_windows.iter_mut().filter(|file| !file.name.ends_with(".safetensors")) {
        let text = String::from_utf8(file.bytes.clone()).unwrap();
        file.bytes = format!("\u{feff}{}", text.replace('\n', "\r\n")).into();
    }
    let ids = |files: &[File]| run(&load(files).unwrap(), &Input::text("[PAD] covid.")).unwrap().ids().to_vec();
    assert_eq!(ids(&from_windows), [2, 0, 35, 34, 3]);
    assert_eq!(ids(&from_windows), ids(&files));
}
