//! Dropout zeroes some weights and multiplies the others by 1/(1 − p).

use crate::diagnosis::evidence::Evidence;
use crate::diagnosis::finding::Rule;
use crate::diagnosis::layer::Layer;
use crate::diagnosis::observation::Observation;
use crate::diagnosis::rows::RowFaults;
use crate::kernel::larger;
use crate::trace::flow::mean;

pub fn sign(layer: &Layer, faults: &RowFaults) -> Option<Evidence> {
    if !faults.has(Rule::RowSum) {
        return None;
    }
    if let Some(rate) = rate(layer) {
        return Some(Evidence::seen(Rule::Dropout, layer.index, Observation::DropoutRate { rate }));
    }
    let undecided = |seen| Evidence::seen(Rule::RowSum, layer.index, seen);
    if highest_sum(layer) < 1.5 && sums_scatter_around_one(layer) {
        return Some(undecided(Observation::SumsScatterAroundOne));
    }
    // In a tiny map, dropout may happen to hit nothing.
    let cells: u64 = layer.real_measures().map(|row| u64::from(row.allowed)).sum();
    let highest = highest_sum(layer);
    let all_equal = layer.real_measures().all(|row| row.sum > highest - layer.sum_tolerance());
    let fits = cells < 100 && all_equal && highest > 1.0 && highest <= 2.01;
    fits.then(|| undecided(Observation::EqualSumsAboveOne))
}

/// In the mean of several heads, the zeros are gone.
fn sums_scatter_around_one(layer: &Layer) -> bool {
    let sums = layer.real_measures().map(|row| row.sum);
    let tolerance = layer.sum_tolerance();
    let count = sums.clone().count();
    let above = sums.clone().filter(|&sum| sum > 1.0 + tolerance).count();
    let below = sums.clone().filter(|&sum| sum < 1.0 - tolerance).count();
    let is_centred = mean(sums).is_some_and(|mean| (mean - 1.0).abs() < 0.1);
    is_centred && 6 * above.min(below) >= count
}

fn highest_sum(layer: &Layer) -> f32 {
    layer.real_measures().map(|row| row.sum).fold(0.0, larger)
}

/// The p of dropout, if a layer's sums look like its work.
fn rate(layer: &Layer) -> Option<f32> {
    let tolerance = layer.sum_tolerance();
    let rows = layer.real_measures();
    let count = rows.clone().count() as f32;
    let highest = highest_sum(layer);
    // The mean of the sums is 1 but for chance, and a lone sum deviates by less than 1 at any p up to a half.
    let mean_sum = rows.clone().map(|row| row.sum).sum::<f32>() / count;
    let is_centred = (mean_sum - 1.0).abs() < 0.02 + 1.5 / count.sqrt();
    if highest <= 1.0 + tolerance || !is_centred {
        return None;
    }

    // A row that lost nothing sums to exactly 1/(1 − p), and no row sums to more.
    let is_highest = |sum: f32| sum > highest - 2.0 * tolerance * highest;
    let rate_from_highest = 1.0 - 1.0 / highest;
    let whole_rows = rows.clone().filter(|row| row.stray_zeros() == 0);
    if whole_rows.clone().any(|row| !is_highest(row.sum)) {
        return None;
    }
    let some_row_lost_weight = rows.clone().any(|row| row.stray_zeros() > 0 && !is_highest(row.sum));
    let faulty = rows.clone().filter(|row| (row.sum - 1.0).abs() > tolerance).count() as f32;
    if !some_row_lost_weight || faulty < 0.3 * count {
        return None;
    }
    if whole_rows.clone().count() >= 2 {
        return Some(rate_from_highest);
    }

    let hole_share = hole_share(layer)?;
    // Other faults, in a map with a pattern of zeros, would pass for a rate that nobody uses.
    if hole_share > 0.55 || rate_from_highest > hole_share + 0.2 {
        return None;
    }
    let at_highest = rows.filter(|row| is_highest(row.sum)).count() as f32;
    let has_whole_rows = whole_rows.count() > 0 || at_highest > 2.0 + 0.02 * count;
    Some(if has_whole_rows && tolerance <= 1e-3 { rate_from_highest } else { hole_share })
}

/// The share of zeros between a row's first and last weight. A mask that was not declared makes zeros too, but only at the ends.
fn hole_share(layer: &Layer) -> Option<f32> {
    let mut holes = 0_u64;
    let mut cells = 0_u64;
    layer.for_each_row(|_, measure, row| {
        let has_weight = |weight: &f32| *weight != 0.0;
        let first = row.weights.iter().position(has_weight);
        let last = row.weights.iter().rposition(has_weight);
        let (Some(first), Some(last), true) = (first, last, measure.counts()) else { return };
        let inside = row.weights.get(first + 1..last).unwrap_or_default();
        let zeros = inside.iter().filter(|weight| !has_weight(weight)).count() as u64;
        holes += zeros.min(u64::from(measure.stray_zeros()));
        cells += inside.len() as u64;
    });
    (holes > 0).then(|| holes as f32 / cells as f32)
}
