//! Whole training runs through the public API.
#![cfg(not(target_arch = "wasm32"))]

use std::ops::ControlFlow;

use attnscope::{HeldOut, Image, Input, Model, Rule, RunOptions, Severity, Trained, train};
use serde_json::{Value, json};

fn try_run(options: &Value) -> attnscope::Result<Trained> {
    train(&serde_json::from_value(options.clone()).unwrap(), |_| ControlFlow::Continue(()))
}

/// Trains, and checks that the report is empty and that the model reaches `accuracy`.
#[track_caller]
fn learns(options: Value, accuracy: f32) -> Trained {
    let trained = try_run(&options).unwrap();
    assert_eq!(trained.findings, [], "{:.200}", options.to_string());
    assert!(trained.accuracy >= accuracy, "{:.200}: {}", options.to_string(), trained.accuracy);
    trained
}

fn held_out(trained: &Trained) -> &HeldOut {
    trained.history.last().unwrap().held_out.as_ref().unwrap()
}

#[test]
fn rotary_positions_rms_norm_and_a_free_head_width_learn() {
    let model = json!({ "positions": "rotary", "normStyle": "rms", "headWidth": 24, "activation": "silu" });
    learns(json!({ "task": "lookup", "model": model }), 0.98);
}

#[track_caller]
fn assert_looks_at_the_right_key(trained: &Trained) {
    assert!(held_out(trained).right_key_mass.unwrap() > 0.7, "{:?}", held_out(trained));
}

/// The first head's map, once the report is seen to hold only notes.
#[track_caller]
fn healthy_map(model: &Model, text: &str) -> Vec<f32> {
    let trace = model.run(&Input::text(text), &RunOptions::default()).unwrap();
    let findings = trace.report().findings;
    assert!(findings.iter().all(|finding| finding.severity == Severity::Note), "{findings:?}");
    trace.attention(0, 0, 0).unwrap()
}

fn page_model() -> Value {
    json!({ "dModel": 64, "heads": 8, "layers": 3, "dFf": 256 })
}

/// Sentences in which each word decides its neighbours, in an order that does not repeat.
fn text() -> String {
    let all = "Cats chase mice. Dogs bury bones. Birds build nests. Bees make honey. Cows eat grass. Owls hunt voles. \
               Ants carry leaves. Bears catch fish. Hens lay eggs. Moles dig tunnels. Spiders spin webs. Goats climb rocks. ";
    let sentences: Vec<&str> = all.split_inclusive(". ").collect();
    (0..600_u64).map(|index| sentences[(index.pow(5) % 10_007 % 12) as usize]).collect()
}

#[test]
fn reverse_is_learned_on_ten_seeds_with_no_false_alarm() {
    for seed in 1..=10 {
        let trained = learns(json!({ "task": "reverse", "seed": seed }), 0.99);
        assert!(trained.history.len() <= 400);
        assert_looks_at_the_right_key(&trained);
        assert!(trained.history[0].held_out.as_ref().unwrap().entropy[0] > 0.9 && held_out(&trained).entropy[0] < 0.5);

        let map = healthy_map(&trained.model, "3 1 4 1 5 9 2 6");
        assert!((0..8).map(|query| map[query * 8 + 7 - query]).sum::<f32>() / 8.0 > 0.7, "seed {seed}");
        let reopened = Model::load(&trained.model.save().unwrap(), &Default::default()).unwrap();
        assert_eq!(reopened.config(), trained.model.config());
        assert_eq!(healthy_map(&reopened, "3 1 4 1 5 9 2 6"), map);
    }
}

#[test]
fn the_page_s_model_finds_the_right_key_within_100_steps() {
    assert_looks_at_the_right_key(&learns(json!({ "model": page_model(), "steps": 100 }), 0.9));
}

#[test]
fn pointer_and_lookup_are_learned() {
    for (task, text) in [("pointer", "3 1 4 1 5 7 2 6"), ("lookup", "c=1 a=4 d=0 b=9 a c b a")] {
        let trained = learns(json!({ "task": task }), 0.99);
        assert_looks_at_the_right_key(&trained);
        healthy_map(&trained.model, text);
    }
}

#[test]
fn sort_is_learned_with_no_right_key() {
    assert_eq!(held_out(&learns(json!({ "task": "sort" }), 0.99)).right_key_mass, None);
}

// The best possible is about 0.94: at either end of a window, the masked word can be all there is of its sentence.
#[test]
fn masked_words_are_learned() {
    let trained = learns(json!({ "task": "masked", "text": text() }), 0.9);
    healthy_map(&trained.model, "Cats [MASK] mice. Bees make honey.");
}

#[test]
fn a_word_learns_to_look_at_its_patch() {
    let trained = learns(json!({ "task": "fusion" }), 0.95);
    assert_looks_at_the_right_key(&trained);

    // A user's own picture, at another size: one square of each colour along the diagonal.
    let colours = [[255, 0, 0, 255], [0, 200, 0, 255], [0, 50, 255, 255]];
    let pixel = |row: usize, col: usize| *colours.get(row).filter(|_| row == col).unwrap_or(&[128, 128, 128, 255]);
    let data = (0..64 * 64).flat_map(|index| pixel(index / 64 / 16, index % 64 / 16)).collect();
    let input = Input::image(Image { data, width: 64, height: 64 }).with_text("where are red blue green");
    let reopened = Model::load(&trained.model.save().unwrap(), &Default::default()).unwrap();
    let trace = reopened.run(&input, &RunOptions::default()).unwrap();
    assert!(trace.report().findings.iter().all(|finding| finding.severity == Severity::Note));
    let (layer, head) = held_out(&trained).best_head;
    let (green_word, green_patch) = (21, 1 + 5);
    assert!(trace.attention(layer, head, 0).unwrap()[green_word * 22 + green_patch] > 0.7);
}

#[test]
fn the_page_s_model_learns_fusion() {
    assert_looks_at_the_right_key(&learns(json!({ "task": "fusion", "model": page_model(), "steps": 120 }), 0.95));
}

// Guessing gives 0.1. A window or a hash hides some right keys, so those kinds solve only part of `reverse`.
#[test]
fn each_attention_variant_learns() {
    for (attention, layers, accuracy) in [
        (json!({ "kind": "local", "radius": 3 }), 3, 0.7),
        (json!({ "kind": "strided", "stride": 3 }), 2, 0.95),
        (json!({ "kind": "global-local", "radius": 2, "global": [0] }), 2, 0.7),
        (json!({ "kind": "linformer", "k": 8 }), 1, 0.9),
        (json!({ "kind": "lsh", "buckets": 2 }), 1, 0.7),
    ] {
        learns(json!({ "model": { "attention": attention, "layers": layers } }), accuracy);
    }
}

#[test]
fn sixteen_bit_runs_and_dropout_learn_too() {
    for precision in ["bf16", "f16"] {
        learns(json!({ "precision": precision, "checkpointing": true, "steps": 200 }), 0.99);
    }
    learns(json!({ "model": { "dropout": 0.1 } }), 0.99);
}

#[test]
fn a_stall_names_what_blinds_the_model() {
    for (model, cause) in [
        (json!({ "positions": "none" }), "no positions"),
        (json!({ "positions": "rotary" }), "how far apart"),
        (json!({ "causal": true }), "causal"),
    ] {
        let findings =
            try_run(&json!({ "model": model, "warmup": 10, "rateScale": 0.1, "steps": 110 })).unwrap().findings;
        assert!(findings[0].rule == Rule::LossStalled && findings[0].advice.contains(cause), "{findings:?}");
    }
}

#[test]
fn a_run_is_repeatable_and_can_be_stopped() {
    let stop_at_five =
        |step: &attnscope::Step| if step.step < 5 { ControlFlow::Continue(()) } else { ControlFlow::Break(()) };
    let stopped = train(&Default::default(), stop_at_five).unwrap();
    assert_eq!(stopped.history, try_run(&json!({ "steps": 6 })).unwrap().history[..5]);
    assert_ne!(stopped.history[0], try_run(&json!({ "steps": 6, "seed": 2 })).unwrap().history[0]);
}

#[test]
fn impossible_settings_are_refused_with_the_reason() {
    let distinct: String = (0..60).map(|index| format!("w{index} ")).collect();
    for (options, code, says) in [
        (json!({ "batch": 0 }), "invalid-config", "batch"),
        (json!({ "steps": 0 }), "invalid-config", "steps"),
        (json!({ "trainingSize": 0 }), "invalid-config", "trainingSize"),
        (json!({ "length": 1 }), "invalid-config", "length"),
        (json!({ "learningRate": -0.1 }), "invalid-config", "learningRate"),
        (json!({ "rateScale": 1e300 }), "invalid-config", "rateScale"),
        (json!({ "clip": -1 }), "invalid-config", "clip"),
        (json!({ "weightDecay": -1 }), "invalid-config", "weightDecay"),
        (json!({ "task": "pointer", "length": 11 }), "invalid-config", "10 places"),
        (json!({ "task": "lookup", "length": 60 }), "invalid-config", "26 keys"),
        (json!({ "model": { "heads": 3 } }), "invalid-config", "divide"),
        (json!({ "model": { "maxTokens": 4 } }), "invalid-config", "maxTokens"),
        (
            json!({ "model": { "attention": { "kind": "linformer", "k": 2, "maxTokens": 4 } } }),
            "invalid-config",
            "maxTokens",
        ),
        (
            json!({ "model": { "attention": { "kind": "global-local", "radius": 1, "global": [8] } } }),
            "invalid-config",
            "past the end",
        ),
        (json!({ "task": "masked" }), "invalid-input", "40 words"),
        (json!({ "task": "masked", "text": "Too short." }), "invalid-input", "40 words"),
        (json!({ "task": "masked", "text": "again and ".repeat(50) }), "invalid-input", "repeats"),
        (json!({ "task": "masked", "text": distinct }), "invalid-input", "none of its words"),
        (json!({ "task": "masked", "text": "a ".repeat(600_000) }), "too-large", "text"),
        (json!({ "steps": 2_000_000 }), "too-large", "steps"),
        (json!({ "length": 20_000 }), "too-large", "length"),
        (json!({ "batch": usize::MAX }), "too-large", "memory"),
        (json!({ "model": { "dModel": 4096, "layers": 48 } }), "too-large", "memory"),
    ] {
        let error = try_run(&options).unwrap_err();
        assert!(error.code() == code && error.to_string().contains(says), "{says}: {error:?}");
    }
    let nan = attnscope::TrainOptions { learning_rate: Some(f64::NAN), ..Default::default() };
    assert_eq!(train(&nan, |_| ControlFlow::Continue(())).unwrap_err().code(), "invalid-config");
}
