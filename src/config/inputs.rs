//! What a model takes, and how it wants each input prepared.

use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Inputs {
    pub text: TextConfig,
    pub image: Option<ImageConfig>,
    pub audio: Option<AudioConfig>,
    /// Whether text can share a sequence with an image or sound.
    pub fusion: bool,
}

/// What a checkpoint's tokenizer does besides finding ids.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct TextConfig {
    pub pair_types: PairTypes,
    /// Whether a text's token types are looked up in the table of words, for want of a table of their own.
    pub types_are_words: bool,
    /// The id that fills up a short sequence.
    pub padding_id: Option<u32>,
    /// Why text cannot be tokenized exactly, if it cannot. The model still takes ids.
    pub refusal: Option<String>,
}

/// The token types of a pair of sentences. A single sentence always has type 0.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum PairTypes {
    /// 0 up to sentence B, and 1 from its first token on.
    #[default]
    BySentence,
    /// 0 in both sentences.
    Zero,
    /// Anything else. Such a model takes no pair.
    Other,
}

/// How a picture becomes patches.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct ImageConfig {
    pub size: usize,
    pub patch: usize,
    pub mean: [f32; 3],
    pub std: [f32; 3],
    /// None stands for [`ImageProcessor::plain`].
    #[serde(default)]
    pub processor: Option<ImageProcessor>,
    /// Patches along one edge of the table of positions, if that is resized to fit the picture.
    #[serde(default)]
    pub position_side: Option<usize>,
}

impl ImageConfig {
    pub fn new(size: usize, patch: usize) -> Self {
        Self { size, patch, mean: [0.5; 3], std: [0.5; 3], processor: None, position_side: None }
    }

    /// Patches along one edge.
    pub fn side(&self) -> usize {
        self.size / self.patch
    }
}

/// How sound becomes frames.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct AudioConfig {
    pub bands: usize,
}

impl AudioConfig {
    /// 30 seconds, at 50 positions a second.
    pub const POSITIONS: usize = 1500;
}

/// How a checkpoint brings a picture to the model's square: it resizes, then it may crop.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct ImageProcessor {
    pub resize: Resize,
    pub filter: Filter,
    /// Whether the model's square is cut from the centre.
    pub crop: bool,
}

impl ImageProcessor {
    /// Squeezes the whole picture to a square with this side.
    pub fn plain(side: usize) -> Self {
        Self { resize: Resize::Exactly { width: side, height: side }, filter: Filter::Bilinear, crop: false }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Resize {
    /// The picture keeps its size.
    None,
    /// To this size, whatever the picture's proportions.
    Exactly { width: usize, height: usize },
    /// In proportion, until the shorter edge has this many pixels.
    ShortestEdge(usize),
}

impl Resize {
    /// The longest edge that can be asked for, in pixels.
    pub const LONGEST: usize = 16_384;

    pub fn is_possible(self) -> bool {
        let edges = 1..=Self::LONGEST;
        match self {
            Self::None => true,
            Self::Exactly { width, height } => edges.contains(&width) && edges.contains(&height),
            Self::ShortestEdge(edge) => edges.contains(&edge),
        }
    }
}

/// Pillow's resampling filters.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Filter {
    Nearest,
    Lanczos,
    Bilinear,
    Bicubic,
    Box,
    Hamming,
}
