//! The views' handle on the page's state: they read parts of it, and send actions.

use std::sync::Arc;

use attnscope::internal::figure::Figure;
use attnscope::internal::lesson::Node;
use attnscope::internal::page::{
    Action, Arrangement, Design, Input, Masks, Place, Selection, Shown, State, Tab, Workspace, update,
};
use attnscope::internal::trace::SiteShape;
use attnscope::internal::worker::events::{Drawn, Grid, Overview};
use attnscope::internal::worker::requests::Key;
use leptos::prelude::*;

use crate::widgets::{Binding, Value, memo};
use crate::{browser, host};

/// A large value that is compared by its address, so that a memo of it costs the same whatever its size.
pub type Shared<T> = Memo<Option<Arc<T>>>;

/// What the pointer is over, as positions in the sequence.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Hover {
    pub query: usize,
    pub key: Option<usize>,
}

#[derive(Clone, Copy)]
pub struct App {
    state: RwSignal<State>,
    pub shown: Shared<Shown>,
    pub grid: Shared<Grid>,
    pub drawn: Shared<Drawn>,
    pub lesson: Shared<Node>,
    /// The query and the key under the pointer, or else the selected ones.
    pub focus: Memo<(usize, usize)>,
    pub hover: RwSignal<Option<Hover>>,
    /// Whether the theme is dark.
    pub dark: RwSignal<bool>,
    /// The code of the language that the page is in.
    pub language: RwSignal<String>,
    /// Whether More is on.
    pub shows_more: RwSignal<bool>,
    /// Whether the page keeps to what a newcomer needs, as it does under Build until More is pressed.
    pub is_plain: Memo<bool>,
}

/// A group of controls that one action sets as a whole.
pub struct Controls<T> {
    read: fn(&State) -> &T,
    action: fn(T) -> Action,
}

pub const DESIGN: &Controls<Design> = &Controls { read: |state| &state.tabs.build.design, action: Action::SetDesign };
pub const INPUT: &Controls<Input> = &Controls { read: |state| state.tabs.input(), action: Action::SetInput };
pub const MASKS: &Controls<Masks> = &Controls { read: |state| &state.tabs.work().masks, action: Action::SetMasks };
pub const SELECTION: &Controls<Selection> =
    &Controls { read: |state| &state.tabs.work().selection, action: Action::Select };
pub const ARRANGEMENT: &Controls<Arrangement> =
    &Controls { read: |state| &state.tabs.work().arrangement, action: Action::Arrange };

fn shared<T: Send + Sync + 'static>(state: RwSignal<State>, read: fn(&State) -> Option<&Arc<T>>) -> Shared<T> {
    let differ = |old: Option<&Option<Arc<T>>>, new: Option<&Option<Arc<T>>>| {
        old.map(|old| old.as_ref().map(Arc::as_ptr)) != new.map(|new| new.as_ref().map(Arc::as_ptr))
    };
    Memo::new_with_compare(move |_| read(&state.read()).cloned(), differ)
}

impl App {
    pub fn new() -> Self {
        let first_key = (js_sys::Math::random() * f64::from(Key::MAX)) as Key;
        let state = RwSignal::new(State::new(first_key, browser::recall("endpoint")));
        let hover = RwSignal::new(None::<Hover>);
        let focus = Memo::new(move |_| {
            let Selection { query, key, .. } = state.read().shown_work().selection;
            match hover.get() {
                Some(hover) => (hover.query, hover.key.unwrap_or(key)),
                None => (query, key),
            }
        });
        let shows_more = RwSignal::new(browser::recall("more") == "true");
        Self {
            state,
            shows_more,
            is_plain: Memo::new(move |_| !shows_more.get() && state.read().tabs.chosen == Tab::Build),
            shown: shared(state, State::shown),
            grid: shared(state, State::grid),
            drawn: shared(state, State::drawn),
            lesson: shared(state, State::lesson),
            focus,
            hover,
            dark: RwSignal::new(false),
            language: RwSignal::new(crate::language::spoken().code),
        }
    }

    /// The only way in which the state changes.
    pub fn send(self, action: Action) {
        let effects = update(&mut self.state.write(), action);
        host::perform(self, effects);
    }

    pub fn new_key(self) -> Key {
        self.state.write_untracked().new_key()
    }

    pub fn report(self, place: Place, message: impl Into<String>) {
        self.send(Action::Report(place, message.into()));
    }

    /// Reads the state. Whatever calls this runs again after every action, so most views use [`Self::watch`].
    pub fn read<T>(self, part: impl FnOnce(&State) -> T) -> T {
        self.state.with(part)
    }

    /// Reads the state once.
    pub fn peek<T>(self, part: impl FnOnce(&State) -> T) -> T {
        self.state.with_untracked(part)
    }

    /// Part of the state. Whatever reads it runs again only when that part changes.
    pub fn watch<T: Value>(self, part: impl Fn(&State) -> T + Send + Sync + 'static) -> Memo<T> {
        memo(move || self.state.with(&part))
    }

    /// Part of the workspace of the run that is shown, likewise.
    pub fn watch_work<T: Value>(self, part: fn(&Workspace) -> T) -> Memo<T> {
        self.watch(move |state| part(state.shown_work()))
    }

    /// Part of the run that is shown, likewise. Before the first one it is the type's default.
    pub fn result<T: Value + Default>(self, part: impl Fn(&Overview) -> T + Send + Sync + 'static) -> Memo<T> {
        memo(move || self.shown.get().map(|shown| part(&shown.overview)).unwrap_or_default())
    }

    /// Reads the first figure of the view, if there is one.
    pub fn with_figure<T>(self, read: impl FnOnce(&Figure) -> T) -> Option<T> {
        self.drawn.get()?.figures.first().map(read)
    }

    /// The shape of the layer that is drawn.
    pub fn drawn_shape(self) -> Option<SiteShape> {
        self.shown.get()?.grid.shapes.get(self.drawn.get()?.drawing.spec().layer).copied()
    }

    pub fn edit<T: Clone>(self, controls: &Controls<T>, change: impl FnOnce(&mut T)) {
        let mut value = self.peek(|state| (controls.read)(state).clone());
        change(&mut value);
        self.send((controls.action)(value));
    }

    /// Ties a control to a part of the state, and to the action that sets it.
    pub fn binding<T: Value>(
        self,
        get: impl Fn(&State) -> T + Send + Sync + 'static,
        action: impl Fn(T) -> Action + Send + Sync + 'static,
    ) -> Binding<T> {
        Binding::new(move || self.state.with(&get), move |value| self.send(action(value)))
    }

    /// Ties a control to one field of a group. The `bind!` macro spells the two closures.
    pub fn bind<G: Clone, T: Value>(
        self,
        controls: &'static Controls<G>,
        get: fn(&G) -> &T,
        set: fn(&mut G) -> &mut T,
    ) -> Binding<T> {
        Binding::new(
            move || self.read(|state| get((controls.read)(state)).clone()),
            move |value| self.edit(controls, |group| *set(group) = value),
        )
    }

    pub fn point_at(self, hover: Option<Hover>) {
        if self.hover.get_untracked() != hover {
            self.hover.set(hover);
        }
    }
}

/// `bind!(app, MASKS.causal)` ties a control to that field.
macro_rules! bind {
    ($app:expr, $controls:ident.$field:ident) => {
        $app.bind($crate::app::$controls, |group| &group.$field, |group| &mut group.$field)
    };
}
pub(crate) use bind;
