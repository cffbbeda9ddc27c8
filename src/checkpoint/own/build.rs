//! Makes an encoder from one reading of a user's weights.

use std::collections::HashSet;
use std::sync::Arc;

use super::modules::{is_bare, is_buffer};
use super::reading::Reading;
use super::roles::{self, SEGMENTS};
use super::sizes::{Sizes, with_role};
use super::stated::StatedSettings;
use super::{OwnWeights, fill, names, outer};
use crate::checkpoint::plan::Target;
use crate::checkpoint::{Checkpoint, overridden};
use crate::config::{Activation, Config, Norm, NormStyle, Options, Positions, Preset};
use crate::error::{Result, ensure, fail};
use crate::formats::Tensor;
use crate::input::Tokenizer;
use crate::kernel::Matrix;
use crate::language::t;
use crate::limits;
use crate::model::Encoder;

/// Tables that the file does not hold, since the user's code computes them or is given their rows.
#[derive(Debug, Clone, Copy, Default)]
pub struct StandIns<'a> {
    pub embedding: Option<&'a Matrix>,
    pub positions: Option<&'a Matrix>,
}

/// Everything that has been found out about a user's weights.
struct KnownWeights<'a> {
    weights: &'a OwnWeights<'a>,
    reading: &'a Reading,
    stand_ins: StandIns<'a>,
    stated: StatedSettings,
    sizes: Sizes,
    has_final_norm: bool,
}

pub fn build(weights: &OwnWeights, reading: &Reading, options: &Options, stand_ins: StandIns) -> Result<Checkpoint> {
    reading.check()?;
    let stack = &weights.stack;
    stack.check_roles(&reading.layer)?;
    let is_doubtful = outer::final_norm_is_doubtful(&reading.outer, stack);
    let is_declined = is_doubtful && options.final_norm == Some(false);
    let found = KnownWeights {
        weights,
        reading,
        stand_ins,
        stated: StatedSettings::read(&weights.gathered.contents, stack, options)?,
        sizes: Sizes::of(stack.fullest(), &reading.layer)?,
        has_final_norm: roles::has(&reading.outer, "final_norm", "weight") && !is_declined,
    };

    let config = overridden(found.config(options)?, options)?;
    let mut encoder = Encoder::blank(config)?;
    fill::identities(&mut encoder, &reading.layer);
    for (index, layer) in stack.layers.values().enumerate() {
        fill::layer(&mut encoder, index, layer, &reading.layer, &found.sizes)?;
    }
    let used_outside = found.fill_outer(&mut encoder)?;
    let unused_in_layers = found.unused_in_layers();
    let unused = found.unused(&used_outside, &unused_in_layers);
    let assumed = found.assumed(&encoder.config, is_doubtful);
    Ok(Checkpoint { encoder, tokenizer: Tokenizer::Absent, assumed, unused, unused_in_layers })
}

impl<'a> KnownWeights<'a> {
    fn outer(&self, role: &str) -> Option<&'a Tensor<'a>> {
        let (name, _) = self.reading.outer.iter().find(|(_, its_role)| *its_role == role)?;
        self.weights.gathered.contents.tensors.iter().find(|tensor| tensor.name == *name)
    }

    /// The table of segments, and its row for the first sentence.
    fn segments(&self) -> Option<(&'a Tensor<'a>, usize)> {
        SEGMENTS.iter().enumerate().find_map(|(first, role)| Some((self.outer(role)?, first)))
    }

    fn has(&self, module: &str, part: &str) -> bool {
        roles::has(&self.reading.layer, module, part)
    }

    /// What the file does not settle: config fields, "qkv" for the order of a fused projection's rows, and "roles".
    fn assumed(&self, config: &Config, final_norm_is_doubtful: bool) -> Vec<String> {
        let stated = &self.stated;
        let layer = &self.reading.layer;
        let is_torch_attention = layer.keys().any(|name| name.ends_with("in_proj_weight"));
        let is_fused = layer.values().any(|role| role == "qkv.weight");
        let has_embedding = config.vocab_size > 0;
        // PyTorch's own attention module cannot rotate.
        let could_have_positions = has_embedding || !is_torch_attention;
        let fields = [
            ("heads", stated.heads.is_none() && self.sizes.head_modules.is_none()),
            ("norm", stated.norm_first.is_none()),
            ("normStyle", !stated.has_rms_norm && stated.eps.is_none()),
            ("activation", stated.activation.is_none_or(|activation| !activation.is_certain)),
            ("eps", stated.eps.is_none()),
            ("causal", stated.causal.is_none()),
            ("finalNorm", final_norm_is_doubtful),
            ("positions", config.positions != Positions::Learned && could_have_positions),
            ("scaleEmbedding", has_embedding && stated.scale_embedding.is_none()),
            ("qkv", is_fused && !is_torch_attention),
            ("segments", has_embedding && self.segments().is_some()),
            ("roles", !self.weights.guess.unusual.is_empty()),
        ];
        fields.iter().filter(|(_, is_assumed)| *is_assumed).map(|&(field, _)| field.to_owned()).collect()
    }

    /// The parameters inside the layers that have no role, and that the user has not said to ignore.
    fn unused_in_layers(&self) -> Vec<String> {
        let mut unused = Vec::new();
        for (name, tensor) in self.weights.stack.tensors() {
            let is_settled = self.reading.layer.contains_key(name) || self.weights.given.layer.contains_key(name);
            if !is_settled && !is_buffer(name, tensor) {
                unused.push(tensor.name.clone());
            }
        }
        unused
    }

    /// The names of all parameters that play no part, those inside the layers first.
    fn unused(&self, used_outside: &[&str], in_layers: &[String]) -> Vec<String> {
        let mut accounted_for: HashSet<&str> = used_outside.iter().copied().collect();
        for (name, tensor) in self.weights.stack.tensors() {
            if self.reading.layer.contains_key(name) || in_layers.contains(&tensor.name) {
                accounted_for.insert(&tensor.name);
            }
        }
        let mut unused = in_layers.to_vec();
        for tensor in &self.weights.gathered.contents.tensors {
            if !accounted_for.contains(tensor.name.as_str()) && !is_buffer(&tensor.name, tensor) {
                unused.push(tensor.name.clone());
            }
        }
        unused.extend(self.weights.gathered.passed_over.iter().cloned());
        unused
    }

    /// The config that the file gives, with the defaults of the code that such names come from.
    fn config(&self, options: &Options) -> Result<Config> {
        let defaults = options.preset.unwrap_or(self.likely_preset()).config();
        let stated = &self.stated;
        let mut config = Config {
            d_model: self.sizes.d_model,
            layers: self.weights.stack.layers.len(),
            d_ff: self.sizes.d_ff,
            norm: self.norm(options),
            final_norm: self.has_final_norm,
            eps: defaults.eps,
            positions: defaults.positions,
            scale_embedding: stated.scale_embedding.unwrap_or(defaults.scale_embedding),
            attention_bias: ["query", "key", "value", "output"].iter().any(|module| self.has(module, "bias")),
            causal: stated.causal.unwrap_or(false),
            ..Config::default()
        };
        self.describe_heads(&mut config, options)?;
        // The Annotated Transformer calls a norm's gain a_2.
        if self.reading.layer.keys().any(|name| name.ends_with("a_2")) {
            config.norm_style = NormStyle::Annotated;
            config.eps = 1e-6;
        }
        if stated.has_rms_norm {
            config.norm_style = NormStyle::Rms;
        }
        if self.has("gate", "weight") {
            config.architecture.gated = true;
            config.activation = Activation::Silu;
        }
        if stated.is_rotary {
            config.positions = Positions::Rotary;
        }
        config.eps = stated.eps.unwrap_or(config.eps);
        config.rotary_base = stated.rotary_base.unwrap_or(config.rotary_base);
        config.activation = stated.activation.map_or(config.activation, |activation| activation.kind);
        self.describe_stem(&mut config);
        Ok(config)
    }

    fn describe_heads(&self, config: &mut Config, options: &Options) -> Result<()> {
        let Sizes { d_model, inner, key_width, head_modules, .. } = self.sizes;
        let width =
            if inner == d_model { t!("dModel {d_model}", d_model) } else { t!("their joint width, {inner}", inner) };
        let Some(heads) = options.heads.or(head_modules).or(self.stated.heads) else {
            fail!(
                MissingOption,
                "Weights do not say how many heads they have. Give heads, a divisor of {width}.",
                width
            )
        };
        config.heads = heads;
        if inner == d_model && key_width == inner {
            return Ok(());
        }
        let queries_for_each_key = inner / key_width;
        ensure!(inner.is_multiple_of(heads), InvalidConfig, "heads is {heads}, and must divide {width}.", heads, width);
        ensure!(
            heads.is_multiple_of(queries_for_each_key),
            InvalidConfig,
            "heads is {heads}, and in these weights each key head serves {queries_for_each_key} query heads.",
            heads,
            queries_for_each_key
        );
        if inner != d_model {
            config.head_width = inner / heads;
        }
        if queries_for_each_key > 1 {
            config.architecture.key_heads = heads / queries_for_each_key;
        }
        Ok(())
    }

    fn likely_preset(&self) -> Preset {
        let layer = self.weights.stack.fullest();
        let is_bare_in = |role| with_role(layer, &self.reading.layer, role).into_iter().any(is_bare);
        if !is_bare_in("output.weight") {
            Preset::Default
        } else if self.weights.is_json() {
            Preset::Javascript
        } else {
            Preset::Numpy
        }
    }

    fn norm(&self, options: &Options) -> Norm {
        let layer = &self.reading.layer;
        // The Annotated Transformer and Llama put the norm first, and their norms' names are their own.
        let is_named_first =
            |name: &String| name.starts_with("sublayer.") || names::module_of(name) == "input_layernorm";
        // With no tensors for them, the norms either have no parameters or are not there.
        if options.norm == Some(Norm::None) && !roles::has_norms(layer) {
            Norm::None
        } else if self.stated.norm_first.unwrap_or_else(|| layer.keys().any(is_named_first)) {
            Norm::Pre
        } else {
            Norm::Post
        }
    }

    /// Without an embedding there is no stem, and vectors go straight into layer 0.
    fn describe_stem(&self, config: &mut Config) {
        let rows = |table: &Tensor| fill::rows(table, self.sizes.d_model);
        let stored_words = self.outer("embedding.weight").map(rows);
        config.vocab_size = self.stand_ins.embedding.map(|table| table.rows).or(stored_words).unwrap_or(0);
        if config.vocab_size == 0 {
            return;
        }
        let stored_places = self.outer("positions.weight").map(rows);
        if let Some(places) = self.stand_ins.positions.map(|table| table.rows).or(stored_places) {
            config.positions = Positions::Learned;
            config.max_tokens = places.min(limits::TOKENS);
        }
        if let Some((table, first)) = self.segments() {
            config.architecture.token_types = rows(table).saturating_sub(first).max(1);
        }
        config.architecture.embedding_norm = self.outer("input_norm.weight").is_some();
    }

    /// Returns the names of the tensors that it used.
    fn fill_outer(&self, encoder: &mut Encoder) -> Result<Vec<&'a str>> {
        let parts = Arc::clone(&encoder.parts);
        let slot = |name: &str| parts.layout.slot(name).cloned();
        let from_start = |role: &str| self.outer(role).map(|table| (table, 0));
        let mut used = Vec::new();
        let tables = [
            ("tokens.embedding", self.stand_ins.embedding, from_start("embedding.weight")),
            ("tokens.positions", self.stand_ins.positions, from_start("positions.weight")),
            ("tokens.types", None, self.segments()),
        ];
        for (name, stand_in, stored) in tables {
            let Some(slot) = slot(name) else { continue };
            if let Some(table) = stand_in {
                Target::new(slot).write(encoder, 0, &table.data);
            } else if let Some((tensor, first)) = stored {
                fill::table(encoder, slot, tensor, first)?;
                used.push(tensor.name.as_str());
            }
        }
        for (norm, role) in [("tokens.norm", "input_norm"), ("final_norm", "final_norm")] {
            for part in ["weight", "bias"] {
                let Some(slot) = slot(&format!("{norm}.{part}")) else { continue };
                let Some(tensor) = self.outer(&format!("{role}.{part}")) else { continue };
                fill::norm(encoder, slot, tensor)?;
                used.push(tensor.name.as_str());
            }
        }
        Ok(used)
    }
}
