//! Which pairs to draw as arcs.

use macro_rules_attribute::apply;

use super::palette::Scale;
use super::{Figure, Line};
use crate::config::choice;
use crate::kernel::larger;

/// Which sentence's queries and keys the arcs join.
#[apply(choice)]
pub enum Sentences {
    All,
    #[serde(rename = "a-a")]
    AToA,
    #[serde(rename = "a-b")]
    AToB,
    #[serde(rename = "b-a")]
    BToA,
    #[serde(rename = "b-b")]
    BToB,
}

/// Weaker arcs cannot be seen.
const FAINTEST: f32 = 0.01;
/// More than this is a grey fog, and slow to draw.
const MOST_ARCS: usize = 1500;
/// With more heads than this, all their arcs together are a fog.
const FEW_HEADS: usize = 3;
/// So each query then keeps only this many, unless it is drawn alone.
pub const KEPT_IN_A_CROWD: usize = 3;

pub fn is_crowd(figures: &[Figure]) -> bool {
    figures.len() > FEW_HEADS
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Arc {
    /// Which of the figures it is from.
    pub series: usize,
    /// Its ends, as places in the two columns.
    pub from: usize,
    pub to: usize,
    pub weight: f32,
}

impl Arc {
    /// Each head leaves a little apart from the others, so that none hides another. `room` is a row's, in pixels.
    pub fn offset(&self, heads: usize, room: f32) -> f32 {
        let spacing = (room / heads as f32).min(3.0);
        spacing * (self.series as f32 - (heads - 1) as f32 / 2.0)
    }
}

/// Two columns of tokens from figures that share their axes.
#[derive(Debug, Clone, PartialEq)]
pub struct Columns {
    /// The figures' rows that are shown, and their columns.
    pub queries: Vec<usize>,
    pub keys: Vec<usize>,
}

/// The weight that is drawn as a solid line.
pub fn full_weight(figures: &[Figure], scale: Scale) -> f32 {
    figures.iter().map(|figure| figure.full_weight(scale)).fold(f32::MIN_POSITIVE, larger)
}

impl Figure {
    /// Whether there is a sentence B to filter by.
    pub fn has_two_sentences(&self) -> bool {
        self.queries.iter().any(|line| line.token.segment > 0)
    }
}

impl Columns {
    pub fn new(figure: &Figure, sentences: Sentences) -> Self {
        let (from, to) = match sentences {
            _ if !figure.has_two_sentences() => (None, None),
            Sentences::All => (None, None),
            Sentences::AToA => (Some(0), Some(0)),
            Sentences::AToB => (Some(0), Some(1)),
            Sentences::BToA => (Some(1), Some(0)),
            Sentences::BToB => (Some(1), Some(1)),
        };
        let within = |lines: &[Line], segment: Option<u32>| {
            (0..lines.len())
                .filter(|&line| segment.is_none_or(|segment| lines[line].token.segment == segment))
                .collect()
        };
        Self { queries: within(&figure.queries, from), keys: within(&figure.keys, to) }
    }

    /// The places in the longer column.
    pub fn places(&self) -> usize {
        self.queries.len().max(self.keys.len())
    }

    /// The strongest arcs that start at some places of the left column.
    pub fn arcs(&self, figures: &[Figure], places: std::ops::Range<usize>) -> Vec<Arc> {
        let is_thinned = is_crowd(figures) && places.len() > 1;
        let mut arcs = Vec::new();
        for from in places {
            let mut own = self.arcs_from(figures, from);
            if is_thinned {
                keep_strongest(&mut own, KEPT_IN_A_CROWD);
            }
            arcs.append(&mut own);
        }
        keep_strongest(&mut arcs, MOST_ARCS);
        arcs
    }

    fn arcs_from(&self, figures: &[Figure], from: usize) -> Vec<Arc> {
        let mut arcs = Vec::new();
        for (series, figure) in figures.iter().enumerate() {
            // A broad row over hundreds of keys has no weight as high as the usual floor.
            let floor = FAINTEST.min(figure.most / 4.0);
            let row = figure.row(self.queries[from]);
            let strong = self.keys.iter().enumerate().filter(|&(_, &key)| row[key] > floor);
            arcs.extend(strong.map(|(to, &key)| Arc { series, from, to, weight: row[key] }));
        }
        arcs
    }
}

fn keep_strongest(arcs: &mut Vec<Arc>, count: usize) {
    if arcs.len() > count {
        arcs.sort_by(|a, b| b.weight.total_cmp(&a.weight));
        arcs.truncate(count);
    }
}
