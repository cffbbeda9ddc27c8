//! The ids of the mistakes that a report can name. `diagnosis/catalogue` describes each of them.

use macro_rules_attribute::apply;

use super::choice;

/// Declares [`Cause`] from both lists, and [`Bug`] from the first.
macro_rules! causes {
    (plantable { $($bug:ident,)+ } others { $($other:ident,)+ }) => {
        /// A mistake in an encoder's code. The manual's table of causes gives the wrong and the right line of each.
        #[apply(choice)]
        pub enum Cause {
            $($bug,)+
            $($other,)+
        }

        /// A [`Cause`] that can be planted in a run.
        #[apply(choice)]
        pub enum Bug {
            $($bug,)+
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
        NoScale,
        NoNorm,
        NoResidual,
        NoPositions,
        MaskForgotten,
        MaskInverted,
        MaskedRow,
        DropoutOn,
        ScaleDModel,
        NoTranspose,
        NoRoot,
        MergeNoTranspose,
        KeyReshaped,
        KeysValuesSwapped,
        SoftmaxOverHeads,
        SoftmaxOverQueries,
        SoftmaxTwice,
        MaskOnQueries,
        MaskTiled,
        MaskFillZero,
        CausalFlipped,
        PositionsOverBatch,
        BatchFirst,
        ResidualSource,
        NormOverTokens,
        LayersNotChained,
        NanInput,
        KeyHeadsTiled,
        CausalForgotten,
        CausalOffByOne,
        MaskAdded,
        MaskAfterSoftmax,
        ResidualNormed,
    }
    // These need what no trace of a run has: fewer queries than keys under a causal mask, or 16-bit arithmetic.
    others {
        CausalMisaligned,
        HalfOverflow,
    }
}
