//! MultiHead(x) = Concat(head₁, …, headₕ)·Wᴼ, where headᵢ = Attention(xWᵢᵠ, xWᵢᴷ, xWᵢⱽ)

use super::head::HeadGradients;
use super::linformer::SequenceProjection;
use super::lsh::{self, Hashing};
use super::masks::{Masks, Triangle};
use super::pattern::Pattern;
use super::split::{HeadIndex, join, split};
use super::wiring::{PaddingMask, Softmax};
use super::wrong_softmax::WrongSoftmax;
use super::{Gradients, Head, Layout, Linear, Pass, Sublayer};
use crate::config::{Attention, LayerSpec};
use crate::kernel::{Matrix, View, parallel};

/// The groups of d_model columns in `qkv`. The values are the last group.
const QUERIES: usize = 0;
const KEYS: usize = 1;

#[derive(Debug)]
pub struct SelfAttention {
    spec: LayerSpec,
    /// Query, key and value side by side. LSH has no key of its own.
    qkv: Linear,
    pub output: Linear,
    linformer: Option<Linformer>,
}

#[derive(Debug)]
struct Linformer {
    keys: SequenceProjection,
    values: SequenceProjection,
}

#[derive(Debug, Default)]
pub struct AttentionActivations {
    /// [batch · tokens, 3 · d_model]: Q, K and V side by side. Any head's scores and map follow from it.
    pub qkv: Matrix,
    /// [batch · tokens, d_model]: the heads' outputs, concatenated.
    pub joined_heads: Matrix,
    /// [item][head], each [queries, keys], if the pass asks for them. A silenced head's is empty.
    pub maps: Vec<Matrix>,
}

impl Sublayer for SelfAttention {
    type Activations = AttentionActivations;

    fn forward(&self, x: &Matrix, pass: &Pass) -> (Matrix, AttentionActivations) {
        let qkv = self.qkv.forward(x, pass.weights);

        let active = self.active_heads(pass);
        let results = parallel::map(active.len(), |task| {
            let head = self.head(&qkv, active[task].item, active[task].head, pass);
            let mut map = pass.keep_maps.then(|| Vec::with_capacity(head.q.rows * head.k.rows));
            let output = head.forward(map.as_mut());
            (output, map.map(|map| Matrix::new(head.q.rows, head.k.rows, map)))
        });

        let mut joined_heads = Matrix::zeros(x.rows, x.cols);
        let map_count = if pass.keep_maps { pass.sequences.items() * self.spec.heads } else { 0 };
        let mut maps = vec![Matrix::default(); map_count];
        for (index, (output, map)) in active.into_iter().zip(results) {
            join(&mut joined_heads, 0, index, &output, &self.spec, pass);
            if let Some(map) = map {
                maps[index.item * self.spec.heads + index.head] = map;
            }
        }

        let y = self.output.forward(&joined_heads, pass.weights);
        (y, AttentionActivations { qkv, joined_heads, maps })
    }

    fn backward(
        &self,
        x: &Matrix,
        kept: &AttentionActivations,
        dy: &Matrix,
        pass: &Pass,
        gradients: &mut Gradients,
    ) -> Matrix {
        let spec = &self.spec;
        let d_joined = self.output.backward(&kept.joined_heads, dy, pass.weights, gradients);

        let active = self.active_heads(pass);
        let results = parallel::map(active.len(), |task| {
            let head = self.head(&kept.qkv, active[task].item, active[task].head, pass);
            let mut d_head = head.backward(&split(&d_joined, 0, active[task], spec, pass));
            if self.keys_are_queries() {
                lsh::unit_rows_backward(&head.q, &head.k, &d_head.k, &mut d_head.q);
            }
            d_head
        });

        let mut d_qkv = Matrix::zeros(kept.qkv.rows, kept.qkv.cols);
        for (index, d_head) in active.into_iter().zip(results) {
            let d_head = self.linformer_backward(&kept.qkv, index, d_head, pass, gradients);
            join(&mut d_qkv, QUERIES, index, &d_head.q, spec, pass);
            if !self.keys_are_queries() {
                join(&mut d_qkv, KEYS, index, &d_head.k, spec, pass);
            }
            join(&mut d_qkv, self.value_group(), index, &d_head.v, spec, pass);
        }
        self.qkv.backward(x, &d_qkv, pass.weights, gradients)
    }
}

impl SelfAttention {
    pub fn new(layout: &mut Layout, name: &str, spec: &LayerSpec) -> Self {
        let mut linear = |parts: &[&str]| {
            let names: Vec<String> = parts.iter().map(|part| format!("{name}.{part}")).collect();
            Linear::fused(layout, &names, spec.d_model, spec.d_model, spec.attention_bias)
        };
        let qkv = match spec.pattern {
            Attention::Lsh { .. } => linear(&["query", "value"]),
            _ => linear(&["query", "key", "value"]),
        };
        let output = linear(&["output"]);
        let linformer = match spec.pattern {
            Attention::Linformer { k, max_tokens } => Some(Linformer {
                keys: SequenceProjection::new(layout, format!("{name}.key_slots"), max_tokens, k),
                values: SequenceProjection::new(layout, format!("{name}.value_slots"), max_tokens, k),
            }),
            _ => None,
        };
        Self { spec: spec.clone(), qkv, output, linformer }
    }

    /// One head on one item, from the projections that the forward pass made.
    pub fn head(&self, qkv: &Matrix, item: usize, head: usize, pass: &Pass) -> Head<'_> {
        let wiring = pass.wiring_of(&self.spec);
        let index = HeadIndex { item, head };
        let [q, k, v] = self.queries_keys_values(qkv, index, pass);
        let pattern = self.pattern(&q, index, pass);
        let masks = self.masks(index, k.rows, pass);
        let scale = wiring.scale.unwrap_or(self.spec.scale);

        let mut result = Head::new(q, k, v, scale, masks, pattern);
        result.wrong_softmax = match wiring.softmax {
            Softmax::OverKeys => None,
            Softmax::Twice => Some(WrongSoftmax::Twice),
            Softmax::OverQueries => Some(WrongSoftmax::OverQueries(result.column_totals())),
            Softmax::OverHeads => Some(WrongSoftmax::OverHeads(self.queries_and_keys_of_all_heads(qkv, item, pass))),
        };
        if let Some(dropout) = wiring.weight_dropout {
            result.dropout = Some((dropout, format!("weights {} {item} {head}", self.spec.index)));
        }
        result
    }

    fn queries_keys_values(&self, qkv: &Matrix, index: HeadIndex, pass: &Pass) -> [Matrix; 3] {
        let spec = &self.spec;
        let q = split(qkv, QUERIES, index, spec, pass);
        let mut k = if self.keys_are_queries() { lsh::unit_rows(&q) } else { split(qkv, KEYS, index, spec, pass) };
        let mut v = split(qkv, self.value_group(), index, spec, pass);
        if let Some(linformer) = &self.linformer {
            let length = pass.sequences.lengths[index.item];
            k = linformer.keys.forward(&k, length, pass.weights);
            v = linformer.values.forward(&v, length, pass.weights);
        }

        let wiring = pass.wiring_of(spec);
        if wiring.keys_values_swapped {
            std::mem::swap(&mut k, &mut v);
        }
        if wiring.key_reshaped {
            k = View::new(&k.data, k.cols, k.rows).transpose().to_matrix();
        }
        [q, k, v]
    }

    fn queries_and_keys_of_all_heads(&self, qkv: &Matrix, item: usize, pass: &Pass) -> Vec<(Matrix, Matrix)> {
        let mut heads = Vec::new();
        for head in 0..self.spec.heads {
            let [q, k, _] = self.queries_keys_values(qkv, HeadIndex { item, head }, pass);
            heads.push((q, k));
        }
        heads
    }

    fn pattern(&self, q: &Matrix, index: HeadIndex, pass: &Pass) -> Option<Pattern<'_>> {
        let Attention::Lsh { chunk, .. } = self.spec.pattern else {
            return Pattern::fixed(&self.spec.pattern, pass.sequences.grid);
        };
        let real_queries = q.cut(0..pass.sequences.lengths[index.item], 0..q.cols);
        Some(Pattern::Hashed(Hashing::new(&real_queries, &self.rotations(index.head), chunk)))
    }

    fn masks(&self, index: HeadIndex, keys: usize, pass: &Pass) -> Masks {
        let wiring = pass.wiring_of(&self.spec);
        let lengths = &pass.sequences.lengths;
        let real_queries = lengths[index.item];
        if self.linformer.is_some() {
            // Slots hold no padding, and have no order for a triangle to follow.
            return Masks { triangle: Triangle::Neither, padding: wiring.padding, real_queries, real_keys: keys };
        }
        let real_keys = match wiring.padding {
            PaddingMask::Tiled => lengths[(index.item * self.spec.heads + index.head) % lengths.len()],
            _ => real_queries,
        };
        let triangle = if wiring.causal_flipped {
            Triangle::Earlier
        } else if self.spec.causal {
            Triangle::Later
        } else {
            Triangle::Neither
        };
        Masks { triangle, padding: wiring.padding, real_queries, real_keys }
    }

    /// From the gradients of Linformer's slots to those of the tokens' keys and values.
    fn linformer_backward(
        &self,
        qkv: &Matrix,
        index: HeadIndex,
        d_head: HeadGradients,
        pass: &Pass,
        gradients: &mut Gradients,
    ) -> HeadGradients {
        let Some(linformer) = &self.linformer else { return d_head };
        let length = pass.sequences.lengths[index.item];
        let k = split(qkv, KEYS, index, &self.spec, pass);
        let v = split(qkv, self.value_group(), index, &self.spec, pass);
        HeadGradients {
            k: linformer.keys.backward(&k, length, &d_head.k, pass.weights, gradients),
            v: linformer.values.backward(&v, length, &d_head.v, pass.weights, gradients),
            q: d_head.q,
        }
    }

    /// Every head of every item, but the silenced ones.
    fn active_heads(&self, pass: &Pass) -> Vec<HeadIndex> {
        let mut active = Vec::new();
        for item in 0..pass.sequences.items() {
            for head in 0..self.spec.heads {
                if !pass.wiring.silenced.contains(&(self.spec.index, head)) {
                    active.push(HeadIndex { item, head });
                }
            }
        }
        active
    }

    /// LSH's random directions for one head.
    pub fn rotations(&self, head: usize) -> Vec<Matrix> {
        lsh::rotations(&self.spec, head)
    }

    /// Under LSH, each key is its token's query at length 1.
    fn keys_are_queries(&self) -> bool {
        matches!(self.spec.pattern, Attention::Lsh { .. })
    }

    fn value_group(&self) -> usize {
        if self.keys_are_queries() { 1 } else { 2 }
    }
}
