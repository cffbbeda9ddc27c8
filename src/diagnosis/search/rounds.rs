//! The order in which things are tried: every variant before any mistake, and what is usual before what is not.

use std::cmp::Reverse;

use super::budget::SearchBudget;
use super::distance::Tolerance;
use super::inspection::LARGEST_NOISE;
use super::mend::{Search, is_clearly_better};
use super::replay::{Fit, Replay};
use super::saved::Saved;
use super::setting::{Plan, Setting};
use crate::error::{Error, Result};
use crate::language::t;

/// The best fits so far, all of one setting.
pub struct Best {
    pub setting: Setting,
    /// The best first.
    pub fits: Vec<Fit>,
}

impl Best {
    pub fn fit(&self) -> &Fit {
        &self.fits[0]
    }

    pub fn needs_no_mistake(&self) -> bool {
        self.fit().is_whole() && self.fit().trial.mistakes.is_empty()
    }

    fn is_better_than(&self, other: &Self) -> bool {
        let merit = |fit: &Fit| (fit.is_whole(), fit.reach, Reverse(fit.trial.mistakes.len()));
        let by_merit = merit(self.fit()).cmp(&merit(other.fit()));
        by_merit.is_gt() || (by_merit.is_eq() && is_clearly_better(self.fit(), other.fit()))
    }
}

pub struct Rounds<'a> {
    setting_of: &'a dyn Fn(&Plan) -> Result<Setting>,
    saved: &'a Saved<'a>,
    budget: &'a SearchBudget,
    pub tolerance: Tolerance,
    /// Whether that was widened, since f32 numbers scatter as those of 16-bit arithmetic do.
    pub is_noisy: bool,
    frees_eps: bool,
    best: Option<Best>,
    /// The least distance at the first step with no mistake.
    plain_distance: f32,
    /// The least distance at the first step that looked like rounding errors.
    noise: Option<f32>,
    /// Why the first plan that could not be followed could not.
    first_error: Option<Error>,
}

impl<'a> Rounds<'a> {
    pub fn new(setting_of: &'a dyn Fn(&Plan) -> Result<Setting>, saved: &'a Saved, budget: &'a SearchBudget) -> Self {
        Self {
            setting_of,
            saved,
            budget,
            tolerance: Tolerance::of(saved.rounding),
            is_noisy: false,
            frees_eps: false,
            best: None,
            plain_distance: f32::INFINITY,
            noise: None,
            first_error: None,
        }
    }

    /// The whole search.
    pub async fn run(&mut self, usual: &[Plan], unusual: &[Plan]) -> Result<Best> {
        self.with_at_most_one_mistake(usual, unusual).await?;
        let may_be_noisy = self.saved.trace.record().is_none() && self.tolerance == Tolerance::F32;
        if let Some(noise) = self.noise.filter(|_| may_be_noisy && !self.first_step_agrees()) {
            let fresh = Self::new(self.setting_of, self.saved, self.budget);
            *self = Self { tolerance: Tolerance::of_noise(noise), is_noisy: true, ..fresh };
            self.with_at_most_one_mistake(usual, unusual).await?;
        }
        // In 16 bits, some eps would make up for a small mistake.
        if self.tolerance == Tolerance::F32 {
            self.frees_eps = true;
            self.budget.renew();
            self.round(usual, 0, true).await?;
            self.frees_eps = false;
        }
        if !self.first_step_agrees() {
            self.round(&[usual, unusual].concat(), 2, true).await?;
        }
        let no_plan = || Error::InvalidInput(t("The files cannot be read as one run of one model.").into());
        self.best.take().ok_or_else(|| self.first_error.take().unwrap_or_else(no_plan))
    }

    /// Only the first round, in which no trial starts with a mistake.
    pub async fn run_plain(&mut self, plans: &[Plan]) -> Result<Option<Best>> {
        self.round(plans, 0, false).await?;
        Ok(self.best.take())
    }

    fn first_step_agrees(&self) -> bool {
        self.best.as_ref().is_some_and(|best| best.fit().reach > 0)
    }

    async fn with_at_most_one_mistake(&mut self, usual: &[Plan], unusual: &[Plan]) -> Result<()> {
        let rounds = [(usual, 0, false), (usual, 1, false), (unusual, 0, false), (unusual, 1, true)];
        for (index, (plans, mistakes, is_long_shot)) in rounds.into_iter().enumerate() {
            self.round(plans, mistakes, is_long_shot).await?;
            self.budget.reach(0.2 * (index + 1) as f32);
        }
        Ok(())
    }

    /// Searches under each plan, starting with so many mistakes at the first step.
    async fn round(&mut self, plans: &[Plan], mistakes: usize, is_long_shot: bool) -> Result<()> {
        if self.best.as_ref().is_some_and(|best| best.fit().is_whole()) {
            return Ok(());
        }
        for plan in plans {
            // With few maps, a search runs many layers before it can compare any.
            let is_long_shot = is_long_shot || plan.grouping.first_layer > 0;
            let is_settled = self.best.as_ref().is_some_and(Best::needs_no_mistake);
            if is_settled || (is_long_shot && !self.budget.allows_long_shot()) {
                continue;
            }
            self.budget.pause().await;
            match (self.setting_of)(plan) {
                Ok(setting) => self.search(setting, mistakes, is_long_shot).await?,
                Err(error) => _ = self.first_error.get_or_insert(error),
            }
        }
        Ok(())
    }

    async fn search(&mut self, setting: Setting, mistakes: usize, is_long_shot: bool) -> Result<()> {
        let replay = Replay::new(&setting, self.saved, self.budget, self.tolerance);
        let mut search = Search { replay, is_long_shot, frees_eps: self.frees_eps };
        let fits = search.run(mistakes, self.plain_distance).await?;
        let Some(first) = fits.first() else { return Ok(()) };
        if first.reach == 0 && mistakes == 0 {
            self.plain_distance = self.plain_distance.min(first.misfit());
        }
        if first.reach == 0 && first.misfit() < self.noise.unwrap_or(LARGEST_NOISE) {
            search.replay.switch_to(&first.trial)?;
            if search.replay.rows_of(setting.plan.grouping.first_layer).inspect().is_rounding_noise() {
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
