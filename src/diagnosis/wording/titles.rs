//! Each rule in a few plain words.

use crate::config::Cause;
use crate::diagnosis::catalogue;
use crate::diagnosis::finding::{Finding, Level, Rule, Severity};
use crate::diagnosis::stats::Label;
use crate::language::t;

impl Rule {
    /// The rule in a few plain words.
    pub fn title(self) -> &'static str {
        match self {
            Self::Differs => t("The first step that differs from the reference"),
            Self::MaskLeak => t("Attention on keys that the mask hides"),
            Self::SwappedAxes => t("Attention across the batch"),
            Self::NonFinite => t("NaN or infinity"),
            Self::RawScores => t("Scores, not weights"),
            Self::AllOneRow => t("All-one rows"),
            Self::WrongAxis => t("Softmax on the wrong axis"),
            Self::TransposedWeights => t("Weights applied transposed"),
            Self::Dropout => t("Dropout left on"),
            Self::ZeroRow => t("All-zero rows"),
            Self::RowSum => t("Rows that do not sum to 1"),
            Self::InvertedMask => t("Inverted mask"),
            Self::PaddingLeak => t("Attention on padding"),
            Self::FutureLeak => t("Attention on later tokens"),
            Self::HiddenKeys => t("Real tokens hidden"),
            Self::Flattened => t("Flattened rows"),
            Self::Mismatch => t("The two runs differ"),
            Self::NotCompared => t("Not compared"),
            Self::HeadsScrambled => t("Tokens scrambled across heads"),
            Self::ItemsMix => t("Items affect each other"),
            Self::Design => t("Unusual, and perhaps meant"),
            Self::NoRows => t("No row to judge"),
            Self::CausalInDoubt => t("Causal mask in doubt"),
            Self::AxesInDoubt => t("Batch and tokens may be swapped"),
            Self::PartialRows => t("Rows that sum to less than 1"),
            Self::UnusedWeights => t("Unused tensors in a layer"),
            Self::FitInDoubt => t("The fit leaves a doubt"),
            Self::Saturated => t("Saturated softmax"),
            Self::ScoreScale => t("Scores on the wrong scale"),
            Self::Residual => t("Residual connection lost or doubled"),
            Self::Unnormalised => t("States not normalised"),
            Self::Unchained => t("A layer skips those before it"),
            Self::NoPositions => t("No positions"),
            Self::OddMask => t("A mask of no known form"),
            Self::OddPositions => t("Positions of no known form"),
            Self::OddPatches => t("Tokens that are not patches"),
            Self::OddSources => t("Keys and values that do not belong together"),
            Self::OddActivation => t("Activation missing, misplaced or miswritten"),
            Self::ResultDropped => t("A result is computed and dropped"),
            Self::SharedModule => t("One module in two places"),
            Self::NotTrainable => t("Weights that training cannot reach"),
            Self::SoftmaxBeforeLoss => t("Softmax before the loss"),
            Self::CacheDiffers => t("Cached steps differ from a whole pass"),
            Self::InputIgnored => t("An input has no effect"),
            Self::PaddingMatters => t("Padding changes the result"),
            Self::NotTested => t("The model could not be tested in full"),
            Self::GradientFlow => t("Uneven gradient flow"),
            Self::Diverged => t("Training diverged"),
            Self::LossStalled => t("The loss is not falling"),
            Self::Overfitting => t("Overfitting"),
            Self::Unfinished => t("Training is unfinished"),
            Self::Uniform => t("Uniform attention"),
            Self::OneHot => t("One-hot rows"),
            Self::IdenticalLayers => t("Identical layers"),
            Self::TokenCollapse => t("Tokens collapse"),
            Self::Silenced => t("Silenced heads"),
            Self::UnknownTokens => t("Unknown tokens"),
            Self::Truncated => t("Text cut short"),
            Self::AxesAssumed => t("Axes assumed"),
            Self::FileRead => t("How the file was read"),
            Self::LeftOut => t("Not in this capture"),
            Self::Fitted => t("What the fit rests on"),
        }
    }
}

impl Severity {
    #[doc(hidden)]
    pub fn title(self) -> &'static str {
        match self {
            Self::Error => t("error"),
            Self::Warning => t("warning"),
            Self::Note => t("note"),
        }
    }
}

impl Level {
    #[doc(hidden)]
    pub fn title(self) -> &'static str {
        match self {
            Self::Ok => t("ok"),
            Self::Warning => t("warning"),
            Self::Error => t("error"),
        }
    }
}

impl Label {
    /// Its name in the current language.
    #[doc(hidden)]
    pub fn title(self) -> &'static str {
        match self {
            Self::Faulty => t("faulty"),
            Self::Previous => t("previous"),
            Self::Next => t("next"),
            Self::Own => t("self"),
            Self::Induction => t("induction"),
            Self::Sink => t("sink"),
            Self::Local => t("local"),
            Self::Sparse => t("sparse"),
            Self::Broad => t("broad"),
            Self::Mixed => t("mixed"),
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
    cause.map_or(rule.title(), |cause| catalogue::entry(cause).title.text())
}
