//! How gradients flow through any model, with no training.

use std::borrow::Cow;

use serde::{Deserialize, Serialize};

use super::loss::squared_error;
use super::options::Precision;
use super::report::uneven_gradients;
use super::tape::{Storage, Tape};
use crate::config::{Config, Norm};
use crate::diagnosis::training::{LayerGradient, Suspect, Symptom, TrainingFault};
use crate::diagnosis::{self, Finding};
use crate::error::{Result, ensure};
use crate::language::t;
use crate::limits;
use crate::model::{Batch, Encoder};
use crate::nn::{Gradients, Sequences, Wiring, random};

/// The result of one backward pass.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "js", derive(tsify::Tsify))]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct GradientFlow {
    /// The mean squared error over real tokens.
    pub loss: f32,
    /// The L2 norm of the gradient of each layer's parameters.
    pub norms: Vec<f32>,
    pub findings: Vec<Finding>,
}

/// Holds one layer's activations and gradients at a time, so that it fits wherever a run does.
pub fn probe(encoder: &Encoder, batch: &Batch, target: Option<&[f32]>) -> Result<GradientFlow> {
    let config = &encoder.config;
    let layout = &encoder.parts.layout;
    let sequences = &batch.sequences;
    ensure!(
        !config.architecture.is_decoder,
        Unsupported,
        "Gradients are measured in the encoder, and not in the decoder."
    );
    ensure!(sequences.all_real().next().is_some(), InvalidInput, "The input is all padding, so there is no loss.");

    let storage = Storage { checkpointing: true, precision: Precision::F32 };
    let rows = limits::product(&[sequences.items(), sequences.tokens]);
    // A layer's gradients, and a transposed copy of its weights.
    let one_layer = 8 * layout.count(|slot| slot.layer() == Some(0));
    let bytes = storage.bytes(config, rows).saturating_add(one_layer);
    limits::reserve(t("The gradients of this input"), bytes, limits::WORKING_BYTES)?;
    let target = checked_target(target, config, sequences)?;

    let wiring = Wiring::new(config);
    let pass = encoder.pass(&wiring, sequences);
    let embedded = encoder.parts.stems.forward(batch, &pass);
    let (output, tape) = Tape::forward(encoder, embedded, &pass, storage);
    let (loss, d_output) = squared_error(&output, &target, sequences);
    let mut norms = vec![0.0; config.layers];
    tape.backward(d_output, &mut Gradients::new(pass.weights), |layer, gradients| {
        norms[layer] = gradients.squared_norm(layout, Some(layer)).sqrt() as f32;
        *gradients = Gradients::new(pass.weights);
    });

    let suspect = if config.norm == Norm::None { Suspect::NoNorm } else { Suspect::ExtremeWeights };
    let fault = symptom(loss, &norms).map(|symptom| TrainingFault { symptom, suspect });
    Ok(GradientFlow { loss, norms, findings: diagnosis::of_training(fault) })
}

/// The caller's target, or a random one. The usual `output.sum()` has no gradient after a fresh LayerNorm.
fn checked_target<'t>(given: Option<&'t [f32]>, config: &Config, sequences: &Sequences) -> Result<Cow<'t, [f32]>> {
    let items = sequences.items();
    let tokens = sequences.tokens;
    let d_model = config.d_model;
    let count = items * tokens * d_model;
    let Some(target) = given else {
        let mut generator = random::keyed(config.seed, "target");
        return Ok(Cow::Owned(random::normal(&mut generator, count, 1.0)));
    };
    ensure!(
        target.len() == count,
        InvalidInput,
        "The target has {other_count} values, and the output has {items} × {tokens} × {d_model} = {count}.",
        other_count = target.len(),
        items,
        tokens,
        d_model,
        count
    );
    for row in sequences.all_real() {
        let values = &target[row * d_model..][..d_model];
        ensure!(values.iter().all(|value| value.is_finite()), InvalidInput, "The target holds NaN or infinity.");
    }
    Ok(Cow::Borrowed(target))
}

fn symptom(loss: f32, norms: &[f32]) -> Option<Symptom> {
    if !loss.is_finite() {
        return Some(Symptom::ForwardOverflow { loss });
    }
    // The backward pass starts at the last layer, so that is where an overflow shows first.
    match norms.iter().rposition(|norm| !norm.is_finite()) {
        Some(layer) => Some(Symptom::BackwardOverflow(LayerGradient { layer, norm: norms[layer] })),
        None => uneven_gradients(norms),
    }
}
