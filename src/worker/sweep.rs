//! Makes the runs of a sweep, in pieces that are short enough for a slider's run to get in between.

use super::requests::{InputSpec, ModelRun, ModelSource, Subject};
use super::store::Store;
use crate::Model;
use crate::config::{Attention, Config, Names, Options};
use crate::error::{Error, Result, ensure, fail};
use crate::input::prepare;
use crate::language::t;
use crate::lesson::sweep::{Axis, Point, SEEDS, Sweep, SweepSpec};
use crate::limits;
use crate::model::Encoder;
use crate::trace::{RunOptions, Trace};

/// A size is left out if its layers have more weights than this, or if one run takes more multiply-adds.
const MOST_WEIGHTS: u64 = 26_000_000;
const MOST_WORK: u64 = 3_000_000_000;

pub struct Sweeping {
    /// The run that is varied, with nothing left of what tells one point from another.
    base: ModelRun,
    pub sweep: Sweep,
    /// The model of the size and the seed that are being run. Its correct run and its planted one share it.
    candidate: Option<Candidate>,
}

struct Candidate {
    size: usize,
    seed: u64,
    model: Model,
    /// How many of its tensors have their values.
    drawn: usize,
    /// The run under way, and its finished layers.
    run: Option<(Trace, usize)>,
}

/// The run and its model's options, if it is one that can be made again at another size.
fn fresh_run(subject: &Subject) -> Result<(&ModelRun, &Options)> {
    let reason = match subject.run().map(|run| (run, &run.source)) {
        Some((run, ModelSource::Fresh(options))) => return Ok((run, options)),
        Some(_) => t("Trained weights fit one size only. Choose Untrained, under Build, to sweep that model."),
        None => t("An attention file has only the maps of one model. Build has a model that can be swept."),
    };
    fail!(Unsupported, "A sweep makes untrained models of many sizes. {reason}", reason)
}

/// The point that a run is, if it is one of a sweep's.
pub fn point_of(subject: &Subject, spec: &SweepSpec) -> Option<Point> {
    let (run, options) = fresh_run(subject).ok()?;
    let config = options.over(Config::default());
    let point = spec.point(spec.axis.size_of(&config), config.seed, run.options.bug.is_some());
    (run.options == run_options(point, config.layers)).then_some(point)
}

fn run_options(point: Point, layers: usize) -> RunOptions {
    let bug = point.is_planted.then_some(point.bug);
    let bug_layer = bug.and(point.bug_layer).map(|layer| layer.min(layers - 1));
    RunOptions { bug, bug_layer, ..RunOptions::default() }
}

/// The correct run at another size and seed, as the page's controls would describe it.
fn varied(run: &ModelRun, spec: &SweepSpec, size: usize, seed: u64) -> ModelRun {
    let mut run = ModelRun { options: RunOptions::default(), padding: 0, ..run.clone() };
    if let ModelSource::Fresh(options) = &mut run.source {
        options.seed = Some(seed);
        match spec.axis {
            Axis::DModel => options.d_model = Some(size),
            Axis::Heads => options.heads = Some(size),
            Axis::Layers => options.layers = Some(size),
        }
        if spec.d_ff_follows {
            options.d_ff = options.d_model.map(|d_model| 4 * d_model);
        }
    }
    if let InputSpec::Random { seed: input_seed, .. } = &mut run.input {
        *input_seed = seed;
    }
    run
}

impl Sweeping {
    /// Goes on with `earlier` if that is the same sweep, as it is after one of its points has been opened.
    pub fn start(subject: &Subject, spec: &SweepSpec, earlier: Option<Self>) -> Result<Self> {
        let (run, options) = fresh_run(subject)?;
        let config = options.over(Config::default());
        // The page holds a seed in 32 bits.
        let first_seed = config.seed.min(u64::from(u32::MAX) - 1) / SEEDS * SEEDS;
        let base = varied(run, spec, 1, first_seed);
        if let Some(earlier) = earlier.filter(|earlier| earlier.base == base && earlier.sweep.spec == *spec) {
            return Ok(earlier);
        }
        let sizes = spec.axis.sizes(&config);
        let mut sweep = Sweep { spec: spec.clone(), config, first_seed, sizes, left_out: Vec::new(), runs: Vec::new() };
        if spec.axis == Axis::Heads && sweep.config.head_width == 0 {
            let d_model = sweep.config.d_model;
            for heads in sweep.sizes.clone().into_iter().filter(|&heads| !d_model.is_multiple_of(heads)) {
                sweep.leave_out(heads, t!("The heads must divide d_model, which is {d_model}.", d_model));
            }
        }
        Ok(Self { base, sweep, candidate: None })
    }

    /// Draws one tensor or runs one layer. Returns false if there was nothing left to do.
    pub fn advance(&mut self, store: &Store) -> bool {
        let Some(point) = self.sweep.next_point() else {
            self.pause();
            return false;
        };
        if let Err(error) = self.work_on(point, store) {
            self.pause();
            self.sweep.leave_out(point.size, error.to_string());
        }
        true
    }

    /// Frees the model that is being run. The finished runs are kept.
    pub fn pause(&mut self) {
        self.candidate = None;
    }

    fn work_on(&mut self, point: Point, store: &Store) -> Result<()> {
        let spec = &self.sweep.spec;
        let run = varied(&self.base, spec, point.size, point.seed);
        let padding = spec.padding[usize::from(point.is_planted)];
        self.candidate.take_if(|candidate| (candidate.size, candidate.seed) != (point.size, point.seed));
        let Some(candidate) = &mut self.candidate else {
            let model = blank_model(&run, padding, store)?;
            self.candidate = Some(Candidate { size: point.size, seed: point.seed, model, drawn: 0, run: None });
            return Ok(());
        };

        let model = &mut candidate.model;
        if candidate.drawn < model.encoder.parts.layout.slots.len() {
            model.encoder.draw(candidate.drawn);
            candidate.drawn += 1;
            return Ok(());
        }
        match &mut candidate.run {
            None => {
                let input = store.input(&run.input, padding, model.config().d_model)?;
                candidate.run = Some((model.start(&input, &run_options(point, model.config().layers))?, 0));
            }
            Some((trace, layers_done)) if *layers_done < trace.layers() => {
                trace.advance();
                trace.survey(*layers_done);
                *layers_done += 1;
            }
            Some((trace, _)) => {
                self.sweep.runs.push((point, trace.spread()));
                candidate.run = None;
            }
        }
        Ok(())
    }
}

/// A run's model with no weights drawn yet, if it is quick enough to run.
fn blank_model(run: &ModelRun, padding: usize, store: &Store) -> Result<Model> {
    let ModelSource::Fresh(options) = &run.source else { return Err(Error::Unsupported(t("It has weights.").into())) };
    let mut config = options.over(Config::default());
    config.causal = run.causal;
    config.attention = run.attention.clone().unwrap_or(config.attention);
    config.check(Names::Page).map_err(|invalid| invalid.error)?;
    let layer_width = 4 * config.inner_width() + 2 * config.d_ff;
    let weights = limits::product(&[config.layers, config.d_model, layer_width]);
    let most = MOST_WEIGHTS / 1_000_000;
    ensure!(
        weights <= MOST_WEIGHTS,
        TooLarge,
        "A sweep takes no model with over {most} million weights in its layers.",
        most
    );

    let encoder = Encoder::blank(Config::fresh(options)?)?.masked(config.causal, config.attention.clone())?;
    let model = Model::made_here(encoder);
    let input = store.input(&run.input, padding, config.d_model)?;
    let sequences = prepare(&input, &model.encoder, &model.tokenizer)?.batch.sequences;
    // A sparse pattern's own work is small beside that of the linear layers.
    let keys = if config.attention == (Attention::Full {}) { sequences.tokens } else { 0 };
    let for_each_token = weights + limits::product(&[2, config.layers, config.inner_width(), keys]);
    let work = limits::product(&[sequences.items(), sequences.tokens]).saturating_mul(for_each_token);
    ensure!(work <= MOST_WORK, TooLarge, "On an input this long, the runs would take too long.");
    Ok(model)
}
