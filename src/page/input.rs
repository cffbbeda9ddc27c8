//! What goes into a model, as the user typed it.

use std::str::FromStr;

use serde::{Deserialize, Serialize};
use strum::VariantArray;

use crate::language::t;
use crate::worker::events::ModelInfo;
use crate::worker::requests::Key;

pub const SENTENCE: &str = "The animal didn't cross the street because it was too tired.";

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, VariantArray)]
#[serde(rename_all = "kebab-case")]
pub enum InputKind {
    #[default]
    Text,
    Random,
    Ids,
    Picture,
    Sound,
    /// The user's own ids or vectors. Links know it by its first name.
    #[serde(rename = "vectors")]
    File,
}

impl std::fmt::Display for InputKind {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        formatter.write_str(match self {
            Self::Text => t("Words"),
            Self::Random => t("Random vectors"),
            Self::Ids => t("Token ids"),
            Self::Picture => t("Picture"),
            Self::Sound => t("Sound"),
            Self::File => t("My input"),
        })
    }
}

impl InputKind {
    /// The kinds that a loaded model takes without a file, the most natural first.
    pub(super) fn taken_by(info: Option<&ModelInfo>) -> Vec<Self> {
        let Some(info) = info else { return vec![Self::Random] };
        let mut kinds = Vec::new();
        // A model for speech has a tokenizer too, but for its decoder alone.
        if info.reads_text && info.config.vocab_size > 0 {
            kinds.push(Self::Text);
        }
        if info.config.inputs.image.is_some() {
            kinds.push(Self::Picture);
        }
        if info.config.inputs.audio.is_some() {
            kinds.push(Self::Sound);
        }
        if info.config.vocab_size > 0 {
            kinds.push(Self::Ids);
        }
        kinds.push(Self::Random);
        kinds
    }
}

/// Every kind of input keeps its fields while another kind is in use.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Input {
    pub kind: InputKind,
    pub text: String,
    /// Whether several lines are one text, and not a batch with a text on each.
    pub one_text: bool,
    /// Sentence B, and whether it is in use.
    pub pair: String,
    pub paired: bool,
    pub ids: String,
    /// The text of a decoder. Left empty, it writes its own.
    pub target: String,

    // Random vectors. A model with Build's design draws them with its own seed.
    pub batch: usize,
    pub tokens: usize,
    pub seed: usize,

    /// The user's own picture and sound. `None` stands for the site's sample.
    pub picture: Option<Key>,
    pub sound: Option<Key>,
    /// The text that follows a picture or a sound.
    pub caption: String,

    /// Whether the input file is [tokens, batch, …].
    pub tokens_first: bool,
    /// The real tokens in each item of random vectors. For the user's files it is their padding, and may be a mask.
    pub lengths: String,
}

impl Default for Input {
    fn default() -> Self {
        Self {
            kind: InputKind::Text,
            text: SENTENCE.into(),
            one_text: false,
            pair: "It was late.".into(),
            paired: false,
            ids: "1 2 3 4 5 6 7 8 1 2".into(),
            target: String::new(),
            batch: 2,
            tokens: 10,
            seed: 1,
            picture: None,
            sound: None,
            caption: String::new(),
            tokens_first: false,
            lengths: String::new(),
        }
    }
}

impl Input {
    /// The lines of the text that are not blank.
    pub fn lines(&self) -> Vec<&str> {
        self.text.lines().filter(|line| !line.trim().is_empty()).collect()
    }

    /// Whether the text is a batch.
    pub fn has_several_texts(&self) -> bool {
        !self.one_text && self.lines().len() > 1
    }

    /// The user's own picture or sound, if it is in use.
    pub fn own_media(&self) -> Option<Key> {
        match self.kind {
            InputKind::Picture => self.picture,
            InputKind::Sound => self.sound,
            _ => None,
        }
    }

    /// Sets the picture or the sound, whichever is in use.
    pub(super) fn set_media(&mut self, key: Option<Key>) {
        match self.kind {
            InputKind::Picture => self.picture = key,
            InputKind::Sound => self.sound = key,
            _ => {}
        }
    }

    pub(super) fn keys(&self) -> impl Iterator<Item = Key> {
        self.picture.into_iter().chain(self.sound)
    }

    pub(super) fn forget(&mut self, key: Key) {
        self.picture.take_if(|picture| *picture == key);
        self.sound.take_if(|sound| *sound == key);
    }
}

/// The entries of a list that was typed, or pasted from Python.
pub fn entries(text: &str) -> impl Iterator<Item = &str> {
    let is_separator = |char: char| char.is_whitespace() || ",;[]()".contains(char);
    text.split(is_separator).filter(|entry| !entry.is_empty())
}

pub fn numbers<T: FromStr>(text: &str) -> Result<Vec<T>, String> {
    let parse = |entry: &str| entry.parse().map_err(|_| t!("“{entry}” is not a whole number, 0 or more.", entry));
    entries(text).map(parse).collect()
}
