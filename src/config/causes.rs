//! The ids of the mistakes that a report can name. `diagnosis/catalogue.rs` describes each of them.

use super::choice;

/// Declares [`Cause`] from both lists, and [`Bug`] from the first.
macro_rules! causes {
    (plantable { $($bug:ident = $bug_id:literal,)+ } others { $($other:ident = $other_id:literal,)+ }) => {
        choice! {
            /// A mistake in an encoder's code. The manual's table of causes gives the wrong and the right line of each.
            Cause {
                $($bug = $bug_id,)+
                $($other = $other_id,)+
            }
        }

        choice! {
            /// A [`Cause`] that can be planted in a run.
            Bug {
                $($bug = $bug_id,)+
            }
        }

        impl From<Bug> for Cause {
            fn from(bug: Bug) -> Self {
                match bug {
                    $(Bug::$bug => Self::$bug,)+
                }
            }
        }
    };
}

causes! {
    plantable {
        NoScale = "no-scale",
        NoNorm = "no-norm",
        NoResidual = "no-residual",
        NoPositions = "no-positions",
        MaskForgotten = "mask-forgotten",
        MaskInverted = "mask-inverted",
        MaskedRow = "masked-row",
        DropoutOn = "dropout-on",
        ScaleDModel = "scale-d-model",
        NoTranspose = "no-transpose",
        NoRoot = "no-root",
        MergeNoTranspose = "merge-no-transpose",
        KeyReshaped = "key-reshaped",
        KeysValuesSwapped = "keys-values-swapped",
        SoftmaxOverHeads = "softmax-over-heads",
        SoftmaxOverQueries = "softmax-over-queries",
        SoftmaxTwice = "softmax-twice",
        MaskOnQueries = "mask-on-queries",
        MaskTiled = "mask-tiled",
        MaskFillZero = "mask-fill-zero",
        CausalFlipped = "causal-flipped",
        PositionsOverBatch = "positions-over-batch",
        BatchFirst = "batch-first",
        ResidualSource = "residual-source",
        NormOverTokens = "norm-over-tokens",
        LayersNotChained = "layers-not-chained",
        NanInput = "nan-input",
        KeyHeadsTiled = "key-heads-tiled",
    }
    // These need what no trace of a run has: fewer queries than keys under a causal mask, or 16-bit arithmetic.
    others {
        CausalMisaligned = "causal-misaligned",
        HalfOverflow = "half-overflow",
    }
}
