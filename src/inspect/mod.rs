//! Looking at attention: traces, their statistics and diagnosis, and the figures made from them.

pub mod ablation;
mod compare;
mod diagnosis;
pub mod export;
pub mod figure;
mod finding;
mod flow;
pub mod import;
pub mod query;
mod rounding;
mod run;
mod stats;
mod summary;
mod survey;
pub mod thumbnail;
mod trace;

pub use compare::{Comparison, KnownBug};
pub use diagnosis::Report;
pub use finding::{Finding, Rule, Severity};
pub use import::ImportOptions;
pub use run::RunOptions;
pub use stats::{HeadStats, Label, LayerStats};
pub use trace::{Maps, Shape, Trace};
