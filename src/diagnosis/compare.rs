//! Where two traces first differ, and which known mistake would explain it.

use serde::{Deserialize, Serialize};

use crate::config::Bug;
use crate::diagnosis::{Finding, Rule, catalogue};
use crate::error::{Result, ensure};
use crate::figure::thumbnail::larger;
use crate::nn::Row;
use crate::trace::Trace;

/// Two correct f32 implementations differ by about 4e-6, and the wrong GELU by 1e-3.
const TOLERANCE: f32 = 1e-4;

/// How two traces differ. Rows of padding queries are left out.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "js", derive(tsify::Tsify))]
#[non_exhaustive]
pub struct Comparison {
    /// Empty if they agree; else one `mismatch`, at the first layer and head that differ.
    pub findings: Vec<Finding>,
    /// The largest difference in each head, by layer and then by head.
    pub differences: Vec<Vec<f32>>,
    /// The difference that was allowed: 1e-4, and more for 16-bit or rounded files.
    pub tolerance: f32,
    /// The mistake that reproduces the first layer that differs, if one does.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub bug: Option<Bug>,
}

/// The largest difference, which is infinite where only one side is NaN, and the item and query that have it.
type Gap = (f32, usize, usize);

/// Walks one item's map.
type Walk<'a> = &'a dyn Fn(usize, &mut dyn FnMut(Row));

impl Trace {
    /// Compares every map with another trace's. If one of the two is a model's run, known bugs are tried on that model.
    pub fn compare(&self, other: &Self) -> Result<Comparison> {
        ensure!(
            self.shape == other.shape,
            InvalidInput,
            "These cannot be compared, because their shapes differ: {}, and {}.",
            self.shape,
            other.shape
        );
        self.reserve_maps(1)?;
        let tolerance = TOLERANCE + 2.0 * (self.rounding.cell_error() + other.rounding.cell_error());
        let gap = |layer, head| {
            self.gap(other, layer, head, &|item, visit| self.rows(layer, head, item, 0..self.shape.queries, visit))
        };
        let gaps = (0..self.shape.layers).map(|layer| (0..self.shape.heads).map(|head| gap(layer, head)).collect());
        let gaps: Vec<Vec<Gap>> = gaps.collect::<Result<_>>()?;
        let differences = gaps.iter().map(|layer| layer.iter().map(|gap| gap.0).collect()).collect();
        let mut comparison = Comparison { findings: Vec::new(), differences, tolerance, bug: None };

        let differing = |layer: usize| Some((layer, gaps[layer].iter().position(|gap| gap.0 > tolerance)?));
        let Some((layer, head)) = (0..gaps.len()).find_map(differing) else { return Ok(comparison) };
        comparison.bug = self.reproduce(other, layer, tolerance).or_else(|| other.reproduce(self, layer, tolerance));
        let (size, item, row) = gaps[layer][head];
        let by = if size.is_finite() {
            format!("by {size:.1e}, where {tolerance:.0e} is allowed")
        } else {
            "by NaN".to_owned()
        };
        let place = format!("Layer {layer}, head {head} is the first to differ: in row {row}, {by}.");
        let (message, advice) = match comparison
            .bug
            .map(|bug| (bug, (catalogue::entry(bug).title, catalogue::entry(bug).advice)))
        {
            Some((bug, (cause, fix))) => (format!("{place} {cause} ({bug}) reproduces the whole layer."), fix),
            None if layer == 0 => (
                place,
                "No known bug reproduces it. Check that both had the same input and weights, then the embeddings, positions, \
                 masks, number of heads and norm order.",
            ),
            None => (
                place,
                "No known bug reproduces it. The maps before it agree, so look at what follows them: the merging of the heads, \
                 the output projection, the residuals, LayerNorm and its eps, and the activation.",
            ),
        };
        let finding = Finding::new(Rule::Mismatch, message, advice).in_layer(layer);
        comparison.findings.push(Finding { head: Some(head), row: Some(row), item: Some(item), ..finding });
        Ok(comparison)
    }

    /// How far the rows that `ours` gives are from the same head of `other`.
    fn gap(&self, other: &Self, layer: usize, head: usize, ours: Walk) -> Result<Gap> {
        let (mut worst, mut dense) = ((0.0, 0, 0), vec![0.0; self.shape.keys]);
        for item in 0..self.shape.items {
            let theirs = other.attention(layer, head, item)?;
            ours(item, &mut |row| {
                if !self.queries_of(item)[row.query].is_real() || !other.queries_of(item)[row.query].is_real() {
                    return;
                }
                dense.fill(0.0);
                row.spread(&mut dense);
                let apart =
                    |(&a, &b): (&f32, &f32)| if a == b || (a.is_nan() && b.is_nan()) { 0.0 } else { (a - b).abs() };
                let size = dense.iter().zip(&theirs[row.query * dense.len()..]).map(apart).fold(0.0, larger);
                let size = if size.is_nan() { f32::INFINITY } else { size };
                if size > worst.0 {
                    worst = (size, item, row.query);
                }
            });
        }
        Ok(worst)
    }

    /// The layers before `layer` agree, so its input was the same on both sides and the kept queries and keys will do.
    fn reproduce(&self, other: &Self, layer: usize, tolerance: f32) -> Option<Bug> {
        let record = self.record()?;
        [Bug::NoScale, Bug::ScaleDModel, Bug::NoTranspose, Bug::NoRoot, Bug::MaskForgotten].into_iter().find(|&bug| {
            let mut wiring = record.wiring.clone();
            catalogue::plant(&mut wiring, bug, None, &record.encoder.config);
            (0..self.shape.heads).all(|head| {
                let ours: Walk = &|item, visit| {
                    record.rewired(layer, head, item, &wiring).for_each_row(0..self.shape.queries, visit)
                };
                self.gap(other, layer, head, ours).is_ok_and(|gap| gap.0 <= tolerance)
            })
        })
    }
}
