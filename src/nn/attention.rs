//! MultiHead(x) = Concat(head₁, …, headₕ)·Wᴼ, where headᵢ = Attention(xWᵢᵠ, xWᵢᴷ, xWᵢⱽ)

use super::lsh::{self, Hashing};
use super::masks::{Masks, Triangle};
use super::pattern::Pattern;
use super::projections::{self, Projections};
use super::relative_bias::{Bias, BiasTable};
use super::split::{Columns, HeadIndex, split};
use super::wiring::{LayerWiring, PaddingMask, Softmax};
use super::wrong_softmax::{OtherHead, WrongSoftmax};
use super::{Backward, Gradients, Head, Layout, Linear, Pass, Sublayer, multi_head};
use crate::config::{Attention, LayerSpec};
use crate::kernel::{Matrix, parallel};

#[derive(Debug)]
pub struct SelfAttention {
    spec: LayerSpec,
    /// Query, key and value side by side.
    pub qkv: Linear,
    projections: Projections,
    bias: Option<BiasTable>,
    pub output: Linear,
}

#[derive(Debug, Default)]
pub struct AttentionActivations {
    /// [batch · tokens, (heads + 2 · key heads) · d_k]: Q, K and V side by side. Any head's scores and map follow from it.
    pub qkv: Matrix,
    /// [batch · tokens, heads · d_k]: the heads' outputs, concatenated.
    pub joined_heads: Matrix,
    /// [item][head], each [queries, keys], if the pass asks for them and they are dense. A silenced head's is empty.
    pub maps: Vec<Matrix>,
}

impl Sublayer for SelfAttention {
    type Activations = AttentionActivations;

    fn forward(&self, x: &Matrix, pass: &Pass) -> (Matrix, AttentionActivations) {
        let qkv = self.qkv.forward(x, pass.weights);
        let keep_maps = pass.keep_maps && !self.is_sparse(pass.sequences.tokens);
        let active = multi_head::active(&self.spec, |wiring| &wiring.silenced, pass);
        let head = |index: HeadIndex| self.head(&qkv, index.item, index.head, pass);
        let (joined_heads, maps) = multi_head::forward(&active, &head, keep_maps, &self.spec, pass);
        let y = self.output.forward(&joined_heads, pass.weights);
        (y, AttentionActivations { qkv, joined_heads, maps })
    }
}

impl Backward for SelfAttention {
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

        let active = multi_head::active(spec, |wiring| &wiring.silenced, pass);
        let results = parallel::map(active.len(), |task| {
            let head = self.head(&kept.qkv, active[task].item, active[task].head, pass);
            head.backward(&split(&d_joined, Columns::of_queries(spec), active[task], spec, pass))
        });

        let mut d_qkv = Matrix::zeros(kept.qkv.rows, kept.qkv.cols);
        for (index, d_head) in active.into_iter().zip(results) {
            self.projections.backward(&kept.qkv, index, d_head, &mut d_qkv, pass, gradients);
        }
        self.qkv.backward(x, &d_qkv, pass.weights, gradients)
    }
}

impl SelfAttention {
    pub fn new(layout: &mut Layout, name: &str, spec: &LayerSpec) -> Self {
        let qkv = Linear::fused(layout, &projections::parts(name, spec), spec.d_model, spec.attention_bias);
        let inner_width = spec.heads * spec.head_width;
        let output = Linear::fused(layout, &[(format!("{name}.output"), spec.d_model)], inner_width, spec.output_bias);
        let projections = Projections::new(layout, name, spec);
        let bias = spec.relative_bias.map(|bias| BiasTable::new(layout, bias, spec.heads));
        Self { spec: spec.clone(), qkv, projections, bias, output }
    }

    /// One head on one item, from the projections that the forward pass made.
    pub fn head(&self, qkv: &Matrix, item: usize, head: usize, pass: &Pass) -> Head<'_> {
        let wiring = pass.wiring_of(&self.spec);
        let index = HeadIndex { item, head };
        let [q, k, v] = self.projections.forward(qkv, index, pass);
        let pattern = self.pattern(&q, index, pass);
        let masks = self.masks(index, k.rows, pass);
        let scale = wiring.scale.unwrap_or(self.spec.scale);

        let mut result = Head::new(q, k, v, scale, masks, pattern);
        result.bias = self.bias(head, pass);
        result.wrong_softmax = match wiring.softmax {
            Softmax::OverKeys => None,
            Softmax::Twice => Some(WrongSoftmax::Twice),
            Softmax::OverQueries => Some(WrongSoftmax::OverQueries(result.column_totals())),
            Softmax::OverHeads => Some(WrongSoftmax::OverHeads(self.all_heads(qkv, item, pass))),
        };
        if let Some(dropout) = wiring.weight_dropout {
            result.dropout = Some((dropout, format!("weights {} {} {head}", self.spec.index, pass.given_item(item))));
        }
        result
    }

    fn bias(&self, head: usize, pass: &Pass) -> Option<Bias> {
        let table = self.bias.as_ref().filter(|_| pass.wiring.has_positions())?;
        let first = pass.first_position();
        let end = first + pass.sequences.tokens;
        Some(table.of_head(head, first..end, end, pass.weights))
    }

    fn all_heads(&self, qkv: &Matrix, item: usize, pass: &Pass) -> Vec<OtherHead> {
        let mut heads = Vec::new();
        for head in 0..self.spec.heads {
            let [q, k, _] = self.projections.forward(qkv, HeadIndex { item, head }, pass);
            heads.push(OtherHead { q, k, bias: self.bias(head, pass) });
        }
        heads
    }

    /// The layer's own window, if sequences of this length reach past it.
    fn window(&self, tokens: usize) -> Option<usize> {
        self.spec.window.filter(|&radius| radius < tokens - 1)
    }

    /// Whether only some pairs are computed.
    pub fn is_sparse(&self, tokens: usize) -> bool {
        let is_dense = matches!(self.spec.pattern, Attention::Full {} | Attention::Linformer { .. });
        !is_dense || self.window(tokens).is_some()
    }

    fn pattern(&self, q: &Matrix, index: HeadIndex, pass: &Pass) -> Option<Pattern<'_>> {
        if let Attention::Lsh { chunk, .. } = self.spec.pattern {
            let real_queries = q.cut(0..pass.sequences.lengths[index.item], 0..q.cols);
            return Some(Pattern::Hashed(Hashing::new(&real_queries, &self.rotations(index.head), chunk)));
        }
        let pattern = Pattern::fixed(&self.spec.pattern, pass.sequences.grid);
        match self.window(pass.sequences.tokens) {
            Some(radius) => Some(Pattern::within(radius, pattern)),
            None => pattern,
        }
    }

    fn masks(&self, index: HeadIndex, keys: usize, pass: &Pass) -> Masks {
        let wiring = pass.wiring_of(&self.spec);
        let lengths = &pass.sequences.lengths;
        let real_queries = lengths[index.item];
        let LayerWiring { padding, padding_fill, triangle_fill, .. } = *wiring;
        let masks = Masks { padding, padding_fill, triangle_fill, real_queries, ..Masks::default() };
        if matches!(self.spec.pattern, Attention::Linformer { .. }) || pass.past.is_some() {
            // Slots hold no padding, and have no order for a triangle to follow. Nor is a cached key ever hidden.
            return Masks { real_keys: keys, ..masks };
        }
        let real_keys = match padding {
            PaddingMask::Tiled => lengths[(index.item * self.spec.heads + index.head) % lengths.len()],
            _ => real_queries,
        };
        let meant = if self.spec.causal { Triangle::Later } else { Triangle::Neither };
        Masks { triangle: wiring.triangle.unwrap_or(meant), real_keys, ..masks }
    }

    /// LSH's random directions for one head.
    pub fn rotations(&self, head: usize) -> Vec<Matrix> {
        lsh::rotations(&self.spec, head)
    }
}
