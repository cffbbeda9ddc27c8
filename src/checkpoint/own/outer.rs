//! Finds what lies around a user's layers: the embedding, the positions and the norms. The rest is a task head.

use std::collections::HashSet;

use super::roles::split;
use super::stack::{Stack, is_aside};
use crate::checkpoint::plan::squeezed;
use crate::formats::{Tensor, last_key};

/// A norm's gain, and its shift if it has one.
pub type NormTensors<'t> = (&'t Tensor<'t>, Option<&'t Tensor<'t>>);

#[derive(Debug, Default)]
pub struct Outer<'t> {
    pub embedding: Option<&'t Tensor<'t>>,
    pub positions: Option<&'t Tensor<'t>>,
    pub types: Option<&'t Tensor<'t>>,
    pub embedding_norm: Option<NormTensors<'t>>,
    pub final_norm: Option<NormTensors<'t>>,
}

/// The rows of a table, which may have axes of size 1 for broadcasting.
pub fn rows(table: &Tensor, width: usize) -> usize {
    table.len() / width
}

fn has_any(name: &str, parts: &[&str]) -> bool {
    parts.iter().any(|part| name.contains(part))
}

impl<'t> Outer<'t> {
    /// Each by the name of the parameter that it fills.
    pub fn parts(&self) -> [(&'static str, Option<&'t Tensor<'t>>); 7] {
        [
            ("tokens.embedding", self.embedding),
            ("tokens.positions", self.positions),
            ("tokens.types", self.types),
            ("tokens.norm.weight", self.embedding_norm.map(|norm| norm.0)),
            ("tokens.norm.bias", self.embedding_norm.and_then(|norm| norm.1)),
            ("final_norm.weight", self.final_norm.map(|norm| norm.0)),
            ("final_norm.bias", self.final_norm.and_then(|norm| norm.1)),
        ]
    }

    pub fn find(tensors: &'t [Tensor<'t>], stack: &Stack, width: usize) -> Self {
        let inside: HashSet<&str> = stack.names().collect();
        let shared = |name: &str| name.bytes().zip(stack.prefix.bytes()).take_while(|(a, b)| a == b).count();
        // Names are judged by where they leave the stack's own path, the nearest first.
        let own_part = |name: &'t str| {
            &name[name.as_bytes()[..shared(name)].iter().rposition(|&b| b == b'.').map_or(0, |at| at + 1)..]
        };
        let mut around: Vec<(String, &Tensor)> = (tensors.iter())
            .filter(|tensor| tensor.element.is_float() && !inside.contains(&*tensor.name))
            .filter(|tensor| {
                !is_aside(own_part(&tensor.name)) && tensor.shape.last() == Some(&width) && tensor.len() > 0
            })
            .map(|tensor| (own_part(&tensor.name).to_lowercase(), tensor))
            .collect();
        around.sort_by_key(|(name, tensor)| std::cmp::Reverse(tensor.name.len().saturating_sub(name.len())));

        let bias_of = |weight: &Tensor| {
            let module = split(&weight.name).0;
            tensors.iter().find(|tensor| split(&tensor.name) == (module, "bias"))
        };
        let table = |test: &dyn Fn(&str) -> bool| {
            let tables =
                around.iter().filter(|(_, tensor)| tensor.shape.len() > 1 && squeezed(&tensor.shape).len() <= 2);
            // With a bias it is a linear layer.
            let named = tables.map(|(name, tensor)| (split(name).0, *tensor)).find(|(module, _)| test(module));
            named.map(|(_, tensor)| tensor).filter(|tensor| bias_of(tensor).is_none())
        };
        let norm = |test: &dyn Fn(&str) -> bool| {
            let is_norm = |module: &str| last_key(module).contains("norm") || last_key(module).starts_with("ln");
            let vectors = around.iter().filter(|(name, tensor)| tensor.len() == width && split(name).1 == "weight");
            let mut gains = vectors.filter(|(name, _)| is_norm(split(name).0) && test(split(name).0));
            gains.next().map(|&(_, gain)| (gain, bias_of(gain)))
        };

        let is_positions = |module: &str| module.contains("pos") || ["pe", "wpe"].contains(&last_key(module));
        let is_types = |module: &str| has_any(module, &["type", "seg"]);
        let at_input = |module: &str| has_any(module, &["emb", "input", "pre"]);
        let final_norm = norm(&|module| !at_input(module) && !module.contains('.'));
        // PyTorch's language-model tutorial calls its table "encoder".
        let is_words = |module: &str| has_any(module, &["emb", "lut", "wte", "tok"]) || module == "encoder";
        let other =
            |module: &str| is_positions(module) || is_types(module) || has_any(module, &["cls", "class", "head"]);
        let Some(embedding) = table(&|module| is_words(module) && !other(module)) else {
            return Self { final_norm, ..Self::default() };
        };
        Self {
            embedding: Some(embedding),
            positions: table(&is_positions),
            types: table(&is_types),
            embedding_norm: norm(&at_input),
            final_norm,
        }
    }
}
