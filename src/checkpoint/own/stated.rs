//! What a file states besides its tensors. A whole saved module has its layers' attributes; other files may have a few
//! numbers.

use super::stack::Stack;
use crate::checkpoint::copies::is_copy;
use crate::checkpoint::unsupported;
use crate::config::{Activation, Options};
use crate::error::Result;
use crate::formats::{Contents, last_key};

const HEADS_KEYS: &[&str] = &["numHeads", "num_heads", "nhead", "n_head", "n_heads", "nHeads", "heads"];
/// What modules call the attribute that holds their activation.
const ACTIVATION_KEYS: &[&str] = &["activation", "activation_fn", "act", "act_fn", "nonlinearity"];
/// Where PyTorch keeps its activations, and the classes there that attention uses.
const TORCH_ACTIVATIONS: &str = "torch.nn.modules.activation.";
const ATTENTION_CLASSES: &[&str] = &["MultiheadAttention", "Softmax"];

/// Each is None if the file does not say, or if an option says instead.
#[derive(Debug)]
pub struct Stated {
    pub heads: Option<usize>,
    pub norm_first: Option<bool>,
    pub eps: Option<f64>,
    pub activation: Option<StatedActivation>,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct StatedActivation {
    pub kind: Activation,
    /// False for the user's own code, of which only the name is known.
    pub is_certain: bool,
}

impl Stated {
    pub fn read(contents: &Contents, stack: &Stack, options: &Options) -> Result<Self> {
        let file = Attributes { contents, layer_paths: stack.layer_paths() };
        file.refuse_other_mathematics()?;
        let heads = unless_given(options.heads, file.number(HEADS_KEYS))?;
        let norm_first = unless_given(options.norm, file.number(&["norm_first"]))?;
        Ok(Self {
            heads: heads.filter(|heads| *heads >= 1.0 && heads.fract() == 0.0).map(|heads| heads as usize),
            norm_first: norm_first.map(|value| value == 1.0),
            // Outside the layers, "eps" is as likely to be an optimizer's.
            eps: unless_given(options.eps, file.number_in_layers(&["eps"]))?,
            activation: unless_given(options.activation, file.activation())?,
        })
    }
}

/// What cannot be followed is no obstacle if an option takes its place.
fn unless_given<O, T>(option: Option<O>, stated: Result<Option<T>>) -> Result<Option<T>> {
    if option.is_some() { Ok(stated.unwrap_or(None)) } else { stated }
}

struct Attributes<'a> {
    contents: &'a Contents<'a>,
    layer_paths: Vec<&'a str>,
}

impl Attributes<'_> {
    fn is_in_layer(&self, place: &str) -> bool {
        self.layer_paths.iter().any(|path| place.starts_with(path))
    }

    /// The layers' number under one of the keys or, failing that, the file's.
    fn number(&self, keys: &[&str]) -> Result<Option<f64>> {
        let mut scalars = self.contents.scalars.iter();
        let elsewhere = scalars.find(|(place, _)| keys.contains(&last_key(place)) && !is_copy(place));
        Ok(self.number_in_layers(keys)?.or(elsewhere.map(|&(_, value)| value)))
    }

    fn number_in_layers(&self, keys: &[&str]) -> Result<Option<f64>> {
        let mut found = Vec::new();
        for (place, value) in &self.contents.scalars {
            if keys.contains(&last_key(place)) && self.is_in_layer(place) {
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
        the_same_everywhere(&found)
    }

    fn activation_at(&self, place: &str, code: &str) -> Result<StatedActivation> {
        let is_approximate = self.contents.string(&format!("{place}.approximate")) == Some("tanh");
        let kind = match last_key(code).to_lowercase().as_str() {
            "relu" => Activation::Relu,
            "gelu" if is_approximate => Activation::GeluTanh,
            "gelu" | "geluactivation" => Activation::Gelu,
            "newgelu" | "newgeluactivation" | "gelutanh" | "gelu_new" => Activation::GeluTanh,
            _ => return Err(unsupported(format!("{place} is {code}"))),
        };
        Ok(StatedActivation { kind, is_certain: code.starts_with("torch.") })
    }

    fn refuse_other_mathematics(&self) -> Result<()> {
        if self.number_in_layers(&["add_zero_attn"])? == Some(1.0) {
            return Err(unsupported("its attention has add_zero_attn"));
        }
        for (place, code) in &self.contents.code {
            if self.is_in_layer(place) && last_key(code).contains("RMSNorm") {
                return Err(unsupported(format!("{place} is {code}")));
            }
        }
        Ok(())
    }
}

fn is_activation(place: &str, code: &str) -> bool {
    match code.strip_prefix(TORCH_ACTIVATIONS) {
        Some(class) => !ATTENTION_CLASSES.contains(&class),
        None => ACTIVATION_KEYS.contains(&last_key(place)) || last_key(code).eq_ignore_ascii_case("gelu"),
    }
}

/// The one value that all places have. The encoder's layers cannot differ.
fn the_same_everywhere<T: Copy + PartialEq>(found: &[(&str, T)]) -> Result<Option<T>> {
    let Some(&(first_place, first)) = found.first() else { return Ok(None) };
    match found.iter().find(|&&(_, value)| value != first) {
        Some((place, _)) => Err(unsupported(format!("{place} differs from {first_place}"))),
        None => Ok(Some(first)),
    }
}
