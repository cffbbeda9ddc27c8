//! Reads the settings of rotary positions, as transformers 5 writes them and as earlier releases did.

use crate::checkpoint::settings::Settings;
use crate::checkpoint::unsupported;
use crate::config::{Ramp, RotaryScaling};
use crate::error::{Result, fail};
use crate::language::t;

/// The dictionary about rotary positions. It is empty if config.json has none.
pub fn parameters(settings: &Settings) -> Result<Settings> {
    settings.require("partial_rotary_factor", "1")?;
    let scaling = settings.section("rope_scaling")?.filter(|scaling| !scaling.0.is_empty());
    Ok(scaling.or(settings.section("rope_parameters")?).unwrap_or_default())
}

fn kind(parameters: &Settings) -> Result<String> {
    parameters.get_or("rope_type", parameters.get_or("type", "default".to_owned())?)
}

/// Whether the positions would be scaled on an input that is longer than the model's own limit.
pub fn is_dynamic(settings: &Settings) -> bool {
    parameters(settings).and_then(|parameters| kind(&parameters)).is_ok_and(|kind| kind == "dynamic")
}

/// `settings` is all of config.json.
pub fn scaling(parameters: &Settings, settings: &Settings) -> Result<Option<RotaryScaling>> {
    parameters.require("partial_rotary_factor", "1")?;
    let kind = kind(parameters)?;
    let number = |key: &str| -> Result<f64> {
        let Some(number) = parameters.get(key)? else {
            fail!(BadFile, "the \"{kind}\" rotary scaling lacks its {key}.", kind, key)
        };
        Ok(number)
    };
    let ramp = match kind.as_str() {
        // Dynamic scaling starts past max_position_embeddings, where an input is cut.
        "default" | "dynamic" => return Ok(None),
        "linear" => None,
        "llama3" => {
            let key = "original_max_position_embeddings";
            let longest = settings.get_or("max_position_embeddings", 2048)?;
            let tokens = settings.get_or(key, parameters.get_or(key, longest)?)?;
            Some(Ramp { tokens, least_turns: number("low_freq_factor")?, most_turns: number("high_freq_factor")? })
        }
        other => return Err(unsupported(t!("rope_type is \"{other}\"", other))),
    };
    Ok(Some(RotaryScaling { factor: number("factor")?, ramp }))
}

/// The layers that `layer_types` gives a window, if config.json has that list.
pub fn listed_window_layers(settings: &Settings, layers: usize) -> Result<Option<Vec<usize>>> {
    let Some(kinds) = settings.get::<Vec<String>>("layer_types")? else { return Ok(None) };
    if kinds.len() != layers {
        fail!(BadFile, "layer_types has {count} entries, and there are {layers} layers.", count = kinds.len(), layers);
    }
    let mut windowed = Vec::new();
    for (layer, kind) in kinds.iter().enumerate() {
        match kind.as_str() {
            "sliding_attention" => windowed.push(layer),
            "full_attention" => {}
            other => return Err(unsupported(t!("layer_types has \"{other}\"", other))),
        }
    }
    Ok(Some(windowed))
}
