//! A model's run, a layer at a time, keeping what a trace needs.

use super::connections::Connections;
use super::flow::Flow;
use super::survey::RowMeasure;
use super::thumbnail;
use crate::config::{Attention, Config};
use crate::error::Result;
use crate::kernel::Matrix;
use crate::language::t;
use crate::limits;
use crate::model::{Batch, Encoder, Progress};
use crate::nn::{Head, LayerScale, Linear, Pass, Wiring};

/// A run keeps the maps of as many layers as fit in this. Reading a kept map saves a tenth of a long run's time.
const MAP_BYTES: u64 = 128_000_000;

/// What is kept of a run. Any map can be computed again from it.
#[derive(Debug)]
pub struct Record {
    pub encoder: Encoder,
    pub batch: Batch,
    /// The batch as it was given, if a planted bug has swapped its axes.
    pub(super) before_swap: Option<Batch>,
    pub wiring: Wiring,
    /// The finished layers.
    layers: Vec<LayerRecord>,
    /// A decoder's cross-attention in those layers, until it is split off.
    cross_layers: Vec<LayerRecord>,
    /// Whether this was split off, so that `layers` are about cross-attention.
    is_cross: bool,
    /// How many layers keep their maps.
    mapped_layers: usize,
    /// `None` once the last layer has run.
    progress: Option<Progress>,
    /// [batch · tokens, d_model]: the encoder's output. Empty until the last layer has run.
    pub state: Matrix,
}

#[derive(Debug)]
struct LayerRecord {
    /// Q, K and V side by side, a row for each token. Of cross-attention, only Q.
    qkv: Matrix,
    /// [item][head], or none at all. A silenced head's is empty.
    maps: Vec<Matrix>,
    flow: Flow,
    connections: Connections,
}

impl Record {
    /// Embeds the input. Call `advance` until it returns false.
    pub fn start(encoder: &Encoder, batch: Batch, wiring: Wiring) -> Result<Self> {
        let mapped_layers = reserve(&encoder.config, batch.sequences.items(), batch.sequences.tokens, 0)?;
        Ok(Self::start_reserved(encoder, batch, wiring, mapped_layers))
    }

    /// The same, with what [`reserve`] has returned.
    pub(super) fn start_reserved(encoder: &Encoder, batch: Batch, wiring: Wiring, mapped_layers: usize) -> Self {
        let progress = encoder.embed(&batch, &encoder.pass(&wiring, &batch.sequences));
        Self {
            encoder: encoder.clone(),
            batch,
            before_swap: None,
            wiring,
            layers: Vec::new(),
            cross_layers: Vec::new(),
            is_cross: false,
            mapped_layers,
            progress: Some(progress),
            state: Matrix::default(),
        }
    }

    /// Runs the next layer. Returns false if there was none left.
    pub fn advance(&mut self) -> bool {
        let Some(progress) = &mut self.progress else { return false };
        let layer = progress.next_layer;
        let keep_maps = layer < self.mapped_layers;
        let pass = Pass { keep_maps, ..self.encoder.pass(&self.wiring, &self.batch.sequences) };
        let Some(mut activations) = self.encoder.run_layer(progress, &pass) else { return false };

        let flow = Flow::measure(
            &activations.attention,
            activations.attended(),
            &activations,
            &progress.state,
            pass.sequences,
        );
        let block = &self.encoder.parts.blocks[layer];
        let connections = Connections::measure(block, &activations, progress, &pass);
        if let Some(cross) = activations.cross.take() {
            let flow =
                Flow::measure(&cross, &activations.feed_forward.input, &activations, &progress.state, pass.sequences);
            self.cross_layers.push(LayerRecord {
                qkv: cross.sublayer.qkv,
                maps: cross.sublayer.maps,
                flow,
                connections,
            });
        }
        let attention = activations.attention.sublayer;
        self.layers.push(LayerRecord { qkv: attention.qkv, maps: attention.maps, flow, connections });

        if self.layers.len() == self.encoder.config.layers {
            self.state = self.encoder.finish(&progress.state, &pass);
            self.progress = None;
        }
        true
    }

    /// From a decoder's finished run, the same run as its cross-attention saw it.
    pub(super) fn split_off_cross(&mut self) -> Self {
        Self {
            encoder: self.encoder.clone(),
            batch: self.batch.clone(),
            before_swap: None,
            wiring: self.wiring.clone(),
            layers: std::mem::take(&mut self.cross_layers),
            cross_layers: Vec::new(),
            is_cross: true,
            mapped_layers: self.mapped_layers,
            progress: None,
            state: self.state.clone(),
        }
    }

    /// The batch as it was given.
    pub fn input(&self) -> &Batch {
        self.before_swap.as_ref().unwrap_or(&self.batch)
    }

    pub fn pass(&self) -> Pass<'_> {
        self.encoder.pass(&self.wiring, &self.batch.sequences)
    }

    /// One head as it ran: its Q, K and V, its scores and its weights.
    pub fn head(&self, layer: usize, head: usize, item: usize) -> Head<'_> {
        let block = &self.encoder.parts.blocks[layer];
        let qkv = &self.layers[layer].qkv;
        match block.cross.as_ref().filter(|_| self.is_cross) {
            Some(cross) => cross.sublayer.head(qkv, item, head, &self.pass()),
            None => block.attention.sublayer.head(qkv, item, head, &self.pass()),
        }
    }

    /// One head of layer 0 on item 0, had every token been a copy of the first.
    pub(super) fn head_on_equal_tokens(&self, head: usize) -> Head<'_> {
        let qkv = &self.layers[0].qkv;
        let copies = Matrix::new(qkv.rows, qkv.cols, qkv.row(0).repeat(qkv.rows));
        self.encoder.parts.blocks[0].attention.sublayer.head(&copies, 0, head, &self.pass())
    }

    /// What a layer's joined heads go through.
    pub fn output_of(&self, layer: usize) -> (&Linear, Option<&LayerScale>) {
        let block = &self.encoder.parts.blocks[layer];
        match block.cross.as_ref().filter(|_| self.is_cross) {
            Some(cross) => (&cross.sublayer.output, cross.scale.as_ref()),
            None => (&block.attention.sublayer.output, block.attention.scale.as_ref()),
        }
    }

    /// One head's map, if the run kept it.
    pub fn map(&self, layer: usize, head: usize, item: usize) -> Option<&[f32]> {
        let map = self.layers[layer].maps.get(item * self.encoder.config.heads + head)?;
        (!map.data.is_empty()).then_some(&map.data[..])
    }

    pub fn flow(&self, layer: usize) -> &Flow {
        &self.layers[layer].flow
    }

    pub fn connections(&self, layer: usize) -> &Connections {
        &self.layers[layer].connections
    }

    /// The position vectors that were added to the first item, if the model has any.
    pub fn positions(&self) -> Option<Matrix> {
        self.encoder.parts.stems.positions(&self.batch, &self.pass())
    }
}

/// Refuses a run that would not fit, and returns how many layers can keep their maps.
///
/// `source_tokens` are those of the encoder, if this is a decoder's run, and otherwise 0.
pub(super) fn reserve(config: &Config, items: usize, tokens: usize, source_tokens: usize) -> Result<usize> {
    limits::check_maps(items, config.layers, config.heads)?;
    let state_bytes = 4 * config.d_model as u64;
    let kept_by_layer = 4 * config.qkv_width() as u64 + (size_of::<RowMeasure>() * config.heads) as u64;
    let token_bytes = config.layers as u64 * kept_by_layer + state_bytes + config.block_bytes();
    let thumbnail_bytes =
        limits::product(&[4, config.layers, config.heads, tokens.min(thumbnail::SIDE), thumbnail::SIDE]);
    let bytes = limits::product(&[items, tokens]).saturating_mul(token_bytes).saturating_add(thumbnail_bytes);
    // Cross-attention keeps about as much again, and K and V of the encoder's tokens.
    let memory_bytes = limits::product(&[4, config.layers, items, source_tokens, 2 * config.inner_width()]);
    let bytes = if source_tokens == 0 { bytes } else { bytes.saturating_mul(2).saturating_add(memory_bytes) };

    // Only full attention is slow enough to be worth keeping, and maps never make a run too large.
    let layer_map_bytes = limits::product(&[4, items, config.heads, tokens, tokens + source_tokens]);
    let room = MAP_BYTES.min(limits::WORKING_BYTES.saturating_sub(bytes));
    let is_full = config.attention == Attention::Full {};
    let fitting = if is_full { room / layer_map_bytes.max(1) } else { 0 };
    let mapped_layers = config.layers.min(fitting as usize);

    limits::reserve(t("This run"), bytes + mapped_layers as u64 * layer_map_bytes, limits::WORKING_BYTES)?;
    Ok(mapped_layers)
}
