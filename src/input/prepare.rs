//! Checks an input against a model, and lays it out as a batch.

use super::text::Encoded;
use super::token::{Kind, Token};
use super::{Image, Input, Tokenizer, audio, patches};
use crate::config::{AudioConfig, Config, PairTypes};
use crate::error::{Result, ensure, fail};
use crate::kernel::Matrix;
use crate::language::t;
use crate::limits;
use crate::model::{Batch, Encoder, Media};
use crate::nn::Sequences;

/// About what a token's label takes in memory.
const LABEL_BYTES: usize = 128;

#[derive(Debug, Clone)]
pub struct Prepared {
    pub batch: Batch,
    /// Each item's labels, padding included.
    pub tokens: Vec<Vec<Token>>,
    /// The tokens that the vocabulary lacks.
    pub unknown: Vec<String>,
    /// The longest text's length in tokens, if it had to be cut.
    pub cut_from: Option<usize>,
}

/// A picture or a sound, which comes before any text.
#[derive(Default)]
struct Prefix {
    media: Option<Media>,
    labels: Vec<Token>,
    /// A picture's patches along one edge.
    grid: Option<usize>,
}

pub fn prepare(input: &Input, encoder: &Encoder, tokenizer: &Tokenizer) -> Result<Prepared> {
    check_combination(input)?;
    let config = &encoder.config;
    let mut prepared = match &input.vectors {
        Some((values, shape)) => of_vectors(values, *shape, config)?,
        None => of_sequences(prefix_of(input, config)?, input, config, tokenizer)?,
    };
    if let Some(types) = &input.types {
        prepared.batch.types = padded_types(types, prepared.batch.sequences.tokens);
    }
    let sequences = &mut prepared.batch.sequences;
    if let Some(lengths) = &input.lengths {
        shorten(sequences, lengths)?;
    }
    for (tokens, &length) in prepared.tokens.iter_mut().zip(&sequences.lengths) {
        for token in &mut tokens[length..] {
            token.kind = Kind::Padding;
        }
    }
    encoder.check(sequences)?;
    Ok(prepared)
}

fn padded_types(rows: &[Vec<u32>], tokens: usize) -> Vec<u32> {
    let mut types = Vec::new();
    for (item, row) in rows.iter().enumerate() {
        types.extend(row);
        types.resize((item + 1) * tokens, 0);
    }
    types
}

fn check_combination(input: &Input) -> Result<()> {
    let kinds_of_words = usize::from(input.text.is_some()) + usize::from(input.ids.is_some());
    let kinds_of_media = usize::from(input.image.is_some()) + usize::from(input.audio.is_some());
    let is_possible = match (kinds_of_words, kinds_of_media) {
        (0, 0) => input.vectors.is_some(),
        (0 | 1, 0 | 1) => input.vectors.is_none(),
        _ => false,
    };
    ensure!(
        is_possible,
        InvalidInput,
        "Give one of text, ids, vectors, image and audio. Only text or ids can go with an image or audio."
    );
    ensure!(input.pair.is_none() || input.text.is_some(), InvalidInput, "A pair needs a text to go with.");
    ensure!(
        input.pad_to.is_none() || kinds_of_words > 0,
        InvalidInput,
        "padTo works on text and ids. For vectors, give lengths."
    );
    Ok(())
}

/// Makes padding of all that follows each item's given length.
fn shorten(sequences: &mut Sequences, lengths: &[usize]) -> Result<()> {
    let none_is_longer = lengths.iter().zip(&sequences.lengths).all(|(length, most)| length <= most);
    ensure!(
        lengths.len() == sequences.items() && none_is_longer,
        InvalidInput,
        "lengths needs one number for each of the {items} items, from 0 to its {tokens} tokens.",
        items = sequences.items(),
        tokens = sequences.tokens
    );
    sequences.lengths = lengths.to_vec();
    Ok(())
}

/// Refuses a batch whose states and labels alone would not fit.
fn reserve(items: usize, tokens: usize, config: &Config) -> Result<()> {
    limits::check_tokens(tokens)?;
    limits::check_maps(items, config.layers, config.heads)?;
    let token_bytes = size_of::<f32>() * config.d_model + LABEL_BYTES;
    limits::reserve(t("This batch"), limits::product(&[items, tokens, token_bytes]), limits::WORKING_BYTES)
}

fn of_vectors(values: &[f32], shape: [usize; 3], config: &Config) -> Result<Prepared> {
    let [items, tokens, width] = shape;
    let needed = limits::product(&shape);
    ensure!(
        needed > 0 && needed == values.len() as u64,
        InvalidInput,
        "The shape {shape} needs {needed} values, and at least one, but the vectors have {count}.",
        shape = format!("{shape:?}"),
        needed,
        count = values.len()
    );
    ensure!(
        width == config.d_model,
        InvalidInput,
        "The vectors are {width} wide, and the model's dModel is {d_model}.",
        width,
        d_model = config.d_model
    );
    reserve(items, tokens, config)?;
    let mut batch = Batch::of_ids(Vec::new(), Sequences::full(items, tokens));
    batch.media = Some(Media::Vectors(Matrix::new(items * tokens, width, values.to_vec())));
    Ok(Prepared { batch, tokens: vec![Token::numbered(tokens, ""); items], unknown: Vec::new(), cut_from: None })
}

fn prefix_of(input: &Input, config: &Config) -> Result<Prefix> {
    match (&input.image, &input.audio) {
        (Some(image), _) => of_picture(image, config),
        (None, Some(sound)) => of_sound(sound, config),
        (None, None) => Ok(Prefix::default()),
    }
}

fn of_sequences(prefix: Prefix, input: &Input, config: &Config, tokenizer: &Tokenizer) -> Result<Prepared> {
    let mut items = of_words(input, config, tokenizer)?;
    let longest = items.iter().map(|item| item.ids.len()).max().unwrap_or(0);
    if prefix.media.is_some() && longest > 0 {
        ensure!(config.inputs.fusion, InvalidInput, "This model cannot join text with a picture or a sound.");
        ensure!(
            items.len() == 1,
            InvalidInput,
            "A picture or a sound goes with one sequence of ids, not with a batch."
        );
    }
    let words = padded_length(input, longest, config)?;
    let tokens = prefix.labels.len() + words;
    reserve(items.len(), tokens, config)?;

    let lengths = items.iter().map(|item| prefix.labels.len() + item.ids.len()).collect();
    let mut batch = Batch::of_ids(Vec::new(), Sequences { tokens, lengths, grid: prefix.grid });
    batch.media = prefix.media;
    let padding_id = padding_id(config, tokenizer);
    let mut labels = Vec::new();
    for item in &mut items {
        item.ids.resize(words, padding_id);
        item.tokens.resize(words, Token::new("[PAD]", Kind::Padding));
        batch.ids.extend(&item.ids);
        batch.types.extend(token_types(&item.tokens, input, config));
        labels.push(after_prefix(&prefix.labels, std::mem::take(&mut item.tokens)));
    }
    if let Some(id) = batch.ids.iter().find(|&&id| id as usize >= config.vocab_size) {
        fail!(
            InvalidInput,
            "Id {id} is out of range: the vocabulary has {vocab_size} entries, counted from 0.",
            id,
            vocab_size = config.vocab_size
        );
    }
    let cut_from = items.iter().filter_map(|item| item.cut_from).max();
    let unknown = items.into_iter().flat_map(|item| item.unknown).collect();
    Ok(Prepared { batch, tokens: labels, unknown, cut_from })
}

/// How many ids each item has once it is padded.
fn padded_length(input: &Input, longest: usize, config: &Config) -> Result<usize> {
    let mut length = longest;
    if longest > 0 {
        let room = config.max_tokens.saturating_sub(longest);
        length += input.extra_padding.min(room);
    }
    length = length.max(input.pad_to.unwrap_or(0));
    let most = config.max_tokens;
    ensure!(length <= most, TooLarge, "{length} tokens are past this model's limit of {most}.", length, most);
    Ok(length)
}

fn padding_id(config: &Config, tokenizer: &Tokenizer) -> u32 {
    match config.inputs.text.padding_id {
        Some(id) if (id as usize) < config.vocab_size => id,
        _ => tokenizer.padding_id(),
    }
}

/// The type of each token, or nothing if no type is to be added.
fn token_types(tokens: &[Token], input: &Input, config: &Config) -> Vec<u32> {
    let text = &config.inputs.text;
    // Such a model adds a type only when its tokenizer hands it one.
    if text.types_are_words && input.text.is_none() {
        return Vec::new();
    }
    match text.pair_types {
        PairTypes::BySentence => tokens.iter().map(|token| token.segment).collect(),
        PairTypes::Zero | PairTypes::Other => vec![0; tokens.len()],
    }
}

/// The labels of a whole sequence. After a picture or a sound, all the text is the second segment.
fn after_prefix(prefix: &[Token], words: Vec<Token>) -> Vec<Token> {
    if prefix.is_empty() {
        return words;
    }
    let mut labels = prefix.to_vec();
    labels.extend(words.into_iter().map(|word| Token { segment: 1, ..word }));
    labels
}

/// The text or ids of each item. Media alone is one item with none.
fn of_words(input: &Input, config: &Config, tokenizer: &Tokenizer) -> Result<Vec<Encoded>> {
    let has_words = input.text.is_some() || input.ids.is_some();
    ensure!(
        !has_words || config.vocab_size > 0,
        InvalidInput,
        "This model has no embedding table, so it takes neither text nor ids."
    );
    match (&input.ids, &input.text) {
        (Some(batch), _) => of_ids(batch, config, tokenizer),
        (None, Some(texts)) => of_texts(texts, input.pair.as_deref(), config, tokenizer),
        (None, None) => Ok(vec![Encoded::default()]),
    }
}

fn of_ids(batch: &[Vec<u32>], config: &Config, tokenizer: &Tokenizer) -> Result<Vec<Encoded>> {
    ensure!(!batch.is_empty() && batch.iter().all(|ids| !ids.is_empty()), InvalidInput, "The ids are empty.");
    let longest = batch.iter().map(Vec::len).max().unwrap_or(0);
    reserve(batch.len(), longest, config)?;
    let mut items = Vec::new();
    for ids in batch {
        items.push(Encoded { ids: ids.clone(), tokens: tokenizer.labels(ids), ..Encoded::default() });
    }
    Ok(items)
}

fn of_texts(texts: &[String], pair: Option<&str>, config: &Config, tokenizer: &Tokenizer) -> Result<Vec<Encoded>> {
    ensure!(!texts.is_empty(), InvalidInput, "The list of texts is empty.");
    let mut items = Vec::new();
    for (item, text) in texts.iter().enumerate() {
        ensure!(texts.len() == 1 || !text.trim().is_empty(), InvalidInput, "Text {item} of the batch is empty.", item);
        let encoded = of_text(text, pair, config, tokenizer)?;
        reserve(texts.len(), encoded.ids.len(), config)?;
        items.push(encoded);
    }
    Ok(items)
}

pub(super) fn of_text(text: &str, pair: Option<&str>, config: &Config, tokenizer: &Tokenizer) -> Result<Encoded> {
    if let Some(reason) = &config.inputs.text.refusal {
        fail!(
            Unsupported,
            "This model's text cannot be tokenized exactly here: {reason}. Give it ids from Python.",
            reason
        );
    }
    let mut sentences = vec![text];
    if let Some(pair) = pair.filter(|pair| !pair.trim().is_empty()) {
        ensure!(
            config.inputs.text.pair_types != PairTypes::Other,
            Unsupported,
            "This model's tokenizer gives a pair other token types than 0 for sentence A and 1 for B. Give one sentence."
        );
        sentences.push(pair);
    }
    let bytes: usize = sentences.iter().map(|sentence| sentence.len()).sum();
    let [size, limit] = limits::readable_apart(bytes as u64, limits::TEXT_BYTES as u64);
    ensure!(bytes <= limits::TEXT_BYTES, TooLarge, "The text is {size}, and the limit is {limit}.", size, limit);
    ensure!(!text.trim().is_empty(), InvalidInput, "The text is empty. Type a few words.");
    let encoded = tokenizer.encode(&sentences, config)?;
    ensure!(!encoded.ids.is_empty(), InvalidInput, "The tokenizer finds nothing to read in this text.");
    Ok(encoded)
}

fn of_picture(image: &Image, config: &Config) -> Result<Prefix> {
    let Some(stem) = &config.inputs.image else {
        fail!(InvalidInput, "This model has no patch stem, so it cannot take a picture.")
    };
    let mut labels = vec![Token::new("[CLS]", Kind::Special)];
    for row in 0..stem.side() {
        for col in 0..stem.side() {
            labels.push(Token::new(format!("r{row} c{col}"), Kind::Patch));
        }
    }
    Ok(Prefix { media: Some(Media::Patches(patches(image, stem)?)), labels, grid: Some(stem.side()) })
}

fn of_sound(sound: &audio::Audio, config: &Config) -> Result<Prefix> {
    let Some(stem) = &config.inputs.audio else {
        fail!(InvalidInput, "This model has no sound stem, so it cannot take a sound.")
    };
    let spectrogram = audio::spectrogram(sound, stem)?;
    let mut labels = Vec::new();
    for position in 0..AudioConfig::POSITIONS {
        let seconds = (position * audio::SECONDS) as f32 / AudioConfig::POSITIONS as f32;
        let kind = if position < sound.positions() { Kind::Frame } else { Kind::Silence };
        labels.push(Token::new(format!("{seconds:.2} s"), kind));
    }
    Ok(Prefix { media: Some(Media::Spectrogram(spectrogram)), labels, grid: None })
}
