//! What the page asks of the engine.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::HubAddress;
use crate::checkpoint::Roles;
use crate::config::{Attention, Options, choice};
use crate::figure::FigureSpec;
use crate::figure::arcs::Sentences;
use crate::figure::palette::Scale;
use crate::import::ImportOptions;
use crate::trace::RunOptions;

/// Each ends exactly once: done, cancelled or failed. A waiting one gives way to a newer one of its kind.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum Request {
    /// Makes a trace the current one.
    Run(Box<RunRequest>),
    /// Stops the request with this id.
    Cancel(u32),

    // About the current trace.
    Show(Drawing),
    Query {
        spec: FigureSpec,
        query: usize,
    },
    /// Every head's weight from one token to another.
    Weights {
        item: usize,
        query: usize,
        key: usize,
    },
    /// Every head's effect on the output.
    Rank,
    Gradients,
    /// A variant's attention timed against full attention.
    Cost,
    Pin,
    Export(Export),

    /// Starts a run if there is a form, and else goes on with the last one; for `steps` steps, or to its end.
    Train {
        form: Option<Box<TrainingForm>>,
        steps: Option<usize>,
    },
    /// A held-out example of the task being trained.
    Example(usize),

    /// Puts the pixels that come with it on the shelf.
    Picture {
        width: usize,
        height: usize,
    },
    /// Puts the samples that come with it on the shelf.
    Sound {
        rate: usize,
    },
    /// Reads the files that come with it, each onto the shelf that is given or that it looks to belong on.
    Open(Option<Shelf>),

    // These need a browser, so the worker's loop serves them and the session does not.
    Download(HubAddress),
    /// Removes a model from the cache, if one is given, and lists the rest.
    Cached {
        remove: Option<String>,
    },
}

choice! {
    /// Where the user's files are kept.
    Shelf {
        Weights = "weights",
        Vectors = "vectors",
        Attention = "attention",
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct RunRequest {
    pub subject: Subject,
    /// The item of the batch to draw.
    pub item: usize,
    pub against: Option<Against>,
}

/// Everything that decides a trace. An equal subject is not run again.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Subject {
    pub source: Source,
    pub input: InputSpec,
    /// Padding tokens to add to text or ids, or to make of the last vectors.
    pub padding: usize,
    pub causal: bool,
    /// Replaces the model's own, if it is set.
    pub attention: Option<Attention>,
    pub options: RunOptions,
    /// The page counts this up whenever a shelf changes.
    pub revision: u32,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum Source {
    Fresh(Options),
    /// The model last downloaded.
    Pretrained,
    /// The weights on the shelf.
    Own {
        options: Options,
        roles: Option<Roles>,
    },
    /// The attention on the shelf. It takes no input.
    Imported(ImportOptions),
    /// The model in training, as it was at this step or the last one kept before it.
    Trained {
        step: usize,
    },
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum InputSpec {
    Text {
        text: String,
        pair: String,
    },
    Ids(Vec<u32>),
    /// N(0, 1)
    Random {
        items: usize,
        tokens: usize,
        seed: u64,
    },
    /// The vectors on the shelf. `lengths` may be empty.
    Vectors {
        tokens_first: bool,
        lengths: Vec<usize>,
    },
    /// The picture on the shelf, and any text after it.
    Picture {
        text: String,
    },
    Sound {
        text: String,
    },
}

/// What to compare the trace with.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum Against {
    Pinned,
    Imported(ImportOptions),
}

/// The figures of one view.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum Drawing {
    /// One figure; in a comparison, this trace's, the other's and their difference.
    Heatmap(FigureSpec),
    /// One figure for each of these heads, the spec's own first.
    Arcs(FigureSpec, Vec<usize>),
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum Export {
    Svg { drawing: Drawing, scale: Scale, sentences: Sentences },
    Csv(FigureSpec),
    Npy,
    Json,
    Markdown,
    Model,
}

/// The settings of a training run, as they were typed.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct TrainingForm {
    pub model: Options,
    /// The other fields of `TrainOptions`, by their names in JSON. An empty one is left to the recipe.
    pub fields: BTreeMap<String, String>,
}
