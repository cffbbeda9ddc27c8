//! How far the output moves when heads are silenced.

use super::Trace;
use crate::error::Result;
use crate::kernel::Matrix;
use crate::model::{Encoder, Progress};
use crate::nn::{Sequences, Wiring};

/// ‖moved − base‖ / ‖base‖ over the real tokens.
pub fn movement(base: &Matrix, moved: &Matrix, sequences: &Sequences) -> f32 {
    let mut change = 0.0;
    let mut size = 0.0;
    for row in sequences.all_real() {
        for (&base, &moved) in base.row(row).iter().zip(moved.row(row)) {
            change += f64::from(moved - base).powi(2);
            size += f64::from(base).powi(2);
        }
    }
    (change / size).sqrt() as f32
}

/// Silences each head in turn, layer by layer, and gives the output of each such run.
pub struct Silencing {
    encoder: Encoder,
    sequences: Sequences,
    wiring: Wiring,
    /// Stands before the layer whose heads are being tried, so that the layers below it run only once.
    progress: Progress,
    next_head: usize,
    /// The output with no head silenced.
    pub base: Matrix,
}

/// For each head in turn, layer by layer: the output's movement when that head is silenced.
pub struct Ranking(Silencing);

impl Trace {
    /// Starts from this run as it would be with no head silenced.
    pub(crate) fn silencing(&self) -> Result<Silencing> {
        let record = self.record_for("Ablation")?;
        let encoder = record.encoder.clone();
        let sequences = record.batch.sequences.clone();
        let wiring = Wiring { silenced: Vec::new(), ..record.wiring.clone() };
        let pass = encoder.pass(&wiring, &sequences);
        let progress = encoder.embed(&record.batch, &pass);
        let base =
            if wiring == record.wiring { record.state.clone() } else { encoder.run_to_end(progress.clone(), &pass) };
        Ok(Silencing { encoder, sequences, wiring, progress, next_head: 0, base })
    }

    pub(crate) fn ranking(&self) -> Result<Ranking> {
        self.silencing().map(Ranking)
    }

    /// How far this run's silenced heads moved its output, if it has any.
    pub(crate) fn ablation_effect(&self) -> Option<f32> {
        let record = self.record().filter(|record| !record.wiring.silenced.is_empty())?;
        let base = self.silencing().ok()?.base;
        Some(movement(&base, &record.state, &record.batch.sequences))
    }
}

impl Iterator for Silencing {
    type Item = Matrix;

    fn next(&mut self) -> Option<Matrix> {
        let encoder = &self.encoder;
        let layer = self.progress.next_layer;
        if layer == encoder.config.layers {
            return None;
        }
        let wiring = Wiring { silenced: vec![(layer, self.next_head)], ..self.wiring.clone() };
        let output = encoder.run_to_end(self.progress.clone(), &encoder.pass(&wiring, &self.sequences));

        self.next_head += 1;
        if self.next_head == encoder.config.heads {
            self.next_head = 0;
            encoder.run_layer(&mut self.progress, &encoder.pass(&self.wiring, &self.sequences));
        }
        Some(output)
    }
}

impl Iterator for Ranking {
    type Item = f32;

    fn next(&mut self) -> Option<f32> {
        let Self(silencing) = self;
        let moved = silencing.next()?;
        Some(movement(&silencing.base, &moved, &silencing.sequences))
    }
}
