//! What trials have computed, under what decides it. A later trial takes whatever it has in common with any of them.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::rc::Rc;

use super::variants::Variant;
use crate::config::{Config, Norm, NormSpec, NormStyle, Positions};
use crate::kernel::Matrix;
use crate::model::{Encoder, Progress};
use crate::nn::Wiring;
use crate::nn::wiring::{InputWiring, LayerWiring, NormAxis};

/// Besides one for each layer.
const MORE_STATES: usize = 4;
/// Trials go back and forth between the last layer that agrees and the first that does not.
const PROJECTIONS: usize = 2;
const DISTANCES: usize = 512;

pub struct Kept {
    pub states: Recent<StateKey, Rc<Progress>>,
    pub projections: Recent<ProjectionKey, Rc<Matrix>>,
    pub distances: Recent<MapsKey, f32>,
}

impl Kept {
    pub fn new(config: &Config) -> Self {
        Self {
            states: Recent::new(config.layers + MORE_STATES),
            projections: Recent::new(PROJECTIONS),
            distances: Recent::new(DISTANCES),
        }
    }

    pub fn bytes_per_token(config: &Config) -> u64 {
        4 * ((config.layers + MORE_STATES) * config.d_model + PROJECTIONS * config.qkv_width()) as u64
    }
}

/// The values that were last put in or asked for.
pub struct Recent<Key, Value> {
    entries: RefCell<VecDeque<(Key, Value)>>,
    capacity: usize,
}

impl<Key: PartialEq, Value: Clone> Recent<Key, Value> {
    fn new(capacity: usize) -> Self {
        Self { entries: RefCell::default(), capacity }
    }

    pub fn get(&self, key: &Key) -> Option<Value> {
        let mut entries = self.entries.borrow_mut();
        let index = entries.iter().position(|(kept, _)| kept == key)?;
        let entry = entries.remove(index)?;
        let value = entry.1.clone();
        entries.push_front(entry);
        Some(value)
    }

    /// Hands the value back.
    pub fn put(&self, key: Key, value: Value) -> Value {
        let mut entries = self.entries.borrow_mut();
        entries.truncate(self.capacity - 1);
        entries.push_front((key, value.clone()));
        value
    }
}

/// What decides the states before a layer.
#[derive(Debug, PartialEq)]
pub struct StateKey {
    layers_before: Vec<LayerWiring>,
    /// `None` before layer 0, which few of its choices bear on.
    variant: Option<Variant>,
    input: InputWiring,
    scale_embedding: bool,
    added_positions: Positions,
    embedding_norm: Option<(NormStyle, f64)>,
}

/// What decides a layer's Q, K and V.
#[derive(Debug, PartialEq)]
pub struct ProjectionKey {
    state: StateKey,
    norm: Option<(NormStyle, f64, NormAxis)>,
    reads_embeddings: bool,
}

/// What decides a layer's maps.
#[derive(Debug, PartialEq)]
pub struct MapsKey {
    projection: ProjectionKey,
    switches: LayerWiring,
    positions: (Positions, f64),
    causal: bool,
    head_norm: Option<NormSpec>,
}

impl StateKey {
    pub fn new(encoder: &Encoder, wiring: &Wiring, layer: usize) -> Self {
        let variant = Variant::of(&encoder.config);
        Self {
            layers_before: wiring.layers[..layer].to_vec(),
            variant: (layer > 0).then_some(variant),
            input: wiring.input.clone(),
            scale_embedding: variant.scale_embedding,
            added_positions: variant.added_positions(),
            embedding_norm: encoder.config.architecture.embedding_norm.then_some((variant.norm_style, variant.eps)),
        }
    }
}

impl ProjectionKey {
    pub fn new(encoder: &Encoder, wiring: &Wiring, layer: usize) -> Self {
        let config = &encoder.config;
        let switches = &wiring.layers[layer];
        Self {
            state: StateKey::new(encoder, wiring, layer),
            norm: (config.norm == Norm::Pre).then_some((config.norm_style, config.eps, switches.norm)),
            reads_embeddings: switches.reads_embeddings,
        }
    }
}

impl MapsKey {
    pub fn new(encoder: &Encoder, wiring: &Wiring, layer: usize) -> Self {
        let config = &encoder.config;
        // These switches act only after the maps, or are in the projection's key.
        let LayerWiring { norm, residual, joined_by_reshape, .. } = LayerWiring::default();
        Self {
            projection: ProjectionKey::new(encoder, wiring, layer),
            switches: LayerWiring { norm, residual, joined_by_reshape, ..wiring.layers[layer].clone() },
            positions: (config.positions, config.rotary_base),
            causal: config.causal,
            head_norm: encoder.parts.blocks[layer].spec.head_norm,
        }
    }
}
