//! Mistakes in the softmax.

use super::entry::{Entry, Planting};
use crate::config::Cause;
use crate::diagnosis::finding::Rule;
use crate::diagnosis::observation::Observation;
use crate::language::msg;
use crate::nn::wiring::Softmax;

/// Along another axis, a mask of −∞ gives NaN, and a finite one hides nothing. A causal map that was saved
/// transposed has its zeros below the diagonal.
pub const WRONG_AXIS_SYMPTOMS: &[Rule] = &[
    Rule::WrongAxis,
    Rule::RowSum,
    Rule::NonFinite,
    Rule::AllOneRow,
    Rule::ZeroRow,
    Rule::PaddingLeak,
    Rule::FutureLeak,
    Rule::HiddenKeys,
    Rule::Dropout,
    Rule::PartialRows,
    Rule::CausalInDoubt,
];

pub const ENTRIES: &[Entry] = &[
    Entry {
        title: msg("Softmax over the heads"),
        advice: msg("In [batch, heads, queries, keys], axis 1 is the heads, so they share out each cell and no row \
                 sums to 1. Take the softmax over the keys."),
        wrong: "weights = scores.softmax(dim=1)",
        right: "weights = scores.softmax(dim=-1)",
        planting: Planting::Layer(|layer, _| layer.softmax = Softmax::OverHeads),
        may_give_nan: true,
        explains: WRONG_AXIS_SYMPTOMS,
        is_shown_by: |seen| matches!(seen, Observation::CellsSumOverHeads) || seen.is_clue(&["softmax-on-heads"]),
        steps: &["softmax"],
        ..Entry::new(Cause::SoftmaxOverHeads)
    },
    Entry {
        title: msg("Softmax over the queries"),
        advice: msg("The columns sum to 1, where the rows should. Take the softmax over the keys. If the code does, \
                 the maps were transposed when they were saved."),
        wrong: "weights = scores.softmax(dim=-2)",
        right: "weights = scores.softmax(dim=-1)",
        planting: Planting::Layer(|layer, _| layer.softmax = Softmax::OverQueries),
        may_give_nan: true,
        explains: WRONG_AXIS_SYMPTOMS,
        is_shown_by: |seen| matches!(seen, Observation::ColumnsSumToOne) || seen.is_clue(&["softmax-on-queries"]),
        steps: &["softmax"],
        ..Entry::new(Cause::SoftmaxOverQueries)
    },
    Entry {
        title: msg("Softmax applied twice"),
        advice: msg("A softmax of weights, which lie between 0 and 1, is nearly flat, and gives masked keys weight \
                 again. Apply it once, to the scores. Attention that a model returns has had its softmax."),
        wrong: "weights = scores.softmax(dim=-1).softmax(dim=-1)",
        right: "weights = scores.softmax(dim=-1)",
        planting: Planting::Layer(|layer, _| layer.softmax = Softmax::Twice),
        // The second softmax gives masked keys e⁰, like any other small weight.
        explains: &[Rule::PaddingLeak, Rule::FutureLeak, Rule::Flattened, Rule::CausalInDoubt],
        is_shown_by: |seen| {
            matches!(seen, Observation::SoftmaxOfScoresTwice | Observation::RatioBounded { .. })
                || seen.is_clue(&["several-softmaxes"])
        },
        steps: &["softmax"],
        ..Entry::new(Cause::SoftmaxTwice)
    },
];
