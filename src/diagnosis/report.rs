//! The report on one trace.

use serde::{Deserialize, Serialize};

use super::catalogue;
use super::coverage::{self, Coverage, Topic};
use super::evidence::{Evidence, Fact, Strength};
use super::examine;
use super::finding::{Finding, Level, Rule, Unchecked};
use super::layer::Layer;
use super::live;
use super::resolve;
use super::rows::RowFaults;
use super::rules::saturation;
use super::stats::{self, HeadStats, LayerStats};
use super::summary::{Caveat, Spread, Summary};
use super::training::TrainingFault;
use super::wording::{self, Context};
use crate::trace::measured::Measured;
use crate::trace::{SiteKind, Trace};

/// What the checks found. A clean report says what was checked, never that the model is correct.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "js", derive(tsify::Tsify))]
#[non_exhaustive]
pub struct Report {
    /// The worst of the findings.
    #[serde(default)]
    pub level: Level,
    /// Whether every row is valid, how many heads are sparse, and what was not tested, in plain words.
    pub verdict: String,
    /// Errors, warnings and then notes; named causes before symptoms. They cover a decoder and cross-attention too.
    pub findings: Vec<Finding>,
    /// By layer, then by head.
    pub heads: Vec<Vec<HeadStats>>,
    pub layers: Vec<LayerStats>,
    /// The errors and warnings that this input could have shown.
    pub checked: Vec<Rule>,
    /// Those that it could not, and why.
    #[serde(default)]
    pub unchecked: Vec<Unchecked>,
    /// A live model as built, in a few lines. Empty for any other trace.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub design: String,
    #[serde(default)]
    headline: String,
}

impl Report {
    /// With no verdict yet, and nothing on heads or layers.
    fn new(findings: Vec<Finding>, coverage: &[Coverage], capture: Option<&Measured>, context: Context) -> Self {
        let (checked, unchecked): (Vec<_>, Vec<_>) = coverage.iter().partition(|coverage| coverage.is_tested());
        let mut lacking = coverage::untested(coverage);
        // Whoever checks a live model can give it another input, so what this one lacks is part of the answer.
        // So are the steps of attention that a check could not read.
        let were_forms_read = capture.is_some_and(|capture| !capture.design.is_empty());
        lacking.retain(|topic| match topic {
            Topic::PaddingMasks | Topic::Causality | Topic::Cache => capture.is_some(),
            Topic::Scale | Topic::Heads => were_forms_read,
            _ => false,
        });
        Self {
            headline: wording::summary::headline(&findings, &lacking),
            design: capture.map_or_else(String::new, |capture| wording::design::describe(&capture.design)),
            level: resolve::level(&findings),
            findings,
            checked: checked.iter().map(|coverage| coverage.rule).collect(),
            unchecked: unchecked
                .iter()
                .map(|coverage| wording::coverage::unchecked(coverage, capture, context))
                .collect(),
            ..Self::default()
        }
    }

    /// The report on a function of which only inputs and outputs were seen.
    #[doc(hidden)]
    pub fn without_maps(capture: &Measured) -> Self {
        let mut evidence = Vec::new();
        live::add_clues(&mut evidence, capture, SiteKind::default());
        let findings = resolve::findings(evidence, Context::default());
        let coverage = Coverage::without_maps(capture);
        let (headline, verdict) = wording::summary::without_maps(&findings, &coverage::untested(&coverage));
        Self { headline, verdict, ..Self::new(findings, &coverage, Some(capture), Context::default()) }
    }

    /// A comparison tests one rule, and all else by the way.
    fn answer_comparison(&mut self, capture: &Measured, untested: &[Topic]) {
        let lacks_padding = untested.contains(&Topic::PaddingMasks);
        (self.headline, self.verdict) = wording::summary::of_comparison(&self.findings, capture, lacks_padding);
        self.checked = vec![Rule::Differs];
        self.unchecked.retain(|unchecked| lacks_padding && unchecked.rule == Rule::PaddingLeak);
    }

    /// The answer in a few words.
    pub fn headline(&self) -> String {
        self.headline.clone()
    }
}

/// A trace's report, and what it was made from. A verdict joins that with other evidence.
pub struct Examination {
    pub report: Report,
    pub evidence: Vec<Evidence>,
    pub(super) summary: Summary,
    untested: Vec<Topic>,
}

impl Examination {
    pub fn of(trace: &Trace) -> Self {
        let evidence = examine::evidence(trace, None);
        let findings = resolve::findings(evidence.clone(), Context::of(trace));
        let (summary, mut heads) = measure(trace);
        mark_faults(trace, &mut heads, &findings);

        let coverage = Coverage::of(trace);
        let untested = coverage::untested(&coverage);
        let layers = (0..trace.layers()).map(|layer| trace.layer_stats(layer)).collect();
        let report = Report { heads, layers, ..Report::new(findings, &coverage, trace.measured(), Context::of(trace)) };
        let mut examination = Self { report, evidence, summary, untested };
        examination.report.verdict = examination.sentences(None);
        if let Some(capture) = trace.measured().filter(|capture| capture.is_comparison()) {
            examination.report.answer_comparison(capture, &examination.untested);
        }
        examination
    }

    pub(super) fn caveat(&self) -> Option<Caveat> {
        self.summary.caveat(&self.evidence, &self.report.findings)
    }

    /// The verdict on these maps. It leaves out their fault's title if the `headline` is about the same.
    pub fn sentences(&self, headline: Option<&Finding>) -> String {
        self.on_maps(headline).sentences()
    }

    /// The first of those sentences, if there is a fault.
    pub(super) fn fault_in_words(&self, headline: Option<&Finding>) -> Option<String> {
        let on_maps = self.on_maps(headline);
        on_maps.fault.map(|_| on_maps.on_rows())
    }

    /// The last of them.
    pub(super) fn untested_in_words(&self) -> Option<String> {
        wording::coverage::not_tested(self.on_maps(None).untested)
    }

    fn on_maps(&self, headline: Option<&Finding>) -> wording::summary::OnMaps<'_> {
        let findings = &self.report.findings;
        let fault = findings.first().filter(|first| first.is_fault());
        let subject = |finding: &Finding| finding.cause.ok_or(finding.rule);
        wording::summary::OnMaps {
            summary: &self.summary,
            fault,
            with_title: fault.map(subject) != headline.map(subject),
            rows_fall_short: findings.iter().any(|finding| matches!(finding.rule, Rule::PartialRows | Rule::NoRows)),
            caveat: self.caveat(),
            // An error must be mended first, and can hide anything.
            untested: if self.report.level == Level::Error { &[] } else { &self.untested },
        }
    }
}

/// The summary of every kind of attention, and the heads of the first.
fn measure(trace: &Trace) -> (Summary, Vec<Vec<HeadStats>>) {
    let mut summary = Summary::default();
    let mut heads = Vec::new();
    for layer in trace.views().flat_map(Layer::all) {
        let faults = RowFaults::of(&layer);
        let of_layer = stats::of_heads(&layer, &faults);
        summary.add(&layer, &faults, &of_layer);
        heads.extend((layer.trace.kind() == trace.kind()).then_some(of_layer));
    }
    (summary, heads)
}

/// Gives each head the rule of the finding that it has a part in.
fn mark_faults(trace: &Trace, heads: &mut [Vec<HeadStats>], findings: &[Finding]) {
    let findings = findings.iter().filter(|finding| finding.site == trace.kind());
    let is_saturated = findings.clone().any(|finding| finding.rule == Rule::Saturated);
    for (layer, heads) in Layer::all(trace.view()).zip(heads) {
        let rule_behind = |symptom: Rule| {
            let explains = |cause| catalogue::entry(cause).explains.contains(&symptom);
            let mut earlier = findings.clone().filter(|finding| finding.layer <= Some(layer.index));
            earlier.find(|finding| finding.cause.is_some_and(explains)).map_or(symptom, |finding| finding.rule)
        };
        for (head, stats) in heads.iter_mut().enumerate() {
            let saturated = || (is_saturated && saturation::has_part(&layer, head)).then_some(Rule::Saturated);
            stats.fault = stats.fault.map(rule_behind).or_else(saturated);
        }
    }
}

impl Trace {
    /// Measures every row, and says what is wrong with the model.
    pub fn report(&self) -> Report {
        Examination::of(self).report
    }

    /// The verdict's measure of sparsity, without the rest of the diagnosis.
    pub(crate) fn spread(&self) -> Option<Spread> {
        let (summary, _) = measure(self);
        summary.spread()
    }
}

/// The findings about a training run, or about one backward pass.
pub fn of_training(faults: impl IntoIterator<Item = TrainingFault>) -> Vec<Finding> {
    let evidence = faults.into_iter().map(|fault| {
        Evidence::new(fault.symptom.rule(), Strength::Measured, fault.symptom.layer()).stating(Fact::Training(fault))
    });
    resolve::findings(evidence.collect(), Context::default())
}
