//! Looking at attention: traces, their statistics and diagnosis, and the figures made from them.

mod diagnosis;
mod finding;
mod flow;
mod rounding;
mod run;
mod stats;
mod survey;
mod thumbnail;
mod trace;

pub use diagnosis::Report;
pub use finding::{Finding, Rule, Severity};
pub use run::RunOptions;
pub use stats::{HeadStats, Label, LayerStats};
pub use trace::{Maps, Shape, Trace};
