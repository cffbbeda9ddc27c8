//! The rules that read a whole stack of layers. Each returns evidence, and its arguments say what it needs.
//!
//! docs/thresholds.md gives the measurements behind each threshold.

pub mod block;
pub mod input;
pub mod notes;
pub mod partial_rows;
pub mod positions;
pub mod remarks;
pub mod saturation;
pub mod scale;
