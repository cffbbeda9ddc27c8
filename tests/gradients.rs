//! The gradient probe.

use attnscope::{File, Image, Input, Model, Rule};
use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, from_value, json};
#[cfg(target_arch = "wasm32")]
use wasm_bindgen_test::wasm_bindgen_test as test;

#[cfg(target_arch = "wasm32")]
wasm_bindgen_test::wasm_bindgen_test_configure!(run_in_browser);

/// Compiled in, since wasm has no file system.
macro_rules! files {
    ($($name:literal),+) => {
        [$(File::new($name, include_bytes!(concat!("fixtures/encoders/", $name)))),+]
    };
}

fn floats(encoded: &Value) -> Vec<f32> {
    let bytes = BASE64_STANDARD.decode(encoded.as_str().unwrap()).unwrap();
    bytes.as_chunks().0.iter().map(|&bytes| f32::from_le_bytes(bytes)).collect()
}

fn random(options: Value) -> Model {
    Model::random(&from_value(options).unwrap()).unwrap()
}

#[test]
fn losses_and_norms_match_pytorch_s_own_encoder() {
    let files = files![
        "post_relu.safetensors",
        "pre_gelu_final_norm.pt",
        "causal_checkpoint.pth",
        "local.safetensors",
        "strided.safetensors",
        "global_local.safetensors"
    ];
    let cases: Vec<Value> = serde_json::from_str(include_str!("fixtures/encoders/cases.json")).unwrap();
    assert_eq!(cases.len(), files.len());
    for case in cases {
        let file = files.iter().find(|file| case["file"] == file.name).unwrap();
        let model = Model::load(std::slice::from_ref(file), &from_value(case["options"].clone()).unwrap()).unwrap();
        let input = Input::vectors(floats(&case["vectors"]), from_value(case["shape"].clone()).unwrap())
            .with_lengths(from_value::<Vec<usize>>(case["lengths"].clone()).unwrap());
        let flow = model.gradients(&input, Some(&floats(&case["target"]))).unwrap();
        let norms: Vec<f32> = from_value(case["gradientNorms"].clone()).unwrap();
        assert_eq!(flow.norms.len(), norms.len());
        let loss = (flow.loss, case["loss"].as_f64().unwrap() as f32);
        for (actual, expected) in flow.norms.into_iter().zip(norms).chain([loss]) {
            assert!((actual / expected - 1.0).abs() < 1e-5, "{}: {actual}, not {expected}", file.name);
        }
    }
}

#[test]
fn every_preset_and_kind_of_input_has_steady_gradients() {
    let picture = Image { data: (0..=255).collect(), width: 8, height: 8 };
    let sentence = Input::text("The cat sat on the mat");
    for (options, input) in [
        (json!({}), sentence.clone().padded_to(9)),
        (json!({ "preset": "javascript" }), sentence.clone()),
        (json!({ "preset": "numpy" }), Input::batch(vec![vec![1, 2, 3], vec![4]])),
        (json!({ "preset": "pytorch", "dModel": 64, "dFf": 64 }), sentence.clone()),
        (json!({ "layers": 48, "residualScale": "deepnorm" }), sentence),
        (json!({ "dModel": 16 }), Input::image(picture).with_text("what is this")),
        (json!({ "dModel": 8, "heads": 1 }), Input::audio([0.1; 800], 16_000)),
    ] {
        let model = random(options.clone());
        let flow = model.gradients(&input, None).unwrap();
        assert_eq!(flow.findings, [], "{options}");
        assert!(flow.norms.len() == model.config().layers && flow.norms.iter().all(|&norm| norm > 1e-4), "{flow:?}");
        assert_eq!(flow, model.gradients(&input, None).unwrap());
    }
}

#[test]
fn fading_and_overflowing_gradients_are_reported() {
    // With so large an eps, each LayerNorm shrinks whatever passes through it.
    let faded = random(json!({ "eps": 1e4 })).gradients(&Input::text("a b c"), None).unwrap();
    assert_eq!((faded.findings[0].rule, faded.findings[0].layer), (Rule::GradientFlow, Some(0)));
    let huge = Input::vectors([1e30; 128], [1, 2, 64]);
    assert_eq!(random(json!({ "norm": "none" })).gradients(&huge, None).unwrap().findings[0].rule, Rule::Diverged);
}

#[test]
fn a_target_or_an_input_that_gives_no_loss_is_refused() {
    let (model, input) = (random(json!({})), Input::text("one"));
    let all_padding = input.clone().with_lengths([0]);
    for (input, target) in [(&input, &[0.0; 63][..]), (&input, &[f32::NAN; 64]), (&all_padding, &[0.0; 64])] {
        assert_eq!(model.gradients(input, Some(target)).unwrap_err().code(), "invalid-input");
    }
}
