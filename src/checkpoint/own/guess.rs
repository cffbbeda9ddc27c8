//! The roles of a layer's tensors, from their names, their shapes and their order.

use std::collections::BTreeMap;

use super::linears::{self, Assignment, Linear};
use super::modules::{self, Module};
use super::names::{self, mentions, numbers};
use super::roles::{self, BOTH_NORMS, NORMS, Roles};
use super::stack::Layer;

#[derive(Debug, Clone)]
pub struct Guess {
    /// The likeliest roles. If the tensors make no whole layer, only those that their names leave no doubt about.
    pub roles: Roles,
    /// Other roles that are as likely.
    pub rivals: Vec<Roles>,
    /// Other roles that go against the usual order.
    pub unusual: Vec<Roles>,
}

impl Guess {
    pub fn is_whole(&self) -> bool {
        roles::first_missing(&self.roles).is_none()
    }
}

pub fn guess(layer: &Layer) -> Guess {
    let modules = modules::of(layer);
    let d_model = guess_d_model(modules.iter().filter_map(|module| module.shape.clone())).unwrap_or(0);
    let linears = linears::of(&modules, d_model);
    let assignments = linears::assign(&linears, d_model);
    let (norms, order_is_known) = choose_norms(&modules, d_model);
    let with = |assignment: Option<&Assignment>, norms: &[(&'static str, &Module)]| {
        let mut of_modules = norms.to_vec();
        of_modules.extend(by_name_alone(&modules, assignment.is_some()));
        if let Some(assignment) = assignment {
            of_modules.extend(of_linears(assignment, &linears));
        }
        of_tensors(&of_modules)
    };

    let best = assignments.first();
    let mut guess = Guess { roles: with(best, &norms), rivals: Vec::new(), unusual: Vec::new() };
    for other in assignments.iter().skip(1) {
        let list = if other.is_as_good_as(&assignments[0]) { &mut guess.rivals } else { &mut guess.unusual };
        list.push(with(Some(other), &norms));
    }
    if let ([(first, early), (second, late)], false) = (&norms[..], order_is_known) {
        guess.unusual.insert(0, with(best, &[(*first, *late), (*second, *early)]));
    }
    guess
}

/// d_model: the size that most of some weights have on some axis. Of several, the least.
pub fn guess_d_model(shapes: impl IntoIterator<Item = Vec<usize>>) -> Option<usize> {
    let mut counts: BTreeMap<usize, usize> = BTreeMap::new();
    for mut shape in shapes {
        shape.dedup();
        for size in shape {
            *counts.entry(size).or_default() += 1;
        }
    }
    let commonest = counts.into_iter().rev().max_by_key(|&(_, count)| count);
    commonest.map(|(size, _)| size)
}

fn of_linears<'m>(assignment: &Assignment, linears: &[Linear<'m>]) -> Vec<(&'static str, &'m Module)> {
    let mut of_modules = Vec::new();
    for &(role, index) in &assignment.roles {
        let modules = &linears[index].modules;
        let role = if role == "qkv" && modules.len() > 1 { roles::BY_HEAD } else { role };
        of_modules.extend(modules.iter().map(|&module| (role, module)));
    }
    of_modules
}

/// The biases that stand without their weight, such as `q_bias`. If no assignment fits, the named matrices too.
fn by_name_alone(modules: &[Module], are_matrices_assigned: bool) -> Vec<(&'static str, &Module)> {
    let is_left = |module: &&Module| module.shape.is_none() || (module.is_matrix() && !are_matrices_assigned);
    let left = modules.iter().filter(is_left);
    left.filter_map(|module| Some((names::plain_role(&module.name)?, module))).collect()
}

/// The role of each norm, and whether their names say which comes first.
fn choose_norms(modules: &[Module], d_model: usize) -> (Vec<(&'static str, &Module)>, bool) {
    let mut norms: Vec<&Module> = modules.iter().filter(|module| module.could_be_norm(d_model)).collect();
    if norms.iter().filter(|norm| names::is_norm(&norm.name)).count() >= 2 {
        norms.retain(|norm| names::is_norm(&norm.name));
    }
    let place = |norm: &Module| (norm_place(&norm.name), numbers(&norm.name));
    norms.sort_by_key(|norm| place(norm));
    match norms[..] {
        [] => (Vec::new(), true),
        [only] if place(only) == (NormPlace::Unknown, Vec::new()) => (vec![(BOTH_NORMS, only)], true),
        [only] => (vec![(NORMS[0], only)], true),
        [first, next, ..] => {
            let is_late = |norm: &&&Module| norm_place(&norm.name) == NormPlace::Second;
            let second = norms[1..].iter().find(is_late).map_or(next, |norm| *norm);
            (vec![(NORMS[0], first), (NORMS[1], second)], place(first) != place(second))
        }
    }
}

/// Where in the layer a norm's name puts it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum NormPlace {
    First,
    /// That is the first norm under Post-LN, and the second under Pre-LN.
    AfterAttention,
    Unknown,
    Second,
}

fn norm_place(norm: &str) -> NormPlace {
    let says_after = mentions(norm, &["post", "after", "final", "output", "out", "second"]);
    if names::is_in_feed_forward(norm) {
        NormPlace::Second
    } else if names::is_in_attention(norm) {
        if says_after { NormPlace::AfterAttention } else { NormPlace::First }
    } else if says_after {
        NormPlace::Second
    } else if mentions(norm, &["input", "in", "before", "first"]) {
        NormPlace::First
    } else {
        NormPlace::Unknown
    }
}

fn of_tensors(of_modules: &[(&str, &Module)]) -> Roles {
    let mut roles = Roles::new();
    for (role, module) in of_modules {
        for (tensor, part) in &module.tensors {
            roles.insert(tensor.clone(), format!("{role}.{}", part.name()));
        }
    }
    roles
}
