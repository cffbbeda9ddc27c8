//! Finds the encoder's layers among the tensors of a file, under whatever prefix.

use std::collections::BTreeMap;

use super::roles;
use crate::checkpoint::copies::{self, is_aside};
use crate::error::{Result, ensure, fail};
use crate::formats::Tensor;
use crate::limits;

/// The tensors of one layer, by their names within it, in the file's order.
pub type Layer<'t> = Vec<(&'t str, &'t Tensor<'t>)>;
/// Layers by their numbers in the file.
type Layers<'t> = BTreeMap<usize, Layer<'t>>;

/// These are more than any encoder has, and keep the work on each layer and name small.
const LAYER_TENSORS: usize = 256;
const NAME_BYTES: usize = 512;
const NUMBERS_IN_A_NAME: usize = 8;

#[derive(Debug)]
pub struct Stack<'t> {
    /// What comes before a layer's number.
    pub prefix: &'t str,
    pub layers: Layers<'t>,
    /// The prefix of another stack that has as good a claim to be the model.
    rival: Option<&'t str>,
}

/// What makes a stack likely to be the encoder. Earlier fields count first.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Likelihood {
    is_main_part: bool,
    has_known_names: bool,
    layers: usize,
}

impl<'t> Stack<'t> {
    /// The likeliest stack, if there is any.
    pub fn find(tensors: &'t [Tensor<'t>]) -> Option<Self> {
        let tensors: Vec<&Tensor> = tensors.iter().filter(|tensor| tensor.name.len() <= NAME_BYTES).collect();
        let mut stacks = numbered_stacks(&tensors);
        stacks.sort_by_cached_key(|stack| (stack.likelihood(), stack.prefix.len()));
        let Some(best) = stacks.pop() else { return single_layer(&tensors) };

        // A training checkpoint may hold the same encoder several times.
        stacks.retain(|other| other.likelihood() == best.likelihood() && other.has_shapes_of(&best));
        stacks.insert(0, best);
        let prefixes: Vec<&str> = stacks.iter().map(|stack| stack.prefix).collect();
        if let Some(main) = copies::main_prefix(&prefixes) {
            return Some(stacks.swap_remove(main));
        }
        let mut best = stacks.swap_remove(0);
        best.rival = stacks.iter().find(|other| !other.has_values_of(&best)).map(|other| other.prefix);
        Some(best)
    }

    /// Leaves out numbered modules of other kinds, as an `nn.Sequential` has around its layers.
    fn of(prefix: &'t str, mut layers: Layers<'t>) -> Option<Self> {
        let fullest = layers.values().filter(|layer| could_be_layer(layer)).max_by_key(|layer| layer.len())?;
        let usual_names: Vec<&str> = fullest.iter().map(|&(name, _)| name).collect();
        layers.retain(|_, layer| layer.iter().any(|(name, _)| usual_names.contains(name)));
        Some(Self { prefix, layers, rival: None })
    }

    fn likelihood(&self) -> Likelihood {
        let layer = self.fullest();
        let all_known = layer.len() <= roles::ROLES.len() && layer.iter().all(|(name, _)| roles::known(name).is_some());
        Likelihood { is_main_part: !is_aside(self.prefix), has_known_names: all_known, layers: self.layers.len() }
    }

    fn has_shapes_of(&self, other: &Self) -> bool {
        let shapes = |stack: &Self| -> BTreeMap<&str, &[usize]> {
            stack.fullest().iter().map(|&(name, tensor)| (name, &tensor.shape[..])).collect()
        };
        shapes(self) == shapes(other)
    }

    /// True of a module that is saved under two names.
    fn has_values_of(&self, other: &Self) -> bool {
        self.tensors().zip(other.tensors()).all(|(ours, theirs)| ours.values() == theirs.values())
    }

    fn tensors(&self) -> impl Iterator<Item = &'t Tensor<'t>> {
        self.layers.values().flatten().map(|&(_, tensor)| tensor)
    }

    /// The full name of each tensor.
    pub fn names(&self) -> impl Iterator<Item = &'t str> {
        self.tensors().map(|tensor| tensor.name.as_str())
    }

    /// What the names in each layer start with, such as "encoder.layers.0.".
    pub fn layer_paths(&self) -> Vec<&'t str> {
        let first_tensors = self.layers.values().map(|layer| layer[0]);
        first_tensors.map(|(name, tensor)| &tensor.name[..tensor.name.len() - name.len()]).collect()
    }

    /// The layer that the others must be like.
    pub fn fullest(&self) -> &Layer<'t> {
        self.layers.values().rev().max_by_key(|layer| layer.len()).expect("a stack has a layer")
    }

    /// Checks that it is the only choice, that no layer is missing, and that all have the same tensors.
    pub fn check(&self) -> Result<()> {
        let prefix = self.prefix;
        if let Some(rival) = self.rival {
            fail!(
                BadFile,
                "it holds two encoders, under \"{prefix}\" and \"{rival}\". Save the one that you want alone."
            );
        }
        let fullest = self.fullest();
        ensure!(self.layers.len() <= limits::LAYERS, TooLarge, "it has more than {} layers.", limits::LAYERS);
        ensure!(fullest.len() <= LAYER_TENSORS, TooLarge, "a layer has more than {LAYER_TENSORS} tensors.");
        let first = self.layers.keys().next().copied().unwrap_or(0);
        for (index, (&number, layer)) in self.layers.iter().enumerate() {
            ensure!(number - first == index, BadFile, "it lacks the layer {prefix}{}.", number - 1);
            for (name, _) in fullest {
                let count = layer.iter().filter(|(other, _)| other == name).count();
                ensure!(count > 0, BadFile, "it lacks {prefix}{number}.{name}, which another layer has.");
                ensure!(count == 1, BadFile, "{prefix}{number}.{name} is there twice. Load one model at a time.");
            }
        }
        Ok(())
    }
}

/// Every group of tensors that share a prefix before a number, and that could be layers.
fn numbered_stacks<'t>(tensors: &[&'t Tensor<'t>]) -> Vec<Stack<'t>> {
    let mut by_prefix: BTreeMap<&str, Layers> = BTreeMap::new();
    for &tensor in tensors {
        for (prefix, number, name) in readings(&tensor.name).take(NUMBERS_IN_A_NAME) {
            let layers = by_prefix.entry(prefix).or_default();
            layers.entry(number).or_default().push((name, tensor));
        }
    }
    by_prefix.into_iter().filter_map(|(prefix, layers)| Stack::of(prefix, layers)).collect()
}

/// Each way to read a name as a prefix, a layer's number and the rest: `layers.0.Wq`, `layer0_Wq`.
fn readings(name: &str) -> impl Iterator<Item = (&str, usize, &str)> {
    name.match_indices(['.', '_', '/']).filter_map(|(at, _)| {
        let prefix = name[..at].trim_end_matches(|letter: char| letter.is_ascii_digit());
        let number = name[prefix.len()..at].parse().ok()?;
        Some((prefix, number, &name[at + 1..]))
    })
}

/// A single layer has no number. Its prefix is the path that all names share.
fn single_layer<'t>(tensors: &[&'t Tensor<'t>]) -> Option<Stack<'t>> {
    let mut prefix = parent(&tensors.first()?.name);
    for tensor in tensors {
        while !tensor.name.starts_with(prefix) {
            prefix = parent(prefix);
        }
    }
    let layer = tensors.iter().map(|&tensor| (&tensor.name[prefix.len()..], tensor)).collect();
    Stack::of(prefix, Layers::from([(0, layer)]))
}

/// The path that leads to a name's last key, with the dot at its end: "a.b." for "a.b.c" and for "a.b.c.".
pub fn parent(name: &str) -> &str {
    name.trim_end_matches('.').rfind('.').map_or("", |at| &name[..=at])
}

/// The smallest layer has fused projections, their output and two feed-forward matrices.
fn could_be_layer(layer: &Layer) -> bool {
    if !(4..=LAYER_TENSORS).contains(&layer.len()) {
        return false;
    }
    let matrices = layer.iter().filter(|(_, tensor)| tensor.shape.len() == 2).count();
    // A list of attention maps is matrices too, all of one shape and with no telling names.
    let (_, first) = layer[0];
    let varied = layer.iter().any(|(name, tensor)| tensor.shape != first.shape || roles::known(name).is_some());
    matrices >= 3 && varied
}
