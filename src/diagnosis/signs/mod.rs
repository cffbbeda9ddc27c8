//! The signs that single out a cause in one layer's maps. None of them can know which bug, if any, was planted.

mod dropout;
mod leaks;
mod masks;
mod nan;
mod region;
mod softmax;

use super::evidence::Evidence;
use super::layer::Layer;
use super::rows::RowFaults;

/// Where several fit a layer, the more particular one comes first.
pub const ALL: &[fn(&Layer, &RowFaults) -> Option<Evidence>] = &[
    softmax::left_out,
    softmax::over_heads,
    softmax::over_queries,
    softmax::over_queries_in_some_head,
    softmax::over_one_value,
    masks::inverted,
    dropout::sign,
    softmax::twice,
    masks::flipped,
    masks::misaligned,
    masks::misaligned_steps,
    masks::tiled,
    masks::of_other_item,
    leaks::onto_padding,
    leaks::onto_later_keys,
    leaks::cut_off_afterwards,
    nan::sign,
    masks::everything_hidden,
];
