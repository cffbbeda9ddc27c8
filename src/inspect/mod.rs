//! Looking at attention.
mod finding;
pub use finding::{Finding, Rule, Severity};
