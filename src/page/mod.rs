//! The page's state, with no browser in it.
//!
//! [`update`] is the only way to change it. It applies an [`Action`], works out what the engine must do for the page to
//! show what the controls say, and returns that as [`Effect`]s. The engine's answers come back as actions too.
//!
//! The controls are in [`Tabs`]. What is on screen is a [`Shown`], which carries the plan that produced it: names,
//! verdicts, exports and the link read that, and never the controls.

mod action;
mod address;
mod assets;
mod belongings;
mod bugs;
mod charts;
mod check;
mod checklist;
mod design;
mod details;
mod export;
mod files;
mod hub;
mod input;
mod lessons;
mod link;
mod listed;
mod masks;
mod media;
mod next_steps;
mod order;
mod outbox;
mod plan;
mod problems;
mod ranking;
mod runs;
mod samples;
mod selection;
mod shelf;
mod shown;
mod stage;
mod storage;
mod stored;
mod tabs;
mod tour;
mod training;
mod update;

pub use crate::figure::Zoom;
pub use action::{Action, Effect};
pub use assets::{FileInfo, Origin, ReadAs};
pub use bugs::{BugOutcome, Interventions};
pub use check::CheckProgress;
pub use design::Design;
pub use export::{Format, Picture};
pub use files::{AttentionAnswers, AttentionFile, FilesTab, OpenQuestion, WeightAnswers, WeightsFile};
pub use hub::{Choice, Download, PretrainedTab};
pub use input::{Input, InputKind, SENTENCE};
pub use listed::{Group, LISTED, ListedModel, MINILM};
pub use masks::{Masks, Pattern};
pub use next_steps::NextStep;
pub use order::{Arrangement, Order};
pub use plan::{ModelName, Pin, Plan, Reference};
pub use problems::Place;
pub use ranking::{RankBy, Ranking};
pub use samples::Sample;
pub use selection::{HeadId, Panel, Selection, View, site_name};
pub use shelf::{SHELF_ENTRIES, Shelved};
pub use shown::Shown;
pub use stage::Stage;
pub use storage::STORAGE_BYTES;
pub use stored::StoredState;
pub use tabs::{BuildTab, Tab, Tabs, Workspace};
pub use tour::TourStop;
pub use training::{Training, TrainingAction, TrainingCommand, TrainingRun};
pub use update::update;

use std::collections::{BTreeMap, BTreeSet};

use crate::worker::CachedModel;
use crate::worker::requests::Key;

pub struct State {
    /// The controls.
    pub tabs: Tabs,
    /// The run that the user pinned, to compare others with.
    pub pin: Option<Pin>,
    /// The user's own Hub endpoint. A link never changes it.
    pub endpoint: String,
    /// The engine's name and its threads, once it has started.
    pub engine: Option<(String, usize)>,
    /// Whether exported pictures name their run.
    pub has_captions: bool,
    tour: Option<tour::Tour>,
    /// The oldest entry first.
    shelf: Vec<Shelved>,
    /// The key of everything that this page has had, by which it tells other pages' work from its own.
    known: BTreeSet<Key>,
    /// `None` until the engine has listed them.
    cached: Option<Vec<CachedModel>>,
    assets: assets::Assets,
    runs: runs::Runs,
    details: details::Details,
    address: address::Address,
    /// The problems that stay until they are dismissed, or the same thing is tried again.
    problems: BTreeMap<Place, String>,
    outbox: outbox::Outbox,
}

impl State {
    /// `first_key` is a random number, which keeps this visit's keys apart from those of earlier ones.
    pub fn new(first_key: Key, endpoint: String) -> Self {
        Self {
            tabs: Tabs::default(),
            pin: None,
            endpoint,
            engine: None,
            has_captions: true,
            tour: None,
            shelf: Vec::new(),
            known: BTreeSet::new(),
            cached: None,
            assets: assets::Assets::new(first_key),
            runs: runs::Runs::default(),
            details: details::Details::default(),
            address: address::Address::default(),
            problems: BTreeMap::new(),
            outbox: outbox::Outbox::default(),
        }
    }

    /// A key for the browser to hold a file's content under, before it sends the action that names the file.
    pub fn new_key(&mut self) -> Key {
        self.assets.new_key()
    }
}
