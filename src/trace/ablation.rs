//! How far the output moves when heads are silenced.

use super::run::Record;
use crate::error::Result;
use crate::kernel::Matrix;
use crate::model::Encoder;
use crate::nn::{Sequences, Wiring};
use crate::trace::Trace;

/// ‖moved − base‖ / ‖base‖ over the real tokens.
pub fn movement(base: &Matrix, moved: &Matrix, sequences: &Sequences) -> f32 {
    let cells = sequences.all_real().flat_map(|row| base.row(row).iter().zip(moved.row(row)));
    let add = |(change, size): (f64, f64), (&base, &moved): (&f32, &f32)| {
        (change + f64::from(moved - base).powi(2), size + f64::from(base).powi(2))
    };
    let (change, size) = cells.fold((0.0, 0.0), add);
    (change / size).sqrt() as f32
}

/// Silences each head in turn, one head for each call of `next`, giving the output's movement.
pub struct Ranking {
    encoder: Encoder,
    sequences: Sequences,
    wiring: Wiring,
    /// The input of the layer whose heads are being tried, so that the layers below it run only once.
    state: Matrix,
    base: Matrix,
    done: usize,
}

impl Trace {
    /// Starts from this run as it would be with every head heard.
    pub(crate) fn ranking(&self) -> Result<Ranking> {
        let Record { encoder, batch, wiring, .. } = self.record_for("Ablation")?;
        let wiring = Wiring { silenced: Vec::new(), ..wiring.clone() };
        let pass = encoder.pass(&wiring, &batch.sequences);
        let state = encoder.parts.stems.forward(batch, &pass);
        let base = encoder.forward_from(0, state.clone(), &pass);
        Ok(Ranking { encoder: encoder.clone(), sequences: batch.sequences.clone(), wiring, state, base, done: 0 })
    }

    /// How far this run's silenced heads moved its output, if it has any.
    pub(crate) fn ablation_effect(&self) -> Option<f32> {
        let record = self.record().filter(|record| !record.wiring.silenced.is_empty())?;
        Some(movement(&self.ranking().ok()?.base, &record.state, &record.batch.sequences))
    }
}

impl Iterator for Ranking {
    type Item = f32;

    fn next(&mut self) -> Option<f32> {
        let (layer, head) = (self.done / self.encoder.config.heads, self.done % self.encoder.config.heads);
        let block = self.encoder.parts.blocks.get(layer)?;
        let wiring = Wiring { silenced: vec![(layer, head)], ..self.wiring.clone() };
        let moved = self.encoder.forward_from(layer, self.state.clone(), &self.encoder.pass(&wiring, &self.sequences));
        self.done += 1;
        if head + 1 == self.encoder.config.heads {
            self.state =
                block.forward(std::mem::take(&mut self.state), &self.encoder.pass(&self.wiring, &self.sequences)).0;
        }
        Some(movement(&self.base, &moved, &self.sequences))
    }
}
