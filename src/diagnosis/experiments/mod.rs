//! What Python measured on a live model, as evidence. docs/python.md describes each experiment.

pub mod layers;
pub mod lines;
pub mod model;
