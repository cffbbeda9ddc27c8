//! Every cause, in the order of the manual's list.

use super::entry::Entry;
use super::{block, heads, input, masks, numbers, scale, softmax};
use crate::config::Cause;

pub struct Group {
    pub title: &'static str,
    pub entries: &'static [Entry],
}

pub const GROUPS: &[Group] = &[
    Group { title: "Scale", entries: scale::ENTRIES },
    Group { title: "Heads", entries: heads::ENTRIES },
    Group { title: "Softmax", entries: softmax::ENTRIES },
    Group { title: "Masks", entries: masks::ENTRIES },
    Group { title: "Positions and axes", entries: input::ENTRIES },
    Group { title: "Residuals and norms", entries: block::ENTRIES },
    Group { title: "Dropout and NaN", entries: numbers::ENTRIES },
];

pub fn entries() -> impl Iterator<Item = &'static Entry> + Clone {
    GROUPS.iter().flat_map(|group| group.entries)
}

pub fn entry(cause: impl Into<Cause>) -> &'static Entry {
    let cause = cause.into();
    entries().find(|entry| entry.cause == cause).expect("a test checks that every cause has an entry")
}
