//! What can happen to the page, and what it does in return.

use super::{
    Arrangement, AttentionAnswers, Design, Format, HeadId, Input, InputKind, Masks, Origin, Place, RankBy, ReadAs,
    Reference, Sample, Selection, Stage, StoredState, Tab, TourStop, TrainingAction, WeightAnswers, Zoom,
};
use crate::config::{Bug, Preset};
use crate::diagnosis::{Finding, Spot};
use crate::lesson::Choice;
use crate::worker::HubAddress;
use crate::worker::events::Reply;
use crate::worker::requests::{FileKind, Key, Request};

#[derive(Debug, Clone)]
pub enum Action {
    /// The first action of a visit. After a reload, what was saved is newer than the address.
    Start {
        /// What this tab of the browser saved, and what the last of all its tabs did.
        saved: Option<Box<StoredState>>,
        shared: Option<Box<StoredState>>,
        fragment: String,
        reloaded: bool,
    },
    /// The address changed: the user went back or forward, or pasted a link.
    FollowLink(String),
    SwitchTab(Tab),

    // The model under Build.
    SetDesign(Design),
    SetWidth(usize),
    SetHeads(usize),
    SetPreset(Preset),
    SetStage(Stage),
    Training(TrainingAction),

    // Pretrained models.
    /// By its name or address.
    ChooseModel(String),
    /// The same, with the text that is in view.
    TryModel(String),
    /// Agrees to download the model that a link names.
    AcceptOffer,
    /// Cancels a download, or turns an offer down.
    CancelDownload,
    SetEndpoint(String),
    /// By its whole address, as the list of cached models has it.
    OpenModel(HubAddress),
    RemoveCached(HubAddress),

    // The user's files. The browser holds their content under `key`.
    AddFiles {
        key: Key,
        origin: Origin,
        kind: Option<FileKind>,
    },
    /// One of the site's own attention files, and its padding mask.
    OpenSample {
        path: String,
        mask: String,
    },
    RemoveFile(FileKind),
    AnswerWeights(WeightAnswers),
    AnswerAttention(AttentionAnswers),
    /// Says what a square array is. `None` removes it.
    DecideFile(Option<FileKind>),
    /// Says whether the user's model is meant to be causal. `None` leaves it to the files.
    SetCausal(Option<bool>),
    /// Shows the weights' run in place of the attention file, or the other way round.
    PreferModel(bool),
    /// Checks the attention file against the weights, or cancels that and shows it by itself.
    Check(bool),

    // These act on the tab in view.
    SetInput(Input),
    /// A picture or a sound of the user's own.
    AddMedia {
        key: Key,
        origin: Origin,
        kind: InputKind,
    },
    UseSampleMedia,
    UseSample(Sample),
    SetMasks(Masks),
    Plant {
        bug: Option<Bug>,
        layer: Option<usize>,
    },
    ToggleSilence(HeadId),
    RestoreHeads,
    Select(Selection),
    SelectHead(HeadId),
    /// Selects the place that a finding names.
    GoTo(Box<Finding>),
    GoToSpot(Spot),
    SetZoom(Zoom),
    Arrange(Arrangement),
    CompareWith(Reference),
    /// A click in Steps or Sweep.
    Choose(Choice),
    SetSweepBug(Bug),

    // These act on the run that is shown.
    Pin,
    Unpin,
    Rank(RankBy),
    StopRanking,
    ForgetRanking,
    MeasureGradients,
    Export(Format),
    SetCaptions(bool),

    /// Goes to a stop of the tour, or ends it.
    Tour(Option<TourStop>),
    /// These two name an entry of the shelf.
    BringBack(Key),
    DeleteShelved(Key),
    DismissShelfNews,
    /// Removes all that the page has stored, and starts afresh.
    ClearStorage,
    Dismiss(Place),

    // From the browser and the engine.
    Reply(Reply),
    /// Whether the browser's storage took what [`Effect::Keep`] asked it to.
    Kept {
        key: Key,
        kept: bool,
    },
    /// Something failed that only the browser knows of.
    Report(Place, String),
    EngineReady {
        name: String,
        threads: usize,
    },
    /// A new engine has replaced one that died. It holds nothing, and no earlier request will be answered.
    EngineRestarted,
    /// The engine has been told already.
    LanguageChanged,
}

#[derive(Debug, Clone, PartialEq)]
pub enum Effect {
    /// Sends a request to the engine.
    Send { id: u32, request: Request },
    /// Finds the content of `key`, decodes it, and sends it to the engine as the request `id`.
    /// If that cannot be done, the browser itself gives the failed reply.
    Load { id: u32, key: Key, origin: Origin, read_as: ReadAs },
    /// Holds bytes that the engine made as the content of `key`, like a file that was dropped.
    Hold { key: Key, bytes: Vec<u8> },
    /// Writes the content of `key` to the browser's storage.
    Keep(Key),
    /// Removes the content of `key` from memory and from storage.
    Discard(Key),
    /// Gives the user a file. With `as_png`, the bytes are an SVG to draw first.
    Download { name: String, bytes: Vec<u8>, as_png: bool },
    /// Sets the part of the address after "#". With `push`, Back returns to the address before it.
    Address { fragment: String, push: bool },
}
