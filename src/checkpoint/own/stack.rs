//! Finds the encoder's layers among the tensors of a file, under whatever prefix.

use std::collections::BTreeMap;

use super::guess::guess;
use super::numbering::{self, Layers};
use super::roles::Roles;
use crate::checkpoint::copies::{self, is_aside};
use crate::error::{Result, ensure, fail};
use crate::formats::Tensor;
use crate::limits;

/// The tensors of one layer, by their names within it, in the file's order.
pub type Layer<'t> = Vec<(String, &'t Tensor<'t>)>;

/// This is more than any encoder has, and keeps the work on each layer small.
const LAYER_TENSORS: usize = 512;
/// Of the groups of tensors that could be layers, only so many are looked into.
const MOST_STACKS: usize = 16;

#[derive(Debug)]
pub struct Stack<'t> {
    /// What comes before a layer's number.
    pub prefix: String,
    pub layers: Layers<'t>,
    /// The prefix of another stack that has as good a claim to be the model.
    rival: Option<String>,
}

/// What makes a stack likely to be the encoder. Earlier fields count first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Likelihood {
    is_main_part: bool,
    is_whole: bool,
    layers: usize,
}

impl<'t> Stack<'t> {
    /// The likeliest stack, if there is any.
    pub fn find(tensors: &'t [Tensor<'t>]) -> Option<Self> {
        let is_whole = |stack: &Self| stack.likelihood().is_whole;
        let numbered = Self::find_numbered(tensors);
        if numbered.as_ref().is_some_and(is_whole) {
            return numbered;
        }
        let single = numbering::single_layer(tensors).and_then(|(prefix, layers)| Self::of(prefix, layers));
        if single.as_ref().is_some_and(is_whole) { single } else { numbered.or(single) }
    }

    fn find_numbered(tensors: &'t [Tensor<'t>]) -> Option<Self> {
        let groups = numbering::groups(tensors);
        let mut stacks: Vec<Self> =
            groups.into_iter().filter_map(|(prefix, layers)| Self::of(prefix, layers)).collect();
        stacks.sort_by_key(|stack| (is_aside(&stack.prefix), stack.prefix.len()));
        stacks.truncate(MOST_STACKS);
        let mut rated: Vec<(Likelihood, Self)> = stacks.into_iter().map(|stack| (stack.likelihood(), stack)).collect();
        rated.sort_by_key(|(likelihood, stack)| (*likelihood, stack.prefix.len()));
        let (highest, best) = rated.pop()?;

        // A training checkpoint may hold the same encoder several times.
        rated.retain(|(likelihood, other)| *likelihood == highest && other.has_shapes_of(&best));
        let mut stacks = vec![best];
        stacks.extend(rated.into_iter().map(|(_, stack)| stack));
        let prefixes: Vec<&str> = stacks.iter().map(|stack| stack.prefix.as_str()).collect();
        if let Some(main) = copies::main_prefix(&prefixes) {
            return Some(stacks.swap_remove(main));
        }
        let mut best = stacks.swap_remove(0);
        best.rival = stacks.into_iter().find(|other| !other.has_values_of(&best)).map(|other| other.prefix);
        Some(best)
    }

    /// Leaves out numbered modules of other kinds, as an `nn.Sequential` has around its layers.
    fn of(prefix: String, mut layers: Layers<'t>) -> Option<Self> {
        let fullest = layers.values().filter(|layer| could_be_layer(layer)).max_by_key(|layer| layer.len())?;
        let usual_names: Vec<String> = fullest.iter().map(|(name, _)| name.clone()).collect();
        let is_usual_matrix = |(name, tensor): &(String, &Tensor)| tensor.shape.len() > 1 && usual_names.contains(name);
        layers.retain(|_, layer| layer.iter().any(is_usual_matrix));
        Some(Self { prefix, layers, rival: None })
    }

    fn likelihood(&self) -> Likelihood {
        let is_whole = guess(self.fullest()).is_whole();
        Likelihood { is_main_part: !is_aside(&self.prefix), is_whole, layers: self.layers.len() }
    }

    fn has_shapes_of(&self, other: &Self) -> bool {
        fn shapes<'s>(stack: &'s Stack) -> BTreeMap<&'s str, &'s [usize]> {
            stack.fullest().iter().map(|(name, tensor)| (name.as_str(), &tensor.shape[..])).collect()
        }
        shapes(self) == shapes(other)
    }

    /// True of a module that is saved under two names.
    fn has_values_of(&self, other: &Self) -> bool {
        self.tensors().zip(other.tensors()).all(|((_, ours), (_, theirs))| ours.values() == theirs.values())
    }

    /// Each layer's tensors, with their names within it.
    pub fn tensors(&self) -> impl Iterator<Item = (&str, &'t Tensor<'t>)> {
        self.layers.values().flatten().map(|(name, tensor)| (name.as_str(), *tensor))
    }

    /// What the names in the layers start with, such as "encoder.layers.0.".
    pub fn layer_paths(&self) -> Vec<&'t str> {
        let mut paths: Vec<&str> = self.tensors().filter_map(|(name, tensor)| tensor.name.strip_suffix(name)).collect();
        paths.dedup();
        paths
    }

    /// The layer that the others must be like.
    pub fn fullest(&self) -> &Layer<'t> {
        self.layers.values().rev().max_by_key(|layer| layer.len()).expect("a stack has a layer")
    }

    /// Checks that it is the only choice, and that no layer is missing.
    pub fn check(&self) -> Result<()> {
        let prefix = &self.prefix;
        if let Some(rival) = &self.rival {
            fail!(
                BadFile,
                "it holds two encoders, under \"{prefix}\" and \"{rival}\". Save the one that you want alone.",
                prefix,
                rival
            );
        }
        ensure!(
            self.layers.len() <= limits::LAYERS,
            TooLarge,
            "it has more than {limit} layers.",
            limit = limits::LAYERS
        );
        ensure!(
            self.fullest().len() <= LAYER_TENSORS,
            TooLarge,
            "a layer has more than {layer_tensors} tensors.",
            layer_tensors = LAYER_TENSORS
        );
        let first = self.layers.keys().next().copied().unwrap_or(0);
        for (index, &number) in self.layers.keys().enumerate() {
            ensure!(number - first == index, BadFile, "it lacks the layer {prefix}{last}.", prefix, last = number - 1);
        }
        Ok(())
    }

    /// Checks that every layer has each tensor that plays a part, once.
    pub fn check_roles(&self, roles: &Roles) -> Result<()> {
        let prefix = &self.prefix;
        for (number, layer) in &self.layers {
            for name in roles.keys() {
                let count = layer.iter().filter(|(other, _)| other == name).count();
                ensure!(
                    count > 0,
                    BadFile,
                    "it lacks {prefix}{number}.{name}, which another layer has.",
                    prefix,
                    number,
                    name
                );
                ensure!(
                    count == 1,
                    BadFile,
                    "{prefix}{number}.{name} is there twice. Load one model at a time.",
                    prefix,
                    number,
                    name
                );
            }
        }
        Ok(())
    }
}

/// The smallest layer has fused projections and two feed-forward matrices.
fn could_be_layer(layer: &Layer) -> bool {
    if !(4..=LAYER_TENSORS).contains(&layer.len()) {
        return false;
    }
    let matrices = layer.iter().filter(|(_, tensor)| tensor.shape.len() == 2).count();
    // A list of attention maps is matrices too, all of one shape and with no telling names.
    let (_, first) = layer[0];
    let is_telling = |name: &str| super::names::plain_role(name).is_some() || name.ends_with("weight");
    let varied = layer.iter().any(|(name, tensor)| tensor.shape != first.shape || is_telling(name));
    matrices >= 3 && varied
}
