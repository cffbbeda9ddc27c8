//! The trace of a model's run.

use serde::{Deserialize, Serialize};

use super::Trace;
use super::record::Record;
use crate::config::Bug;
use crate::error::Result;
use crate::input::Prepared;
use crate::model::Encoder;
use crate::nn::Wiring;

/// Changes to one run. The model stays as it is.
///
/// Later releases may add fields, so end a literal with `..Default::default()`.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "js", derive(tsify::Tsify))]
#[serde(rename_all = "camelCase", default, deny_unknown_fields)]
pub struct RunOptions {
    /// (layer, head) pairs whose output is zeroed. Their own maps stay as they were.
    pub ablate: Vec<(usize, usize)>,
    /// A mistake to plant.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub bug: Option<Bug>,
    /// The one layer that makes the mistake. Left out, all do.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub bug_layer: Option<usize>,
}

impl Trace {
    /// A run that has embedded its input. Call `advance` until it returns false.
    pub(crate) fn start(encoder: &Encoder, prepared: Prepared, wiring: Wiring) -> Result<Self> {
        let notes = crate::diagnosis::notes::on_input(&prepared);
        let record = Record::start(encoder, prepared.batch, wiring)?;
        Ok(Self::of_run(record, prepared.tokens, notes))
    }
}
