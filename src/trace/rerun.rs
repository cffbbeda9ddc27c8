//! Running parts of a finished run again, with other heads silenced.

use super::decoding::in_item_order;
use super::{Record, Trace};
use crate::kernel::Matrix;
use crate::model::{Batch, Encoder};
use crate::nn::{Sequences, Wiring};

/// A stack of layers, its input, and what is done to it.
#[derive(Clone)]
pub struct Stack {
    pub encoder: Encoder,
    pub batch: Batch,
    pub wiring: Wiring,
}

/// The decoder of a run, on the tokens that it had there.
pub struct Decoder {
    /// The model that it belongs to.
    model: Encoder,
    /// The encoder's tokens, as they were given.
    source: Sequences,
    batch: Batch,
}

impl Record {
    pub fn silences_heads(&self) -> bool {
        !self.wiring.silenced.is_empty() || !self.wiring.silenced_cross.is_empty()
    }

    /// Its stack with no head silenced. A planted bug stays.
    pub(super) fn unsilenced(&self) -> Stack {
        let wiring = Wiring { silenced: Vec::new(), silenced_cross: Vec::new(), ..self.wiring.clone() };
        Stack { encoder: self.encoder.clone(), batch: self.batch.clone(), wiring }
    }

    pub(super) fn unsilenced_output(&self) -> Matrix {
        if self.silences_heads() { self.unsilenced().output() } else { self.state.clone() }
    }
}

impl Stack {
    /// With no bug planted and no head silenced.
    pub fn untouched(encoder: Encoder, batch: Batch) -> Self {
        Self { wiring: Wiring::new(&encoder.config), encoder, batch }
    }

    pub fn output(&self) -> Matrix {
        let pass = self.encoder.pass(&self.wiring, &self.batch.sequences);
        self.encoder.run_to_end(self.encoder.embed(&self.batch, &pass), &pass)
    }
}

impl Decoder {
    /// `None` if the run had no decoder.
    pub fn of(trace: &Trace) -> Option<Self> {
        let decoded = trace.decoder()?.record()?;
        let source = decoded.pass().memory?.sequences.clone();
        Some(Self { model: trace.record()?.encoder.clone(), source, batch: decoded.batch.clone() })
    }

    /// Its layers at work on an output that the encoder gave under `wiring`.
    pub fn after(&self, output: &Matrix, wiring: &Wiring) -> Stack {
        let states = in_item_order(output, wiring, &self.source);
        let decoder = self.model.decoder_on(&states, &self.source).expect("the model has run its decoder");
        Stack::untouched(decoder, self.batch.clone())
    }
}

impl Trace {
    /// The part of a run that comes last: its decoder if it has one, and else itself.
    pub(crate) fn last_part(&self) -> &Self {
        self.decoder().unwrap_or(self)
    }
}
