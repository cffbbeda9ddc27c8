//! Runs one trial as far as it agrees with the saved numbers, reusing what it shares with the trial before.

use super::budget::SearchBudget;
use super::distance::{self, MapDistance, Tolerance};
use super::mistakes::Trial;
use super::rows::{LayerRows, is_followed};
use super::saved::Saved;
use super::setting::Setting;
use super::variants::Variant;
use crate::config::{Config, Norm, NormStyle};
use crate::diagnosis::replayed::Step;
use crate::error::Result;
use crate::kernel::Matrix;
use crate::model::{Encoder, Progress};
use crate::nn::Wiring;
use crate::nn::wiring::NormAxis;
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

impl Fit {
    pub fn is_whole(&self) -> bool {
        self.distances.len() == self.reach
    }

    /// The distance at the step that does not agree or, if all do, their sum.
    pub fn misfit(&self) -> f32 {
        if self.is_whole() { self.distances.iter().sum() } else { self.distances[self.reach] }
    }
}

/// What decides a layer's Q, K and V, besides its input.
#[derive(Debug, Clone, Copy, PartialEq)]
struct ProjectionKey {
    layer: usize,
    norm: Option<(NormStyle, f64, NormAxis)>,
    reads_embeddings: bool,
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
    /// The state before each layer, as far as it has been computed.
    states: Vec<Progress>,
    /// The distance at each layer's maps, as far as they have been compared.
    distances: Vec<f32>,
    projection: Option<(ProjectionKey, Matrix)>,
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
            states: Vec::new(),
            distances: Vec::new(),
            projection: None,
        }
    }

    pub async fn fit(&mut self, trial: Trial) -> Result<Fit> {
        self.budget.trials.set(self.budget.trials.get() + 1);
        self.budget.add_work(OVERHEAD);
        self.switch_to(&trial)?;
        let mut fit = Fit { trial, reach: 0, distances: Vec::new(), skips_final_norm: false };
        for (index, step) in self.steps.clone().into_iter().enumerate() {
            let distance = match (step, self.distances.get(index)) {
                (Step::Maps(_), Some(&known)) => known,
                (Step::Maps(layer), None) => {
                    let distance = self.distance_of_maps(layer);
                    self.distances.push(distance);
                    self.budget.pause().await;
                    distance
                }
                (Step::Output, _) => {
                    let (distance, skips_final_norm) = self.distance_of_output();
                    fit.skips_final_norm = skips_final_norm;
                    distance
                }
            };
            let allowed = self.allowed(index, fit.distances.last().copied());
            fit.distances.push(distance);
            if distance > allowed {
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

    /// Makes `trial` the present one, and forgets what it computes otherwise.
    pub fn switch_to(&mut self, trial: &Trial) -> Result<()> {
        let (old, new) = (self.trial.variant, trial.variant);
        if new != old {
            self.encoder = self.encoder.reconfigured(new.options().over(self.encoder.config.clone()))?;
        }
        let mut wiring = self.setting.wiring.clone();
        for mistake in &trial.mistakes {
            mistake.form.plant(&mut wiring, mistake.layers.clone(), &self.encoder.config);
        }

        let norms_are_same = (old.norm_style, old.eps) == (new.norm_style, new.eps);
        let stem_is_same = wiring.input == self.wiring.input
            && (old.scale_embedding, old.added_positions()) == (new.scale_embedding, new.added_positions())
            && (norms_are_same || !self.encoder.config.architecture.embedding_norm);
        let layer_pairs = wiring.layers.iter().zip(&self.wiring.layers);
        let same_switches = layer_pairs.take_while(|(ours, theirs)| ours == theirs).count();
        let same_layers = if stem_is_same && new == old { same_switches } else { 0 };

        self.states.truncate(if stem_is_same { same_layers + 1 } else { 0 });
        self.distances.truncate(same_layers.saturating_sub(self.setting.plan.grouping.first_layer));
        let states_left = self.states.len();
        self.projection.take_if(|(key, _)| key.layer >= states_left);
        self.trial = trial.clone();
        self.wiring = wiring;
        Ok(())
    }

    fn run_up_to(&mut self, layer: usize) {
        let setting = self.setting;
        let config = &self.encoder.config;
        let rows = (setting.sequences.items() * setting.sequences.tokens) as u64;
        if self.states.is_empty() {
            let batch = &setting.prepared.batch;
            let mut start = self.encoder.embed(batch, &self.encoder.pass(&self.wiring, &batch.sequences));
            if self.wiring.input.axes_swapped {
                start.state = start.state.swap_row_axes(batch.sequences.items());
                start.embeddings = start.state.clone().into();
            }
            self.states.push(start);
        }
        while self.states.len() <= layer {
            let mut progress = self.states[self.states.len() - 1].clone();
            self.encoder.run_layer(&mut progress, &self.encoder.pass(&self.wiring, &setting.sequences));
            self.states.push(progress);
            let widths = 4 * config.d_model + 2 * config.d_ff + 2 * setting.sequences.tokens;
            self.budget.add_work(rows * config.d_model as u64 * widths as u64);
        }
    }

    /// The rows of one layer under the present trial, beside the saved ones.
    pub fn rows_of(&mut self, layer: usize) -> LayerRows<'_> {
        self.run_up_to(layer);
        let variant = self.trial.variant;
        let switches = &self.wiring.layers[layer];
        let norm = (variant.norm == Norm::Pre).then_some((variant.norm_style, variant.eps, switches.norm));
        let key = ProjectionKey { layer, norm, reads_embeddings: switches.reads_embeddings };
        let pass = self.encoder.pass(&self.wiring, &self.setting.sequences);
        let block = &self.encoder.parts.blocks[layer];

        self.projection.take_if(|(kept, _)| *kept != key);
        let (_, qkv) = self.projection.get_or_insert_with(|| {
            let progress = &self.states[layer];
            let x = if switches.reads_embeddings { &*progress.embeddings } else { &progress.state };
            let qkv = block.project(x, &pass);
            self.budget.add_work(qkv.data.len() as u64 * x.cols as u64);
            (key, qkv)
        });
        LayerRows { setting: self.setting, saved: self.saved, trial: &self.trial, layer, block, qkv, pass }
    }

    fn distance_of_maps(&mut self, layer: usize) -> f32 {
        let budget = self.budget;
        let rows = self.rows_of(layer);
        let mut total = MapDistance::default();
        for (item, head) in rows.maps() {
            total.add(rows.distance(item, head).of_real_rows);
            budget.add_work(rows.work_of_a_map());
            if total.value() > NEAR {
                break;
            }
        }
        total.value()
    }

    /// The least distance, and whether it is that of the states before the final norm.
    fn distance_of_output(&mut self) -> (f32, bool) {
        let setting = self.setting;
        self.run_up_to(setting.layers());
        let last = &self.states[setting.layers()].state;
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
    pub fn input_is_finite(&mut self) -> bool {
        self.run_up_to(0);
        self.states[0].state.data.iter().all(|value| value.is_finite())
    }
}
