//! Finds what lies around a user's layers: the embedding, the positions and the norms. The rest is a task head.

use std::cmp::Reverse;
use std::collections::HashSet;

use super::modules::is_buffer;
use super::names::{Part, mentions, module_of, parent, shared_path, split};
use super::roles::{Roles, has};
use super::stack::Stack;
use crate::checkpoint::copies::is_aside;
use crate::checkpoint::plan::squeezed;
use crate::formats::{Tensor, last_key};

/// Of the tables, and of the norms, whose names say nothing, only so many are tried in each place.
const MOST_UNNAMED: usize = 2;

/// The likeliest role of each tensor outside the layers that has one.
pub fn roles(tensors: &[Tensor], stack: &Stack, width: usize) -> Roles {
    let candidates = Candidates::new(tensors, stack, width);
    let embedding = candidates.table(is_words).or_else(|| candidates.table(could_be_words));
    let last_norm = candidates.norm(|module| is_final_norm(module) && is_called_final(module));
    // Beside a norm that says that it comes last, one that says nothing comes first.
    let other_norm = candidates.norm(|module| is_final_norm(module) && !is_called_final(module));
    let modules = [
        ("embedding", embedding),
        ("positions", candidates.table(is_positions)),
        ("segments", candidates.table(is_types)),
        ("input_norm", candidates.norm(is_at_input).or(last_norm.and(other_norm))),
        ("final_norm", last_norm.or(other_norm)),
    ];
    let mut roles = Roles::new();
    for (role, weight) in modules {
        let Some(weight) = weight.filter(|weight| !roles.contains_key(&weight.name)) else { continue };
        assign(&mut roles, role, weight, tensors);
    }
    roles
}

/// The ways to fill the roles that `named` leaves open with tensors whose shapes suit them. The fullest are first.
pub fn roles_by_shape(tensors: &[Tensor], stack: &Stack, width: usize, named: &Roles) -> Vec<Roles> {
    let candidates = Candidates::new(tensors, stack, width);
    let tables = candidates.unnamed(named, |name, tensor| candidates.could_be_table(name, tensor));
    let norms_unless = |is_elsewhere: fn(&str) -> bool| {
        candidates.unnamed(named, |name, tensor| could_be_gain(name, tensor, width) && !is_elsewhere(&module_of(name)))
    };
    let places = [
        ("embedding", tables.clone()),
        ("positions", tables),
        ("final_norm", norms_unless(is_at_input)),
        ("input_norm", norms_unless(is_called_final)),
    ];

    let mut ways = vec![named.clone()];
    for (role, weights) in places.into_iter().filter(|(role, _)| !has(named, role, "weight")) {
        for way in ways.clone() {
            for weight in weights.iter().filter(|weight| !way.contains_key(&weight.name)) {
                let mut fuller = way.clone();
                assign(&mut fuller, role, weight, tensors);
                ways.push(fuller);
            }
        }
    }
    ways.remove(0);
    ways.sort_by_key(|way| Reverse(way.len()));
    ways
}

/// Gives a module's role to its weight, and to its bias if it has one.
fn assign(roles: &mut Roles, role: &str, weight: &Tensor, tensors: &[Tensor]) {
    roles.insert(weight.name.clone(), format!("{role}.weight"));
    if let Some(bias) = bias_of(weight, tensors) {
        roles.insert(bias.name.clone(), format!("{role}.bias"));
    }
}

/// Whether the norm that is taken to follow the layers may be anywhere else. Few names leave no doubt.
pub fn final_norm_is_doubtful(roles: &Roles, stack: &Stack) -> bool {
    let Some((name, _)) = roles.iter().find(|(_, role)| *role == "final_norm.weight") else { return false };
    let module = module_of(name);
    let is_pytorchs = module == format!("{}norm", parent(&stack.prefix));
    !is_pytorchs && !is_called_final(&module)
}

/// The only linear layer outside the layers that turns vectors of one width into states of another, with its bias.
pub fn projection<'t>(
    tensors: &'t [Tensor<'t>],
    stack: &Stack,
    shape: [usize; 2],
) -> Option<(&'t Tensor<'t>, Option<&'t Tensor<'t>>)> {
    let in_layers = names_in(stack);
    let mut fitting = tensors
        .iter()
        .filter(|tensor| tensor.shape == shape && !in_layers.contains(tensor.name.as_str()) && !is_aside(&tensor.name));
    let weight = fitting.next()?;
    fitting.next().is_none().then(|| (weight, bias_of(weight, tensors)))
}

fn names_in<'t>(stack: &Stack<'t>) -> HashSet<&'t str> {
    stack.tensors().map(|(_, tensor)| tensor.name.as_str()).collect()
}

fn bias_of<'t>(weight: &Tensor, tensors: &'t [Tensor<'t>]) -> Option<&'t Tensor<'t>> {
    let wanted = (module_of(&weight.name), Part::Bias);
    let siblings = tensors.iter().filter(|tensor| parent(&tensor.name) == parent(&weight.name));
    siblings.into_iter().find(|tensor| tensor.name != weight.name && split(&tensor.name) == wanted)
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
        let in_layers = names_in(stack);
        let mut named = Vec::new();
        for tensor in all {
            // Some norms have one number as their gain.
            let is_wide_enough = tensor.shape.last() == Some(&width) || tensor.shape == [1];
            let fits = tensor.element.is_float() && is_wide_enough && tensor.len() > 0;
            let name = &tensor.name[shared_path(&tensor.name, &stack.prefix)..];
            if fits && !in_layers.contains(tensor.name.as_str()) && !is_aside(name) && !is_buffer(name, tensor) {
                named.push((name.to_lowercase(), tensor));
            }
        }
        named.sort_by_key(|(_, tensor)| Reverse(shared_path(&tensor.name, &stack.prefix)));
        Self { named, all, width }
    }

    /// The nearest table whose module's name passes the test.
    fn table(&self, test: fn(&str) -> bool) -> Option<&'t Tensor<'t>> {
        let is_table = |tensor: &Tensor| tensor.shape.len() > 1 && squeezed(&tensor.shape).len() <= 2;
        let &(_, table) = self.named.iter().find(|(name, tensor)| is_table(tensor) && test(&module_of(name)))?;
        // With a bias it is a linear layer.
        bias_of(table, self.all).is_none().then_some(table)
    }

    /// The gain of the nearest norm whose name passes the test.
    fn norm(&self, test: fn(&str) -> bool) -> Option<&'t Tensor<'t>> {
        for (name, tensor) in &self.named {
            let (module, part) = split(name);
            if [1, self.width].contains(&tensor.len()) && part == Part::Weight && is_norm(&module) && test(&module) {
                return Some(tensor);
            }
        }
        None
    }

    /// The nearest tensors that pass the test and have no role yet.
    fn unnamed(&self, roles: &Roles, test: impl Fn(&str, &Tensor) -> bool) -> Vec<&'t Tensor<'t>> {
        let free = self.named.iter().filter(|(name, tensor)| !roles.contains_key(&tensor.name) && test(name, tensor));
        free.map(|&(_, tensor)| tensor).take(MOST_UNNAMED).collect()
    }

    fn could_be_table(&self, name: &str, tensor: &Tensor) -> bool {
        let is_matrix = squeezed(&tensor.shape).len() == 2;
        is_matrix && bias_of(tensor, self.all).is_none() && is_nothing_else(&module_of(name))
    }
}

fn could_be_gain(name: &str, tensor: &Tensor, width: usize) -> bool {
    let (module, part) = split(name);
    let has_ending = module != name;
    tensor.shape == [width] && part == Part::Weight && has_ending
}

fn has_any(module: &str, parts: &[&str]) -> bool {
    parts.iter().any(|part| module.contains(part))
}

fn is_norm(module: &str) -> bool {
    super::names::is_norm(last_key(module))
}

fn is_at_input(module: &str) -> bool {
    has_any(module, &["emb", "input"]) || mentions(module, &["pre", "in"])
}

/// A norm that lies deeper belongs to a task head.
fn is_final_norm(module: &str) -> bool {
    !is_at_input(module) && !module.contains('.')
}

fn is_called_final(module: &str) -> bool {
    mentions(last_key(module), &["final", "f", "last", "out", "output", "post"])
}

fn is_positions(module: &str) -> bool {
    module.contains("pos") || ["pe", "wpe"].contains(&last_key(module))
}

fn is_types(module: &str) -> bool {
    has_any(module, &["type", "seg"])
}

/// Whether its name says that it is neither the positions, the segments nor a task head.
fn is_nothing_else(module: &str) -> bool {
    let is_of_task = has_any(module, &["cls", "class", "head", "out", "proj", "prj", "linear", "fc", "generator"]);
    !is_positions(module) && !is_types(module) && !is_of_task
}

fn is_words(module: &str) -> bool {
    has_any(module, &["emb", "lut", "wte", "tok", "word"]) && is_nothing_else(module)
}

/// PyTorch's language-model tutorial calls its table "encoder".
fn could_be_words(module: &str) -> bool {
    mentions(module, &["encoder", "table", "lookup", "vocab"]) && is_nothing_else(module)
}
