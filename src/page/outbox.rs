//! The requests that are under way, and the effects that the browser has not been given yet.

use super::details::Detail;
use super::{Effect, Tab};
use crate::worker::requests::{Key, Request};

/// Why a request was sent, which decides what is done with its answer.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Purpose {
    Run,
    Load(Key),
    Describe(Key),
    ListCached,
    Train(Key),
    /// An input for a tab, from the task of the model with this key.
    Example(Tab, Key),
    KeepTrained(Key),
    PinTrained,
    Detail(Detail),
    Rank,
    Export,
}

#[derive(Default)]
pub struct Outbox {
    last_id: u32,
    /// In the order of their ids.
    pending: Vec<(u32, Purpose)>,
    effects: Vec<Effect>,
}

impl Outbox {
    pub fn push(&mut self, effect: Effect) {
        self.effects.push(effect);
    }

    pub fn take_effects(&mut self) -> Vec<Effect> {
        std::mem::take(&mut self.effects)
    }

    /// The id for a new request. Later requests have larger ids.
    pub fn open(&mut self, purpose: Purpose) -> u32 {
        self.last_id += 1;
        self.pending.push((self.last_id, purpose));
        self.last_id
    }

    pub fn send(&mut self, purpose: Purpose, request: Request) -> u32 {
        let id = self.open(purpose);
        self.push(Effect::Send { id, request });
        id
    }

    /// Sends a request whose answer does not matter.
    pub fn tell(&mut self, request: Request) {
        self.last_id += 1;
        self.push(Effect::Send { id: self.last_id, request });
    }

    pub fn is_pending(&self, purpose: Purpose) -> bool {
        self.any_pending(|pending| pending == purpose)
    }

    pub fn any_pending(&self, matches: impl Fn(Purpose) -> bool) -> bool {
        self.pending.iter().any(|&(_, purpose)| matches(purpose))
    }

    /// Asks the engine to stop some requests. Their remaining answers still count. Returns their ids.
    pub fn cancel(&mut self, matches: impl Fn(Purpose) -> bool) -> Vec<u32> {
        let mut ids = Vec::new();
        for &(id, purpose) in &self.pending {
            if matches(purpose) {
                ids.push(id);
            }
        }
        for &id in &ids {
            self.tell(Request::Cancel(id));
        }
        ids
    }

    /// Cancels some requests, and ignores whatever answers they still get.
    pub fn withdraw(&mut self, matches: impl Fn(Purpose) -> bool) {
        let ids = self.cancel(matches);
        self.pending.retain(|(id, _)| !ids.contains(id));
    }

    /// The purpose of a request that an answer has come for. After its last answer it is no longer pending.
    pub fn purpose(&mut self, id: u32, is_last: bool) -> Option<Purpose> {
        let place = self.pending.iter().position(|&(other, _)| other == id)?;
        let (_, purpose) = if is_last { self.pending.remove(place) } else { self.pending[place] };
        Some(purpose)
    }

    pub fn forget_all(&mut self) {
        self.pending.clear();
    }
}
