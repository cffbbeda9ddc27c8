//! Text into ids.

use std::collections::HashMap;
use std::sync::Arc;

use unicode_segmentation::UnicodeSegmentation;

use super::pieces::{self, Origin, Pretrained, Splitter};
use super::token::{self, Kind, Token};
use crate::config::Config;
use crate::error::{Error, Result, fail};
use crate::language::t;
use crate::nn::random;

#[derive(Debug, Clone)]
pub enum Tokenizer {
    /// The weights came without one, so the model takes ids or vectors.
    Absent,
    /// An untrained model hashes each word to an id.
    Words,
    /// The vocabulary of a model trained here. Its last entry stands for anything else.
    Listed(Arc<[String]>),
    Pretrained(Arc<Pretrained>),
}

/// One sequence of text.
#[derive(Debug, Default)]
pub struct Encoded {
    pub ids: Vec<u32>,
    pub tokens: Vec<Token>,
    /// The tokens that the vocabulary lacks, as typed.
    pub unknown: Vec<String>,
    /// The length before it was cut, if it was.
    pub cut_from: Option<usize>,
}

/// Words, punctuation marks, emoji and single Chinese, Japanese or Korean characters.
pub fn words(text: &str) -> Vec<&str> {
    let mut words = Vec::new();
    for word in text.split_word_bounds() {
        // Unicode's word rules part Han and Hiragana already, and leave runs of Katakana and Hangul whole.
        if word.contains(is_katakana_or_hangul) {
            words.extend(word.graphemes(true));
        } else if !word.trim().is_empty() {
            words.push(word);
        }
    }
    words
}

fn is_katakana_or_hangul(character: char) -> bool {
    matches!(character, '\u{30a0}'..='\u{30ff}' | '\u{ff66}'..='\u{ff9f}' | '\u{ac00}'..='\u{d7af}')
}

impl Tokenizer {
    /// The tokenizer of a model that was made here.
    pub fn for_config(config: &Config) -> Self {
        match &config.training {
            Some(record) => Self::Listed(record.vocabulary.as_slice().into()),
            None if config.vocab_size == 0 => Self::Absent,
            None => Self::Words,
        }
    }

    /// Reads a `tokenizer.json`.
    pub fn from_json(bytes: &[u8]) -> Result<Self> {
        let text = str::from_utf8(bytes).map_err(pieces::unreadable)?;
        let pretrained = Pretrained::read(text.trim_start_matches('\u{feff}'))?;
        Ok(Self::Pretrained(Arc::new(pretrained)))
    }

    /// A pretrained tokenizer as a `tokenizer.json`.
    pub fn to_json(&self) -> Option<String> {
        let Self::Pretrained(pretrained) = self else { return None };
        Some(pretrained.json.clone())
    }

    /// The id that fills a sequence up to `padTo`.
    pub fn padding_id(&self) -> u32 {
        let Self::Pretrained(pretrained) = self else { return 0 };
        let names = ["[PAD]", "<pad>", "<|endoftext|>"];
        names.iter().find_map(|name| pretrained.splitter.id_of(name)).unwrap_or(0)
    }

    /// Labels for ids that came without their text.
    pub fn labels(&self, ids: &[u32]) -> Vec<Token> {
        let pieces: Option<Vec<String>> = ids.iter().map(|&id| self.piece_of(id)).collect();
        match pieces {
            Some(pieces) => token::from_pieces(&pieces),
            None => ids.iter().map(|id| Token::new(id.to_string(), Kind::Numbered)).collect(),
        }
    }

    /// The token that stands for a word to fill in, and its id.
    pub fn mask(&self) -> Option<(&'static str, u32)> {
        let Self::Pretrained(pretrained) = self else { return None };
        ["[MASK]", "<mask>"].into_iter().find_map(|name| Some((name, pretrained.splitter.id_of(name)?)))
    }

    /// A token as an answer: its text without the space before it. A piece of a word keeps its `##`.
    pub fn answer_label(&self, id: u32) -> String {
        match self.piece_of(id) {
            Some(piece) => token::piece_as_text(&piece, self.is_byte_level()),
            None => id.to_string(),
        }
    }

    /// The text that a decoder's ids spell, or their numbers where the vocabulary is not known.
    pub fn text_of(&self, ids: &[u32]) -> String {
        let piece = |&id: &u32| self.piece_of(id).unwrap_or_else(|| format!("▁{id}"));
        let spelling: String = ids.iter().map(piece).collect();
        let text = token::spelled(&spelling, self.is_byte_level());
        // Among bytes, a leading space is part of the first token. Other vocabularies put one there themselves.
        if self.is_byte_level() { text.trim_end().to_owned() } else { text.trim().to_owned() }
    }

    /// Whether the vocabulary spells bytes as GPT-2's does.
    fn is_byte_level(&self) -> bool {
        let Self::Pretrained(pretrained) = self else { return false };
        let has = |piece| pretrained.splitter.id_of(piece).is_some();
        has("Ġ") && !has("▁") && !has("[UNK]")
    }

    fn piece_of(&self, id: u32) -> Option<String> {
        match self {
            Self::Pretrained(pretrained) => pretrained.splitter.piece_of(id),
            Self::Listed(vocabulary) => vocabulary.get(id as usize).cloned(),
            Self::Absent | Self::Words => None,
        }
    }

    /// Encodes one or two sentences into at most `config.max_tokens` ids.
    pub fn encode(&self, sentences: &[&str], config: &Config) -> Result<Encoded> {
        match self {
            Self::Absent => {
                fail!(InvalidInput, "This model has no tokenizer, so it cannot read text. Give it ids or vectors.")
            }
            Self::Words => Ok(by_words(sentences, config, |text| hash_words(text, config.vocab_size))),
            Self::Listed(vocabulary) => Ok(by_words(sentences, config, |text| look_up(text, vocabulary))),
            Self::Pretrained(pretrained) => by_pieces(&*pretrained.splitter, sentences, config.max_tokens),
        }
    }
}

/// A word as it was typed, with its id if the vocabulary has it.
struct Word<'a> {
    text: &'a str,
    id: Option<u32>,
}

fn hash_words(text: &str, vocab_size: usize) -> Vec<Word<'_>> {
    let mut hashed = Vec::new();
    for text in words(text) {
        let id = random::hash(&text.to_lowercase()) % vocab_size as u64;
        hashed.push(Word { text, id: Some(id as u32) });
    }
    hashed
}

/// Takes each run of non-space whole if the vocabulary has it, else its words, else a word's characters.
fn look_up<'a>(text: &'a str, vocabulary: &[String]) -> Vec<Word<'a>> {
    let ids: HashMap<&str, u32> = vocabulary.iter().map(String::as_str).zip(0..).collect();
    let find = |text: &'a str| {
        let id = ids.get(text).or_else(|| ids.get(text.to_lowercase().as_str()));
        Word { text, id: id.copied() }
    };
    let mut found = Vec::new();
    for run in text.split_whitespace().map(find) {
        if run.id.is_some() {
            found.push(run);
            continue;
        }
        for word in words(run.text).into_iter().map(find) {
            let characters: Vec<Word> = word.text.graphemes(true).map(find).collect();
            if word.id.is_none() && characters.iter().all(|character| character.id.is_some()) {
                found.extend(characters);
            } else {
                found.push(word);
            }
        }
    }
    found
}

fn by_words<'a>(sentences: &[&'a str], config: &Config, split: impl Fn(&'a str) -> Vec<Word<'a>>) -> Encoded {
    let unknown_id = config.vocab_size as u32 - 1;
    let mut encoded = Encoded::default();
    let mut total = 0;
    for (segment, sentence) in (0..).zip(sentences) {
        let words = split(sentence);
        total += words.len();
        let room = config.max_tokens - encoded.ids.len();
        for word in words.iter().take(room) {
            let token = Token { segment, ..Token::typed(word.text, Kind::Word) };
            encoded.push(word.id.unwrap_or(unknown_id), token, word.id.is_none());
        }
    }
    encoded.cut_from = (total > config.max_tokens).then_some(total);
    encoded
}

fn by_pieces(splitter: &dyn Splitter, sentences: &[&str], most: usize) -> Result<Encoded> {
    let first = sentences.first().copied().unwrap_or_default();
    let split = splitter
        .split(first, sentences.get(1).copied(), most)
        .map_err(|cause| Error::InvalidInput(t!("The tokenizer cannot read this text: {cause}", cause)))?;

    let mut encoded = Encoded { cut_from: split.cut_from, ..Encoded::default() };
    // An added piece belongs to the sentence before it.
    let mut segment = 0;
    // How far the pieces so far reach into each sentence.
    let mut ends = [0, 0];
    let space_id = splitter.id_of(&token::SENTENCE_PIECE_SPACE.to_string());
    for piece in split.pieces {
        let token = match piece.origin {
            Origin::Added(name) => Token::new(name, Kind::Special),
            // SentencePiece's mark for the start of a word has the offsets of the word's first character.
            Origin::Typed { sentence, .. } if Some(piece.id) == space_id => {
                segment = sentence as u32;
                Token::typed(" ", Kind::Word)
            }
            Origin::Typed { sentence, bytes, continues_word } => {
                segment = sentence as u32;
                let text = sentences.get(sentence).copied().unwrap_or_default();
                // A piece may hold only some of a character's bytes.
                let characters = text.floor_char_boundary(bytes.start)..text.ceil_char_boundary(bytes.end);
                let kind = if continues_word { Kind::Piece } else { Kind::Word };
                let end = &mut ends[sentence.min(1)];
                let splits_character = !characters.is_empty() && characters.start < *end;
                *end = characters.end;
                Token { splits_character, ..Token::typed(text.get(characters).unwrap_or_default(), kind) }
            }
        };
        encoded.push(piece.id, Token { segment, ..token }, piece.unknown);
    }
    Ok(encoded)
}

impl Encoded {
    fn push(&mut self, id: u32, token: Token, is_unknown: bool) {
        if is_unknown {
            self.unknown.push(token.text.clone());
        }
        self.ids.push(id);
        self.tokens.push(token);
    }
}
