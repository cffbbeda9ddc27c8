//! What can go wrong in training, as numbers. `train` measures them.

use super::finding::Rule;

/// Something that went wrong, and the setting that is likeliest to be behind it.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct TrainingFault {
    pub symptom: Symptom,
    pub suspect: Suspect,
}

/// What was measured.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Symptom {
    /// Training stopped at `step`. `gradient_norms` are those of the first step and of the last finite one.
    Diverged {
        step: usize,
        overflow: Overflow,
        gradient_norms: Option<(f32, f32)>,
    },
    /// The loss of a single pass, with no training, is not finite.
    ForwardOverflow {
        loss: f32,
    },
    /// A layer's gradient norm in such a pass is not finite.
    BackwardOverflow(LayerGradient),
    UnevenGradients {
        smallest: LayerGradient,
        largest: LayerGradient,
    },
    /// The loss is still near that of an even guess.
    Stalled {
        steps: usize,
        loss: f32,
        guessing_loss: f32,
    },
    /// The planned steps are not done, so the loss has not been judged.
    Unfinished {
        steps: usize,
        planned: usize,
    },
    /// The loss did fall, but the task is not solved.
    Unsolved {
        steps: usize,
        loss: f32,
        accuracy: f32,
        is_still_falling: bool,
    },
    Overfitting {
        held_out_loss: f32,
        training_loss: f32,
    },
}

/// The first value in a step that was not finite.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Overflow {
    Loss(f32),
    GradientNorm(f32),
    /// A weight, or the held-out loss, after an update at this rate.
    Update {
        rate: f32,
    },
}

/// The L2 norm of the gradient of one layer's parameters.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct LayerGradient {
    pub layer: usize,
    pub norm: f32,
}

/// A setting that can explain a symptom.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Suspect {
    NoPositions,
    RelativePositions,
    CausalMask,
    PatchesOutOfSight,
    NarrowWindow,
    NoNorm,
    /// The embeddings have this RMS, and the positions about 1.
    LargeEmbeddings {
        rms: f32,
    },
    /// Some weights of a model that was not trained here.
    ExtremeWeights,
    DeepPostNorm {
        layers: usize,
    },
    NoWarmup {
        layers: usize,
    },
    /// The run ended while the rate was still rising, at `rate`.
    LongWarmup {
        warmup: usize,
        rate: f64,
    },
    /// `usual` is the peak of the default schedule for this model.
    RateTooLow {
        peak: f64,
        usual: f64,
    },
    RateTooHigh {
        peak: f64,
        usual: f64,
    },
    /// The run diverged, and no other setting explains it.
    LargeSteps {
        usual_rate: f64,
    },
    Sgd {
        rate: f64,
    },
    UnclippedSgd,
    HalfPrecision,
    WeightDecay {
        decay: f32,
    },
    FewSequences {
        count: usize,
    },
    ShortText,
    /// `usual` is how many steps the task's recipe has.
    FewSteps {
        usual: usize,
    },
    /// No setting stands out.
    Unknown,
}

impl Symptom {
    pub fn rule(self) -> Rule {
        match self {
            Self::Diverged { .. } | Self::ForwardOverflow { .. } | Self::BackwardOverflow(_) => Rule::Diverged,
            Self::UnevenGradients { .. } => Rule::GradientFlow,
            Self::Stalled { .. } | Self::Unsolved { .. } => Rule::LossStalled,
            Self::Overfitting { .. } => Rule::Overfitting,
            Self::Unfinished { .. } => Rule::Unfinished,
        }
    }

    /// The layer to look at, if it is about one.
    pub fn layer(self) -> Option<usize> {
        match self {
            Self::BackwardOverflow(gradient) | Self::UnevenGradients { smallest: gradient, .. } => Some(gradient.layer),
            _ => None,
        }
    }
}
