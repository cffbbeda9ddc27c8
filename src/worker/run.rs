//! Makes a trace, a layer at a time.

use std::cell::OnceCell;
use std::rc::Rc;

use super::Clock;
use super::events::Failure;
use super::requests::{InputSpec, ModelRun, ModelSource, Subject};
use super::store::Store;
use crate::Model;
use crate::config::Attention;
use crate::diagnosis::catalogue;
use crate::error::{Error, Part};
use crate::input::{Input, Prepared, prepare};
use crate::kernel::Matrix;
use crate::language::t;
use crate::trace::{AfterEncoder, Record, RunOptions, Trace};

/// A trace, and what it was made from.
pub struct Traced {
    pub subject: Subject,
    pub trace: Trace,
    pub model: Option<Model>,
    /// Spent in the forward pass.
    pub milliseconds: f64,
    /// What the task head would read with no head silenced and no bug planted, once that has been asked for.
    pub untouched: OnceCell<Option<Matrix>>,
}

pub struct Tracing {
    /// It is shared only once every layer is done.
    pub traced: Rc<Traced>,
    pub layers_done: usize,
}

impl Traced {
    pub fn new(subject: Subject, trace: Trace, model: Option<Model>) -> Self {
        Self { subject, trace, model, milliseconds: 0.0, untouched: OnceCell::new() }
    }
}

impl Tracing {
    /// Takes one of the `finished` traces if it has this subject.
    pub fn start(subject: &Subject, finished: &[Rc<Traced>], store: &mut Store) -> Result<Self, Failure> {
        if let Some(traced) = finished.iter().find(|traced| traced.subject == *subject) {
            return Ok(Self { traced: traced.clone(), layers_done: traced.trace.layers() });
        }
        let (trace, model) = match subject {
            Subject::Imported { key, options } => (store.imported(*key, options)?, None),
            Subject::Fitted(case) => {
                let no_run = || Error::InvalidInput(t("No correct encoder takes this input.").into());
                let traced = store.fit(case)?.reference.clone().ok_or_else(no_run)?;
                return Ok(Self { layers_done: traced.trace.layers(), traced });
            }
            Subject::Run(run) => {
                let model = store.masked_model(run)?;
                (start_run(&model, run, store)?, Some(model))
            }
        };
        let traced = Traced::new(subject.clone(), trace, model);
        Ok(Self { traced: Rc::new(traced), layers_done: 0 })
    }

    pub fn is_done(&self) -> bool {
        !self.is_in_encoder() && !self.traced.trace.is_decoding()
    }

    pub fn is_in_encoder(&self) -> bool {
        self.layers_done < self.traced.trace.layers()
    }

    /// Runs one layer and measures it, or does one step of the decoder's work.
    pub fn advance(&mut self, clock: Clock) {
        let traced = Rc::get_mut(&mut self.traced).expect("an unfinished trace is not shared");
        let before = clock();
        traced.trace.advance();
        traced.milliseconds += clock() - before;
        if self.is_in_encoder() {
            self.traced.trace.survey(self.layers_done);
            self.layers_done += 1;
        }
    }
}

fn start_run(model: &Model, run: &ModelRun, store: &Store) -> Result<Trace, Failure> {
    if let Some((reference, record)) = run_of_check(run, store) {
        let pattern = model.config().attention.clone();
        let encoder = record.encoder.masked(record.encoder.config.causal, pattern);
        let encoder = encoder.map_err(|error| Failure::about(Part::Masks, error))?;
        encoder.check(&record.batch.sequences).map_err(|error| Failure::about(Part::Masks, error))?;
        let wiring = catalogue::wiring_for(&run.options, &encoder.config);
        let wiring = wiring.map_err(|error| Failure::about(Part::Bug, error))?;
        let tokens = (0..reference.items()).map(|item| reference.site(0).queries_of(item).to_vec()).collect();
        let prepared = Prepared { batch: record.batch.clone(), tokens, unknown: Vec::new(), cut_from: None };
        return Ok(Trace::start(&encoder, prepared, wiring, AfterEncoder::default())?);
    }
    let input = store.input(&run.input, run.padding, model.config().d_model);
    let mut input = input.map_err(|error| Failure::about(Part::Input, error))?;
    if !run.target.is_empty() {
        // A batch of texts has one on each line, and so have its targets.
        let is_batch = matches!(run.input, InputSpec::Texts { .. });
        let lines = run.target.lines().filter(|line| !line.trim().is_empty());
        input.decoder_text = Some(if is_batch { lines.map(String::from).collect() } else { vec![run.target.clone()] });
    }
    model.start(&input, &run.options).map_err(|error| blame(model, &input, run, error))
}

/// The check's own run, if this one is of the same encoder on the same input, and so must start as that did.
///
/// The check may have turned the input's axes, added positions to it or found padding in it.
fn run_of_check<'s>(run: &ModelRun, store: &'s Store) -> Option<(&'s Trace, &'s Record)> {
    let ModelSource::Fitted(case) = &run.source else { return None };
    let is_same = run.input == case.input && run.target.is_empty();
    let reference = &store.fit(case).ok()?.reference.as_ref().filter(|_| is_same)?.trace;
    Some((reference, reference.record()?))
}

/// Finds the part that keeps a run from starting, by trying the run without it.
fn blame(model: &Model, input: &Input, run: &ModelRun, error: Error) -> Failure {
    if run.options.bug.is_some() && model.start(input, &RunOptions::default()).is_ok() {
        return Failure::about(Part::Bug, error);
    }
    let takes_input = |encoder| prepare(input, encoder, &model.tokenizer).is_ok();
    let unmasked = model.encoder.masked(false, Attention::Full {});
    if !takes_input(&model.encoder) && unmasked.as_ref().is_ok_and(takes_input) {
        return Failure::about(Part::Masks, error);
    }
    Failure::about(Part::Input, error)
}
