//! Reads which tokens a decoder starts with, ends with and never writes.
//!
//! Settings that shape a search or a sample, such as beams, penalties and lengths, are no part of greedy writing.

use std::collections::BTreeMap;

use serde::Deserialize;

use super::settings::Settings;
use crate::config::Writing;
use crate::error::Result;

/// Has the last word. Older checkpoints have these settings in config.json.
pub const GENERATION_FILE: &str = "generation_config.json";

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
    Ok(Writing {
        start: settings.get("decoder_start_token_id")?.or(start),
        prompt: prompt(settings)?,
        ends,
        suppressed: settings.get_or("suppress_tokens", Vec::new())?,
        suppressed_at_first: settings.get_or("begin_suppress_tokens", Vec::new())?,
    })
}

fn prompt(settings: &Settings) -> Result<Vec<Vec<u32>>> {
    if let Some(id) = settings.get("forced_bos_token_id")? {
        return Ok(vec![vec![id]]);
    }
    // Each is a place, from 1 on, and its token. The language's may be left open.
    let forced: Vec<(usize, Option<u32>)> = settings.get_or("forced_decoder_ids", Vec::new())?;
    let languages: BTreeMap<String, u32> = settings.get_or("lang_to_id", BTreeMap::new())?;
    let mut prompt = Vec::new();
    if languages.is_empty() {
        prompt.extend(forced.iter().map_while(|&(_, id)| Some(vec![id?])));
    } else {
        let forced_at = |place: usize| forced.iter().find(|entry| entry.0 == place).and_then(|entry| entry.1);
        let language = named_id(settings, "language", &languages)?.or(forced_at(1));
        prompt.push(language.map_or_else(|| languages.values().copied().collect(), |id| vec![id]));

        let tasks: BTreeMap<String, u32> = settings.get_or("task_to_id", BTreeMap::new())?;
        let task = named_id(settings, "task", &tasks)?.or(forced_at(2)).or(tasks.get("transcribe").copied());
        prompt.extend(task.map(|id| vec![id]));
    }
    if let Some(id) = settings.get("no_timestamps_token_id")?
        && !prompt.contains(&vec![id])
    {
        prompt.push(vec![id]);
    }
    Ok(prompt)
}

/// The id of the choice that a key names, as "en" or as "<|en|>".
fn named_id(settings: &Settings, key: &str, ids: &BTreeMap<String, u32>) -> Result<Option<u32>> {
    let Some(name) = settings.get::<String>(key)? else { return Ok(None) };
    Ok(ids.get(&name).or(ids.get(&format!("<|{name}|>"))).copied())
}
