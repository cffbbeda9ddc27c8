//! Where two traces first differ, and why: a change that the user made, or a mistake that reproduces it.

mod comparison;
mod gaps;
mod reason;

pub use comparison::{Compared, Comparison};
