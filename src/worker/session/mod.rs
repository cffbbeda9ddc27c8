//! The state machine. Each `step` does one short piece of work, so that new requests get in between.

mod running;

use std::collections::VecDeque;

use super::current::Current;
use super::events::{Event, Failure, ModelInfo, Outcome, Reply, detach};
use super::files::{Files, StreamedCheckpoint};
use super::lessons::{LessonJob, LessonProgress, Lessons};
use super::requests::{Key, ModelSource, Question, Request, TrainingForm};
use super::store::{HeldItem, Store};
use super::training::Training;
use super::{Clock, Fetched, example, overview};
use crate::Model;
use crate::error::Error;
use crate::formats::File;
use crate::input::Image;
use crate::input::audio::Audio;
use crate::language::t;
use crate::trace::Prediction;
use running::{CheckJob, RunJob};

/// What comes with a request.
#[derive(Debug, Default)]
pub struct Attachment {
    pub bytes: Vec<u8>,
    pub floats: Vec<f32>,
    pub files: Vec<File>,
}

struct Waiting {
    id: u32,
    request: Request,
    attachment: Attachment,
}

struct RankingJob {
    id: u32,
    /// Each step gives the effects of the next few heads.
    steps: Box<dyn Iterator<Item = Vec<f32>>>,
    effects: Vec<f32>,
    answers: Vec<Prediction>,
}

struct TrainingJob {
    id: u32,
    key: Key,
    last_step: usize,
}

pub struct Session {
    clock: Clock,
    waiting: VecDeque<Waiting>,
    replies: Vec<Reply>,
    store: Store,
    current: Option<Current>,
    lessons: Lessons,
    // The long jobs, in their order of priority.
    run: Option<RunJob>,
    check: Option<CheckJob>,
    lesson: Option<LessonJob>,
    ranking: Option<RankingJob>,
    training: Option<TrainingJob>,
}

impl Session {
    pub fn new(clock: Clock) -> Self {
        Self {
            clock,
            waiting: VecDeque::new(),
            replies: Vec::new(),
            store: Store::default(),
            current: None,
            lessons: Lessons::default(),
            run: None,
            check: None,
            lesson: None,
            ranking: None,
            training: None,
        }
    }

    pub fn submit(&mut self, id: u32, request: Request, attachment: Attachment) {
        if let Request::Cancel(other) = request {
            self.cancel(other);
            return self.replies.push(Reply::done(id, Event::Nothing));
        }
        if matches!(request, Request::Run(_))
            && let Some(older) = self.waiting.iter().find(|waiting| matches!(waiting.request, Request::Run(_)))
        {
            self.cancel(older.id);
        }
        self.waiting.push_back(Waiting { id, request, attachment });
    }

    /// Takes a model that was downloaded.
    pub fn put_pretrained(&mut self, key: Key, model: Model, fetched: Fetched) -> Event {
        let info = ModelInfo::of(&model);
        self.store.put(key, HeldItem::Files(Box::new(Files::of_model(model))));
        Event::Downloaded(Box::new(info), fetched)
    }

    pub fn put_checkpoint(&mut self, key: Key, streamed: StreamedCheckpoint) -> Result<Event, Error> {
        let (files, opened) = Files::of_checkpoint(streamed)?;
        self.store.put(key, HeldItem::Files(Box::new(files)));
        Ok(Event::Opened(Box::new(opened)))
    }

    /// The keys of everything that it holds.
    pub fn keys(&self) -> Vec<Key> {
        self.store.keys()
    }

    pub fn is_busy(&self) -> bool {
        let has_job = self.run.is_some() || self.check.is_some() || self.ranking.is_some() || self.training.is_some();
        has_job || self.lesson.is_some() || !self.waiting.is_empty() || !self.replies.is_empty()
    }

    /// Does the most urgent piece of work, and returns what there is to tell.
    pub fn step(&mut self) -> Vec<Reply> {
        if let Some(Waiting { id, request, attachment }) = self.next_request() {
            if let Err(failure) = self.begin(id, request, attachment) {
                self.replies.push(Reply::new(id, Outcome::Failed(failure)));
            }
        } else if let Some(job) = self.run.take() {
            self.advance_run(job);
        } else if let Some(job) = self.check.take() {
            self.advance_check(job);
        } else if let Some(job) = self.lesson.take() {
            self.advance_lesson(job);
        } else if let Some(job) = self.ranking.take() {
            self.advance_ranking(job);
        } else if let Some(job) = self.training.take() {
            self.advance_training(job);
        }
        std::mem::take(&mut self.replies)
    }

    fn next_request(&mut self) -> Option<Waiting> {
        let holds_back_runs = self.run.as_ref().is_some_and(|job| self.is_short(job));
        let is_held_back = |waiting: &Waiting| holds_back_runs && matches!(waiting.request, Request::Run(_));
        let index = self.waiting.iter().position(|waiting| !is_held_back(waiting))?;
        self.waiting.remove(index)
    }

    /// Does nothing to a request that has ended.
    fn cancel(&mut self, id: u32) {
        let place = self.waiting.iter().position(|waiting| waiting.id == id);
        let stopped = place.and_then(|index| self.waiting.remove(index)).is_some()
            || self.run.take_if(|job| job.id == id).is_some()
            || self.check.take_if(|job| job.id == id).is_some()
            || self.lesson.take_if(|job| job.id == id).is_some()
            || self.ranking.take_if(|job| job.id == id).is_some()
            || self.training.take_if(|job| job.id == id).is_some();
        if stopped {
            self.replies.push(Reply::new(id, Outcome::Cancelled));
        }
    }

    /// Answers a request, or starts the job that will.
    fn begin(&mut self, id: u32, request: Request, attachment: Attachment) -> Result<(), Failure> {
        let reply = match request {
            Request::Run(request) => return self.begin_run(id, *request),
            Request::Speak(translation) => {
                crate::Language::read(&translation.code, translation.catalogue.as_deref())?.speak();
                if let Some(job) = &self.check {
                    self.cancel(job.id);
                }
                self.store.forget_fits();
                self.lessons = Lessons::default();
                Reply::done(id, Event::Nothing)
            }
            Request::Ask { run, question } => return self.answer(id, run, &question),
            Request::Train { key, form, steps } => return self.begin_training(id, key, form, steps),
            Request::SaveTrained { key, step } => {
                let model = self.store.model(&ModelSource::Trained { key, step })?;
                let step = model.config().training.as_ref().map_or(step, |record| record.steps);
                Reply { bytes: model.save()?.swap_remove(0).bytes, ..Reply::done(id, Event::Saved { step }) }
            }
            Request::Example { key, index } => example::reply(id, &mut self.store, key, index)?,
            Request::Picture { key, width, height } => {
                self.store.put(key, HeldItem::Picture(Image { data: attachment.bytes.clone(), width, height }));
                Reply { bytes: attachment.bytes, ..Reply::done(id, Event::Picture { width, height }) }
            }
            Request::Sound { key, rate } => {
                self.store.put(key, HeldItem::Sound(Audio { samples: attachment.floats, rate }));
                Reply::done(id, Event::Nothing)
            }
            Request::Open { key, kind } => {
                let (files, opened) = Files::open(attachment.files, kind)?;
                self.store.put(key, HeldItem::Files(Box::new(files)));
                Reply::done(id, Event::Opened(Box::new(opened)))
            }
            Request::Describe { key, roles } => {
                let opened = self.store.describe(key, roles.as_ref())?;
                Reply::done(id, Event::Described(Box::new(opened), roles))
            }
            Request::Release(key) => {
                self.store.release(key);
                Reply::done(id, Event::Nothing)
            }
            Request::Cancel(_) | Request::Download { .. } | Request::Cached { .. } => {
                return Err(Error::Unsupported(t("This request needs a browser.").into()).into());
            }
        };
        self.replies.push(reply);
        Ok(())
    }

    fn answer(&mut self, id: u32, run: u32, question: &Question) -> Result<(), Failure> {
        let reply = match &self.current {
            Some(current) if current.id == run => match question {
                Question::Draw(drawing) => {
                    let mut drawn = current.draw(drawing);
                    Reply { arrays: detach(drawn.arrays()), ..Reply::done(id, Event::Drawn(Box::new(drawn))) }
                }
                Question::Weights { query, key } => Reply::done(id, Event::HeadValues(current.weights(*query, *key))),
                Question::Gradients => Reply::done(id, Event::Gradients(current.gradients()?)),
                Question::Cost => Reply::done(id, Event::Cost(overview::cost(current.trace(), self.clock)?)),
                Question::Export(export) => {
                    let File { name, bytes } = current.export(export)?;
                    Reply { bytes, ..Reply::done(id, Event::File { name }) }
                }
                Question::Lesson(lesson) => {
                    if let Some(older) = &self.lesson {
                        self.cancel(older.id);
                    }
                    self.advance_lesson(LessonJob::new(id, run, lesson.clone()));
                    return Ok(());
                }
                Question::ExportLesson(lesson, caption) => {
                    let File { name, bytes } = self.lessons.export(lesson, caption.as_deref(), current)?;
                    Reply { bytes, ..Reply::done(id, Event::File { name }) }
                }
                Question::Answers { token } => Reply::done(id, Event::Answers(Box::new(current.answers(*token)))),
                Question::Rank => {
                    let ranking = current.traced.trace.ranking(current.trace().kind())?;
                    self.begin_ranking(id, Vec::new(), Box::new(ranking));
                    return Ok(());
                }
                Question::Effects { token, all_items } => {
                    let effects = current.effects(*token, *all_items)?;
                    self.begin_ranking(id, effects.answers(), Box::new(effects));
                    return Ok(());
                }
            },
            Some(current) if current.id > run => Reply::new(id, Outcome::Cancelled),
            _ => return Err(Error::InvalidInput(t("The engine does not have that run.").into()).into()),
        };
        self.replies.push(reply);
        Ok(())
    }

    fn advance_lesson(&mut self, mut job: LessonJob) {
        let Some(current) = self.current.as_ref().filter(|current| current.id == job.run) else {
            return self.replies.push(Reply::new(job.id, Outcome::Cancelled));
        };
        match self.lessons.advance(&mut job, current, &self.store, self.clock) {
            LessonProgress::Done(view) => return self.replies.push(Reply::done(job.id, Event::Lesson(view))),
            LessonProgress::Partly(view) => {
                self.replies.push(Reply::new(job.id, Outcome::Progress(Event::Lesson(view))))
            }
            LessonProgress::Working => {}
        }
        self.lesson = Some(job);
    }

    fn begin_ranking(&mut self, id: u32, answers: Vec<Prediction>, steps: Box<dyn Iterator<Item = Vec<f32>>>) {
        if let Some(older) = self.ranking.replace(RankingJob { id, steps, effects: Vec::new(), answers }) {
            self.replies.push(Reply::new(older.id, Outcome::Cancelled));
        }
    }

    fn advance_ranking(&mut self, mut job: RankingJob) {
        let Some(effects) = job.steps.next() else {
            return self
                .replies
                .push(Reply::done(job.id, Event::Ranked { effects: job.effects, answers: job.answers }));
        };
        job.effects.extend(effects);
        let event = Event::Ranked { effects: job.effects.clone(), answers: job.answers.clone() };
        self.replies.push(Reply::new(job.id, Outcome::Progress(event)));
        self.ranking = Some(job);
    }

    fn begin_training(
        &mut self,
        id: u32,
        key: Key,
        form: Option<Box<TrainingForm>>,
        steps: Option<usize>,
    ) -> Result<(), Failure> {
        if let Some(form) = form {
            self.store.put(key, HeldItem::Training(Box::new(Training::new(*form, self.clock)?)));
        }
        let last_step = self.store.training(key)?.plan(steps);
        if let Some(older) = &self.training {
            self.cancel(older.id);
        }
        self.training = Some(TrainingJob { id, key, last_step });
        Ok(())
    }

    fn advance_training(&mut self, job: TrainingJob) {
        let Ok(training) = self.store.training(job.key) else {
            // The page has released it.
            return self.replies.push(Reply::new(job.id, Outcome::Cancelled));
        };
        let has_more = training.advance(job.last_step, self.clock);
        let event = Event::Training(Box::new(training.progress()));
        self.replies.push(Reply::new(job.id, if has_more { Outcome::Progress(event) } else { Outcome::Done(event) }));
        self.training = has_more.then_some(job);
    }
}
