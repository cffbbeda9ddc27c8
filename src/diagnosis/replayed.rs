//! What running the weights again has shown, as numbers. `compare` and `explain` both speak in these terms.

use std::ops::Range;

use super::catalogue::Form;
use super::observation::RowPlace;
use crate::config::{Activation, Norm};

/// Something that can be compared.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Step {
    Maps(usize),
    Output,
}

/// Each variant becomes a sentence.
#[derive(Debug, Clone)]
pub enum Replayed {
    /// With `mistake` and the `others`, the weights give the saved numbers.
    Reproduced {
        mistake: PlacedMistake,
        others: Vec<PlacedMistake>,
        agreement: Agreement,
    },
    NoDesignFits,
    Leftover(Box<Leftover>),
    Note(Note),

    /// The first place where two traces differ.
    Differs(Difference),
    /// What the user has changed between them.
    Changed(Change),
    NoMistakeFits {
        were_tried: bool,
    },
    DifferenceLeft(Step),
    OnOtherSide,
    NotCompared(String),
}

/// How an encoder is built, as far as its numbers tell.
#[derive(Debug, Clone)]
pub struct Design {
    pub is_causal: bool,
    pub norm: Option<Norm>,
    pub has_rms_norm: bool,
    pub eps: Option<f64>,
    pub is_rotary: bool,
    pub activation: Option<Activation>,
    /// Whether both forms of GELU fit.
    pub is_gelu_open: bool,
    pub is_gated: bool,
    pub heads: usize,
}

/// The steps that agree.
#[derive(Debug, Clone, Default)]
pub struct Agreement {
    pub layers: Range<usize>,
    pub has_output: bool,
    /// The largest distance among them.
    pub distance: f32,
}

#[derive(Debug, Clone)]
pub struct PlacedMistake {
    pub form: Form,
    pub extent: Extent,
}

/// Where a mistake is made.
#[derive(Debug, Clone)]
pub enum Extent {
    Input,
    EveryLayer,
    /// Later layers could not be followed.
    FirstIn(usize),
    Layers(Range<usize>),
}

/// The first difference that nothing explains.
#[derive(Debug, Clone)]
pub struct Leftover {
    pub step: Step,
    pub distance: f32,
    pub allowed: f32,
    /// What agrees before it, and whether that takes mistakes.
    pub before: Option<Agreement>,
    pub follows_mistakes: bool,
    /// The heads, and the items of the batch, whose maps agree even there.
    pub agreeing_heads: Vec<usize>,
    pub agreeing_items: Vec<usize>,
    /// What the right scores must be multiplied by, if that is all.
    pub score_factor: Option<f64>,
    /// Tensors that found no place, and that could act just there.
    pub unused: Vec<String>,
    pub trials: usize,
    pub was_cut_short: bool,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Difference {
    /// A weight of this row differs by so much.
    InRow(RowPlace, f32),
    OneSideNan(RowPlace),
    BothNan(RowPlace),
    /// All maps agree.
    InOutput,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Change {
    Weights,
    Settings,
    Input,
    SilencedHeads,
}

/// What a fit had to assume, or could not see.
#[derive(Debug, Clone, PartialEq)]
pub enum Note {
    /// Other values of these options fit as well.
    Undetermined(Vec<&'static str>),
    /// With any of these the numbers would be the same.
    Invisible(Vec<Form>),
    /// Layer 0 has two norms, and their weights are equal.
    NormsAlike,
    NoPadding,
    PaddingGuessed,
    PaddingMoved,
    /// Only an eps that is no small number fits.
    LargeEps {
        eps: f64,
        d_model: usize,
    },
    NoOutput,
    /// The output has this shape, which is not that of the states.
    OutputNotCompared(Vec<usize>),
    OutputBeforeFinalNorm,
    MapsAveraged {
        heads: usize,
    },
    SomeLayers {
        saved: Range<usize>,
        all: usize,
    },
    /// The vectors are scaled or given positions before layer 0.
    VectorsAsEmbeddings,
    /// The vectors go through the linear layer of this name first.
    Projected(String),
    SinesBeforeCosines,
    /// The weights hold the table of positions.
    SavedTable(Table),
    /// These roles differ from what loading assumes.
    Roles(Vec<String>),
    /// The numbers were stored in 16 bits, so this distance is allowed.
    Coarse(f32),
    /// The numbers are f32, and differ as those of coarser arithmetic do.
    Scatter,
    /// The weights give the same NaN here, from an input that is finite.
    BothNan,
    HiddenByNan,
    /// With these values of these options in place of the given ones, no mistake is needed.
    AgreesWithOtherOptions(Vec<(&'static str, String)>),
}

/// What a table of positions that was saved with the weights holds.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Table {
    /// Every place has the same vector.
    EqualRows,
    /// The paper's formula with this base, in any order of the columns, with places counted from 0 or from 1.
    Sinusoids { base: u32 },
    /// It was computed, and by no formula that is known here.
    OtherFormula,
    /// Learned, as far as can be told.
    Other,
}

impl Difference {
    pub fn row(self) -> Option<RowPlace> {
        match self {
            Self::InRow(row, _) | Self::OneSideNan(row) | Self::BothNan(row) => Some(row),
            Self::InOutput => None,
        }
    }
}
