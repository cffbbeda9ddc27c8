//! A training run in the page: a few steps at a time, with earlier weights kept for replay.

use serde_json::Value;

use super::events::TrainingProgress;
use super::requests::TrainingForm;
use crate::config::parse;
use crate::error::{Error, Result};
use crate::model::Encoder;
use crate::train::{TrainOptions, Trainer};

/// Long enough that messages cost little, and short enough that the heatmap moves smoothly.
const SLICE_MILLISECONDS: f64 = 50.0;
const MOST_SNAPSHOTS: usize = 64;
const SNAPSHOT_BYTES: u64 = 200_000_000;

pub struct Training {
    pub trainer: Trainer,
    /// The weights at every `interval`-th step, from step 0.
    snapshots: Vec<(usize, Encoder)>,
    interval: usize,
    /// How many steps the page has been told of.
    told: usize,
}

fn options(TrainingForm { model, fields }: TrainingForm) -> Result<TrainOptions> {
    let value = |name: &str, text: &str| {
        let number = || text.parse::<f64>().ok().filter(|number| number.is_finite()).map(Value::from);
        text.parse().ok().or_else(number).filter(|_| name != "text").unwrap_or_else(|| text.into())
    };
    let masked = fields.get("task").is_some_and(|task| task == "masked");
    let given = fields.iter().filter(|(name, text)| !text.trim().is_empty() && (masked || *name != "text"));
    let given = given.map(|(name, text)| (name.clone(), value(name, text.trim())));
    Ok(TrainOptions { model: Some(model), ..parse(given.collect(), Error::InvalidConfig)? })
}

impl Training {
    pub fn new(form: TrainingForm, clock: fn() -> f64) -> Result<Self> {
        let trainer = Trainer::new(&options(form)?, clock)?;
        Ok(Self { snapshots: vec![(0, trainer.encoder())], trainer, interval: 1, told: 0 })
    }

    pub fn step(&self) -> usize {
        self.trainer.history().len()
    }

    /// Trains for one slice of time, and not past step `last`. Returns whether there is more to do.
    pub fn advance(&mut self, last: usize, clock: fn() -> f64) -> bool {
        let (start, more) = (clock(), |training: &Self| !training.trainer.finished() && training.step() < last);
        while more(self) && clock() - start < SLICE_MILLISECONDS {
            self.trainer.step();
            if self.step().is_multiple_of(self.interval) {
                self.keep_snapshot();
            }
        }
        more(self)
    }

    /// When there are too many, every other one goes, so that they always span the whole run evenly.
    fn keep_snapshot(&mut self) {
        let encoder = self.trainer.encoder();
        let room = (SNAPSHOT_BYTES / (4 * encoder.parts.layout.count(|_| true))).clamp(2, MOST_SNAPSHOTS as u64);
        self.snapshots.push((self.step(), encoder));
        if self.snapshots.len() as u64 > room {
            self.interval *= 2;
            self.snapshots.retain(|(step, _)| step.is_multiple_of(self.interval));
        }
    }

    /// The model as it was at `step`, or at the last snapshot before it.
    pub fn encoder(&self, step: usize) -> Encoder {
        let earlier = self.snapshots.iter().rev().find(|snapshot| snapshot.0 <= step).filter(|_| step < self.step());
        earlier.map_or_else(|| self.trainer.encoder(), |snapshot| snapshot.1.clone())
    }

    pub fn progress(&mut self) -> TrainingProgress {
        let (trainer, told) = (&self.trainer, self.told);
        self.told = self.step();
        TrainingProgress {
            steps: trainer.history()[told..].to_vec(),
            planned: trainer.steps(),
            finished: trainer.finished(),
            findings: trainer.findings(),
            timing: trainer.timing(),
            memory: trainer.memory(),
            snapshots: self
                .snapshots
                .iter()
                .map(|snapshot| snapshot.0)
                .filter(|&step| step < self.told)
                .chain([self.told])
                .collect(),
        }
    }
}
