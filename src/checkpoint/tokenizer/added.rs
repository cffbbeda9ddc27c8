//! Added and special tokens: texts that become one token each, before the rest is split into words.

use std::collections::{BTreeMap, BTreeSet};

use serde::Deserialize;
use serde_json::{Value, json};

use super::classes::Class;
use crate::checkpoint::settings::Settings;
use crate::error::{Result, fail};

/// The special tokens that any class may have, in the order in which transformers adds them.
const SPECIAL_KEYS: [&str; 7] =
    ["bos_token", "eos_token", "unk_token", "sep_token", "pad_token", "cls_token", "mask_token"];
/// Further special tokens, under today's key and the one before it.
const EXTRA_KEYS: [&str; 2] = ["extra_special_tokens", "additional_special_tokens"];

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default)]
pub struct AddedToken {
    /// Where a file lists it. The id that it gets depends only on the vocabulary and on the tokens before it.
    pub id: u32,
    pub content: String,
    single_word: bool,
    lstrip: bool,
    rstrip: bool,
    /// Whether it is looked for after the text has been put in lower case. By default, only if it is not special.
    normalized: Option<bool>,
    special: bool,
}

impl AddedToken {
    pub fn new(content: &str, special: bool) -> Self {
        Self { content: content.to_owned(), special, ..Self::default() }
    }

    /// A special token is given as its text, or as a dictionary.
    fn read_special(key: &str, value: &Value) -> Result<Self> {
        if let Some(content) = value.as_str() {
            return Ok(Self::new(content, true));
        }
        match Self::deserialize(value) {
            Ok(token) => Ok(Self { special: true, ..token }),
            Err(error) => fail!(BadFile, "{key} makes no sense: {error}.", key, error),
        }
    }

    fn to_json(&self) -> Value {
        json!({
            "id": self.id,
            "content": self.content,
            "single_word": self.single_word,
            "lstrip": self.lstrip,
            "rstrip": self.rstrip,
            "normalized": self.normalized.unwrap_or(!self.special),
            "special": self.special,
        })
    }
}

/// The special tokens that the files name.
#[derive(Debug, Default)]
pub struct SpecialTokens {
    /// By keys such as "pad_token". None says that there is no such token, whatever the class's default.
    named: BTreeMap<String, Option<AddedToken>>,
    extra: Vec<AddedToken>,
}

impl SpecialTokens {
    /// Takes those of tokenizer_config.json or special_tokens_map.json, in place of earlier ones with their keys.
    pub fn read(&mut self, settings: &Settings) -> Result<()> {
        for (key, value) in &settings.0 {
            match value {
                Value::Null if key.ends_with("_token") => {
                    self.named.insert(key.clone(), None);
                }
                Value::String(_) | Value::Object(_) if key.ends_with("_token") => {
                    self.named.insert(key.clone(), Some(AddedToken::read_special(key, value)?));
                }
                Value::Array(tokens) if EXTRA_KEYS.contains(&key.as_str()) => self.read_extra(key, tokens.iter())?,
                Value::Object(tokens) if EXTRA_KEYS.contains(&key.as_str()) => self.read_extra(key, tokens.values())?,
                _ => {}
            }
        }
        Ok(())
    }

    fn read_extra<'v>(&mut self, key: &str, tokens: impl Iterator<Item = &'v Value>) -> Result<()> {
        for token in tokens {
            self.extra.push(AddedToken::read_special(key, token)?);
        }
        Ok(())
    }

    /// Fills in those that the files leave to the class.
    pub fn add_defaults(&mut self, class: &Class) {
        for &(key, content) in class.special_tokens {
            self.named.entry(key.to_owned()).or_insert_with(|| Some(AddedToken::new(content, true)));
        }
        if class.mask_strips_left
            && let Some(Some(mask)) = self.named.get_mut("mask_token")
        {
            mask.lstrip = true;
        }
    }

    /// The text of the token with this key.
    pub fn text(&self, key: &str) -> Option<&str> {
        Some(&self.named.get(key)?.as_ref()?.content)
    }

    /// All of them, in the order in which they are added.
    pub fn in_order(&self) -> Vec<&AddedToken> {
        let mut keys = SPECIAL_KEYS.to_vec();
        keys.extend(self.named.keys().map(String::as_str).filter(|key| !SPECIAL_KEYS.contains(key)));
        let named = keys.into_iter().filter_map(|key| self.named.get(key)?.as_ref());
        named.chain(&self.extra).collect()
    }
}

/// The tokens that a tokenizer looks for first, each with the id that it gets.
pub struct AddedTokens {
    tokens: Vec<AddedToken>,
    /// The id of every token, added or not.
    ids: BTreeMap<String, u32>,
    next_id: u32,
}

impl AddedTokens {
    /// `model` is the "model" of a tokenizer.json. `listed` are the added tokens, by the ids that their files state.
    pub fn new(model: &Value, listed: &BTreeMap<u32, AddedToken>, special: &SpecialTokens) -> Self {
        let special = special.in_order();
        let mut added = Self { tokens: Vec::new(), ids: BTreeMap::new(), next_id: 0 };
        added.read_vocabulary(&model["vocab"]);
        for token in listed.values() {
            added.add(token);
        }
        let listed_texts: BTreeSet<&str> = listed.values().map(|token| token.content.as_str()).collect();
        for token in special {
            if !listed_texts.contains(token.content.as_str()) {
                added.add(token);
            }
        }
        added
    }

    /// A vocabulary is a dictionary of ids or, in a unigram model, a list of texts with their scores.
    fn read_vocabulary(&mut self, vocabulary: &Value) {
        if let Some(entries) = vocabulary.as_object() {
            for (text, id) in entries {
                self.ids.insert(text.clone(), id.as_u64().unwrap_or(0) as u32);
            }
            self.next_id = entries.len() as u32;
        }
        if let Some(entries) = vocabulary.as_array() {
            for (id, entry) in entries.iter().enumerate() {
                self.ids.insert(entry[0].as_str().unwrap_or_default().to_owned(), id as u32);
            }
            self.next_id = entries.len() as u32;
        }
    }

    /// A token keeps its id if it has one, and otherwise gets the next that is free.
    fn add(&mut self, token: &AddedToken) {
        if token.content.is_empty() {
            return;
        }
        let id = *self.ids.entry(token.content.clone()).or_insert(self.next_id);
        self.next_id = self.next_id.max(id.saturating_add(1));
        self.tokens.push(AddedToken { id, ..token.clone() });
    }

    pub fn id(&self, text: &str) -> Option<u32> {
        self.ids.get(text).copied()
    }

    /// The "added_tokens" of a tokenizer.json.
    pub fn to_json(&self) -> Value {
        self.tokens.iter().map(AddedToken::to_json).collect()
    }
}
