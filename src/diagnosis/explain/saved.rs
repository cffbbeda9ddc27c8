//! The numbers that the user's code gave, and the ways in which their maps can be sorted into layers, items and heads.

use crate::diagnosis::Finding;
use crate::error::{Result, ensure};
use crate::import::{self, SavedArray};
use crate::limits;
use crate::trace::{Causal, Remark, Rounding, Trace};

/// A copy of a file of attention, with the output that was saved beside it.
#[derive(Debug)]
pub struct Saved {
    /// Every map, in the file's order.
    values: Vec<f32>,
    /// The side of each map.
    pub tokens: usize,
    /// As the file was read.
    pub layers: usize,
    /// Its shape, for messages.
    pub description: String,
    pub rounding: Rounding,
    /// Each item's real tokens, if the file says that some are padding.
    pub lengths: Option<Vec<usize>>,
    pub is_declared_causal: bool,
    /// Whether its mask or its tokens show that the maps' keys are the items of the batch.
    pub shows_swapped_axes: bool,
    pub output: Option<SavedArray>,
    /// What the maps show by themselves.
    pub findings: Vec<Finding>,
}

/// One way to sort the maps.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Grouping {
    /// The model's layer that the first maps are from.
    pub first_layer: usize,
    pub layers: usize,
    pub items: usize,
    /// One for each head, or one that is their mean.
    pub maps_each: usize,
}

/// Something that can be compared.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Step {
    Maps(usize),
    Output,
}

impl Saved {
    pub fn new(attention: &Trace, output: Option<SavedArray>) -> Result<Self> {
        let tokens = attention.keys();
        let mut values = Vec::new();
        for (layer, site) in attention.sites().iter().enumerate() {
            let (queries, keys) = (site.shape.queries, site.shape.keys);
            ensure!(
                queries == tokens && keys == tokens,
                Unsupported,
                "The maps of layer {layer} are {queries} × {keys}. To be explained, all must be {tokens} × {tokens}: \
                 an encoder's self-attention over its whole input, with no key cache."
            );
            let bytes = limits::product(&[4, site.maps().count(), tokens, tokens]);
            limits::reserve("A copy of these maps", bytes, limits::WORKING_BYTES)?;
            for (item, head) in site.maps() {
                values.extend_from_slice(&attention.map(layer, head, item)?);
            }
        }
        let is_swap = |remark: &Remark| matches!(remark, Remark::TokensNumberTheBatch { .. });
        Ok(Self {
            rounding: Rounding::of(&values),
            values,
            tokens,
            layers: attention.layers(),
            description: attention.shape.to_string(),
            lengths: lengths_in(attention)?,
            is_declared_causal: attention.site(0).causal == Causal::Declared,
            shows_swapped_axes: attention.remarks.iter().any(is_swap),
            output,
            findings: attention.report().findings,
        })
    }

    pub fn has_nan(&self) -> bool {
        self.values.iter().any(|weight| weight.is_nan())
    }

    fn count(&self) -> usize {
        self.values.len() / (self.tokens * self.tokens)
    }

    /// The groupings that suit a batch and a model, the likeliest first. A lone array does not say which axis is which.
    pub fn groupings(&self, items: usize, model_layers: usize) -> Vec<Grouping> {
        let mut groupings = Vec::new();
        let mut layer_counts = vec![self.layers];
        if self.layers == 1 {
            layer_counts.push(model_layers);
        } else if self.layers == items {
            layer_counts.push(1);
        }
        for layers in layer_counts.into_iter().filter(|&layers| layers <= model_layers) {
            let grouping = Grouping { first_layer: 0, layers, items, maps_each: self.count() / (layers * items) };
            if self.count().is_multiple_of(layers * items) && !groupings.contains(&grouping) {
                groupings.push(grouping);
            }
        }
        groupings
    }

    /// `layer` is the model's.
    pub fn map(&self, grouping: Grouping, layer: usize, item: usize, head: usize) -> &[f32] {
        let size = self.tokens * self.tokens;
        let index = ((layer - grouping.first_layer) * grouping.items + item) * grouping.maps_each + head;
        &self.values[index * size..][..size]
    }

    /// Each item's length, going by the last keys that no query of any layer gives weight to.
    pub fn lengths_from_maps(&self, grouping: Grouping) -> Vec<usize> {
        let mut lengths = vec![0; grouping.items];
        let rows_each = grouping.maps_each * self.tokens;
        for (index, row) in self.values.chunks(self.tokens).enumerate() {
            let length = &mut lengths[index / rows_each % grouping.items];
            let last_seen = row.iter().rposition(|&weight| weight != 0.0);
            *length = last_seen.map_or(*length, |key| (key + 1).max(*length));
        }
        lengths.into_iter().map(|length| if length == 0 { self.tokens } else { length }).collect()
    }
}

fn lengths_in(attention: &Trace) -> Result<Option<Vec<usize>>> {
    let lengths = padding_at_the_end(&attention.real_keys())?;
    Ok(lengths.iter().any(|&length| length < attention.keys()).then_some(lengths))
}

/// Each item's length. The encoder here has its padding after the real tokens.
pub fn padding_at_the_end(real_tokens: &[Vec<bool>]) -> Result<Vec<usize>> {
    let lengths = import::lengths_of(real_tokens);
    ensure!(
        lengths.is_some(),
        Unsupported,
        "The mask hides tokens that come before real ones, and such a run cannot be repeated here. If the mask is \
         right, run your model on a batch that is padded at the end."
    );
    Ok(lengths.unwrap_or_default())
}
