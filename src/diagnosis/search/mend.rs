//! Finds the trial that agrees furthest with the saved numbers, within one setting.
//!
//! Layer 0's maps depend only on the input side, so that is settled first. From there the best trials are run on until
//! they differ, and are then mended: by another correct variant if one will do, and only otherwise by a mistake.

use super::budget::Activity;
use super::eps;
use super::mistakes::{Mistake, Trial};
use super::replay::{Fit, NEAR, Replay, is_tie};
use super::variants::{Choice, Variant};
use crate::config::{Config, Norm};
use crate::diagnosis::catalogue::Form;
use crate::error::Result;
use crate::nn::wiring::NormAxis;

const MOST_MISTAKES: usize = 3;
/// How many equally good trials are carried on.
const BEAM: usize = 8;
/// How many near misses are refined before giving up on them.
const REFINED: usize = 3;
/// A mistake is believed only if it brings the numbers this many times nearer than they are without it.
const CONVINCING: f32 = 3.0;
/// Distances below this differ by chance.
const NOISE: f32 = 3e-7;

pub struct Search<'a> {
    pub replay: Replay<'a>,
    /// Whether to stop when the time for long shots is over.
    pub is_long_shot: bool,
    /// Whether eps may have any value, and not only a usual one. It can then close a gap of any size.
    pub frees_eps: bool,
}

/// Puts the furthest first and, among those, the simplest and then the nearest.
fn rank(fits: &mut [Fit]) {
    fits.sort_by(|a, b| {
        let by_counts = (b.reach, a.trial.mistakes.len()).cmp(&(a.reach, b.trial.mistakes.len()));
        by_counts.then(a.misfit().total_cmp(&b.misfit()))
    });
}

impl Search<'_> {
    /// The best fits that start with this many mistakes at the first step, the best first. Without any, that step's
    /// distance was `plain_distance` at best.
    pub async fn run(&mut self, mistakes: usize, plain_distance: f32) -> Result<Vec<Fit>> {
        let activity = if mistakes == 0 { Activity::Fitting } else { Activity::SeekingMistakes };
        self.replay.budget.activity.set(activity);
        let mut fits = self.attempt(self.openings(mistakes), 0).await?;
        if mistakes > 0 && plain_distance > 0.0 {
            let is_in_doubt = self.replay.tolerance.leaves_in_doubt(plain_distance);
            fits.retain(|fit| fit.reach == 0 || (CONVINCING * fit.distances[0] < plain_distance && !is_in_doubt));
        }
        loop {
            let Some(best) = fits.first() else { return Ok(fits) };
            let step = best.reach;
            let is_over = best.is_whole() || step == 0;
            fits.retain(|fit| fit.reach == step);
            fits.truncate(BEAM);
            if is_over {
                return Ok(fits);
            }
            self.replay.budget.reach(0.2 + 0.6 * step as f32 / self.replay.steps.len() as f32);
            fits = self.mend(fits, step).await?;
            if fits[0].reach == step {
                fits.truncate(BEAM);
                return Ok(fits);
            }
        }
    }

    /// The trials for the first step, in an order that lets neighbours share their Q and K.
    fn openings(&self, count: usize) -> Vec<Trial> {
        let setting = self.replay.setting;
        let space = &setting.space;
        let config = &setting.encoder.config;
        let starts_late = setting.plan.grouping.first_layer > 0;
        let mut variants = space.early();
        if count == 0 {
            variants = space.varied(&variants, Choice::RotaryBase);
        }
        if starts_late {
            variants = variants.into_iter().flat_map(|variant| space.late(variant)).collect();
        }

        let mut trials = Vec::new();
        for variant in variants {
            let mut forms = setting.forms(variant);
            forms.retain(|form| starts_late || form.entry().shows_at_once(variant.norm));
            let everywhere = |form| Mistake { form, layers: 0..setting.layers() };
            let mut mistakes: Vec<Mistake> = forms.into_iter().map(everywhere).collect();
            mistakes.retain(|mistake| starts_late || mistake.first_layer() == 0);
            trials.extend(with_more(&Trial { variant, mistakes: setting.own_mistakes() }, &mistakes, count, config));
        }
        if !starts_late {
            trials.sort_by_cached_key(|trial| projection_order(trial, space.start, config));
        }
        trials
    }

    /// Tries to get past a step. If nothing does, it gives the fits that come nearest with no further mistake.
    async fn mend(&mut self, mut stuck: Vec<Fit>, step: usize) -> Result<Vec<Fit>> {
        let setting = self.replay.setting;
        let layers_run = setting.layers_before(self.replay.steps[step]);
        let variants_are_settled = setting.layers_before(self.replay.steps[step - 1]) > 0;
        let mut bases: Vec<Trial> = Vec::new();
        for fit in &stuck {
            let variant = fit.trial.variant;
            let variants = if variants_are_settled { vec![variant] } else { setting.space.late(variant) };
            for mistakes in narrowings(&fit.trial.mistakes, layers_run) {
                bases.extend(variants.iter().map(|&variant| Trial { variant, mistakes: mistakes.clone() }));
            }
        }
        let mut trials = bases.clone();
        if variants_are_settled {
            // Within the tolerance of 16 bits, a wrong variant can get further than the right one with a wrong activation.
            let Trial { variant, mistakes } = &stuck[0].trial;
            let rivals = setting.space.varied(&[*variant], Choice::Norm);
            for mistakes in narrowings(mistakes, layers_run) {
                let variants = rivals.iter().flat_map(|&rival| setting.space.late(rival));
                trials.extend(variants.map(|variant| Trial { variant, mistakes: mistakes.clone() }));
            }
        }
        stuck.extend(self.attempt(trials, step).await?);
        rank(&mut stuck);
        if stuck[0].reach > step {
            return Ok(stuck);
        }
        stuck.retain(|fit| fit.reach == step);
        bases.retain(|base| stuck.iter().any(|fit| fit.trial.mistakes == base.mistakes));

        if self.frees_eps {
            return Ok(stuck);
        }
        self.replay.budget.activity.set(Activity::SeekingMistakes);
        let plain_distance = stuck[0].misfit();
        let was_long_shot = self.is_long_shot;
        for count in 1..=2 {
            let mut trials = Vec::new();
            for base in bases.iter().filter(|base| base.mistakes.len() + count <= MOST_MISTAKES) {
                trials.extend(with_more(base, &self.suspects(base, step), count, &setting.encoder.config));
            }
            self.is_long_shot = was_long_shot || count > 1;
            let mut fits = self.attempt(trials, step).await?;
            self.is_long_shot = was_long_shot;
            fits.retain(|fit| fit.reach > step && CONVINCING * fit.distances[step] < plain_distance);
            if !fits.is_empty() {
                fits[0] = self.begun_early(fits[0].clone(), count).await?;
                return Ok(fits);
            }
        }
        Ok(stuck)
    }

    /// The same fit with its last `count` mistakes made from layer 0 on, wherever that changes nothing.
    async fn begun_early(&mut self, mut fit: Fit, count: usize) -> Result<Fit> {
        let config = &self.replay.setting.encoder.config;
        for index in (0..fit.trial.mistakes.len()).rev().take(count) {
            let mut trial = fit.trial.clone();
            let mut mistake = trial.mistakes.remove(index);
            mistake.layers.start = 0;
            if !mistake.form.entry().may_give_nan
                && trial.mistakes.iter().all(|made| made.can_go_with(&mistake, config))
            {
                trial.mistakes.insert(index, mistake);
                let early = self.replay.fit(trial).await?;
                if is_tie(&early, &fit, &self.replay) {
                    fit = early;
                }
            }
        }
        Ok(fit)
    }

    /// The mistakes that could first show at a step. They begin in the last layer that agrees, or after it.
    fn suspects(&self, base: &Trial, step: usize) -> Vec<Mistake> {
        let setting = self.replay.setting;
        let last_agreeing = setting.layers_before(self.replay.steps[step - 1]);
        let first_differing = setting.layers_before(self.replay.steps[step]);
        let forms = setting.forms(base.variant);
        let mut suspects = Vec::new();
        for start in last_agreeing..=first_differing.min(setting.layers() - 1) {
            let could_begin = |form: &&Form| match start {
                // These are compared leniently, so they must be seen at work in the layer where they begin.
                _ if form.entry().may_give_nan => start == first_differing,
                0 => true,
                _ if form.acts_on_input() => false,
                _ if start == first_differing => form.entry().shows_at_once(base.variant.norm),
                _ => true,
            };
            let from_start = |&form| Mistake { form, layers: start..setting.layers() };
            suspects.extend(forms.iter().filter(could_begin).map(from_start));
        }
        suspects
    }

    /// Runs the trials until one agrees throughout. If none gets past `step`, it refines those that come near.
    async fn attempt(&mut self, trials: Vec<Trial>, step: usize) -> Result<Vec<Fit>> {
        let mut fits = Vec::new();
        for trial in trials {
            if self.is_long_shot && !self.replay.budget.allows_long_shot() {
                break;
            }
            let fit = self.replay.fit(trial).await?;
            if fit.is_whole() {
                return Ok(vec![fit]);
            }
            fits.push(fit);
        }
        rank(&mut fits);
        for index in 0..fits.len().min(if self.frees_eps { 2 * BEAM } else { REFINED }) {
            if self.frees_eps && fits[index].reach == step && self.replay.budget.allows_long_shot() {
                fits[index] = eps::fit_freely(&mut self.replay, fits[index].clone()).await?;
            }
            if fits[index].reach == step && fits[index].misfit() < NEAR {
                fits[index] = refine(&mut self.replay, fits[index].clone()).await?;
            }
            if fits[index].reach > step {
                break;
            }
        }
        rank(&mut fits);
        Ok(fits)
    }
}

/// Changes one fine point at a time, for as long as that helps.
pub async fn refine(replay: &mut Replay<'_>, mut best: Fit) -> Result<Fit> {
    let space = &replay.setting.space;
    let mut choices_without_gain = 0;
    for choice in Choice::FINE.into_iter().cycle() {
        choices_without_gain += 1;
        for variant in space.others(best.trial.variant, choice) {
            // The right variant is near at every step, so one that falls far behind need not be run on.
            let ceilings: Vec<f32> = best.distances.iter().map(|distance| 3.0 * distance + NOISE).collect();
            let fit = replay.fit_within(Trial { variant, ..best.trial.clone() }, &ceilings).await?;
            if is_clearly_better(&fit, &best) {
                best = fit;
                choices_without_gain = 1;
            }
        }
        if choices_without_gain == Choice::FINE.len() {
            break;
        }
    }
    Ok(best)
}

/// Whether it is better by more than rounding errors can make it.
pub fn is_clearly_better(fit: &Fit, other: &Fit) -> bool {
    let factor = if other.is_whole() { 0.6 } else { 0.9 };
    let is_nearer = fit.misfit() + NOISE < factor * other.misfit();
    fit.reach > other.reach || (fit.reach == other.reach && is_nearer)
}

/// `base` with each combination of `count` of the mistakes added.
fn with_more(base: &Trial, mistakes: &[Mistake], count: usize, config: &Config) -> Vec<Trial> {
    if count == 0 {
        return vec![base.clone()];
    }
    let mut trials = Vec::new();
    for (index, mistake) in mistakes.iter().enumerate() {
        if base.mistakes.iter().all(|made| made.can_go_with(mistake, config)) {
            let mut trial = base.clone();
            trial.mistakes.push(mistake.clone());
            trials.extend(with_more(&trial, &mistakes[index + 1..], count - 1, config));
        }
    }
    trials
}

/// The mistakes as they are, and with each of them ending just before where the numbers differ.
fn narrowings(mistakes: &[Mistake], layers_run: usize) -> Vec<Vec<Mistake>> {
    let mut all = vec![mistakes.to_vec()];
    for (index, mistake) in mistakes.iter().enumerate().filter(|(_, mistake)| !mistake.form.acts_on_input()) {
        for end in [layers_run, layers_run.saturating_sub(1)] {
            if mistake.first_layer() < end && end < mistake.layers.end {
                let mut narrowed = mistakes.to_vec();
                narrowed[index].layers.end = end;
                all.push(narrowed);
            }
        }
    }
    all
}

/// Equal for trials that share layer 0's Q and K. What the loader assumed comes first.
fn projection_order(trial: &Trial, start: Variant, config: &Config) -> impl Ord + use<> {
    let variant = trial.variant;
    let comes_before_projections = |mistake: &&Mistake| {
        let layer = mistake.form.switches(config).layer;
        let is_in_early_norm = variant.norm == Norm::Pre && layer.norm != NormAxis::Features;
        mistake.form.acts_on_input() || layer.reads_embeddings || is_in_early_norm
    };
    let early_mistakes = trial.mistakes.iter().filter(comes_before_projections);
    (
        early_mistakes.map(|mistake| mistake.form).collect::<Vec<_>>(),
        variant.scale_embedding != start.scale_embedding,
        variant.added_positions() != start.added_positions(),
        variant.norm != start.norm,
        variant.norm_style != start.norm_style,
        variant.norm_style,
    )
}
