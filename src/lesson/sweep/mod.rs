//! Sparsity against one of a model's sizes, over several seeds, with and without a bug. `worker/sweep.rs` makes the runs.

mod chart;
mod layout;

use macro_rules_attribute::apply;
use serde::{Deserialize, Serialize};

use crate::config::{Bug, Config, choice};
use crate::diagnosis::Spread;
use crate::diagnosis::catalogue::{self, Entry, Size};
use crate::language::t;

/// The seeds of one sweep.
pub const SEEDS: u64 = 5;

/// The size that a sweep varies.
#[apply(choice)]
#[derive(Default)]
pub enum Axis {
    #[default]
    DModel,
    Heads,
    Layers,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct SweepSpec {
    pub axis: Axis,
    pub bug: Bug,
    /// In a model with too few layers it is in the last.
    pub bug_layer: Option<usize>,
    /// Whether d_ff is four times d_model, whatever that is.
    pub d_ff_follows: bool,
    /// The padding tokens of a correct run, and of one with the bug.
    pub padding: [usize; 2],
}

/// One run of a sweep.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Point {
    pub axis: Axis,
    pub size: usize,
    pub seed: u64,
    /// The sweep's bug, even if this run is one of the correct ones.
    pub bug: Bug,
    pub bug_layer: Option<usize>,
    pub is_planted: bool,
}

#[derive(Debug, Clone)]
pub struct Sweep {
    pub spec: SweepSpec,
    /// The model that is varied.
    pub config: Config,
    pub first_seed: u64,
    /// In ascending order, without those that were left out.
    pub sizes: Vec<usize>,
    /// Sizes, and why they were left out.
    pub left_out: Vec<(usize, String)>,
    /// The finished runs. One that has no spread could not be judged.
    pub runs: Vec<(Point, Option<Spread>)>,
}

impl Axis {
    pub fn label(self) -> &'static str {
        match self {
            Self::DModel => "d_model",
            Self::Heads => t("heads"),
            Self::Layers => t("layers"),
        }
    }

    /// The bug whose harm this axis shows best.
    pub fn usual_bug(self) -> Bug {
        let is_shown_here = |entry: &&Entry| entry.sweep.is_some_and(|sweep| sweep.along == self.size());
        catalogue::entries().find(is_shown_here).and_then(Entry::bug).expect("the catalogue has one for each size")
    }

    fn size(self) -> Size {
        if self == Self::Layers { Size::Depth } else { Size::Width }
    }

    pub fn size_of(self, config: &Config) -> usize {
        match self {
            Self::DModel => config.d_model,
            Self::Heads => config.heads,
            Self::Layers => config.layers,
        }
    }

    /// The sizes to try. They do not depend on the model's own, so opening a point leaves the chart as it is.
    pub fn sizes(self, config: &Config) -> Vec<usize> {
        match self {
            Self::Heads => vec![1, 2, 3, 4, 6, 8, 12, 16],
            Self::Layers => vec![1, 3, 6, 12, 24, 48],
            Self::DModel => {
                // Rotation needs heads of an even width.
                let pair = if config.positions.is_rotary() { 2 } else { 1 };
                let unit = if config.head_width > 0 { 1 } else { pair * config.heads };
                let nearest_multiple = |width: usize| ((width + unit / 2) / unit).max(1) * unit;
                let mut widths: Vec<usize> = [16, 32, 64, 128, 256, 512].map(nearest_multiple).into();
                widths.dedup();
                widths
            }
        }
    }
}

impl SweepSpec {
    pub fn point(&self, size: usize, seed: u64, is_planted: bool) -> Point {
        Point { axis: self.axis, size, seed, bug: self.bug, bug_layer: self.bug_layer, is_planted }
    }
}

impl Sweep {
    /// The next run to make. One seed goes through every size first, so the curves' shape shows early.
    pub fn next_point(&self) -> Option<Point> {
        for seed in self.first_seed..self.first_seed + SEEDS {
            for &size in &self.sizes {
                for is_planted in [false, true] {
                    let point = self.spec.point(size, seed, is_planted);
                    if !self.runs.iter().any(|(done, _)| *done == point) {
                        return Some(point);
                    }
                }
            }
        }
        None
    }

    pub fn leave_out(&mut self, size: usize, reason: String) {
        self.sizes.retain(|&other| other != size);
        self.runs.retain(|(point, _)| point.size != size);
        self.left_out.push((size, reason));
    }

    /// The runs of one curve that have a number.
    fn curve(&self, is_planted: bool) -> impl Iterator<Item = (Point, Spread)> {
        let runs = self.runs.iter().filter(move |(point, _)| point.is_planted == is_planted);
        runs.filter_map(|&(point, spread)| Some((point, spread?)))
    }

    /// One curve's seeds, taken together at each size.
    pub fn bands(&self, is_planted: bool) -> Vec<Band> {
        let mut bands = Vec::new();
        for &size in &self.sizes {
            let at_size = self.curve(is_planted).filter(|(point, _)| point.size == size);
            let mut values: Vec<f32> = at_size.map(|(_, spread)| spread.typical).collect();
            values.sort_by(f32::total_cmp);
            if let Some((&least, &most)) = values.first().zip(values.last()) {
                bands.push(Band { size, least, mean: values.iter().sum::<f32>() / values.len() as f32, most });
            }
        }
        bands
    }
}

/// The keys that a query typically spreads over, at one size and over all seeds.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Band {
    pub size: usize,
    pub least: f32,
    pub mean: f32,
    pub most: f32,
}
