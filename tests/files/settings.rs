//! Settings and ways of saving that change a checkpoint's answer, against transformers (tests/reference/settings.py).

use attnscope::{File, Input, Model, Options, PredictionOptions, Severity, Trace};
use serde_json::{Value, json};

use crate::families::run;
use crate::support::*;

/// `changes` has new settings for some of the files of JSON.
fn changed(name: &str, changes: &Value) -> Vec<File> {
    let mut files = fixture(name);
    for file in &mut files {
        if let Some(Value::Object(new)) = changes.get(&file.name) {
            let mut settings: serde_json::Map<String, Value> = serde_json::from_slice(&file.bytes).unwrap();
            settings.extend(new.clone());
            file.bytes = json!(settings).to_string().into();
        }
    }
    files
}

fn load(files: &[File]) -> Model {
    Model::load(files, &Options::default()).unwrap()
}

fn top(trace: &Trace, token: Option<usize>) -> (Vec<u32>, Vec<f32>) {
    let best = trace.predictions(&PredictionOptions { token, top: Some(2), ..Default::default() }).unwrap();
    best.iter().map(|prediction| (prediction.id, prediction.probability)).unzip()
}

#[test]
fn each_case_gives_what_transformers_gives_also_once_saved() {
    let as_saved = json::<Vec<Value>>("as_saved/cases.json").into_iter().map(|case| ("as_saved/", case));
    for (folder, case) in
        as_saved.chain(json::<Vec<Value>>("as_saved/settings.json").into_iter().map(|case| ("", case)))
    {
        let name = format!("{folder}{}", case["file"].as_str().unwrap());
        let tone: Vec<f32> = (0..8000).map(|at| (0.3 * f64::from(at)).sin() as f32).collect();
        let input = if name.contains("whisper") {
            Input::audio(tone, 16_000)
        } else {
            Input::ids(parse::<Vec<u32>>(&case["input"]["ids"]))
        };
        let loaded = load(&changed(&name, &case["changes"]));
        for model in [load(&loaded.save().unwrap()), loaded] {
            let trace = run(&model, &input);
            if let Some(written) = case.get("written") {
                let ids = trace.decoder().unwrap().ids();
                assert!(ids.starts_with(&parse::<Vec<u32>>(written)), "{ids:?} in {case}");
            } else {
                let (ids, probabilities): (Vec<u32>, Vec<f32>) =
                    parse::<Vec<(u32, f32)>>(&case["top"]).into_iter().unzip();
                let found = top(&trace, None);
                assert!(found.0 == ids && distance(&found.1, &probabilities) < 1e-4, "{found:?} in {case}");
            }
        }
    }
}

#[test]
fn a_tied_table_may_have_only_the_name_of_the_head() {
    for name in ["bart_next", "roberta_masked"] {
        let answer = |folder: &str| top(&run(&load(&fixture(folder)), &Input::ids(vec![5, 9, 7])), Some(0));
        assert_eq!(answer(&format!("as_saved/{name}_under_head")), answer(&format!("answers/{name}")));
    }
    let untied = changed("as_saved/llama_tied_save_model", &json!({ "config.json": { "tie_word_embeddings": false } }));
    assert_refused(Model::load(&untied, &Options::default()), "bad-file", &["embed_tokens"]);
}

#[test]
fn a_setting_that_greedy_writing_passes_over_is_named_in_a_note() {
    let notes = |settings: Value, input: &Input| -> Vec<String> {
        let model = load(&changed("modern/t5", &json!({ "generation_config.json": settings })));
        let findings = run(&model, input).report().findings.into_iter();
        let on_settings = findings.filter(|finding| finding.message.contains("did not follow"));
        on_settings
            .inspect(|finding| assert_eq!(finding.severity, Severity::Note))
            .map(|finding| finding.message)
            .collect()
    };
    let input = Input::ids(vec![5, 9, 7]);
    let active = json!({ "num_beams": 4, "do_sample": true, "sequence_bias": [[[3], 1.5]], "max_length": 20 });
    assert!(notes(active.clone(), &input)[0].ends_with(": num_beams, do_sample, sequence_bias, max_length."));
    assert!(notes(active, &input.clone().with_decoder_ids(vec![vec![0, 4]])).is_empty());
    let idle = json!({ "num_beams": 1, "do_sample": false, "repetition_penalty": 1.0, "top_k": 5, "max_length": 448 });
    assert!(notes(idle, &input).is_empty());
}

#[test]
fn a_classifier_finds_its_last_token_by_the_padding_id_of_its_config() {
    let mut files = changed("answers/gpt2_sequence", &json!({ "config.json": { "pad_token_id": 2 } }));
    let vocabulary = json!({ "type": "WordLevel", "vocab": { "a": 0, "<pad>": 1, "b": 2 }, "unk_token": "a" });
    let settings = json!({ "tokenizer_class": "PreTrainedTokenizerFast", "pad_token": "<pad>" });
    files.push(File::new("tokenizer.json", json!({ "version": "1.0", "model": vocabulary }).to_string().into_bytes()));
    files.push(File::new("tokenizer_config.json", settings.to_string().into_bytes()));
    let model = load(&files);
    let gap_after = |last: u32| {
        let [longer, plain] = [vec![5, 9, last], vec![5, 9]].map(|ids| top(&run(&model, &Input::ids(ids)), None));
        distance(&longer.1, &plain.1)
    };
    assert!(gap_after(2) < 1e-6 && gap_after(1) > 1e-3);
}

#[test]
fn dynamic_rotary_scaling_is_refused_only_where_it_would_start() {
    let files =
        changed("modern/qwen2", &json!({ "config.json": { "rope_scaling": { "type": "dynamic", "factor": 2.0 } } }));
    let up_to = |tokens| Model::load(&files, &Options { max_tokens: Some(tokens), ..Options::default() });
    assert!(up_to(160).is_ok());
    assert_refused(up_to(161), "unsupported", &["dynamic"]);
}
