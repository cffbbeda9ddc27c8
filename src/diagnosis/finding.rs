//! What a report is made of.

use serde::{Deserialize, Serialize};

use crate::config::choice;

choice! {
    /// How much a finding matters.
    Severity {
        /// Cannot happen in a correct encoder.
        Error = "error",
        /// Rare in a correct encoder.
        Warning = "warning",
        /// A normal pattern worth knowing.
        Note = "note",
    }
}

choice! {
    /// The checks. Where two compete in one layer, the one listed first is the likelier cause.
    Rule {
        NonFinite = "non-finite",
        RawScores = "raw-scores",
        AllOneRow = "all-one-row",
        WrongAxis = "wrong-axis",
        Dropout = "dropout",
        ZeroRow = "zero-row",
        RowSum = "row-sum",
        InvertedMask = "inverted-mask",
        PaddingLeak = "padding-leak",
        FutureLeak = "future-leak",
        Mismatch = "mismatch",
        Saturated = "saturated",
        Residual = "residual",
        NoPositions = "no-positions",
        GradientFlow = "gradient-flow",
        Diverged = "diverged",
        LossStalled = "loss-stalled",
        Overfitting = "overfitting",
        Uniform = "uniform",
        IdenticalLayers = "identical-layers",
        TokenCollapse = "token-collapse",
        UnknownTokens = "unknown-tokens",
        Truncated = "truncated",
        AxesAssumed = "axes-assumed",
    }
}

impl Rule {
    /// How much a finding of this rule matters.
    pub fn severity(self) -> Severity {
        if self < Self::Saturated {
            Severity::Error
        } else if self < Self::Uniform {
            Severity::Warning
        } else {
            Severity::Note
        }
    }
}

/// One cause, at the first place where it shows. Indices count from 0.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "js", derive(tsify::Tsify))]
#[non_exhaustive]
pub struct Finding {
    pub rule: Rule,
    pub severity: Severity,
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
    /// Where it is, and what was measured.
    pub message: String,
    /// The likely cause, and the fix.
    pub advice: String,
}

impl Finding {
    pub(crate) fn new(rule: Rule, message: String, advice: impl Into<String>) -> Self {
        let severity = rule.severity();
        Self { rule, severity, layer: None, head: None, row: None, item: None, message, advice: advice.into() }
    }

    pub(crate) fn in_layer(self, layer: usize) -> Self {
        Self { layer: Some(layer), ..self }
    }
}
