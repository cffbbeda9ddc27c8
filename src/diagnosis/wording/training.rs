//! The sentences of findings about training and gradients.

use crate::diagnosis::training::{LayerGradient, Overflow, Suspect, Symptom, TrainingFault};
use crate::limits::counted;

pub fn message(symptom: Symptom) -> String {
    match symptom {
        Symptom::Diverged { step, overflow, gradient_norms } => divergence(step, overflow, gradient_norms),
        Symptom::ForwardOverflow { loss } => format!("The loss is {loss}: the forward pass overflowed."),
        Symptom::BackwardOverflow(LayerGradient { layer, norm }) => format!("Layer {layer}'s gradient norm is {norm}."),
        Symptom::UnevenGradients { smallest, largest } => uneven_gradients(smallest, largest),
        Symptom::Stalled { steps, loss, guessing_loss } => {
            let steps = counted(steps, "step");
            format!("After {steps} the training loss is {loss:.2}, and guessing gives {guessing_loss:.2}.")
        }
        Symptom::Unfinished { steps, planned } => {
            format!("Training has taken {steps} of its {}, so its outcome is not known yet.", counted(planned, "step"))
        }
        Symptom::Unsolved { steps, loss, accuracy, is_still_falling } => format!(
            "After {steps} steps the training loss {} {loss:.2}, and only {:.0}% of the held-out answers are right.",
            if is_still_falling { "is still falling, at" } else { "has levelled off at" },
            (100.0 * accuracy).floor()
        ),
        Symptom::Overfitting { held_out_loss, training_loss } => {
            format!("The held-out loss is {held_out_loss:.2}, while the training loss is {training_loss:.3}.")
        }
    }
}

fn divergence(step: usize, overflow: Overflow, gradient_norms: Option<(f32, f32)>) -> String {
    let event = match overflow {
        Overflow::Loss(loss) => format!("the loss was {loss}"),
        Overflow::GradientNorm(norm) => format!("the gradient norm was {norm}"),
        Overflow::Update { rate } => format!("an update at rate {rate:.1e} made the model overflow"),
    };
    let growth = match gradient_norms {
        Some((first, last)) => format!(" The gradient norm had gone from {first:.1e} to {last:.1e}."),
        None => String::new(),
    };
    format!("At step {step} {event}.{growth} Training stopped, and kept the last finite weights.")
}

fn uneven_gradients(smallest: LayerGradient, largest: LayerGradient) -> String {
    let ratio = largest.norm / smallest.norm;
    let comparison = if ratio.is_finite() {
        format!("{:.1e}, which is {ratio:.1e} times smaller than", smallest.norm)
    } else {
        "zero, against".to_owned()
    };
    format!(
        "Layer {}'s gradient norm is {comparison} layer {}'s {:.1e}. Healthy layers differ by 100 times at most.",
        smallest.layer, largest.layer, largest.norm
    )
}

pub fn advice(fault: TrainingFault) -> String {
    match fault.suspect {
        Suspect::NoPositions => {
            "The model has no positions, so it cannot tell where a token is. Use sinusoidal or learned positions."
                .into()
        }
        Suspect::RelativePositions => {
            "Rotary positions tell how far apart two tokens are, and this task asks where a token is. Use sinusoidal \
             or learned positions."
                .into()
        }
        Suspect::CausalMask => {
            "This run's causal mask hides later tokens, and the task's answers depend on them. Start again without it."
                .into()
        }
        Suspect::PatchesOutOfSight => {
            "Under local attention the words cannot see the patches. Use full attention.".into()
        }
        Suspect::NarrowWindow => {
            "The local window does not reach across the sequence. Widen the radius, or add layers.".into()
        }
        Suspect::NoNorm => "With no LayerNorm, each layer's scale multiplies the last one's. Turn it on.".into(),
        Suspect::LargeEmbeddings { rms } => format!(
            "N(0,1) embeddings times √d_model have an RMS of {rms:.1}, which drowns the positions and saturates layer 0. \
             Start them with σ = 1/√d_model, as the scaled embedding does."
        ),
        Suspect::ExtremeWeights => {
            "Look for very large or very small weights, LayerNorm gains above all, in that layer and those after it."
                .into()
        }
        Suspect::DeepPostNorm { layers } => {
            format!("{layers} Post-LN layers magnify each update until all tokens look alike. Use DeepNorm or Pre-LN.")
        }
        Suspect::NoWarmup { layers } => format!(
            "With no real warm-up, the first large steps made all tokens look alike in these {layers} Post-LN layers. \
             Warm up over 200 steps, or use Pre-LN."
        ),
        Suspect::LongWarmup { warmup, rate } => format!(
            "The run ended within its warm-up of {warmup} steps, when the rate had reached only {rate:.1e}. Shorten \
             the warm-up, or train for longer."
        ),
        Suspect::RateTooLow { peak, usual } => format!(
            "A learning rate of {peak:.1e} is too low for the weights to move. Use the default schedule, which peaks \
             at {usual:.1e}."
        ),
        Suspect::RateTooHigh { peak, usual } => format!(
            "A learning rate of {peak:.1e} is so high that each step undoes the last. Use the default schedule, which \
             peaks at {usual:.1e}."
        ),
        Suspect::LargeSteps { usual_rate } => {
            format!("The steps are too large. Lower the learning rate to about {usual_rate:.1e}.")
        }
        Suspect::Sgd { rate } => {
            format!("Plain SGD at rate {rate:.1e} gives every weight the same step size. Use Adam.")
        }
        Suspect::UnclippedSgd => {
            "The gradients exploded: each large step made the next one larger. Clip the gradient norm at 1.".into()
        }
        Suspect::HalfPrecision => {
            "f16 ends at 65,504, and a value went past it. Use bf16, which has f32's range, or lower the rate.".into()
        }
        Suspect::WeightDecay { decay } => {
            format!("A weight decay of {decay} erases what each step learns. Use 0.1 or less.")
        }
        Suspect::FewSequences { count } => format!(
            "The model has memorised its {count} training sequences instead of the rule. Train on {} or more.",
            count.saturating_mul(4).max(256)
        ),
        Suspect::ShortText => {
            "The model has memorised the text. Use a longer one, add dropout, or stop earlier.".into()
        }
        Suspect::FewSteps { usual } => {
            format!("The run was short: this task usually gets {usual} steps. Train for longer.")
        }
        Suspect::Unknown => general_advice(fault.symptom).into(),
    }
}

fn general_advice(symptom: Symptom) -> &'static str {
    match symptom {
        Symptom::UnevenGradients { .. } => {
            "Gradients fade on their way through the layers. Use Pre-LN or DeepNorm, or a lower learning rate."
        }
        Symptom::Overfitting { .. } => {
            "The model fits its latest batches and little else. Use larger batches or a lower rate."
        }
        Symptom::Unfinished { .. } => "A young run is not judged by its loss. Let it finish.",
        _ => "No setting stands out. Train for longer, halve the learning rate, or give the model more width.",
    }
}
