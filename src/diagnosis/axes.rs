//! Whether a layer's weights sum to 1 along another axis than the keys.

use super::layer::Layer;
use super::observation::RowPlace;

pub fn columns_sum_to_one(layer: &Layer) -> bool {
    let tolerance = layer.site.rounding.sum_tolerance(layer.site.shape.queries);
    layer.measures().any(|row| row.allowed > 0) && layer.heads.iter().all(|head| head.column_error <= tolerance)
}

pub fn cells_sum_to_one_over_heads(layer: &Layer) -> bool {
    let shape = layer.site.shape;
    let tolerance = layer.site.rounding.sum_tolerance(shape.heads);
    let mut cells = 0;
    for item in 0..shape.items {
        let Some(query) = layer.site.queries_of(item).iter().rposition(|token| token.is_real()) else { continue };
        for query in [query / 2, query] {
            let mut sums = vec![0.0; shape.keys];
            for head in 0..shape.heads {
                layer.row(RowPlace { head, item, query }, &mut |row| row.add_to(&mut sums, 1.0));
            }
            // Masked cells are NaN or 0 in every head, and say nothing.
            for sum in sums.into_iter().filter(|&sum| sum > 0.0) {
                if (sum - 1.0).abs() > tolerance {
                    return false;
                }
                cells += 1;
            }
        }
    }
    shape.heads > 1 && cells > 2
}

/// Whether the weights sum to 1 along some other axis, or over a whole map.
pub fn is_normalised_another_way(layer: &Layer) -> bool {
    let shape = layer.site.shape;
    let is_one = |sum: f32, count: usize| (sum - 1.0).abs() <= layer.site.rounding.sum_tolerance(count);

    let map_total = |(item, head)| layer.measures_of(head, item).iter().map(|row| row.sum).sum();
    let over_map = shape.queries > 1 && layer.site.maps().all(|map| is_one(map_total(map), shape.queries * shape.keys));

    let mut over_items = vec![0.0; shape.keys];
    for item in 0..shape.items {
        layer.row(RowPlace { head: 0, item, query: shape.queries - 1 }, &mut |row| row.add_to(&mut over_items, 1.0));
    }
    let over_batch = over_items.iter().all(|&sum| is_one(sum, shape.items));

    over_map || over_batch || columns_sum_to_one(layer) || cells_sum_to_one_over_heads(layer)
}
