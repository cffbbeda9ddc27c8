//! What a decoder is given, checked against the model.

use super::prepare::of_text;
use super::token::{Kind, Token};
use super::{Input, Tokenizer};
use crate::config::{Config, DecoderConfig, Output};
use crate::error::{Result, ensure, fail};
use crate::limits;

/// A decoder's tokens.
#[derive(Debug, Clone)]
pub enum Target {
    /// Each item's ids, start token included.
    Ids(Vec<Vec<u32>>),
    /// What follows the start token and the prompt, in each item.
    Text(Vec<TargetText>),
    /// The decoder writes its own.
    Written,
}

#[derive(Debug, Clone)]
pub struct TargetText {
    pub ids: Vec<u32>,
    pub tokens: Vec<Token>,
    pub unknown: Vec<String>,
}

impl Target {
    /// `None` if there is no decoder, or if it is given nothing and cannot write.
    pub fn of(input: &Input, items: usize, config: &Config, tokenizer: &Tokenizer) -> Result<Option<Self>> {
        let (Some(decoder), Some(stack)) = (&config.architecture.decoder, config.decoder_config()) else {
            refuse_without_decoder(input, config)?;
            return Ok(None);
        };
        let target = match (&input.decoder_text, &input.decoder_ids) {
            (Some(_), Some(_)) => fail!(InvalidInput, "Give decoderText or decoderIds, and not both."),
            (Some(texts), None) => {
                let count = texts.len();

                ensure!(
                    [1, items].contains(&count),
                    InvalidInput,
                    "There are {count} targets for {items} items. Give one for all, or one for each.",
                    count,
                    items
                );
                let read = |text: &String| Self::read(text, decoder, &stack, tokenizer);
                Self::Text(texts.iter().cycle().take(items).map(read).collect::<Result<_>>()?)
            }
            (None, Some(ids)) => Self::of_ids(ids, items)?,
            (None, None) if decoder.writing.start.is_some() && decoder.output != Output::Absent => Self::Written,
            (None, None) => return Ok(None),
        };
        target.check(decoder)?;
        Ok(Some(target))
    }

    fn of_ids(ids: &[Vec<u32>], items: usize) -> Result<Self> {
        ensure!(
            ids.len() == items,
            InvalidInput,
            "decoderIds needs one list for each of the {items} items, and has {count}.",
            items,
            count = ids.len()
        );
        ensure!(ids.iter().all(|ids| !ids.is_empty()), InvalidInput, "decoderIds needs at least the start token.");
        Ok(Self::Ids(ids.to_vec()))
    }

    fn read(text: &str, decoder: &DecoderConfig, stack: &Config, tokenizer: &Tokenizer) -> Result<TargetText> {
        let writing = &decoder.writing;
        ensure!(writing.start.is_some(), Unsupported, "This model's files name no start token. Give it decoderIds.");
        ensure!(!text.trim().is_empty(), InvalidInput, "The decoder's text is empty. Leave it out to let it write.");
        let encoded = of_text(text, None, stack, tokenizer)?;
        ensure!(
            encoded.cut_from.is_none(),
            TooLarge,
            "The decoder's text is past its {max_tokens} tokens.",
            max_tokens = decoder.max_tokens
        );

        let mut ids = Vec::new();
        let mut tokens = Vec::new();
        for (id, token) in encoded.ids.into_iter().zip(encoded.tokens) {
            // A decoder is never given its end token, and its start and its prompt are put first by the run.
            let is_supplied = writing.ends.contains(&id) || writing.start == Some(id) || !writing.prompt.is_empty();
            if !(token.kind == Kind::Special && is_supplied) {
                ids.push(id);
                tokens.push(token);
            }
        }
        Ok(TargetText { ids, tokens, unknown: encoded.unknown })
    }

    /// The most tokens that an item can come to have.
    pub fn most_tokens(&self, decoder: &DecoderConfig) -> usize {
        match self {
            Self::Ids(items) => items.iter().map(Vec::len).max().unwrap_or(0),
            Self::Text(texts) => {
                let longest = texts.iter().map(|text| text.ids.len()).max().unwrap_or(0);
                1 + decoder.writing.prompt.len() + longest
            }
            Self::Written => decoder.max_tokens.min(limits::WRITTEN_TOKENS),
        }
    }

    fn check(&self, decoder: &DecoderConfig) -> Result<()> {
        let DecoderConfig { vocab_size, max_tokens, .. } = *decoder;
        let tokens = self.most_tokens(decoder);
        ensure!(
            tokens <= max_tokens,
            TooLarge,
            "{tokens} tokens are past the decoder's limit of {max_tokens}.",
            tokens,
            max_tokens
        );
        let ids: Vec<&u32> = match self {
            Self::Ids(items) => items.iter().flatten().collect(),
            Self::Text(texts) => texts.iter().flat_map(|text| &text.ids).collect(),
            Self::Written => Vec::new(),
        };
        if let Some(id) = ids.into_iter().find(|&&id| id as usize >= vocab_size) {
            fail!(
                InvalidInput,
                "Id {id} is out of range: the decoder's vocabulary has {vocab_size} entries, counted from 0.",
                id,
                vocab_size
            );
        }
        Ok(())
    }
}

fn refuse_without_decoder(input: &Input, config: &Config) -> Result<()> {
    if input.decoder_text.is_none() && input.decoder_ids.is_none() {
        return Ok(());
    }
    match &config.left_out.decoder {
        Some(reason) => fail!(Unsupported, "This model's decoder was left out, because {reason}.", reason),
        None => fail!(InvalidInput, "This model has no decoder, so it takes neither decoderText nor decoderIds."),
    }
}
