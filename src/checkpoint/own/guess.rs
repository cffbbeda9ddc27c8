//! Guesses the roles in a layer whose names are not known: from words in the names, then from shapes, then from order.

use std::collections::BTreeMap;

use super::roles::{self, IGNORE, NORMS, PROJECTIONS, Roles, module_of, split};
use super::stack::Layer;
use crate::checkpoint::plan::squeezed;

/// Words that suggest which projection a square matrix is.
const HINTS: &[(&str, &[&str])] = &[
    ("query", &["q", "query", "queries", "wq", "toq", "toqueries", "qproj"]),
    ("key", &["k", "key", "keys", "wk", "tok", "tokeys", "kproj"]),
    ("value", &["v", "value", "values", "wv", "tov", "tovalues", "vproj"]),
    ("output", &["o", "out", "output", "wo", "unifyheads"]),
];

/// The weight of a linear layer.
#[derive(Clone, Copy)]
struct Matrix<'n> {
    module: &'n str,
    rows: usize,
    cols: usize,
}

/// The role of each module so far.
#[derive(Default)]
struct Assigned<'n>(BTreeMap<&'n str, &'static str>);

impl<'n> Assigned<'n> {
    fn is_taken(&self, role: &str) -> bool {
        self.0.values().any(|&taken| taken == role)
    }

    /// Gives `role`, if it is still open, to the first of `candidates` that has none.
    fn assign(&mut self, role: &'static str, candidates: impl IntoIterator<Item = &'n str>) {
        let is_in_fused = PROJECTIONS.contains(&role) && self.is_taken("qkv");
        if self.is_taken(role) || is_in_fused {
            return;
        }
        if let Some(module) = candidates.into_iter().find(|module| !self.0.contains_key(module)) {
            self.0.insert(module, role);
        }
    }
}

pub fn guess(layer: &Layer) -> Roles {
    let matrices = matrices(layer);
    let mut assigned = Assigned::default();
    assign_attention(&mut assigned, &matrices);
    assign_feed_forward(&mut assigned, matrices);
    assign_norms(&mut assigned, layer);

    let mut guessed = Roles::new();
    for &(name, _) in layer {
        let (module, part) = split(name);
        let role = match assigned.0.get(module) {
            Some(role) => format!("{role}.{part}"),
            None => roles::loose(name).unwrap_or(IGNORE).to_owned(),
        };
        guessed.insert(name.to_owned(), role);
    }
    guessed
}

/// The layer's matrices but its masks, in the order of the numbers in their names.
fn matrices<'n>(layer: &Layer<'n>) -> Vec<Matrix<'n>> {
    let mut matrices = Vec::new();
    for &(name, tensor) in layer {
        let &[rows, cols] = &squeezed(&tensor.shape)[..] else { continue };
        if tensor.element.is_float() && !mentions(name, &["mask", "tril", "bias"]) {
            matrices.push(Matrix { module: module_of(name), rows, cols });
        }
    }
    matrices.sort_by_key(|matrix| last_digit(matrix.module));
    matrices
}

fn assign_attention<'n>(assigned: &mut Assigned<'n>, matrices: &[Matrix<'n>]) {
    let mut squares = Vec::new();
    let mut three_to_one = Vec::new();
    for &Matrix { module, rows, cols } in matrices {
        if is_in_feed_forward(module) {
            continue;
        }
        if rows == cols {
            squares.push(module);
        }
        if rows == 3 * cols || cols == 3 * rows {
            three_to_one.push(module);
        }
    }
    for (role, hints) in HINTS {
        assigned.assign(role, squares.iter().copied().filter(|module| mentions(module, hints)));
    }
    // With fewer than four squares, query, key and value may be one matrix.
    if squares.len() < 4 {
        three_to_one.sort_by_key(|module| !mentions(module, &["qkv", "attn", "attention"]));
        assigned.assign("qkv", three_to_one);
    }
    for role in ["query", "key", "value", "output"] {
        assigned.assign(role, squares.iter().copied());
    }
}

fn assign_feed_forward<'n>(assigned: &mut Assigned<'n>, mut matrices: Vec<Matrix<'n>>) {
    matrices.sort_by_key(|&Matrix { module, rows, cols }| {
        let sounds_second = mentions(module, &["down", "out", "output", "proj", "wo"]);
        let sounds_first = mentions(module, &["up", "in"]);
        // PyTorch's first matrix is the tall one, so height breaks a tie between names.
        (last_digit(module), sounds_second && !sounds_first, rows < cols)
    });
    for role in ["up", "down"] {
        assigned.assign(role, matrices.iter().map(|matrix| matrix.module));
    }
}

fn assign_norms<'n>(assigned: &mut Assigned<'n>, layer: &Layer<'n>) {
    let mut norms: Vec<&str> = layer.iter().map(|&(name, _)| module_of(name)).collect();
    norms.retain(|module| module.to_lowercase().contains("norm") || mentions(module, &["ln", "n"]));
    norms.sort_by_key(|module| {
        let sounds_second = is_in_feed_forward(module) || mentions(module, &["final", "after", "post", "output"]);
        let sounds_first = mentions(module, &["attn", "attention"]);
        (last_digit(module), sounds_second, !sounds_first)
    });
    for role in NORMS {
        assigned.assign(role, norms.iter().copied());
    }
}

fn is_in_feed_forward(module: &str) -> bool {
    mentions(module, &["mlp", "ff", "ffn", "feed", "feedforward"])
}

/// Whether one of the name's words is among `hints`.
fn mentions(name: &str, hints: &[&str]) -> bool {
    let mut words = name.split(|letter: char| !letter.is_ascii_alphabetic());
    words.any(|word| hints.contains(&word.to_lowercase().as_str()))
}

fn last_digit(name: &str) -> Option<char> {
    name.chars().rfind(char::is_ascii_digit)
}
