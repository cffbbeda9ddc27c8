//! The tutorials' checklist in words.

use super::phrases::number;
use super::summary::in_words;
use crate::diagnosis::checklist::{Advice, Reading};
use crate::diagnosis::summary::Caveat;
use crate::kernel::{larger, smaller};
use crate::language::{count, joined, t};

impl Advice {
    /// As the tutorials put it.
    pub fn title(self) -> &'static str {
        match self {
            Self::RowsSumToOne => t("Rows sum to 1"),
            Self::NoBlankRow => t("No row is all zeros or all ones"),
            Self::Sparse => t("Attention is sparse"),
            Self::ResidualKeepsScale => t("The residual keeps its scale"),
            Self::SteadyGradients => t("Gradients are steady"),
        }
    }
}

/// The measurement in a few words, and the evidence in sentences.
pub fn describe(reading: &Reading) -> (String, String) {
    match *reading {
        Reading::Sums { not_finite: count @ 1.., rows, .. } => (
            t!("{count} of {rows} are not finite", count, rows),
            t!(
                "The sum is NaN or infinite in {count} of {rows}. The heatmap is at the first.",
                count,
                rows = count::rows(rows)
            ),
        ),
        Reading::Sums { least, most, off, rows, .. } => (
            if off == 0 { t!("all {rows}", rows = count::rows(rows)) } else { t!("{off} of {rows} do not", off, rows) },
            t!(
                "The softmax makes each query's weights add up to 1. Here the sums run from {least:.4} to {most:.4}. \
                 The heatmap is at the row that is furthest from 1.",
                least,
                most
            ),
        ),
        Reading::BlankRows { zeros, ones, rows } => (
            match zeros + ones {
                0 => t!("none of {rows}", rows = count::rows(rows)),
                blank => t!("found in {blank} of {rows}", blank, rows),
            },
            t!(
                "All zeros: {zeros}. All ones: {ones}. A row of zeros comes from a mask that hides every key, and a row of ones \
                 of a softmax over the wrong axis. A single 1 among zeros is fine.",
                zeros = count::rows(zeros),
                ones = count::rows(ones)
            ),
        ),
        Reading::Sparsity { sparse, heads, spread, caveat } => {
            let heads = count::heads(heads);
            let number = match caveat {
                Some(Caveat::OversizedScores | Caveat::KeysHiddenByMistake) => {
                    t!("{sparse} of {heads}, skewed by a fault", sparse, heads)
                }
                Some(Caveat::TooShortToTell) => t!("{sparse} of {heads}, cannot tell why", sparse, heads),
                _ if sparse == 0 => t!("{sparse} of {heads}: no fault", sparse, heads),
                _ => t!("{sparse} of {heads}", sparse, heads),
            };
            let measured = t!(
                "A head is sparse if its entropy is under half of a flat head's. A query typically spreads over {spread}.",
                spread
            );
            let moral = caveat.map_or(t("Healthy models have broad heads too.").to_owned(), in_words);
            (number, joined([&measured, &moral, t("The heatmap is at the sharpest head.")]))
        }
        Reading::Residual { scales } => {
            let found = t("Each sublayer's output is added to its input, and the norms do their work.");
            match scales.map(|scales| scales.map(|scale| format!("{scale:.2}"))) {
                None => (t("in every layer").to_owned(), found.to_owned()),
                Some([least, most]) => (
                    t!("adds {least} to {most} ×", least, most),
                    joined([
                        found,
                        &t!(
                            "The residual gets {least} to {most} times its own size from a sublayer. Tutorials \
                         expect about 1, but correct models span 0.008 to 27.",
                            least,
                            most
                        ),
                    ]),
                ),
            }
        }
        Reading::Gradients { norms } => {
            let largest = norms.iter().copied().fold(0.0, larger);
            let smallest = norms.iter().copied().fold(largest, smaller);
            let ratio = if largest > 0.0 { largest / smallest } else { 1.0 };
            let evidence = t!(
                "For a random target, the gradient's norm in a layer runs from {smallest} to {largest}. Layers up to 100 times apart \
                 are normal, and over 1,000 are not.",
                smallest = number(smallest.into()),
                largest = number(largest.into())
            );
            (t!("layers within {ratio:.1} ×", ratio), evidence)
        }
        Reading::Fault(finding) => {
            let place = finding.layer.map_or(t("see why").to_owned(), |layer| t!("not in layer {layer}", layer));
            (place, t!("{title}. {message}", title = finding.title(), message = finding.message))
        }
        Reading::NoValidRow => (t("not tested").to_owned(), t("There is no valid row to judge.").to_owned()),
        Reading::NoChoiceOfKeys => {
            (t("not tested").to_owned(), t("Each query has only one key to attend to.").to_owned())
        }
        Reading::Unchecked(reason) => (t("not tested").to_owned(), reason.to_owned()),
    }
}
