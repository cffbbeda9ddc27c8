//! A training run in the page: a few steps at a time, with earlier weights kept for replay.

use serde_json::{Map, Value};

use super::Clock;
use super::events::{Failure, TrainingProgress};
use super::requests::{FORM_NUMBERS, FormNumber, TrainingForm};
use crate::config::{Config, Names, Task, parse};
use crate::error::{Error, Result, ensure, fail};
use crate::model::Encoder;
use crate::train::{Example, TrainOptions, Trainer};

/// Long enough that messages cost little, and short enough that the heatmap moves smoothly.
const SLICE_MILLISECONDS: f64 = 50.0;
const MOST_SNAPSHOTS: usize = 64;
const SNAPSHOT_BYTES: u64 = 200_000_000;

struct Snapshot {
    step: usize,
    encoder: Encoder,
}

pub struct Training {
    trainer: Trainer,
    /// The weights at every `interval`-th step, from step 0.
    snapshots: Vec<Snapshot>,
    interval: usize,
    /// How many steps the page has been told of.
    told: usize,
}

impl FormNumber {
    fn read(&self, text: &str) -> Result<Value> {
        let label = self.label;
        let Some((least, most)) = self.whole else {
            return match text.parse::<f64>() {
                Ok(number) if number >= 0.0 && (number as f32).is_finite() => Ok(number.into()),
                _ => fail!(InvalidConfig, "“{label}” must be a finite number, 0 or more, not “{text}”.", label, text),
            };
        };
        let Some(number) = text.parse::<u64>().ok().filter(|&number| number >= least as u64) else {
            fail!(InvalidConfig, "“{label}” must be a whole number from {least} up, not “{text}”.", label, least, text)
        };
        ensure!(number <= most as u64, TooLarge, "“{label}” is past the limit of {most}.", label, most);
        Ok(number.into())
    }
}

impl TrainingForm {
    fn options(self) -> Result<TrainOptions> {
        let mut given = Map::new();
        for (name, text) in &self.fields {
            let text = text.trim();
            let value = match FORM_NUMBERS.iter().find(|number| number.name == name) {
                _ if text.is_empty() => continue,
                Some(number) => number.read(text)?,
                None if name == "text" && self.task != Task::Masked => continue,
                None if name == "text" => text.into(),
                // A menu's choice, or a box that is ticked.
                None => text.parse().unwrap_or_else(|_| text.into()),
            };
            given.insert(name.clone(), value);
        }
        let rest = parse(Value::Object(given), Error::InvalidConfig)?;
        Ok(TrainOptions { model: Some(self.model), task: Some(self.task), ..rest })
    }
}

impl Training {
    pub fn new(form: TrainingForm, clock: Clock) -> std::result::Result<Self, Failure> {
        form.model.over(Config::default()).check(Names::Page)?;
        let trainer = Trainer::new(&form.options()?, clock)?;
        let snapshots = vec![Snapshot { step: 0, encoder: trainer.encoder() }];
        Ok(Self { trainer, snapshots, interval: 1, told: 0 })
    }

    fn step(&self) -> usize {
        self.trainer.history().len()
    }

    pub fn example(&self, index: usize) -> Example {
        self.trainer.example(index)
    }

    /// Plans for some more steps, or for the rest of them. Returns the step to stop at.
    pub fn plan(&mut self, steps: Option<usize>) -> usize {
        let last_step = steps.map_or(self.trainer.steps(), |steps| self.step() + steps);
        self.trainer.extend(last_step.saturating_sub(self.trainer.steps()));
        last_step
    }

    /// Trains for one slice of time, and not past `last_step`. Returns whether there is more to do.
    pub fn advance(&mut self, last_step: usize, clock: Clock) -> bool {
        let start = clock();
        while !self.trainer.finished() && self.step() < last_step {
            if clock() - start >= SLICE_MILLISECONDS {
                return true;
            }
            self.trainer.step();
            if self.step().is_multiple_of(self.interval) {
                self.keep_snapshot();
            }
        }
        false
    }

    /// When there are too many, every other one goes, so that they always span the whole run evenly.
    fn keep_snapshot(&mut self) {
        let encoder = self.trainer.encoder();
        let bytes = 4 * encoder.parts.layout.count(|_| true);
        let room = (SNAPSHOT_BYTES / bytes).clamp(2, MOST_SNAPSHOTS as u64);
        self.snapshots.push(Snapshot { step: self.step(), encoder });
        if self.snapshots.len() as u64 > room {
            self.interval *= 2;
            self.snapshots.retain(|snapshot| snapshot.step.is_multiple_of(self.interval));
        }
    }

    /// The model as it was at `step`, or at the last snapshot before it.
    pub fn encoder(&self, step: usize) -> Encoder {
        match self.snapshots.iter().rev().find(|snapshot| snapshot.step <= step) {
            Some(snapshot) if step < self.step() => snapshot.encoder.clone(),
            _ => self.trainer.encoder(),
        }
    }

    pub fn progress(&mut self) -> TrainingProgress {
        let done = self.step();
        let steps = self.trainer.history()[self.told..].to_vec();
        self.told = done;
        let mut snapshots: Vec<usize> = self.snapshots.iter().map(|snapshot| snapshot.step).collect();
        if snapshots.last() != Some(&done) {
            snapshots.push(done);
        }
        TrainingProgress {
            steps,
            done,
            planned: self.trainer.steps(),
            finished: self.trainer.finished(),
            findings: self.trainer.findings(),
            timing: self.trainer.timing(),
            memory: self.trainer.memory(),
            snapshots,
        }
    }
}
