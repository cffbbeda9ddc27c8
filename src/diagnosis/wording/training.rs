//! The sentences of findings about training and gradients.

use crate::diagnosis::training::{LayerGradient, Overflow, Suspect, Symptom, TrainingFault};
use crate::language::{count, joined, t};

pub fn message(symptom: Symptom) -> String {
    match symptom {
        Symptom::Diverged { step, overflow, gradient_norms } => divergence(step, overflow, gradient_norms),
        Symptom::ForwardOverflow { loss } => t!("The loss is {loss}: the forward pass overflowed.", loss),
        Symptom::BackwardOverflow(LayerGradient { layer, norm }) => {
            t!("Layer {layer}'s gradient norm is {norm}.", layer, norm)
        }
        Symptom::UnevenGradients { smallest, largest } => uneven_gradients(smallest, largest),
        Symptom::Stalled { steps, loss, guessing_loss } => {
            let steps = count::steps(steps);
            t!(
                "After {steps} the training loss is {loss:.2}, and guessing gives {guessing_loss:.2}.",
                steps,
                loss,
                guessing_loss
            )
        }
        Symptom::Unfinished { steps, planned } => {
            t!(
                "Training has taken {steps} of its {planned}, so its outcome is not known yet.",
                planned = count::steps(planned),
                steps
            )
        }
        Symptom::Unsolved { steps, loss, accuracy, is_still_falling } => {
            let right = (100.0 * accuracy).floor();
            match is_still_falling {
                true => t!(
                    "After {steps} steps the training loss is still falling, at {loss:.2}, and only {right:.0}% of the \
                     held-out answers are right.",
                    steps,
                    loss,
                    right
                ),
                false => t!(
                    "After {steps} steps the training loss has levelled off at {loss:.2}, and only {right:.0}% of the \
                     held-out answers are right.",
                    steps,
                    loss,
                    right
                ),
            }
        }
        Symptom::Overfitting { held_out_loss, training_loss } => {
            t!(
                "The held-out loss is {held_out_loss:.2}, while the training loss is {training_loss:.3}.",
                held_out_loss,
                training_loss
            )
        }
    }
}

fn divergence(step: usize, overflow: Overflow, gradient_norms: Option<(f32, f32)>) -> String {
    let event = match overflow {
        Overflow::Loss(loss) => t!("At step {step} the loss was {loss}.", step, loss),
        Overflow::GradientNorm(norm) => t!("At step {step} the gradient norm was {norm}.", step, norm),
        Overflow::Update { rate } => {
            t!("At step {step} an update at rate {rate} made the model overflow.", step, rate = format!("{rate:.1e}"))
        }
    };
    let growth = gradient_norms.map(|(first, last)| {
        t!(
            "The gradient norm had gone from {first} to {last}.",
            first = format!("{first:.1e}"),
            last = format!("{last:.1e}")
        )
    });
    joined([event, growth.unwrap_or_default(), t!("Training stopped, and kept the last finite weights.")])
}

fn uneven_gradients(smallest: LayerGradient, largest: LayerGradient) -> String {
    let LayerGradient { layer, norm } = smallest;
    let LayerGradient { layer: other, norm: other_norm } = largest;
    let ratio = other_norm / norm;
    let comparison = match ratio.is_finite() {
        true => t!(
            "Layer {layer}'s gradient norm is {norm}, which is {ratio} times smaller than layer {other}'s \
             {other_norm}.",
            layer,
            norm = format!("{norm:.1e}"),
            ratio = format!("{ratio:.1e}"),
            other,
            other_norm = format!("{other_norm:.1e}")
        ),
        false => t!(
            "Layer {layer}'s gradient norm is zero, against layer {other}'s {other_norm}.",
            layer,
            other,
            other_norm = format!("{other_norm:.1e}")
        ),
    };
    joined([&comparison, t("Healthy layers differ by 100 times at most.")])
}

pub fn advice(fault: TrainingFault) -> String {
    match fault.suspect {
        Suspect::NoPositions => {
            t("The model has no positions, so it cannot tell where a token is. Use sinusoidal or learned positions.")
                .into()
        }
        Suspect::RelativePositions => t(
            "Rotary positions tell how far apart two tokens are, and this task asks where a token is. Use sinusoidal \
             or learned positions.",
        )
        .into(),
        Suspect::CausalMask => t(
            "This run's causal mask hides later tokens, and the task's answers depend on them. Start again without it.",
        )
        .into(),
        Suspect::PatchesOutOfSight => {
            t("Under local attention the words cannot see the patches. Use full attention.").into()
        }
        Suspect::NarrowWindow => {
            t("The local window does not reach across the sequence. Widen the radius, or add layers.").into()
        }
        Suspect::NoNorm => t("With no LayerNorm, each layer's scale multiplies the last one's. Turn it on.").into(),
        Suspect::LargeEmbeddings { rms } => t!(
            "N(0,1) embeddings times √d_model have an RMS of {rms:.1}, which drowns the positions and saturates layer 0. \
             Start them with σ = 1/√d_model, as the scaled embedding does.",
            rms
        ),
        Suspect::ExtremeWeights => {
            t("Look for very large or very small weights, LayerNorm gains above all, in that layer and those after it.")
                .into()
        }
        Suspect::DeepPostNorm { layers } => {
            t!(
                "{layers} Post-LN layers magnify each update until all tokens look alike. Use DeepNorm or Pre-LN.",
                layers
            )
        }
        Suspect::NoWarmup { layers } => t!(
            "With no real warm-up, the first large steps made all tokens look alike in these {layers} Post-LN layers. \
             Warm up over 200 steps, or use Pre-LN.",
            layers
        ),
        Suspect::LongWarmup { warmup, rate } => t!(
            "The run ended within its warm-up of {warmup} steps, when the rate had reached only {rate}. Shorten \
             the warm-up, or train for longer.",
            warmup,
            rate = format!("{rate:.1e}")
        ),
        Suspect::RateTooLow { peak, usual } => t!(
            "A learning rate of {peak} is too low for the weights to move. Use the default schedule, which peaks \
             at {usual}.",
            peak = format!("{peak:.1e}"),
            usual = format!("{usual:.1e}")
        ),
        Suspect::RateTooHigh { peak, usual } => t!(
            "A learning rate of {peak} is so high that each step undoes the last. Use the default schedule, which \
             peaks at {usual}.",
            peak = format!("{peak:.1e}"),
            usual = format!("{usual:.1e}")
        ),
        Suspect::LargeSteps { usual_rate } => {
            t!(
                "The steps are too large. Lower the learning rate to about {usual_rate}.",
                usual_rate = format!("{usual_rate:.1e}")
            )
        }
        Suspect::Sgd { rate } => {
            t!(
                "Plain SGD at rate {rate} gives every weight the same step size. Use Adam.",
                rate = format!("{rate:.1e}")
            )
        }
        Suspect::UnclippedSgd => {
            t("The gradients exploded: each large step made the next one larger. Clip the gradient norm at 1.").into()
        }
        Suspect::HalfPrecision => {
            t("f16 ends at 65,504, and a value went past it. Use bf16, which has f32's range, or lower the rate.")
                .into()
        }
        Suspect::WeightDecay { decay } => {
            t!("A weight decay of {decay} erases what each step learns. Use 0.1 or less.", decay)
        }
        Suspect::FewSequences { count } => t!(
            "The model has memorised its {count} training sequences instead of the rule. Train on {max} or more.",
            count,
            max = count.saturating_mul(4).max(256)
        ),
        Suspect::ShortText => {
            t("The model has memorised the text. Use a longer one, add dropout, or stop earlier.").into()
        }
        Suspect::FewSteps { usual } => {
            t!("The run was short: this task usually gets {usual} steps. Train for longer.", usual)
        }
        Suspect::Unknown => general_advice(fault.symptom).into(),
    }
}

fn general_advice(symptom: Symptom) -> &'static str {
    match symptom {
        Symptom::UnevenGradients { .. } => {
            t("Gradients fade on their way through the layers. Use Pre-LN or DeepNorm, or a lower learning rate.")
        }
        Symptom::Overfitting { .. } => {
            t("The model fits its latest batches and little else. Use larger batches or a lower rate.")
        }
        Symptom::Unfinished { .. } => t("A young run is not judged by its loss. Let it finish."),
        _ => t("No setting stands out. Train for longer, halve the learning rate, or give the model more width."),
    }
}
