//! Each rule in a few plain words.

use crate::config::Cause;
use crate::diagnosis::catalogue;
use crate::diagnosis::finding::{Finding, Rule};

impl Rule {
    /// The rule in a few plain words.
    pub fn title(self) -> &'static str {
        match self {
            Self::Differs => "The first step that differs from the reference",
            Self::MaskLeak => "Attention on keys that the mask hides",
            Self::SwappedAxes => "Attention across the batch",
            Self::NonFinite => "NaN or infinity",
            Self::RawScores => "Scores, not weights",
            Self::AllOneRow => "All-one rows",
            Self::WrongAxis => "Softmax on the wrong axis",
            Self::TransposedWeights => "Weights applied transposed",
            Self::Dropout => "Dropout left on",
            Self::ZeroRow => "All-zero rows",
            Self::RowSum => "Rows that do not sum to 1",
            Self::InvertedMask => "Inverted mask",
            Self::PaddingLeak => "Attention on padding",
            Self::FutureLeak => "Attention on later tokens",
            Self::HiddenKeys => "Real tokens hidden",
            Self::Flattened => "Flattened rows",
            Self::Mismatch => "The two runs differ",
            Self::NotCompared => "Not compared",
            Self::HeadsScrambled => "Tokens scrambled across heads",
            Self::ItemsMix => "Items affect each other",
            Self::Design => "Unusual, and perhaps meant",
            Self::NoRows => "No row to judge",
            Self::CausalInDoubt => "Causal mask in doubt",
            Self::AxesInDoubt => "Batch and tokens may be swapped",
            Self::PartialRows => "Rows that sum to less than 1",
            Self::UnusedWeights => "Unused tensors in a layer",
            Self::FitInDoubt => "The fit leaves a doubt",
            Self::Saturated => "Saturated softmax",
            Self::ScoreScale => "Scores on the wrong scale",
            Self::Residual => "Residual connection lost or doubled",
            Self::Unnormalised => "States not normalised",
            Self::Unchained => "A layer skips those before it",
            Self::NoPositions => "No positions",
            Self::OddMask => "A mask of no known form",
            Self::OddPositions => "Positions of no known form",
            Self::OddPatches => "Tokens that are not patches",
            Self::OddSources => "Keys and values that do not belong together",
            Self::OddActivation => "Activation missing, misplaced or miswritten",
            Self::ResultDropped => "A result is computed and dropped",
            Self::SharedModule => "One module in two places",
            Self::NotTrainable => "Weights that training cannot reach",
            Self::SoftmaxBeforeLoss => "Softmax before the loss",
            Self::CacheDiffers => "Cached steps differ from a whole pass",
            Self::InputIgnored => "An input has no effect",
            Self::PaddingMatters => "Padding changes the result",
            Self::NotTested => "The model could not be tested in full",
            Self::GradientFlow => "Uneven gradient flow",
            Self::Diverged => "Training diverged",
            Self::LossStalled => "The loss is not falling",
            Self::Overfitting => "Overfitting",
            Self::Unfinished => "Training is unfinished",
            Self::Uniform => "Uniform attention",
            Self::OneHot => "One-hot rows",
            Self::IdenticalLayers => "Identical layers",
            Self::TokenCollapse => "Tokens collapse",
            Self::Silenced => "Silenced heads",
            Self::UnknownTokens => "Unknown tokens",
            Self::Truncated => "Text cut short",
            Self::AxesAssumed => "Axes assumed",
            Self::FileRead => "How the file was read",
            Self::LeftOut => "Not in this capture",
            Self::Fitted => "What the fit rests on",
        }
    }
}

impl Finding {
    /// The cause in a few plain words, or else the rule.
    pub fn title(&self) -> &'static str {
        of(self.cause, self.rule)
    }
}

pub fn of(cause: Option<Cause>, rule: Rule) -> &'static str {
    cause.map_or(rule.title(), |cause| catalogue::entry(cause).title)
}
