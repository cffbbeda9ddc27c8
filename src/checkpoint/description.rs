//! Reads config.json by its family's table.

use serde_json::Value;

use super::families::{Causal, FAMILIES, Family, LOOKALIKES, StemInput};
use super::settings::Settings;
use super::unsupported;
use crate::config::{Activation, Architecture, AudioConfig, Config, DecoderConfig, ImageConfig, Norm, Positions};
use crate::error::{Result, ensure, fail};
use crate::language::t;

/// What config.json says.
#[derive(Debug)]
pub struct Description {
    pub family: &'static Family,
    /// The encoder's. Whether a decoder is added to it depends on the weights.
    pub config: Config,
    pub decoder: Option<DecoderConfig>,
    /// Roles that this model does not have, and that are rightly zero.
    pub zero: &'static [&'static str],
    /// The tokenizer's class, which counts unless tokenizer_config.json names one.
    pub tokenizer_class: Option<String>,
    /// The file of weights, if it is not to be looked for under the usual names.
    pub weights_file: Option<String>,
    /// All of config.json, from which the task head is read once the tensors' names are known.
    pub settings: Settings,
}

impl Description {
    pub fn read(mut settings: Settings) -> Result<Self> {
        let family = family_of(&model_type(&settings)?)?;
        for &(alias, key) in family.aliases {
            if let Some(value) = settings.value(alias).cloned() {
                settings.0.insert(key.to_owned(), value);
            }
        }
        refuse_other_mathematics(&settings, family)?;

        let mut config = read_layers(&settings, family)?;
        let mut zero = family.zero;
        match family.takes {
            StemInput::Text => read_token_stem(&settings, family, &mut config)?,
            StemInput::Images => {
                config.inputs.image = Some(read_patch_stem(&settings, &config)?);
                if !settings.get_or("qkv_bias", true)? {
                    zero = &["query.bias", "key.bias", "value.bias"];
                }
            }
            StemInput::Sound => config.inputs.audio = Some(AudioConfig { bands: settings.get_or("num_mel_bins", 80)? }),
        }
        (family.read_rest)(&settings, &mut config)?;
        let decoder = family.decoder.map(|decoder| (decoder.read)(&settings, &config)).transpose()?;
        let tokenizer_class = settings.get("tokenizer_class")?;
        let weights_file = settings.get("transformers_weights")?;
        Ok(Self { family, config, decoder, zero, tokenizer_class, weights_file, settings })
    }
}

/// Whether this is sound JSON that does not describe a Hugging Face model.
pub fn is_private_config(bytes: &[u8]) -> bool {
    let Ok(settings) = Settings::parse(bytes) else { return false };
    !settings.0.contains_key("model_type") && !is_early_bert(&settings)
}

/// Configs from before `model_type` existed are BERT's.
fn is_early_bert(settings: &Settings) -> bool {
    ["hidden_size", "num_hidden_layers", "num_attention_heads"].iter().all(|key| settings.has(key))
}

fn model_type(settings: &Settings) -> Result<String> {
    match settings.get("model_type")? {
        Some(model_type) => Ok(model_type),
        None if is_early_bert(settings) => Ok("bert".to_owned()),
        None => fail!(BadFile, "it has no model_type, so it does not say what the model is."),
    }
}

fn family_of(model_type: &str) -> Result<&'static Family> {
    if let Some(family) = FAMILIES.iter().find(|family| family.model_type == model_type) {
        return Ok(family);
    }
    if let Some((addition, _)) = LOOKALIKES.iter().find(|(_, types)| types.contains(&model_type)) {
        return Err(unsupported(t!("\"{model_type}\" models use {addition}", model_type, addition)));
    }
    let known: Vec<&str> = FAMILIES.iter().map(|family| family.name).collect();
    Err(unsupported(t!(
        "\"{model_type}\" is not one of the known families ({known})",
        model_type,
        known = known.join(", ")
    )))
}

fn refuse_other_mathematics(settings: &Settings, family: &Family) -> Result<()> {
    for (key, expected) in family.fixed {
        settings.require(key, expected)?;
    }
    settings.require("per_layer_config", "{}")?;
    if settings.has("quantization_config") {
        return Err(unsupported(t("the weights are quantised")));
    }
    if settings.value("auto_map").is_some_and(|classes| classes.get("AutoModel").is_some()) {
        return Err(unsupported(t("auto_map names Python code that replaces the family's own")));
    }
    Ok(())
}

/// The config of an encoder that has no stem yet.
fn read_layers(settings: &Settings, family: &Family) -> Result<Config> {
    let keys = &family.keys;
    let d_model = size(settings, keys.d_model)?;
    let d_ff = match size(settings, keys.d_ff)? {
        0 => d_model.saturating_mul(4),
        width => width,
    };
    let (eps_key, default_eps) = keys.eps;
    Ok(Config {
        d_model,
        heads: size(settings, keys.heads)?,
        layers: size(settings, keys.layers)?,
        d_ff,
        vocab_size: 0,
        norm: family.norm,
        final_norm: family.norm == Norm::Pre,
        eps: settings.get_or(eps_key, default_eps)?,
        activation: activation(settings, keys.activation)?,
        positions: Positions::Learned,
        scale_embedding: false,
        causal: is_causal(settings, family)?,
        architecture: Architecture { embedding_norm: family.norm == Norm::Post, ..Architecture::default() },
        ..Config::default()
    })
}

fn size(settings: &Settings, (key, default): (&str, usize)) -> Result<usize> {
    settings.get_or(key, default)
}

pub fn activation(settings: &Settings, (key, default): (&str, &str)) -> Result<Activation> {
    activation_named(key, &settings.get_or(key, default.to_owned())?)
}

/// `key` is where config.json has the name.
pub fn activation_named(key: &str, name: &str) -> Result<Activation> {
    match name {
        "silu" | "swish" => Ok(Activation::Silu),
        "relu" => Ok(Activation::Relu),
        "gelu" | "gelu_python" => Ok(Activation::Gelu),
        "gelu_new" | "gelu_fast" | "gelu_accurate" | "gelu_pytorch_tanh" | "gelu_python_tanh" => {
            Ok(Activation::GeluTanh)
        }
        other => Err(unsupported(t!("{key} is \"{other}\"", key, other))),
    }
}

/// `is_causal` can take a decoder's mask away. It gives an encoder none.
fn is_causal(settings: &Settings, family: &Family) -> Result<bool> {
    let is_decoder = match family.causal {
        Causal::Never => false,
        Causal::AsDecoder => settings.get_or("is_decoder", false)?,
        Causal::Always => true,
    };
    // To transformers, a null here is false, and not the same as leaving the key out.
    let is_null = settings.0.get("is_causal").is_some_and(Value::is_null);
    Ok(is_decoder && !is_null && settings.get_or("is_causal", true)?)
}

fn read_token_stem(settings: &Settings, family: &Family, config: &mut Config) -> Result<()> {
    config.vocab_size = size(settings, family.keys.vocab_size)?;
    ensure!(config.vocab_size > 0, BadFile, "vocab_size is 0.");
    config.max_tokens = size(settings, family.keys.positions)?;
    config.architecture.token_types = size(settings, family.keys.token_types)?;
    if family.positions_follow_padding {
        let padding_id: u16 = settings.get_or("pad_token_id", 1)?;
        config.max_tokens = config.max_tokens.saturating_sub(usize::from(padding_id) + 1);
        config.architecture.id_without_position = Some(padding_id.into());
        config.inputs.text.padding_id = Some(padding_id.into());
    } else {
        // Some configs have −1 for "none".
        let padding_id = settings.value("pad_token_id").and_then(Value::as_u64);
        config.inputs.text.padding_id = padding_id.and_then(|id| id.try_into().ok());
    }
    Ok(())
}

fn read_patch_stem(settings: &Settings, config: &Config) -> Result<ImageConfig> {
    if let Some(head_width) = config.d_model.checked_div(config.heads) {
        settings.require("head_dim", &head_width.to_string())?;
    }
    let size = square_side(settings, "image_size", 224)?;
    let patch = square_side(settings, "patch_size", 16)?;
    Ok(ImageConfig::new(size, patch))
}

/// The side of a square that is given as one number, or as two equal ones.
pub fn square_side(settings: &Settings, key: &str, default: usize) -> Result<usize> {
    match settings.get::<[usize; 2]>(key) {
        Ok(Some([height, width])) if height == width => Ok(height),
        Ok(Some(_)) => Err(unsupported(t!("{key} is not square", key))),
        _ => settings.get_or(key, default),
    }
}
