//! A softmax that is missing, that runs along the wrong axis, or that is applied twice.

use crate::config::Cause;
use crate::diagnosis::axes::{cells_sum_to_one_over_heads, columns_sum_to_one};
use crate::diagnosis::catalogue::WRONG_AXIS_SYMPTOMS;
use crate::diagnosis::evidence::{Evidence, Strength, Suspects};
use crate::diagnosis::finding::Rule;
use crate::diagnosis::layer::Layer;
use crate::diagnosis::observation::{Observation, RowPlace};
use crate::diagnosis::rows::RowFaults;
use crate::kernel::{larger, smaller, softmax};
use crate::nn::Row;

/// How far a run's weights may be from the same softmax, computed again.
const SAME_WEIGHT: f32 = 2e-6;

/// Rows of scores that look like ones or zeros, or that happen to sum to 1, are as wrong as their neighbours.
pub fn left_out(layer: &Layer, faults: &RowFaults) -> Option<Evidence> {
    let lookalikes =
        &[Rule::RawScores, Rule::AllOneRow, Rule::ZeroRow, Rule::RowSum, Rule::PaddingLeak, Rule::FutureLeak];
    let evidence = Evidence::new(Rule::RawScores, Strength::SeenInMaps, layer.index).explaining(lookalikes);
    faults.has(Rule::RawScores).then_some(evidence)
}

pub fn over_heads(layer: &Layer, faults: &RowFaults) -> Option<Evidence> {
    let fits = has_wrong_softmax(layer, faults) && cells_sum_to_one_over_heads(layer);
    fits.then(|| Evidence::seen(Rule::WrongAxis, layer.index, Observation::CellsSumOverHeads))
}

pub fn over_queries(layer: &Layer, faults: &RowFaults) -> Option<Evidence> {
    let fits = layer.site.shape.queries > 1 && columns_sum_to_one(layer) && has_wrong_softmax(layer, faults);
    fits.then(|| Evidence::seen(Rule::WrongAxis, layer.index, Observation::ColumnsSumToOne))
}

/// No one line of code does that to some heads and not to others, so it names no cause.
pub fn over_queries_in_some_head(layer: &Layer, faults: &RowFaults) -> Option<Evidence> {
    let tolerance = layer.site.rounding.sum_tolerance(layer.site.shape.queries);
    let has_wrong_axis =
        |head: usize| layer.heads[head].column_error <= tolerance && faults.of_head(head).contains(&Some(Rule::RowSum));
    let evidence = Evidence::new(Rule::WrongAxis, Strength::SeenInMaps, layer.index).explaining(WRONG_AXIS_SYMPTOMS);
    (0..layer.heads.len()).any(has_wrong_axis).then_some(evidence)
}

/// A softmax along an axis of length 1 makes every weight 1.
pub fn over_one_value(layer: &Layer, faults: &RowFaults) -> Option<Evidence> {
    if !faults.has(Rule::AllOneRow) {
        return None;
    }
    let shape = layer.site.shape;
    let mut causes = Vec::new();
    if layer.real_measures().all(|row| row.most == 1.0) {
        causes.extend((shape.heads == 1).then_some(Cause::SoftmaxOverHeads));
        causes.extend((shape.queries == 1).then_some(Cause::SoftmaxOverQueries));
    }
    // In a file, a batch of one is such an axis too.
    let could_be_batch = shape.items == 1 && layer.trace.run().is_none();
    let suspects = match causes[..] {
        [only] if !could_be_batch => only.into(),
        _ => Suspects::any_of(&causes),
    };
    let evidence = Evidence::new(Rule::AllOneRow, Strength::SeenInMaps, layer.index);
    Some(evidence.explaining(&[Rule::AllOneRow, Rule::RowSum]).blaming(suspects))
}

fn has_wrong_softmax(layer: &Layer, faults: &RowFaults) -> bool {
    let wrong_sums = faults.has(Rule::RowSum) || faults.has(Rule::NonFinite);
    wrong_sums || sample(layer).is_some_and(|sample| sample.differs() && !sample.is_softmax_twice())
}

/// One row of a run, beside the softmax of its scores.
struct Sample {
    place: RowPlace,
    weights: Vec<f32>,
    expected: Vec<f32>,
    /// How far rounding can have moved a score. That moves a weight by as large a share of itself.
    score_error: f32,
}

fn sample(layer: &Layer) -> Option<Sample> {
    layer.trace.run()?;
    let place = layer.widest_row()?;
    let head = layer.head(place.head, place.item)?;
    let mut scores = head.scores(place.query);
    softmax(&mut scores, 1.0);

    let mut sample = Sample { place, weights: Vec::new(), expected: Vec::new(), score_error: 0.0 };
    layer.row(place, &mut |row| {
        sample.weights = row.weights.to_vec();
        sample.expected = row.cells().map(|(key, _)| scores[key]).collect();
        sample.score_error = row.cells().map(|(key, _)| head.score_error(place.query, key)).fold(0.0, larger);
    });
    Some(sample)
}

impl Sample {
    fn differs(&self) -> bool {
        let most = self.expected.iter().copied().fold(0.0, larger);
        let least = self.expected.iter().copied().fold(1.0, smaller);
        let allowed = SAME_WEIGHT + 0.02 * (most - least) + self.score_error * most;
        largest_gap(&self.weights, &self.expected) > allowed
    }

    fn is_softmax_twice(&self) -> bool {
        let mut again = self.expected.clone();
        softmax(&mut again, 1.0);
        largest_gap(&self.weights, &again) < 0.01 * largest_gap(&self.weights, &self.expected) + 1e-7
    }
}

fn largest_gap(a: &[f32], b: &[f32]) -> f32 {
    a.iter().zip(b).map(|(a, b)| (a - b).abs()).fold(0.0, larger)
}

pub fn twice(layer: &Layer, _: &RowFaults) -> Option<Evidence> {
    let (place, seen) = match layer.trace.run() {
        None => bounded_ratio(layer).map(|(place, largest)| (place, Observation::RatioBounded { largest }))?,
        Some(_) => {
            let sample = sample(layer).filter(|sample| sample.differs() && sample.is_softmax_twice())?;
            (sample.place, Observation::SoftmaxOfScoresTwice)
        }
    };
    Some(Evidence::seen(Rule::Flattened, layer.index, seen).at(place))
}

/// After two softmaxes, ln(w / least w) is the first one's result, less its least value. So these logarithms sum to
/// at most 1 in every row, to nearly 1 in a sharp row, and to exactly 1 in a row with a masked key.
/// A single softmax has no reason to stop there.
fn bounded_ratio(layer: &Layer) -> Option<(RowPlace, f32)> {
    const LEAST_KEYS: u32 = 4;
    const LEAST_SHARP_ROWS: usize = 6;
    let rounding = layer.site.rounding;
    if layer.real_measures().any(|row| row.least > 0.0 && row.most > 3.0 * row.least) {
        return None;
    }

    let mut bounded = true;
    let mut rows = 0;
    let mut sharp_rows = 0;
    let mut leaking_rows = 0;
    let mut exact_rows = 0;
    let mut sharpest = (RowPlace::default(), 0.0);
    layer.for_each_row(|place, measure, row| {
        if !bounded || !measure.counts() {
            return;
        }
        let (least, log_sum) = log_ratios(row);
        let log_peak = (measure.most / least).ln();
        let cell_error = 2.0 * rounding.error_of(least) / least;
        let sum_error = 1e-3 + measure.weighted as f32 * cell_error;
        bounded = log_peak <= 1.0 + 1e-3 + cell_error && log_sum <= 1.0 + sum_error && cell_error < 0.05;

        // Where rounding blurs the sum, only a nearly one-hot first softmax tells.
        let least_peak = if sum_error > 0.2 { 0.9 } else { 0.35 };
        rows += 1;
        sharp_rows += usize::from(measure.weighted >= LEAST_KEYS && log_peak >= least_peak && log_sum >= 0.93);
        if measure.on_padding + measure.on_future > 0.0 {
            leaking_rows += 1;
            exact_rows += usize::from(log_sum >= 1.0 - sum_error);
        }
        if log_peak > sharpest.1 {
            sharpest = (place, log_peak);
        }
    });
    let (place, log_peak) = sharpest;
    let has_sharp_rows = sharp_rows >= LEAST_SHARP_ROWS && 20 * sharp_rows >= rows;
    let leaks_are_exact = leaking_rows > 0 && exact_rows == leaking_rows;
    (bounded && (has_sharp_rows || leaks_are_exact)).then(|| (place, log_peak.exp()))
}

/// The least weight above 0, and Σ ln(w / least) over the weights above 0.
fn log_ratios(row: Row) -> (f32, f32) {
    let weights = row.weights.iter().filter(|&&weight| weight > 0.0);
    let least = weights.clone().copied().fold(f32::INFINITY, smaller);
    (least, weights.map(|weight| (weight / least).ln()).sum())
}
