//! The state machine. Each `step` does one short piece of work, so that new requests get in between.

use std::collections::VecDeque;
use std::mem::discriminant;
use std::rc::Rc;

use super::events::{Event, ModelInfo, Outcome, Reply};
use super::overview;
use super::requests::{Against, Request, RunRequest, Source};
use super::shelves::Shelves;
use super::show::Current;
use super::training::Training;
use crate::Model;
use crate::error::{Error, Result, fail};
use crate::formats::File;
use crate::input::Image;
use crate::input::audio::Audio;
use crate::trace::Trace;
use crate::trace::ablation::Ranking;

/// A run younger than this is left to finish, or a dragged slider would never paint. An older one gives way to a
/// newer request, and shows its layers as they finish.
const SHORT_MILLISECONDS: f64 = 150.0;

/// What comes with a request.
#[derive(Debug, Default)]
pub struct Parcel {
    pub bytes: Vec<u8>,
    pub floats: Vec<f32>,
    pub files: Vec<File>,
}

struct Running {
    id: u32,
    request: RunRequest,
    trace: Trace,
    model: Option<Model>,
    started: f64,
    /// Spent in the forward pass.
    milliseconds: f64,
    layers_done: usize,
}

pub struct Session {
    /// Milliseconds since any fixed time.
    clock: fn() -> f64,
    waiting: VecDeque<(u32, Request, Parcel)>,
    replies: Vec<Reply>,
    shelves: Shelves,
    current: Option<Current>,
    pinned: Option<Rc<Trace>>,
    training: Option<Training>,
    // The long jobs, in their order of priority.
    running: Option<Running>,
    ranking: Option<(u32, Ranking, Vec<f32>)>,
    /// With the step to stop at.
    training_job: Option<(u32, usize)>,
}

impl Session {
    pub fn new(clock: fn() -> f64) -> Self {
        let (waiting, replies, shelves) = Default::default();
        Self {
            clock,
            waiting,
            replies,
            shelves,
            current: None,
            pinned: None,
            training: None,
            running: None,
            ranking: None,
            training_job: None,
        }
    }

    pub fn submit(&mut self, id: u32, request: Request, parcel: Parcel) {
        if let Request::Cancel(other) = request {
            self.cancel(other);
            return self.reply(id, Outcome::Done(Event::Nothing));
        }
        let replaceable = !matches!(request, Request::Export(_) | Request::Open(_) | Request::Train { .. });
        if let Some(older) =
            self.waiting.iter().find(|waiting| replaceable && discriminant(&waiting.1) == discriminant(&request))
        {
            self.cancel(older.0);
        }
        self.waiting.push_back((id, request, parcel));
    }

    /// Takes a model that was downloaded.
    pub fn put_pretrained(&mut self, model: Model) -> Event {
        Event::Downloaded(Box::new(ModelInfo::of(self.shelves.pretrained.insert(model))))
    }

    /// Takes a checkpoint that was streamed in from dropped files.
    pub fn put_weights(&mut self, name: String, model: Model) -> Event {
        Event::Opened(Box::new(self.shelves.put_weights(name, model)))
    }

    pub fn is_busy(&self) -> bool {
        let jobs = self.running.is_some() || self.ranking.is_some() || self.training_job.is_some();
        jobs || !self.waiting.is_empty() || !self.replies.is_empty()
    }

    /// Does the most urgent piece of work, and returns what there is to tell.
    pub fn step(&mut self) -> Vec<Reply> {
        let short_run =
            self.running.as_ref().is_some_and(|running| (self.clock)() - running.started < SHORT_MILLISECONDS);
        let next = self.waiting.iter().position(|waiting| !(short_run && matches!(waiting.1, Request::Run(_))));
        if let Some((id, request, parcel)) = next.and_then(|index| self.waiting.remove(index)) {
            if let Err(error) = self.begin(id, request, parcel) {
                self.replies.push(Reply::failed(id, &error));
            }
        } else if let Some(running) = self.running.take() {
            self.advance_run(running);
        } else if let Some((id, mut ranking, mut effects)) = self.ranking.take() {
            match ranking.next() {
                Some(effect) => {
                    effects.push(effect);
                    self.reply(id, Outcome::Progress(Event::HeadValues(effects.clone())));
                    self.ranking = Some((id, ranking, effects));
                }
                None => self.reply(id, Outcome::Done(Event::HeadValues(effects))),
            }
        } else if let (Some((id, last)), Some(training)) = (self.training_job.take(), &mut self.training) {
            let more = training.advance(last, self.clock);
            let event = Event::Training(Box::new(training.progress()));
            self.training_job = more.then_some((id, last));
            self.reply(id, if more { Outcome::Progress(event) } else { Outcome::Done(event) });
        }
        std::mem::take(&mut self.replies)
    }

    fn reply(&mut self, id: u32, outcome: Outcome) {
        self.replies.push(Reply::new(id, outcome));
    }

    /// Does nothing to a request that has ended.
    fn cancel(&mut self, id: u32) {
        let waited =
            self.waiting.iter().position(|waiting| waiting.0 == id).and_then(|index| self.waiting.remove(index));
        let stopped = waited.is_some()
            || self.running.take_if(|running| running.id == id).is_some()
            || self.ranking.take_if(|ranking| ranking.0 == id).is_some()
            || self.training_job.take_if(|job| job.0 == id).is_some();
        if stopped {
            self.reply(id, Outcome::Cancelled);
        }
    }

    fn cancel_any(&mut self, id: Option<u32>) {
        id.into_iter().for_each(|id| self.cancel(id));
    }

    fn current(&self) -> Result<&Current> {
        self.current.as_ref().ok_or_else(|| Error::InvalidInput("Nothing has been run yet.".into()))
    }

    fn training(&mut self) -> Result<&mut Training> {
        self.training.as_mut().ok_or_else(|| Error::InvalidInput("Nothing has been trained yet.".into()))
    }

    /// Answers a request, or starts the job that will.
    fn begin(&mut self, id: u32, request: Request, parcel: Parcel) -> Result<()> {
        let done = |event| Reply::new(id, Outcome::Done(event));
        let reply = match request {
            Request::Run(request) => return self.begin_run(id, *request),
            Request::Rank => {
                self.cancel_any(self.ranking.as_ref().map(|ranking| ranking.0));
                self.ranking = Some((id, self.current()?.trace.ranking()?, Vec::new()));
                return Ok(());
            }
            Request::Train { form, steps } => {
                // Impossible settings are refused before the last run is lost.
                let fresh = form.map(|form| Training::new(*form, self.clock)).transpose()?;
                self.cancel_any(self.training_job.map(|job| job.0));
                self.training = fresh.or(self.training.take());
                let training = self.training()?;
                let last = steps.map_or(training.trainer.steps(), |steps| training.step() + steps);
                training.trainer.extend(last.saturating_sub(training.trainer.steps()));
                self.training_job = Some((id, last));
                return Ok(());
            }
            Request::Example(index) => {
                let example = self.training()?.trainer.example(index);
                let (size, bytes) = example.image.map(|image| ((image.width, image.height), image.data)).unzip();
                Reply { bytes: bytes.unwrap_or_default(), ..done(Event::Example { text: example.text, size }) }
            }
            Request::Show(drawing) => self.current()?.show(id, &drawing)?,
            Request::Query { spec, query } => self.current()?.query(id, &spec, query)?,
            Request::Weights { item, query, key } => done(self.current()?.weights(item, query, key)?),
            Request::Export(export) => self.current()?.export(id, &export)?,
            Request::Cost => done(Event::Cost(overview::cost(&self.current()?.trace, self.clock)?)),
            Request::Gradients => {
                let record = self.current()?.trace.record_for("Gradient flow")?;
                done(Event::Gradients(crate::train::probe(&record.encoder, &record.batch, None)?))
            }
            Request::Pin => {
                self.pinned = Some(self.current()?.trace.clone());
                done(Event::Nothing)
            }
            Request::Picture { width, height } => {
                self.shelves.picture = Some(Image { data: parcel.bytes, width, height });
                done(Event::Nothing)
            }
            Request::Sound { rate } => {
                self.shelves.sound = Some(Audio { samples: parcel.floats, rate });
                done(Event::Nothing)
            }
            Request::Open(shelf) => done(Event::Opened(Box::new(self.shelves.open(parcel.files, shelf)?))),
            Request::Cancel(_) | Request::Download(_) | Request::Cached { .. } => {
                fail!(Unsupported, "This request needs a browser.")
            }
        };
        self.replies.push(reply);
        Ok(())
    }

    fn begin_run(&mut self, id: u32, request: RunRequest) -> Result<()> {
        self.cancel_any(self.running.as_ref().map(|running| running.id));
        if let Some(current) = self.current.take_if(|current| current.subject == request.subject) {
            self.finish_run(id, &request, current);
            return Ok(());
        }
        let (subject, started) = (&request.subject, (self.clock)());
        let mut model = match &subject.source {
            Source::Imported(options) => {
                let trace = self.shelves.imported(options)?;
                self.running =
                    Some(Running { id, request, trace, model: None, started, milliseconds: 0.0, layers_done: 0 });
                return Ok(());
            }
            &Source::Trained { step } => Model::made_here(self.training()?.encoder(step)),
            source => self.shelves.model(source)?,
        };
        let attention = subject.attention.as_ref().unwrap_or(&model.config().attention).clone();
        model.encoder = model.encoder.masked(subject.causal || model.config().causal, attention)?;
        let trace = model.start(&self.shelves.input(subject, model.config().d_model)?, &subject.options)?;
        self.running =
            Some(Running { id, request, trace, model: Some(model), started, milliseconds: 0.0, layers_done: 0 });
        Ok(())
    }

    /// Runs one layer and measures it.
    fn advance_run(&mut self, mut running: Running) {
        let before = (self.clock)();
        running.trace.advance();
        running.milliseconds += (self.clock)() - before;
        running.trace.survey(running.layers_done);
        running.layers_done += 1;

        if running.layers_done == running.trace.shape.layers {
            let Running { id, request, trace, model, milliseconds, .. } = running;
            let (subject, trace) = (request.subject.clone(), Rc::new(trace));
            return self.finish_run(
                id,
                &request,
                Current { subject, trace, model, milliseconds, other: None, mismatch: Vec::new() },
            );
        }
        if (self.clock)() - running.started > SHORT_MILLISECONDS && running.request.item == 0 {
            let (grid, thumbnails) = overview::grid(&running.trace, 0, running.layers_done);
            self.replies.push(Reply {
                arrays: vec![thumbnails],
                ..Reply::new(running.id, Outcome::Progress(Event::Layers(grid)))
            });
        }
        self.running = Some(running);
    }

    fn finish_run(&mut self, id: u32, request: &RunRequest, mut current: Current) {
        let other = request.against.as_ref().map(|against| match against {
            Against::Pinned => self
                .pinned
                .clone()
                .map(|trace| (trace, "Pinned run"))
                .ok_or_else(|| Error::InvalidInput("Nothing is pinned.".into())),
            Against::Imported(options) => {
                self.shelves.imported(options).map(|trace| (Rc::new(trace), "Your attention"))
            }
        });
        let comparison = other.clone().map(|other| current.trace.compare(&other?.0));
        let agreed = comparison.as_ref().and_then(|comparison| comparison.as_ref().ok());
        current.other = other.and_then(Result::ok).filter(|_| agreed.is_some());
        current.mismatch = agreed.map(|comparison| comparison.findings.clone()).unwrap_or_default();

        let item = request.item.min(current.trace.shape.items - 1);
        let (overview, arrays) =
            overview::overview(&current.trace, current.model.as_ref(), item, current.milliseconds, comparison);
        self.replies.push(Reply { arrays, ..Reply::new(id, Outcome::Done(Event::Ran(Box::new(overview)))) });
        self.current = Some(current);
    }
}
