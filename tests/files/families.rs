//! Tiny checkpoints of the later families against PyTorch (tests/reference/families.py).

use attnscope::{Attention, Bug, Cause, File, Image, Input, Model, Options, Result, RunOptions, Trace};
use serde_json::{Value, json};

use crate::support::*;

const TOLERANCE: f32 = 5e-5;

pub fn cases(kind: &str) -> Value {
    json::<Value>("modern/cases.json")[kind].take()
}

pub fn case(kind: &str, name: &str) -> Value {
    cases(kind).as_array().unwrap().iter().find(|case| case["name"] == name).unwrap().clone()
}

pub fn files(case: &Value) -> Vec<File> {
    fixture(&format!("modern/{}", case["name"].as_str().unwrap()))
}

pub fn load(case: &Value) -> Model {
    Model::load(&files(case), &Options::default()).unwrap_or_else(|error| panic!("{}: {error}", case["name"]))
}

pub fn lengths(ids: &Value) -> Vec<usize> {
    parse::<Vec<Vec<u32>>>(ids).iter().map(Vec::len).collect()
}

pub fn run(model: &Model, input: &Input) -> Trace {
    model.run(input, &RunOptions::default()).unwrap()
}

/// Compares the first, the middle and the last real row of every map, and each item's last state.
#[track_caller]
pub fn assert_matches(name: &Value, trace: &Trace, lengths: &[usize], expected: &Value) {
    let mut rows = Vec::new();
    for layer in 0..trace.layers() {
        for (item, &length) in lengths.iter().enumerate() {
            for head in 0..trace.heads() {
                let map = trace.attention(layer, head, item).unwrap();
                for row in [0, length / 2, length - 1] {
                    rows.extend(&map[row * trace.keys()..][..trace.keys()]);
                }
            }
        }
    }
    let gap = distance(&rows, &floats(&expected["attention"]));
    assert!(gap < TOLERANCE, "{name}: attention differs by {gap}");

    let mut states = Vec::new();
    for (item, &length) in lengths.iter().enumerate() {
        let output = trace.output(item).unwrap();
        let width = output.len() / trace.queries();
        states.extend(&output[(length - 1) * width..][..width]);
    }
    let gap = distance(&states, &floats(&expected["output"]));
    assert!(gap < 4.0 * TOLERANCE, "{name}: the output differs by {gap}");
}

fn load_with(name: &str, changes: &Value) -> Result<Model> {
    let mut files = fixture(&format!("modern/{name}"));
    let config = files.iter_mut().find(|file| file.name == "config.json").unwrap();
    let mut settings: serde_json::Map<String, Value> = serde_json::from_slice(&config.bytes).unwrap();
    settings.extend(changes.as_object().unwrap().clone());
    config.bytes = json!(settings).to_string().into();
    Model::load(&files, &Options::default())
}

#[test]
fn text_families_match_pytorch_as_loaded_and_as_saved_with_no_alarm() {
    for case in cases("text").as_array().unwrap() {
        let loaded = load(case);
        let saved = Model::load(&loaded.save().unwrap(), &Options::default()).unwrap();
        for model in [loaded, saved] {
            let trace = run(&model, &Input::batch(parse(&case["ids"])));
            assert_matches(&case["name"], &trace, &lengths(&case["ids"]), &case["self"]);
            assert_eq!(alarms(&trace), [], "{}", case["name"]);
            assert!(trace.decoder().is_none());
        }
    }
}

#[test]
fn positions_are_resized_to_the_cropped_picture() {
    let data = read(&path("checkpoints/picture.rgba")).bytes.to_vec();
    let input = Input::image(Image { data, width: 120, height: 80 });
    for (name, tokens) in [("dinov2", 37), ("dinov2_swiglu", 145)] {
        let case = case("pictures", name);
        let trace = run(&Model::load(&load(&case).save().unwrap(), &Options::default()).unwrap(), &input);
        assert_matches(&case["name"], &trace, &[tokens], &case["self"]);
        assert_eq!(alarms(&trace), []);
    }
}

#[test]
fn each_tokenizer_class_gives_the_ids_of_transformers() {
    for case in cases("tokenizers").as_array().unwrap() {
        let model = load(case);
        for text in case["texts"].as_array().unwrap() {
            let input = Input::text(text["text"].as_str().unwrap());
            let input = text["pair"].as_str().into_iter().fold(input, Input::with_pair);
            assert_eq!(run(&model, &input).ids(), parse::<Vec<u32>>(&text["ids"]), "{}: {text}", case["name"]);
        }
    }
}

#[test]
fn gradient_norms_match_autograd() {
    let cases = cases("text");
    let with_norms: Vec<&Value> =
        cases.as_array().unwrap().iter().filter(|case| case["gradientNorms"].is_array()).collect();
    assert_eq!(with_norms.len(), 7);
    for case in with_norms {
        let ids: Vec<u32> = parse(&case["ids"][1]);
        let zeros = vec![0.0; 16 * ids.len()];
        let norms = load(case).gradients(&Input::ids(ids), Some(&zeros)).unwrap().norms;
        for (ours, theirs) in norms.iter().zip(parse::<Vec<f32>>(&case["gradientNorms"])) {
            assert!((ours / theirs - 1.0).abs() < 1e-4, "{}: {ours}, not {theirs}", case["name"]);
        }
    }
}

#[test]
fn tiled_key_heads_are_planted_as_in_pytorch_and_found_by_comparison() {
    let case = case("text", "llama");
    let (model, input) = (load(&case), Input::batch(parse(&case["ids"])));
    let tiled = model.run(&input, &RunOptions { bug: Some(Bug::KeyHeadsTiled), ..Default::default() }).unwrap();
    assert_matches(&case["name"], &tiled, &lengths(&case["ids"]), &case["tiled"]);
    assert_eq!(run(&model, &input).compare(&tiled).unwrap().bug, Some(Bug::KeyHeadsTiled));
}

#[test]
fn a_planted_bug_is_named_or_changes_nothing_and_no_other_is_blamed() {
    let input = Input::batch(vec![(4..28).collect(), vec![9, 5, 7, 9, 6, 8, 30, 31, 32]]);
    for name in ["mpnet", "modernbert", "qwen3", "t5_encoder"] {
        let model = load(&case("text", name));
        let correct = run(&model, &input);
        for &bug in Bug::ALL.iter().filter(|&&bug| bug != Bug::BatchFirst) {
            let wrong = model.run(&input, &RunOptions { bug: Some(bug), ..Default::default() }).unwrap();
            let mut findings = alarms(&wrong);
            findings.truncate(1);
            findings.extend(correct.compare(&wrong).unwrap().findings);
            let cause = Cause::from(bug);
            let names_it =
                |finding: &attnscope::Finding| finding.cause == Some(cause) || finding.alternatives.contains(&cause);
            let is_wrong = |finding: &attnscope::Finding| finding.cause.is_some() && !names_it(finding);
            assert!(!findings.iter().any(is_wrong), "{name}, {bug}: {findings:#?}");
            assert!(findings.is_empty() || findings.iter().any(names_it), "{name}, {bug}: {findings:#?}");
        }
    }
}

#[test]
fn positions_in_the_layers_are_checked_without_a_repeated_token() {
    for name in ["llama", "t5_encoder"] {
        let model = load(&case("text", name));
        let input = Input::ids([4, 5, 6]);
        assert!(run(&model, &input).report().checked.contains(&attnscope::Rule::NoPositions));
        let wrong = model.run(&input, &RunOptions { bug: Some(Bug::NoPositions), ..Default::default() }).unwrap();
        assert_eq!(alarms(&wrong)[0].cause, Some(Cause::NoPositions));
    }
}

#[test]
fn a_pattern_narrows_a_model_s_own_window() {
    let options = Options { attention: Some(Attention::Strided { stride: 4 }), ..Default::default() };
    let model = Model::load(&fixture("modern/mistral"), &options).unwrap();
    let map = run(&model, &Input::ids((4..24).collect::<Vec<_>>())).attention(1, 0, 0).unwrap();
    let seen: Vec<usize> = (0..20).filter(|key| map[19 * 20 + key] > 0.0).collect();
    assert_eq!(seen, [15, 16, 17, 18, 19]);
}

#[test]
fn a_variant_that_is_not_computed_exactly_is_refused_by_name() {
    let yarn = json!({ "rope_type": "yarn", "factor": 4.0 });
    for (name, changes, word) in [
        ("llama", json!({ "rope_parameters": yarn }), "yarn"),
        ("qwen2", json!({ "rope_scaling": { "type": "longrope", "factor": 2.0 } }), "longrope"),
        ("qwen3", json!({ "partial_rotary_factor": 0.5 }), "partial_rotary_factor"),
        ("qwen3", json!({ "layer_types": ["full_attention", "chunked_attention"] }), "chunked_attention"),
        ("mistral", json!({ "is_causal": false }), "is_causal"),
        ("modernbert", json!({ "rope_parameters": { "full_attention": yarn } }), "yarn"),
        ("mpnet", json!({ "relative_attention_num_buckets": 64 }), "relative_attention_num_buckets"),
        ("electra", json!({ "position_embedding_type": "relative_key" }), "relative_key"),
        ("t5", json!({ "dense_act_fn": "mish" }), "mish"),
        ("bart", json!({ "tie_word_embeddings": false }), "tie_word_embeddings"),
    ] {
        assert_refused(load_with(name, &changes), "unsupported", &["config.json", word]);
    }
}

#[test]
fn impossible_settings_are_a_fault_of_the_file() {
    for (name, changes, word) in [
        ("llama", json!({ "num_key_value_heads": 3 }), "key heads"),
        ("llama", json!({ "head_dim": 5 }), "pairs"),
        ("llama", json!({ "num_attention_heads": 0 }), "heads"),
        ("mistral", json!({ "sliding_window": 0 }), "sliding_window"),
        ("t5", json!({ "relative_attention_max_distance": 1 }), "distance"),
        ("t5", json!({ "num_decoder_layers": 1 }), "decoder.block.1"),
        ("bart", json!({ "decoder_attention_heads": 3 }), "divide"),
        ("dinov2", json!({ "patch_size": 0 }), "at least 1"),
    ] {
        assert_refused(load_with(name, &changes), "bad-file", &[word]);
    }
    assert_refused(Model::load(&fixture("modern/llama"), &heads(2)), "invalid-config", &["do not fit"]);
}

#[test]
fn labels_spell_the_text_once_and_whole() {
    let mut roberta = fixture("checkpoints/roberta_pair_default_types");
    roberta.retain(|file| file.name != "tokenizer_config.json");
    for files in [roberta, fixture("modern/t5_text")] {
        let trace = run(&Model::load(&files, &Options::default()).unwrap(), &Input::text("the cat on a mat"));
        let spelled = trace.tokens().concat().replace("</s>", "").replace("<s>", "").replace('␣', "");
        assert_eq!(spelled, "thecatonamat", "{:?}", trace.tokens());
    }
}
