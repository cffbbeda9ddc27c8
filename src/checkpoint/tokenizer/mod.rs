//! Gathers a checkpoint's tokenizer files into the one tokenizer.json that behaves as `AutoTokenizer` does.
//!
//! A tokenizer.json is not the last word in transformers. The tokenizer's class takes its vocabulary, and sets up the
//! rest anew from tokenizer_config.json.

mod added;
mod classes;
mod pipeline;

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Map, Value, json};

use added::{AddedToken, AddedTokens, SpecialTokens};
use classes::{Class, Pipeline};
use pipeline::Splitting;

use super::description::Description;
use super::families::TokenizerClass;
use super::settings::Settings;
use crate::config::{Config, PairTypes, Pooling, TaskKind};
use crate::error::{Result, ensure};
use crate::formats;
use crate::input::Tokenizer;
use crate::language::t;

pub const CONFIG_FILE: &str = "tokenizer_config.json";
const TOKENIZER_FILE: &str = "tokenizer.json";
const WORD_PIECES_FILE: &str = "vocab.txt";
const BPE_VOCABULARY_FILE: &str = "vocab.json";
const MERGES_FILE: &str = "merges.txt";
const SPECIAL_TOKENS_FILE: &str = "special_tokens_map.json";
const ADDED_TOKENS_FILE: &str = "added_tokens.json";

/// Every file that may be asked for.
pub const FILES: [&str; 7] = [
    CONFIG_FILE,
    TOKENIZER_FILE,
    WORD_PIECES_FILE,
    BPE_VOCABULARY_FILE,
    MERGES_FILE,
    SPECIAL_TOKENS_FILE,
    ADDED_TOKENS_FILE,
];

/// What the files have said so far. The first to read is [`CONFIG_FILE`].
#[derive(Debug, Default)]
pub struct TokenizerFiles {
    class_name: Option<String>,
    /// Whether the files have no say in the class.
    class_is_fixed: bool,
    types_are_words: bool,
    /// None if there is no tokenizer_config.json.
    splitting: Option<Splitting>,
    /// None leaves it to the class.
    gives_types: Option<bool>,
    /// A setting that cannot be followed.
    refusal: Option<String>,
    special: SpecialTokens,
    /// By the ids that their files state.
    added: BTreeMap<u32, AddedToken>,
    /// Whether tokenizer_config.json lists the added tokens. If so, no other file's list counts.
    config_lists_added: bool,
    /// The tokenizer.json, or as much of one as the vocabulary makes.
    json: Value,
    /// The file that the vocabulary came from, once there is one.
    source: Option<&'static str>,
}

impl TokenizerFiles {
    pub fn new(description: &Description) -> Self {
        let tokenizer = description.family.tokenizer;
        let class_name = match (tokenizer, description.tokenizer_class.as_deref()) {
            (TokenizerClass::Always(name), _) | (_, Some(name)) | (TokenizerClass::Usually(name), None) => Some(name),
            (TokenizerClass::AsNamed, None) => None,
        };
        Self {
            class_name: class_name.map(str::to_owned),
            class_is_fixed: matches!(tokenizer, TokenizerClass::Always(_)),
            types_are_words: description.family.types_are_words,
            ..Self::default()
        }
    }

    /// The file to ask for once `file` has been read or found missing.
    pub fn file_after(&self, file: &str) -> Option<&'static str> {
        let pipeline = self.class().ok()?.pipeline;
        let has_vocabulary = self.source.is_some();
        match (file, pipeline) {
            (CONFIG_FILE, _) => Some(TOKENIZER_FILE),
            (TOKENIZER_FILE, Pipeline::Bert | Pipeline::Mpnet) if !has_vocabulary => Some(WORD_PIECES_FILE),
            (TOKENIZER_FILE, Pipeline::Roberta | Pipeline::Gpt2 | Pipeline::Qwen2) if !has_vocabulary => {
                Some(BPE_VOCABULARY_FILE)
            }
            (BPE_VOCABULARY_FILE, _) if has_vocabulary => Some(MERGES_FILE),
            (SPECIAL_TOKENS_FILE, _) => Some(ADDED_TOKENS_FILE),
            (ADDED_TOKENS_FILE, _) => None,
            _ if has_vocabulary && !self.config_lists_added => Some(SPECIAL_TOKENS_FILE),
            _ => None,
        }
    }

    /// Whether there is anything to make a tokenizer of.
    pub fn has_vocabulary(&self) -> bool {
        self.source.is_some()
    }

    pub fn read(&mut self, file: &'static str, bytes: &[u8]) -> Result<()> {
        match file {
            CONFIG_FILE => self.read_config(&Settings::parse(bytes)?)?,
            TOKENIZER_FILE => self.read_tokenizer(Settings::parse(bytes)?)?,
            WORD_PIECES_FILE => self.set_vocabulary(file, numbered_lines(formats::text(bytes)?)),
            BPE_VOCABULARY_FILE => self.set_vocabulary(file, Settings::parse(bytes)?.0),
            MERGES_FILE => self.json["model"]["merges"] = merges(formats::text(bytes)?)?,
            SPECIAL_TOKENS_FILE => self.special.read(&Settings::parse(bytes)?)?,
            _ => self.read_added_tokens(&Settings::parse(bytes)?)?,
        }
        Ok(())
    }

    fn read_config(&mut self, settings: &Settings) -> Result<()> {
        if let Some(name) = settings.get("tokenizer_class")?.filter(|_| !self.class_is_fixed) {
            self.class_name = Some(name);
        }
        let names_code = |classes: &Value| classes.is_array() || classes.get("AutoTokenizer").is_some();
        if settings.value("auto_map").is_some_and(names_code) {
            self.refusal = Some(t!("auto_map in {config_file} names Python code", config_file = CONFIG_FILE));
        }
        if settings.get_or("split_special_tokens", false)? {
            self.refusal = Some(t!("{config_file} has split_special_tokens", config_file = CONFIG_FILE));
        }
        if let Some(inputs) = settings.get::<Vec<String>>("model_input_names")? {
            self.gives_types = Some(inputs.iter().any(|input| input == "token_type_ids"));
        }
        if let Some(added) = settings.get("added_tokens_decoder")? {
            self.added = added;
            self.config_lists_added = true;
        }
        self.splitting = Some(Splitting::read(settings)?);
        self.special.read(settings)
    }

    fn read_tokenizer(&mut self, tokenizer: Settings) -> Result<()> {
        let has_model = tokenizer.value("model").is_some_and(Value::is_object);
        ensure!(has_model, BadFile, "this is not a tokenizer that can be read: it has no model.");
        // A class that is as saved starts from the file's tokens. Any other takes them only if it has no list.
        let is_as_saved = self.class().is_ok_and(|class| class.pipeline == Pipeline::AsSaved);
        if is_as_saved || !self.config_lists_added {
            for token in tokenizer.get_or::<Vec<AddedToken>>("added_tokens", Vec::new())? {
                self.added.entry(token.id).or_insert(token);
            }
        }
        self.json = Value::Object(tokenizer.0);
        self.source = Some(TOKENIZER_FILE);
        Ok(())
    }

    fn set_vocabulary(&mut self, file: &'static str, vocabulary: Map<String, Value>) {
        self.json = json!({ "version": "1.0", "model": {} });
        self.json["model"]["vocab"] = Value::Object(vocabulary);
        self.source = Some(file);
    }

    fn read_added_tokens(&mut self, ids: &Settings) -> Result<()> {
        let special: BTreeSet<&str> = self.special.in_order().iter().map(|token| token.content.as_str()).collect();
        for text in ids.0.keys() {
            let Some(id) = ids.get(text)? else { continue };
            let token = AddedToken::new(text, special.contains(text.as_str()));
            self.added.entry(id).or_insert(token);
        }
        Ok(())
    }

    /// The tokenizer's class, or why its work cannot be done here.
    fn class(&self) -> std::result::Result<&'static Class, String> {
        if let Some(refusal) = &self.refusal {
            return Err(refusal.clone());
        }
        let name = self.class_name.as_ref().ok_or(t("its files name no tokenizer_class"))?;
        Class::named(name)
            .ok_or_else(|| t!("its tokenizer_class is {name}, which splits text in a way of its own", name))
    }

    /// Makes the tokenizer, and puts the rest of what the files say into the config.
    ///
    /// A tokenizer that cannot be followed exactly is left out, with the reason. The model then takes only ids.
    pub fn finish(mut self, config: &mut Config) -> Result<Tokenizer> {
        let class = match self.class() {
            Ok(class) => class,
            Err(reason) => return Ok(refuse_text(config, &reason)),
        };
        let Some(source) = self.source else { return Ok(Tokenizer::Absent) };
        if source == BPE_VOCABULARY_FILE && self.json["model"]["merges"].is_null() {
            return Ok(refuse_text(
                config,
                &t!(
                    "it has {bpe_vocabulary_file} without {merges_file}",
                    bpe_vocabulary_file = BPE_VOCABULARY_FILE,
                    merges_file = MERGES_FILE
                ),
            ));
        }
        let added = self.complete_json(class, source).map_err(|error| error.in_file(source))?;

        // A classifier finds its last token by the padding id of config.json, whatever the tokenizer's is.
        let task = config.architecture.task.as_ref().map(|task| task.kind);
        if task != Some(TaskKind::SequenceClass(Pooling::Last))
            && let Some(id) = self.special.text("pad_token").and_then(|text| added.id(text))
        {
            config.inputs.text.padding_id = Some(id);
        }
        let takes_types = config.architecture.token_types > 1 || self.types_are_words;
        if takes_types && self.gives_types.unwrap_or(class.gives_types) {
            let Some(pair_types) = pipeline::pair_types(&self.json["post_processor"]) else {
                return Ok(refuse_text(config, t("its tokenizer gives a single sentence token types other than 0")));
            };
            config.inputs.text.pair_types = pair_types;
            config.inputs.text.types_are_words = self.types_are_words;
        } else {
            config.inputs.text.pair_types = PairTypes::Zero;
        }

        let text = self.json.to_string();
        drop((self.json, added));
        Tokenizer::from_json(text.as_bytes()).map_err(|error| error.in_file(source))
    }

    /// Does to the JSON what the class does to its tokenizer.
    fn complete_json(&mut self, class: &Class, source: &str) -> Result<AddedTokens> {
        // Without tokenizer_config.json, a class's defaults are a guess, and tokenizer.json is the better witness: a
        // cased model's says so. It is also all that can be true of a vocabulary that the class is not made for.
        let is_whole = source == TOKENIZER_FILE;
        let class_decides = self.splitting.is_some() && pipeline::suits(class.pipeline, &self.json);
        let is_set_up_anew = !is_whole || class_decides;

        let splitting = self.splitting.take().unwrap_or_default();
        if is_set_up_anew {
            self.special.add_defaults(class);
            pipeline::set_stages(&mut self.json, class.pipeline, &splitting, &self.special)?;
        }
        let added = AddedTokens::new(&self.json["model"], &self.added, &self.special);
        self.json["added_tokens"] = added.to_json();
        let keeps_post_processor =
            is_whole && matches!(class.pipeline, Pipeline::Gpt2 | Pipeline::Llama | Pipeline::Qwen2);
        if is_set_up_anew && !keeps_post_processor {
            self.json["post_processor"] = pipeline::post_processor(class.pipeline, &splitting, &self.special, &added)?;
        }
        Ok(added)
    }
}

fn refuse_text(config: &mut Config, reason: &str) -> Tokenizer {
    config.inputs.text.refusal = Some(reason.to_owned());
    Tokenizer::Absent
}

/// vocab.txt has one token in each line, and the line's number is its id.
fn numbered_lines(text: &str) -> Map<String, Value> {
    text.lines().enumerate().map(|(id, line)| (line.trim_end().to_owned(), id.into())).collect()
}

/// merges.txt has a header, and then in each line two tokens that become one.
fn merges(text: &str) -> Result<Value> {
    let mut merges = Vec::new();
    for (index, line) in text.lines().enumerate() {
        if line.is_empty() || line.starts_with("#version") {
            continue;
        }
        let parts: Vec<&str> = line.split(' ').collect();
        ensure!(
            parts.len() == 2,
            BadFile,
            "line {index} is not two tokens with a space between them.",
            index = index + 1
        );
        merges.push(Value::from(parts));
    }
    Ok(Value::Array(merges))
}
