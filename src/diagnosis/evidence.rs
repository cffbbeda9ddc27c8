//! What a rule returns: numbers and places. `wording` turns them into sentences.

use super::Rule;
use super::experiments::Outcome;
use crate::config::Cause;
use crate::trace::survey::RowMeasure;

#[derive(Debug, Clone)]
pub struct Observation {
    pub rule: Rule,
    pub layer: Option<usize>,
    pub row: Option<RowPlace>,
    pub evidence: Vec<Evidence>,
    pub suspects: Suspects,
}

impl Observation {
    pub fn new(rule: Rule, layer: usize, evidence: Evidence) -> Self {
        Self { layer: Some(layer), ..Self::of_model(rule, evidence) }
    }

    pub fn of_model(rule: Rule, evidence: Evidence) -> Self {
        Self { rule, layer: None, row: None, evidence: vec![evidence], suspects: Suspects::default() }
    }

    pub fn blaming(self, suspects: impl Into<Suspects>) -> Self {
        Self { suspects: suspects.into(), ..self }
    }
}

/// A row of some layer.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct RowPlace {
    pub head: usize,
    pub item: usize,
    pub query: usize,
}

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Suspects {
    pub cause: Option<Cause>,
    pub alternatives: Vec<Cause>,
}

impl From<Cause> for Suspects {
    fn from(cause: Cause) -> Self {
        Self { cause: Some(cause), alternatives: Vec::new() }
    }
}

impl Suspects {
    /// The evidence fits these, and singles out none.
    pub fn any_of(causes: &[Cause]) -> Self {
        Self { cause: None, alternatives: causes.to_vec() }
    }

    pub fn named(cause: Cause, alternatives: &[Cause]) -> Self {
        Self { cause: Some(cause), alternatives: alternatives.to_vec() }
    }
}

/// Each variant becomes one sentence.
#[derive(Debug, Clone)]
pub enum Evidence {
    /// The first row that breaks the rule, and how many more do.
    FaultyRow {
        measure: RowMeasure,
        others: usize,
    },
    EmptyItem {
        item: usize,
    },
    NoRealRow,
    Experiment(Outcome),
    /// `also_unmasked` is whether rows with no masked key fall short too.
    PartialRows {
        least: f32,
        also_unmasked: bool,
    },
    SilentHead,

    CellsSumOverHeads,
    ColumnsSumToOne,
    SoftmaxOfScoresTwice,
    /// The largest ratio of two weights in one row.
    RatioBounded {
        largest: f32,
    },
    DropoutRate {
        rate: f32,
    },
    EqualSumsAboveOne,
    SumsScatterAroundOne,

    AllOnPadding,
    PaddingKeysBoosted,
    EveryKeyHidden,
    /// Real keys with no weight, just where another item has its padding.
    HiddenByOtherMask {
        other: usize,
    },
    /// A head that has the mask of another item.
    MaskOfOtherItem {
        other: usize,
    },
    PaddingRowsBlank,
    HiddenKeysEqual,
    HiddenScoresZero,
    PaddingKeysUnequal,
    PaddingScoresUntouched,
    OnePaddingKey,
    PaddingTokensAlike,
    ZerosBelowDiagonal,
    ZerosAfterOwnIndex {
        keys: usize,
    },
    CachedRowsOnFirstKey {
        rows: usize,
    },

    InputNotFinite,
    StatesNotFinite,
    WholeItemNan {
        item: usize,
    },
    PaddingRowsNan,
    SameRowsNanInEveryHead,
    NanInSomeHeadsOfF16,

    /// `later_layers` are saturated too.
    OneHotRows {
        layer: usize,
        share: f32,
        later_layers: usize,
    },
    SharperWithDepth,
    OnlyFirstLayer,
    RowsAgreeOnKeys,
    RowsPickOwnKeys,
    ScaleAndNormsRight,
    LargeInput {
        layer: usize,
        rms: f32,
    },
    /// The slope of the scores against q·k.
    ScoreSlope {
        slope: f32,
        expected: f32,
        head_width: usize,
    },
    NothingCarried,
    BlockInputCarried,
    NormChangedNothing {
        rms: f32,
    },
    NormRanOverTokens,
    LayerReadsEmbeddings,

    NoPositionVectors,
    OnePositionVector,
    NoPositionsInScores,
    /// Two copies of a token that get the same weights.
    TwinsAlike {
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

    NearlyUniform {
        entropy: f32,
    },
    ExactlyUniform,
    CopiedLayers {
        copies: usize,
    },
    TokensAlike {
        cosine: f32,
    },
}
