//! One pass over each map, measuring what most rules and all head statistics need.

use super::induction::{Induction, Repeats};
use super::thumbnail::Thumbnail;
use super::{Site, Trace};
use crate::input::token::Token;
use crate::kernel::{parallel, summarize, total};
use crate::nn::Row;

/// How far from a query counts as local.
const NEAR: usize = 3;

#[derive(Debug, Clone, Copy)]
pub struct RowMeasure {
    /// Whether the query is a token and not padding.
    pub real: bool,
    /// Whether only the padding mask stands between it and some padding key.
    pub reaches_padding: bool,
    /// Not finite if any weight is not.
    pub sum: f32,
    pub least: f32,
    pub most: f32,
    /// That of the row divided by its sum.
    pub entropy: f32,
    /// The keys that the masks and the pattern let it see.
    pub allowed: u32,
    /// The keys that have weight.
    pub weighted: u32,
    pub on_padding: f32,
    pub on_future: f32,
}

impl RowMeasure {
    /// Whether it says where the head looks. A wrong sum or a leak does not change that.
    pub fn counts(&self) -> bool {
        self.real && self.sum.is_finite() && self.sum > 0.0 && self.least >= 0.0
    }

    /// The keys that it could choose from. Where a mask failed, that is more than it was allowed.
    pub fn choices(&self) -> u32 {
        self.allowed.max(self.weighted)
    }

    /// Exact zeros that no mask accounts for.
    pub fn stray_zeros(&self) -> u32 {
        self.allowed.saturating_sub(self.weighted)
    }

    /// The share of the row on its strongest key.
    pub fn peak(&self) -> f32 {
        self.most / self.sum
    }

    /// Entropy over ln(choices): 1 is uniform and 0 is one-hot. A row with no choice has none.
    pub fn normalised_entropy(&self) -> Option<f32> {
        let entropy = self.entropy / (self.choices() as f32).ln();
        (self.choices() > 1 && entropy.is_finite()).then(|| entropy.clamp(0.0, 1.0))
    }
}

/// Shares of a row, summed over the rows that count.
#[derive(Debug, Clone, Default)]
pub struct Masses {
    pub previous: f32,
    pub own: f32,
    pub next: f32,
    pub near: f32,
    /// On each item's most attended key.
    pub sink: f32,
    /// From text to media, and back.
    pub crossing: f32,
    /// Share times distance.
    pub distance: f32,
}

/// One head, over the whole batch.
#[derive(Debug, Default)]
pub struct HeadSurvey {
    /// Item after item.
    pub rows: Vec<RowMeasure>,
    /// The mean normalised entropy. `None` if no row that counts had more than one key to choose from.
    pub entropy: Option<f32>,
    pub masses: Masses,
    pub induction: Induction,
    /// Each item's most attended key.
    pub sink_keys: Vec<usize>,
    /// The furthest that the column of a real key is from summing to 1. Infinite if one holds NaN.
    pub column_error: f32,
    /// The query–key pairs that were computed.
    pub pairs: u64,
    /// Of the first item.
    pub thumbnail: Vec<f32>,
}

pub fn layer(trace: &Trace, layer: usize) -> Vec<HeadSurvey> {
    let shape = trace.site(layer).shape;
    let repeats: Vec<Option<Repeats>> = (0..shape.items).map(|item| Repeats::of(trace, layer, item)).collect();
    parallel::map(shape.heads, |head| {
        let mut survey = HeadSurvey { rows: Vec::with_capacity(shape.items * shape.queries), ..HeadSurvey::default() };
        for (item, repeats) in repeats.iter().enumerate() {
            survey.add_map(trace, layer, head, item, repeats.as_ref());
        }
        survey.entropy = super::flow::mean(survey.counted().filter_map(RowMeasure::normalised_entropy));
        survey
    })
}

/// What the padding mask says about one item's keys.
struct Keys {
    padding: Vec<usize>,
    /// How many real keys there are before each index.
    real_before: Vec<usize>,
}

impl Keys {
    fn new(tokens: &[Token]) -> Self {
        let mut padding = Vec::new();
        let mut real_before = vec![0];
        for (key, token) in tokens.iter().enumerate() {
            if !token.is_real() {
                padding.push(key);
            }
            real_before.push(key + 1 - padding.len());
        }
        Self { padding, real_before }
    }

    /// The row's measure, and Σ weight · distance.
    fn measure(&self, row: Row, site: &Site, item: usize) -> (RowMeasure, f32) {
        // A query is not always among its own keys.
        let first_key = row.first_of_run().filter(|&first| first <= row.query);
        let summary = summarize(row.weights, row.query - first_key.unwrap_or(0));
        let horizon = site.horizon(row.query);
        let mut allowed = self.real_before[horizon];
        let mut on_padding = 0.0;
        let distance = match first_key {
            Some(_) => summary.distance,
            None => row.cells().map(|(key, weight)| weight * key.abs_diff(row.query) as f32).sum(),
        };
        let future = row.within(horizon..usize::MAX);
        if row.keys.is_some() {
            // Only a model's run has a pattern, and its padding is at the end.
            let first_padding = self.padding.first().copied().unwrap_or(usize::MAX);
            allowed = row.within(0..first_padding.min(horizon)).len();
            on_padding = row.within(first_padding..usize::MAX).iter().sum();
        } else {
            on_padding += self.padding.iter().map(|&key| row.weights[key]).sum::<f32>();
        }
        let measure = RowMeasure {
            real: site.queries_of(item)[row.query].is_real(),
            reaches_padding: row.within(0..horizon).len() > allowed,
            sum: summary.sum,
            least: summary.least,
            most: summary.most,
            // With s the sum, H(w/s) = H(w)/s + ln s.
            entropy: (summary.entropy / summary.sum + summary.sum.ln()).max(0.0),
            allowed: allowed as u32,
            weighted: (row.weights.len() - summary.zeros) as u32,
            on_padding,
            on_future: total(future),
        };
        (measure, distance)
    }
}

impl HeadSurvey {
    fn add_map(&mut self, trace: &Trace, layer: usize, head: usize, item: usize, repeats: Option<&Repeats>) {
        let site = trace.site(layer);
        let key_tokens = site.keys_of(item);
        let keys = Keys::new(key_tokens);
        let fusion_split = trace.fusion_split();
        let mut thumbnail = (item == 0).then(|| Thumbnail::new(site, 0));
        let mut column_sums = vec![0.0; key_tokens.len()];
        let mut column_shares = vec![0.0; key_tokens.len()];

        trace.all_rows(layer, head, item, &mut |row| {
            let (measure, distance) = keys.measure(row, site, item);
            if measure.counts() {
                self.masses.add(row, measure.sum, distance, fusion_split);
                row.add_to(&mut column_shares, 1.0 / measure.sum);
                if let Some(weight) = repeats.and_then(|repeats| repeats.weight(row)) {
                    self.induction.add(weight / measure.sum);
                }
            }
            row.add_to(&mut column_sums, 1.0);
            self.pairs += row.weights.len() as u64;
            self.rows.push(measure);
            if let Some(thumbnail) = &mut thumbnail {
                thumbnail.add(row);
            }
        });

        for (sum, token) in column_sums.iter().zip(key_tokens) {
            if token.is_real() {
                let error = if sum.is_nan() { f32::INFINITY } else { (sum - 1.0).abs() };
                self.column_error = self.column_error.max(error);
            }
        }
        let by_share = |a: &usize, b: &usize| column_shares[*a].total_cmp(&column_shares[*b]);
        let sink_key = (0..key_tokens.len()).max_by(by_share).expect("a map has a key");
        self.masses.sink += column_shares[sink_key];
        self.sink_keys.push(sink_key);
        if let Some(thumbnail) = thumbnail {
            self.thumbnail = thumbnail.finish();
        }
    }

    /// The rows that say where the head looks.
    pub fn counted(&self) -> impl Iterator<Item = &RowMeasure> {
        self.rows.iter().filter(|row| row.counts())
    }
}

impl Masses {
    fn add(&mut self, row: Row, sum: f32, distance: f32, fusion_split: Option<usize>) {
        let share_of = |keys| total(row.within(keys)) / sum;
        let query = row.query;
        self.previous += share_of(query.saturating_sub(1)..query);
        self.own += share_of(query..query + 1);
        self.next += share_of(query + 1..query + 2);
        self.near += share_of(query.saturating_sub(NEAR)..query + NEAR + 1);
        self.distance += distance / sum;
        if let Some(split) = fusion_split {
            let other_side = if query < split { split..usize::MAX } else { 0..split };
            self.crossing += share_of(other_side);
        }
    }
}
