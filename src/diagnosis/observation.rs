//! What a rule or an experiment saw, as numbers. The catalogue says which causes each shows, and `wording` makes a sentence of it.

use super::finding::Rule;
use crate::trace::connections::Carried;
use crate::trace::measured::Phrase;
use crate::trace::survey::RowMeasure;

/// A row of some layer.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct RowPlace {
    pub head: usize,
    pub item: usize,
    pub query: usize,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Mask {
    Padding,
    Causal,
}

/// The first row of a layer that breaks a rule.
#[derive(Debug, Clone)]
pub struct FaultyRow {
    pub rule: Rule,
    pub place: RowPlace,
    pub measure: RowMeasure,
    /// Its query, if the tokens have labels.
    pub token: Option<String>,
    pub is_in_batch: bool,
    /// How many more rows break the rule, in any layer.
    pub others: usize,
}

/// What the scores were multiplied by.
#[derive(Debug, Clone, Copy)]
pub struct ScoreScale {
    pub factor: f32,
    pub expected: f32,
    /// The relative error of `factor`.
    pub precision: f32,
    pub head_width: usize,
    /// What the code may call d_model: the width of the states, and that of all heads together.
    pub model_widths: [usize; 2],
}

impl ScoreScale {
    pub fn is(&self, factor: f32) -> bool {
        (self.factor / factor - 1.0).abs() < self.precision
    }
}

#[derive(Debug, Clone)]
pub enum Observation {
    /// From a live model.
    Clue(Phrase),

    // Rows.
    FaultyRow(FaultyRow),
    EmptyItem {
        item: usize,
    },
    NoRealRow,
    PartialRows {
        least: f32,
        also_unmasked: bool,
    },
    SoftmaxHasSink,
    SilentHead,

    // The softmax.
    CellsSumOverHeads,
    ColumnsSumToOne,
    SoftmaxOfScoresTwice,
    RatioBounded {
        largest: f32,
    },

    // Dropout and noise.
    DropoutRate {
        rate: f32,
    },
    EqualSumsAboveOne,
    SumsScatterAroundOne,

    // Masks that hide the wrong keys.
    AllOnPadding,
    PaddingKeysBoosted,
    NoRowHasWeight,
    EveryScoreMasked,
    HiddenByOtherMask {
        item: usize,
        other: usize,
    },
    MaskOfOtherItem {
        head: usize,
        item: usize,
        other: usize,
    },
    ZerosBelowDiagonal,
    ZerosAfterOwnIndex {
        keys: usize,
    },
    CachedRowsOnFirstKey {
        rows: usize,
    },

    // Masks that hide too little.
    PaddingRowsBlank,
    HiddenKeysEqual,
    HiddenScoresZero,
    HiddenKeysUnequal(Mask),
    SeesNextKey,
    ShortWhereMasked {
        is_conclusive: bool,
    },
    ScoresUntouched(Mask),
    ScoresShifted {
        shift: f32,
    },
    OnePaddingKey,
    PaddingTokensAlike,
    TokensAlikeAnyway,

    // NaN.
    InputNotFinite,
    StatesNotFinite,
    WholeItemNan {
        item: usize,
    },
    EmptyItemNan {
        item: usize,
    },
    AllMapsNan,
    PaddingRowsNan,
    SameRowsNanInEveryHead,
    NanInSomeHeadsOfF16,

    // The size of the scores.
    ScoreScale(ScoreScale),
    OneHotRows {
        share: f32,
        later_layers: usize,
    },
    OneHotForNoKnownReason,
    SharperWithDepth,
    OnlyFirstLayer,
    RowsAgreeOnKeys,
    RowsPickOwnKeys,
    ScaleIsRight,
    LargeInput {
        rms: f32,
        has_grown: bool,
    },

    // Heads.
    TiledHeadsAgree {
        key_heads: usize,
    },

    // The block.
    Carried(Carried),
    NormChangedNothing {
        rms: f32,
    },
    NormRanOverTokens,
    LayerReadsEmbeddings,

    // Positions and axes.
    NoPositionVectors,
    OnePositionVector,
    NoPositionsInScores,
    TwinsAlike {
        token: String,
        first: usize,
        second: usize,
    },
    EqualItemsDiffer {
        first: usize,
        second: usize,
    },
    TokensNumberTheBatch {
        tokens: usize,
        keys: usize,
    },
    ReadTokensFirst {
        tokens: usize,
        items: usize,
    },

    // Normal patterns.
    NearlyUniform {
        entropy: f32,
        training_steps: usize,
    },
    ExactlyUniform,
    CopiedLayers {
        copies: usize,
        layers: usize,
    },
    TokensAlike {
        cosine: f32,
    },
}

impl Observation {
    /// The rule that it breaks, if it is something wrong with the rows themselves that says nothing of why.
    pub fn symptom(&self) -> Option<Rule> {
        match self {
            Self::FaultyRow(row) => Some(row.rule),
            Self::OneHotRows { .. } => Some(Rule::Saturated),
            _ => None,
        }
    }

    /// Whether it shows the scores to be q·k over `divisor(d_model, d_k)`.
    pub fn divides_scores_by(&self, divisor: fn(f32, f32) -> f32) -> bool {
        let Some(scale) = self.score_scale() else { return false };
        scale.model_widths.iter().any(|&d_model| scale.is(1.0 / divisor(d_model as f32, scale.head_width as f32)))
    }

    fn score_scale(&self) -> Option<ScoreScale> {
        match self {
            Self::ScoreScale(scale) => Some(*scale),
            Self::Clue(clue) if self.is_clue(&["other-scale"]) => {
                let head_width = clue.number("head_width")?;
                let width = |name| clue.number(name).unwrap_or(head_width) as usize;
                let model_widths = ["state_width", "inner_width"].map(width);
                // Wide enough for a constant that was rounded to 16 bits.
                let precision = 0.01;
                let expected = head_width.powf(-0.5);
                let head_width = head_width as usize;
                Some(ScoreScale { factor: clue.number("factor")?, expected, precision, head_width, model_widths })
            }
            _ => None,
        }
    }

    pub fn is_clue(&self, ids: &[&str]) -> bool {
        matches!(self, Self::Clue(clue) if ids.contains(&clue.id.as_str()))
    }
}
