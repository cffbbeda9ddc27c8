//! Writes the stages of a tokenizer.json as a class of transformers sets them up.
//!
//! The normalizer cleans the text, the pre-tokenizer splits it into words, the model splits words into tokens, and the
//! post-processor puts special tokens around the sentences.

use serde_json::{Map, Value, json};

use super::added::{AddedTokens, SpecialTokens};
use super::classes::Pipeline;
use crate::checkpoint::settings::Settings;
use crate::config::PairTypes;
use crate::error::{Result, ensure, fail};

/// What tokenizer_config.json says about splitting text.
#[derive(Debug, Default)]
pub struct Splitting {
    lower_case: Option<bool>,
    strip_accents: Option<bool>,
    split_chinese: Option<bool>,
    add_prefix_space: Option<bool>,
    /// Whether a space is also put before text that follows a special token.
    legacy: bool,
    add_bos_token: bool,
    add_eos_token: bool,
}

impl Splitting {
    pub fn read(settings: &Settings) -> Result<Self> {
        Ok(Self {
            lower_case: settings.get("do_lower_case")?,
            strip_accents: settings.get("strip_accents")?,
            split_chinese: settings.get("tokenize_chinese_chars")?,
            add_prefix_space: settings.get("add_prefix_space")?,
            legacy: settings.get_or("legacy", false)?,
            add_bos_token: settings.get_or("add_bos_token", false)?,
            add_eos_token: settings.get_or("add_eos_token", false)?,
        })
    }
}

/// Whether a tokenizer.json has the kind of vocabulary that a pipeline is made for.
pub fn suits(pipeline: Pipeline, json: &Value) -> bool {
    let model = &json["model"];
    let is_byte_level = find_stage(&json["pre_tokenizer"], "pretokenizers", "ByteLevel").is_some()
        || find_stage(&json["decoder"], "decoders", "ByteLevel").is_some();
    // Early files do not state their model's type.
    let has_merges = model["merges"].is_array();
    match pipeline {
        Pipeline::Bert | Pipeline::Mpnet => !has_merges && model["continuing_subword_prefix"] == "##",
        Pipeline::Roberta | Pipeline::Gpt2 | Pipeline::Qwen2 => has_merges,
        Pipeline::Llama => has_merges && !is_byte_level,
        Pipeline::Unigram | Pipeline::T5 => model["vocab"].is_array(),
        Pipeline::AsSaved => false,
    }
}

/// Replaces every stage before the post-processor. Only the vocabulary, its merges and its character map are kept.
pub fn set_stages(json: &mut Value, pipeline: Pipeline, splitting: &Splitting, special: &SpecialTokens) -> Result<()> {
    let unknown = special.text("unk_token").unwrap_or_default();
    match pipeline {
        Pipeline::Bert | Pipeline::Mpnet => set_word_piece_stages(json, splitting, unknown)?,
        Pipeline::Roberta | Pipeline::Gpt2 => set_byte_level_stages(json, splitting),
        Pipeline::Unigram => set_unigram_stages(json, splitting, unknown),
        Pipeline::T5 => set_unigram_stages(json, &Splitting::default(), unknown),
        Pipeline::Llama => set_byte_fallback_stages(json, splitting),
        Pipeline::Qwen2 => set_pattern_stages(json, splitting),
        Pipeline::AsSaved => {}
    }
    Ok(())
}

fn set_word_piece_stages(json: &mut Value, splitting: &Splitting, unknown: &str) -> Result<()> {
    let vocabulary = json["model"]["vocab"].take();
    ensure!(
        vocabulary.get(unknown).is_some(),
        BadFile,
        "this is not a WordPiece vocabulary, since it has no {unknown}.",
        unknown
    );
    json["normalizer"] = json!({
        "type": "BertNormalizer",
        "clean_text": true,
        "handle_chinese_chars": splitting.split_chinese.unwrap_or(true),
        "strip_accents": splitting.strip_accents,
        "lowercase": splitting.lower_case.unwrap_or(true),
    });
    json["pre_tokenizer"] = json!({ "type": "BertPreTokenizer" });
    json["model"] = json!({
        "type": "WordPiece",
        "unk_token": unknown,
        "continuing_subword_prefix": "##",
        "max_input_chars_per_word": 100,
    });
    json["model"]["vocab"] = vocabulary;
    Ok(())
}

fn set_byte_level_stages(json: &mut Value, splitting: &Splitting) {
    let vocabulary = json["model"]["vocab"].take();
    let merges = json["model"]["merges"].take();
    json["normalizer"] = Value::Null;
    json["pre_tokenizer"] = json!({
        "type": "ByteLevel",
        "add_prefix_space": splitting.add_prefix_space.unwrap_or(false),
        "trim_offsets": true,
    });
    json["model"] = json!({ "type": "BPE" });
    json["model"]["vocab"] = vocabulary;
    json["model"]["merges"] = merges;
}

fn set_pattern_stages(json: &mut Value, splitting: &Splitting) {
    /// Qwen2's words: contractions, letters, single digits, signs, line ends and spaces.
    const WORDS: &str = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+";
    set_byte_level_stages(json, splitting);
    let mut bytes = json["pre_tokenizer"].take();
    bytes["use_regex"] = false.into();
    let words = json!({ "type": "Split", "pattern": { "Regex": WORDS }, "behavior": "Isolated", "invert": false });
    json["normalizer"] = json!({ "type": "NFC" });
    json["pre_tokenizer"] = json!({ "type": "Sequence", "pretokenizers": [words, bytes] });
}

fn set_byte_fallback_stages(json: &mut Value, splitting: &Splitting) {
    let vocabulary = json["model"]["vocab"].take();
    let merges = json["model"]["merges"].take();
    let prepend_scheme = match (splitting.add_prefix_space.unwrap_or(true), splitting.legacy) {
        (false, _) => "never",
        (true, true) => "always",
        (true, false) => "first",
    };
    json["normalizer"] = Value::Null;
    json["pre_tokenizer"] =
        json!({ "type": "Metaspace", "replacement": "▁", "prepend_scheme": prepend_scheme, "split": false });
    json["model"] = json!({ "type": "BPE", "fuse_unk": true, "byte_fallback": true });
    json["model"]["vocab"] = vocabulary;
    json["model"]["merges"] = merges;
}

fn set_unigram_stages(json: &mut Value, splitting: &Splitting, unknown: &str) {
    let vocabulary = json["model"]["vocab"].take();
    let unknown_id = vocabulary.as_array().and_then(|entries| entries.iter().position(|entry| entry[0] == unknown));
    let prepend_scheme = if splitting.add_prefix_space.unwrap_or(true) { "always" } else { "never" };
    json["normalizer"] = find_stage(&json["normalizer"], "normalizers", "Precompiled").cloned().unwrap_or_default();
    json["pre_tokenizer"] = json!({
        "type": "Sequence",
        "pretokenizers": [
            { "type": "WhitespaceSplit" },
            { "type": "Metaspace", "replacement": "▁", "prepend_scheme": prepend_scheme, "split": true },
        ],
    });
    json["model"] = json!({ "type": "Unigram", "unk_id": unknown_id.unwrap_or(0), "byte_fallback": false });
    json["model"]["vocab"] = vocabulary;
}

/// A stage of this type: `stage` itself, or one of the sequence that it lists under `list_key`.
fn find_stage<'v>(stage: &'v Value, list_key: &str, kind: &str) -> Option<&'v Value> {
    match stage[list_key].as_array() {
        Some(sequence) => sequence.iter().find(|stage| stage["type"] == kind),
        None => Some(stage).filter(|stage| stage["type"] == kind),
    }
}

/// The post-processor that a pipeline has.
pub fn post_processor(
    pipeline: Pipeline,
    splitting: &Splitting,
    special: &SpecialTokens,
    added: &AddedTokens,
) -> Result<Value> {
    // The parts of a single sentence, the parts that follow them in a pair, and the token type of those.
    let (first, second, second_type) = match pipeline {
        Pipeline::Bert => (vec!["cls_token", "A", "sep_token"], vec!["B", "sep_token"], 1),
        Pipeline::Roberta | Pipeline::Mpnet => {
            (vec!["cls_token", "A", "sep_token"], vec!["sep_token", "B", "sep_token"], 0)
        }
        Pipeline::Unigram => (vec!["bos_token", "A", "eos_token"], vec!["eos_token", "B", "eos_token"], 0),
        Pipeline::T5 => (vec!["A", "eos_token"], vec!["B", "eos_token"], 0),
        Pipeline::Gpt2 | Pipeline::Llama | Pipeline::Qwen2 | Pipeline::AsSaved => {
            (marked("A", splitting), marked("B", splitting), 1)
        }
    };
    let mut template = Template { special, added, used: Map::new() };
    let single = template.pieces(&first, 0)?;
    let pair = [single.clone(), template.pieces(&second, second_type)?].concat();
    Ok(json!({ "type": "TemplateProcessing", "single": single, "pair": pair, "special_tokens": template.used }))
}

/// A sentence with the tokens that `add_bos_token` and `add_eos_token` ask for.
fn marked(sentence: &'static str, splitting: &Splitting) -> Vec<&'static str> {
    let mut parts = vec![sentence];
    if splitting.add_bos_token {
        parts.insert(0, "bos_token");
    }
    if splitting.add_eos_token {
        parts.push("eos_token");
    }
    parts
}

struct Template<'t> {
    special: &'t SpecialTokens,
    added: &'t AddedTokens,
    /// The special tokens of the pieces so far.
    used: Map<String, Value>,
}

impl Template<'_> {
    /// Each part is "A", "B" or the key of a special token.
    fn pieces(&mut self, parts: &[&str], token_type: u32) -> Result<Vec<Value>> {
        let mut pieces = Vec::new();
        for &part in parts {
            if part == "A" || part == "B" {
                pieces.push(json!({ "Sequence": { "id": part, "type_id": token_type } }));
                continue;
            }
            let text = self.special.text(part).unwrap_or_default();
            let Some(id) = self.added.id(text) else {
                fail!(BadFile, "the tokenizer needs a {part}, and has none.", part)
            };
            self.used.insert(text.to_owned(), json!({ "id": text, "ids": [id], "tokens": [text] }));
            pieces.push(json!({ "SpecialToken": { "id": text, "type_id": token_type } }));
        }
        Ok(pieces)
    }
}

/// The token types that a post-processor gives a pair. None if even a single sentence gets a type other than 0.
pub fn pair_types(post_processor: &Value) -> Option<PairTypes> {
    if find_stage(post_processor, "processors", "RobertaProcessing").is_some() {
        return Some(PairTypes::Zero);
    }
    let Some(template) = find_stage(post_processor, "processors", "TemplateProcessing") else {
        return Some(PairTypes::BySentence);
    };
    let is_all = |pieces: &[Value], token_type: u64| pieces.iter().all(|piece| type_of(piece) == Some(token_type));
    if !is_all(template["single"].as_array()?, 0) {
        return None;
    }
    let pair = template["pair"].as_array()?;
    let start_of_b = pair.iter().position(|piece| piece["Sequence"]["id"] == "B").unwrap_or(pair.len());
    let (before_b, from_b) = pair.split_at(start_of_b);
    if is_all(pair, 0) {
        Some(PairTypes::Zero)
    } else if is_all(before_b, 0) && is_all(from_b, 1) {
        Some(PairTypes::BySentence)
    } else {
        Some(PairTypes::Other)
    }
}

fn type_of(piece: &Value) -> Option<u64> {
    let fields = piece.get("Sequence").or(piece.get("SpecialToken"))?;
    fields["type_id"].as_u64()
}
