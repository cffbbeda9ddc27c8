//! One pass over each map, measuring everything that the diagnosis and the head statistics need.

use crate::diagnosis;
use crate::diagnosis::Rule;
use crate::figure::thumbnail::Thumbnail;
use crate::input::token::Token;
use crate::kernel::{add_scaled, parallel, summarize};
use crate::nn::Row;
use crate::trace::Trace;

/// How far from a query counts as local.
const NEAR: usize = 3;

#[derive(Debug, Clone, Copy)]
pub struct RowMeasure {
    /// Whether the query is a token and not padding.
    pub real: bool,
    pub sum: f32,
    pub least: f32,
    pub most: f32,
    pub entropy: f32,
    /// The keys that the masks and the pattern let it see.
    pub allowed: usize,
    /// Exact zeros that no mask accounts for.
    pub stray_zeros: usize,
    /// In a faulty row, those of them that lie between its first and last weight, and how many cells lie there.
    /// A mask that was not declared makes zeros too, but only at the ends.
    pub holes: (usize, usize),
    pub on_padding: f32,
    pub on_future: f32,
    pub fault: Option<Rule>,
}

impl RowMeasure {
    /// Whether it says anything about what the head does.
    pub fn counts(&self) -> bool {
        self.real && self.fault.is_none()
    }

    /// Entropy over ln(allowed keys): 1 is uniform and 0 is one-hot. A row with no choice has none.
    pub fn normalised_entropy(&self) -> Option<f32> {
        (self.allowed > 1 && self.entropy.is_finite())
            .then(|| (self.entropy / (self.allowed as f32).ln()).clamp(0.0, 1.0))
    }
}

/// Weight summed over the rows that count.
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
    /// Weight times distance.
    pub distance: f32,
}

/// One head, over the whole batch.
#[derive(Debug, Default)]
pub struct HeadSurvey {
    /// Item after item.
    pub rows: Vec<RowMeasure>,
    pub masses: Masses,
    /// The first item's most attended key.
    pub sink_key: usize,
    /// Whether the columns of some item sum to 1, as its rows should.
    pub columns_sum_to_one: bool,
    /// The query–key pairs that were computed.
    pub pairs: u64,
    /// Of the first item.
    pub thumbnail: Vec<f32>,
}

pub fn layer(trace: &Trace, layer: usize) -> Vec<HeadSurvey> {
    let mut heads = parallel::map(trace.shape.heads, |head| {
        let mut survey = HeadSurvey::default();
        (0..trace.shape.items).for_each(|item| survey.add_map(trace, layer, head, item));
        survey
    });
    diagnosis::rows::find_common_causes(&mut heads, trace);
    heads
}

/// What the masks say about one item's keys.
struct Keys {
    padding: Vec<usize>,
    /// How many real keys there are before each index.
    real_before: Vec<usize>,
}

impl Keys {
    fn new(tokens: &[Token]) -> Self {
        let padding = (0..tokens.len()).filter(|&key| !tokens[key].is_real()).collect();
        Self { padding, real_before: running_count(tokens.iter().map(Token::is_real)) }
    }

    fn measure(&self, row: Row, real: bool, horizon: usize) -> (RowMeasure, f32) {
        let summary = summarize(row.weights, row.query);
        let (allowed, on_padding, distance) = match row.keys {
            None => {
                (self.real_before[horizon], self.padding.iter().map(|&key| row.weights[key]).sum(), summary.distance)
            }
            Some(keys) => {
                // Only a model's run has a pattern, and its padding is at the end.
                let first_padding = self.padding.first().copied().unwrap_or(usize::MAX);
                let distance =
                    keys.iter().zip(row.weights).map(|(key, weight)| weight * key.abs_diff(row.query) as f32).sum();
                (row.within(0..first_padding).len(), row.within(first_padding..usize::MAX).iter().sum(), distance)
            }
        };
        let measure = RowMeasure {
            real,
            sum: summary.sum,
            least: summary.least,
            most: summary.most,
            entropy: summary.entropy,
            allowed,
            stray_zeros: summary.zeros.saturating_sub(row.weights.len() - allowed),
            holes: (0, 0),
            on_padding,
            on_future: summarize(row.within(horizon..usize::MAX), 0).sum,
            fault: None,
        };
        (measure, distance)
    }
}

fn holes(weights: &[f32], stray_zeros: usize) -> (usize, usize) {
    let kept = |weight: &f32| *weight != 0.0;
    let ends = weights.iter().position(kept).zip(weights.iter().rposition(kept));
    let inside = ends.and_then(|(first, last)| weights.get(first + 1..last)).unwrap_or_default();
    (inside.iter().filter(|weight| !kept(weight)).count().min(stray_zeros), inside.len())
}

fn running_count(flags: impl Iterator<Item = bool>) -> Vec<usize> {
    let mut count = 0;
    let after = flags.map(|flag| {
        count += usize::from(flag);
        count
    });
    std::iter::once(0).chain(after).collect()
}

impl HeadSurvey {
    fn add_map(&mut self, trace: &Trace, layer: usize, head: usize, item: usize) {
        let (queries, key_tokens) = (trace.queries_of(item), trace.keys_of(item));
        let (keys, tolerance) = (Keys::new(key_tokens), trace.rounding.sum_tolerance(key_tokens.len()));
        let split = trace.fusion_split();
        let mut thumbnail = (item == 0).then(|| Thumbnail::new(trace, 0));
        // Column sums over the rows that count, and over the others.
        let mut columns = [vec![0.0; key_tokens.len()], vec![0.0; key_tokens.len()]];
        trace.rows(layer, head, item, 0..queries.len(), &mut |row| {
            let (mut measure, distance) = keys.measure(row, queries[row.query].is_real(), trace.horizon(row.query));
            measure.fault = diagnosis::rows::judge(&measure, tolerance);
            if measure.counts() {
                self.masses.add(row, distance, split);
            } else {
                measure.holes = holes(row.weights, measure.stray_zeros);
            }
            let sums = &mut columns[usize::from(!measure.counts())];
            match row.keys {
                None => add_scaled(sums, 1.0, row.weights),
                Some(_) => row.cells().for_each(|(key, weight)| sums[key] += weight),
            }
            self.pairs += row.weights.len() as u64;
            self.rows.push(measure);
            thumbnail.iter_mut().for_each(|thumbnail| thumbnail.add(row));
        });

        let [counted, others] = &columns;
        let (sink_key, &sink) = counted.iter().enumerate().max_by(|a, b| a.1.total_cmp(b.1)).expect("a map has a key");
        self.masses.sink += sink;
        let tolerance = trace.rounding.sum_tolerance(queries.len());
        let mut real_keys = (0..key_tokens.len()).filter(|&key| key_tokens[key].is_real()).peekable();
        self.columns_sum_to_one |=
            real_keys.peek().is_some() && real_keys.all(|key| (counted[key] + others[key] - 1.0).abs() <= tolerance);
        if let Some(thumbnail) = thumbnail {
            (self.thumbnail, self.sink_key) = (thumbnail.finish(), sink_key);
        }
    }
}

impl Masses {
    fn add(&mut self, row: Row, distance: f32, split: Option<usize>) {
        let (on, query) = (|keys| row.within(keys).iter().sum::<f32>(), row.query);
        self.previous += on(query.saturating_sub(1)..query);
        self.own += on(query..query + 1);
        self.next += on(query + 1..query + 2);
        self.near += on(query.saturating_sub(NEAR)..query + NEAR + 1);
        self.crossing += split.map_or(0.0, |split| on(if query < split { split..usize::MAX } else { 0..split }));
        self.distance += distance;
    }
}

impl Trace {
    /// Where the text starts, if it shares its sequence with a picture or a sound.
    pub(crate) fn fusion_split(&self) -> Option<usize> {
        let batch = &self.record()?.batch;
        (batch.media.is_some() && !batch.ids.is_empty() && self.is_square()).then(|| batch.media_tokens())
    }
}
