//! A Transformer encoder that shows every layer's and head's attention, and says whether it is healthy.
//!
//! ```
//! use attnscope::{Input, Model, Options, RunOptions};
//!
//! let model = Model::random(&Options { heads: Some(4), ..Default::default() })?;
//! let trace = model.run(&Input::text("The cat sat on the mat"), &RunOptions::default())?;
//! assert_eq!(trace.attention(0, 3, 0)?.len(), 6 * 6);
//! println!("{}", trace.report().verdict);
//! # Ok::<(), attnscope::Error>(())
//! ```

mod api;
mod checkpoint;
mod config;
mod diagnosis;
mod error;
mod figure;
mod formats;
mod import;
mod input;
#[doc(hidden)]
pub mod internal;
#[cfg(feature = "js")]
mod js;
mod kernel;
mod language;
mod lesson;
mod limits;
mod model;
mod nn;
mod page;
mod trace;
mod train;
mod worker;

pub use api::{Explanation, Model, Trained, explain, import_attention, train};
pub use checkpoint::Roles;
pub use config::{
    Activation, Attention, Bug, Cause, Config, EmbeddingInit, Init, Norm, NormStyle, Options, Positions, Preset,
    ResidualScale, Task,
};
pub use diagnosis::{
    CodeFix, Comparison, Finding, HeadStats, Label, LayerStats, Level, Report, Rule, Severity, Unchecked,
};
pub use error::{Error, Result};
pub use formats::File;
pub use import::ImportOptions;
pub use input::{Image, Input};
pub use language::Language;
pub use trace::measured::SourceLine;
pub use trace::{EffectOptions, Prediction, PredictionOptions, RunOptions, SiteKind, SiteShape, Trace};
pub use train::{GradientFlow, HeldOut, Optimizer, Precision, Step, TrainOptions};
