//! What a run must have for a mistake to change it.

use crate::config::Config;
use crate::language::Message;
use crate::model::{Batch, Media};

#[derive(Debug, Clone, Copy)]
pub struct Need {
    /// It completes "It needs …".
    pub what: Message,
    pub is_met: fn(&Circumstances) -> bool,
}

impl Need {
    /// Whether padding is all that a plain run lacks of it.
    pub fn is_met_by_padding(self) -> bool {
        let config = &Config::default();
        let unpadded = Circumstances { config, input: InputKind::Ids, tokens: 4, lengths: &[4], has_mask: false };
        let padded = Circumstances { tokens: 6, ..unpadded };
        !(self.is_met)(&unpadded) && (self.is_met)(&padded)
    }
}

impl PartialEq for Need {
    fn eq(&self, other: &Self) -> bool {
        self.what == other.what
    }
}

/// What the input passes through before layer 0.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum InputKind {
    /// Token ids, a picture or a sound, which are embedded.
    Ids,
    /// Vectors that may be scaled and given positions.
    Embeddings,
    /// Vectors that go straight into layer 0.
    States,
}

impl InputKind {
    pub fn of(batch: &Batch) -> Self {
        if matches!(batch.media, Some(Media::Vectors(_))) { Self::States } else { Self::Ids }
    }
}

/// A model and its input, as far as they decide whether a mistake can act.
#[derive(Debug, Clone, Copy)]
pub struct Circumstances<'a> {
    pub config: &'a Config,
    pub input: InputKind,
    pub tokens: usize,
    /// Each item's real tokens.
    pub lengths: &'a [usize],
    /// Whether there is a padding mask, even one that hides nothing.
    pub has_mask: bool,
}

impl<'a> Circumstances<'a> {
    /// Those of a run here.
    pub fn of(config: &'a Config, batch: &'a Batch) -> Self {
        let sequences = &batch.sequences;
        let input = InputKind::of(batch);
        Self { config, input, tokens: sequences.tokens, lengths: &sequences.lengths, has_mask: true }
    }

    pub fn has_padding(&self) -> bool {
        self.lengths.iter().any(|&length| length < self.tokens)
    }

    /// The need, unless it is met.
    pub fn lack(&self, need: Option<Need>) -> Option<Need> {
        need.filter(|need| !(need.is_met)(self))
    }
}
