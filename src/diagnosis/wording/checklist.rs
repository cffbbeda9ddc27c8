//! The tutorials' checklist in words.

use super::phrases::number;
use super::summary::in_words;
use crate::diagnosis::checklist::{Advice, Reading};
use crate::diagnosis::summary::Caveat;
use crate::kernel::{larger, smaller};
use crate::limits::counted;

const NOT_TESTED: &str = "not tested";

impl Advice {
    /// As the tutorials put it.
    pub fn title(self) -> &'static str {
        match self {
            Self::RowsSumToOne => "Rows sum to 1",
            Self::NoBlankRow => "No row is all zeros or all ones",
            Self::Sparse => "Attention is sparse",
            Self::ResidualKeepsScale => "The residual keeps its scale",
            Self::SteadyGradients => "Gradients are steady",
        }
    }
}

/// The measurement in a few words, and the evidence in sentences.
pub fn describe(reading: &Reading) -> (String, String) {
    match *reading {
        Reading::Sums { not_finite: count @ 1.., rows, .. } => (
            format!("{count} of {rows} are not finite"),
            format!("The sum is NaN or infinite in {count} of {}. The heatmap is at the first.", counted(rows, "row")),
        ),
        Reading::Sums { least, most, off, rows, .. } => (
            if off == 0 { format!("all {}", counted(rows, "row")) } else { format!("{off} of {rows} do not") },
            format!(
                "The softmax makes each query's weights add up to 1. Here the sums run from {least:.4} to {most:.4}. \
                 The heatmap is at the row that is furthest from 1."
            ),
        ),
        Reading::BlankRows { zeros, ones, rows } => (
            match zeros + ones {
                0 => format!("none of {}", counted(rows, "row")),
                blank => format!("found in {blank} of {rows}"),
            },
            format!(
                "All zeros: {}. All ones: {}. A row of zeros comes of a mask that hides every key, and a row of ones \
                 of a softmax over the wrong axis. A single 1 among zeros is fine.",
                counted(zeros, "row"),
                counted(ones, "row")
            ),
        ),
        Reading::Sparsity { sparse, heads, spread, caveat } => {
            let count = format!("{sparse} of {}", counted(heads, "head"));
            let remark = match caveat {
                Some(Caveat::OversizedScores | Caveat::KeysHiddenByMistake) => ", by mistake",
                Some(Caveat::TooShortToTell) => ", cannot tell why",
                _ if sparse == 0 => ": no fault",
                _ => "",
            };
            let moral = caveat.map_or("Healthy models have broad heads too.".to_owned(), in_words);
            let evidence = format!(
                "A head is sparse if its entropy is under half of a flat head's. A query typically spreads over \
                 {spread}. {moral} The heatmap is at the sharpest head."
            );
            (format!("{count}{remark}"), evidence)
        }
        Reading::Residual { scales } => {
            let found = "Each sublayer's output is added to its input, and the norms do their work.";
            match scales.map(|scales| scales.map(|scale| format!("{scale:.2}"))) {
                None => ("in every layer".to_owned(), found.to_owned()),
                Some([least, most]) => (
                    format!("adds {least} to {most} ×"),
                    format!(
                        "{found} The residual gets {least} to {most} times its own size from a sublayer. Tutorials \
                         expect about 1, but correct models span 0.008 to 27."
                    ),
                ),
            }
        }
        Reading::Gradients { norms } => {
            let largest = norms.iter().copied().fold(0.0, larger);
            let smallest = norms.iter().copied().fold(largest, smaller);
            let ratio = if largest > 0.0 { largest / smallest } else { 1.0 };
            let evidence = format!(
                "For a random target, the gradient's norm in a layer runs from {} to {}. Layers up to 100 times apart \
                 are normal, and over 1,000 are not.",
                number(smallest.into()),
                number(largest.into())
            );
            (format!("layers within {ratio:.1} ×"), evidence)
        }
        Reading::Fault(finding) => {
            let place = finding.layer.map_or("see why".to_owned(), |layer| format!("not in layer {layer}"));
            (place, format!("{}. {}", finding.title(), finding.message))
        }
        Reading::NoValidRow => (NOT_TESTED.to_owned(), "There is no valid row to judge.".to_owned()),
        Reading::NoChoiceOfKeys => (NOT_TESTED.to_owned(), "Each query has only one key to attend to.".to_owned()),
        Reading::Unchecked(reason) => (NOT_TESTED.to_owned(), reason.to_owned()),
    }
}
