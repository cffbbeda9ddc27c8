//! The numbers to reproduce, and the ways in which their maps can be sorted into layers, items and heads.

use std::borrow::Cow;
use std::ops::Range;

use crate::trace::{Rounding, Trace};

#[derive(Debug)]
pub struct Saved<'a> {
    pub trace: &'a Trace,
    /// The (layer, item, head) of every map, in the order in which they were saved.
    places: Vec<(usize, usize, usize)>,
    pub rounding: Rounding,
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

impl<'a> Saved<'a> {
    /// All layers must have the same queries and keys, and one map must fit in memory.
    pub fn new(trace: &'a Trace) -> Self {
        let sites = trace.sites().iter().enumerate();
        let places = sites.flat_map(|(layer, site)| site.maps().map(move |(item, head)| (layer, item, head)));
        Self { trace, places: places.collect(), rounding: trace.rounding() }
    }

    pub fn keys(&self) -> usize {
        self.trace.keys()
    }

    fn map_at(&self, index: usize) -> Cow<'a, [f32]> {
        let (layer, item, head) = self.places[index];
        self.trace.whole_map(layer, head, item)
    }

    pub fn has_nan(&self) -> bool {
        (0..self.places.len()).any(|index| self.map_at(index).iter().any(|weight| weight.is_nan()))
    }

    /// The groupings that suit a batch and a model, the likeliest first. A lone array does not say which axis is which.
    pub fn groupings(&self, items: usize, model_layers: usize) -> Vec<Grouping> {
        let mut groupings = Vec::new();
        let mut layer_counts = vec![self.trace.layers()];
        if self.trace.layers() == 1 {
            layer_counts.push(model_layers);
        } else if self.trace.layers() == items {
            layer_counts.push(1);
        }
        for layers in layer_counts.into_iter().filter(|&layers| layers <= model_layers) {
            let grouping = Grouping { first_layer: 0, layers, items, maps_each: self.places.len() / (layers * items) };
            if self.places.len().is_multiple_of(layers * items) && !groupings.contains(&grouping) {
                groupings.push(grouping);
            }
        }
        groupings
    }

    /// `layer` is the model's.
    pub fn map(&self, grouping: Grouping, layer: usize, item: usize, head: usize) -> Cow<'a, [f32]> {
        self.rows(grouping, layer, item, head, 0..self.trace.queries())
    }

    pub fn rows(
        &self,
        grouping: Grouping,
        layer: usize,
        item: usize,
        head: usize,
        rows: Range<usize>,
    ) -> Cow<'a, [f32]> {
        let index = ((layer - grouping.first_layer) * grouping.items + item) * grouping.maps_each + head;
        let (layer, item, head) = self.places[index];
        self.trace.whole_rows(layer, head, item, rows)
    }

    /// Each item's length, going by the last keys that no query of any layer gives weight to.
    pub fn lengths_from_maps(&self, grouping: Grouping) -> Vec<usize> {
        let mut lengths = vec![0; grouping.items];
        for index in 0..self.places.len() {
            let length = &mut lengths[index / grouping.maps_each % grouping.items];
            for row in self.map_at(index).chunks(self.keys()) {
                let last_seen = row.iter().rposition(|&weight| weight != 0.0);
                *length = last_seen.map_or(*length, |key| (key + 1).max(*length));
            }
        }
        lengths.into_iter().map(|length| if length == 0 { self.keys() } else { length }).collect()
    }
}
