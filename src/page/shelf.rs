//! Whatever of the user's is replaced or removed goes on a shelf, from which it can be brought back.
//!
//! No action puts things there itself. [`update`](super::update) compares what the user had before an action with what
//! is left after it, so an action cannot forget to.

use strum::VariantArray;

use super::belongings::{missing, name_of};
use super::{Action, Pin, STORAGE_BYTES, State, Tab, Tabs};
use crate::language::{Message, msg, t};
use crate::worker::requests::Key;

pub const SHELF_ENTRIES: usize = 10;
pub(super) const PINNED_RUN: Message = msg("the pinned run");

/// One tab, or the pinned run, as it was.
#[derive(Debug, Clone, PartialEq)]
pub struct Shelved {
    pub id: Key,
    /// "the trained model", "weights.pt, input.pt"
    pub name: String,
    pub(super) content: Content,
    /// Whether it was made in another of the browser's tabs.
    pub is_from_elsewhere: bool,
    /// Whether the page still says that it is here.
    pub(super) is_news: bool,
}

#[derive(Debug, Clone, PartialEq)]
pub(super) enum Content {
    /// The other tabs of these are empty.
    Tab(Tab, Box<Tabs>),
    Pin(Box<Pin>),
}

impl Content {
    pub fn keys(&self) -> Vec<Key> {
        match self {
            Self::Tab(_, tabs) => tabs.keys(),
            Self::Pin(pin) => pin.subject.keys(),
        }
    }

    pub fn tabs_mut(&mut self) -> Option<&mut Tabs> {
        match self {
            Self::Tab(_, tabs) => Some(tabs),
            Self::Pin(_) => None,
        }
    }
}

/// What the user had before an action.
pub(super) struct Before {
    tabs: Tabs,
    pin: Option<Pin>,
    /// Whether the action sets many controls at once, so that their old values are worth keeping too.
    replaces_settings: bool,
}

impl State {
    /// The newest entry first.
    pub fn shelf(&self) -> impl Iterator<Item = &Shelved> {
        self.shelf.iter().rev()
    }

    /// The entry to offer at the top of the page.
    pub fn shelf_news(&self) -> Option<&Shelved> {
        self.shelf().find(|entry| entry.is_news)
    }

    /// `None` if what the action removes is meant to be gone for good.
    pub(super) fn before(&self, action: &Action) -> Option<Before> {
        let replaces_settings = matches!(action, Action::FollowLink(_) | Action::BringBack(_));
        let is_final = matches!(action, Action::ClearStorage);
        (!is_final).then(|| self.as_it_is(replaces_settings))
    }

    pub(super) fn as_it_is(&self, replaces_settings: bool) -> Before {
        Before { tabs: self.own_tabs().clone(), pin: self.pin.clone(), replaces_settings }
    }

    pub(super) fn shelve_what_is_gone(&mut self, before: Before) {
        let mut lost = Vec::new();
        for &tab in Tab::VARIANTS {
            let now = self.own_tabs();
            let gone = missing(self.belongings(&before.tabs, tab), &self.belongings(now, tab));
            let name = match gone[..] {
                [_, ..] => name_of(&gone),
                [] if before.replaces_settings && before.tabs.loses_settings_to(now, tab) => {
                    t!("your settings under {tab}", tab)
                }
                [] => continue,
            };
            let mut tabs = before.tabs.only(tab);
            tabs.build.training.run.take_if(|run| gone.iter().all(|belonging| belonging.key != run.key));
            lost.push((name, Content::Tab(tab, Box::new(tabs))));
        }
        if let Some(pin) = before.pin.filter(|pin| self.pin.as_ref().is_none_or(|now| now.key != pin.key)) {
            lost.push((PINNED_RUN.to_string(), Content::Pin(Box::new(pin))));
        }

        // What could not be opened again has been reported, and there is nothing to bring back.
        lost.retain(|(_, content)| !content.keys().iter().any(|key| self.assets.is_lost(*key)));
        if !lost.is_empty() {
            self.dismiss_shelf_news();
        }
        for (name, content) in lost {
            let id = self.assets.new_key();
            self.shelf.push(Shelved { id, name, content, is_from_elsewhere: false, is_news: true });
        }
        self.trim_shelf();
    }

    /// Old entries go first, and mere settings before files. The newest stays, however large it is.
    fn trim_shelf(&mut self) {
        while self.shelf.len() > SHELF_ENTRIES {
            let older = &self.shelf[..SHELF_ENTRIES];
            let settings = older.iter().position(|entry| entry.content.keys().is_empty());
            self.shelf.remove(settings.unwrap_or(0));
        }
        while self.shelf.len() > 1 && self.shelved_bytes() > STORAGE_BYTES {
            self.shelf.remove(0);
        }
    }

    /// Takes something that is gone out of every entry, and drops the entries that had nothing else.
    pub(super) fn forget_on_shelf(&mut self, key: Key) {
        self.shelf.retain_mut(|entry| {
            if !entry.content.keys().contains(&key) {
                return true;
            }
            let Some(tabs) = entry.content.tabs_mut() else { return false };
            tabs.forget(key);
            !tabs.keys().is_empty()
        });
    }

    /// What the shelf takes of the browser's storage, beyond what is in use.
    pub fn shelved_bytes(&self) -> u64 {
        let in_use = self.keys_in_use();
        let mut keys = self.shelved_keys();
        keys.retain(|key| !in_use.contains(key));
        self.assets.stored_bytes(&keys)
    }

    pub(super) fn shelved_keys(&self) -> Vec<Key> {
        self.shelf.iter().flat_map(|entry| entry.content.keys()).collect()
    }

    pub(super) fn dismiss_shelf_news(&mut self) {
        for entry in &mut self.shelf {
            entry.is_news = false;
        }
    }

    pub(super) fn take_from_shelf(&mut self, id: Key) -> Option<Shelved> {
        let place = self.shelf.iter().position(|entry| entry.id == id)?;
        Some(self.shelf.remove(place))
    }

    /// What it takes the place of goes on the shelf in turn.
    pub(super) fn bring_back(&mut self, id: Key) {
        self.end_tour();
        self.dismiss_shelf_news();
        match self.take_from_shelf(id).map(|entry| entry.content) {
            None => {}
            Some(Content::Pin(pin)) => self.pin = Some(*pin),
            Some(Content::Tab(tab, tabs)) => {
                self.abandon_media(tab);
                self.abandon_example(tab);
                self.tabs.put_back(tab, *tabs);
                self.tabs.chosen = tab;
                match tab {
                    Tab::Build => self.pause_training(),
                    Tab::Files => self.assets.incoming_files.clear(),
                    Tab::Pretrained => {}
                }
            }
        }
    }
}
