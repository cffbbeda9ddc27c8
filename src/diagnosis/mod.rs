//! From measurements to findings.
//!
//! Every source gives [`evidence`]: the `signs` and `rules` of a trace, the clues of a `live` model, a `search` for
//! the mistake that gives some numbers, and `training`. `resolve` alone merges and ranks it, by what the `catalogue`
//! says of each cause. `wording` then writes the sentences.

mod axes;
pub mod catalogue;
mod checklist;
mod compare;
mod coverage;
mod evidence;
mod examine;
pub mod explain;
mod finding;
mod layer;
mod live;
mod observation;
mod plain;
mod replayed;
mod report;
mod resolve;
mod rows;
mod rules;
mod search;
mod signs;
mod stats;
mod summary;
pub mod training;
mod verdict;
mod wording;

pub use checklist::{Advice, ChecklistItem, Gradients, Mark, Spot};
pub use compare::{Compared, Comparison};
pub use finding::{CodeFix, Finding, Level, Rule, Severity, Unchecked};
pub use plain::{answer_as_text, report_as_text, wrap};
pub use report::{Examination, Report, of_training};
pub use stats::{HeadStats, Label, LayerStats, SPARSE};
pub use summary::Spread;
pub use verdict::{Grounds, Verdict};
