//! What the engine tells the page. Large arrays travel beside an event, and its comment says which.

use serde::{Deserialize, Serialize};

use crate::checkpoint::Proposal;
use crate::config::Config;
use crate::diagnosis::HeadStats;
use crate::diagnosis::{Comparison, Finding, Report};
use crate::error::Error;
use crate::figure::Figure;
use crate::trace::Shape;
use crate::trace::query::QueryDetail;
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
    Failed {
        code: String,
        message: String,
    },
}

impl Reply {
    pub fn new(id: u32, outcome: Outcome) -> Self {
        Self { id, outcome, arrays: Vec::new(), bytes: Vec::new() }
    }

    pub fn failed(id: u32, error: &Error) -> Self {
        match error {
            Error::Cancelled => Self::new(id, Outcome::Cancelled),
            _ => Self::new(id, Outcome::Failed { code: error.code().to_owned(), message: error.to_string() }),
        }
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum Event {
    Nothing,
    /// The layers finished so far, with their thumbnails.
    Layers(Grid),
    /// With the thumbnails, and a sound's spectrogram.
    Ran(Box<Overview>),
    /// With each one's cells.
    Figures(Vec<Figure>),
    /// With the query, the keys, their products, and the positional encoding.
    Query(QueryDetail),
    /// One value for each head so far, layer by layer.
    HeadValues(Vec<f32>),
    Gradients(GradientFlow),
    Cost(Cost),
    /// With its bytes.
    File {
        name: String,
    },
    Training(Box<TrainingProgress>),
    /// With the picture's pixels, if it has a size.
    Example {
        text: String,
        size: Option<(usize, usize)>,
    },
    Opened(Box<Opened>),
    Downloading {
        file: String,
        loaded: u64,
        total: Option<u64>,
    },
    Downloaded(Box<ModelInfo>),
    /// Each model's address, and its size in bytes.
    Cached(Vec<(String, u64)>),
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Grid {
    pub shape: Shape,
    /// A thumbnail's rows and columns.
    pub thumbnail: (usize, usize),
    pub heads: Vec<Vec<HeadStats>>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Overview {
    pub grid: Grid,
    /// Without its heads, which are in the grid.
    pub report: Report,
    pub item: usize,
    /// The item's queries and keys, as labels.
    pub tokens: (Vec<String>, Vec<String>),
    pub model: Option<ModelInfo>,
    /// What the forward pass took.
    pub milliseconds: f64,
    /// For vectors, the checks that tutorials make.
    pub checks: Option<VectorChecks>,
    /// ‖change‖ / ‖output‖ from the silenced heads.
    pub ablation: Option<f32>,
    /// The comparison that was asked for, or why there is none.
    pub comparison: Option<Result<Comparison, String>>,
    /// What a trained model makes of the input.
    pub answer: Option<Answer>,
    /// For a picture, the patches along one edge.
    pub side: Option<usize>,
    /// For a sound, the bands of the spectrogram.
    pub bands: Option<usize>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct ModelInfo {
    pub config: Config,
    /// Parameters in the layers, and in all.
    pub parameters: (u64, u64),
    pub reads_text: bool,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct VectorChecks {
    /// Of the input, and of the output.
    pub shapes: [[usize; 3]; 2],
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

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct TrainingProgress {
    /// The steps since the last event.
    pub steps: Vec<Step>,
    pub planned: usize,
    pub finished: bool,
    pub findings: Vec<Finding>,
    pub timing: Timing,
    pub memory: Memory,
    /// The steps whose weights are kept for replay.
    pub snapshots: Vec<usize>,
}

/// The shelves that some files went onto.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Opened {
    pub weights: Option<OpenedWeights>,
    pub vectors: Option<OpenedArray>,
    pub attention: Option<OpenedArray>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct OpenedWeights {
    pub name: String,
    /// Absent if the proposed roles do not make a model yet.
    pub model: Option<ModelInfo>,
    /// The config fields that the files could not say.
    pub assumed: Vec<String>,
    /// The tensors outside the layers that play no part.
    pub unused: Vec<String>,
    /// Whether the number of heads must be asked for.
    pub needs_heads: bool,
    /// A guess at each tensor's role, if the names are not known ones.
    pub proposal: Option<Proposal>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct OpenedArray {
    pub name: String,
    pub shape: Vec<usize>,
    /// For attention, what each axis was taken for.
    pub axes: String,
}
