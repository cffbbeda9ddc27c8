//! What the page asks of the engine.
//!
//! A request never means "the last one". It names files, models and training runs by their keys, and a trace by the id
//! of the request that made it, so an answer cannot be about anything but what was asked.

use std::collections::BTreeMap;

use macro_rules_attribute::apply;
use serde::{Deserialize, Serialize};

use super::HubAddress;
use crate::checkpoint::Roles;
use crate::config::{Attention, Options, Task, choice};
use crate::diagnosis::Finding;
use crate::figure::arcs::Sentences;
use crate::figure::palette::{Colours, Scale};
use crate::figure::{FigureSpec, Measure, Pool, Zoom};
use crate::import::{ArrayRole, ImportOptions};
use crate::language::{Message, msg, t};
use crate::lesson::Lesson;
use crate::trace::RunOptions;
use crate::trace::{SiteKind, SiteShape};

/// The page's name for something that the engine holds: files, a model, a picture, a sound or a training run.
pub type Key = u32;

/// Each ends exactly once: done, cancelled or failed.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum Request {
    /// Makes a trace. A run that is still waiting gives way to it.
    Run(Box<RunRequest>),
    /// Asks about the trace that the request `run` made. It is cancelled if a newer trace has replaced that one.
    Ask { run: u32, question: Question },
    /// Stops the request with this id.
    Cancel(u32),
    /// Sets the language of all later answers.
    Speak(Translation),

    /// Starts training if there is a form, and else goes on; for `steps` steps, or to the end.
    Train { key: Key, form: Option<Box<TrainingForm>>, steps: Option<usize> },
    /// The weights of a training run as a file, as they were at a step.
    SaveTrained { key: Key, step: usize },
    /// An input of the task that a model was trained on.
    Example { key: Key, index: usize },

    /// Holds the pixels that come with it.
    Picture { key: Key, width: usize, height: usize },
    /// Holds the samples that come with it.
    Sound { key: Key, rate: usize },
    /// Reads the files that come with it. If a kind is given, they must hold it.
    Open { key: Key, kind: Option<FileKind> },
    /// Describes a user's weights again, under other roles.
    Describe { key: Key, roles: Option<Roles> },
    /// Frees what a key names.
    Release(Key),

    // These need a browser, so the worker's loop serves them and the session does not.
    /// Without `may_download`, only a cached copy opens.
    Download { key: Key, address: HubAddress, may_download: bool },
    /// Removes a model from the cache, if one is given, and lists the rest.
    Cached { remove: Option<HubAddress> },
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum Question {
    Draw(Drawing),
    /// Every head's weight from one token to another.
    Weights {
        query: usize,
        key: usize,
    },
    /// Every head's effect on the output.
    Rank,
    /// The best answers at a token. Without one, the usual token is read.
    Answers {
        token: Option<usize>,
    },
    /// Every head's effect on the best of them, or its mean effect over the items of a batch.
    Effects {
        token: Option<usize>,
        all_items: bool,
    },
    Gradients,
    /// A pattern's attention, timed against full attention.
    Cost,
    Export(Box<Export>),
    /// Steps or Sweep, laid out. A sweep shows its progress.
    Lesson(Lesson),
    /// The same as SVG if there is a caption that names the run, and else as CSV.
    ExportLesson(Lesson, Option<String>),
}

/// What a user's file holds.
#[apply(choice)]
pub enum FileKind {
    Weights,
    /// Token ids or vectors. Stored states know it by its first name.
    #[serde(rename = "vectors")]
    Input,
    Attention,
}

impl FileKind {
    /// What a bare array of floats is, in a file that was chosen as this kind.
    pub fn role_of_floats(self) -> Option<ArrayRole> {
        match self {
            Self::Weights => None,
            Self::Input => Some(ArrayRole::Vectors),
            Self::Attention => Some(ArrayRole::Map),
        }
    }

    pub fn in_words(self) -> &'static str {
        match self {
            Self::Weights => t("weights"),
            Self::Input => t("an input"),
            Self::Attention => t("attention"),
        }
    }
}

/// A user's weights and input, and what their code made of them.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Case {
    pub weights: Key,
    /// What is set here is not fitted.
    pub options: Options,
    pub roles: Option<Roles>,
    pub input: InputSpec,
    pub attention: Key,
    pub import: ImportOptions,
    pub output: Option<Key>,
}

impl Case {
    pub fn keys(&self) -> Vec<Key> {
        [self.weights, self.attention].into_iter().chain(self.input.key()).chain(self.output).collect()
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct RunRequest {
    pub target: Target,
    /// It comes back with the verdict, so that the page never has one without the other.
    pub drawing: Drawing,
    /// What the verdict is to know of the model's training.
    #[serde(default)]
    pub training: Vec<Finding>,
}

/// A trace, the part of it to show, and what to compare it with.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Target {
    pub subject: Subject,
    /// If the trace lacks this kind of attention, its own kind is shown.
    pub site: Option<SiteKind>,
    /// The item of the batch.
    pub item: usize,
    pub against: Option<Against>,
}

/// Everything that decides a trace. An equal subject is not run again.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum Subject {
    Run(Box<ModelRun>),
    Imported {
        key: Key,
        options: ImportOptions,
    },
    /// The run of the correct encoder that fits a user's files best.
    Fitted(Box<Case>),
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct ModelRun {
    pub source: ModelSource,
    pub input: InputSpec,
    /// A decoder's text. If it is empty, the decoder writes its own.
    #[serde(default)]
    pub target: String,
    /// Padding tokens to add to text or ids, or to make of the last vectors.
    pub padding: usize,
    pub causal: bool,
    /// Replaces the model's own, if it is set.
    pub attention: Option<Attention>,
    pub options: RunOptions,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum ModelSource {
    Fresh(Options),
    /// A downloaded model or a file of weights, with the user's answers to what it cannot say.
    Loaded {
        key: Key,
        options: Options,
        roles: Option<Roles>,
    },
    /// The correct encoder that fits a user's files best.
    Fitted(Box<Case>),
    /// A model in training, as it was at this step or the last one kept before it.
    Trained {
        key: Key,
        step: usize,
    },
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum InputSpec {
    Text {
        text: String,
        pair: String,
    },
    /// A batch. The pair goes with each text.
    Texts {
        texts: Vec<String>,
        pair: String,
    },
    Ids(Vec<u32>),
    /// N(0, 1). Here and for a file, `lengths` may be empty.
    Random {
        items: usize,
        tokens: usize,
        seed: u64,
        lengths: Vec<usize>,
    },
    /// The user's own ids or vectors.
    #[serde(alias = "Vectors")]
    File {
        key: Key,
        tokens_first: bool,
        lengths: Vec<usize>,
    },
    /// A picture, and any text after it.
    Picture {
        key: Key,
        text: String,
    },
    Sound {
        key: Key,
        text: String,
    },
}

/// What to compare a trace with.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Against {
    pub subject: Subject,
    /// The title of its figure.
    pub title: String,
}

impl ModelSource {
    /// A model whose files say everything.
    pub fn whole(key: Key) -> Self {
        Self::Loaded { key, options: Options::default(), roles: None }
    }

    pub fn key(&self) -> Option<Key> {
        match self {
            Self::Fresh(_) => None,
            Self::Fitted(case) => Some(case.weights),
            Self::Loaded { key, .. } | Self::Trained { key, .. } => Some(*key),
        }
    }
}

impl InputSpec {
    pub fn key(&self) -> Option<Key> {
        match self {
            Self::Text { .. } | Self::Texts { .. } | Self::Ids(_) | Self::Random { .. } => None,
            Self::File { key, .. } | Self::Picture { key, .. } | Self::Sound { key, .. } => Some(*key),
        }
    }
}

impl Subject {
    /// `None` unless it is a run that the controls describe.
    pub fn run(&self) -> Option<&ModelRun> {
        match self {
            Self::Run(run) => Some(run),
            Self::Imported { .. } | Self::Fitted(_) => None,
        }
    }

    /// The files that must be checked before this trace can be made.
    pub fn case(&self) -> Option<&Case> {
        match (self, self.run().map(|run| &run.source)) {
            (Self::Fitted(case), _) | (_, Some(ModelSource::Fitted(case))) => Some(case),
            _ => None,
        }
    }

    /// What the engine must hold to make this trace.
    pub fn keys(&self) -> Vec<Key> {
        let mut keys = match self {
            Self::Run(run) => run.source.key().into_iter().chain(run.input.key()).collect(),
            Self::Imported { key, .. } => vec![*key],
            Self::Fitted(_) => Vec::new(),
        };
        keys.extend(self.case().iter().flat_map(|case| case.keys()));
        keys
    }
}

/// What one view shows.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum Drawing {
    /// One figure; in a comparison, this trace's, the other's and their difference.
    Heatmap(FigureSpec),
    /// One figure for each of these heads, the spec's own first.
    Arcs(FigureSpec, Vec<usize>),
    /// One head's figure. As an export, this query's way from vectors to weights.
    Query(FigureSpec, usize),
}

impl Drawing {
    pub fn spec(&self) -> FigureSpec {
        match self {
            Self::Heatmap(spec) | Self::Arcs(spec, _) | Self::Query(spec, _) => *spec,
        }
    }

    /// The nearest drawing that a trace with these layers has.
    pub fn within(&self, layers: &[SiteShape], has_model: bool) -> Self {
        let mut spec = self.spec();
        spec.layer = spec.layer.min(layers.len() - 1);
        let shape = layers[spec.layer];
        spec.head = spec.head.min(shape.heads - 1);
        spec.item = spec.item.min(shape.items - 1);
        if spec.measure == Measure::NormWeighted && !has_model {
            spec.measure = Measure::Attention;
        }
        match self {
            Self::Heatmap(_) => Self::Heatmap(spec),
            Self::Query(_, query) => Self::Query(spec, (*query).min(shape.queries - 1)),
            Self::Arcs(_, others) => {
                let mut others = others.clone();
                others.retain(|&head| spec.pool == Pool::Head && head != spec.head && head < shape.heads);
                Self::Arcs(spec, others)
            }
        }
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum Export {
    /// `caption` names the run.
    Svg {
        drawing: Drawing,
        scale: Scale,
        colours: Colours,
        zoom: Zoom,
        sentences: Sentences,
        caption: String,
    },
    Grid {
        scale: Scale,
        colours: Colours,
        caption: String,
    },
    Csv(Drawing),
    Npy,
    Json,
    /// `about` is what the report says of the run: a heading and its text for each line.
    Markdown {
        about: Vec<(String, String)>,
    },
    /// A replayed `step` of training goes into the file's name.
    Model {
        step: Option<usize>,
    },
}

/// The settings of a training run, as they were typed.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct TrainingForm {
    pub model: Options,
    pub task: Task,
    /// The other fields of `TrainOptions`, by their names in JSON. An empty one is left to the recipe.
    pub fields: BTreeMap<String, String>,
}

/// A number of the training form.
pub struct FormNumber {
    pub label: Message,
    /// Its name in JSON.
    pub name: &'static str,
    /// For a whole number, the least and the most that it may be. Any other must be finite, and 0 or more.
    pub whole: Option<(usize, usize)>,
}

const MOST_STEPS: usize = crate::limits::TRAINING_STEPS;
/// The page's models take no more tokens than this.
const LONGEST_SEQUENCE: usize = 4096;
/// Memory ends a batch long before this.
const MOST_SEQUENCES: usize = 1_000_000_000;

pub const FORM_NUMBERS: [FormNumber; 9] = [
    FormNumber { label: msg("Steps"), name: "steps", whole: Some((1, MOST_STEPS)) },
    FormNumber { label: msg("Batch size"), name: "batch", whole: Some((1, MOST_SEQUENCES)) },
    FormNumber { label: msg("Sequence length"), name: "length", whole: Some((4, LONGEST_SEQUENCE)) },
    FormNumber { label: msg("Warm-up steps"), name: "warmup", whole: Some((0, MOST_STEPS)) },
    FormNumber { label: msg("Schedule factor"), name: "rateScale", whole: None },
    FormNumber { label: msg("Constant rate"), name: "learningRate", whole: None },
    FormNumber { label: msg("Clip at (0 is off)"), name: "clip", whole: None },
    FormNumber { label: msg("Weight decay"), name: "weightDecay", whole: None },
    FormNumber { label: msg("Training sequences"), name: "trainingSize", whole: Some((1, MOST_SEQUENCES)) },
];

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Translation {
    pub code: String,
    /// The text of its file. English has none.
    pub catalogue: Option<String>,
}
