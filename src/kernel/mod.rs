//! Matrix multiplication and vector arithmetic. All SIMD and all `unsafe` is in this module.
#![allow(unsafe_code)]

mod activation;
mod array;
mod gather;
mod math;
mod matrix;
mod multiply;
mod packed;
pub mod parallel;
#[cfg(any(test, feature = "threads"))]
mod recycling;
mod rows;
mod simd;
#[cfg(test)]
mod tests;
mod tile;

pub use activation::{activate, multiply_by_slope};
pub use array::{Array, Half, Width};
pub use gather::{add_listed, dot_with_listed};
pub use math::{larger, smaller};
pub use matrix::{Matrix, View};
pub use multiply::{Start, Target, multiply, product};
pub use packed::Packed;
pub use rows::{
    add_scaled, all_finite, dot, largest_gap, mean_and_spread, multiply_each, normalize, softmax, squared_gaps,
    summarize, total,
};
