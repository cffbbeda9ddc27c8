//! The sizes that a layer's matrices show, once their roles are known.

use super::modules::is_bare;
use super::names::numbers;
use super::roles::{BY_HEAD, Roles};
use super::stack::Layer;
use crate::checkpoint::plan::squeezed;
use crate::error::{Result, ensure, fail};
use crate::formats::Tensor;
use crate::limits;

#[derive(Debug, Clone, Copy)]
pub struct Sizes {
    pub d_model: usize,
    /// The width of all heads together.
    pub inner: usize,
    /// The width of all key heads together.
    pub key_width: usize,
    pub d_ff: usize,
    /// The number of heads, if each has its own modules.
    pub head_modules: Option<usize>,
    /// The same, if all apply the same small matrices, each to its own slice of the state.
    pub heads_sharing: Option<usize>,
    /// Whether the feed-forward network's first matrix is bare, and whether it is stored inputs × outputs.
    example: Option<(bool, bool)>,
}

/// The tensors that have a role, in the order of their numbers. There are several if each head has its own.
pub fn with_role<'t>(layer: &Layer<'t>, roles: &Roles, role: &str) -> Vec<&'t Tensor<'t>> {
    let mut found: Vec<_> = layer.iter().filter(|(name, _)| roles.get(name).is_some_and(|its| its == role)).collect();
    found.sort_by_key(|(name, _)| numbers(name));
    found.into_iter().map(|(_, tensor)| *tensor).collect()
}

/// Whether a matrix could be one that each head applies to its own slice of a state.
pub fn is_shared_by_heads([rows, cols]: [usize; 2], d_model: usize) -> bool {
    rows == cols && rows < d_model && d_model.is_multiple_of(rows)
}

fn matrix_shape(tensor: &Tensor, role: &str) -> Result<[usize; 2]> {
    match tensor.shape[..] {
        [rows, cols] | [rows, cols, 1] if tensor.len() > 0 => Ok([rows, cols]),
        _ => fail!(
            BadFile,
            "{name} has shape {shape}, and {role} is a matrix.",
            name = tensor.name,
            shape = format!("{:?}", tensor.shape),
            role
        ),
    }
}

impl Sizes {
    /// The roles must make a whole layer.
    pub fn of(layer: &Layer, roles: &Roles) -> Result<Self> {
        let mut matrices = Vec::new();
        for (name, tensor) in layer {
            let Some(role) = roles.get(name).filter(|role| role.ends_with(".weight")) else { continue };
            if !role.contains("norm") {
                matrices.push(matrix_shape(tensor, role)?);
            }
        }
        let up = with_role(layer, roles, "up.weight")[0];
        let [up_rows, up_cols] = matrix_shape(up, "up.weight")?;
        let d_model = model_width(layer, roles, &matrices, up)?;

        let width_of = |module: &str| -> usize {
            let tensors = with_role(layer, roles, &format!("{module}.weight"));
            let width =
                |tensor: &&Tensor| if tensor.shape.contains(&d_model) { tensor.len() / d_model } else { d_model };
            tensors.iter().map(width).sum()
        };
        let inner = if width_of("output") > 0 { width_of("output") } else { d_model };
        let projections = ["query", "key", "value", "kv", "qkv", BY_HEAD].map(width_of);
        let key_width = projections.iter().sum::<usize>().saturating_sub(inner) / 2;
        ensure!(
            key_width > 0 && inner.is_multiple_of(key_width),
            BadFile,
            "its queries, keys and values do not fit its output projection, which takes {inner} values.",
            inner
        );

        let modules_of = |module: &str| with_role(layer, roles, &format!("{module}.weight")).len();
        let queries = with_role(layer, roles, "query.weight");
        let shared = queries.first().filter(|query| !query.shape.contains(&d_model));
        let heads_sharing = shared.map(|query| d_model / query.shape[0]);
        let head_modules = heads_sharing.unwrap_or(modules_of("query").max(modules_of(BY_HEAD)));
        Ok(Self {
            d_model,
            inner,
            key_width,
            d_ff: up.len() / d_model,
            head_modules: (head_modules > 1).then_some(head_modules),
            heads_sharing,
            example: (up_rows != up_cols).then_some((is_bare(up), up_rows == d_model)),
        })
    }

    /// The numbers of heads that these sizes allow.
    pub fn head_counts(&self) -> Vec<usize> {
        let queries_for_each_key = self.inner / self.key_width;
        let fits = |heads: &usize| self.inner.is_multiple_of(*heads) && heads.is_multiple_of(queries_for_each_key);
        (1..=limits::HEADS).filter(fits).collect()
    }

    /// `None` if the feed-forward network's first matrix is square, and does not show it.
    pub fn up_is_transposed(&self) -> Option<bool> {
        self.example.map(|(_, transposed)| transposed)
    }

    /// Whether a matrix with this many inputs is stored inputs × outputs.
    pub fn is_transposed(&self, tensor: &Tensor, inputs: usize) -> bool {
        match (&squeezed(&tensor.shape)[..], self.example) {
            (&[rows, cols], _) if rows != cols => rows == inputs,
            // A square matrix does not show it. The feed-forward's usually does, for all that are named like it.
            ([_, _], Some((bare, transposed))) if bare == is_bare(tensor) => transposed,
            ([_, _], _) => is_bare(tensor),
            _ => false,
        }
    }
}

/// The size that every matrix has on some axis. Where two sizes do, a norm tells, or else the way `up` is named.
fn model_width(layer: &Layer, roles: &Roles, matrices: &[[usize; 2]], up: &Tensor) -> Result<usize> {
    let mut sizes = matrix_shape(up, "up.weight")?;
    if !is_bare(up) {
        sizes.reverse();
    }
    let gain = with_role(layer, roles, "attention_norm.weight").first().map(|gain| gain.len());
    sizes.sort_by_key(|&size| Some(size) != gain);
    let suits = |size: usize, shape: [usize; 2]| shape.contains(&size) || is_shared_by_heads(shape, size);
    match sizes.into_iter().find(|&size| matrices.iter().all(|&shape| suits(size, shape))) {
        Some(width) => Ok(width),
        None => fail!(
            BadFile,
            "the shapes of a layer's matrices do not agree on d_model: {matrices}.",
            matrices = format!("{matrices:?}")
        ),
    }
}
