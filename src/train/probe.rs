//! How gradients flow through any model, with no training.

use serde::{Deserialize, Serialize};

use super::loss::squared_error;
use super::options::Precision;
use super::report::gradient_flow;
use super::tape::{Storage, Tape};
use crate::config::Norm;
use crate::diagnosis::{Finding, Rule};
use crate::error::{Result, ensure};
use crate::limits;
use crate::model::{Batch, Encoder};
use crate::nn::{Gradients, Wiring, random};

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
    let (config, layout, sequences) = (&encoder.config, &encoder.parts.layout, &batch.sequences);
    let storage = Storage { checkpointing: true, precision: Precision::F32 };
    let (items, tokens, d_model) = (sequences.items(), sequences.tokens, config.d_model);
    ensure!(sequences.all_real().next().is_some(), InvalidInput, "The input is all padding, so there is no loss.");
    // A layer's gradients, and a transposed copy of its weights.
    let one_layer = 8 * layout.count(|slot| slot.layer() == Some(0));
    let bytes = storage.bytes(config, limits::product(&[items, tokens])).saturating_add(one_layer);
    limits::reserve("The gradients of this input", bytes, limits::WORKING_BYTES)?;

    // Not `output.sum()`, whose gradient after a fresh LayerNorm is zero.
    let count = items * tokens * d_model;
    let drawn = target.is_none().then(|| random::normal(&mut random::keyed(config.seed, "target"), count, 1.0));
    let target = target.or(drawn.as_deref()).unwrap_or_default();
    ensure!(
        target.len() == count,
        InvalidInput,
        "The target has {} values, and the output has {items} × {tokens} × {d_model} = {count}.",
        target.len()
    );
    let finite =
        sequences.all_real().flat_map(|row| &target[row * d_model..][..d_model]).all(|value| value.is_finite());
    ensure!(finite, InvalidInput, "The target holds NaN or infinity.");

    let wiring = Wiring::new(config);
    let pass = encoder.pass(&wiring, sequences);
    let (output, tape) = Tape::forward(encoder, encoder.parts.stems.forward(batch, &pass), &pass, storage);
    let (loss, d_output) = squared_error(&output, target, sequences);
    let mut norms = vec![0.0; config.layers];
    tape.backward(d_output, &mut Gradients::new(pass.weights), |layer, gradients| {
        norms[layer] = gradients.squared_norm(layout, Some(layer)).sqrt() as f32;
        *gradients = Gradients::new(pass.weights);
    });
    Ok(GradientFlow { findings: judge(loss, &norms, config.norm).into_iter().collect(), loss, norms })
}

fn judge(loss: f32, norms: &[f32], norm: Norm) -> Option<Finding> {
    let advice = match norm {
        Norm::None => "With no LayerNorm, each layer's scale multiplies the last one's. Turn it on.",
        _ => "Look for very large or very small weights, LayerNorm gains above all, in that layer and those after it.",
    };
    if !loss.is_finite() {
        return Some(Finding::new(Rule::Diverged, format!("The loss is {loss}: the forward pass overflowed."), advice));
    }
    match norms.iter().rposition(|norm| !norm.is_finite()) {
        Some(layer) => {
            let message = format!("Layer {layer}'s gradient norm is {}.", norms[layer]);
            Some(Finding::new(Rule::Diverged, message, advice).in_layer(layer))
        }
        None => gradient_flow(norms, advice),
    }
}
