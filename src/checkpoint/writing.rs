//! Reads how a decoder writes. Each setting that changes what transformers would write is followed, or listed as unheeded.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::Value;

use super::languages;
use super::settings::Settings;
use crate::config::Writing;
use crate::error::Result;
use crate::limits;

/// Has the last word. Older checkpoints have these settings in config.json.
pub const GENERATION_FILE: &str = "generation_config.json";

/// The settings that are not followed, each with the number at which it does nothing. False counts as 0.
const UNHEEDED: &[(&str, f64)] = &[
    ("num_beams", 1.0),
    ("do_sample", 0.0),
    ("repetition_penalty", 1.0),
    ("encoder_repetition_penalty", 1.0),
    ("encoder_no_repeat_ngram_size", 0.0),
    ("min_length", 0.0),
    ("min_new_tokens", 0.0),
    ("exponential_decay_length_penalty", 0.0),
    ("sequence_bias", 0.0),
    ("guidance_scale", 1.0),
    ("stop_strings", 0.0),
    ("max_time", 0.0),
    ("token_healing", 0.0),
    ("watermarking_config", 0.0),
    ("penalty_alpha", 0.0),
    ("dola_layers", 0.0),
    ("constraints", 0.0),
    ("force_words_ids", 0.0),
    ("return_timestamps", 0.0),
    ("no_speech_threshold", 0.0),
    ("logprob_threshold", 0.0),
    ("compression_ratio_threshold", 0.0),
];

#[derive(Deserialize)]
#[serde(untagged)]
enum Ids {
    One(u32),
    Several(Vec<u32>),
}

/// `start` and `ends` count where the settings name none.
pub fn read(settings: &Settings, start: Option<u32>, ends: &[u32]) -> Result<Writing> {
    let ends = match settings.get("eos_token_id")? {
        Some(Ids::One(id)) => vec![id],
        Some(Ids::Several(ids)) => ids,
        None => ends.to_vec(),
    };
    let mut unheeded = unheeded_keys(settings);
    let language = chosen_id(settings, "language", "lang_to_id", &mut unheeded)?;
    let task = chosen_id(settings, "task", "task_to_id", &mut unheeded)?;
    let mut banned: Vec<Vec<u32>> = settings.get_or("bad_words_ids", Vec::new())?;
    banned.retain(|words| !matches!(words[..], [only] if ends.contains(&only)));
    Ok(Writing {
        start: settings.get("decoder_start_token_id")?.or(start),
        prompt: prompt(settings, language, task)?,
        ends,
        suppressed: settings.get_or("suppress_tokens", Vec::new())?,
        suppressed_at_first: settings.get_or("begin_suppress_tokens", Vec::new())?,
        banned,
        unrepeated: std::num::NonZeroUsize::new(settings.get_or("no_repeat_ngram_size", 0)?),
        unheeded,
    })
}

/// The generation file takes the place of config.json, but for the forced tokens if it has none.
pub fn read_generation(mut generation: Settings, config: &Settings, earlier: &Writing) -> Result<Writing> {
    let key = "forced_decoder_ids";
    if let Some(forced) = config.value(key).filter(|_| !generation.has(key)) {
        generation.0.insert(key.to_owned(), forced.clone());
    }
    read(&generation, earlier.start, &earlier.ends)
}

fn unheeded_keys(settings: &Settings) -> Vec<String> {
    let number = |key: &str| settings.value(key).map(|value| value.as_f64().or(value.as_bool().map(f64::from)));
    let active = UNHEEDED.iter().filter(|(key, idle)| number(key).is_some_and(|value| value != Some(*idle)));
    let ends_early = |key: &&str| number(key).flatten().is_some_and(|most| most < limits::WRITTEN_TOKENS as f64);
    let lengths = ["max_length", "max_new_tokens"].into_iter().filter(ends_early);
    active.map(|(key, _)| *key).chain(lengths).map(str::to_owned).collect()
}

/// The id of the choice that `key` names, as "<|de|>", "de" or "german". A name that `table` lacks goes unheeded.
fn chosen_id(settings: &Settings, key: &str, table: &str, unheeded: &mut Vec<String>) -> Result<Option<u32>> {
    let Some(value) = settings.value(key) else { return Ok(None) };
    let ids: BTreeMap<String, u32> = settings.get_or(table, BTreeMap::new())?;
    let name = Value::as_str(value).unwrap_or_default().to_lowercase();
    let code = languages::code_of(&name).unwrap_or(&name);
    let id = ids.get(&name).or(ids.get(&format!("<|{code}|>"))).copied();
    if id.is_none() {
        unheeded.push(key.to_owned());
    }
    Ok(id)
}

fn prompt(settings: &Settings, language: Option<u32>, task: Option<u32>) -> Result<Vec<Vec<u32>>> {
    if let Some(id) = settings.get("forced_bos_token_id")? {
        return Ok(vec![vec![id]]);
    }
    let languages: BTreeMap<String, u32> = settings.get_or("lang_to_id", BTreeMap::new())?;
    let tasks: BTreeMap<String, u32> = settings.get_or("task_to_id", BTreeMap::new())?;
    // The first token is the language. If it is left open, the decoder chooses one.
    let tokens: Vec<Option<u32>> = if language.is_some() || task.is_some() {
        vec![language, task.or(tasks.get("transcribe").copied())]
    } else {
        let forced: Vec<(usize, Option<u32>)> = settings.get_or("forced_decoder_ids", Vec::new())?;
        let from_the_start = forced.into_iter().zip(1..).take_while(|((place, _), expected)| place == expected);
        from_the_start.map(|((_, id), _)| id).collect()
    };
    let mut prompt: Vec<Vec<u32>> = tokens.iter().flatten().map(|&id| vec![id]).collect();
    if !languages.is_empty() && tokens.first().is_none_or(Option::is_none) {
        prompt.insert(0, languages.into_values().collect());
    }
    if let Some(id) = settings.get("no_timestamps_token_id")?
        && prompt.last() != Some(&vec![id])
    {
        prompt.push(vec![id]);
    }
    Ok(prompt)
}
