//! Checks a user's code, a step at a time: fits a correct encoder to their weights, input and attention.

use std::rc::Rc;

use super::events::{Checked, Failure};
use super::files::real_keys;
use super::requests::{Case, Source, Subject};
use super::run::Traced;
use super::store::Store;
use crate::Model;
use crate::config::Options;
use crate::diagnosis::Verdict;
use crate::import::lengths_of;

pub const PADS_ON_THE_LEFT: &str =
    "These cannot be compared: the file has padding before a real token, and a run here pads only at the end.";

/// What a check found.
pub struct Fit {
    pub checked: Checked,
    /// The correct encoder that fits best, and its run on the user's input.
    pub model: Model,
    pub reference: Option<Rc<Traced>>,
}

pub struct Checking {
    pub case: Case,
    done: Fit,
}

impl Checking {
    pub fn start(case: &Case, store: &mut Store) -> Result<Self, Failure> {
        let attention = store.imported(case.attention, &case.import)?;
        if lengths_of(&real_keys(&attention)).is_none() {
            return Err(Failure { message: PADS_ON_THE_LEFT.into(), part: None });
        }
        let options = Options { heads: case.options.heads.or(Some(attention.heads())), ..case.options.clone() };
        let model = store.model(&Source::Loaded { key: case.weights, options, roles: case.roles.clone() })?;
        let input = store.input(&case.input, 0, model.config().d_model)?;
        let trace = model.run(&input, &Default::default())?;
        let comparison = trace.compare(&attention)?;
        let report = attention.report();
        let agrees = comparison.findings.is_empty();
        let findings = [&comparison.findings[..], &report.findings].concat();
        let Verdict { level, headline, detail, .. } = Verdict::of(&report, Some(&Ok(comparison)), &[]);
        let checked = Checked { agrees, level, headline, verdict: detail, findings, config: model.config().clone() };
        let subject = Subject::Fitted(Box::new(case.clone()));
        let reference = Traced::new(subject, trace, Some(model.clone()));
        Ok(Self { case: case.clone(), done: Fit { checked, model, reference: Some(Rc::new(reference)) } })
    }

    /// Returns whether there is more to do.
    pub fn step(&mut self) -> Result<bool, Failure> {
        Ok(false)
    }

    /// The share that is done, and what is being tried.
    pub fn progress(&self) -> (f32, String) {
        (0.0, String::new())
    }

    pub fn finish(self) -> Result<Fit, Failure> {
        Ok(self.done)
    }
}
