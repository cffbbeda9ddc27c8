//! Models that must not load, and what is said about them.

use attnscope::{File, Input, Model, Options, Positions, Result, Rule, RunOptions};
use serde_json::{Value, json};

use crate::support::*;

fn load(files: &[File]) -> Result<Model> {
    Model::load(files, &Options::default())
}

fn bert_with(key: &str, value: Value) -> Vec<File> {
    let mut files = fixture("families/bert");
    let mut config: Value = serde_json::from_slice(&files[0].bytes).unwrap();
    config[key] = value;
    files[0].bytes = config.to_string().into();
    files
}

/// The JavaScript tutorial's weights after a change to each layer.
fn tutorial_with(change: impl Fn(usize, &mut serde_json::Map<String, Value>)) -> Result<Model> {
    let mut layers: Vec<_> = json("own/javascript.json");
    layers.iter_mut().enumerate().for_each(|(index, layer)| change(index, layer));
    load(&[File::new("mine.json", json!(layers).to_string())])
}

#[test]
fn other_mathematics_is_refused_by_name_before_the_weights_are_read() {
    let changes = [
        ("model_type", json!("deberta-v2"), "relative positions"),
        ("model_type", json!("mixtral"), "experts"),
        ("model_type", json!("albert"), "albert"),
        ("position_embedding_type", json!("relative_key"), "relative_key"),
        ("hidden_act", json!("mish"), "mish"),
        ("pruned_heads", json!({ "0": [1] }), "pruned_heads"),
        ("quantization_config", json!({ "bits": 4 }), "quantised"),
    ];
    for (key, value, word) in changes {
        assert_refused(load(&bert_with(key, value)[..1]), "unsupported", &["config.json", word, "import"]);
    }
}

#[test]
fn weights_must_be_what_the_config_promises() {
    assert_refused(load(&bert_with("num_hidden_layers", json!(3))), "bad-file", &["model.safetensors", "layer.2"]);
    assert_refused(load(&bert_with("num_hidden_layers", json!(1))), "bad-file", &["layer.1"]);
    assert_refused(load(&bert_with("intermediate_size", json!(16))), "bad-file", &["shape"]);
    assert_refused(load(&bert_with("num_attention_heads", json!(3))), "bad-file", &["config.json", "divide"]);
    assert_refused(load(&bert_with("hidden_size", json!("wide"))), "bad-file", &["hidden_size"]);
    assert_refused(load(&bert_with("hidden_size", json!(65_536))), "too-large", &["memory"]);
    let bert = |old, new| load(&edited(fixture("families/bert"), "model.safetensors", old, new));
    assert_refused(bert("bert.pooler.dense.bias", "bert.adapts.dense.bias"), "unsupported", &["bert.adapts"]);
    assert_refused(bert("\"F32\"", "\"I32\""), "unsupported", &["not a float"]);
}

#[test]
fn a_missing_file_is_named() {
    let bert = fixture("families/bert");
    assert_refused(load(&[]), "bad-file", &["No files"]);
    assert_refused(load(&bert[..1]), "bad-file", &["model.safetensors"]);
    assert_refused(load(&bert[1..]), "bad-file", &["config.json"]);
    let mut shards = fixture("families/bert_shards");
    shards.retain(|file| !file.name.contains("00002-of"));
    assert_refused(load(&shards), "bad-file", &["model-00002-of"]);
    let outside = edited(fixture("families/bert_shards"), "model.safetensors.index.json", "\"model-", "\"../model-");
    assert_refused(load(&outside), "bad-file", &["not the name of a shard"]);
}

#[test]
fn a_wrong_file_is_explained() {
    let [config, weights] = <[File; 2]>::try_from(fixture("families/bert")).unwrap();
    let with = |name: &str, bytes: &[u8]| load(&[config.clone(), File::new(name, bytes)]);
    for length in [3, 100, weights.bytes.len() - 1] {
        assert_refused(with("tuned.safetensors", &weights.bytes[..length]), "bad-file", &["tuned", "cut off"]);
    }
    assert_refused(with("model.safetensors", b""), "bad-file", &["empty"]);
    assert_refused(with("model.safetensors", b"version https://git-lfs.example/spec/v1"), "bad-file", &["LFS"]);
    assert_refused(with("pytorch_model.bin", b"<!DOCTYPE html><p>"), "bad-file", &["web page"]);
    assert_refused(with("model.onnx", b"\x08\x07"), "unsupported", &["ONNX", "safetensors"]);
    assert_refused(load(&[File::new("model.onnx", *b"\x08\x07")]), "unsupported", &["ONNX", "safetensors"]);
    assert_refused(load(&[File::new("config.json", "{\"model_"), weights]), "bad-file", &["config.json", "cut off"]);
    assert_refused(load(&fixture("attention/healthy.npy")), "bad-file", &["healthy.npy", "attention"]);
}

#[test]
fn options_may_not_contradict_the_weights() {
    let contradictions = [
        json!({ "dModel": 32 }),
        json!({ "layers": 5 }),
        json!({ "norm": "none" }),
        json!({ "finalNorm": true }),
        json!({ "attention": { "kind": "linformer", "k": 2 } }),
        json!({ "heads": 3 }),
    ];
    for name in ["families/bert", "own/javascript.json"] {
        for options in &contradictions {
            assert_refused(Model::load(&fixture(name), &parse(options)), "invalid-config", &[]);
        }
    }
}

#[test]
fn own_weights_need_their_heads() {
    assert_refused(load(&fixture("encoders/post_relu.safetensors")), "missing-option", &["heads"]);
}

#[test]
fn no_tensor_of_a_layer_is_left_out_or_left_over() {
    let without = |name, first| tutorial_with(|index, layer| _ = (index >= first).then(|| layer.remove(name)));
    assert_refused(without("b1", 1), "bad-file", &["mine.json", "1.b1"]);
    assert_refused(without("Wv", 0), "bad-file", &["value.weight"]);
    assert_refused(without("gamma2", 0), "bad-file", &["feed_forward_norm.weight"]);
    let with = |name: &str| tutorial_with(|_, layer| _ = layer.insert(name.into(), json!([1, 2])));
    assert_refused(with("b2"), "bad-file", &["b2", "shape"]);
    assert_refused(with("relative_bias"), "unsupported", &["relative position bias"]);
    assert_eq!(with("inv_freq").unwrap().config().positions, Positions::Rotary);
}

#[test]
fn an_unused_tensor_inside_a_layer_is_a_warning() {
    let rules = |model: Model| {
        let width = model.config().d_model;
        let vectors: Vec<f32> = (0..2 * width).map(|index| (index as f32).sin()).collect();
        let trace = model.run(&Input::vectors(vectors, [1, 2, width]), &RunOptions::default()).unwrap();
        alarms(&trace).iter().map(|finding| finding.rule).collect::<Vec<_>>()
    };
    let extra =
        tutorial_with(|index, layer| _ = (index == 1).then(|| layer.insert("temperature".into(), json!([1, 2]))));
    assert_eq!(extra.as_ref().unwrap().unused(), ["1.temperature"]);
    assert_eq!(rules(extra.unwrap()), [Rule::UnusedWeights]);
    assert_eq!(rules(tutorial_with(|_, _| ()).unwrap()), []);
}
