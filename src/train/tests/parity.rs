//! Attention, outputs, every parameter's gradient and whole optimiser runs against PyTorch in f64.

use serde_json::from_value;
#[cfg(target_arch = "wasm32")]
use wasm_bindgen_test::wasm_bindgen_test as test;

use super::fixture::{Case, PASSES, RUNS, cases};
use crate::config::Config;
use crate::kernel::Matrix;
use crate::model::{Batch, Encoder, Media};
use crate::nn::{Gradients, Sequences, Wiring};
use crate::train::evaluate::readout;
use crate::train::loss::cross_entropy;
use crate::train::recipe::Recipe;
use crate::train::tape::{Storage, Tape};
use crate::train::tasks::LabelledBatch;
use crate::train::{Precision, Trainer};

const TOLERANCE: f32 = 1e-5;
/// Twenty updates each pass on the rounding of the one before.
const RUN_TOLERANCE: f32 = 1e-4;

fn model_and_batch(case: &Case) -> (Encoder, Batch) {
    let mut stored = case.settings["options"].clone();
    stored["extras"] = case.settings["extras"].clone();
    let config: Config = from_value(stored).unwrap();
    let lengths: Vec<usize> = from_value(case.settings["lengths"].clone()).unwrap();
    let ids: Vec<u32> = case.get("ids").iter().map(|&id| id as u32).collect();
    let (words, image) = (ids.len() / lengths.len(), config.inputs.image.as_ref());
    let batch = Batch {
        types: (0..ids.len()).map(|token| u32::from(token % words >= words / 2)).collect(),
        ids,
        media: image.map(|image| {
            let (values, width) = (case.get("patches"), 3 * image.patch.pow(2));
            Media::Patches(Matrix::new(values.len() / width, width, values))
        }),
        sequences: Sequences { tokens: lengths[0], lengths, grid: image.map(|image| image.side()) },
    };
    (case.encoder(config), batch)
}

#[test]
fn attention_and_output_match_pytorch() {
    for case in cases(PASSES) {
        let (encoder, batch) = model_and_batch(&case);
        let (config, sequences, wiring) = (&encoder.config, &batch.sequences, Wiring::new(&encoder.config));
        let pass = encoder.pass(&wiring, sequences);
        let maps = case.get("attention");
        let mut maps = maps.chunks(maps.len() / (config.layers * sequences.items() * config.heads));
        let mut x = encoder.parts.stems.forward(&batch, &pass);
        for (layer, block) in encoder.parts.blocks.iter().enumerate() {
            let (y, activations) = block.forward(x, &pass);
            x = y;
            for index in 0..sequences.items() * config.heads {
                let (qkv, expected) = (&activations.attention.sublayer.qkv, maps.next().unwrap());
                let head = block.attention.sublayer.head(qkv, index / config.heads, index % config.heads, &pass);
                let mut map = Matrix::zeros(head.masks.real_queries, head.k.rows);
                head.for_each_row(0..map.rows, &mut |row| row.spread(map.row_mut(row.query)));
                case.assert_close(
                    &format!("layer {layer}'s map {index}"),
                    &map.data,
                    &expected[..map.data.len()],
                    TOLERANCE,
                );
            }
        }
        let (output, expected) = (encoder.finish(&x, &pass), Matrix::new(x.rows, x.cols, case.get("output")));
        for real in (0..sequences.items()).map(|item| sequences.real(item)) {
            case.assert_close("output", output.band(real.clone()), expected.band(real), TOLERANCE);
        }
    }
}

#[test]
fn every_gradient_matches_autograd() {
    for (case, checkpointing) in cases(PASSES).map(|case| (case, false)).chain(cases(PASSES).map(|case| (case, true))) {
        let (encoder, batch) = model_and_batch(&case);
        let wiring = Wiring::new(&encoder.config);
        let (pass, stems) = (encoder.pass(&wiring, &batch.sequences), &encoder.parts.stems);
        let storage = Storage { checkpointing, precision: Precision::F32 };
        let (output, tape) = Tape::forward(&encoder, stems.forward(&batch, &pass), &pass, storage);
        let logits = readout(&encoder).forward(&output, pass.weights);
        let answers: Vec<_> = case.get("answers").iter().map(|&id| (id >= 0.0).then_some(id as u32)).collect();
        let (score, d_logits) = cross_entropy(logits, &answers, 1.0);
        case.assert_close("loss", &[score.loss()], &case.get("loss"), TOLERANCE);

        let mut gradients = Gradients::new(pass.weights);
        let d_output = readout(&encoder).backward(&output, &d_logits, pass.weights, &mut gradients);
        stems.backward(&batch, tape.backward(d_output, &mut gradients, |_, _| {}).0, &pass, &mut gradients);
        assert_eq!(encoder.parts.layout.slots.len(), case.count("d "), "{}", case.name);
        for slot in &encoder.parts.layout.slots {
            let name = format!("d {}", slot.name);
            case.assert_close(&name, &gradients.0.read(slot), &case.get(&name), TOLERANCE);
        }
    }
}

#[test]
fn twenty_steps_of_each_optimizer_match_pytorch() {
    // Each with its batch whole, and cut into parts of unequal size.
    for (case, cut) in [false, true].into_iter().flat_map(|cut| cases(RUNS).map(move |case| (case, cut))) {
        let (recipe, data) = Recipe::new(&from_value(case.settings.clone()).unwrap()).unwrap();
        let (batch, tokens) = (recipe.batch, recipe.tokens);
        assert!(batch > 3 && batch % 3 != 0);
        let mut trainer = Trainer::starting_from(case.encoder(recipe.config.clone()), recipe, data, || 0.0);
        let ids: Vec<u32> = case.get("ids").iter().map(|&id| id as u32).collect();
        let part = |ids: &[u32]| {
            let answers = ids.chunks(tokens).flat_map(|item| item.iter().rev()).map(|&id| Some(id)).collect();
            LabelledBatch { batch: Batch::of_ids(ids.to_vec(), Sequences::full(ids.len() / tokens, tokens)), answers }
        };
        for ids in ids.chunks(batch * tokens) {
            trainer.step_on(&ids.chunks(if cut { 3 } else { batch } * tokens).map(part).collect::<Vec<_>>());
        }
        let (losses, norms): (Vec<_>, Vec<_>) =
            trainer.history().iter().map(|step| (step.loss, step.gradient_norm)).unzip();
        case.assert_close("losses", &losses, &case.get("losses"), RUN_TOLERANCE);
        case.assert_close("norms", &norms, &case.get("norms"), RUN_TOLERANCE);
    }
}

#[cfg(not(target_arch = "wasm32"))]
#[test]
fn the_reference_hashes_with_our_rotations() {
    let attention = crate::config::Attention::Lsh { buckets: 4, chunk: 3, rounds: 2 };
    let config = Config { d_model: 10, heads: 2, layers: 2, attention, ..Config::default() };
    let encoder = Encoder::blank(config.clone()).unwrap();
    let heads = encoder.parts.blocks.iter().flat_map(|block| (0..config.heads).map(move |head| (block, head)));
    let rotations = heads.flat_map(|(block, head)| block.attention.sublayer.rotations(head));
    let values: Vec<f32> = rotations.flat_map(|rotation| rotation.data).collect();
    assert_eq!(
        serde_json::to_string(&values).unwrap(),
        include_str!("../../../tests/fixtures/training/rotations.json").trim()
    );
}
