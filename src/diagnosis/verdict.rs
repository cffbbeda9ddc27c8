//! One answer from everything that is known: attention, comparison and training.

use serde::{Deserialize, Serialize};

use super::layer::Layer;
use super::rows::RowFaults;
use super::rules::saturation;
use super::stats::{HeadStats, SPARSE};
use super::{Comparison, Finding, Level, Report, Rule, Severity, wording};
use crate::trace::Trace;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Verdict {
    pub level: Level,
    /// A few words that follow from the level, and name the first fault.
    pub headline: String,
    pub detail: String,
    /// The fault that the headline names.
    pub first: Option<Finding>,
}

impl Verdict {
    /// A comparison that could not be made holds the reason.
    pub fn of(report: &Report, comparison: Option<&Result<Comparison, String>>, training: &[Finding]) -> Self {
        Self::without_repeating(report, &report.verdict, comparison, training)
    }

    /// `untitled` is the report's verdict without the title of its fault. It is used if the headline has that title.
    pub fn without_repeating(
        report: &Report,
        untitled: &str,
        comparison: Option<&Result<Comparison, String>>,
        training: &[Finding],
    ) -> Self {
        let compared = comparison.and_then(|result| result.as_ref().ok());
        let differences = compared.map_or(&[][..], |comparison| &comparison.findings);
        let all = differences.iter().chain(training).chain(&report.findings);

        let level = match Level::of(all.clone()) {
            Level::Ok if comparison.is_some_and(Result::is_err) => Level::Warning,
            level => level,
        };
        let worst = all.clone().find(|finding| finding.is_fault() && Level::of([*finding]) == level);
        // That two runs differ says less than a named cause, or than what is wrong with the rows.
        let is_vague = worst.is_some_and(|finding| finding.rule == Rule::Mismatch && finding.cause.is_none());
        let says_more = |finding: &&Finding| finding.cause.is_some() || finding.severity == Severity::Error;
        let first = report.findings.first().filter(|finding| is_vague && says_more(finding)).or(worst);
        let is_in_headline = first.map(Finding::title) == wording::summary::worst(&report.findings).map(Finding::title);
        let on_attention = if is_in_headline { untitled } else { &report.verdict };
        Self {
            level,
            headline: wording::summary::headline(level, first),
            detail: wording::summary::detail(on_attention, comparison, training),
            first: first.cloned(),
        }
    }
}

/// The numbers behind both halves of the usual advice: is every row valid, and is attention sparse?
#[derive(Debug, Default)]
pub struct Summary {
    pub judged_rows: usize,
    pub faulty_rows: usize,
    pub heads: usize,
    pub sparse_heads: usize,
    /// The effective keys of each head that had a choice.
    pub spreads: Vec<f32>,
    /// The rows that say where a head looks.
    pub counted_rows: usize,
    /// The keys that those could choose from, in all.
    pub choices: u64,
    /// The entropy that they would have if they were flat, in all.
    pub flat_entropy: f64,
    /// How many of encoder, decoder and cross attention it covers.
    pub kinds: usize,
    /// Whether a layer is mostly one-hot, on an input too short to tell why.
    pub may_be_saturated: bool,
    /// How long the model was trained here.
    pub training_steps: usize,
}

/// How many keys a query typically spreads over: the median of the heads' effective keys.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Spread {
    pub typical: f32,
    /// The keys that a query can choose from, on average.
    pub keys: f32,
    /// What `typical` would be if every row were flat. It is below `keys` where rows differ in length.
    pub flat: f32,
}

impl Summary {
    /// `None` if no valid row had more than one key to choose from.
    pub fn spread(&self) -> Option<Spread> {
        let mut spreads = self.spreads.clone();
        spreads.sort_by(f32::total_cmp);
        let median = spreads.get(spreads.len() / 2)?;
        let keys = self.choices as f32 / self.counted_rows as f32;
        // The one is a median and the other a mean, so in a ragged batch they could cross.
        let flat = (self.flat_entropy / self.counted_rows as f64).exp() as f32;
        Some(Spread { typical: median.min(keys), keys, flat })
    }

    pub fn add(&mut self, trace: &Trace, faults: &[RowFaults], heads: &[Vec<HeadStats>]) {
        for layer in Layer::all(trace) {
            self.judged_rows += layer.measures().filter(|row| row.real || !row.sum.is_finite()).count();
            self.faulty_rows += faults[layer.index].total();
            self.may_be_saturated |= saturation::is_in_doubt(&layer);
            for (survey, stats) in layer.heads.iter().zip(&heads[layer.index]) {
                self.heads += 1;
                if survey.entropy.is_some() {
                    self.sparse_heads += usize::from(stats.entropy < SPARSE);
                    self.spreads.push(stats.effective_keys);
                }
                self.counted_rows += survey.counted().count();
                self.choices += survey.counted().map(|row| u64::from(row.choices())).sum::<u64>();
                self.flat_entropy +=
                    survey.counted().map(|row| f64::from((row.choices().max(1) as f32).ln())).sum::<f64>();
            }
        }
        self.kinds += 1;
        self.training_steps = trace.training_steps();
    }
}

impl Trace {
    /// The verdict's measure of sparsity, without the rest of the diagnosis.
    pub(crate) fn spread(&self) -> Option<Spread> {
        let mut summary = Summary::default();
        for part in self.parts() {
            let faults: Vec<RowFaults> = Layer::all(part).map(|layer| RowFaults::of(&layer)).collect();
            let heads: Vec<_> = (0..part.layers()).map(|layer| part.head_stats(layer)).collect();
            summary.add(part, &faults, &heads);
        }
        summary.spread()
    }

    pub(super) fn training_steps(&self) -> usize {
        let training = self.record().and_then(|record| record.encoder.config.training.as_ref());
        training.map_or(0, |training| training.steps)
    }
}
