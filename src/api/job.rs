//! Long work that can be left between any two of its steps, and that says how far it has come.

use std::pin::Pin;
use std::rc::Rc;
use std::task::{Context, Poll, Waker};

use crate::Language;
use crate::diagnosis::explain::SearchBudget;
use crate::error::Result;
use crate::language::t;

pub struct Job<T> {
    work: Pin<Box<dyn Future<Output = Result<T>>>>,
    budget: Rc<SearchBudget>,
    /// The one in which it was started.
    language: Language,
    outcome: Option<Result<T>>,
}

impl<T> Job<T> {
    /// A step ends wherever `work` calls the budget's `pause`.
    pub fn start(budget: SearchBudget, work: impl AsyncFnOnce(&SearchBudget) -> Result<T> + 'static) -> Self {
        let budget = Rc::new(budget);
        let shared = Rc::clone(&budget);
        Self {
            work: Box::pin(async move { work(&shared).await }),
            budget,
            language: Language::current(),
            outcome: None,
        }
    }

    /// Returns whether there is work left.
    pub fn step(&mut self) -> Result<bool> {
        if self.outcome.is_none()
            && let Poll::Ready(outcome) =
                self.language.during(|| self.work.as_mut().poll(&mut Context::from_waker(Waker::noop())))
        {
            self.outcome = Some(outcome);
        }
        match &self.outcome {
            None => Ok(true),
            Some(Ok(_)) => Ok(false),
            Some(Err(error)) => Err(error.clone()),
        }
    }

    /// Roughly what share is done, and what it is busy with.
    pub fn progress(&self) -> (f32, String) {
        let (activity, trials) = (self.budget.activity.get(), self.budget.trials.get());
        (
            self.budget.share_done(),
            self.language.during(|| t!("{activity}: {trials} tried", activity = activity.title(), trials)),
        )
    }

    /// Does whatever is left.
    pub fn finish(mut self) -> Result<T> {
        loop {
            match self.outcome.take() {
                Some(outcome) => return outcome,
                None => _ = self.step()?,
            }
        }
    }
}
