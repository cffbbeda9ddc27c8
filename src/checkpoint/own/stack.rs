//! Finds the encoder's layers among the tensors of a file, under whatever prefix.

use std::collections::BTreeMap;

use super::roles;
use crate::error::{Result, ensure};
use crate::formats::Tensor;
use crate::limits;

/// The tensors of one layer, by their names within it, in the file's order.
pub type Layer<'t> = Vec<(&'t str, &'t Tensor<'t>)>;

/// More than any encoder layer has, which keeps the work on each small.
const LAYER_TENSORS: usize = 256;
const NAME_BYTES: usize = 512;

#[derive(Debug)]
pub struct Stack<'t> {
    /// What comes before a layer's number.
    pub prefix: &'t str,
    /// By their numbers in the file.
    pub layers: BTreeMap<usize, Layer<'t>>,
}

/// Each way to read a name as a prefix, a layer's number and the rest: `layers.0.Wq`, `layer0_Wq`.
fn numbered(name: &str) -> impl Iterator<Item = (&str, usize, &str)> {
    name.match_indices(['.', '_', '/']).filter_map(|(at, _)| {
        let prefix = name[..at].trim_end_matches(|letter: char| letter.is_ascii_digit());
        Some((prefix, name[prefix.len()..at].parse().ok()?, &name[at + 1..]))
    })
}

/// The smallest layer has fused projections, their output and two feed-forward matrices.
fn could_be_layer(layer: &Layer) -> bool {
    let matrices = layer.iter().filter(|(_, tensor)| tensor.shape.len() == 2).count();
    let varied = layer.iter().any(|(name, tensor)| tensor.shape != layer[0].1.shape || roles::known(name).is_some());
    (4..=LAYER_TENSORS).contains(&layer.len()) && matrices >= 3 && varied
}

/// Whether a name belongs to a decoder, an optimizer or an averaged copy.
pub fn is_aside(name: &str) -> bool {
    let aside = ["decoder", "dec", "tgt", "trg", "target", "optimizer", "optim", "opt", "ema"];
    name.split(|letter: char| !letter.is_ascii_alphabetic()).any(|word| aside.contains(&word.to_lowercase().as_str()))
}

impl<'t> Stack<'t> {
    /// The full name of each tensor.
    pub fn names(&self) -> impl Iterator<Item = &'t str> {
        self.layers.values().flatten().map(|(_, tensor)| &*tensor.name)
    }

    /// The likeliest stack, if there is any.
    pub fn find(tensors: &'t [Tensor<'t>]) -> Option<Self> {
        let tensors = || tensors.iter().filter(|tensor| tensor.name.len() <= NAME_BYTES);
        let mut groups: BTreeMap<&str, BTreeMap<usize, Layer>> = BTreeMap::new();
        for tensor in tensors() {
            for (prefix, number, name) in numbered(&tensor.name).take(8) {
                groups.entry(prefix).or_default().entry(number).or_default().push((name, tensor));
            }
        }
        let stacks = groups.into_iter().filter_map(|(prefix, layers)| Self::of(prefix, layers));
        let best = stacks.max_by_key(|stack| {
            let first = stack.fullest();
            let known = first.iter().all(|(name, _)| roles::known(name).is_some());
            let distinct = first.len() <= roles::ROLES.len();
            (!is_aside(stack.prefix), known && distinct, stack.layers.len(), stack.prefix.len())
        });
        // A single layer has no number.
        best.or_else(|| {
            let mut shared = tensors().next()?.name.as_str();
            for tensor in tensors() {
                while !tensor.name.starts_with(shared) || !(shared.is_empty() || shared.ends_with('.')) {
                    shared = &shared[..shared.floor_char_boundary(shared.len() - 1)];
                }
            }
            Self::of(shared, [(0, tensors().map(|tensor| (&tensor.name[shared.len()..], tensor)).collect())].into())
        })
    }

    /// Leaves out numbered modules of other kinds, as an `nn.Sequential` has around its layers.
    fn of(prefix: &'t str, mut layers: BTreeMap<usize, Layer<'t>>) -> Option<Self> {
        let model = layers.values().filter(|layer| could_be_layer(layer)).max_by_key(|layer| layer.len())?.clone();
        layers.retain(|_, layer| layer.iter().any(|(name, _)| model.iter().any(|(other, _)| other == name)));
        Some(Self { prefix, layers })
    }

    /// The layer that the others must be like.
    pub fn fullest(&self) -> &Layer<'t> {
        self.layers.values().rev().max_by_key(|layer| layer.len()).expect("a stack has a layer")
    }

    /// Checks that no layer is missing, and that all have the same tensors.
    pub fn check(&self) -> Result<()> {
        let (prefix, fullest) = (self.prefix, self.fullest());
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
