//! Reads the files of one drop: weights, input vectors, attention, or some of each.

use super::events::{FileMasks, ModelInfo, Opened, OpenedArray, OpenedWeights};
use super::requests::FileKind;
use crate::Model;
use crate::checkpoint::{self, Proposal};
use crate::config::Options;
use crate::error::{Error, Result, ensure};
use crate::formats::{self, File};
use crate::import::{self, ImportOptions, Imported};
use crate::trace::Trace;

pub enum Weights {
    /// The files said everything.
    Whole(Box<Model>),
    /// They are read again whenever the user's answers change.
    Bare(Vec<File>),
}

pub struct Vectors {
    pub shape: Vec<usize>,
    pub values: Vec<f32>,
}

#[derive(Default)]
pub struct Files {
    pub weights: Option<Weights>,
    pub vectors: Option<Vectors>,
    pub attention: Vec<File>,
}

impl Files {
    pub fn of_model(model: Model) -> Self {
        Self { weights: Some(Weights::Whole(Box::new(model))), ..Self::default() }
    }

    /// Reads each file as `kind`, or else as the kind that it looks to be.
    pub fn open(files: Vec<File>, kind: Option<FileKind>) -> Result<(Self, Opened)> {
        let mut weight_files = Vec::new();
        let mut vector_files = Vec::new();
        let mut read = Self::default();
        for file in files {
            match kind.unwrap_or_else(|| kind_of(&file)) {
                FileKind::Weights => weight_files.push(file),
                FileKind::Vectors => vector_files.push(file),
                FileKind::Attention => read.attention.push(file),
            }
        }
        ensure!(
            vector_files.len() < 2,
            InvalidInput,
            "{}: give one file of input vectors at a time.",
            names(&vector_files)
        );

        let mut opened = Opened::default();
        if let Some(file) = vector_files.first() {
            let (shape, values) = formats::read_vectors(file)?;
            opened.vectors = Some(OpenedArray {
                name: file.name.clone(),
                shape: shape.clone(),
                axes: String::new(),
                masks: FileMasks::default(),
            });
            read.vectors = Some(Vectors { shape, values });
        }
        if !read.attention.is_empty() {
            ensure!(
                !read.attention.iter().all(looks_like_ids),
                InvalidInput,
                "{} holds whole numbers, not weights, vectors or attention. Token ids are typed into the input.",
                names(&read.attention)
            );
            let Imported { trace, layout } = import::read(&read.attention, &ImportOptions::default())?;
            let masks = FileMasks { real_keys: real_keys(&trace), causal: trace.site(0).is_causal() };
            let name = names(&read.attention);
            opened.attention = Some(OpenedArray { name, shape: layout.shape, axes: layout.axes, masks });
        }
        if !weight_files.is_empty() {
            let (weights, description) = open_weights(weight_files)?;
            read.weights = Some(weights);
            opened.weights = Some(description);
        }
        Ok((read, opened))
    }
}

/// For each item, whether each key of layer 0 is real.
pub fn real_keys(trace: &Trace) -> Vec<Vec<bool>> {
    let of_item = |item| trace.site(0).keys_of(item).iter().map(|token| token.is_real()).collect();
    (0..trace.items()).map(of_item).collect()
}

fn looks_like_ids(file: &File) -> bool {
    let Ok(contents) = formats::read(file) else { return false };
    let tensors = &contents.tensors;
    !tensors.is_empty() && tensors.iter().all(|tensor| !tensor.element.is_float() && tensor.shape.len() <= 2)
}

fn names(files: &[File]) -> String {
    match files {
        [file] => file.name.clone(),
        _ => format!("{} and {} more", files[0].name, files.len() - 1),
    }
}

fn kind_of(file: &File) -> FileKind {
    if looks_like_vectors(file) {
        FileKind::Vectors
    } else if checkpoint::holds_attention(std::slice::from_ref(file)) {
        FileKind::Attention
    } else {
        FileKind::Weights
    }
}

/// Vectors have values below zero, and maps of any kind are nearly always square.
fn looks_like_vectors(file: &File) -> bool {
    let Ok((shape, values)) = formats::read_vectors(file) else { return false };
    let is_square = shape[shape.len() - 1] == shape[shape.len() - 2];
    !is_square && values.iter().any(|&value| value < 0.0)
}

fn open_weights(files: Vec<File>) -> Result<(Weights, OpenedWeights)> {
    let proposal = checkpoint::propose(&files)?;
    let roles = proposal.as_ref().map(Proposal::roles);
    let mut loaded = checkpoint::load(&files, &Options::default(), roles.as_ref());
    let needs_heads = matches!(loaded, Err(Error::MissingOption(_))) || (loaded.is_err() && proposal.is_some());
    if needs_heads {
        // One head fits any width, which is enough to learn the rest and to offer the right choices.
        let one_head = Options { heads: Some(1), ..Options::default() };
        loaded = checkpoint::load(&files, &one_head, roles.as_ref());
    }

    let mut opened = OpenedWeights { name: names(&files), needs_heads, proposal, ..OpenedWeights::default() };
    let checkpoint = match loaded {
        Ok(checkpoint) => checkpoint,
        // The proposed roles make no model. The user may correct them, and hears the error if it stays.
        Err(_) if opened.proposal.is_some() => return Ok((Weights::Bare(files), opened)),
        Err(error) => return Err(error),
    };
    opened.assumed.clone_from(&checkpoint.assumed);
    opened.unused.clone_from(&checkpoint.unused);
    let model = Model::from(checkpoint);
    opened.model = Some(ModelInfo::of(&model));

    let has_questions = needs_heads || !opened.assumed.is_empty() || opened.proposal.is_some();
    let weights = if has_questions { Weights::Bare(files) } else { Weights::Whole(Box::new(model)) };
    Ok((weights, opened))
}
