//! MultiHead(x) = Concat(head₁, …, headₕ)·Wᴼ, where headᵢ = Attention(xWᵢᵠ, xWᵢᴷ, xWᵢⱽ)

use super::lsh::{self, Hashing};
use super::pattern::Pattern;
use super::{Gradients, Head, Id, Layout, Linear, Pass, Role, Sublayer, random};
use crate::config::{Attention, Config};
use crate::kernel::{Matrix, Packed, Start, View, add_scaled, parallel, product};

#[derive(Debug)]
pub struct SelfAttention {
    /// Query, key and value side by side. LSH has no key of its own.
    qkv: Linear,
    pub output: Linear,
    /// Linformer's projections of the keys and of the values, each [maxTokens, k] and shared by the heads.
    projections: Option<[Id; 2]>,
    layer: usize,
}

impl SelfAttention {
    pub fn new(layout: &mut Layout, name: &str, config: &Config, layer: usize) -> Self {
        let mut linear = |parts: &[&str]| {
            let names: Vec<String> = parts.iter().map(|part| format!("{name}.{part}")).collect();
            Linear::fused(layout, &names, config.d_model, config.d_model, config.attention_bias)
        };
        let shared_key = matches!(config.attention, Attention::Lsh { .. });
        let qkv = linear(if shared_key { &["query", "value"] } else { &["query", "key", "value"] });
        let output = linear(&["output"]);
        let projections = match config.attention {
            Attention::Linformer { k, max_tokens } => Some(
                ["key", "value"]
                    .map(|part| layout.add(format!("{name}.{part}_slots"), Role::Projection, max_tokens, k)),
            ),
            _ => None,
        };
        Self { qkv, output, projections, layer }
    }

    /// LSH's random directions for one head, one matrix of d_k × buckets/2 for each round.
    pub fn rotations(&self, config: &Config, head: usize) -> Vec<Matrix> {
        let Attention::Lsh { buckets, rounds, .. } = config.attention else { return Vec::new() };
        let (rows, cols) = (config.head_width(), buckets / 2);
        let mut generator = random::keyed(config.seed, &format!("rotations {} {head}", self.layer));
        (0..rounds).map(|_| Matrix::new(rows, cols, random::normal(&mut generator, rows * cols, 1.0))).collect()
    }

    /// One head on one item, from the projections that the forward pass made.
    pub fn head<'a>(&self, qkv: &Matrix, item: usize, head: usize, pass: &Pass<'a>) -> Head<'a> {
        let (attention, length) = (&pass.config.attention, pass.sequences.lengths[item]);
        let part = |part| split(qkv, part, item, head, pass);
        let q = part(0);
        let (k, v, pattern) = match (attention, self.projections) {
            (&Attention::Lsh { chunk, .. }, _) => {
                let hashing = Hashing::new(&q.cut(0..length, 0..q.cols), &self.rotations(pass.config, head), chunk);
                (lsh::unit_rows(&q), part(1), Some(Pattern::Hashed(hashing)))
            }
            (_, Some([of_keys, of_values])) => {
                let project = |id, x| transposed_product(projection(id, length, pass), &x);
                (project(of_keys, part(1)), project(of_values, part(2)), None)
            }
            _ => (part(1), part(2), Pattern::fixed(attention, pass.sequences.grid)),
        };
        // Padding is left out of Linformer's slots, so none of them is masked.
        let real_keys = if self.projections.is_some() { k.rows } else { length };
        let (wiring, place) = (pass.wiring, (self.layer, item, head));
        Head { q, k, v, pattern, wiring, real_queries: length, real_keys, place, k_transposed: Default::default() }
    }

    /// Runs `task` on every head of every item but the silenced ones, and hands each result to `collect` in order.
    fn each_head<T: Send>(
        &self,
        qkv: &Matrix,
        pass: &Pass,
        task: impl Fn(&Head) -> T + Sync,
        mut collect: impl FnMut(usize, usize, T),
    ) {
        let heard = |head: &usize| !pass.wiring.silenced.contains(&(self.layer, *head));
        let heads: Vec<usize> = (0..pass.config.heads).filter(heard).collect();
        let place = |index: usize| (index / heads.len(), heads[index % heads.len()]);
        let run = |index| task(&self.head(qkv, place(index).0, place(index).1, pass));
        for (index, result) in parallel::map(pass.sequences.items() * heads.len(), run).into_iter().enumerate() {
            collect(place(index).0, place(index).1, result);
        }
    }
}

impl Sublayer for SelfAttention {
    /// Keeps [the projections, the concatenated heads], and if the pass asks, each item's heads' maps after them.
    /// A silenced head's is empty.
    fn forward(&self, x: &Matrix, pass: &Pass) -> (Matrix, Vec<Matrix>) {
        let qkv = self.qkv.forward(x, pass.weights);
        let mut heads = Matrix::zeros(x.rows, x.cols);
        let mut maps =
            vec![Matrix::default(); if pass.keep_maps { pass.sequences.items() * pass.config.heads } else { 0 }];
        let attend = |head: &Head| {
            let (queries, keys) = (head.q.rows, head.k.rows);
            let mut map = pass.keep_maps.then(|| Vec::with_capacity(queries * keys));
            (head.forward(map.as_mut()), map.map(|map| Matrix::new(queries, keys, map)))
        };
        self.each_head(&qkv, pass, attend, |item, head, (out, map)| {
            heads.add_at(item * pass.sequences.tokens, head * out.cols, &out);
            if let Some(map) = map {
                maps[item * pass.config.heads + head] = map;
            }
        });
        (self.output.forward(&heads, pass.weights), [qkv, heads].into_iter().chain(maps).collect())
    }

    fn backward(&self, x: &Matrix, inner: &[Matrix], dy: &Matrix, pass: &Pass, gradients: &mut Gradients) -> Matrix {
        let (qkv, heads) = (&inner[0], &inner[1]);
        let d_heads = self.output.backward(heads, dy, pass.weights, gradients);
        let mut d_qkv = Matrix::zeros(qkv.rows, qkv.cols);
        let through_head = |head: &Head| {
            let [mut dq, dk, dv] = head.backward(&split(&d_heads, 0, head.place.1, head.place.2, pass));
            if let Some(Pattern::Hashed(_)) = head.pattern {
                lsh::unit_rows_backward(&head.q, &head.k, &dk, &mut dq);
                return vec![dq, dv];
            }
            vec![dq, dk, dv]
        };
        self.each_head(qkv, pass, through_head, |item, head, parts| {
            for (part, mut d) in parts.into_iter().enumerate() {
                if let (Some(projections), 1..) = (self.projections, part) {
                    // Slots = Eᵀ·x, so dE = x·dSlotsᵀ and dx = E·dSlots.
                    let (id, length) = (projections[part - 1], pass.sequences.lengths[item]);
                    let x = split(qkv, part, item, head, pass);
                    let d_e =
                        product(View::new(&x.data, length, x.cols), &Packed::new(d.view().transpose()), Start::Zero);
                    add_scaled(&mut gradients.of(id, pass.weights)[..d_e.data.len()], 1.0, &d_e.data);
                    d = product(projection(id, length, pass), &Packed::new(d.view()), Start::Zero);
                }
                d_qkv.add_at(item * pass.sequences.tokens, part * x.cols + head * d.cols, &d);
            }
        });
        self.qkv.backward(x, &d_qkv, pass.weights, gradients)
    }
}

/// One head's [tokens, d_k] from the `part`-th group of d_model columns.
fn split(matrix: &Matrix, part: usize, item: usize, head: usize, pass: &Pass) -> Matrix {
    let (d_model, width, rows) = (pass.config.d_model, pass.config.head_width(), pass.sequences.rows(item));
    if pass.wiring.reshaped_heads {
        let (size, whole) = (rows.len() * width, matrix.cut(rows.clone(), part * d_model..(part + 1) * d_model));
        return Matrix::new(rows.len(), width, whole.data[head * size..][..size].to_vec());
    }
    let first = part * d_model + head * width;
    matrix.cut(rows, first..first + width)
}

/// The rows of a Linformer projection that `length` tokens use.
fn projection<'a>(id: Id, length: usize, pass: &Pass<'a>) -> View<'a> {
    let Attention::Linformer { k, .. } = pass.config.attention else { unreachable!("only Linformer has projections") };
    View::new(&pass.weights[id], length, k)
}

/// Eᵀ·x over the rows that E has.
fn transposed_product(e: View, x: &Matrix) -> Matrix {
    product(e.transpose(), &Packed::new(View::new(&x.data, e.rows, x.cols)), Start::Zero)
}
