//! One head's Q, K and V: where they lie in the joint projection, and what is done to them on the way to the scores.

use super::head_backward::HeadGradients;
use super::linformer::SequenceProjection;
use super::rotary::Rotary;
use super::split::{Columns, HeadIndex, join, split};
use super::{Gradients, LayerNorm, Layout, Pass, lsh};
use crate::config::{Attention, LayerSpec};
use crate::kernel::{Matrix, View};

#[derive(Debug)]
pub struct Projections {
    spec: LayerSpec,
    queries: Compared,
    /// Under LSH there are none: each key is its token's query at length 1.
    keys: Option<Compared>,
    values: Columns,
    rotary: Option<Rotary>,
    linformer: Option<Linformer>,
}

/// The queries or the keys.
#[derive(Debug)]
struct Compared {
    columns: Columns,
    norm: Option<LayerNorm>,
}

#[derive(Debug)]
struct Linformer {
    keys: SequenceProjection,
    values: SequenceProjection,
}

/// The name and the width of each part of the joint projection.
pub fn parts(name: &str, spec: &LayerSpec) -> Vec<(String, usize)> {
    let key_width = spec.key_heads * spec.head_width;
    let mut parts = vec![(format!("{name}.query"), spec.heads * spec.head_width)];
    if has_own_keys(spec) {
        parts.push((format!("{name}.key"), key_width));
    }
    parts.push((format!("{name}.value"), key_width));
    parts
}

fn has_own_keys(spec: &LayerSpec) -> bool {
    !matches!(spec.pattern, Attention::Lsh { .. })
}

impl Projections {
    pub fn new(layout: &mut Layout, name: &str, spec: &LayerSpec) -> Self {
        let mut compared = |part: &str, columns: Columns| {
            let norm = spec.head_norm.map(|norm| LayerNorm::new(layout, &format!("{name}.{part}_norm"), norm));
            Compared { columns, norm }
        };
        let queries = compared("query", Columns::of_queries(spec));
        let keys = has_own_keys(spec).then(|| compared("key", queries.columns.followed_by(spec.key_heads)));
        let values = keys.as_ref().unwrap_or(&queries).columns.followed_by(spec.key_heads);
        let linformer = match spec.pattern {
            Attention::Linformer { k, max_tokens } => Some(Linformer {
                keys: SequenceProjection::new(layout, format!("{name}.key_slots"), max_tokens, k),
                values: SequenceProjection::new(layout, format!("{name}.value_slots"), max_tokens, k),
            }),
            _ => None,
        };
        let rotary = spec.rotary.map(|rotary| Rotary::new(rotary, spec.head_width));
        Self { spec: spec.clone(), queries, keys, values, rotary, linformer }
    }

    /// Q, K and V of one head on one item.
    pub fn forward(&self, qkv: &Matrix, index: HeadIndex, pass: &Pass) -> [Matrix; 3] {
        let key_index = self.key_index(index, pass);
        let q = self.compared(&self.queries, qkv, index, pass);
        let wiring = pass.wiring_of(&self.spec);
        let mut k = match &self.keys {
            Some(keys) => split(qkv, keys.columns, key_index, &self.spec, pass),
            None => lsh::unit_rows(&q),
        };
        let mut v = split(qkv, self.values, key_index, &self.spec, pass);
        if wiring.keys_values_swapped {
            std::mem::swap(&mut k, &mut v);
        }
        if let Some(keys) = &self.keys {
            k = self.prepared(keys, k, pass);
        }
        if let (Some(past), Some(keys)) = (pass.past, &self.keys) {
            let earlier = &past[index.item].qkv[self.spec.index];
            k = keys.columns.cut(earlier, 0..earlier.rows, key_index.head).followed_by(&k);
            v = self.values.cut(earlier, 0..earlier.rows, key_index.head).followed_by(&v);
        }
        if let Some(linformer) = &self.linformer {
            let length = pass.sequences.lengths[index.item];
            k = linformer.keys.forward(&k, length, pass.weights);
            v = linformer.values.forward(&v, length, pass.weights);
        }
        if wiring.key_reshaped {
            k = View::new(&k.data, k.cols, k.rows).transpose().to_matrix();
        }
        [q, k, v]
    }

    /// Adds one head's share to `d_qkv`.
    pub fn backward(
        &self,
        qkv: &Matrix,
        index: HeadIndex,
        mut d_head: HeadGradients,
        d_qkv: &mut Matrix,
        pass: &Pass,
        gradients: &mut Gradients,
    ) {
        let spec = &self.spec;
        let key_index = self.key_index(index, pass);
        if let (Some(linformer), Some(keys)) = (&self.linformer, &self.keys) {
            let length = pass.sequences.lengths[index.item];
            let k = self.compared(keys, qkv, key_index, pass);
            let v = split(qkv, self.values, key_index, spec, pass);
            d_head.k = linformer.keys.backward(&k, length, &d_head.k, pass.weights, gradients);
            d_head.v = linformer.values.backward(&v, length, &d_head.v, pass.weights, gradients);
        }
        join(d_qkv, self.values, key_index, &d_head.v, spec, pass);
        if let Some(keys) = &self.keys {
            let dk = self.compared_backward(keys, qkv, key_index, d_head.k, pass, gradients);
            join(d_qkv, keys.columns, key_index, &dk, spec, pass);
        } else {
            let q = self.compared(&self.queries, qkv, index, pass);
            lsh::unit_rows_backward(&q, &lsh::unit_rows(&q), &d_head.k, &mut d_head.q);
        }
        let dq = self.compared_backward(&self.queries, qkv, index, d_head.q, pass, gradients);
        join(d_qkv, self.queries.columns, index, &dq, spec, pass);
    }

    /// The rotation that this pass applies, if any.
    fn rotary(&self, pass: &Pass) -> Option<&Rotary> {
        self.rotary.as_ref().filter(|_| pass.wiring.has_positions())
    }

    /// The head of K and V that a query head reads.
    fn key_index(&self, index: HeadIndex, pass: &Pass) -> HeadIndex {
        let sharing = self.spec.heads / self.spec.key_heads;
        let is_tiled = pass.wiring_of(&self.spec).key_heads_tiled;
        let head = if is_tiled { index.head % self.spec.key_heads } else { index.head / sharing };
        HeadIndex { head, ..index }
    }

    /// rotate(norm(split(qkv)))
    fn compared(&self, part: &Compared, qkv: &Matrix, index: HeadIndex, pass: &Pass) -> Matrix {
        self.prepared(part, split(qkv, part.columns, index, &self.spec, pass), pass)
    }

    /// One head's queries or keys after their norm and their rotation.
    fn prepared(&self, part: &Compared, mut x: Matrix, pass: &Pass) -> Matrix {
        if let Some(norm) = &part.norm {
            x = norm.forward(&x, pass.weights);
        }
        if let Some(rotary) = self.rotary(pass) {
            rotary.forward(&mut x);
        }
        x
    }

    fn compared_backward(
        &self,
        part: &Compared,
        qkv: &Matrix,
        index: HeadIndex,
        mut dy: Matrix,
        pass: &Pass,
        gradients: &mut Gradients,
    ) -> Matrix {
        if let Some(rotary) = self.rotary(pass) {
            rotary.backward(&mut dy);
        }
        let Some(norm) = &part.norm else { return dy };
        norm.backward(&split(qkv, part.columns, index, &self.spec, pass), dy, pass.weights, gradients)
    }
}
