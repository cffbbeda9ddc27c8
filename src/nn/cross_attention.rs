//! A decoder's attention to the encoder: MultiHead(Q from the decoder's states, K and V from the encoder's output).

use super::masks::Masks;
use super::split::{Columns, HeadIndex};
use super::{AttentionActivations, Head, Layout, Linear, Pass, Sequences, Sublayer, Weights, multi_head};
use crate::config::LayerSpec;
use crate::kernel::Matrix;

/// The encoder's output as the decoder reads it. It stays the same while the decoder writes, so it is projected once.
#[derive(Debug)]
pub struct Memory {
    /// The encoder's.
    pub sequences: Sequences,
    /// For each of the decoder's layers, [batch · encoder tokens, 2 · heads · d_k]: K and V side by side.
    pub keys_values: Vec<Matrix>,
}

#[derive(Debug)]
pub struct CrossAttention {
    spec: LayerSpec,
    query: Linear,
    key_value: Linear,
    pub output: Linear,
}

impl Sublayer for CrossAttention {
    /// Its `qkv` holds only Q.
    type Activations = AttentionActivations;

    fn forward(&self, x: &Matrix, pass: &Pass) -> (Matrix, AttentionActivations) {
        let q = self.query.forward(x, pass.weights);
        let active = multi_head::active(&self.spec, |wiring| &wiring.silenced_cross, pass);
        let head = |index: HeadIndex| self.head(&q, index.item, index.head, pass);
        let (joined_heads, maps) = multi_head::forward(&active, &head, pass.keep_maps, &self.spec, pass);
        let y = self.output.forward(&joined_heads, pass.weights);
        (y, AttentionActivations { qkv: q, joined_heads, maps })
    }
}

impl CrossAttention {
    pub fn new(layout: &mut Layout, name: &str, spec: &LayerSpec) -> Self {
        let inner_width = spec.heads * spec.head_width;
        let part = |part: &str| (format!("{name}.{part}"), inner_width);
        Self {
            spec: spec.clone(),
            query: Linear::fused(layout, &[part("query")], spec.d_model, spec.attention_bias),
            key_value: Linear::fused(layout, &[part("key"), part("value")], spec.d_model, spec.attention_bias),
            output: Linear::fused(layout, &[(format!("{name}.output"), spec.d_model)], inner_width, spec.output_bias),
        }
    }

    /// This layer's part of the [`Memory`].
    pub fn keys_and_values(&self, encoder_output: &Matrix, weights: &Weights) -> Matrix {
        self.key_value.forward(encoder_output, weights)
    }

    /// One head on one item, from the queries that the forward pass made.
    pub fn head(&self, queries: &Matrix, item: usize, head: usize, pass: &Pass) -> Head<'_> {
        let memory = pass.memory.expect("a decoder is made with its memory");
        let source_item = pass.given_item(item);
        let source_rows = memory.sequences.rows(source_item);
        let keys_values = &memory.keys_values[self.spec.index];

        let columns = Columns::of_queries(&self.spec);
        let q = columns.cut(queries, pass.sequences.rows(item), head);
        let k = columns.cut(keys_values, source_rows.clone(), head);
        let v = columns.followed_by(self.spec.heads).cut(keys_values, source_rows, head);
        let masks = Masks {
            real_queries: pass.sequences.lengths[item],
            real_keys: memory.sequences.lengths[source_item],
            ..Masks::default()
        };
        Head::new(q, k, v, self.spec.scale, masks, None)
    }
}
