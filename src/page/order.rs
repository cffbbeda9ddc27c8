//! Sorting and filtering the heads.

use serde::{Deserialize, Serialize};
use strum::VariantArray;

use super::HeadId;
use crate::diagnosis::Label;
use crate::language::t;
use crate::worker::events::{Grid, GridLayer};

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, VariantArray)]
#[serde(rename_all = "kebab-case")]
pub enum Order {
    #[default]
    Position,
    Entropy,
    Label,
    Weight,
}

impl std::fmt::Display for Order {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        formatter.write_str(match self {
            Self::Position => t("Position"),
            Self::Entropy => t("Entropy"),
            Self::Label => t("Label"),
            Self::Weight => t("Weight between two tokens"),
        })
    }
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

impl Grid {
    /// The head whose weight moves on through the keys most steadily, as it does in one that follows its source.
    pub(super) fn most_diagonal_head(&self) -> HeadId {
        let covariance = |&(layer, head): &HeadId| covariance(&self.layers[layer], head);
        self.head_ids().into_iter().max_by(|a, b| covariance(a).total_cmp(&covariance(b))).unwrap_or_default()
    }
}

/// Of a row's place and its weights' mean place, in a head's thumbnail.
fn covariance(layer: &GridLayer, head: usize) -> f32 {
    let centred = |place: usize, count: usize| (place as f32 + 0.5) / count as f32 - 0.5;
    let mut sum = 0.0;
    for (row, cells) in layer.cells.chunks(layer.columns).skip(head * layer.rows).take(layer.rows).enumerate() {
        let mut total = f32::MIN_POSITIVE;
        let mut moment = 0.0;
        for (column, cell) in cells.iter().enumerate() {
            total += cell.max(0.0);
            moment += cell.max(0.0) * centred(column, layer.columns);
        }
        sum += centred(row, layer.rows) * moment / total;
    }
    sum
}
