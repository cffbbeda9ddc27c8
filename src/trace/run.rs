//! A model's run, a layer at a time, keeping what a trace needs.

use serde::{Deserialize, Serialize};

use super::{Trace, flow::Flow};
use crate::config::{Attention, Bug};
use crate::error::{Result, ensure};
use crate::input::Prepared;
use crate::kernel::Matrix;
use crate::limits;
use crate::model::{Batch, Encoder};
use crate::nn::{Head, Pass, Wiring};

/// A run keeps the maps of as many layers as fit in this. Reading a kept map saves a tenth of a long run's time.
const MAP_BYTES: u64 = 128_000_000;

/// Changes to one run. The model stays as it is.
///
/// Later releases may add fields, so end a literal with `..Default::default()`.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "js", derive(tsify::Tsify))]
#[serde(default, deny_unknown_fields)]
pub struct RunOptions {
    /// (layer, head) pairs whose output is zeroed. Their own maps stay as they were.
    pub ablate: Vec<(usize, usize)>,
    /// A mistake to plant.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub bug: Option<Bug>,
}

/// What is kept of a run. Any map can be computed again from it.
#[derive(Debug)]
pub struct Record {
    pub encoder: Encoder,
    pub batch: Batch,
    pub wiring: Wiring,
    /// Each finished layer's queries, keys and values.
    projections: Vec<Matrix>,
    /// The first layers' maps: [layer][item][head]. A silenced head's is empty.
    maps: Vec<Matrix>,
    /// How many layers keep theirs.
    mapped_layers: usize,
    pub flow: Vec<Flow>,
    /// The last finished layer's output, and in the end the encoder's.
    pub state: Matrix,
}

impl Record {
    pub fn pass(&self) -> Pass<'_> {
        self.encoder.pass(&self.wiring, &self.batch.sequences)
    }

    /// One head as it ran, or as it would have run on the same states under other wiring.
    pub fn head<'a>(&'a self, layer: usize, head: usize, item: usize, wiring: &'a Wiring) -> Head<'a> {
        let attention = &self.encoder.parts.blocks[layer].attention.sublayer;
        attention.head(&self.projections[layer], item, head, &Pass { wiring, ..self.pass() })
    }

    /// One head's map, if the run kept it.
    pub fn map(&self, layer: usize, head: usize, item: usize) -> Option<&[f32]> {
        let index = (layer * self.batch.sequences.items() + item) * self.encoder.config.heads + head;
        self.maps.get(index).map(|map| &map.data[..]).filter(|map| !map.is_empty())
    }

    /// Runs the next layer. Returns false if there was none left.
    pub fn advance(&mut self) -> bool {
        let Some(block) = self.encoder.parts.blocks.get(self.projections.len()) else { return false };
        let keep_maps = self.projections.len() < self.mapped_layers;
        let pass = Pass { keep_maps, ..self.encoder.pass(&self.wiring, &self.batch.sequences) };
        let (y, mut kept) = block.forward(std::mem::take(&mut self.state), &pass);
        self.flow.push(Flow::measure(&kept, &y, pass.sequences));
        self.maps.extend(kept.attention.inner.drain(2..));
        self.projections.push(kept.attention.inner.swap_remove(0));
        self.state = if self.flow.len() == pass.config.layers { self.encoder.finish(&y, &pass) } else { y };
        true
    }
}

impl Trace {
    /// A run that has embedded its input. Call `advance` until it returns false.
    pub(crate) fn start(encoder: &Encoder, prepared: Prepared, options: &RunOptions) -> Result<Self> {
        let (config, sequences) = (&encoder.config, &prepared.batch.sequences);
        for &(layer, head) in &options.ablate {
            ensure!(
                layer < config.layers && head < config.heads,
                InvalidInput,
                "Layer {layer}, head {head} cannot be silenced: the model has {} layers of {} heads, counted from 0.",
                config.layers,
                config.heads
            );
        }
        let kept = config.layers as u64 * (12 * config.d_model as u64 + 16 * config.heads as u64);
        let bytes =
            limits::product(&[sequences.items(), sequences.tokens]).saturating_mul(kept + encoder.block_bytes());
        // Only full attention is slow enough to be worth keeping, and maps never make a run too large.
        let layer_maps = limits::product(&[4, sequences.items(), config.heads, sequences.tokens, sequences.tokens]);
        let room = MAP_BYTES.min(limits::WORKING_BYTES.saturating_sub(bytes));
        let fitting = if config.attention == (Attention::Full {}) { room / layer_maps.max(1) } else { 0 };
        let mapped_layers = config.layers.min(fitting as usize);
        limits::reserve("This run", bytes + mapped_layers as u64 * layer_maps, limits::WORKING_BYTES)?;

        let mut wiring = Wiring { silenced: options.ablate.clone(), ..Wiring::new(config) };
        if let Some(bug) = options.bug {
            wiring.plant(bug, config.seed);
        }
        let notes = crate::diagnosis::notes::on_input(&prepared);
        let Prepared { batch, tokens, .. } = prepared;
        let state = encoder.parts.stems.forward(&batch, &encoder.pass(&wiring, &batch.sequences));
        let record = Record {
            encoder: encoder.clone(),
            batch,
            wiring,
            projections: Vec::new(),
            maps: Vec::new(),
            mapped_layers,
            flow: Vec::new(),
            state,
        };
        Ok(Self::of_run(record, tokens, notes))
    }
}
