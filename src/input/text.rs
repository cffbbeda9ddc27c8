//! Text into ids.

use std::sync::Arc;

use tokenizers::models::wordpiece::WordPiece;
use tokenizers::normalizers::BertNormalizer;
use tokenizers::pre_tokenizers::bert::BertPreTokenizer;
use tokenizers::processors::bert::BertProcessing;
use tokenizers::{AddedToken, ModelWrapper, PostProcessor};
use unicode_segmentation::UnicodeSegmentation;

use super::token::{Kind, Token};
use crate::config::Config;
use crate::error::{Error, Result, fail};
use crate::nn::random;

#[derive(Debug, Clone)]
pub enum Tokenizer {
    /// The weights came without one, so the model takes ids or vectors.
    Absent,
    /// An untrained model hashes each word to an id.
    Words,
    /// The vocabulary of a model trained here. Its last entry stands for anything else.
    Listed(Arc<[String]>),
    Pretrained(Arc<tokenizers::Tokenizer>),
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
    // Unicode's word rules part Han and Hiragana already, and leave runs of Katakana and Hangul whole.
    let joined = |char| matches!(char, '\u{30a0}'..='\u{30ff}' | '\u{ff66}'..='\u{ff9f}' | '\u{ac00}'..='\u{d7af}');
    let mut words = Vec::new();
    for word in text.split_word_bounds().filter(|word| !word.trim().is_empty()) {
        if word.contains(joined) { words.extend(word.graphemes(true)) } else { words.push(word) }
    }
    words
}

fn unreadable(error: tokenizers::Error) -> Error {
    Error::BadFile(format!("this is not a tokenizer that can be read: {error}"))
}

impl Tokenizer {
    /// The tokenizer of a model that was made here.
    pub fn for_config(config: &Config) -> Self {
        match &config.extras.training {
            Some(record) => Self::Listed(record.vocabulary.as_slice().into()),
            None if config.vocab_size == 0 => Self::Absent,
            None => Self::Words,
        }
    }

    /// Reads a `tokenizer.json`.
    pub fn from_json(bytes: &[u8]) -> Result<Self> {
        let bytes = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes);
        let text = str::from_utf8(bytes).map_err(|error| unreadable(error.into()))?;
        // Unlike `from_bytes` this is not generic, so the engine holds one copy of the parser, built for size.
        let mut tokenizer: tokenizers::Tokenizer = text.parse().map_err(unreadable)?;
        // The file may pad and cut to a length of its own, as MiniLM's does to 128.
        tokenizer.with_padding(None).with_truncation(None).map_err(unreadable)?;
        Ok(Self::Pretrained(Arc::new(tokenizer)))
    }

    /// Builds BERT's tokenizer around a `vocab.txt`.
    pub fn from_vocab(vocab: &str, lowercase: bool, strip_accents: Option<bool>) -> Result<Self> {
        let vocab = WordPiece::read_bytes(vocab.trim_start_matches('\u{feff}').as_bytes()).map_err(unreadable)?;
        let special = |name: &str| match vocab.get(name) {
            Some(&id) => Ok((name.to_owned(), id)),
            None => fail!(BadFile, "this is not a WordPiece vocabulary, since it has no {name}."),
        };
        let processor = BertProcessing::new(special("[SEP]")?, special("[CLS]")?);
        special("[UNK]")?;
        let specials =
            ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]"].into_iter().filter(|name| vocab.contains_key(*name));
        let specials: Vec<AddedToken> = specials.map(|name| AddedToken::from(name, true)).collect();
        let mut tokenizer = tokenizers::Tokenizer::new(WordPiece::builder().vocab(vocab).build().map_err(unreadable)?);
        tokenizer
            .with_normalizer(Some(BertNormalizer::new(true, true, strip_accents, lowercase)))
            .map_err(unreadable)?;
        tokenizer.with_pre_tokenizer(Some(BertPreTokenizer)).with_post_processor(Some(processor));
        tokenizer.add_special_tokens(specials).map_err(unreadable)?;
        Ok(Self::Pretrained(Arc::new(tokenizer)))
    }

    /// A pretrained tokenizer as a `tokenizer.json`.
    pub fn to_json(&self) -> Option<String> {
        let Self::Pretrained(tokenizer) = self else { return None };
        tokenizer.to_string(false).ok()
    }

    /// The id that fills a sequence up to `padTo`.
    pub fn padding_id(&self) -> u32 {
        let Self::Pretrained(tokenizer) = self else { return 0 };
        ["[PAD]", "<pad>", "<|endoftext|>"].iter().find_map(|name| tokenizer.token_to_id(name)).unwrap_or(0)
    }

    /// Labels for ids that came without their text.
    pub fn labels(&self, ids: &[u32]) -> Vec<Token> {
        let piece = |&id: &u32| match self {
            Self::Pretrained(tokenizer) => tokenizer.id_to_token(id),
            Self::Listed(vocabulary) => vocabulary.get(id as usize).cloned(),
            Self::Absent | Self::Words => None,
        };
        match ids.iter().map(piece).collect::<Option<Vec<String>>>() {
            Some(pieces) => super::token::from_pieces(&pieces),
            None => ids.iter().map(|id| Token::new(id.to_string(), Kind::Numbered)).collect(),
        }
    }

    /// Encodes one or two sentences into at most `config.max_tokens` ids.
    pub fn encode(&self, sentences: &[&str], config: &Config) -> Result<Encoded> {
        let hashed = |word: &str| Some((random::hash(&word.to_lowercase()) % config.vocab_size as u64) as u32);
        match self {
            Self::Absent => {
                fail!(InvalidInput, "This model has no tokenizer, so it cannot read text. Give it ids or vectors.")
            }
            Self::Words => Ok(by_words(sentences, config, |text| {
                words(text).into_iter().map(|word| (word, hashed(word))).collect()
            })),
            Self::Listed(vocabulary) => Ok(by_words(sentences, config, |text| look_up(text, vocabulary))),
            Self::Pretrained(tokenizer) => by_pieces(tokenizer, sentences, config.max_tokens)
                .map_err(|error| Error::InvalidInput(format!("The tokenizer cannot read this text: {error}"))),
        }
    }
}

type Split<'a> = Vec<(&'a str, Option<u32>)>;

/// Takes each run of non-space whole if the vocabulary has it, else its words, else a word's characters.
fn look_up<'a>(text: &'a str, vocabulary: &[String]) -> Split<'a> {
    let ids: std::collections::HashMap<&str, u32> = vocabulary.iter().map(String::as_str).zip(0..).collect();
    let find = |piece: &'a str| (piece, ids.get(piece).or_else(|| ids.get(piece.to_lowercase().as_str())).copied());
    let mut split = Vec::new();
    for run in text.split_whitespace() {
        for word in if find(run).1.is_some() { vec![run] } else { words(run) } {
            let characters: Split = word.graphemes(true).map(find).collect();
            let spelled = find(word).1.is_none() && characters.iter().all(|character| character.1.is_some());
            if spelled { split.extend(characters) } else { split.push(find(word)) }
        }
    }
    split
}

fn by_words<'a>(sentences: &[&'a str], config: &Config, split: impl Fn(&'a str) -> Split<'a>) -> Encoded {
    let all: Vec<_> = (0..)
        .zip(sentences)
        .flat_map(|(segment, text)| split(text).into_iter().map(move |word| (segment, word)))
        .collect();
    let mut encoded = Encoded { cut_from: (all.len() > config.max_tokens).then_some(all.len()), ..Encoded::default() };
    for &(segment, (word, id)) in all.iter().take(config.max_tokens) {
        let token = Token { segment, ..Token::typed(word, Kind::Word) };
        encoded.unknown.extend(id.is_none().then(|| token.text.clone()));
        encoded.ids.push(id.unwrap_or(config.vocab_size as u32 - 1));
        encoded.tokens.push(token);
    }
    encoded
}

fn by_pieces(tokenizer: &tokenizers::Tokenizer, sentences: &[&str], most: usize) -> tokenizers::Result<Encoded> {
    let mut parts =
        sentences.iter().map(|&text| tokenizer.encode(text, false)).collect::<tokenizers::Result<Vec<_>>>()?;
    let added = tokenizer.get_post_processor().map_or(0, |processor| processor.added_tokens(parts.len() == 2));
    let (lengths, room): (Vec<usize>, _) = (parts.iter().map(|part| part.len()).collect(), most.saturating_sub(added));
    let total: usize = lengths.iter().sum();
    for (index, part) in parts.iter_mut().enumerate() {
        // The longer sentence gives way first, down to half the room.
        let share = room.saturating_sub(total - lengths[index]).max((room + index) / lengths.len());
        part.truncate(share, 0, tokenizers::TruncationDirection::Right);
        part.take_overflowing();
        part.set_type_ids(vec![index as u32; part.len()]);
    }
    let mut parts = parts.into_iter();
    let encoding = tokenizer.post_process(parts.next().unwrap_or_default(), parts.next(), true)?;

    let unknown = match tokenizer.get_model() {
        ModelWrapper::WordPiece(model) => tokenizer.token_to_id(&model.unk_token),
        _ => tokenizer.token_to_id("<unk>"),
    };
    let mut encoded = Encoded { cut_from: (total > room).then_some(total + added), ..Encoded::default() };
    let (mut segment, words, sources) = (0, encoding.get_word_ids(), encoding.get_sequence_ids());
    for (index, &id) in encoding.get_ids().iter().enumerate() {
        let token = if encoding.get_special_tokens_mask()[index] == 1 {
            Token::new(&encoding.get_tokens()[index], Kind::Special)
        } else {
            segment = sources[index].unwrap_or(0);
            let ((start, end), text) = (encoding.get_offsets()[index], sentences[segment]);
            let continues = index > 0 && words[index] == words[index - 1] && sources[index] == sources[index - 1];
            let typed = text.get(text.floor_char_boundary(start)..text.ceil_char_boundary(end)).unwrap_or_default();
            Token::typed(typed, if continues { Kind::Piece } else { Kind::Word })
        };
        encoded.unknown.extend((Some(id) == unknown).then(|| token.text.clone()));
        encoded.ids.push(id);
        encoded.tokens.push(Token { segment: segment as u32, ..token });
    }
    Ok(encoded)
}
