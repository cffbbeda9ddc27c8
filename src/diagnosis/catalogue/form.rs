//! One way to make a mistake, and the switches that it sets.

use std::ops::Range;

use super::entry::{Entry, OtherForm, Planting, Remedy};
use super::list::{entries, entry};
use super::need::Need;
use crate::config::{Bug, Config};
use crate::language::Message;
use crate::nn::Wiring;
use crate::nn::wiring::{InputWiring, LayerWiring};

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Form {
    pub bug: Bug,
    /// An index into the entry's other forms. `None` is the form that Break it plants.
    other: Option<usize>,
}

/// The switches before the layers, and those of one layer.
#[derive(Debug, Default, PartialEq)]
pub struct Switches {
    pub input: InputWiring,
    pub layer: LayerWiring,
}

impl Form {
    pub fn usual(bug: Bug) -> Self {
        Self { bug, other: None }
    }

    /// The usual forms in the catalogue's order, and then the others.
    pub fn all() -> impl Iterator<Item = Self> {
        let bugs = entries().filter_map(Entry::bug);
        let others_of = |bug| (0..entry(bug).other_forms.len()).map(move |index| Self { bug, other: Some(index) });
        bugs.clone().map(Self::usual).chain(bugs.flat_map(others_of))
    }

    pub fn entry(self) -> &'static Entry {
        entry(self.bug)
    }

    fn other(self) -> Option<&'static OtherForm> {
        Some(&self.entry().other_forms[self.other?])
    }

    fn planting(self) -> Planting {
        self.other().map_or(self.entry().planting, |other| other.planting)
    }

    pub fn name(self) -> Message {
        self.other().map_or(OtherForm::USUAL.name, |other| other.name)
    }

    pub fn needs(self) -> Option<Need> {
        self.other().and_then(|other| other.needs).or(self.entry().needs)
    }

    pub fn remedy(self, config: Option<&Config>) -> Remedy {
        match self.other() {
            Some(other) if !other.remedies.is_empty() => self.entry().remedy_among(other.remedies, config),
            _ => self.entry().remedy(config),
        }
    }

    pub fn acts_on_input(self) -> bool {
        !self.entry().fits_one_layer()
    }

    pub fn plant(self, wiring: &mut Wiring, layers: Range<usize>, config: &Config) {
        match self.planting() {
            Planting::Input(switch) => switch(&mut wiring.input),
            Planting::Layer(switch) => {
                for layer in &mut wiring.layers[layers] {
                    switch(layer, config);
                }
            }
            Planting::Impossible => {}
        }
    }

    pub fn switches(self, config: &Config) -> Switches {
        self.set(Switches::default(), config)
    }

    fn set(self, mut switches: Switches, config: &Config) -> Switches {
        match self.planting() {
            Planting::Input(switch) => switch(&mut switches.input),
            Planting::Layer(switch) => switch(&mut switches.layer, config),
            Planting::Impossible => {}
        }
        switches
    }

    /// Whether both are mistakes in the same line of code, so that no layer can make both.
    pub fn excludes(self, other: Self, config: &Config) -> bool {
        let undoes = |first: Self, second: Self| second.set(first.switches(config), config) == second.switches(config);
        self.bug == other.bug || undoes(self, other) || undoes(other, self)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::Cause;

    #[test]
    fn every_cause_has_one_entry_and_every_form_switches_of_its_own() {
        assert_eq!(entries().count(), Cause::ALL.len());
        for &cause in Cause::ALL {
            let entry = entry(cause);
            assert!(
                entry.title != Message::NONE && entry.advice != Message::NONE && entry.wrong != entry.right,
                "{cause}"
            );
            assert_eq!(entry.bug().is_none(), matches!(entry.planting, Planting::Impossible), "{cause}");
            assert_eq!(entry.bug().is_none(), entry.steps.is_empty(), "{cause}");
        }
        let config = Config { heads: 4, causal: true, ..Config::default() };
        let mut seen = vec![Switches::default()];
        for form in Form::all() {
            let switches = form.switches(&config);
            assert!(!seen.contains(&switches), "{form:?}");
            seen.push(switches);
        }
    }
}
