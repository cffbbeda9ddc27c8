//! Checks an input against a model, and lays it out as a batch.

use super::text::Encoded;
use super::token::{Kind, Token};
use super::{Input, Tokenizer, audio, patches};
use crate::config::{AudioConfig, Config};
use crate::error::{Result, ensure, fail};
use crate::kernel::Matrix;
use crate::limits;
use crate::model::{Batch, Encoder, Media};
use crate::nn::Sequences;

#[derive(Debug, Clone)]
pub struct Prepared {
    pub batch: Batch,
    /// Each item's labels, padding included.
    pub tokens: Vec<Vec<Token>>,
    /// The tokens that the vocabulary lacks.
    pub unknown: Vec<String>,
    /// The text's length in tokens, if it had to be cut.
    pub cut_from: Option<usize>,
}

pub fn prepare(input: &Input, encoder: &Encoder, tokenizer: &Tokenizer) -> Result<Prepared> {
    let (words, media) = (input.text.is_some() || input.ids.is_some(), input.image.is_some() || input.audio.is_some());
    let clash = (input.text.is_some() && input.ids.is_some())
        || (input.image.is_some() && input.audio.is_some())
        || (input.vectors.is_some() && (words || media));
    ensure!(
        !clash && (words || media || input.vectors.is_some()),
        InvalidInput,
        "Give one of text, ids, vectors, image and audio. Only text or ids can go with an image or audio."
    );
    ensure!(input.pair.is_none() || input.text.is_some(), InvalidInput, "A pair needs a text to go with.");
    ensure!(input.pad_to.is_none() || words, InvalidInput, "padTo works on text and ids. For vectors, give lengths.");

    let mut prepared = match &input.vectors {
        Some((values, shape)) => of_vectors(values, *shape, &encoder.config)?,
        None => of_sequences(input, &encoder.config, tokenizer)?,
    };
    let sequences = &mut prepared.batch.sequences;
    if let Some(lengths) = &input.lengths {
        ensure!(
            lengths.len() == sequences.items()
                && lengths.iter().zip(&sequences.lengths).all(|(length, most)| length <= most),
            InvalidInput,
            "lengths needs one number for each of the {} items, from 0 to its {} tokens.",
            sequences.items(),
            sequences.tokens
        );
        sequences.lengths.clone_from(lengths);
    }
    for (tokens, &length) in prepared.tokens.iter_mut().zip(&sequences.lengths) {
        tokens[length..].iter_mut().for_each(|token| token.kind = Kind::Padding);
    }
    encoder.check(sequences)?;
    Ok(prepared)
}

/// Refuses a batch whose states and labels alone would not fit.
fn reserve(items: usize, tokens: usize, config: &Config) -> Result<()> {
    ensure!(tokens <= limits::TOKENS, TooLarge, "{tokens} tokens are past the limit of {}.", limits::TOKENS);
    limits::reserve("This batch", limits::product(&[items, tokens, 4 * config.d_model + 128]), limits::WORKING_BYTES)
}

fn of_vectors(values: &[f32], shape: [usize; 3], config: &Config) -> Result<Prepared> {
    let ([items, tokens, width], needed) = (shape, limits::product(&shape));
    ensure!(
        needed > 0 && needed == values.len() as u64,
        InvalidInput,
        "The shape {shape:?} needs {needed} values, and at least one, but the vectors have {}.",
        values.len()
    );
    ensure!(
        width == config.d_model,
        InvalidInput,
        "The vectors are {width} wide, and the model's dModel is {}.",
        config.d_model
    );
    reserve(items, tokens, config)?;
    let media = Some(Media::Vectors(Matrix::new(items * tokens, width, values.to_vec())));
    let batch = Batch { media, ..Batch::of_ids(Vec::new(), Sequences::full(items, tokens)) };
    Ok(Prepared { batch, tokens: vec![Token::numbered(tokens, ""); items], unknown: Vec::new(), cut_from: None })
}

fn of_sequences(input: &Input, config: &Config, tokenizer: &Tokenizer) -> Result<Prepared> {
    let (media, prefix) = of_media(input, config)?;
    let mut items = of_words(input, config, tokenizer)?;
    let longest = items.iter().map(|item| item.ids.len()).max().unwrap_or(0);
    if media.is_some() && longest > 0 {
        ensure!(config.extras.fusion, InvalidInput, "This model cannot join text with a picture or a sound.");
        ensure!(
            items.len() == 1,
            InvalidInput,
            "A picture or a sound goes with one sequence of ids, not with a batch."
        );
    }
    let extra = if longest > 0 { input.extra_padding.min(config.max_tokens.saturating_sub(longest)) } else { 0 };
    let words = (longest + extra).max(input.pad_to.unwrap_or(0));
    ensure!(
        words <= config.max_tokens,
        TooLarge,
        "{words} tokens are past this model's limit of {}.",
        config.max_tokens
    );
    reserve(items.len(), prefix.len() + words, config)?;

    let lengths = items.iter().map(|item| prefix.len() + item.ids.len()).collect();
    let grid = config.extras.image.as_ref().filter(|_| input.image.is_some()).map(|image| image.side());
    let mut batch =
        Batch { media, ..Batch::of_ids(Vec::new(), Sequences { tokens: prefix.len() + words, lengths, grid }) };
    let mut labels = Vec::new();
    for item in &mut items {
        item.ids.resize(words, tokenizer.padding_id());
        item.tokens.resize(words, Token::new("[PAD]", Kind::Padding));
        batch.ids.extend(&item.ids);
        batch.types.extend(item.tokens.iter().map(|token| token.segment));
        let after_media = |token: Token| Token { segment: token.segment.max(u32::from(!prefix.is_empty())), ..token };
        labels.push(prefix.iter().cloned().chain(item.tokens.drain(..).map(after_media)).collect());
    }
    if let Some(id) = batch.ids.iter().find(|&&id| id as usize >= config.vocab_size) {
        fail!(
            InvalidInput,
            "Id {id} is out of range: the vocabulary has {} entries, counted from 0.",
            config.vocab_size
        );
    }
    let first = items.swap_remove(0);
    Ok(Prepared { batch, tokens: labels, unknown: first.unknown, cut_from: first.cut_from })
}

/// The text or ids of each item. Media alone is one item with none.
fn of_words(input: &Input, config: &Config, tokenizer: &Tokenizer) -> Result<Vec<Encoded>> {
    if input.text.is_none() && input.ids.is_none() {
        return Ok(vec![Encoded::default()]);
    }
    ensure!(
        config.vocab_size > 0,
        InvalidInput,
        "This model has no embedding table, so it takes neither text nor ids."
    );
    if let Some(batch) = &input.ids {
        ensure!(!batch.is_empty() && batch.iter().all(|ids| !ids.is_empty()), InvalidInput, "The ids are empty.");
        reserve(batch.len(), batch.iter().map(Vec::len).max().unwrap_or(0), config)?;
        let encoded =
            |ids: &Vec<u32>| Encoded { ids: ids.clone(), tokens: tokenizer.labels(ids), ..Encoded::default() };
        return Ok(batch.iter().map(encoded).collect());
    }
    let pair = input.pair.as_deref().filter(|pair| !pair.trim().is_empty());
    let sentences: Vec<&str> = input.text.as_deref().into_iter().chain(pair).collect();
    let bytes: usize = sentences.iter().map(|text| text.len()).sum();
    ensure!(
        bytes <= limits::TEXT_BYTES,
        TooLarge,
        "The text is {}, and the limit is 1 MB.",
        limits::readable(bytes as u64)
    );
    ensure!(!sentences[0].trim().is_empty(), InvalidInput, "The text is empty. Type a few words.");
    let encoded = tokenizer.encode(&sentences, config)?;
    ensure!(!encoded.ids.is_empty(), InvalidInput, "The tokenizer finds nothing to read in this text.");
    Ok(vec![encoded])
}

fn of_media(input: &Input, config: &Config) -> Result<(Option<Media>, Vec<Token>)> {
    if let Some(image) = &input.image {
        let Some(stem) = &config.extras.image else {
            fail!(InvalidInput, "This model has no patch stem, so it cannot take a picture.")
        };
        let side = stem.side();
        let cells =
            (0..side * side).map(|patch| Token::new(format!("r{} c{}", patch / side, patch % side), Kind::Patch));
        let labels = std::iter::once(Token::new("[CLS]", Kind::Special)).chain(cells).collect();
        return Ok((Some(Media::Patches(patches(image, stem)?)), labels));
    }
    let Some(sound) = &input.audio else { return Ok((None, Vec::new())) };
    let Some(stem) = &config.extras.audio else {
        fail!(InvalidInput, "This model has no sound stem, so it cannot take a sound.")
    };
    let spectrogram = audio::spectrogram(sound, stem)?;
    let frame = |position: usize| {
        let seconds = (position * audio::SECONDS) as f32 / AudioConfig::POSITIONS as f32;
        Token::new(format!("{seconds:.2} s"), if position < sound.positions() { Kind::Frame } else { Kind::Silence })
    };
    Ok((Some(Media::Spectrogram(spectrogram)), (0..AudioConfig::POSITIONS).map(frame).collect()))
}
