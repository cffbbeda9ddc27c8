//! What was noticed while reading an input or a file. The diagnosis words each as a note.

use super::{SiteKind, SiteShape};

#[derive(Debug, Clone, PartialEq)]
pub enum Remark {
    UnknownTokens {
        texts: Vec<String>,
    },
    Truncated {
        tokens: usize,
        kept: usize,
    },
    /// A decoder had not ended its answer at the limit.
    WritingCutOff {
        tokens: usize,
    },
    /// Settings of a checkpoint that its decoder's greedy writing does not follow.
    WritingDiffers {
        keys: Vec<String>,
    },
    /// A checkpoint has a decoder, and it did not run. `None` if it only lacks what it needs to write.
    DecoderLeftOut {
        reason: Option<String>,
    },
    AxesAssumed {
        shape: Vec<usize>,
        axes: String,
    },
    TokensNumberTheBatch {
        tokens: usize,
        keys: usize,
    },
    /// A file's arrays and lists, or whole files, that are neither attention nor its tokens or masks.
    LeftOut {
        names: Vec<String>,
    },
    /// Arrays whose names differ in more than a number were read as one model's layers.
    TakenAsLayers {
        names: Vec<String>,
    },
    /// `layer` is the first whose shape is not that of layer 0.
    LayersDiffer {
        first: SiteShape,
        layer: usize,
        shape: SiteShape,
    },
    /// Maps whose name does not say so were read as cross-attention.
    TakenForCross,
    /// The steps of a generation were joined into one map for each head.
    StepsJoined {
        steps: usize,
        cached: bool,
        beams: Beams,
    },
    /// What the values of a mask were taken to mean, and why.
    MaskRead {
        name: String,
        polarity: Polarity,
        clue: PolarityClue,
    },
    /// The first row that has weight on real keys that a saved mask hides from it.
    MaskBreached {
        name: String,
        layer: usize,
        head: usize,
        item: usize,
        query: usize,
        weight: f32,
    },
    /// No mask says which tokens are padding, so those with this label were taken for it.
    PaddingFromLabels {
        label: String,
    },
    /// Nothing says which tokens are padding, and rows are all zeros, so the keys that no query sees were taken for it.
    PaddingFromMaps,
    /// The mask hides exactly the tokens without this label. The labels were believed.
    MaskOpposesLabels {
        label: String,
    },
    /// The mask lets some tokens with this label be seen. The mask was believed.
    MaskShowsPadding {
        label: String,
    },
    /// Nothing declared the maps causal, and their weights show that they are.
    CausalNoticed {
        site: SiteKind,
    },
    /// Nothing declared a decoder or a generation causal, and its weights show that it is not.
    DecoderLooksAhead {
        site: SiteKind,
    },
    /// Parameters inside a user's layers that play no part here.
    UnusedWeights {
        names: Vec<String>,
    },
    /// The encoder of an encoder-decoder is causal.
    EncoderIsCausal,
}

/// What is known about beam search in a generation.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Beams {
    /// The batch has one row.
    Impossible,
    /// The rows of the batch could be beams, and the file does not say.
    Unknown,
    /// Each sequence was followed from row to row.
    Followed,
}

/// Which values of a mask hide a key.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Polarity {
    /// 0 and `False` do.
    OneIsReal,
    /// 1 and `True` do.
    OneIsHidden,
    /// Large negative numbers do, since the mask is added to the scores.
    Additive,
    /// None does: all are 0.
    AllZero,
}

/// What settled a mask's polarity.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum PolarityClue {
    Name,
    /// Labels such as [PAD].
    Labels,
    /// Its own values, and where they lie.
    Form,
    /// The keys that the maps ignore. An inverted mask cannot be told from a correct one then.
    Maps,
}
