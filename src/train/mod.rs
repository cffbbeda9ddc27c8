//! Training on small tasks, the report on a run, and the gradient probe.
//!
//! Start at `trainer`. Each of its steps draws a batch from `tasks`, gets the gradient from `differentiate`, and hands
//! that to `optimizer`. `report` judges the steps so far.

mod answer;
mod differentiate;
mod evaluate;
mod experiments;
mod loss;
mod optimizer;
mod options;
mod precision;
mod probe;
mod recipe;
mod report;
mod suspects;
mod tape;
mod tasks;
#[cfg(test)]
mod tests;
mod trainer;

pub use answer::{Answer, answer};
pub use evaluate::HeldOut;
pub use experiments::Experiment;
pub use options::{Optimizer, Precision, TrainOptions};
pub use probe::{GradientFlow, probe};
pub use tape::Memory;
pub use tasks::Example;
pub use trainer::{Step, Timing, Trainer};
