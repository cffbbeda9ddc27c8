//! Works out how a user's encoder is built from its weights, an input and the maps that it gave, and what it does wrong.
//!
//! `plans` lists the ways to read the files, `search` looks for the variant and the mistakes that give the saved
//! numbers under one of them, and `account` asks what else would have. A cause is named only if planting it gives those
//! numbers, and no correct variant does. docs/own-encoder.md describes the method.

mod account;
mod distance;
mod mistakes;
mod nan;
mod pace;
mod plans;
mod replay;
mod rows;
mod saved;
mod search;
mod setting;
mod table;
mod variants;

pub use account::{Account, Leftover, Named, Note};
pub use mistakes::Form;
pub use nan::NanSource;
pub use pace::{Activity, Pace};
pub use plans::{Planner, Source};
pub use saved::{Saved, Step, padding_at_the_end};
pub use table::Table;
pub use variants::Choice;

use std::cmp::Reverse;

use super::wording::explanation::{self, Answer};
use crate::checkpoint::{Checkpoint, Roles};
use crate::config::{Options, Positions};
use crate::error::{Error, Result};
use crate::nn::Wiring;
use crate::trace::Trace;
use distance::Tolerance;
use replay::{Fit, Replay, Trial};
use search::Search;
use setting::{Plan, Setting};
use variants::{Entrance, Variant};

/// Past this distance, a difference is too large to come from 16-bit arithmetic whose result was saved as f32.
const LARGEST_NOISE: f32 = 2e-2;

pub struct Outcome {
    pub answer: Answer,
    /// The options that were worked out.
    pub fitted: Options,
    /// The roles that were worked out, where they are not what loading assumes.
    pub roles: Roles,
    /// The weights as a correct encoder of the fitted kind.
    pub checkpoint: Checkpoint,
    /// Its run on the input. It is missing if that would not fit in memory.
    pub reference: Option<Trace>,
}

/// The best fits so far, all of one setting.
struct Best {
    setting: Setting,
    fits: Vec<Fit>,
}

impl Best {
    fn fit(&self) -> &Fit {
        &self.fits[0]
    }

    fn is_correct(&self) -> bool {
        self.fit().is_whole() && self.fit().trial.mistakes.is_empty()
    }

    fn is_better_than(&self, other: &Self) -> bool {
        let merit = |fit: &Fit| (fit.is_whole(), fit.reach, Reverse(fit.trial.mistakes.len()));
        let by_merit = merit(self.fit()).cmp(&merit(other.fit()));
        by_merit.is_gt() || (by_merit.is_eq() && search::is_clearly_better(self.fit(), other.fit()))
    }
}

struct Inquiry<'a> {
    planner: &'a Planner<'a>,
    options: &'a Options,
    pace: &'a Pace,
    tolerance: Tolerance,
    best: Option<Best>,
    /// The least distance at the first step with no mistake.
    plain_distance: f32,
    /// The least distance at the first step that looked like rounding errors.
    noise: Option<f32>,
    /// Why the first plan that could not be followed could not.
    first_error: Option<Error>,
}

impl<'a> Inquiry<'a> {
    fn new(planner: &'a Planner<'a>, options: &'a Options, pace: &'a Pace, tolerance: Tolerance) -> Self {
        let plain_distance = f32::INFINITY;
        Self { planner, options, pace, tolerance, best: None, plain_distance, noise: None, first_error: None }
    }

    fn is_settled(&self) -> bool {
        self.best.as_ref().is_some_and(|best| best.fit().is_whole())
    }

    fn first_step_agrees(&self) -> bool {
        self.best.as_ref().is_some_and(|best| best.fit().reach > 0)
    }

    /// Every correct variant comes before any mistake, and what is usual before what is not.
    async fn seek(&mut self, usual: &[Plan], unusual: &[Plan]) -> Result<()> {
        let rounds = [(usual, 0, false), (usual, 1, false), (unusual, 0, false), (unusual, 1, true)];
        for (index, (plans, mistakes, is_long_shot)) in rounds.into_iter().enumerate() {
            self.round(plans, mistakes, is_long_shot).await?;
            self.pace.reach(0.2 * (index + 1) as f32);
        }
        Ok(())
    }

    /// Searches under each plan, starting with so many mistakes at the first step.
    async fn round(&mut self, plans: &[Plan], mistakes: usize, is_long_shot: bool) -> Result<()> {
        if self.is_settled() {
            return Ok(());
        }
        for plan in plans {
            // With few maps, a search runs many layers before it can compare any.
            let is_long_shot = is_long_shot || plan.grouping.first_layer > 0;
            if self.best.as_ref().is_some_and(Best::is_correct) || (is_long_shot && !self.pace.allows_long_shot()) {
                continue;
            }
            self.pace.pause().await;
            match self.planner.setting(plan, self.options) {
                Ok(setting) => self.search(setting, mistakes, is_long_shot).await?,
                Err(error) => _ = self.first_error.get_or_insert(error),
            }
        }
        Ok(())
    }

    async fn search(&mut self, setting: Setting, mistakes: usize, is_long_shot: bool) -> Result<()> {
        let replay = Replay::new(&setting, self.planner.saved, self.pace, self.tolerance);
        let mut search = Search { replay, is_long_shot };
        let fits = search.run(mistakes, self.plain_distance).await?;
        let Some(first) = fits.first() else { return Ok(()) };
        if first.reach == 0 && mistakes == 0 {
            self.plain_distance = self.plain_distance.min(first.misfit());
        }
        if first.reach == 0 && first.misfit() < self.noise.unwrap_or(LARGEST_NOISE) {
            search.replay.switch_to(&first.trial)?;
            if search.replay.rows_of(setting.plan.grouping.first_layer).trend().is_scatter() {
                self.noise = Some(first.misfit());
            }
        }
        let found = Best { setting, fits };
        if self.best.as_ref().is_none_or(|best| found.is_better_than(best)) {
            self.best = Some(found);
        }
        Ok(())
    }
}

pub async fn explain(planner: &Planner<'_>, options: &Options, pace: &Pace) -> Result<Outcome> {
    let usual = planner.usual(options)?;
    if let Some(outcome) = hidden_by_nan(planner, options, pace, &usual).await? {
        return Ok(outcome);
    }
    let unusual = planner.unusual(&usual);
    let mut inquiry = Inquiry::new(planner, options, pace, Tolerance::of(planner.saved.rounding));
    inquiry.seek(&usual, &unusual).await?;

    let noise = inquiry.noise.filter(|_| !inquiry.first_step_agrees() && inquiry.tolerance == Tolerance::F32);
    if let Some(noise) = noise {
        inquiry = Inquiry::new(planner, options, pace, Tolerance::coarse(3.0 * noise.max(3e-4)));
        inquiry.seek(&usual, &unusual).await?;
    }
    if !inquiry.first_step_agrees() {
        inquiry.round(&[&usual[..], &unusual].concat(), 2, true).await?;
    }
    let Some(best) = inquiry.best else {
        let no_plan = || Error::InvalidInput("The files cannot be read as one run of one model.".into());
        return Err(inquiry.first_error.unwrap_or_else(no_plan));
    };

    pace.activity.set(Activity::Checking);
    pace.reach(0.85);
    let replay = Replay::new(&best.setting, planner.saved, pace, inquiry.tolerance);
    let (mut account, variant) = account::of(replay, best.fits.clone(), planner).await?;
    account.notes.extend(noise.map(|_| Note::Scatter));
    if account.leftover.is_some() {
        account.notes.extend(without_options(planner, options, pace, &usual, inquiry.tolerance).await?);
    }
    outcome(planner, options, best.setting, variant, &account)
}

/// The answer, if NaN leaves nothing to seek a mistake in.
async fn hidden_by_nan(
    planner: &Planner<'_>,
    options: &Options,
    pace: &Pace,
    plans: &[Plan],
) -> Result<Option<Outcome>> {
    if !planner.saved.has_nan() {
        return Ok(None);
    }
    let mut inquiry = Inquiry::new(planner, options, pace, Tolerance::of(planner.saved.rounding));
    inquiry.round(plans, 0, false).await?;
    let Some(best) = inquiry.best.filter(|best| !best.is_correct()) else { return Ok(None) };
    let mut replay = Replay::new(&best.setting, planner.saved, pace, inquiry.tolerance);
    let correct = Trial { mistakes: Vec::new(), ..best.fit().trial.clone() };
    let Some(source) = nan::source(&mut replay, &correct)? else { return Ok(None) };
    let account = Account::hidden_by_nan(correct.variant.options().over(best.setting.encoder.config.clone()), source);
    outcome(planner, options, best.setting, correct.variant, &account).map(Some)
}

/// What the options would have to be instead, if they are all that keeps a correct encoder from fitting.
async fn without_options(
    planner: &Planner<'_>,
    options: &Options,
    pace: &Pace,
    plans: &[Plan],
    tolerance: Tolerance,
) -> Result<Option<Note>> {
    let freed = Choice::all().fold(options.clone(), |options, choice| choice.left_open(options));
    if freed == *options || matches!(planner.source, Source::Described(_)) {
        return Ok(None);
    }
    let mut inquiry = Inquiry::new(planner, &freed, pace, tolerance);
    inquiry.round(plans, 0, false).await?;
    let Some(best) = inquiry.best.filter(Best::is_correct) else { return Ok(None) };
    let needed = best.fit().trial.variant.options();
    let differs =
        |choice: &Choice| choice.value_in(options).is_some_and(|given| Some(given) != choice.value_in(&needed));
    let changes = Choice::all().filter(differs).filter_map(|choice| Some((choice, choice.value_in(&needed)?)));
    Ok(Some(Note::AgreesWithOtherOptions { changes: changes.collect() }))
}

fn outcome(
    planner: &Planner,
    options: &Options,
    setting: Setting,
    variant: Variant,
    account: &Account,
) -> Result<Outcome> {
    let plan = &setting.plan;
    let mut fitted = Options::default();
    let mut roles = Roles::new();
    if let Source::Own(weights) = planner.source {
        if account.steps_agreeing > 0 {
            fitted = worked_out(&setting, variant, account);
            roles = weights.roles_for(&plan.reading);
        }
        fitted.heads = Some(plan.heads);
    }
    let with_fitted = Choice::all().fold(options.clone(), |options, choice| choice.copied(&fitted, options));
    let checkpoint = planner.checkpoint(plan, &with_fitted, false)?;

    let config = variant.options().over(setting.encoder.config.clone());
    let encoder = setting.encoder.reconfigured(config)?;
    let mut wiring = Wiring::new(&encoder.config);
    // Only maps of the same shape can be set side by side.
    wiring.input.axes_swapped = !setting.own_mistakes().is_empty();
    let mut reference = Trace::start(&encoder, setting.prepared, wiring).ok();
    while reference.as_mut().is_some_and(Trace::advance) {}

    let answer = explanation::answer(account, &planner.saved.findings, &checkpoint);
    Ok(Outcome { answer, fitted, roles, checkpoint, reference })
}

/// The variant as options for loading the weights, without those that nothing saved depends on.
fn worked_out(setting: &Setting, variant: Variant, account: &Account) -> Options {
    let mut fitted = variant.options();
    let takes_ids = setting.plan.entrance == Entrance::Ids;
    if !takes_ids {
        fitted.scale_embedding = None;
    }
    if !variant.positions.is_rotary() {
        fitted.rotary_base = None;
        fitted.positions.take_if(|positions| !takes_ids || *positions == Positions::Learned);
    }
    if !account.feed_forward_was_compared {
        fitted.activation = None;
    }
    fitted
}
