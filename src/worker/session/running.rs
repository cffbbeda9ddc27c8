//! A run's way through the session: any check that it waits for, its layers, and its answer.

use std::rc::Rc;

use super::Session;
use crate::trace::SiteKind;
use crate::worker::check::Checking;
use crate::worker::current::Current;
use crate::worker::events::{Event, Failure, Outcome, Reply, detach};
use crate::worker::overview;
use crate::worker::requests::{Case, RunRequest, Subject};
use crate::worker::run::{Traced, Tracing};

/// A run younger than this is left to finish, or a dragged slider would never paint. An older one gives way to a
/// newer request, and shows its layers as they finish.
const SHORT_MILLISECONDS: f64 = 150.0;

/// How often a check says how far it has come.
const PROGRESS_MILLISECONDS: f64 = 100.0;

pub(super) struct RunJob {
    pub id: u32,
    request: RunRequest,
    started: f64,
    tracing: Tracing,
    /// What it is compared with. A failure here does not fail the run.
    against: Option<Result<Tracing, Failure>>,
}

/// A run that waits for a user's files to be checked.
pub(super) struct CheckJob {
    pub id: u32,
    request: RunRequest,
    checking: Checking,
    /// When it last told its progress.
    told: f64,
}

impl Session {
    pub(super) fn is_short(&self, job: &RunJob) -> bool {
        (self.clock)() - job.started < SHORT_MILLISECONDS
    }

    pub(super) fn begin_run(&mut self, id: u32, request: RunRequest) -> Result<(), Failure> {
        if let Some(older) = &self.run {
            self.cancel(older.id);
        }
        let older = self.check.take();
        self.replies.extend(older.as_ref().map(|job| Reply::new(job.id, Outcome::Cancelled)));
        if let Some(checking) = self.next_check(&request, older.map(|job| job.checking)) {
            self.check = Some(CheckJob { id, request, checking, told: f64::MIN });
            return Ok(());
        }
        let started = (self.clock)();
        let finished: Vec<Rc<Traced>> = self.current.iter().flat_map(Current::traces).collect();
        let target = &request.target;
        let tracing = Tracing::start(&target.subject, &finished, &mut self.store)?;
        let against = target.against.as_ref().map(|other| Tracing::start(&other.subject, &finished, &mut self.store));
        self.run = Some(RunJob { id, request, started, tracing, against });
        Ok(())
    }

    /// The check that a run must wait for. One that is under way goes on if it is of the same files.
    fn next_check(&mut self, request: &RunRequest, mut under_way: Option<Checking>) -> Option<Checking> {
        let target = &request.target;
        let other = target.against.as_ref().and_then(|against| against.subject.case());
        let cases: Vec<&Case> = target.subject.case().into_iter().chain(other).collect();
        while let Some(&case) = cases.iter().find(|case| !self.store.has_fit(case)) {
            let resumed = under_way.take_if(|checking| checking.case == *case);
            match resumed.map_or_else(|| Checking::start(case, &self.store), Ok) {
                Ok(checking) => return Some(checking),
                Err(error) => self.store.put_fit(case.clone(), Err(error.into())),
            }
        }
        None
    }

    pub(super) fn advance_check(&mut self, mut job: CheckJob) {
        let now = (self.clock)();
        if now - job.told > PROGRESS_MILLISECONDS {
            let (share, doing) = job.checking.explainer.progress();
            self.replies.push(Reply::new(job.id, Outcome::Progress(Event::Checking { share, doing })));
            job.told = now;
        }
        let case = job.checking.case.clone();
        let fit = match job.checking.explainer.step() {
            Ok(true) => return self.check = Some(job),
            Ok(false) => job.checking.finish(),
            Err(error) => Err(error),
        };
        self.store.put_fit(case, fit.map_err(Failure::from));
        if let Err(failure) = self.begin_run(job.id, job.request) {
            self.replies.push(Reply::new(job.id, Outcome::Failed(failure)));
        }
    }

    pub(super) fn advance_run(&mut self, mut job: RunJob) {
        if !job.tracing.is_done() {
            let target = &job.request.target;
            let shows_encoder = target.site.is_none_or(|site| site == SiteKind::SelfAttention);
            let adds_to_grid = job.tracing.is_in_encoder() && shows_encoder && target.item == 0;
            job.tracing.advance(self.clock);
            if adds_to_grid && !job.tracing.is_done() && !self.is_short(&job) {
                let mut grid = overview::grid(&job.tracing.traced.trace, 0, job.tracing.layers_done);
                let arrays = detach(grid.arrays());
                self.replies.push(Reply { arrays, ..Reply::new(job.id, Outcome::Progress(Event::Layers(grid))) });
            }
        } else if let Some(Ok(against)) = &mut job.against
            && !against.is_done()
        {
            against.advance(self.clock);
        }
        let awaits_other = matches!(&job.against, Some(Ok(against)) if !against.is_done());
        if job.tracing.is_done() && !awaits_other {
            self.finish_run(job);
        } else {
            self.run = Some(job);
        }
    }

    fn finish_run(&mut self, job: RunJob) {
        let against = job.against.map(|against| against.map(|tracing| tracing.traced));
        let target = &job.request.target;
        let fit = match target.against.as_ref().map(|against| &against.subject) {
            Some(Subject::Fitted(case)) => self.store.fit(case).ok(),
            _ => None,
        };
        let current = match fit {
            Some(fit) => Current::of_check(job.id, &job.request, job.tracing.traced, fit),
            None => Current::new(job.id, &job.request, job.tracing.traced, against),
        };
        self.replies.push(overview::reply(&current, &job.request.drawing));
        self.current = Some(current);
        self.lessons.forget_trace();
    }
}
