//! The gradient probe.
#![cfg(not(target_arch = "wasm32"))]

use attnscope::{Image, Input, Model, Rule};
use serde_json::{Value, json};

fn random(options: Value) -> Model {
    Model::random(&serde_json::from_value(options).unwrap()).unwrap()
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
