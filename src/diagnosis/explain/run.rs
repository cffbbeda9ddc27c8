//! The search with the variant left open, and the model that comes of it.

use super::answer::{Answer, FitResult};
use super::nan;
use super::plans::{ModelSource, Planner};
use crate::checkpoint::{Checkpoint, Roles};
use crate::config::{Options, Positions};
use crate::diagnosis::catalogue::InputKind;
use crate::diagnosis::replayed::Note;
use crate::diagnosis::search::budget::{Activity, SearchBudget};
use crate::diagnosis::search::distance::Tolerance;
use crate::diagnosis::search::mistakes::Trial;
use crate::diagnosis::search::replay::Replay;
use crate::diagnosis::search::rounds::{Best, Rounds};
use crate::diagnosis::search::setting::{Plan, Setting};
use crate::diagnosis::search::variants::{Choice, Variant};
use crate::error::Result;
use crate::nn::Wiring;
use crate::trace::{AfterEncoder, Trace};

pub struct Outcome {
    pub answer: Answer,
    /// The options that were worked out.
    pub fitted: Options,
    /// The roles that were worked out, where they are not what loading assumes.
    pub roles: Roles,
    /// The weights as an encoder of the fitted kind, with no mistake.
    pub checkpoint: Checkpoint,
    /// Its run on the input. It is missing if that would not fit in memory.
    pub reference: Option<Trace>,
    /// The saved maps as layers and heads, if the file had them otherwise.
    pub sorted: Option<Trace>,
}

pub async fn explain(planner: &Planner<'_>, options: &Options, budget: &SearchBudget) -> Result<Outcome> {
    let usual = planner.usual(options)?;
    let setting_of = |plan: &Plan| planner.setting(plan, options);
    let mut rounds = Rounds::new(&setting_of, &planner.saved, budget);
    if planner.saved.has_nan()
        && let Some(best) = rounds.run_plain(&usual).await?.filter(|best| !best.needs_no_mistake())
    {
        let mut replay = Replay::new(&best.setting, &planner.saved, budget, rounds.tolerance);
        let variant = best.fit().trial.variant;
        replay.switch_to(&Trial { variant, mistakes: Vec::new() })?;
        if let Some(evidence) = nan::hides_the_code(&mut replay) {
            let result = FitResult::new(&mut replay, Some(evidence));
            return outcome(planner, options, best.setting, variant, result);
        }
    }

    let best = rounds.run(&usual, &planner.unusual(&usual)).await?;
    budget.activity.set(Activity::Checking);
    budget.reach(0.85);
    let mut replay = Replay::new(&best.setting, &planner.saved, budget, rounds.tolerance);
    let mut result = FitResult::of(&mut replay, &best.fits, planner, rounds.is_noisy).await?;
    let variant = result.reproduction.as_ref().map_or(best.fit(), |found| &found.fit).trial.variant;
    if !result.agrees() {
        result.notes.extend(without_options(planner, options, budget, &usual, rounds.tolerance).await?);
    }
    outcome(planner, options, best.setting, variant, result)
}

/// What the options would have to be instead, if they are all that keeps the weights from fitting with no mistake.
async fn without_options(
    planner: &Planner<'_>,
    options: &Options,
    budget: &SearchBudget,
    plans: &[Plan],
    tolerance: Tolerance,
) -> Result<Option<Note>> {
    let freed = Choice::all().fold(options.clone(), |options, choice| choice.left_open(options));
    if freed == *options || matches!(planner.source, ModelSource::Described(_)) {
        return Ok(None);
    }
    let setting_of = |plan: &Plan| planner.setting(plan, &freed);
    let mut rounds = Rounds::new(&setting_of, &planner.saved, budget);
    rounds.tolerance = tolerance;
    let Some(best) = rounds.run_plain(plans).await?.filter(Best::needs_no_mistake) else { return Ok(None) };
    let needed = best.fit().trial.variant.options();
    let differs =
        |choice: &Choice| choice.value_in(options).is_some_and(|given| Some(given) != choice.value_in(&needed));
    let changes = Choice::all().filter(differs).filter_map(|choice| Some((choice.name(), choice.value_in(&needed)?)));
    let changes: Vec<_> = changes.collect();
    Ok((!changes.is_empty()).then_some(Note::AgreesWithOtherOptions(changes)))
}

fn outcome(
    planner: &Planner,
    options: &Options,
    setting: Setting,
    variant: Variant,
    result: FitResult,
) -> Result<Outcome> {
    let plan = &setting.plan;
    let mut fitted = Options::default();
    let mut roles = Roles::new();
    if let ModelSource::Own(weights) = planner.source {
        if result.reproduction.as_ref().is_some_and(|found| found.agreement.is_some()) {
            fitted = worked_out(&setting, variant, &result);
            roles = weights.roles_for(&plan.reading);
        }
        fitted.heads = Some(plan.heads);
    }
    let with_fitted = Choice::all().fold(options.clone(), |options, choice| choice.copied(&fitted, options));
    let checkpoint = planner.checkpoint(plan, &with_fitted, false)?;

    // A reading of the axes under which nothing agrees is a mere guess, and maps that it scrambles would look faulty.
    let is_guess = result.reproduction.as_ref().is_some_and(|found| found.agreement.is_none());
    let sorted = planner.sorted_maps(&setting).filter(|_| !is_guess);
    let config = variant.options().over(setting.encoder.config.clone());
    let encoder = setting.encoder.reconfigured(config)?;
    let mut wiring = Wiring::new(&encoder.config);
    // Only maps of the same shape can be set side by side.
    wiring.input.axes_swapped = !setting.own_mistakes().is_empty();
    let mut reference = Trace::start(&encoder, setting.prepared, wiring, AfterEncoder::default()).ok();
    while reference.as_mut().is_some_and(Trace::advance) {}

    let answer = result.answer(sorted.as_ref().unwrap_or(planner.saved.trace), &checkpoint, reference.as_ref());
    Ok(Outcome { answer, fitted, roles, checkpoint, reference, sorted })
}

/// The variant as options for loading the weights, without those that nothing saved depends on.
fn worked_out(setting: &Setting, variant: Variant, result: &FitResult) -> Options {
    let mut fitted = variant.options();
    let takes_ids = setting.plan.input == InputKind::Ids;
    if !takes_ids {
        fitted.scale_embedding = None;
    }
    if !variant.positions.is_rotary() {
        fitted.rotary_base = None;
        fitted.positions.take_if(|positions| !takes_ids || *positions == Positions::Learned);
    }
    if !result.has_compared_feed_forward() {
        fitted.activation = None;
    }
    fitted
}
