//! Dropout, checkpointing, 16-bit activations, and what a run keeps when it overflows.

use std::sync::Arc;

use serde_json::json;
#[cfg(target_arch = "wasm32")]
use wasm_bindgen_test::wasm_bindgen_test as test;

use super::{finish, trainer};
use crate::nn::Gradients;
use crate::train::differentiate::differentiate;
use crate::train::recipe::Recipe;
use crate::train::{Experiment, Trainer};

#[test]
fn checkpointing_changes_no_result_with_dropout_on() {
    for (norm, precision) in [("post", "f32"), ("pre", "f32"), ("post", "bf16"), ("pre", "f16")] {
        let run = |checkpointing: bool, dropout: f64| {
            let model = json!({ "layers": 3, "norm": norm, "dropout": dropout });
            let options = json!({ "model": model, "steps": 5, "batch": 4, "precision": precision, "checkpointing": checkpointing });
            finish(trainer(options)).history().to_vec()
        };
        assert_eq!(run(true, 0.2), run(false, 0.2));
        assert_ne!(run(false, 0.0)[0].loss, run(false, 0.2)[0].loss);
    }
}

// PyTorch cannot draw our masks, so dropout's backward pass is checked against the slope of the loss itself.
#[test]
fn the_gradient_under_dropout_is_the_slope_of_the_loss() {
    let options = json!({ "model": { "layers": 2, "dropout": 0.3, "activation": "gelu" } });
    let (recipe, data) = Recipe::new(&serde_json::from_value(options.clone()).unwrap()).unwrap();
    let parts: Vec<_> = data.training(1, 4, None).chunks(3).map(|samples| data.batch(samples)).collect();
    let start = trainer(options).encoder();
    let measure = |direction: &Gradients, distance: f32| {
        let mut encoder = start.clone();
        for (weights, direction) in Arc::make_mut(&mut encoder.weights).arrays.iter_mut().zip(&direction.0.arrays) {
            let moves = weights.values_mut().iter_mut().zip(direction.all().into_owned());
            moves.for_each(|(weight, direction)| *weight += distance * direction);
        }
        let outcome = differentiate(&encoder, &recipe, &parts, 1, 1.0, || 0.0);
        (outcome.score.loss(), outcome.gradients)
    };
    let (_, gradients) = measure(&Gradients::new(&start.weights), 0.0);
    let slope = (measure(&gradients, 1e-2).0 - measure(&gradients, -1e-2).0) / 2e-2;
    let squared_norm: f32 =
        gradients.0.arrays.iter().flat_map(|array| array.all().into_owned()).map(|value| value * value).sum();
    assert!((slope / squared_norm - 1.0).abs() < 1e-3, "{slope} against {squared_norm}");
}

#[test]
fn checkpointing_and_16_bits_save_memory_at_12_layers() {
    let memory = |checkpointing: bool, precision: &str| {
        let options =
            json!({ "model": { "layers": 12 }, "batch": 2, "checkpointing": checkpointing, "precision": precision });
        let mut trainer = trainer(options);
        trainer.step();
        trainer.memory()
    };
    // Each layer keeps eight rows of dModel and one of dFf for each of 16 tokens.
    let (input, layer) = (16 * 16 * 4, 16 * (8 * 16 + 32) * 4);
    for (checkpointing, precision, others) in [
        (false, "f32", layer),
        (false, "bf16", layer / 2),
        (false, "f16", layer / 2),
        (true, "f32", input),
        (true, "f16", input / 2),
    ] {
        let memory = memory(checkpointing, precision);
        assert_eq!((memory.kept, memory.plain), (layer + 11 * others, 12 * layer));
        assert!(!checkpointing || 2 * memory.kept <= memory.plain);
    }
}

#[test]
fn sixteen_bits_round_the_gradients_only_a_little() {
    let first = |precision: &str| trainer(json!({ "model": { "layers": 3 }, "precision": precision })).step();
    let exact = first("f32");
    for (precision, tolerance, scale) in [("bf16", 2e-2, None), ("f16", 2e-3, Some(65_536.0))] {
        let step = first(precision);
        assert_ne!(step.gradient_norms, exact.gradient_norms);
        assert_eq!(step.loss_scale, scale);
        for (rounded, exact) in step.gradient_norms.iter().zip(&exact.gradient_norms) {
            assert!((rounded / exact - 1.0).abs() < tolerance, "{precision}: {rounded} against {exact}");
        }
    }
}

#[test]
fn the_loss_scale_backs_off_without_losing_a_step() {
    // Tiny embeddings under a LayerNorm have large gradients.
    let model = json!({ "dModel": 64, "norm": "pre", "finalNorm": true, "positions": "none", "scaleEmbedding": false, "init": "normal" });
    let run = finish(trainer(
        json!({ "model": model, "precision": "f16", "batch": 1, "length": 4, "steps": 400, "learningRate": 0 }),
    ));
    let scales: Vec<f32> = run.history().iter().map(|step| step.loss_scale.unwrap()).collect();
    assert!(scales.windows(2).any(|pair| pair[1] > pair[0]), "it never grew");
    assert!(run.history().iter().all(|step| step.gradient_norm.is_finite()));
    assert!(scales.len() == 400 && scales[399] < 65_536.0 * 8.0, "it never backed off");
}

#[test]
fn a_run_that_diverges_stops_with_weights_that_work() {
    let overflowing_update = trainer(json!({ "learningRate": 3e38, "steps": 1 }));
    for run in [Trainer::new(&Experiment::ExplodingGradients.broken(), || 0.0).unwrap(), overflowing_update] {
        let mut run = finish(run);
        let (steps, encoder) = (run.history().len(), run.encoder());
        assert_eq!(run.findings()[0].rule.name(), "diverged");
        assert!(encoder.config.training.as_ref().unwrap().steps < steps);
        assert!(encoder.weights.arrays.iter().all(|array| array.all().iter().all(|weight| weight.is_finite())));
        run.extend(10);
        run.step();
        assert!(run.finished() && run.history().len() == steps && run.encoder().weights == encoder.weights);
    }
}

#[test]
fn snapshots_stay_as_they_were_and_extending_continues_the_run() {
    let mut run = finish(trainer(json!({ "steps": 3, "batch": 2 })));
    let snapshot = run.encoder();
    let weights = snapshot.weights.arrays.clone();
    run.extend(2);
    let run = finish(run);
    assert_eq!(snapshot.weights.arrays, weights);
    assert_eq!(run.encoder().weights, finish(trainer(json!({ "steps": 5, "batch": 2 }))).encoder().weights);
}
