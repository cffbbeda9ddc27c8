//! One real checkpoint of each family.

use std::f64::consts::TAU;

use attnscope::{Image, Input, Label, RunOptions, Trace};

use crate::pretrained::{check, check_texts, load, recorded};

fn check_text_model(repo: &str) -> Vec<Trace> {
    check_texts(repo, &load(repo))
}

fn check_media_model(repo: &str, input: &Input) {
    check(repo, &load(repo).run(input, &RunOptions::default()).unwrap(), &recorded(repo)[0], 5e-4);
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
fn vit() {
    let pixel = |(x, y): (i32, i32)| {
        let disc = (x - 140).pow(2) + (y - 90).pow(2) < 2500;
        [if disc { 240 } else { x }, if disc { 60 } else { y }, x * y % 97 + 80, 255].map(|value| value as u8)
    };
    let data = (0..224 * 224).flat_map(|at| pixel((at % 224, at / 224))).collect();
    check_media_model("google/vit-base-patch16-224", &Input::image(Image { data, width: 224, height: 224 }));
}

#[test]
#[ignore = "needs ./dev test --full"]
fn whisper() {
    let sample = |time: f64| 0.4 * (TAU * (200.0 + 300.0 * time) * time).sin() + 0.1 * (TAU * 110.0 * time).sin();
    let samples: Vec<f32> = (0..48_000).map(|at| sample(f64::from(at) / 16_000.0) as f32).collect();
    check_media_model("openai/whisper-tiny", &Input::audio(samples, 16_000));
}
