//! The rules. Each reads measurements and returns evidence; none knows which bug, if any, was planted.
//!
//! docs/diagnosis.md gives the measurements behind each threshold.

pub mod block;
pub mod errors;
pub mod notes;
pub mod partial_rows;
pub mod positions;
pub mod saturation;
pub mod scale;
