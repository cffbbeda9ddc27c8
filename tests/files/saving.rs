//! Our own saved models.

use attnscope::{Config, File, Input, Model, Options, RunOptions};
use serde_json::json;

use crate::support::*;

const RELEASED: &str = "released/model-v1.safetensors";

fn maps(model: &Model, input: &Input) -> Vec<f32> {
    all_maps(&model.run(input, &RunOptions::default()).unwrap())
}

fn check_reopens(model: &Model, input: &Input) -> Model {
    let files = model.save().unwrap();
    let reopened = Model::load(&files, &Options::default()).unwrap();
    assert_eq!(reopened.config(), model.config());
    assert_eq!(maps(&reopened, input), maps(model, input));
    reopened
}

#[test]
fn a_fresh_model_reopens_exactly() {
    let kinds = [json!({ "kind": "full" }), json!({ "kind": "lsh" }), json!({ "kind": "linformer", "k": 3 })];
    for attention in kinds {
        let options = json!({ "dModel": 6, "heads": 2, "eps": 1e-12, "seed": u64::MAX, "attention": attention });
        check_reopens(&Model::random(&parse(&options)).unwrap(), &Input::text("the cat sat on the mat"));
    }
}

#[test]
fn a_tokenizer_is_saved_with_its_model() {
    let vocabulary = File::new("vocab.txt", "[PAD]\n[UNK]\n[CLS]\n[SEP]\ncat\n##s\n");
    let model = Model::load(&[fixture("families/bert"), vec![vocabulary]].concat(), &Options::default()).unwrap();
    check_reopens(&model, &Input::text("Cats"));
}

#[test]
fn a_model_without_a_tokenizer_does_not_gain_one() {
    let model = Model::load(&fixture("own/annotated.pt"), &heads(2)).unwrap();
    let reopened = check_reopens(&model, &Input::ids([1, 2, 3]));
    assert!(reopened.run(&Input::text("cat"), &RunOptions::default()).is_err());
}

#[test]
fn the_file_is_ordinary_safetensors() {
    let [file] = <[File; 1]>::try_from(Model::random(&Options::default()).unwrap().save().unwrap()).unwrap();
    let tensors = safetensors::SafeTensors::deserialize(&file.bytes).unwrap();
    assert_eq!(file.name, "attnscope-model.safetensors");
    assert_eq!(tensors.tensor("layers.0.feed_forward.up.weight").unwrap().shape(), [256, 64]);
    let (_, header) = safetensors::SafeTensors::read_metadata(&file.bytes).unwrap();
    assert_eq!(header.metadata().as_ref().unwrap()["attnscope.version"], "4");
}

/// Never write these two fixtures again: every later release must open what version 1 saved.
#[test]
fn version_1_still_opens() {
    let model = Model::load(&fixture(RELEASED), &Options::default()).unwrap();
    let recorded: Vec<f32> = json("released/model-v1-attention.json");
    assert!(distance(&maps(&model, &Input::text("the cat sat")), &recorded) < 1e-5);
}

/// Version 4 only adds to what a decoder may not write, so the same file with the earlier number is one of version 3.
#[test]
fn version_3_still_opens() {
    let model = Model::load(&fixture("modern/bart"), &Options::default()).unwrap();
    let earlier = edited(model.save().unwrap(), "attnscope-model.safetensors", "version\":\"4\"", "version\":\"3\"");
    assert_eq!(Model::load(&earlier, &Options::default()).unwrap().config(), model.config());
}

/// The fixture sets every key under `extras`, so a key that is lost, renamed or moved shows.
#[test]
fn a_config_is_stored_as_version_3_stored_it() {
    let stored = std::fs::read_to_string(path("released/config-v3.json")).unwrap();
    let config: Config = serde_json::from_str(&stored).unwrap();
    assert_eq!((config.architecture.token_types, config.architecture.key_heads), (3, 2));
    assert_eq!(config.left_out.decoder.as_deref(), Some("it did not fit"));
    assert_eq!(serde_json::to_string(&config).unwrap(), stored.trim_end());
}

#[test]
fn a_later_version_is_refused() {
    let files = edited(fixture(RELEASED), "model-v1.safetensors", "version\":\"1\"", "version\":\"9\"");
    assert_refused(Model::load(&files, &Options::default()), "unsupported", &["version 9", "newer"]);
}
