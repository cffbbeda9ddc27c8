//! Checks a user's code, a step at a time: fits a correct encoder to their weights, input and attention.

use std::rc::Rc;

use super::events::{Checked, ModelInfo};
use super::files::Weights;
use super::requests::{Case, InputSpec, Subject};
use super::run::Traced;
use super::store::{Store, missing};
use crate::Model;
use crate::api::explain::{self, CaseWeights, Explainer, Explanation};
use crate::error::Result;
use crate::import::SavedArray;
use crate::language::t;
use crate::trace::Trace;

/// What a check found.
pub struct Fit {
    pub checked: Checked,
    /// The correct encoder that fits best, and its run on the user's input if that fits in memory.
    pub model: Model,
    pub reference: Option<Rc<Traced>>,
    /// The user's maps as the check read them, if the file has them in another order.
    pub sorted: Option<Rc<Traced>>,
}

pub struct Checking {
    pub case: Case,
    pub explainer: Explainer,
    attention: Rc<Trace>,
}

impl Checking {
    pub fn start(case: &Case, store: &Store) -> Result<Self> {
        let attention = Rc::new(store.imported(case.attention, &case.import)?);
        let weights = match store.files(case.weights)?.weights.as_ref().ok_or_else(|| missing(t("those weights")))? {
            Weights::Whole(model) => CaseWeights::Loaded(model.clone()),
            Weights::Bare(files) => CaseWeights::Files(files.clone()),
        };
        let InputSpec::File { key, tokens_first, lengths } = &case.input else { return Err(missing(t("that input"))) };
        let saved = store.saved_input(*key, *tokens_first)?;
        let output = output_of(case, store, &saved.shape, *tokens_first)?;
        let explainer = Explainer::new(explain::Case {
            weights,
            roles: case.roles.clone(),
            options: case.options.clone(),
            // Padding for each item says which axis is the batch, whether it was saved or typed.
            mask_fits_input: saved.real_tokens.is_some() || !lengths.is_empty(),
            input: if lengths.is_empty() { saved.input } else { saved.input.with_lengths(&lengths[..]) },
            attention: Rc::clone(&attention),
            output,
        })?;
        Ok(Self { case: case.clone(), explainer, attention })
    }

    pub fn finish(self) -> Result<Fit> {
        let Explanation { agrees, level, headline, verdict, findings, model, reference, sorted, roles, .. } =
            self.explainer.finish()?;
        let differing = reference.as_ref().filter(|_| !agrees);
        let first_difference =
            differing.and_then(|reference| sorted.as_ref().unwrap_or(&self.attention).first_difference(reference));
        let info = ModelInfo::of(&model);
        let checked = Checked { agrees, level, headline, verdict, findings, first_difference, model: info, roles };
        let file = Subject::Imported { key: self.case.attention, options: self.case.import.clone() };
        let sorted = sorted.map(|trace| Rc::new(Traced::new(file, trace, None)));
        let subject = Subject::Fitted(Box::new(self.case));
        let traced = |trace| Rc::new(Traced::new(subject, trace, Some(model.clone())));
        Ok(Fit { checked, reference: reference.map(traced), sorted, model })
    }
}

/// The saved output, turned round if the input was. `input_shape` is the input's after that.
fn output_of(case: &Case, store: &Store, input_shape: &[usize], tokens_first: bool) -> Result<Option<SavedArray>> {
    let Some(key) = case.output else { return Ok(None) };
    let output = store.files(key)?.rest.output.as_ref().ok_or_else(|| missing(t("that output")))?;
    let is_turned = tokens_first && output.shape.starts_with(&[input_shape[1], input_shape[0]]);
    Ok(Some(if is_turned { output.transposed() } else { output.clone() }))
}
