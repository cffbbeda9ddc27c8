//! Makes an encoder from a stack whose roles are settled.

use std::collections::HashSet;

use super::outer::{self, Outer};
use super::roles::{self, PROJECTIONS, Roles, module_of};
use super::stack::{Stack, parent};
use super::stated::Stated;
use crate::checkpoint::plan::{Target, layer_slot, squeezed};
use crate::checkpoint::{Checkpoint, overridden, unsupported};
use crate::config::{Config, Norm, NormStyle, Options, Positions, Preset};
use crate::error::{Result, ensure, fail};
use crate::formats::{Contents, Tensor};
use crate::input::Tokenizer;
use crate::limits;
use crate::model::Encoder;
use crate::nn::Role;

/// The weight of a linear layer, as the file stores it.
struct Matrix<'t> {
    tensor: &'t Tensor<'t>,
    rows: usize,
    cols: usize,
}

/// Everything that has been found out about a user's weights.
struct Found<'t> {
    stack: &'t Stack<'t>,
    roles: &'t Roles,
    outer: Outer<'t>,
    stated: Stated,
    /// Attention's output projection, which shows the model's width.
    output: Matrix<'t>,
    /// The feed-forward network's first matrix.
    up: Matrix<'t>,
    is_json: bool,
}

pub fn build(
    contents: &Contents,
    stack: &Stack,
    roles: &Roles,
    options: &Options,
    is_json: bool,
) -> Result<Checkpoint> {
    check_roles(roles)?;
    let output = matrix(stack, roles, "output.weight")?;
    if output.rows != output.cols {
        let name = &output.tensor.name;
        return Err(unsupported(format!("{name} is not square: the heads together are not d_model wide")));
    }
    let mut found = Found {
        stack,
        roles,
        outer: Outer::find(&contents.tensors, stack, output.rows),
        stated: Stated::read(contents, stack, options)?,
        output,
        up: matrix(stack, roles, "up.weight")?,
        is_json,
    };
    let assumed = found.assumed();
    if found.final_norm_is_doubtful() && options.final_norm == Some(false) {
        found.outer.final_norm = None;
    }

    let config = overridden(found.config(options)?, options)?;
    let mut encoder = Encoder::blank(config)?;
    set_gains_to_one(&mut encoder);
    found.fill_layers(&mut encoder)?;
    found.fill_outer(&mut encoder)?;
    Ok(Checkpoint { encoder, tokenizer: Tokenizer::Absent, assumed, unused: found.unused(contents) })
}

fn check_roles(roles: &Roles) -> Result<()> {
    if let Some(module) = roles::first_missing(roles) {
        fail!(BadFile, "its layers have no tensor for {module}.weight.");
    }
    for part in ["weight", "bias"] {
        let is_fused = roles::has(roles, "qkv", part);
        let is_separate = PROJECTIONS.iter().any(|module| roles::has(roles, module, part));
        ensure!(
            !(is_fused && is_separate),
            InvalidConfig,
            "qkv.{part} stands for query, key and value, so they cannot be given too."
        );
    }
    Ok(())
}

/// The matrix that has a role in the stack's fullest layer.
fn matrix<'t>(stack: &Stack<'t>, roles: &Roles, role: &str) -> Result<Matrix<'t>> {
    let has_role = |name: &str| roles.get(name).is_some_and(|its_role| its_role == role);
    let Some(&(_, tensor)) = stack.fullest().iter().find(|(name, _)| has_role(name)) else {
        fail!(BadFile, "its layers have no tensor for {role}.")
    };
    match tensor.shape[..] {
        [rows, cols] | [rows, cols, 1] if tensor.len() > 0 => Ok(Matrix { tensor, rows, cols }),
        _ => fail!(BadFile, "{} has shape {:?}, and {role} is a matrix.", tensor.name, tensor.shape),
    }
}

/// PyTorch's modules call it `weight` and store outputs × inputs; a bare `Wq` is used as `x @ Wq`.
fn is_bare(tensor: &Tensor) -> bool {
    !tensor.name.ends_with("weight")
}

/// What a layer leaves out is an identity: a gain of one, a bias of zero.
fn set_gains_to_one(encoder: &mut Encoder) {
    for slot in encoder.parts.layout.slots.clone() {
        if slot.role == Role::Gain {
            let ones = vec![1.0; slot.len()];
            Target::new(slot).write(encoder, 0, &ones);
        }
    }
}

impl Found<'_> {
    fn d_model(&self) -> usize {
        self.output.rows
    }

    /// Only a `norm` beside the layers is sure to follow them.
    fn final_norm_is_doubtful(&self) -> bool {
        let sure_name = format!("{}norm", parent(self.stack.prefix));
        self.outer.final_norm.is_some_and(|norm| module_of(&norm.gain.name) != sure_name)
    }

    /// The config fields that the file does not settle.
    fn assumed(&self) -> Vec<String> {
        let has_embedding = self.outer.embedding.is_some();
        let fields = [
            ("heads", self.stated.heads.is_none()),
            ("norm", self.stated.norm_first.is_none()),
            ("activation", self.stated.activation.is_none_or(|activation| !activation.is_certain)),
            ("eps", self.stated.eps.is_none()),
            ("causal", true),
            ("finalNorm", self.final_norm_is_doubtful()),
            ("positions", has_embedding && self.outer.positions.is_none()),
            ("scaleEmbedding", has_embedding),
        ];
        fields.iter().filter(|(_, is_assumed)| *is_assumed).map(|&(field, _)| field.to_owned()).collect()
    }

    /// The names of the tensors that play no part.
    fn unused(&self, contents: &Contents) -> Vec<String> {
        let mut used: HashSet<&str> = self.stack.names().collect();
        for (_, tensor) in self.outer.parts() {
            used.insert(&tensor.name);
        }
        let names = contents.tensors.iter().map(|tensor| &tensor.name);
        names.filter(|name| !used.contains(name.as_str())).cloned().collect()
    }

    /// The config that the file gives, with the defaults of the code that such names come from.
    fn config(&self, options: &Options) -> Result<Config> {
        let d_model = self.d_model();
        let Some(heads) = options.heads.or(self.stated.heads) else {
            fail!(
                MissingOption,
                "Weights do not say how many heads they have. Give heads, a divisor of dModel {d_model}."
            )
        };
        let defaults = options.preset.unwrap_or(self.likely_preset()).config();
        let attention_modules = ["query", "key", "value", "qkv", "output"];
        let mut config = Config {
            d_model,
            heads,
            layers: self.stack.layers.len(),
            d_ff: if self.up.cols == d_model { self.up.rows } else { self.up.cols },
            norm: self.norm(options),
            final_norm: self.outer.final_norm.is_some(),
            eps: defaults.eps,
            positions: defaults.positions,
            scale_embedding: defaults.scale_embedding,
            attention_bias: attention_modules.iter().any(|module| roles::has(self.roles, module, "bias")),
            ..Config::default()
        };
        // The Annotated Transformer calls a norm's gain a_2.
        if self.roles.keys().any(|name| name.ends_with("a_2")) {
            config.norm_style = NormStyle::Annotated;
            config.eps = 1e-6;
        }
        if let Some(eps) = self.stated.eps {
            config.eps = eps;
        }
        if let Some(activation) = self.stated.activation {
            config.activation = activation.kind;
        }
        self.describe_stem(&mut config);
        Ok(config)
    }

    fn likely_preset(&self) -> Preset {
        if !is_bare(self.output.tensor) {
            Preset::Default
        } else if self.is_json {
            Preset::Javascript
        } else {
            Preset::Numpy
        }
    }

    fn norm(&self, options: &Options) -> Norm {
        let has_sublayers = self.roles.keys().any(|name| name.starts_with("sublayer."));
        // With no tensors for them, the norms either have no parameters or are not there.
        if options.norm == Some(Norm::None) && !roles::has_norms(self.roles) {
            Norm::None
        } else if has_sublayers || self.stated.norm_first == Some(true) {
            Norm::Pre
        } else {
            Norm::Post
        }
    }

    fn describe_stem(&self, config: &mut Config) {
        let rows = |table: &Tensor| outer::rows(table, self.d_model());
        config.vocab_size = self.outer.embedding.map_or(0, rows);
        if let Some(table) = self.outer.positions {
            config.positions = Positions::Learned;
            config.max_tokens = rows(table).min(limits::TOKENS);
        }
        config.extras.token_types = self.outer.types.map_or(0, rows);
        config.extras.embedding_norm = self.outer.embedding_norm.is_some();
    }

    /// Whether a matrix is stored inputs × outputs.
    fn is_transposed(&self, tensor: &Tensor) -> bool {
        // A square matrix does not show which way it is stored. The feed-forward's usually does, for all named like it.
        let up_shows_it = self.up.rows != self.up.cols && is_bare(tensor) == is_bare(self.up.tensor);
        if up_shows_it { self.up.rows == self.d_model() } else { is_bare(tensor) }
    }

    fn fill_layers(&self, encoder: &mut Encoder) -> Result<()> {
        for (layer, tensors) in self.stack.layers.values().enumerate() {
            for &(name, tensor) in tensors {
                let Some(role) = self.roles.get(name) else { continue };
                let Some(slot) = layer_slot(encoder, layer, role) else { continue };
                let is_matrix = slot.role == Role::Weight && squeezed(&tensor.shape).len() == 2;
                let transposed = is_matrix && self.is_transposed(tensor);
                Target { transposed, ..Target::new(slot) }.fill(encoder, tensor)?;
            }
        }
        Ok(())
    }

    fn fill_outer(&self, encoder: &mut Encoder) -> Result<()> {
        for (name, tensor) in self.outer.parts() {
            let Some(slot) = encoder.parts.layout.slot(name).cloned() else { continue };
            // A stored table of positions may be longer than any input.
            let rows_after = if slot.role == Role::Table { outer::rows(tensor, slot.cols) - slot.rows } else { 0 };
            Target { rows_after, ..Target::new(slot) }.fill(encoder, tensor)?;
        }
        Ok(())
    }
}
