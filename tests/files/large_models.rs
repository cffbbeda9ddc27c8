//! One real checkpoint of each family.

use std::f64::consts::TAU;

use attnscope::{Image, Input, Label, Model, RunOptions, Trace};
use serde_json::Value;

use crate::pretrained::{check, check_texts, load, recorded};
use crate::support::{parse, path, read};

fn check_text_model(repo: &str) -> Vec<Trace> {
    check_texts(repo, &load(repo))
}

fn check_media(repo: &str, model: &Model, input: &Input, case: &Value) {
    check(repo, &model.run(input, &RunOptions::default()).unwrap(), case, 5e-4);
}

/// A disc over two gradients.
fn picture(width: usize, height: usize) -> Image {
    let mut data = Vec::new();
    for y in 0..height {
        for x in 0..width {
            let is_in_disc = x.abs_diff(140).pow(2) + y.abs_diff(90).pow(2) < 2500;
            let [red, green] = if is_in_disc { [240, 60] } else { [x, y] };
            let blue = x * y % 97 + 80;
            data.extend([red as u8, green as u8, blue as u8, 255]);
        }
    }
    Image { data, width, height }
}

#[test]
#[ignore = "needs ./dev test --full"]
fn bert_has_its_next_token_heads() {
    let heads = &check_text_model("google-bert/bert-base-uncased")[0].report().heads[2];
    assert_eq!([heads[0].label, heads[9].label], [Label::Next; 2]);
}

#[test]
#[ignore = "needs ./dev test --full"]
fn chinese_bert() {
    assert_eq!(check_text_model("google-bert/bert-base-chinese")[0].tokens()[1..3], ["小", "猫"]);
}

#[test]
#[ignore = "needs ./dev test --full"]
fn distilbert() {
    check_text_model("distilbert/distilbert-base-uncased");
}

#[test]
#[ignore = "needs ./dev test --full"]
fn roberta() {
    check_text_model("FacebookAI/roberta-base");
}

#[test]
#[ignore = "needs ./dev test --full"]
fn xlm_roberta() {
    check_text_model("FacebookAI/xlm-roberta-base");
}

#[test]
#[ignore = "needs ./dev test --full"]
fn gpt2_shows_bytes_as_readable_text() {
    let labels = check_text_model("distilbert/distilgpt2")[1].tokens().concat();
    assert!(['你', '好', '🙂'].iter().all(|&letter| labels.contains(letter)), "{labels}");
    assert!(!labels.contains(['Ġ', '\u{fffd}']), "{labels}");
}

#[test]
#[ignore = "needs ./dev test --full"]
fn vit_on_pictures_of_its_own_size_and_of_others() {
    check_picture_model("google/vit-base-patch16-224");
}

#[test]
#[ignore = "needs ./dev test --full"]
fn dinov2() {
    check_picture_model("facebook/dinov2-small");
}

fn check_picture_model(repo: &str) {
    let model = load(repo);
    for case in recorded(repo) {
        let [width, height] = parse(&case["size"]);
        check_media(repo, &model, &Input::image(picture(width, height)), &case);
    }
}

#[test]
#[ignore = "needs ./dev test --full"]
fn whisper() {
    let sample = |time: f64| 0.4 * (TAU * (200.0 + 300.0 * time) * time).sin() + 0.1 * (TAU * 110.0 * time).sin();
    let samples: Vec<f32> = (0..48_000).map(|at| sample(f64::from(at) / 16_000.0) as f32).collect();
    let repo = "openai/whisper-tiny";
    check_media(repo, &load(repo), &Input::audio(samples, 16_000), &recorded(repo)[0]);
}

#[test]
#[ignore = "needs ./dev test --full"]
fn mpnet() {
    check_text_model("sentence-transformers/all-mpnet-base-v2");
}

#[test]
#[ignore = "needs ./dev test --full"]
fn modernbert() {
    check_text_model("answerdotai/ModernBERT-base");
}

#[test]
#[ignore = "needs ./dev test --full"]
fn smollm2() {
    check_text_model("HuggingFaceTB/SmolLM2-135M-Instruct");
}

fn check_written(repo: &str, trace: &Trace, case: &Value) {
    assert_eq!(trace.decoder().unwrap().ids(), parse::<Vec<u32>>(&case["written"]), "{repo}");
    check(repo, trace.decoder().unwrap(), &case["decoder"], 2e-4);
    check(repo, trace.cross().unwrap(), &case["cross"], 2e-4);
}

#[test]
#[ignore = "needs ./dev test --full"]
fn t5_and_flan_t5_write_what_generate_writes() {
    for repo in ["google-t5/t5-small", "google/flan-t5-small"] {
        let model = load(repo);
        for case in recorded(&format!("{repo}-written")) {
            let trace = model.run(&Input::text(case["text"].as_str().unwrap()), &RunOptions::default()).unwrap();
            assert_eq!(trace.ids(), parse::<Vec<u32>>(&case["ids"]), "{repo}");
            check(repo, &trace, &case["self"], 1e-4);
            check_written(repo, &trace, &case);
        }
    }
}

#[test]
#[ignore = "needs ./dev test --full"]
fn whisper_transcribes_the_sample() {
    let repo = "openai/whisper-tiny";
    let case = &recorded(&format!("{repo}-written"))[0];
    // The samples are the end of the file.
    let wav = read(&path("../../www/samples/speech.wav")).bytes;
    let pcm = &wav[wav.len() - 2 * parse::<usize>(&case["samples"])..];
    let samples: Vec<f32> =
        pcm.as_chunks().0.iter().map(|&bytes| f32::from(i16::from_le_bytes(bytes)) / 32_768.0).collect();
    let (model, input) = (load(repo), Input::audio(samples, 16_000));
    check_written(repo, &model.run(&input, &RunOptions::default()).unwrap(), case);

    let typed = model.run(&input.with_decoder_text("Good day"), &RunOptions::default()).unwrap();
    let expected = ["<|startoftranscript|>", "<|en|>", "<|transcribe|>", "<|notimestamps|>", "Good", "day"];
    assert_eq!(typed.cross().unwrap().tokens(), expected);
}
