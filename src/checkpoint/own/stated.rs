//! What a file states besides its parameters. A whole saved module has its layers' attributes, a training checkpoint
//! may have its hyperparameters, and some buffers show a mask or rotary positions.

use super::modules::{is_mask, is_rotary_table};
use super::names::mentions;
use super::stack::Stack;
use crate::checkpoint::copies::is_aside;
use crate::checkpoint::plan::squeezed;
use crate::checkpoint::unsupported;
use crate::config::{Activation, Options};
use crate::error::Result;
use crate::formats::{Contents, Tensor, last_key};
use crate::language::t;

/// Hyperparameters, without case or underscores.
const HEADS_KEYS: &[&str] = &[
    "numheads",
    "numhead",
    "nhead",
    "nheads",
    "heads",
    "headnum",
    "attentionheads",
    "attnheads",
    "numattentionheads",
    "encoderattentionheads",
    "encheads",
];
const NORM_FIRST_KEYS: &[&str] = &["normfirst", "prenorm", "preln", "normalizebefore", "encodernormalizebefore"];
const EPS_KEYS: &[&str] = &["layernormeps", "layernormepsilon", "normeps", "lneps", "rmsnormeps"];
const CAUSAL_KEYS: &[&str] = &["causal", "iscausal"];
const SCALE_KEYS: &[&str] = &["scaleemb", "scaleembedding"];
const ROTARY_BASE_KEYS: &[&str] = &["ropetheta", "ropebase", "rotarybase"];
const ACTIVATION_KEYS: &[&str] = &["activation", "activationfn", "act", "actfn", "hiddenact", "nonlinearity"];

/// Where PyTorch keeps its activations, and the classes there that attention uses.
const TORCH_ACTIVATIONS: &str = "torch.nn.modules.activation.";
const ATTENTION_CLASSES: &[&str] = &["MultiheadAttention", "Softmax"];

/// Each is None if the file does not say.
#[derive(Debug)]
pub struct StatedSettings {
    pub heads: Option<usize>,
    pub norm_first: Option<bool>,
    pub eps: Option<f64>,
    pub activation: Option<StatedActivation>,
    pub causal: Option<bool>,
    pub scale_embedding: Option<bool>,
    pub has_rms_norm: bool,
    pub is_rotary: bool,
    pub rotary_base: Option<f64>,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct StatedActivation {
    pub kind: Activation,
    /// False for the user's own code, of which only the name is known.
    pub is_certain: bool,
}

impl StatedSettings {
    pub fn read(contents: &Contents, stack: &Stack, options: &Options) -> Result<Self> {
        let file = Attributes { contents, layer_paths: stack.layer_paths() };
        if file.number_in_layers(&["addzeroattn"])? == Some(1.0) {
            return Err(unsupported(t("its attention has add_zero_attn")));
        }
        let heads = unless_given(options.heads, file.number(HEADS_KEYS))?;
        // Outside the layers, a plain "eps" is as likely to be an optimizer's.
        let eps = unless_given(options.eps, file.number_in_layers(&["eps"]))?;
        let flag = |keys| file.number(keys).map(|value| value.map(|value| value == 1.0));
        let of_encoder = || contents.tensors.iter().filter(|tensor| file.is_of_encoder(&tensor.name));
        let has_triangle = of_encoder().any(|tensor| file.is_in_layer(&tensor.name) && is_triangle(tensor));
        let rotary_base = of_encoder().find_map(base_of_frequencies).or(file.hyperparameter(ROTARY_BASE_KEYS));
        Ok(Self {
            heads: heads.filter(|heads| *heads >= 1.0 && heads.fract() == 0.0).map(|heads| heads as usize),
            norm_first: unless_given(options.norm, flag(NORM_FIRST_KEYS))?,
            eps: eps.or(file.hyperparameter(EPS_KEYS)),
            activation: unless_given(options.activation, file.activation())?,
            causal: unless_given(options.causal, flag(CAUSAL_KEYS))?.or(has_triangle.then_some(true)),
            scale_embedding: flag(SCALE_KEYS).unwrap_or(None),
            has_rms_norm: file.has_rms_norm() || stack.fullest().iter().any(|(name, _)| mentions(name, &["rms"])),
            is_rotary: rotary_base.is_some() || of_encoder().any(|tensor| is_rotary_table(&tensor.name)),
            rotary_base,
        })
    }
}

/// What cannot be followed is no obstacle if an option takes its place.
fn unless_given<O, T>(option: Option<O>, stated: Result<Option<T>>) -> Result<Option<T>> {
    if option.is_some() { Ok(stated.unwrap_or(None)) } else { stated }
}

fn has_key(place: &str, keys: &[&str]) -> bool {
    let key = last_key(place).to_lowercase().replace('_', "");
    keys.contains(&key.as_str())
}

/// Whether it is a mask that treats a key after its query otherwise than one before it.
fn is_triangle(tensor: &Tensor) -> bool {
    let Some(&side) = tensor.shape.last().filter(|_| is_mask(&tensor.name, tensor)) else { return false };
    tensor.values().is_ok_and(|values| values.get(1) != values.get(side))
}

/// Rotary frequencies are base^(−i/n), for each i below n.
fn base_of_frequencies(tensor: &Tensor) -> Option<f64> {
    let &[count] = &squeezed(&tensor.shape)[..] else { return None };
    if !is_rotary_table(&tensor.name) {
        return None;
    }
    let second = f64::from(*tensor.values().ok()?.get(1)?);
    let base = second.powi(-i32::try_from(count).ok()?);
    // The frequencies were rounded, and bases are round numbers.
    let round_base: f64 = format!("{base:.2e}").parse().ok()?;
    (round_base.is_finite() && round_base > 1.0).then_some(round_base)
}

struct Attributes<'a> {
    contents: &'a Contents<'a>,
    layer_paths: Vec<&'a str>,
}

impl Attributes<'_> {
    fn is_in_layer(&self, place: &str) -> bool {
        self.layer_paths.iter().any(|path| place.starts_with(path))
    }

    fn is_of_encoder(&self, place: &str) -> bool {
        self.is_in_layer(place) || !is_aside(place)
    }

    /// The layers' number under one of the keys or, failing that, the file's.
    fn number(&self, keys: &[&str]) -> Result<Option<f64>> {
        Ok(self.number_in_layers(keys)?.or(self.hyperparameter(keys)))
    }

    fn hyperparameter(&self, keys: &[&str]) -> Option<f64> {
        let mut scalars = self.contents.scalars.iter();
        let (_, value) = scalars.find(|(place, _)| has_key(place, keys) && !is_aside(place))?;
        Some(*value)
    }

    fn number_in_layers(&self, keys: &[&str]) -> Result<Option<f64>> {
        let mut found = Vec::new();
        for (place, value) in &self.contents.scalars {
            if has_key(place, keys) && self.is_in_layer(place) {
                found.push((place.as_str(), *value));
            }
        }
        the_same_everywhere(&found)
    }

    fn activation(&self) -> Result<Option<StatedActivation>> {
        let mut found = Vec::new();
        for (place, code) in &self.contents.code {
            if self.is_in_layer(place) && is_activation(place, code) {
                found.push((place.as_str(), self.activation_at(place, code)?));
            }
        }
        Ok(the_same_everywhere(&found)?.or(self.activation_among_hyperparameters()))
    }

    fn activation_at(&self, place: &str, code: &str) -> Result<StatedActivation> {
        let is_approximate = self.contents.string(&format!("{place}.approximate")) == Some("tanh");
        let kind = match activation_called(last_key(code)) {
            Some(Activation::Gelu) if is_approximate => Activation::GeluTanh,
            Some(kind) => kind,
            None => return Err(unsupported(t!("{place} is {code}", place, code))),
        };
        Ok(StatedActivation { kind, is_certain: code.starts_with("torch.") })
    }

    /// It may be a task head's, so it is never certain.
    fn activation_among_hyperparameters(&self) -> Option<StatedActivation> {
        let mut strings = self.contents.strings.iter();
        let (_, names) = strings.find(|(place, _)| has_key(place, ACTIVATION_KEYS) && !is_aside(place))?;
        Some(StatedActivation { kind: activation_called(names.first()?)?, is_certain: false })
    }

    fn has_rms_norm(&self) -> bool {
        let mut classes = self.contents.code.iter().filter(|(place, _)| self.is_in_layer(place));
        classes.any(|(_, code)| last_key(code).contains("RMSNorm")) || self.hyperparameter(&["rmsnormeps"]).is_some()
    }
}

fn activation_called(name: &str) -> Option<Activation> {
    match name.to_lowercase().as_str() {
        "relu" => Some(Activation::Relu),
        "gelu" | "geluactivation" => Some(Activation::Gelu),
        "newgelu" | "newgeluactivation" | "gelutanh" | "gelu_new" => Some(Activation::GeluTanh),
        "silu" | "swish" => Some(Activation::Silu),
        _ => None,
    }
}

fn is_activation(place: &str, code: &str) -> bool {
    match code.strip_prefix(TORCH_ACTIVATIONS) {
        Some(class) => !ATTENTION_CLASSES.contains(&class),
        None => has_key(place, ACTIVATION_KEYS) || last_key(code).eq_ignore_ascii_case("gelu"),
    }
}

/// The one value that all places have. The encoder's layers cannot differ.
fn the_same_everywhere<T: Copy + PartialEq>(found: &[(&str, T)]) -> Result<Option<T>> {
    let Some(&(first_place, first)) = found.first() else { return Ok(None) };
    match found.iter().find(|&&(_, value)| value != first) {
        Some((place, _)) => Err(unsupported(t!("{place} differs from {first_place}", place, first_place))),
        None => Ok(Some(first)),
    }
}
