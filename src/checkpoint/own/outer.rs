//! Finds what lies around a user's layers: the embedding, the positions and the norms. The rest is a task head.

use std::cmp::Reverse;
use std::collections::HashSet;

use super::roles::{module_of, split};
use super::stack::Stack;
use crate::checkpoint::copies::is_aside;
use crate::checkpoint::plan::squeezed;
use crate::formats::{Tensor, last_key};

#[derive(Debug, Clone, Copy)]
pub struct NormTensors<'t> {
    pub gain: &'t Tensor<'t>,
    pub shift: Option<&'t Tensor<'t>>,
}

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

impl<'t> Outer<'t> {
    pub fn find(tensors: &'t [Tensor<'t>], stack: &Stack, width: usize) -> Self {
        let candidates = Candidates::new(tensors, stack, width);
        let final_norm = candidates.norm(is_final_norm);
        let Some(embedding) = candidates.table(is_words) else { return Self { final_norm, ..Self::default() } };
        Self {
            embedding: Some(embedding),
            positions: candidates.table(is_positions),
            types: candidates.table(is_types),
            embedding_norm: candidates.norm(is_at_input),
            final_norm,
        }
    }

    /// Each tensor that was found, with the name of the parameter that it fills.
    pub fn parts(&self) -> Vec<(&'static str, &'t Tensor<'t>)> {
        let all = [
            ("tokens.embedding", self.embedding),
            ("tokens.positions", self.positions),
            ("tokens.types", self.types),
            ("tokens.norm.weight", self.embedding_norm.map(|norm| norm.gain)),
            ("tokens.norm.bias", self.embedding_norm.and_then(|norm| norm.shift)),
            ("final_norm.weight", self.final_norm.map(|norm| norm.gain)),
            ("final_norm.bias", self.final_norm.and_then(|norm| norm.shift)),
        ];
        all.into_iter().filter_map(|(name, tensor)| Some((name, tensor?))).collect()
    }
}

/// The tensors outside the layers that are as wide as the model.
struct Candidates<'t> {
    /// Each with its name in lower case, from where it leaves the stack's own path. The nearest are first.
    named: Vec<(String, &'t Tensor<'t>)>,
    all: &'t [Tensor<'t>],
    width: usize,
}

impl<'t> Candidates<'t> {
    fn new(all: &'t [Tensor<'t>], stack: &Stack, width: usize) -> Self {
        let in_layers: HashSet<&str> = stack.names().collect();
        let mut named = Vec::new();
        for tensor in all {
            let fits = tensor.element.is_float() && tensor.shape.last() == Some(&width) && tensor.len() > 0;
            let name = &tensor.name[shared_path(&tensor.name, stack.prefix)..];
            if fits && !in_layers.contains(tensor.name.as_str()) && !is_aside(name) {
                named.push((name.to_lowercase(), tensor));
            }
        }
        named.sort_by_key(|(_, tensor)| Reverse(shared_path(&tensor.name, stack.prefix)));
        Self { named, all, width }
    }

    fn bias_of(&self, weight: &Tensor) -> Option<&'t Tensor<'t>> {
        let module = module_of(&weight.name);
        self.all.iter().find(|tensor| split(&tensor.name) == (module, "bias"))
    }

    /// The nearest table whose module's name passes the test.
    fn table(&self, test: fn(&str) -> bool) -> Option<&'t Tensor<'t>> {
        let is_table = |tensor: &Tensor| tensor.shape.len() > 1 && squeezed(&tensor.shape).len() <= 2;
        let &(_, table) = self.named.iter().find(|(name, tensor)| is_table(tensor) && test(module_of(name)))?;
        // With a bias it is a linear layer.
        self.bias_of(table).is_none().then_some(table)
    }

    /// The nearest norm whose name passes the test.
    fn norm(&self, test: fn(&str) -> bool) -> Option<NormTensors<'t>> {
        for &(ref name, tensor) in &self.named {
            let (module, part) = split(name);
            if tensor.len() == self.width && part == "weight" && is_norm(module) && test(module) {
                return Some(NormTensors { gain: tensor, shift: self.bias_of(tensor) });
            }
        }
        None
    }
}

/// The length in bytes of the whole keys, each with its dot, that both names start with.
fn shared_path(name: &str, other: &str) -> usize {
    let pairs = name.split_inclusive('.').zip(other.split_inclusive('.'));
    pairs.take_while(|(ours, theirs)| ours == theirs && ours.ends_with('.')).map(|(key, _)| key.len()).sum()
}

fn has_any(module: &str, parts: &[&str]) -> bool {
    parts.iter().any(|part| module.contains(part))
}

fn is_norm(module: &str) -> bool {
    last_key(module).contains("norm") || last_key(module).starts_with("ln")
}

fn is_at_input(module: &str) -> bool {
    has_any(module, &["emb", "input", "pre"])
}

/// A norm that lies deeper belongs to a task head.
fn is_final_norm(module: &str) -> bool {
    !is_at_input(module) && !module.contains('.')
}

fn is_positions(module: &str) -> bool {
    module.contains("pos") || ["pe", "wpe"].contains(&last_key(module))
}

fn is_types(module: &str) -> bool {
    has_any(module, &["type", "seg"])
}

fn is_words(module: &str) -> bool {
    // PyTorch's language-model tutorial calls its table "encoder".
    let is_embedding = has_any(module, &["emb", "lut", "wte", "tok"]) || module == "encoder";
    let is_another = is_positions(module) || is_types(module) || has_any(module, &["cls", "class", "head"]);
    is_embedding && !is_another
}
