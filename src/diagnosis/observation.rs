//! What a rule or an experiment saw, as numbers. The catalogue says which causes each shows, and `wording` makes a sentence of it.

use super::finding::Rule;
use crate::trace::connections::Carried;
use crate::trace::measured::MapAxis;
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
    // Rows.
    FaultyRow(FaultyRow),
    EmptyItem { item: usize },
    NoRealRow,
    PartialRows { least: f32, also_unmasked: bool },
    SoftmaxHasSink,
    SilentHead,

    // The softmax.
    CellsSumOverHeads,
    ColumnsSumToOne,
    SoftmaxRanOver(MapAxis),
    WeightsTransposed,
    SoftmaxOfScoresTwice,
    RatioBounded { largest: f32 },
    Softmaxes { count: usize },

    // Dropout and noise.
    DropoutRate { rate: f32 },
    DropoutRan { rate: f32 },
    EqualSumsAboveOne,
    SumsScatterAroundOne,
    RunsDiffer { change: f32 },

    // Masks that hide the wrong keys.
    AllOnPadding,
    PaddingKeysBoosted,
    NoRowHasWeight,
    EveryScoreMasked,
    HiddenByOtherMask { item: usize, other: usize },
    MaskOfOtherItem { head: usize, item: usize, other: usize },
    ZerosBelowDiagonal,
    ZerosAfterOwnIndex { keys: usize },
    CachedRowsOnFirstKey { rows: usize },

    // Masks that hide too little.
    PaddingRowsBlank,
    HiddenKeysEqual,
    HiddenScoresZero,
    HiddenKeysUnequal(Mask),
    SeesNextKey,
    ShortWhereMasked { is_conclusive: bool },
    ScoresUntouched(Mask),
    ScoresShifted { shift: f32 },
    OnePaddingKey,
    PaddingTokensAlike,
    TokensAlikeAnyway,
    PaddingReachesTokens { change: f32, only_in_output: bool },
    PaddingReachesPooledOutput,

    // NaN.
    InputNotFinite,
    StatesNotFinite,
    WholeItemNan { item: usize },
    EmptyItemNan { item: usize },
    AllMapsNan,
    PaddingRowsNan,
    SameRowsNanInEveryHead,
    NanInSomeHeadsOfF16,

    // The size of the scores.
    ScoreScale(ScoreScale),
    ScaleByDesign { scale: ScoreScale, has_learned_bias: bool },
    OneHotRows { share: f32, later_layers: usize },
    OneHotForNoKnownReason,
    SharperWithDepth,
    OnlyFirstLayer,
    RowsAgreeOnKeys,
    RowsPickOwnKeys,
    ScaleIsRight,
    LargeInput { rms: f32, has_grown: bool },

    // Heads.
    TokenScattered { positions: usize, only_in_keys: bool },
    HeadsScattered { positions: usize },
    TiledHeadsAgree { key_heads: usize },

    // The block.
    Carried(Carried),
    InputLost,
    FeedForwardNotBypassed,
    NormChangedNothing { rms: f32 },
    NormRanOverTokens,
    NoNorm,
    NormSpreads { tokens: f32 },
    LayerReadsEmbeddings,
    EarlierLayerIgnored,
    ModulesUnused { names: Vec<String> },

    // Positions and axes.
    NoPositionVectors,
    OnePositionVector,
    NoPositionsInScores,
    EqualTokensStayEqual,
    TwinsAlike { token: String, first: usize, second: usize },
    EqualItemsDiffer { first: usize, second: usize },
    CopiesDiffer { is_axis_known: bool },
    PositionsOnSecondAxis,
    TokensNumberTheBatch { tokens: usize, keys: usize },
    TokensOnFirstAxis { first: usize, second: usize, is_declared: bool, is_wrong: bool },
    ReadTokensFirst { tokens: usize, items: usize },
    OtherItemsChanged { change: f32, only_in_output: bool },

    // Normal patterns.
    NearlyUniform { entropy: f32, training_steps: usize },
    ExactlyUniform,
    CopiedLayers { copies: usize, layers: usize },
    TokensAlike { cosine: f32 },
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
        let Self::ScoreScale(scale) = self else { return false };
        scale.model_widths.iter().any(|&d_model| scale.is(1.0 / divisor(d_model as f32, scale.head_width as f32)))
    }
}
