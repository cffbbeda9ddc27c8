//! All that is known about one cause. The rules, the search, the resolver and the lessons read it, and add nothing.

use super::need::Need;
use crate::config::{Bug, Cause, Config, Norm};
use crate::diagnosis::finding::Rule;
use crate::diagnosis::observation::Observation;
use crate::language::{Message, msg};
use crate::nn::wiring::{InputWiring, LayerWiring};

#[derive(Debug)]
pub struct Entry {
    pub cause: Cause,
    pub title: Message,
    /// What the mistake does, and how to mend it.
    pub advice: Message,
    /// The wrong line, in PyTorch.
    pub wrong: &'static str,
    pub right: &'static str,
    /// For models that do this step in another way. The first that suits is taken.
    pub other_remedies: &'static [OtherRemedy],

    pub needs: Option<Need>,
    pub planting: Planting,
    /// Other ways to make the mistake. A search tries them too.
    pub other_forms: &'static [OtherForm],
    /// The first layer in which it is a mistake.
    pub first_layer: usize,
    /// False if the planting makes up numbers of its own, which a user's code would not share.
    pub can_explain_files: bool,

    pub shows: Shows,
    /// Whether it can put NaN in cells that a mask hides. That depends on what they are filled with.
    pub may_give_nan: bool,
    /// Whether all that it does to a real query, as it is planted, is to let it see padding.
    pub only_lets_padding_through: bool,
    /// Whether a block that is built another way, such as Pre-LN, can give the same maps for one layer.
    pub passes_for_a_design: bool,

    /// The rules that it breaks, in its layer and after. The most telling comes first.
    pub explains: &'static [Rule],
    /// Whether an observation proves it.
    pub is_shown_by: fn(&Observation) -> bool,
    /// Whether an observation fits it, and other causes too.
    pub is_suggested_by: fn(&Observation) -> bool,

    /// The ids of the lesson's steps in which it acts.
    pub steps: &'static [&'static str],
    /// What that step's equation has in place of the right term.
    pub notation: Option<&'static str>,
    pub sweep: Option<Sweep>,
}

/// Which switch of the forward pass makes the mistake.
#[derive(Debug, Clone, Copy)]
pub enum Planting {
    Input(fn(&mut InputWiring)),
    Layer(fn(&mut LayerWiring, &Config)),
    Impossible,
}

/// Where a mistake first changes the maps.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Shows {
    AtOnce,
    /// At once, though only in rows that nobody reads.
    InPaddingRows,
    /// At once if the norm comes before the attention, and otherwise in the next layer.
    AfterNorm,
    InNextLayer,
}

#[derive(Debug)]
pub struct OtherForm {
    /// What a sentence calls it, with a gap for the bug's id.
    pub name: Message,
    /// In place of the entry's, if it is given.
    pub needs: Option<Need>,
    pub planting: Planting,
    /// These come before the entry's.
    pub remedies: &'static [OtherRemedy],
}

/// How to mend a mistake in one kind of model.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Remedy {
    pub advice: &'static str,
    pub wrong: &'static str,
    pub right: &'static str,
}

#[derive(Debug)]
pub struct OtherRemedy {
    pub suits: fn(&Config) -> bool,
    /// `None` keeps the entry's.
    pub advice: Option<Message>,
    pub wrong: &'static str,
    pub right: &'static str,
}

/// The sweep that shows a mistake's harm best.
#[derive(Debug, Clone, Copy)]
pub struct Sweep {
    pub along: Size,
    /// Why its curve parts from the correct model's.
    pub moral: Message,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Size {
    Width,
    Depth,
}

impl Entry {
    /// What holds for most causes. An entry gives only what it has otherwise.
    pub(super) const fn new(cause: Cause) -> Self {
        Self {
            cause,
            title: Message::NONE,
            advice: Message::NONE,
            wrong: "",
            right: "",
            other_remedies: &[],
            needs: None,
            planting: Planting::Impossible,
            other_forms: &[],
            first_layer: 0,
            can_explain_files: true,
            shows: Shows::AtOnce,
            may_give_nan: false,
            only_lets_padding_through: false,
            passes_for_a_design: false,
            explains: &[],
            is_shown_by: |_| false,
            is_suggested_by: |_| false,
            steps: &[],
            notation: None,
            sweep: None,
        }
    }

    /// The same cause as a bug, if it can be planted.
    pub fn bug(&self) -> Option<Bug> {
        Bug::ALL.iter().copied().find(|&bug| Cause::from(bug) == self.cause)
    }

    /// Whether it can be planted in one layer alone. The others act on the input.
    pub fn fits_one_layer(&self) -> bool {
        matches!(self.planting, Planting::Layer(_))
    }

    /// Whether it can change the maps of the layer that makes it.
    pub fn shows_at_once(&self, norm: Norm) -> bool {
        match self.shows {
            Shows::AtOnce | Shows::InPaddingRows => true,
            Shows::AfterNorm => norm == Norm::Pre,
            Shows::InNextLayer => false,
        }
    }

    /// The entry's own advice and lines, unless the model is known to do that step in another way.
    pub fn remedy(&self, config: Option<&Config>) -> Remedy {
        self.remedy_among(self.other_remedies, config)
    }

    pub(super) fn remedy_among(&self, others: &[OtherRemedy], config: Option<&Config>) -> Remedy {
        match others.iter().find(|other| config.is_some_and(other.suits)) {
            Some(other) => {
                Remedy { advice: other.advice.unwrap_or(self.advice).text(), wrong: other.wrong, right: other.right }
            }
            None => Remedy { advice: self.advice.text(), wrong: self.wrong, right: self.right },
        }
    }
}

impl OtherForm {
    pub(super) const USUAL: Self =
        Self { name: msg("this mistake ({bug})"), needs: None, planting: Planting::Impossible, remedies: &[] };
}

impl OtherRemedy {
    pub(super) const fn lines(suits: fn(&Config) -> bool, wrong: &'static str, right: &'static str) -> Self {
        Self { suits, advice: None, wrong, right }
    }
}
