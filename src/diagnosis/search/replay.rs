//! Runs one trial as far as it agrees with the saved numbers, reusing what it shares with earlier trials.

use std::rc::Rc;

use super::budget::SearchBudget;
use super::distance::{self, MapDistance, Tolerance};
use super::kept::{MapsKey, ProjectionKey, StateKey};
use super::mistakes::Trial;
use super::rows::{LayerRows, Queries, is_followed};
use super::saved::Saved;
use super::setting::Setting;
use super::variants::Variant;
use crate::config::Config;
use crate::diagnosis::replayed::Step;
use crate::error::Result;
use crate::model::{Encoder, Progress};
use crate::nn::Wiring;
use crate::trace::Rounding;

/// Beyond this distance, no fine point can close the gap, so the rest of the layer is not measured.
pub const NEAR: f32 = 0.3;
/// What any trial costs, however small the model, counted in multiply-adds.
const OVERHEAD: u64 = 2_000_000;

/// A trial, and how it fared.
#[derive(Debug, Clone)]
pub struct Fit {
    pub trial: Trial,
    /// How many steps agree, from the first on.
    pub reach: usize,
    /// The distance at each of those, and then at the first that does not.
    pub distances: Vec<f32>,
    /// Whether the saved output is nearer the last layer's than the final norm's.
    pub skips_final_norm: bool,
}

/// Whether a fit agrees as far as the best one, and about as closely.
pub fn is_tie(fit: &Fit, best: &Fit, replay: &Replay) -> bool {
    let residue = |fit: &Fit| fit.distances[..best.reach].iter().sum::<f32>();
    fit.reach >= best.reach && residue(fit) <= 2.0 * residue(best) + 0.05 * replay.tolerance.base
}

impl Fit {
    pub fn is_whole(&self) -> bool {
        self.distances.len() == self.reach
    }

    /// The distance at the step that does not agree or, if all do, their sum.
    pub fn misfit(&self) -> f32 {
        if self.is_whole() { self.distances.iter().sum() } else { self.distances[self.reach] }
    }
}

pub struct Replay<'a> {
    pub setting: &'a Setting,
    pub saved: &'a Saved<'a>,
    pub budget: &'a SearchBudget,
    pub steps: Vec<Step>,
    pub tolerance: Tolerance,
    /// The trial that everything below belongs to.
    trial: Trial,
    encoder: Encoder,
    wiring: Wiring,
}

impl<'a> Replay<'a> {
    pub fn new(setting: &'a Setting, saved: &'a Saved, budget: &'a SearchBudget, tolerance: Tolerance) -> Self {
        let config = &setting.encoder.config;
        Self {
            setting,
            saved,
            budget,
            steps: setting.steps(),
            tolerance,
            trial: Trial { variant: Variant::of(config), mistakes: Vec::new() },
            encoder: setting.encoder.clone(),
            wiring: setting.wiring.clone(),
        }
    }

    pub async fn fit(&mut self, trial: Trial) -> Result<Fit> {
        self.fit_within(trial, &[]).await
    }

    /// The same, but each of the first steps agrees only up to its distance in `ceilings`.
    pub async fn fit_within(&mut self, trial: Trial, ceilings: &[f32]) -> Result<Fit> {
        self.budget.trials.set(self.budget.trials.get() + 1);
        self.budget.add_work(OVERHEAD);
        self.switch_to(&trial)?;
        let mut fit = Fit { trial, reach: 0, distances: Vec::new(), skips_final_norm: false };
        for (index, step) in self.steps.clone().into_iter().enumerate() {
            let allowed = self.allowed(index, fit.distances.last().copied());
            let distance = match step {
                Step::Maps(layer) => self.distance_of_maps(layer, allowed).await,
                Step::Output => {
                    let (distance, skips_final_norm) = self.distance_of_output();
                    fit.skips_final_norm = skips_final_norm;
                    distance
                }
            };
            fit.distances.push(distance);
            if distance > allowed || ceilings.get(index).is_some_and(|&ceiling| distance > ceiling) {
                break;
            }
            fit.reach += 1;
        }
        Ok(fit)
    }

    pub fn allowed(&self, index: usize, previous_distance: Option<f32>) -> f32 {
        // Rounding errors have grown unseen in the layers that have no maps.
        let seen_before = index.checked_sub(1).map_or(0, |before| self.setting.layers_before(self.steps[before]) + 1);
        let skips_layers = self.setting.layers_before(self.steps[index]) > seen_before;
        let previous = if skips_layers { self.tolerance.base } else { previous_distance.unwrap_or(0.0) };
        self.tolerance.after(previous)
    }

    /// Makes `trial` the present one.
    pub fn switch_to(&mut self, trial: &Trial) -> Result<()> {
        if trial.variant != self.trial.variant {
            self.encoder = self.encoder.reconfigured(trial.variant.options().over(self.encoder.config.clone()))?;
        }
        self.wiring = self.setting.wiring.clone();
        for mistake in &trial.mistakes {
            mistake.form.plant(&mut self.wiring, mistake.layers.clone(), &self.encoder.config);
        }
        self.trial = trial.clone();
        Ok(())
    }

    fn state_before(&self, layer: usize) -> Rc<Progress> {
        let states = &self.setting.kept.states;
        let key = |layer| StateKey::new(&self.encoder, &self.wiring, layer);
        let latest = (0..=layer).rev().find_map(|earlier| states.get(&key(earlier)));
        let mut progress = latest.unwrap_or_else(|| states.put(key(0), self.embeddings().into()));
        while progress.next_layer < layer {
            let mut next = Progress::clone(&progress);
            self.encoder.run_layer(&mut next, &self.encoder.pass(&self.wiring, &self.setting.sequences));
            self.budget.add_work(self.setting.work_of_a_layer());
            progress = states.put(key(next.next_layer), next.into());
        }
        progress
    }

    fn embeddings(&self) -> Progress {
        let batch = &self.setting.prepared.batch;
        let mut start = self.encoder.embed(batch, &self.encoder.pass(&self.wiring, &batch.sequences));
        if self.wiring.input.axes_swapped {
            start.state = start.state.swap_row_axes(batch.sequences.items());
            start.embeddings = start.state.clone().into();
        }
        start
    }

    /// The rows of one layer under the present trial, beside the saved ones.
    pub fn rows_of(&self, layer: usize) -> LayerRows<'_> {
        let projections = &self.setting.kept.projections;
        let key = ProjectionKey::new(&self.encoder, &self.wiring, layer);
        let pass = self.encoder.pass(&self.wiring, &self.setting.sequences);
        let block = &self.encoder.parts.blocks[layer];
        let qkv = projections.get(&key).unwrap_or_else(|| {
            let progress = self.state_before(layer);
            let x = if self.wiring.layers[layer].reads_embeddings { &*progress.embeddings } else { &progress.state };
            let qkv = block.project(x, &pass);
            self.budget.add_work(qkv.data.len() as u64 * x.cols as u64);
            projections.put(key, qkv.into())
        });
        LayerRows { setting: self.setting, saved: self.saved, trial: &self.trial, layer, block, qkv, pass }
    }

    /// A distance that is far past what is `allowed` comes from a few rows only.
    async fn distance_of_maps(&self, layer: usize, allowed: f32) -> f32 {
        let distances = &self.setting.kept.distances;
        let key = MapsKey::new(&self.encoder, &self.wiring, layer);
        if let Some(known) = distances.get(&key) {
            return known;
        }
        self.budget.pause().await;
        let rows = self.rows_of(layer);
        let mut distance = self.distance_in(&rows, Queries::Few);
        if distance <= distance::MOST_DILUTION * allowed && rows.has_more_than_a_few() {
            distance = self.distance_in(&rows, Queries::All);
        }
        distances.put(key, distance)
    }

    fn distance_in(&self, rows: &LayerRows, queries: Queries) -> f32 {
        let mut total = MapDistance::default();
        for (item, head) in rows.maps() {
            total.add(rows.distance(item, head, queries).of_real_rows);
            self.budget.add_work(rows.work_of_a_map(queries));
            if total.value() > NEAR {
                break;
            }
        }
        total.value()
    }

    /// The least distance, and whether it is that of the states before the final norm.
    fn distance_of_output(&self) -> (f32, bool) {
        let setting = self.setting;
        let last = &self.state_before(setting.layers()).state;
        let finish = |wiring: &Wiring| self.encoder.finish(last, &self.encoder.pass(wiring, &setting.sequences));
        // A mistake in the layers' norms may or may not be in the final one.
        let like_layers = Wiring { final_norm: self.wiring.layers[0].norm, ..self.wiring.clone() };
        let endings = [(finish(&like_layers), false), (finish(&self.wiring), false), (last.clone(), true)];

        let is_followed = |item: &usize| is_followed(setting, self.saved, &self.trial, *item, setting.layers());
        let items: Vec<usize> = (0..setting.sequences.items()).filter(is_followed).collect();
        let mut best = (f32::INFINITY, false);
        for theirs in &setting.outputs {
            let rounding = Rounding::of(&theirs.data);
            for (ours, skips_final_norm) in &endings {
                let rows = items.iter().flat_map(|&item| setting.sequences.real(item));
                let distance = distance::between_states(rows.map(|row| (ours.row(row), theirs.row(row))), rounding);
                if distance < best.0 {
                    best = (distance, *skips_final_norm);
                }
            }
        }
        best
    }

    /// That of the present trial.
    pub fn config(&self) -> &Config {
        &self.encoder.config
    }

    /// Whether the embeddings of the present trial are all finite.
    pub fn input_is_finite(&self) -> bool {
        self.state_before(0).state.is_finite()
    }
}
