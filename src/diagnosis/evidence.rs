//! What every source hands to the resolver: the maps, a run, a live model, a replay and training alike.

use super::catalogue::{self, Entry};
use super::finding::Rule;
use super::observation::{Observation, RowPlace};
use super::replayed::Replayed;
use super::training::TrainingFault;
use crate::config::Cause;
use crate::trace::measured::Stack;
use crate::trace::{Remark, SiteKind};

/// How something is known. Where two sources speak of one fault, the stronger stands.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Strength {
    SeenInMaps,
    /// From scores, states or experiments.
    Measured,
    /// By running the weights again.
    Reproduced,
}

/// Each becomes a sentence.
#[derive(Debug, Clone)]
pub enum Fact {
    /// With the layer that it is about. That can be a later one than the evidence's, once a symptom has joined its cause.
    Observed(Observation, Option<usize>),
    Replayed(Replayed),
    Read(Remark),
    Training(TrainingFault),
}

#[derive(Debug, Clone)]
pub struct Evidence {
    pub rule: Rule,
    pub strength: Strength,
    pub facts: Vec<Fact>,
    pub suspects: Suspects,

    /// Whether it is about the trace that this one is compared with.
    pub is_of_other_side: bool,
    pub site: SiteKind,
    pub layer: Option<usize>,
    pub row: Option<RowPlace>,
    pub module: Option<String>,
    pub stack: Stack,

    /// The rules that it accounts for, besides those that its suspects do.
    pub explains: Vec<Rule>,
    /// It accounts for nothing from this layer on.
    pub until_layer: Option<usize>,
    /// Whether nearly any fault leaves this behind, so that it is news only where none has gone before.
    pub is_aftermath: bool,
    /// Whether it is known to be harmless, whatever its rule.
    pub is_expected: bool,
}

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Suspects {
    /// Set if the evidence singles one out.
    pub cause: Option<Cause>,
    pub alternatives: Vec<Cause>,
}

impl From<Cause> for Suspects {
    fn from(cause: Cause) -> Self {
        Self::named(cause, &[])
    }
}

impl Suspects {
    pub fn named(cause: Cause, alternatives: &[Cause]) -> Self {
        Self { cause: Some(cause), alternatives: alternatives.to_vec() }
    }

    /// The evidence fits these, and singles out none.
    pub fn any_of(causes: &[Cause]) -> Self {
        Self { cause: None, alternatives: causes.to_vec() }
    }

    /// What the catalogue makes of an observation. Causes that it shows alike are one computation here.
    fn behind(seen: &Observation) -> Self {
        let shown = catalogue::entries().filter(|entry| (entry.is_shown_by)(seen));
        let suggested =
            catalogue::entries().filter(|entry| !(entry.is_shown_by)(seen) && (entry.is_suggested_by)(seen));
        let mut shown = shown.map(|entry| entry.cause);
        Self { cause: shown.next(), alternatives: shown.chain(suggested.map(|entry| entry.cause)).collect() }
    }

    /// The entries of the named cause, or else of all that it may be.
    pub fn entries(&self) -> Vec<&'static Entry> {
        let causes = if self.cause.is_some() { self.cause.as_slice() } else { &self.alternatives };
        causes.iter().map(|&cause| catalogue::entry(cause)).collect()
    }
}

impl Evidence {
    /// With no fact yet.
    pub fn new(rule: Rule, strength: Strength, layer: impl Into<Option<usize>>) -> Self {
        Self {
            rule,
            strength,
            facts: Vec::new(),
            suspects: Suspects::default(),
            is_of_other_side: false,
            site: SiteKind::default(),
            layer: layer.into(),
            row: None,
            module: None,
            stack: Stack::new(),
            explains: Vec::new(),
            until_layer: None,
            is_aftermath: false,
            is_expected: false,
        }
    }

    pub fn seen(rule: Rule, layer: impl Into<Option<usize>>, observation: Observation) -> Self {
        Self::new(rule, Strength::SeenInMaps, layer).observing(observation)
    }

    pub fn measured(rule: Rule, layer: impl Into<Option<usize>>, observation: Observation) -> Self {
        Self::new(rule, Strength::Measured, layer).observing(observation)
    }

    pub fn replayed(rule: Rule, layer: impl Into<Option<usize>>, replayed: Replayed) -> Self {
        Self::new(rule, Strength::Reproduced, layer).stating(Fact::Replayed(replayed))
    }

    /// Adds an observation. One that names a cause takes the place of earlier suspects, and others add to them.
    pub fn observing(mut self, observation: Observation) -> Self {
        let suspects = Suspects::behind(&observation);
        if suspects.cause.is_some() {
            self.suspects = suspects;
        } else {
            self.suspects.alternatives.extend(suspects.alternatives);
        }
        let fact = Fact::Observed(observation, self.layer);
        self.stating(fact)
    }

    pub fn stating(mut self, fact: Fact) -> Self {
        self.facts.push(fact);
        self
    }

    /// For suspects that depend on more than the observations.
    pub fn blaming(self, suspects: impl Into<Suspects>) -> Self {
        Self { suspects: suspects.into(), ..self }
    }

    pub fn explaining(self, rules: &[Rule]) -> Self {
        Self { explains: rules.to_vec(), ..self }
    }

    pub fn at(self, row: RowPlace) -> Self {
        Self { row: Some(row), ..self }
    }

    pub fn into_aftermath(self) -> Self {
        Self { is_aftermath: true, ..self }
    }

    /// The same as a note, which blames nothing and accounts for nothing.
    pub fn into_design(self) -> Self {
        Self { rule: Rule::Design, suspects: Suspects::default(), explains: Vec::new(), ..self }
    }

    pub fn observations(&self) -> impl Iterator<Item = &Observation> {
        self.facts.iter().filter_map(|fact| if let Fact::Observed(seen, _) = fact { Some(seen) } else { None })
    }
}
