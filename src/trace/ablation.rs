//! How far the output moves when heads are silenced.

use super::rerun::{Decoder, Stack};
use super::{SiteKind, Trace};
use crate::error::{Result, fail};
use crate::kernel::Matrix;
use crate::model::Progress;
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

/// Silences each head of one kind of attention in turn, layer by layer, and gives the output of each such run.
/// That is the decoder's output if the run had one.
pub struct Silencing {
    site: SiteKind,
    /// The layers whose heads are tried.
    stack: Stack,
    /// What runs after them, if they are an encoder's.
    decoder: Option<Decoder>,
    /// Stands before the layer whose heads are being tried, so that the layers below it run only once.
    progress: Progress,
    next_head: usize,
    /// The output with no head silenced.
    pub base: Matrix,
}

/// For each head in turn, layer by layer: the output's movement when that head is silenced.
pub struct Ranking {
    silencing: Silencing,
    sequences: Sequences,
}

impl Trace {
    /// Starts from this run as it would be with no head silenced.
    pub(crate) fn silencing(&self, site: SiteKind) -> Result<Silencing> {
        let record = self.record_for("Ablation")?;
        let output = record.unsilenced_output();
        let decoder = Decoder::of(self);
        let decoder_stack = decoder.as_ref().map(|decoder| decoder.after(&output, &record.wiring));
        let base = decoder_stack.as_ref().map_or(output, Stack::output);

        let (stack, decoder) = match (site, decoder_stack) {
            (SiteKind::SelfAttention, _) => (record.unsilenced(), decoder),
            (_, Some(stack)) => (stack, None),
            (_, None) => fail!(InvalidInput, "This run has no decoder, so it has no {site} attention."),
        };
        let progress = stack.encoder.embed(&stack.batch, &stack.encoder.pass(&stack.wiring, &stack.batch.sequences));
        Ok(Silencing { site, stack, decoder, progress, next_head: 0, base })
    }

    pub(crate) fn ranking(&self, site: SiteKind) -> Result<Ranking> {
        let sequences = self.last_part().record_for("Ablation")?.batch.sequences.clone();
        Ok(Ranking { silencing: self.silencing(site)?, sequences })
    }

    /// How far this run's silenced heads moved its output, if it has any.
    pub(crate) fn ablation_effect(&self) -> Option<f32> {
        let last = self.last_part().record()?;
        if !self.record()?.silences_heads() && !last.silences_heads() {
            return None;
        }
        let base = self.silencing(SiteKind::SelfAttention).ok()?.base;
        Some(movement(&base, &last.state, &last.batch.sequences))
    }
}

impl Iterator for Silencing {
    type Item = Matrix;

    fn next(&mut self) -> Option<Matrix> {
        let Stack { encoder, batch, wiring } = &self.stack;
        let layer = self.progress.next_layer;
        if layer == encoder.config.layers {
            return None;
        }
        let head = vec![(layer, self.next_head)];
        let without_head = match self.site {
            SiteKind::Cross => Wiring { silenced_cross: head, ..wiring.clone() },
            _ => Wiring { silenced: head, ..wiring.clone() },
        };
        let mut output = encoder.run_to_end(self.progress.clone(), &encoder.pass(&without_head, &batch.sequences));
        if let Some(decoder) = &self.decoder {
            output = decoder.after(&output, wiring).output();
        }

        self.next_head += 1;
        if self.next_head == encoder.config.heads {
            self.next_head = 0;
            encoder.run_layer(&mut self.progress, &encoder.pass(wiring, &batch.sequences));
        }
        Some(output)
    }
}

impl Iterator for Ranking {
    type Item = f32;

    fn next(&mut self) -> Option<f32> {
        let moved = self.silencing.next()?;
        Some(movement(&self.silencing.base, &moved, &self.sequences))
    }
}
