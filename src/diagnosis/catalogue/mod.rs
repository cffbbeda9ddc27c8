//! The one catalogue of causes. Break it, the findings, the search, the lessons and the manual's list all read it.

mod block;
pub mod clues;
mod entry;
mod form;
mod heads;
mod input;
mod list;
mod masks;
mod need;
mod numbers;
mod planting;
mod scale;
mod softmax;

pub use entry::{Entry, Remedy, Shows, Size};
pub use form::Form;
pub use list::{GROUPS, entries, entry};
pub use masks::UNEQUAL_ITEMS;
pub use need::{Circumstances, InputKind, Need};
pub use planting::{decoder_wiring_for, wiring_for};
pub use softmax::WRONG_AXIS_SYMPTOMS;
