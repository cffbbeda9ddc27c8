//! The ways in which code numbers its layers.

use std::collections::BTreeMap;

use super::names::{mentions, parent};
use super::stack::Layer;
use crate::formats::Tensor;

/// Layers by their numbers in the file.
pub type Layers<'t> = BTreeMap<usize, Layer<'t>>;

/// These are more than any encoder has, and keep the work on each name small.
const NAME_BYTES: usize = 512;
const NUMBERS_IN_A_NAME: usize = 8;

/// Every group of tensors that could be a stack of layers, with the prefix of its names.
pub fn groups<'t>(tensors: &'t [Tensor<'t>]) -> Vec<(String, Layers<'t>)> {
    let tensors: Vec<&Tensor> = tensors.iter().filter(|tensor| tensor.name.len() <= NAME_BYTES).collect();
    let lists = numbered_lists(&tensors);
    let mut groups = side_by_side(&lists);
    for (prefix, list) in lists {
        groups.extend(alternating(&list).map(|layers| (prefix.to_owned(), layers)));
        groups.push((prefix.to_owned(), list));
    }
    groups
}

/// The tensors that share a prefix before a number.
fn numbered_lists<'t>(tensors: &[&'t Tensor<'t>]) -> BTreeMap<&'t str, Layers<'t>> {
    let mut by_prefix: BTreeMap<&str, Layers> = BTreeMap::new();
    for &tensor in tensors {
        for (prefix, number, name) in readings(&tensor.name).take(NUMBERS_IN_A_NAME) {
            let layers = by_prefix.entry(prefix).or_default();
            layers.entry(number).or_default().push((name.to_owned(), tensor));
        }
    }
    by_prefix
}

/// Each way to read a name as a prefix, a layer's number and the rest: `layers.0.Wq`, `layer0_Wq`.
fn readings(name: &str) -> impl Iterator<Item = (&str, usize, &str)> {
    name.match_indices(['.', '_', '/']).filter_map(|(at, _)| {
        let prefix = name[..at].trim_end_matches(|letter: char| letter.is_ascii_digit());
        let number = name[prefix.len()..at].parse().ok()?;
        Some((prefix, number, &name[at + 1..]))
    })
}

/// A list for each kind of module, such as `attentions.0` beside `norms1.0` and `ffns.0`.
fn side_by_side<'t>(lists: &BTreeMap<&'t str, Layers<'t>>) -> Vec<(String, Layers<'t>)> {
    let mut by_parent: BTreeMap<(&str, usize), Vec<&str>> = BTreeMap::new();
    for (&prefix, list) in lists {
        // A list with a whole layer in each place has both sublayers, and needs no other.
        if prefix.ends_with('.') && list.values().all(|modules| matrices_in(modules) <= 4) {
            by_parent.entry((parent(prefix), list.len())).or_default().push(prefix);
        }
    }
    let mut groups = Vec::new();
    for ((parent, _), prefixes) in by_parent.into_iter().filter(|(_, prefixes)| prefixes.len() >= 2) {
        let mut layers = Layers::new();
        for prefix in prefixes {
            for (&number, modules) in &lists[prefix] {
                layers.entry(number).or_default().extend(under(&prefix[parent.len()..], modules));
            }
        }
        groups.push((parent.to_owned(), layers));
    }
    groups
}

/// One list that holds attention and feed-forward sublayers in turn.
fn alternating<'t>(list: &Layers<'t>) -> Option<Layers<'t>> {
    let sublayers: Vec<&Layer> = list.values().collect();
    let [first, second, ..] = sublayers[..] else { return None };
    let are_halves = matrices_in(first) <= 4 && matrices_in(second) <= 3 && !have_same_names(first, second);
    let repeats = sublayers.windows(3).all(|three| have_same_names(three[0], three[2]));
    if !are_halves || !repeats || !sublayers.len().is_multiple_of(2) {
        return None;
    }
    let join = |pair: &[&Layer<'t>]| [under("0.", pair[0]), under("1.", pair[1])].concat();
    Some(sublayers.chunks(2).map(join).enumerate().collect())
}

/// A single layer has no number. Its prefix is the path that all names share.
pub fn single_layer<'t>(tensors: &'t [Tensor<'t>]) -> Option<(String, Layers<'t>)> {
    let around_layers = ["emb", "embed", "embedding", "embeddings", "pos", "pe", "classifier", "lm"];
    let is_inside = |tensor: &&Tensor| tensor.name.len() <= NAME_BYTES && !mentions(&tensor.name, &around_layers);
    let inside: Vec<&Tensor> = tensors.iter().filter(is_inside).collect();
    let mut prefix = parent(&inside.first()?.name);
    for tensor in &inside {
        while !tensor.name.starts_with(prefix) {
            prefix = parent(prefix);
        }
    }
    let layer = inside.iter().map(|&tensor| (tensor.name[prefix.len()..].to_owned(), tensor)).collect();
    Some((prefix.to_owned(), Layers::from([(0, layer)])))
}

fn matrices_in(layer: &Layer) -> usize {
    layer.iter().filter(|(_, tensor)| tensor.shape.len() == 2).count()
}

fn have_same_names(first: &Layer, second: &Layer) -> bool {
    first.iter().map(|(name, _)| name).eq(second.iter().map(|(name, _)| name))
}

fn under<'t>(path: &str, layer: &Layer<'t>) -> Layer<'t> {
    layer.iter().map(|(name, tensor)| (format!("{path}{name}"), *tensor)).collect()
}
