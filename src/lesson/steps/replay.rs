//! Runs a trace's forward pass again as far as one layer, and keeps all that the layer computed. A trace has dropped most of it.

use crate::error::{Error, Result};
use crate::kernel::Matrix;
use crate::language::t;
use crate::model::{Activations, Progress};
use crate::nn::wiring::PositionAxis;
use crate::trace::{Record, Trace};

/// It belongs to one trace. Going on to a later layer repeats nothing.
#[derive(Debug, Default)]
pub struct Replay {
    progress: Option<Progress>,
    /// Of the last layer that ran.
    kept: Option<Activations>,
    /// The embeddings with no positions added, once layer 0 has been asked for.
    without_positions: Option<Matrix>,
}

pub(super) fn record_of(trace: &Trace) -> Result<&Record> {
    trace.record_for(t("Following a token's steps"))
}

impl Replay {
    /// Does one piece of the work that a layer's steps need. Returns false if there was none left.
    pub fn advance(&mut self, trace: &Trace, layer: usize) -> Result<bool> {
        let record = record_of(trace)?;
        trace.shape_of(layer)?;
        let pass = record.pass();
        self.progress.take_if(|progress| progress.next_layer > layer + 1);
        match &mut self.progress {
            None => self.progress = Some(record.encoder.embed(&record.batch, &pass)),
            Some(progress) if progress.next_layer <= layer => {
                // The last layer's are dropped first, so that two are never in memory at once.
                self.kept = None;
                self.kept = record.encoder.run_layer(progress, &pass);
            }
            Some(_) if layer == 0 && self.without_positions.is_none() => {
                let mut wiring = record.wiring.clone();
                wiring.input.positions = PositionAxis::LeftOut;
                let pass = record.encoder.pass(&wiring, &record.batch.sequences);
                self.without_positions = Some(record.encoder.parts.stems.forward(&record.batch, &pass));
            }
            Some(_) => return Ok(false),
        }
        Ok(true)
    }

    pub fn finish(&mut self, trace: &Trace, layer: usize) -> Result<()> {
        while self.advance(trace, layer)? {}
        Ok(())
    }

    pub(super) fn activations(&self, layer: usize) -> Result<&Activations> {
        let is_there = self.progress.as_ref().is_some_and(|progress| progress.next_layer == layer + 1);
        let kept = self.kept.as_ref().filter(|_| is_there);
        kept.ok_or_else(|| Error::InvalidInput(t!("Layer {layer} has not been run again.", layer)))
    }

    /// The output of the last layer that ran.
    pub(super) fn output(&self) -> &Matrix {
        &self.progress.as_ref().expect("there are activations").state
    }

    pub(super) fn without_positions(&self) -> Option<&Matrix> {
        self.without_positions.as_ref()
    }
}
