//! Sorting and filtering the heads.

use serde::{Deserialize, Serialize};
use strum::{Display, VariantArray};

use super::HeadId;
use crate::diagnosis::Label;
use crate::worker::events::Grid;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, Display, VariantArray)]
#[serde(rename_all = "kebab-case")]
pub enum Order {
    #[default]
    Position,
    Entropy,
    Label,
    #[strum(to_string = "Weight between two tokens")]
    Weight,
}

/// Its fields' names and defaults are part of the link's format.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Arrangement {
    pub sort: Order,
    pub label: Option<Label>,
    pub most_entropy: f32,
    /// It applies only when the heads are sorted by weight.
    pub least_weight: f32,
}

impl Default for Arrangement {
    fn default() -> Self {
        Self { sort: Order::Position, label: None, most_entropy: 1.0, least_weight: 0.0 }
    }
}

impl Arrangement {
    /// Whether every head stands at its layer and its place in it.
    pub fn is_plain(&self) -> bool {
        self.sort == Order::Position && self.label.is_none() && self.most_entropy >= 1.0
    }

    /// The heads that pass the filter, in order, each with its entropy or, if they are sorted by it, its weight.
    /// `weights` has each head's weight from the selected query to the selected key, once that is known.
    pub fn list(&self, grid: &Grid, weights: &[f32]) -> Vec<(HeadId, f32)> {
        let mut ranked = Vec::new();
        for (index, id) in grid.head_ids().into_iter().enumerate() {
            let Some(stats) = grid.stats(id) else { continue };
            let weight = weights.get(index).copied().unwrap_or(0.0);
            let wrong_label = self.label.is_some_and(|label| label != stats.label);
            let too_weak = self.sort == Order::Weight && weight < self.least_weight;
            if wrong_label || too_weak || stats.entropy > self.most_entropy {
                continue;
            }
            let (rank, number) = match self.sort {
                Order::Position => (0.0, stats.entropy),
                Order::Entropy => (stats.entropy, stats.entropy),
                // An entropy is at most 1, so it orders only the heads of one label.
                Order::Label => (2.0 * stats.label as usize as f32 + stats.entropy, stats.entropy),
                Order::Weight => (-weight, weight),
            };
            ranked.push((rank, id, number));
        }
        ranked.sort_by(|a, b| a.0.total_cmp(&b.0));
        ranked.into_iter().map(|(_, id, number)| (id, number)).collect()
    }
}
