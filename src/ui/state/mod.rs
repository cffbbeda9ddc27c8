//! What the page knows. Views read these signals; `runs` keeps them in step with the worker.

pub mod files;
pub mod hub;
pub mod link;
mod runs;
pub mod settings;
pub mod training;

use std::collections::BTreeMap;
use std::sync::Arc;

use attnscope::internal::figure::{Figure, FigureSpec, Measure};
use attnscope::internal::trace::Shape;
use attnscope::internal::worker::events::{Event, Grid, Outcome, Overview, Reply};
use attnscope::internal::worker::requests::{Drawing, Request, Subject};
use leptos::prelude::*;

pub use settings::Settings;
use settings::{View, numbers};

use crate::widgets::{Binding, memo};
use crate::{browser, engine};

/// Where a problem is shown: beside its cause.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Place {
    Link,
    Engine,
    Model,
    Masks,
    Input,
    Media,
    Hub,
    Files,
    View,
    Export,
    Training,
    Gradients,
    Ablation,
}

/// The last run that succeeded.
pub struct Shown {
    pub subject: Subject,
    pub overview: Overview,
    pub spectrogram: Vec<f32>,
}

pub struct Thumbnails {
    pub grid: Grid,
    pub cells: Vec<f32>,
}

/// Large values are shared and never compared, so that a signal costs the same whatever their size.
pub type Slot<T> = RwSignal<Option<Arc<T>>>;

#[derive(Clone, Copy)]
pub struct App {
    pub settings: RwSignal<Settings>,
    pub shown: Slot<Shown>,
    pub thumbnails: Slot<Thumbnails>,
    pub figures: Slot<Vec<Figure>>,
    /// The query under the pointer, and the key if there is one, as positions in the sequence.
    pub hover: RwSignal<Option<(usize, Option<usize>)>>,
    /// Whether a run is under way.
    pub running: RwSignal<bool>,
    pub problems: RwSignal<BTreeMap<Place, String>>,
    /// Counts up whenever the worker holds something new that the settings do not name.
    pub revision: RwSignal<u32>,
    /// The run that others are compared with, in words.
    pub pinned: RwSignal<Option<String>>,
    pub engine: RwSignal<String>,
    /// "light" or "dark", or empty to follow the system.
    pub theme: RwSignal<String>,
    pub dark: RwSignal<bool>,
    pub tour: RwSignal<Option<usize>>,
    pub hub: hub::Hub,
    pub files: files::Files,
    pub training: training::Training,
}

impl App {
    pub fn start() -> Self {
        let app = Self {
            settings: RwSignal::default(),
            shown: RwSignal::default(),
            thumbnails: RwSignal::default(),
            figures: RwSignal::default(),
            hover: RwSignal::default(),
            running: RwSignal::new(true),
            problems: RwSignal::default(),
            revision: RwSignal::default(),
            pinned: RwSignal::default(),
            engine: RwSignal::default(),
            theme: browser::remembered("theme"),
            dark: RwSignal::default(),
            tour: RwSignal::default(),
            hub: hub::Hub::new(),
            files: files::Files::default(),
            training: training::Training::default(),
        };
        runs::connect(app);
        app
    }

    /// Part of the settings. Whatever reads it runs again only when that part changes.
    pub fn setting<T: PartialEq + Send + Sync + 'static>(
        self,
        part: impl Fn(&Settings) -> T + Send + Sync + 'static,
    ) -> Memo<T> {
        memo(move || self.settings.with(&part))
    }

    /// Part of the last run, likewise. Before the first one it is the type's default.
    pub fn result<T: PartialEq + Default + Send + Sync + 'static>(
        self,
        part: impl Fn(&Overview) -> T + Send + Sync + 'static,
    ) -> Memo<T> {
        memo(move || self.shown.get().map(|shown| part(&shown.overview)).unwrap_or_default())
    }

    pub fn bind<T: Clone + PartialEq + Send + Sync + 'static>(
        self,
        get: fn(&Settings) -> &T,
        set: fn(&mut Settings) -> &mut T,
    ) -> Binding<T> {
        Binding::new(
            move || self.settings.with(|settings| get(settings).clone()),
            move |value| self.change(|settings| *set(settings) = value),
        )
    }

    pub fn change(self, change: impl FnOnce(&mut Settings)) {
        self.settings.update(change);
    }

    pub fn report(self, place: Place, problem: Option<String>) {
        if self.problems.with_untracked(|problems| problems.get(&place) != problem.as_ref()) {
            self.problems.update(|problems| {
                problems.remove(&place);
                problems.extend(problem.map(|problem| (place, problem)));
            });
        }
    }

    /// Sends a request. `done` gets its result, and a failure is shown at `place`.
    pub fn ask(self, place: Place, request: &Request, done: impl Fn(Event, Reply) + 'static) -> u32 {
        engine::send(request, self.handler(place, done))
    }

    pub fn handler(self, place: Place, done: impl Fn(Event, Reply) + 'static) -> impl Fn(Reply) + 'static {
        move |mut reply: Reply| match std::mem::replace(&mut reply.outcome, Outcome::Cancelled) {
            Outcome::Done(event) => {
                self.report(place, None);
                done(event, reply);
            }
            Outcome::Failed { message, .. } => self.report(place, Some(message)),
            Outcome::Progress(_) | Outcome::Cancelled => {}
        }
    }

    /// Whether the picture no longer matches the controls.
    pub fn is_old(self) -> bool {
        let failed = self.problems.with(|problems| {
            [Place::Model, Place::Masks, Place::Input].iter().any(|place| problems.contains_key(place))
        });
        failed || self.hub.download.with(Option::is_some) || (self.running.get() && !self.training.is_running())
    }

    pub fn is_comparing(self) -> bool {
        self.figures.with(|figures| {
            figures.as_ref().is_some_and(|figures| figures.last().is_some_and(|figure| figure.difference))
        })
    }

    pub fn shape(self) -> Shape {
        self.shown.get().map(|shown| shown.overview.grid.shape).unwrap_or_default()
    }

    /// The selection, moved inside the trace if it is outside. The settings keep it, in case the model grows again.
    pub fn spec(self) -> FigureSpec {
        let (shape, within) = (self.shape(), |index: usize, count: usize| index.min(count.saturating_sub(1)));
        let has_model = self.shown.get().is_some_and(|shown| shown.overview.model.is_some());
        self.settings.with(|settings| FigureSpec {
            item: within(settings.item, shape.items),
            layer: within(settings.layer, shape.layers),
            head: within(settings.head, shape.heads),
            measure: match settings.view {
                View::Rollout => Measure::Rollout,
                _ if has_model => settings.measure,
                _ => Measure::Attention,
            },
            pool: settings.pool,
            hide_special: settings.hide_special,
            merge_pieces: settings.merge_pieces,
        })
    }

    pub fn drawing(self) -> Drawing {
        let (spec, heads) = (self.spec(), self.shape().heads);
        self.settings.with(|settings| match settings.view {
            View::Arcs => {
                let others = numbers(&settings.arcs)
                    .unwrap_or_default()
                    .into_iter()
                    .filter(|&head| head != spec.head && head < heads);
                Drawing::Arcs(spec, others.filter(|_| spec.pool == attnscope::internal::figure::Pool::Head).collect())
            }
            _ => Drawing::Heatmap(spec),
        })
    }

    /// The query and key under the pointer, or else the selected ones.
    pub fn focus(self) -> (usize, usize) {
        let (query, key) = self.settings.with(|settings| (settings.query, settings.key));
        self.hover.get().map_or((query, key), |(query, hovered_key)| (query, hovered_key.unwrap_or(key)))
    }
}

/// A two-way binding to one field of the settings.
macro_rules! bind {
    ($app:expr, $field:ident) => {
        $app.bind(|settings| &settings.$field, |settings| &mut settings.$field)
    };
}
pub(crate) use bind;
