//! What a report is made of.

use macro_rules_attribute::apply;
use serde::{Deserialize, Serialize};

use crate::config::{Cause, choice};
use crate::trace::SiteKind;
use crate::trace::measured::SourceLine;

/// How much a finding matters.
#[apply(choice)]
pub enum Severity {
    /// A fault is proven.
    Error,
    /// A fault is likely, or there is a question that the evidence cannot answer.
    Warning,
    /// A normal pattern worth knowing.
    Note,
}

/// The worst that some findings hold.
#[apply(choice)]
#[derive(Default)]
pub enum Level {
    /// No error and no warning. It does not prove the model correct.
    #[default]
    Ok,
    Warning,
    Error,
}

/// What was seen. Within one layer, findings come in this order.
#[apply(choice)]
pub enum Rule {
    Differs,
    SwappedAxes,
    NonFinite,
    RawScores,
    AllOneRow,
    WrongAxis,
    TransposedWeights,
    Dropout,
    ZeroRow,
    RowSum,
    InvertedMask,
    PaddingLeak,
    FutureLeak,
    HiddenKeys,
    Flattened,
    HeadsScrambled,
    Mismatch,
    NotCompared,
    NoRows,
    PartialRows,
    MaskLeak,
    CausalInDoubt,
    AxesInDoubt,
    UnusedWeights,
    FitInDoubt,
    Saturated,
    ScoreScale,
    Residual,
    Unnormalised,
    Unchained,
    ItemsMix,
    NoPositions,
    OddMask,
    OddPositions,
    OddPatches,
    OddSources,
    OddActivation,
    ResultDropped,
    SharedModule,
    NotTrainable,
    SoftmaxBeforeLoss,
    CacheDiffers,
    InputIgnored,
    PaddingMatters,
    NotTested,
    GradientFlow,
    Diverged,
    LossStalled,
    Overfitting,
    Unfinished,
    Uniform,
    OneHot,
    IdenticalLayers,
    TokenCollapse,
    Design,
    Silenced,
    UnknownTokens,
    Truncated,
    AxesAssumed,
    FileRead,
    LeftOut,
    Fitted,
}

impl Rule {
    /// How much a finding of this rule matters. Only a `mismatch` can matter less, so read a finding's own `severity`.
    pub fn severity(self) -> Severity {
        match self {
            Self::Differs
            | Self::SwappedAxes
            | Self::NonFinite
            | Self::RawScores
            | Self::AllOneRow
            | Self::WrongAxis
            | Self::TransposedWeights
            | Self::Dropout
            | Self::ZeroRow
            | Self::RowSum
            | Self::InvertedMask
            | Self::PaddingLeak
            | Self::FutureLeak
            | Self::HiddenKeys
            | Self::Flattened
            | Self::HeadsScrambled
            | Self::Mismatch => Severity::Error,
            Self::NotCompared
            | Self::NoRows
            | Self::PartialRows
            | Self::MaskLeak
            | Self::CausalInDoubt
            | Self::AxesInDoubt
            | Self::UnusedWeights
            | Self::FitInDoubt
            | Self::Saturated
            | Self::ScoreScale
            | Self::Residual
            | Self::Unnormalised
            | Self::Unchained
            | Self::ItemsMix
            | Self::NoPositions
            | Self::OddMask
            | Self::OddPositions
            | Self::OddPatches
            | Self::OddSources
            | Self::OddActivation
            | Self::ResultDropped
            | Self::SharedModule
            | Self::NotTrainable
            | Self::SoftmaxBeforeLoss
            | Self::CacheDiffers
            | Self::InputIgnored
            | Self::PaddingMatters
            | Self::NotTested
            | Self::GradientFlow
            | Self::Diverged
            | Self::LossStalled
            | Self::Overfitting => Severity::Warning,
            Self::Unfinished
            | Self::Uniform
            | Self::OneHot
            | Self::IdenticalLayers
            | Self::TokenCollapse
            | Self::Design
            | Self::Silenced
            | Self::UnknownTokens
            | Self::Truncated
            | Self::AxesAssumed
            | Self::FileRead
            | Self::LeftOut
            | Self::Fitted => Severity::Note,
        }
    }
}

/// One fault or note, at the first place where it shows. Indices count from 0.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "js", derive(tsify::Tsify))]
#[non_exhaustive]
pub struct Finding {
    pub rule: Rule,
    pub severity: Severity,
    /// The cause in a few plain words, or else the rule.
    #[serde(default)]
    pub(crate) title: String,
    /// The mistake behind it, if the evidence singles one out.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cause: Option<Cause>,
    /// Other causes that give the same evidence.
    #[serde(default)]
    pub alternatives: Vec<Cause>,
    /// The cause's wrong line and the right one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub code: Option<CodeFix>,
    #[serde(default)]
    pub site: SiteKind,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub layer: Option<usize>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub head: Option<usize>,
    /// The query.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub row: Option<usize>,
    /// The item of the batch that `row` is in.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub item: Option<usize>,
    /// The name of the PyTorch module, in a capture.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub module: Option<String>,
    /// The line to change, as nearly as it is known, in a capture.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub source: Option<SourceLine>,
    /// The user's lines that led there, the outermost first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub stack: Vec<SourceLine>,
    /// Where it is, and what was measured.
    pub message: String,
    /// Why it happens, and the fix.
    pub advice: String,
}

/// Two lines of PyTorch.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "js", derive(tsify::Tsify))]
#[non_exhaustive]
pub struct CodeFix {
    pub wrong: String,
    pub right: String,
}

/// A rule that this input could not put to the test.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "js", derive(tsify::Tsify))]
#[non_exhaustive]
pub struct Unchecked {
    pub rule: Rule,
    pub reason: String,
}

impl Finding {
    /// Whether it is an error or a warning.
    pub(crate) fn is_fault(&self) -> bool {
        self.severity != Severity::Note
    }
}
