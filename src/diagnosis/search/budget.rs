//! How much a search may try. It also lets the search be written as plain loops, and yet be run one trial at a time.

use std::cell::Cell;
use std::task::{Context, Poll, Waker};

/// These multiply-adds take a few seconds.
const THOROUGH: u64 = 80_000_000_000;

/// What a job is busy with. A search goes through the first three in this order.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Activity {
    #[default]
    Fitting,
    SeekingMistakes,
    Checking,
    Comparing,
    Silencing,
}

/// Shared between the search and whoever runs it.
#[derive(Debug, Default)]
pub struct SearchBudget {
    /// The multiply-adds after which the search leaves out its long shots. By default it takes none.
    most_work: u64,
    pub activity: Cell<Activity>,
    /// From 0 to 1. It never falls.
    share_done: Cell<f32>,
    /// The share of the whole at which the present part of the work begins, and the share that comes after that part.
    before_and_after: Cell<(f32, f32)>,
    pub trials: Cell<usize>,
    work: Cell<u64>,
    /// Whether some trials were left out for their cost.
    pub was_cut_short: Cell<bool>,
}

/// Runs a search through all its pauses.
pub fn to_the_end<T>(search: impl Future<Output = T>) -> T {
    let mut search = std::pin::pin!(search);
    loop {
        if let Poll::Ready(result) = search.as_mut().poll(&mut Context::from_waker(Waker::noop())) {
            return result;
        }
    }
}

impl SearchBudget {
    pub fn thorough() -> Self {
        Self { most_work: THOROUGH, ..Self::default() }
    }

    pub fn busy_with(activity: Activity) -> Self {
        Self { activity: activity.into(), ..Self::default() }
    }

    /// Hands control back to whoever runs the search, once.
    pub async fn pause(&self) {
        let mut has_paused = false;
        std::future::poll_fn(|_| {
            let was_paused = std::mem::replace(&mut has_paused, true);
            if was_paused { Poll::Ready(()) } else { Poll::Pending }
        })
        .await;
    }

    pub fn add_work(&self, multiply_adds: u64) {
        self.work.set(self.work.get().saturating_add(multiply_adds));
    }

    /// Leaves an eighth of the time for long shots, however much of it has gone.
    pub fn renew(&self) {
        self.work.set(self.work.get().min(self.most_work / 8 * 7));
    }

    /// Whether there is time for a trial that is unlikely to succeed.
    pub fn allows_long_shot(&self) -> bool {
        let is_allowed = self.work.get() < self.most_work;
        if !is_allowed {
            self.was_cut_short.set(true);
        }
        is_allowed
    }

    /// Starts a part of the work, which takes this share of what is left.
    pub fn begin_part(&self, share: f32) {
        let done = self.share_done.get();
        self.before_and_after.set((done, (1.0 - done) * (1.0 - share)));
    }

    /// `share` is that of the present part.
    pub fn reach(&self, share: f32) {
        let (before, after) = self.before_and_after.get();
        self.share_done.set(self.share_done.get().max(before + share * (1.0 - before - after)));
    }

    pub fn share_done(&self) -> f32 {
        self.share_done.get()
    }
}
