//! Rows that sum to less than 1 by design. A learned sink, as in gpt-oss, is an extra key that the map leaves out.

use crate::diagnosis::axes::is_normalised_another_way;
use crate::diagnosis::evidence::Evidence;
use crate::diagnosis::finding::Rule;
use crate::diagnosis::layer::Layer;
use crate::diagnosis::observation::Observation;
use crate::trace::survey::RowMeasure;
use crate::trace::view::TraceView;

/// A mask applied after the softmax lowers sums too, but leaves whole the rows in which it hides nothing.
pub fn find(trace: TraceView) -> Option<Evidence> {
    if trace.run().is_some() {
        return None;
    }
    let mut sums = Sums::default();
    let mut first_layer = None;
    for layer in Layer::all(trace) {
        let tolerance = layer.sum_tolerance();
        for row in layer.real_measures() {
            if row.least < 0.0 || row.sum > 1.0 + tolerance {
                return None;
            }
            sums.add(row, tolerance);
        }
        first_layer = first_layer.or((sums.short_rows > 0).then_some(layer));
    }
    let layer = first_layer?;

    // A sink's share depends on the query. One constant sum comes from a constant factor.
    let sums_vary = sums.most_short - sums.least > layer.sum_tolerance();
    // Where every row has a masked key, nothing tells a sink from a late mask. Only decoders are known to have sinks.
    let fits_sinks = sums.short_whole_rows > 0 || (sums.whole_rows == 0 && layer.site.is_causal());
    let fits = 4 * sums.short_rows > sums.rows && sums_vary && fits_sinks && !is_normalised_another_way(&layer);
    if !fits {
        return None;
    }
    let seen = Observation::PartialRows { least: sums.least, also_unmasked: sums.short_whole_rows > 0 };
    Some(match layer.captured() {
        Some(captured) if captured.has_sink => {
            Evidence::measured(Rule::Design, layer.index, seen).observing(Observation::SoftmaxHasSink)
        }
        _ => Evidence::seen(Rule::PartialRows, layer.index, seen),
    })
}

/// A short row sums to less than 1. A whole one has no masked key.
#[derive(Default)]
struct Sums {
    rows: usize,
    short_rows: usize,
    whole_rows: usize,
    short_whole_rows: usize,
    /// The range of the short rows' sums.
    least: f32,
    most_short: f32,
}

impl Sums {
    fn add(&mut self, row: &RowMeasure, tolerance: f32) {
        let is_whole = row.least > 0.0;
        self.rows += 1;
        self.whole_rows += usize::from(is_whole);
        if row.sum < 1.0 - tolerance {
            self.least = if self.short_rows == 0 { row.sum } else { self.least.min(row.sum) };
            self.most_short = self.most_short.max(row.sum);
            self.short_rows += 1;
            self.short_whole_rows += usize::from(is_whole);
        }
    }
}
