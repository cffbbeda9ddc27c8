//! Rows that sum to less than 1 by design. A learned sink, as in gpt-oss, is an extra key that the map leaves out.

use crate::diagnosis::Rule;
use crate::diagnosis::evidence::{Evidence, Observation};
use crate::diagnosis::layer::Layer;
use crate::diagnosis::signs::softmax;
use crate::trace::Trace;

/// A mask applied after the softmax lowers sums too, but leaves whole the rows in which it hides nothing.
pub fn find(trace: &Trace) -> Option<Observation> {
    if trace.record().is_some() {
        return None;
    }
    let mut first_layer = None;
    let mut whole_sums = Vec::new();
    let mut short_rows = 0;
    for layer in Layer::all(trace) {
        let tolerance = layer.sum_tolerance();
        for row in layer.real_measures() {
            if row.least < 0.0 || row.sum > 1.0 + tolerance {
                return None;
            }
            if row.least > 0.0 {
                let is_short = row.sum < 1.0 - tolerance;
                whole_sums.push(row.sum);
                short_rows += usize::from(is_short);
                first_layer = first_layer.or(is_short.then_some(layer));
            }
        }
    }
    let layer = first_layer?;
    let least = whole_sums.iter().copied().fold(1.0, f32::min);
    let most = whole_sums.iter().copied().fold(0.0, f32::max);

    // A sink's share depends on the query. One constant sum comes from a constant factor.
    let sums_vary = most - least > 2.0 * layer.sum_tolerance();
    let fits = 2 * short_rows > whole_sums.len() && sums_vary && !is_normalised_another_way(&layer);
    fits.then(|| Observation::new(Rule::PartialRows, layer.index, Evidence::PartialRows { least, most }))
}

/// Whether the weights sum to 1 along some other axis, or over a whole map.
fn is_normalised_another_way(layer: &Layer) -> bool {
    let shape = layer.site.shape;
    let is_one = |sum: f32, count: usize| (sum - 1.0).abs() <= layer.site.rounding.sum_tolerance(count);

    let map_total = |(item, head)| layer.measures_of(head, item).iter().map(|row| row.sum).sum();
    let over_map = shape.queries > 1 && layer.site.maps().all(|map| is_one(map_total(map), shape.queries * shape.keys));

    let mut over_items = vec![0.0; shape.keys];
    for item in 0..shape.items {
        let last_query = shape.queries - 1;
        layer.trace.rows(layer.index, 0, item, last_query..shape.queries, &mut |row| row.add_to(&mut over_items, 1.0));
    }
    let over_batch = over_items.iter().all(|&sum| is_one(sum, shape.items));

    over_map || over_batch || softmax::columns_sum_to_one(layer) || softmax::cells_sum_to_one_over_heads(layer)
}
