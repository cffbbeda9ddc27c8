//! What the engine tells the page. Large arrays travel beside an event, and its comment says which.

use serde::{Deserialize, Serialize};

use super::answers::Answers;
use super::decoded::Decoded;
pub use super::opened::{Checked, FileMasks, Opened, OpenedArray, OpenedWeights};
use super::requests::Drawing;
use super::{CachedModel, Fetched};
use crate::checkpoint::Roles;
use crate::config::Config;
use crate::diagnosis::HeadStats;
use crate::diagnosis::{Comparison, Finding, Report, Verdict};
use crate::error::{Error, Part};
use crate::figure::Figure;
use crate::lesson::Node;
use crate::trace::{Prediction, SiteKind, SiteShape};
use crate::train::{Answer, GradientFlow, Memory, Step, Timing};

/// One message about the request with this id.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Reply {
    pub id: u32,
    pub outcome: Outcome,
    #[serde(skip)]
    pub arrays: Vec<Vec<f32>>,
    #[serde(skip)]
    pub bytes: Vec<u8>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum Outcome {
    /// More will follow.
    Progress(Event),
    Done(Event),
    Cancelled,
    Failed(Failure),
}

/// Why a request failed, in the page's words.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Failure {
    pub message: String,
    /// The part of a run that is at fault.
    pub part: Option<Part>,
}

impl Failure {
    pub fn about(part: Part, error: impl ToString) -> Self {
        Self { message: error.to_string(), part: Some(part) }
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self { message: error.to_string(), part: None }
    }
}

impl Reply {
    pub fn new(id: u32, outcome: Outcome) -> Self {
        Self { id, outcome, arrays: Vec::new(), bytes: Vec::new() }
    }

    pub fn done(id: u32, event: Event) -> Self {
        Self::new(id, Outcome::Done(event))
    }

    pub fn failed(id: u32, error: &Error) -> Self {
        match error {
            Error::Cancelled => Self::new(id, Outcome::Cancelled),
            _ => Self::new(id, Outcome::Failed(error.clone().into())),
        }
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum Event {
    Nothing,
    /// The layers finished so far, with the grid's arrays.
    Layers(Grid),
    /// With a sound's spectrogram, then the grid's arrays, then the drawing's.
    Ran(Box<Overview>, Box<Drawn>),
    /// With its arrays.
    Drawn(Box<Drawn>),
    /// One value for each head, layer by layer.
    HeadValues(Vec<f32>),
    /// The effect of each head so far, and the answers that it is on, if any.
    Ranked {
        effects: Vec<f32>,
        answers: Vec<Prediction>,
    },
    Answers(Box<Answers>),
    Gradients(GradientFlow),
    Cost(Cost),
    Lesson(Node),
    /// With its bytes.
    File {
        name: String,
    },
    Training(Box<TrainingProgress>),
    /// With the bytes of the model, which has had this many steps of training.
    Saved {
        step: usize,
    },
    /// With its pixels.
    Picture {
        width: usize,
        height: usize,
    },
    /// With the picture's pixels, if it has a size.
    Example {
        text: String,
        size: Option<(usize, usize)>,
    },
    Opened(Box<Opened>),
    /// Weights, under these roles.
    Described(Box<OpenedWeights>, Option<Roles>),
    /// How far the check of a user's files has come, from 0 to 1, and what it is trying.
    Checking {
        share: f32,
        doing: String,
    },
    Downloading {
        file: String,
        loaded: u64,
        total: Option<u64>,
        /// After a failure, the seconds until the next try.
        wait: Option<u32>,
    },
    Downloaded(Box<ModelInfo>, Fetched),
    Cached(Vec<CachedModel>),
}

/// Every head's statistics and thumbnail.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Grid {
    /// The shape of each layer, finished or not.
    pub shapes: Vec<SiteShape>,
    /// The layers that are finished.
    pub layers: Vec<GridLayer>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct GridLayer {
    pub heads: Vec<HeadStats>,
    /// A thumbnail's size.
    pub rows: usize,
    pub columns: usize,
    /// The thumbnails, one after another.
    #[serde(skip)]
    pub cells: Vec<f32>,
}

impl Grid {
    /// The arrays that travel beside it, in their order.
    pub fn arrays(&mut self) -> Vec<&mut Vec<f32>> {
        self.layers.iter_mut().map(|layer| &mut layer.cells).collect()
    }

    /// Each (layer, head), layer by layer.
    pub fn head_ids(&self) -> Vec<(usize, usize)> {
        let mut ids = Vec::new();
        for (layer, shape) in self.shapes.iter().enumerate() {
            ids.extend((0..shape.heads).map(|head| (layer, head)));
        }
        ids
    }

    pub fn stats(&self, (layer, head): (usize, usize)) -> Option<&HeadStats> {
        self.layers.get(layer)?.heads.get(head)
    }

    pub fn has_sparse_head(&self) -> bool {
        self.layers.iter().flat_map(|layer| &layer.heads).any(|head| head.entropy < crate::diagnosis::SPARSE)
    }

    /// A head's thumbnail, and the cells in each of its rows.
    pub fn thumbnail(&self, (layer, head): (usize, usize)) -> Option<(&[f32], usize)> {
        let layer = self.layers.get(layer)?;
        let size = layer.rows * layer.columns;
        Some((layer.cells.get(head * size..(head + 1) * size)?, layer.columns))
    }
}

/// The numbers behind one view.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Drawn {
    /// What was asked for, moved inside the trace.
    pub drawing: Drawing,
    pub figures: Vec<Figure>,
    /// Why the figures are missing.
    pub problem: Option<String>,
}

impl Drawn {
    /// Whether it has two runs side by side.
    pub fn is_comparison(&self) -> bool {
        matches!(self.drawing, Drawing::Heatmap(_)) && self.figures.len() > 1
    }

    /// The arrays that travel beside it, in their order.
    pub fn arrays(&mut self) -> Vec<&mut Vec<f32>> {
        self.figures.iter_mut().map(|figure| &mut figure.cells).collect()
    }
}

/// Takes arrays out of an event, to send them beside it.
pub fn detach(places: Vec<&mut Vec<f32>>) -> Vec<Vec<f32>> {
    places.into_iter().map(std::mem::take).collect()
}

/// Puts the next of the arrays that came beside an event back in their places.
pub fn attach(places: Vec<&mut Vec<f32>>, arrays: &mut impl Iterator<Item = Vec<f32>>) {
    for place in places {
        *place = arrays.next().unwrap_or_default();
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Overview {
    pub grid: Grid,
    /// On this trace alone. Its findings are of every kind of attention, and its layers of the kind that is shown. The grid has its heads.
    pub report: Report,
    /// The one answer on the attention, the comparison, and the model's training.
    pub verdict: Verdict,
    /// Whether the model has a task head.
    pub gives_answers: bool,
    /// The kind of attention that is shown, and every kind that the trace has.
    pub site: SiteKind,
    pub sites: Vec<SiteKind>,
    /// Its layers, heads, queries and keys, in words.
    pub size: String,
    /// The item's queries and keys in layer 0, as labels.
    pub queries: Vec<String>,
    pub keys: Vec<String>,
    /// Whether the keys are the same tokens as the queries.
    pub is_square: bool,
    /// For a model's run, the real tokens of each item in the encoder.
    pub lengths: Vec<usize>,
    /// Those that each item has there, with its padding.
    pub tokens: usize,
    pub model: Option<ModelInfo>,
    /// What the forward pass took.
    pub milliseconds: f64,
    /// For vectors, the checks that tutorials make.
    pub checks: Option<VectorChecks>,
    /// ‖change‖ / ‖output‖ from the silenced heads.
    pub ablation: Option<f32>,
    /// The comparison that was asked for, or why there is none.
    pub comparison: Option<Result<Comparison, String>>,
    /// The answer to the check of a user's code, if that is the comparison.
    pub checked: Option<Checked>,
    /// What a trained model makes of the input.
    pub answer: Option<Answer>,
    pub decoded: Option<Decoded>,
    /// For a picture, the patches along one edge.
    pub side: Option<usize>,
    /// For a sound, the bands of the spectrogram.
    pub bands: Option<usize>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct ModelInfo {
    pub config: Config,
    pub parameters: u64,
    /// Those of them that are in the layers.
    pub layer_parameters: u64,
    pub reads_text: bool,
    /// The fields of `config` that are only guesses, and the tensors that play no part.
    #[serde(default)]
    pub assumed: Vec<String>,
    #[serde(default)]
    pub unused: Vec<String>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct VectorChecks {
    pub input_shape: [usize; 3],
    pub output_shape: [usize; 3],
    pub finite: bool,
    /// The mean of |output − input| over real tokens.
    pub mean_change: f32,
}

/// A variant's figures beside full attention's.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Cost {
    /// Query–key pairs, over all layers and heads.
    pub pairs: [u64; 2],
    /// For one head of layer 0.
    pub milliseconds: [f64; 2],
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct TrainingProgress {
    /// The steps since the last event.
    pub steps: Vec<Step>,
    /// The steps done, and the steps planned.
    pub done: usize,
    pub planned: usize,
    pub finished: bool,
    pub findings: Vec<Finding>,
    pub timing: Timing,
    pub memory: Memory,
    /// The steps whose weights are kept for replay.
    pub snapshots: Vec<usize>,
}
