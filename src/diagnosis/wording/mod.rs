//! Turns evidence into sentences. It judges nothing, nothing else in the diagnosis writes English, and no code reads it back.

mod advice;
pub mod checklist;
pub mod coverage;
pub mod design;
mod findings;
mod fit_notes;
mod observations;
mod phrases;
mod remarks;
pub mod replays;
pub mod summary;
mod titles;
mod training;

pub use findings::finding;
pub use phrases::Context;
