//! Reads a checkpoint's config and tensor names by its family's table.

use std::collections::BTreeMap;

use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

use super::families::{FAMILIES, Family, LOOKALIKES, SOUND_PREPROCESSING, Takes};
use super::plan::{Plan, Target, layer_slot};
use super::unsupported;
use crate::config::{Activation, AudioConfig, Config, Extras, ImageConfig, Norm, Positions};
use crate::error::{Result, ensure, fail};
use crate::formats;
use crate::model::Encoder;

/// The dictionary in config.json or one of its companions.
pub struct Settings(Map<String, Value>);

impl Settings {
    pub fn parse(bytes: &[u8]) -> Result<Self> {
        let text = formats::text(bytes)?;
        serde_json::from_str(text).map(Self).or_else(|error| fail!(BadFile, "the JSON is cut off or damaged: {error}."))
    }

    /// A key's value; null counts as left out.
    pub fn get<T: DeserializeOwned>(&self, key: &str) -> Result<Option<T>> {
        let Some(value) = self.0.get(key) else { return Ok(None) };
        serde::Deserialize::deserialize(value).or_else(|error| fail!(BadFile, "{key} makes no sense: {error}."))
    }

    fn or<T: DeserializeOwned>(&self, (key, default): (&str, T)) -> Result<T> {
        Ok(self.get(key)?.unwrap_or(default))
    }

    /// A square's side, which is one number or two equal ones.
    fn side(&self, key: &str, default: usize) -> Result<usize> {
        match self.get::<[usize; 2]>(key) {
            Ok(Some([height, width])) if height == width => Ok(height),
            Ok(Some(_)) => Err(unsupported(format!("{key} is not square"))),
            _ => self.or((key, default)),
        }
    }

    /// One number for each colour, or one for all.
    fn colours(&self, key: &str, default: [f32; 3]) -> Result<[f32; 3]> {
        self.or((key, default)).or_else(|_| self.or((key, 0.0)).map(|value| [value; 3]))
    }

    fn require(&self, fixed: &[(&str, &str)]) -> Result<()> {
        for (key, expected) in fixed {
            if let Some(value) = self.get::<Value>(key)?.map(|value| value.to_string()).filter(|text| text != expected)
            {
                return Err(unsupported(format!("{key} is {value} and not {expected}")));
            }
        }
        Ok(())
    }

    fn is_early_bert(&self) -> bool {
        ["hidden_size", "num_hidden_layers", "num_attention_heads"].iter().all(|&key| self.0.contains_key(key))
    }
}

/// Whether this is sound JSON that does not describe a Hugging Face model.
pub fn is_private_config(bytes: &[u8]) -> bool {
    Settings::parse(bytes).is_ok_and(|settings| !settings.0.contains_key("model_type") && !settings.is_early_bert())
}

/// What config.json says.
#[derive(Debug)]
pub struct Description {
    pub family: &'static Family,
    pub config: Config,
    /// Rows at the start of the position table that no token reaches.
    unused_positions: usize,
}

fn family_of(settings: &Settings) -> Result<&'static Family> {
    let Some(kind) = settings.get::<String>("model_type")? else {
        ensure!(settings.is_early_bert(), BadFile, "it has no model_type, so it does not say what the model is.");
        return Ok(&FAMILIES[0]);
    };
    FAMILIES.iter().find(|family| family.model_types.contains(&kind.as_str())).ok_or_else(|| {
        let known: Vec<&str> = FAMILIES.iter().map(|family| family.name).collect();
        match LOOKALIKES.iter().find(|(_, kinds)| kinds.contains(&kind.as_str())) {
            Some((addition, _)) => unsupported(format!("\"{kind}\" models use {addition}")),
            None => unsupported(format!("\"{kind}\" is not one of the known families ({})", known.join(", "))),
        }
    })
}

impl Description {
    pub fn read(settings: &Settings) -> Result<Self> {
        let family = family_of(settings)?;
        settings.require(family.fixed)?;
        if settings.get::<Value>("quantization_config")?.is_some() {
            return Err(unsupported("the weights are quantised"));
        }
        let remote = settings.get::<Map<String, Value>>("auto_map").ok().flatten();
        if remote.is_some_and(|classes| classes.contains_key("AutoModel")) {
            return Err(unsupported("auto_map names Python code that replaces the family's own"));
        }
        let keys = &family.keys;
        let activation = match settings.or((keys.activation.0, keys.activation.1.to_owned()))?.as_str() {
            "relu" => Activation::Relu,
            "gelu" | "gelu_python" => Activation::Gelu,
            "gelu_new" | "gelu_fast" | "gelu_pytorch_tanh" => Activation::GeluTanh,
            other => return Err(unsupported(format!("its activation is \"{other}\""))),
        };
        let unused_positions =
            if family.positions_follow_padding { usize::from(settings.or(("pad_token_id", 1_u16))?) + 1 } else { 0 };
        let d_model = settings.or(keys.d_model)?;
        let mut config = Config {
            d_model,
            heads: settings.or(keys.heads)?,
            layers: settings.or(keys.layers)?,
            d_ff: Some(settings.or(keys.d_ff)?).filter(|&width| width > 0).unwrap_or(d_model.saturating_mul(4)),
            vocab_size: settings.or(keys.vocab_size)?,
            norm: family.norm,
            final_norm: family.norm == Norm::Pre,
            eps: settings.or(keys.eps)?,
            activation,
            positions: Positions::Learned,
            scale_embedding: false,
            causal: family.causal || settings.or(("is_decoder", false))?,
            extras: Extras {
                embedding_norm: family.norm == Norm::Post,
                token_types: settings.or(keys.token_types)?,
                ..Extras::default()
            },
            ..Config::default()
        };
        match family.takes {
            Takes::Text | Takes::WordPieces => {
                ensure!(config.vocab_size > 0, BadFile, "vocab_size is 0.");
                config.max_tokens = settings.or(keys.positions)?.saturating_sub(unused_positions);
            }
            Takes::Images => {
                settings.require(&[("qkv_bias", "true")])?;
                let image = ImageConfig::new(settings.side("image_size", 224)?, settings.side("patch_size", 16)?);
                config.extras.image = Some(image);
            }
            Takes::Sound => config.extras.audio = Some(AudioConfig { bands: settings.or(("num_mel_bins", 80))? }),
        }
        Ok(Self { family, config, unused_positions })
    }

    /// Matches the names in a checkpoint with the encoder's slots. Every slot gets a tensor, or this fails.
    pub fn plan<'n>(&self, encoder: &Encoder, names: impl Iterator<Item = &'n str>) -> Result<Plan> {
        let family = self.family;
        let names: BTreeMap<String, &str> = names.map(|name| (modern(name), name)).collect();
        let anchor = family.anchor();
        let mut prefixes = names.keys().filter_map(|name| prefix_before(name, &anchor));
        let Some(prefix) = prefixes.next() else {
            fail!(BadFile, "it lacks {anchor}, so it is not the {} model that config.json describes.", family.name)
        };
        if let Some(second) = prefixes.next() {
            return Err(unsupported(format!("it holds two models, under \"{prefix}\" and \"{second}\"")));
        }
        let mut plan = Plan::new();
        for (name, target) in self.targets(encoder) {
            let Some(&stored) = names.get(&format!("{prefix}{name}")) else {
                fail!(BadFile, "it lacks {prefix}{name}, which config.json promises.")
            };
            plan.insert(stored.to_owned(), target);
        }
        // A task head lies outside the prefix or, if there is none, under a name that the body does not use.
        let root = |name: &'static str| name.split('.').next();
        let roots: Vec<_> = family.outer.iter().map(|&(name, _)| root(name)).chain([root(family.layers)]).collect();
        for stored in names.values().filter(|&&name| !plan.contains_key(name)) {
            let Some(name) = stored.strip_prefix(prefix) else { continue };
            let in_body = !prefix.is_empty() || roots.contains(&name.split('.').next());
            if in_body && !family.ignored.iter().any(|part| name.contains(part)) {
                let layer = name.strip_prefix(family.layers).and_then(|rest| rest.split('.').nth(1)?.parse().ok());
                let layers = encoder.config.layers;
                ensure!(layer < Some(layers), BadFile, "it has {stored}, but config.json says {layers} layers.");
                return Err(unsupported(format!("{stored} is not a part of {}", family.name)));
            }
        }
        Ok(plan)
    }

    /// Each tensor that the family has, by its name without a prefix.
    fn targets(&self, encoder: &Encoder) -> Vec<(String, Target)> {
        let family = self.family;
        let mut targets = Vec::new();
        for (theirs, ours) in family.outer {
            for part in ["", ".weight", ".bias"] {
                let Some(slot) = encoder.parts.layout.slot(&format!("{ours}{part}")) else { continue };
                let rows_before = if slot.name == "tokens.positions" { self.unused_positions } else { 0 };
                targets.push((format!("{theirs}{part}"), Target { rows_before, ..Target::new(slot.clone()) }));
            }
        }
        for layer in 0..encoder.config.layers {
            for ((theirs, ours), part) in family.inner.iter().flat_map(|pair| [(pair, "weight"), (pair, "bias")]) {
                let role = format!("{ours}.{part}");
                if let Some(slot) = layer_slot(encoder, layer, &role).filter(|_| !family.zero.contains(&&*role)) {
                    let target = Target { transposed: family.transposed && slot.cols > 1, ..Target::new(slot) };
                    targets.push((format!("{}.{layer}.{theirs}.{part}", family.layers), target));
                }
            }
        }
        targets
    }
}

/// Applies preprocessor_config.json.
pub fn preprocess(settings: &Settings, config: &mut Config) -> Result<()> {
    let Some(image) = &mut config.extras.image else { return settings.require(SOUND_PREPROCESSING) };
    (image.mean, image.std) = if settings.or(("do_normalize", true))? {
        (settings.colours("image_mean", image.mean)?, settings.colours("image_std", image.std)?)
    } else {
        ([0.0; 3], [1.0; 3])
    };
    ensure!(image.std.iter().all(|&std| std > 0.0), BadFile, "image_std must be above 0.");
    // The stem divides by 255; any other factor folds into the mean and σ.
    let factor: f64 =
        if settings.or(("do_rescale", true))? { settings.or(("rescale_factor", 1.0 / 255.0))? } else { 1.0 };
    ensure!(factor > 0.0, BadFile, "rescale_factor must be above 0.");
    image.mean.iter_mut().chain(&mut image.std).for_each(|value| *value /= (255.0 * factor) as f32);
    Ok(())
}

/// Checkpoints converted from TensorFlow call a norm's parts gamma and beta.
fn modern(name: &str) -> String {
    name.replace("LayerNorm.gamma", "LayerNorm.weight").replace("LayerNorm.beta", "LayerNorm.bias")
}

fn prefix_before<'n>(name: &'n str, end: &str) -> Option<&'n str> {
    name.strip_suffix(end).filter(|prefix| prefix.is_empty() || prefix.ends_with('.'))
}

impl Family {
    /// The tensor whose full name shows the prefix.
    fn anchor(&self) -> String {
        format!("{}.0.{}.weight", self.layers, self.inner[0].0)
    }

    /// The family that bare weights belong to, if any.
    pub fn of_names(names: &[&str]) -> Option<&'static Self> {
        let has = |end: &str| names.iter().any(|name| prefix_before(name, end).is_some());
        FAMILIES.iter().find(|family| has(&family.anchor()) && has(family.outer[0].0))
    }
}
