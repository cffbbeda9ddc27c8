//! The mistakes that can be tried: every cause that can be planted, and a few other forms that some take.

use std::ops::Range;

use super::variants::{Entrance, Variant};
use crate::config::{Bug, Config, Norm};
use crate::diagnosis::catalogue::{self, ENTRIES, Group, Need};
use crate::nn::wiring::{NormAxis, PaddingMask, PositionAxis, ResidualPath};
use crate::nn::{Sequences, Wiring};

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Form {
    /// As the catalogue plants it.
    Plain(Bug),
    NoResidualAroundAttention,
    NoResidualAroundFeedForward,
    CausalMaskFilledWithZero,
    /// A mask of 0s and 1s is added to the scores.
    MaskAdded {
        one_is_padding: bool,
    },
    NormOverTokensWithoutGain,
    /// Every token gets the position vector of this place, as when a slice lacks its colon.
    OnePosition(usize),
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Mistake {
    pub form: Form,
    /// The layers that make it. One that acts on the input has them all.
    pub layers: Range<usize>,
}

impl Form {
    pub fn bug(self) -> Bug {
        match self {
            Self::Plain(bug) => bug,
            Self::NoResidualAroundAttention | Self::NoResidualAroundFeedForward => Bug::NoResidual,
            Self::CausalMaskFilledWithZero => Bug::MaskFillZero,
            Self::NormOverTokensWithoutGain => Bug::NormOverTokens,
            Self::MaskAdded { .. } => Bug::MaskForgotten,
            Self::OnePosition(_) => Bug::NoPositions,
        }
    }

    pub fn acts_on_input(self) -> bool {
        !catalogue::entry(self.bug()).fits_one_layer()
    }

    /// Whether it acts before the layer's Q and K are made.
    pub fn acts_before_projections(self, variant: Variant) -> bool {
        match self.bug() {
            Bug::NoNorm | Bug::NormOverTokens => variant.norm == Norm::Pre,
            Bug::LayersNotChained => true,
            _ => self.acts_on_input(),
        }
    }

    /// Whether it can change the maps of the layer that makes it.
    pub fn shows_at_once(self, variant: Variant) -> bool {
        match self.bug() {
            Bug::MergeNoTranspose | Bug::NoResidual | Bug::ResidualSource => false,
            Bug::NoNorm | Bug::NormOverTokens => variant.norm == Norm::Pre,
            _ => true,
        }
    }

    /// Whether it can put NaN in cells that a mask hides. That depends on what they are filled with.
    pub fn may_give_nan(self) -> bool {
        let is_mask = matches!(self.bug(), Bug::MaskInverted | Bug::MaskOnQueries | Bug::CausalFlipped);
        is_mask || matches!(self.bug(), Bug::SoftmaxOverHeads | Bug::SoftmaxOverQueries)
    }

    /// Whether both are mistakes in the same line of code, so that no layer can make both.
    fn excludes(self, other: Self) -> bool {
        let group = catalogue::entry(self.bug()).group;
        let is_one_line = matches!(group, Group::Scale | Group::Softmax | Group::Masks | Group::Input);
        let stands_apart = |form: Self| matches!(form.bug(), Bug::CausalFlipped | Bug::BatchFirst);
        let is_either_apart = stands_apart(self) || stands_apart(other);
        self.bug() == other.bug() || (is_one_line && !is_either_apart && catalogue::entry(other.bug()).group == group)
    }
}

impl Mistake {
    pub fn plant(&self, wiring: &mut Wiring, config: &Config) {
        if let (Form::Plain(bug), true) = (self.form, self.layers == (0..config.layers)) {
            return catalogue::plant(wiring, bug, None, config);
        }
        for layer in self.layers.clone() {
            let switches = &mut wiring.layers[layer];
            match self.form {
                Form::Plain(bug) => catalogue::plant(wiring, bug, Some(layer), config),
                Form::NoResidualAroundAttention => switches.residual = ResidualPath::LeftOutAroundAttention,
                Form::NoResidualAroundFeedForward => switches.residual = ResidualPath::LeftOutAroundFeedForward,
                Form::CausalMaskFilledWithZero => switches.padding = PaddingMask::BothFilledWithZero,
                Form::NormOverTokensWithoutGain => switches.norm = NormAxis::BareTokens,
                Form::MaskAdded { one_is_padding } => {
                    let shift = if one_is_padding { 1.0 } else { -1.0 };
                    switches.padding = PaddingMask::Added(shift / config.score_scale());
                }
                Form::OnePosition(place) => wiring.input.positions = PositionAxis::OnePlace(place),
            }
        }
    }

    pub fn can_go_with(&self, other: &Self) -> bool {
        let share_a_layer = self.layers.start < other.layers.end && other.layers.start < self.layers.end;
        !share_a_layer || !self.form.excludes(other.form)
    }

    /// The first layer that does something wrong.
    pub fn first_layer(&self) -> usize {
        // Layer 0 is right to read the embeddings.
        if self.form == Form::Plain(Bug::LayersNotChained) { self.layers.start.max(1) } else { self.layers.start }
    }
}

/// What decides whether a mistake could change a run.
pub struct Circumstances<'a> {
    pub config: &'a Config,
    pub sequences: &'a Sequences,
    pub entrance: Entrance,
    /// Whether a mask was saved, even one that hides nothing.
    pub has_mask: bool,
}

impl Circumstances<'_> {
    /// The forms that could change this variant's numbers, in the catalogue's order.
    pub fn forms(&self, variant: Variant) -> Vec<Form> {
        // Dropout is random, a NaN comes with the input, and swapped axes are a way to read it.
        let is_replayed = |bug: &Bug| !matches!(bug, Bug::DropoutOn | Bug::NanInput | Bug::BatchFirst);
        let bugs = ENTRIES.iter().filter_map(|entry| entry.bug()).filter(is_replayed);
        let mut forms: Vec<Form> = bugs.filter(|&bug| self.allows(bug, variant)).map(Form::Plain).collect();
        forms.extend([Form::NoResidualAroundAttention, Form::NoResidualAroundFeedForward]);
        if variant.causal {
            forms.push(Form::CausalMaskFilledWithZero);
        }
        if self.has_padding() {
            forms.extend([true, false].map(|one_is_padding| Form::MaskAdded { one_is_padding }));
        }
        if self.allows(Bug::NormOverTokens, variant) {
            forms.push(Form::NormOverTokensWithoutGain);
        }
        if self.allows(Bug::PositionsOverBatch, variant) {
            forms.extend([0, self.sequences.tokens].map(Form::OnePosition));
        }
        forms
    }

    pub fn has_padding(&self) -> bool {
        self.sequences.lengths.iter().any(|&length| length < self.sequences.tokens)
    }

    fn allows(&self, bug: Bug, variant: Variant) -> bool {
        let lengths = &self.sequences.lengths;
        match catalogue::entry(bug).needs {
            None => true,
            Some(Need::Padding) => self.has_padding() || (bug == Bug::MaskInverted && self.has_mask),
            Some(Need::UnequalItems) => lengths.iter().any(|&length| length != lengths[0]),
            Some(Need::Positions) if self.entrance != Entrance::Ids => false,
            Some(Need::PositionVectors) if self.entrance == Entrance::Vectors => false,
            Some(need) => need.is_met_by(&variant.options().over(self.config.clone())),
        }
    }
}
