//! What each rule needs, and so which rules a trace can put to the test.

use super::finding::Rule;
use super::layer::Layer;
use super::rules::{input, positions, saturation};
use crate::config::Norm;
use crate::trace::Trace;
use crate::trace::measured::{Measured, Obstacle, Skipped};
use crate::trace::view::TraceView;

/// A part of a model, as a verdict names it among what was not tested.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Topic {
    Rows,
    PaddingMasks,
    Causality,
    Saturation,
    Scale,
    Heads,
    Residuals,
    Norms,
    Chain,
    Positions,
    Batch,
    Cache,
    OtherLayers,
    Output,
}

/// What a rule needs, and a trace may lack.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Lack {
    RealRows,
    FiniteRows,
    Padding,
    /// The model is built to see both ways.
    CausalMask,
    /// Nothing says whether it is meant to.
    KnownCausality,
    LongInput,
    /// Only a function's inputs and outputs were seen.
    Maps,
    Scores,
    States,
    /// A capture has only the maps, unless experiments ran.
    Experiments,
    Reference,
    Norm,
    SecondLayer,
    RepeatedToken,
    /// The input is vectors, which bring their own positions or none.
    Tokens,
}

struct Check {
    rule: Rule,
    topic: Topic,
    lack: fn(TraceView) -> Option<Lack>,
}

const fn check(rule: Rule, topic: Topic, lack: fn(TraceView) -> Option<Lack>) -> Check {
    Check { rule, topic, lack }
}

/// The errors and warnings that a report looks for.
const CHECKS: &[Check] = &[
    check(Rule::NonFinite, Topic::Rows, |_| None),
    check(Rule::RawScores, Topic::Rows, rows),
    check(Rule::AllOneRow, Topic::Rows, rows),
    check(Rule::WrongAxis, Topic::Rows, rows),
    check(Rule::Dropout, Topic::Rows, rows),
    check(Rule::ZeroRow, Topic::Rows, rows),
    check(Rule::RowSum, Topic::Rows, rows),
    check(Rule::InvertedMask, Topic::PaddingMasks, padding),
    check(Rule::PaddingLeak, Topic::PaddingMasks, padding),
    check(Rule::FutureLeak, Topic::Causality, causal_mask),
    check(Rule::HiddenKeys, Topic::Rows, rows),
    check(Rule::Flattened, Topic::Rows, rows),
    check(Rule::HeadsScrambled, Topic::Heads, |trace| Some(without_experiments(trace, Lack::Reference))),
    check(Rule::Saturated, Topic::Saturation, long_input),
    check(Rule::ScoreScale, Topic::Scale, |trace| rows(trace).or(unless(trace.run().is_some(), Lack::Scores))),
    check(Rule::Residual, Topic::Residuals, states),
    check(Rule::Unnormalised, Topic::Norms, norms),
    check(Rule::Unchained, Topic::Chain, |trace| unless(trace.layers() > 1, Lack::SecondLayer).or(states(trace))),
    check(Rule::NoPositions, Topic::Positions, places),
];

/// Those of the rules that only a live model can break, and that a verdict names if they were not tested.
const LIVE_TOPICS: &[(Rule, Topic)] = &[(Rule::ItemsMix, Topic::Batch), (Rule::CacheDiffers, Topic::Cache)];

fn unless(has_it: bool, lack: Lack) -> Option<Lack> {
    (!has_it).then_some(lack)
}

fn without_experiments(trace: TraceView, lack: Lack) -> Lack {
    if trace.capture.is_some() { Lack::Experiments } else { lack }
}

fn rows(trace: TraceView) -> Option<Lack> {
    let has_finite_row = Layer::all(trace).any(|layer| layer.real_measures().next().is_some());
    unless(input::has_real_row(trace), Lack::RealRows).or(unless(has_finite_row, Lack::FiniteRows))
}

fn padding(trace: TraceView) -> Option<Lack> {
    let reaches_padding = Layer::all(trace).any(|layer| layer.measures().any(|row| row.reaches_padding));
    rows(trace).or(unless(reaches_padding, Lack::Padding))
}

fn causal_mask(trace: TraceView) -> Option<Lack> {
    let lack = if trace.run().is_some() { Lack::CausalMask } else { Lack::KnownCausality };
    rows(trace).or(unless(Layer::all(trace).any(|layer| layer.site.is_causal()), lack))
}

fn long_input(trace: TraceView) -> Option<Lack> {
    let is_long = Layer::all(trace).any(|layer| saturation::long_items(&layer).contains(&true));
    rows(trace).or(unless(is_long, Lack::LongInput))
}

fn states(trace: TraceView) -> Option<Lack> {
    rows(trace).or(unless(trace.run().is_some(), without_experiments(trace, Lack::States)))
}

fn norms(trace: TraceView) -> Option<Lack> {
    states(trace).or_else(|| unless(trace.run()?.config().norm != Norm::None, Lack::Norm))
}

fn places(trace: TraceView) -> Option<Lack> {
    let is_vectors = trace.run().is_some_and(|run| run.batch().ids.is_empty());
    let lack = if is_vectors { Lack::Tokens } else { Lack::RepeatedToken };
    rows(trace).or_else(|| unless(positions::can_judge(trace), lack))
}

/// Whether one rule was put to the test. It was if it lacks nothing, and none of its experiments was skipped.
#[derive(Debug)]
pub struct Coverage<'a> {
    pub rule: Rule,
    topic: Option<Topic>,
    pub lack: Option<Lack>,
    pub skipped: Vec<&'a Skipped>,
}

impl<'a> Coverage<'a> {
    /// One for each rule. It is enough if one kind of attention has what a rule needs.
    pub fn of(trace: &'a Trace) -> Vec<Self> {
        let lack_of = |check: &Check| Some(trace.views().map(check.lack).collect::<Option<Vec<Lack>>>()?[0]);
        Self::with(lack_of, trace.measured())
    }

    pub fn without_maps(capture: &'a Measured) -> Vec<Self> {
        Self::with(|_| Some(Lack::Maps), Some(capture))
    }

    fn with(lack_of: impl Fn(&Check) -> Option<Lack>, capture: Option<&'a Measured>) -> Vec<Self> {
        let of_check = |check: &Check| Self {
            rule: check.rule,
            topic: Some(check.topic),
            lack: lack_of(check),
            skipped: Vec::new(),
        };
        let mut all: Vec<Self> = CHECKS.iter().map(of_check).collect();
        if let Some(capture) = capture {
            let is_mentioned = |rule: &Rule| {
                let mut ids = capture.tested.iter().chain(capture.skipped.iter().map(|skipped| &skipped.rule));
                *rule == Rule::ItemsMix || ids.any(|id| id == rule.name())
            };
            for rule in Rule::ALL.iter().copied().filter(is_mentioned) {
                if CHECKS.iter().all(|check| check.rule != rule) {
                    let topic = LIVE_TOPICS.iter().find(|(listed, _)| *listed == rule).map(|&(_, topic)| topic);
                    all.push(Self { rule, topic, lack: Some(Lack::Experiments), skipped: Vec::new() });
                }
            }
            all.iter_mut().for_each(|coverage| coverage.add_experiments(capture));
        }
        all
    }

    fn add_experiments(&mut self, capture: &'a Measured) {
        self.skipped = capture.skipped.iter().filter(|skipped| skipped.rule == self.rule.name()).collect();
        if capture.tested.iter().any(|id| id == self.rule.name()) {
            self.lack = None;
        }
    }

    pub fn is_tested(&self) -> bool {
        self.lack.is_none() && self.skipped.is_empty()
    }

    /// Whether the model has no such part.
    fn is_moot(&self) -> bool {
        let has_no_such_part =
            |skipped: &&Skipped| matches!(skipped.obstacle, Obstacle::DeclaredNotCausal | Obstacle::OneLayer);
        self.skipped.iter().any(has_no_such_part)
            || matches!(self.lack, Some(Lack::CausalMask | Lack::Norm | Lack::SecondLayer))
    }
}

/// The parts of the model that no rule has tested.
pub fn untested(coverage: &[Coverage]) -> Vec<Topic> {
    let mut topics: Vec<Topic> = coverage.iter().filter_map(|coverage| coverage.topic).collect();
    topics.sort();
    topics.dedup();
    topics.retain(|&topic| {
        let mut rules = coverage.iter().filter(|coverage| coverage.topic == Some(topic));
        rules.all(|coverage| !coverage.is_tested() && !coverage.is_moot())
    });
    topics
}
