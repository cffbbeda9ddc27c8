//! Every cause, in the order of the manual's list.

use super::entry::Entry;
use super::{block, heads, input, masks, numbers, scale, softmax};
use crate::config::Cause;
use crate::language::{Message, msg};

pub struct Group {
    pub title: Message,
    pub entries: &'static [Entry],
}

pub const GROUPS: &[Group] = &[
    Group { title: msg("Scale"), entries: scale::ENTRIES },
    Group { title: msg("Heads"), entries: heads::ENTRIES },
    Group { title: msg("Softmax"), entries: softmax::ENTRIES },
    Group { title: msg("Masks"), entries: masks::ENTRIES },
    Group { title: msg("Positions and axes"), entries: input::ENTRIES },
    Group { title: msg("Residuals and norms"), entries: block::ENTRIES },
    Group { title: msg("Dropout and NaN"), entries: numbers::ENTRIES },
];

pub fn entries() -> impl Iterator<Item = &'static Entry> + Clone {
    GROUPS.iter().flat_map(|group| group.entries)
}

pub fn entry(cause: impl Into<Cause>) -> &'static Entry {
    let cause = cause.into();
    entries().find(|entry| entry.cause == cause).expect("a test checks that every cause has an entry")
}
