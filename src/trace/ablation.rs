//! How far the output moves when heads are silenced.

use super::rerun::{Decoder, Stack};
use super::{SiteKind, Trace};
use crate::error::{Result, fail};
use crate::kernel::Matrix;
use crate::model::Progress;
use crate::nn::{Pass, Sequences, Wiring};

/// With so many rows, a product is bound by its arithmetic and not by reading the weights.
const ENOUGH_ROWS: usize = 192;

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
/// That is the decoder's output if the run had one. On a short input, one step makes the runs for several heads.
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
            (_, None) => fail!(InvalidInput, "This run has no decoder, so it has no {site} attention.", site),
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

impl Silencing {
    /// The layers, and the heads in each.
    pub fn size(&self) -> (usize, usize) {
        (self.stack.encoder.config.layers, self.stack.encoder.config.heads)
    }

    fn without(&self, head: usize) -> Wiring {
        let silenced = vec![(self.progress.next_layer, head)];
        match self.site {
            SiteKind::Cross => Wiring { silenced_cross: silenced, ..self.stack.wiring.clone() },
            _ => Wiring { silenced, ..self.stack.wiring.clone() },
        }
    }

    /// Runs the layers that are left on one copy of the batch for each wiring.
    fn outputs(&self, copies: &[Wiring]) -> Vec<Matrix> {
        let Stack { encoder, batch, wiring } = &self.stack;
        let sequences = batch.sequences.repeated(copies.len());
        let pass = Pass { copies, ..encoder.pass(wiring, &sequences) };
        let all = encoder.run_to_end(self.progress.repeated(copies.len()), &pass);
        let rows = self.progress.state.rows;
        let output_of = |copy: usize| {
            let output = all.cut(copy * rows..(copy + 1) * rows, 0..all.cols);
            match &self.decoder {
                Some(decoder) => decoder.after(&output, wiring).output(),
                None => output,
            }
        };
        (0..copies.len()).map(output_of).collect()
    }
}

impl Iterator for Silencing {
    type Item = Vec<Matrix>;

    fn next(&mut self) -> Option<Vec<Matrix>> {
        let (layers, heads) = self.size();
        if self.progress.next_layer == layers {
            return None;
        }
        let end = heads.min(self.next_head + ENOUGH_ROWS.div_ceil(self.progress.state.rows));
        let copies: Vec<Wiring> = (self.next_head..end).map(|head| self.without(head)).collect();
        let outputs = self.outputs(&copies);

        self.next_head = end % heads;
        if end == heads {
            let Stack { encoder, batch, wiring } = &self.stack;
            encoder.run_layer(&mut self.progress, &encoder.pass(wiring, &batch.sequences));
        }
        Some(outputs)
    }
}

impl Iterator for Ranking {
    type Item = Vec<f32>;

    fn next(&mut self) -> Option<Vec<f32>> {
        let outputs = self.silencing.next()?;
        Some(outputs.iter().map(|moved| movement(&self.silencing.base, moved, &self.sequences)).collect())
    }
}
