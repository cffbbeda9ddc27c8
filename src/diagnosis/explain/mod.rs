//! Works out how a user's encoder is built from its weights, an input and the maps that it gave, and what it does wrong.
//!
//! `plans` lists the ways to read the files, the [search](super::search) looks for the variant and the mistakes that
//! give the saved numbers under one of them, and `notes` says what that leaves open. A cause is named only if planting
//! it gives those numbers, and no variant does without it. docs/own-encoder.md describes the method.

mod answer;
mod nan;
mod notes;
mod padding;
mod plans;
mod run;
mod table;

pub use super::search::budget::{Activity, SearchBudget};
pub use padding::move_to_the_end;
pub use plans::{ModelSource, Planner};
pub use run::{Outcome, explain};
