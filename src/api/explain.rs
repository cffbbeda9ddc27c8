//! From a user's weights, input and attention to what their code does.

use std::rc::Rc;

use super::Model;
use super::job::Job;
use crate::checkpoint::{self, Checkpoint, OwnWeights, Roles};
use crate::config::{Cause, Options};
use crate::diagnosis::explain::{self, ModelSource, Outcome, Planner, SearchBudget};
use crate::diagnosis::{Finding, Level};
use crate::error::{Result, ensure, fail};
use crate::formats::File;
use crate::import::{self, Dropped, ImportOptions, SavedArray};
use crate::input::Input;
use crate::language::t;
use crate::trace::{Causal, Trace};

/// How a user's encoder is built, and what is wrong with it.
#[derive(Debug)]
#[non_exhaustive]
pub struct Explanation {
    /// Whether these weights, with no mistake, give the user's numbers.
    pub agrees: bool,
    /// If not, the cause that reproduces them, or that the maps prove. Any further causes are among the findings.
    pub bug: Option<Cause>,
    /// Other causes that give the same numbers.
    pub alternatives: Vec<Cause>,
    /// The first layer that makes the mistake or, if there is no `bug`, the first that differs.
    pub layer: Option<usize>,
    /// The config fields that were worked out.
    pub fitted: Options,
    /// The roles that were worked out, where they are not what loading assumes.
    pub roles: Roles,
    pub level: Level,
    /// The answer in a few words.
    pub headline: String,
    /// What it rests on.
    pub verdict: String,
    /// The faults first. They include what the maps show by themselves, unless the fit has disproved it.
    pub findings: Vec<Finding>,
    /// The weights as an encoder of the fitted kind, with no mistake.
    pub model: Model,
    /// That encoder's run on the input.
    #[doc(hidden)]
    pub reference: Option<Trace>,
    /// The saved maps as they were read, if that is in another order than the file's.
    #[doc(hidden)]
    pub sorted: Option<Trace>,
}

/// Explains weights, an input and the attention that they gave, which are told apart by their contents.
///
/// The options are fixed, and what they leave out is fitted.
pub fn explain(files: &[File], options: &Options) -> Result<Explanation> {
    Explainer::of_files(files, options, None)?.finish()
}

pub enum CaseWeights {
    Files(Vec<File>),
    /// Nothing is left to fit, and only mistakes are sought.
    Loaded(Box<Model>),
}

pub struct Case {
    pub weights: CaseWeights,
    pub roles: Option<Roles>,
    pub options: Options,
    pub input: Input,
    /// Whether a mask was saved with the input, and showed that its first axis is the batch.
    pub mask_fits_input: bool,
    /// Its padding is used if the input has none.
    pub attention: Rc<Trace>,
    pub output: Option<SavedArray>,
}

/// An explanation in the making. Each step compares one layer of one trial.
pub type Explainer = Job<Explanation>;

impl Explainer {
    pub fn of_files(files: &[File], options: &Options, roles: Option<Roles>) -> Result<Self> {
        Self::of_dropped(import::classify(files)?, options, roles)
    }

    pub fn of_dropped(mut dropped: Dropped, options: &Options, roles: Option<Roles>) -> Result<Self> {
        let needs = t("explain needs three things: the weights, the input, and the attention that they gave.");
        let unread = dropped.left_out.iter().map(|sentence| format!(" {sentence}")).collect::<String>();
        ensure!(!dropped.weights.is_empty(), BadFile, "{needs} No file holds weights.{unread}", needs, unread);
        ensure!(!dropped.attention.is_empty(), BadFile, "{needs} No file holds attention.{unread}", needs, unread);
        let Some(saved) = dropped.input.take() else {
            fail!(BadFile, "{needs} No file holds token ids or vectors.{unread}", needs, unread)
        };
        let causal = options.causal.or(dropped.causal);
        // Padding at the end reaches the search as the input's lengths. Any other must be in the maps' own tokens.
        let elsewhere = saved.real_tokens.as_ref().filter(|rows| import::lengths_of(rows).is_none());
        let as_numbers = |row: &Vec<bool>| row.iter().copied().map(u8::from).collect();
        let attention_mask = elsewhere.map(|rows| rows.iter().map(as_numbers).collect());
        let attention = dropped.read_attention(&ImportOptions { causal, attention_mask, ..Default::default() })?.trace;
        Self::new(Case {
            weights: CaseWeights::Files(dropped.weights),
            roles,
            options: Options { causal, ..options.clone() },
            input: saved.input,
            mask_fits_input: saved.real_tokens.is_some(),
            attention: Rc::new(attention),
            output: dropped.output,
        })
    }

    pub fn new(case: Case) -> Result<Self> {
        let Case { weights, roles, mut options, mut input, mask_fits_input, attention, mut output } = case;
        let moved = explain::move_to_the_end(&attention, &mut input, output.as_mut())?;
        options.causal = options.causal.or((attention.site(0).causal == Causal::Declared).then_some(true));
        let search = async move |budget: &SearchBudget| {
            let seek = async |source: ModelSource<'_>| {
                let maps = moved.as_ref().unwrap_or(&attention);
                let mut planner = Planner::new(source, maps, output.clone(), input.clone(), mask_fits_input)?;
                planner.padding_was_moved = moved.is_some();
                explain::explain(&planner, &options, budget).await
            };
            let outcome = match &weights {
                CaseWeights::Files(files) if !checkpoint::are_described(files) => {
                    let gathered = checkpoint::gather(files)?;
                    seek(ModelSource::Own(&OwnWeights::open(&gathered, roles.as_ref())?)).await
                }
                CaseWeights::Files(files) => {
                    seek(ModelSource::Described(&checkpoint::load(files, &options, None)?)).await
                }
                CaseWeights::Loaded(model) => {
                    let encoder = model.encoder.reconfigured(options.over(model.config().clone()))?;
                    seek(ModelSource::Described(&Checkpoint::described(encoder, model.tokenizer.clone()))).await
                }
            }?;
            Ok(Outcome { sorted: outcome.sorted.or(moved), ..outcome }.into())
        };
        Ok(Self::start(SearchBudget::thorough(), search))
    }
}

impl From<Outcome> for Explanation {
    fn from(outcome: Outcome) -> Self {
        let Outcome { answer, fitted, roles, checkpoint, reference, sorted } = outcome;
        let first_fault = answer.findings.first().filter(|_| !answer.agrees);
        let culprit = first_fault.filter(|finding| finding.cause.is_some());
        Self {
            agrees: answer.agrees,
            bug: culprit.and_then(|finding| finding.cause),
            layer: first_fault.and_then(|finding| finding.layer),
            alternatives: culprit.map(|finding| finding.alternatives.clone()).unwrap_or_default(),
            model: Model::loaded(checkpoint, &fitted),
            fitted,
            roles,
            level: answer.level,
            headline: answer.headline,
            verdict: answer.verdict,
            findings: answer.findings,
            reference,
            sorted,
        }
    }
}
