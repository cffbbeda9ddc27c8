//! A softmax that is missing, that runs along the wrong axis, or that is applied twice.

use super::Sign;
use crate::config::Cause;
use crate::diagnosis::Rule;
use crate::diagnosis::evidence::{Evidence, RowPlace, Suspects};
use crate::diagnosis::layer::Layer;
use crate::diagnosis::rows::RowFaults;
use crate::kernel::{larger, smaller, softmax};
use crate::nn::Row;

/// Along another axis, a mask of −∞ gives NaN, and a finite one hides nothing.
const WRONG_AXIS_SYMPTOMS: &[Rule] = &[
    Rule::WrongAxis,
    Rule::RowSum,
    Rule::NonFinite,
    Rule::AllOneRow,
    Rule::ZeroRow,
    Rule::PaddingLeak,
    Rule::FutureLeak,
];
/// How far a run's weights may be from the same softmax, computed again.
const SAME_WEIGHT: f32 = 2e-6;

pub fn left_out(_: &Layer, faults: &RowFaults) -> Option<Sign> {
    let explains = &[Rule::RawScores, Rule::RowSum, Rule::ZeroRow];
    let sign = Sign { evidence: None, suspects: Suspects::default(), explains, rule: None, row: None };
    faults.has(Rule::RawScores).then_some(sign)
}

pub fn over_heads(layer: &Layer, faults: &RowFaults) -> Option<Sign> {
    let fits = has_wrong_softmax(layer, faults) && cells_sum_to_one_over_heads(layer);
    fits.then(|| {
        Sign::new(Evidence::CellsSumOverHeads, Cause::SoftmaxOverHeads, WRONG_AXIS_SYMPTOMS).or_else(Rule::WrongAxis)
    })
}

pub fn over_queries(layer: &Layer, faults: &RowFaults) -> Option<Sign> {
    let fits = layer.site.shape.queries > 1 && columns_sum_to_one(layer) && has_wrong_softmax(layer, faults);
    fits.then(|| {
        Sign::new(Evidence::ColumnsSumToOne, Cause::SoftmaxOverQueries, WRONG_AXIS_SYMPTOMS).or_else(Rule::WrongAxis)
    })
}

/// A softmax along an axis of length 1 makes every weight 1.
pub fn over_one_value(layer: &Layer, faults: &RowFaults) -> Option<Sign> {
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
    let could_be_batch = shape.items == 1 && layer.trace.record().is_none();
    let suspects = match causes[..] {
        [only] if !could_be_batch => only.into(),
        _ => Suspects::any_of(&causes),
    };
    Some(Sign { evidence: None, suspects, explains: &[Rule::AllOneRow, Rule::RowSum], rule: None, row: None })
}

fn has_wrong_softmax(layer: &Layer, faults: &RowFaults) -> bool {
    let wrong_sums = [Rule::WrongAxis, Rule::RowSum, Rule::NonFinite].into_iter().any(|rule| faults.has(rule));
    wrong_sums || sample(layer).is_some_and(|sample| sample.differs() && !sample.is_softmax_twice())
}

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
                layer.trace.rows(layer.index, head, item, query..query + 1, &mut |row| row.add_to(&mut sums, 1.0));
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

/// One row of a run, beside the softmax of its scores.
struct Sample {
    place: RowPlace,
    weights: Vec<f32>,
    expected: Vec<f32>,
}

fn sample(layer: &Layer) -> Option<Sample> {
    layer.trace.record()?;
    let place = layer.widest_row()?;
    let mut scores = layer.head(place.head, place.item)?.scores(place.query);
    softmax(&mut scores, 1.0);

    let mut sample = Sample { place, weights: Vec::new(), expected: Vec::new() };
    layer.trace.rows(layer.index, place.head, place.item, place.query..place.query + 1, &mut |row| {
        sample.weights = row.weights.to_vec();
        sample.expected = row.cells().map(|(key, _)| scores[key]).collect();
    });
    Some(sample)
}

impl Sample {
    /// Large scores lose digits, so this allows far more than [`SAME_WEIGHT`] in a sharp row.
    fn differs(&self) -> bool {
        let most = self.expected.iter().copied().fold(0.0, larger);
        let least = self.expected.iter().copied().fold(1.0, smaller);
        largest_gap(&self.weights, &self.expected) > SAME_WEIGHT + 0.02 * (most - least)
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

/// The second softmax gives masked keys e⁰, like any other small weight.
const TWICE_SYMPTOMS: &[Rule] = &[Rule::PaddingLeak, Rule::FutureLeak];

pub fn twice(layer: &Layer, _: &RowFaults) -> Option<Sign> {
    let sign = |evidence| Sign::new(evidence, Cause::SoftmaxTwice, TWICE_SYMPTOMS).or_else(Rule::Flattened);
    if layer.trace.record().is_none() {
        let (place, largest) = bounded_ratio(layer)?;
        return Some(sign(Evidence::RatioBounded { largest }).at(place));
    }
    let sample = sample(layer).filter(|sample| sample.differs() && sample.is_softmax_twice())?;
    Some(sign(Evidence::SoftmaxOfScoresTwice).at(sample.place))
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
