//! Makes an encoder from a stack whose roles are settled.

use std::collections::HashSet;

use super::outer::{self, Outer};
use super::roles::{Roles, split};
use super::stack::Stack;
use crate::checkpoint::plan::{Target, layer_slot, squeezed};
use crate::checkpoint::{Checkpoint, overridden, unsupported};
use crate::config::{Config, Norm, NormStyle, Options, Positions, Preset};
use crate::error::{Result, ensure, fail};
use crate::formats::{Contents, Tensor};
use crate::input::Tokenizer;
use crate::limits;
use crate::model::Encoder;
use crate::nn::Role;

const HEADS_KEYS: &[&str] = &["numHeads", "num_heads", "nhead", "n_head", "n_heads", "nHeads", "heads"];
const PROJECTIONS: [&str; 3] = ["query", "key", "value"];
const NORMS: [&str; 2] = ["attention_norm", "feed_forward_norm"];

fn has(roles: &Roles, module: &str, part: &str) -> bool {
    roles.values().any(|role| role.split_once('.') == Some((module, part)))
}

/// The first module whose weight is needed and not there. A bias may be left out, and so may both norms.
fn first_missing(roles: &Roles) -> Option<&'static str> {
    let projections: &[&str] = if has(roles, "qkv", "weight") { &[] } else { &PROJECTIONS };
    let norms: &[&str] = if roles.values().any(|role| role.contains("norm")) { &NORMS } else { &[] };
    projections
        .iter()
        .chain(&["output", "up", "down"])
        .chain(norms)
        .copied()
        .find(|module| !has(roles, module, "weight"))
}

/// Whether the roles make a whole layer, norms included.
pub fn is_complete(roles: &Roles) -> bool {
    first_missing(roles).is_none() && has(roles, NORMS[0], "weight")
}

/// One layer's tensors by role.
struct Cast<'c> {
    stack: &'c Stack<'c>,
    roles: &'c Roles,
}

impl<'c> Cast<'c> {
    fn get(&self, role: &str) -> Option<&'c Tensor<'c>> {
        let plays = |name: &str| self.roles.get(name).is_some_and(|its| its == role);
        self.stack.fullest().iter().find(|(name, _)| plays(name)).map(|&(_, tensor)| tensor)
    }

    fn matrix(&self, role: &str) -> Result<(&'c Tensor<'c>, [usize; 2])> {
        let Some(tensor) = self.get(role) else { fail!(BadFile, "its layers have no tensor for {role}.") };
        match tensor.shape[..] {
            [rows, cols] | [rows, cols, 1] if tensor.len() > 0 => Ok((tensor, [rows, cols])),
            _ => fail!(BadFile, "{} has shape {:?}, and {role} is a matrix.", tensor.name, tensor.shape),
        }
    }

    fn any_name(&self, test: impl Fn(&str) -> bool) -> bool {
        self.roles.keys().any(|name| test(name))
    }
}

/// PyTorch's modules call it `weight` and store outputs × inputs; a bare `Wq` is used as `x @ Wq`.
fn is_bare(tensor: &Tensor) -> bool {
    !tensor.name.ends_with("weight")
}

pub fn build(contents: &Contents, stack: &Stack, roles: &Roles, options: &Options, json: bool) -> Result<Checkpoint> {
    if let Some(module) = first_missing(roles) {
        fail!(BadFile, "its layers have no tensor for {module}.weight.");
    }
    for part in ["weight", "bias"] {
        let twice = has(roles, "qkv", part) && PROJECTIONS.iter().any(|module| has(roles, module, part));
        ensure!(!twice, InvalidConfig, "qkv.{part} stands for query, key and value, so they cannot be given too.");
    }
    let cast = Cast { stack, roles };
    let (output, [d_model, inner]) = cast.matrix("output.weight")?;
    if inner != d_model {
        return Err(unsupported(format!("{} is not square: the heads together are not dModel wide", output.name)));
    }
    let mut outer = Outer::find(&contents.tensors, stack, d_model);
    // Only `norm` beside the layers is sure to follow them.
    let parent = stack.prefix.trim_end_matches('.').rfind('.').map_or("", |at| &stack.prefix[..=at]);
    let doubtful_norm = outer.final_norm.is_some_and(|(gain, _)| split(&gain.name).0 != format!("{parent}norm"));
    if doubtful_norm && options.final_norm == Some(false) {
        outer.final_norm = None;
    }

    let config = overridden(describe(contents, &cast, &outer, options, json)?, options)?;
    let mut encoder = Encoder::blank(config)?;
    fill_layers(&mut encoder, &cast)?;
    fill_outer(&mut encoder, &outer)?;

    let assumed = [
        ("heads", stored_heads(contents).is_none()),
        ("norm", true),
        ("activation", true),
        ("eps", true),
        ("causal", true),
        ("finalNorm", doubtful_norm),
        ("positions", outer.embedding.is_some() && outer.positions.is_none()),
        ("scaleEmbedding", outer.embedding.is_some()),
    ];
    let assumed = assumed.iter().filter(|(_, unknown)| *unknown).map(|&(field, _)| field.to_owned()).collect();
    let used: HashSet<&str> =
        stack.names().chain(outer.parts().into_iter().filter_map(|(_, tensor)| Some(&*tensor?.name))).collect();
    let unused = contents.tensors.iter().map(|tensor| &tensor.name).filter(|name| !used.contains(name.as_str()));
    Ok(Checkpoint { encoder, tokenizer: Tokenizer::Absent, assumed, unused: unused.cloned().collect() })
}

fn stored_heads(contents: &Contents) -> Option<usize> {
    contents.scalar(HEADS_KEYS).filter(|heads| *heads >= 1.0 && heads.fract() == 0.0).map(|heads| heads as usize)
}

/// The config that the shapes give, with the defaults of the code that such names come from.
fn describe(contents: &Contents, cast: &Cast, outer: &Outer, options: &Options, json: bool) -> Result<Config> {
    let ((output, [d_model, _]), (_, [rows, cols])) = (cast.matrix("output.weight")?, cast.matrix("up.weight")?);
    let Some(heads) = options.heads.or(stored_heads(contents)) else {
        fail!(MissingOption, "Weights do not say how many heads they have. Give heads, a divisor of dModel {d_model}.")
    };
    let tutorial = if json { Preset::Javascript } else { Preset::Numpy };
    let defaults = options.preset.unwrap_or(if is_bare(output) { tutorial } else { Preset::Default }).config();
    let annotated = cast.any_name(|name| name.ends_with("a_2"));
    let norm_first =
        cast.any_name(|name| name.starts_with("sublayer.")) || contents.scalar(&["norm_first"]) == Some(1.0);
    // With no tensors for them, the norms either have no parameters or are not there.
    let no_norm = options.norm == Some(Norm::None) && !has(cast.roles, NORMS[0], "weight");
    let mut config = Config {
        d_model,
        heads,
        layers: cast.stack.layers.len(),
        d_ff: if cols == d_model { rows } else { cols },
        vocab_size: outer.embedding.map_or(0, |table| outer::rows(table, d_model)),
        norm: [(no_norm, Norm::None), (norm_first, Norm::Pre)].iter().find(|it| it.0).map_or(Norm::Post, |it| it.1),
        norm_style: if annotated { NormStyle::Annotated } else { NormStyle::Standard },
        final_norm: outer.final_norm.is_some(),
        eps: if annotated { 1e-6 } else { defaults.eps },
        positions: defaults.positions,
        scale_embedding: defaults.scale_embedding,
        attention_bias: PROJECTIONS.iter().chain(&["qkv", "output"]).any(|module| has(cast.roles, module, "bias")),
        ..Config::default()
    };
    if let Some(table) = outer.positions {
        (config.positions, config.max_tokens) = (Positions::Learned, outer::rows(table, d_model).min(limits::TOKENS));
    }
    config.extras.token_types = outer.types.map_or(0, |table| outer::rows(table, d_model));
    config.extras.embedding_norm = outer.embedding_norm.is_some();
    Ok(config)
}

fn fill_layers(encoder: &mut Encoder, cast: &Cast) -> Result<()> {
    // What a layer leaves out is an identity: a gain of one, a bias of zero.
    for slot in encoder.parts.layout.slots.clone().into_iter().filter(|slot| slot.role == Role::Gain) {
        let ones = vec![1.0; slot.len()];
        Target::new(slot).write(encoder, 0, &ones);
    }
    let (up, [rows, cols]) = cast.matrix("up.weight")?;
    // A square matrix does not show which way it is stored, but the feed-forward's usually does.
    let shown = (rows != cols).then_some(rows == encoder.config.d_model);
    for (layer, tensors) in cast.stack.layers.values().enumerate() {
        for &(name, tensor) in tensors {
            let Some(slot) = cast.roles.get(name).and_then(|role| layer_slot(encoder, layer, role)) else { continue };
            let by_name = shown.filter(|_| is_bare(tensor) == is_bare(up)).unwrap_or(is_bare(tensor));
            let transposed = slot.role == Role::Weight && by_name && squeezed(&tensor.shape).len() == 2;
            Target { transposed, ..Target::new(slot) }.fill(encoder, tensor)?;
        }
    }
    Ok(())
}

fn fill_outer(encoder: &mut Encoder, outer: &Outer) -> Result<()> {
    for (name, tensor) in outer.parts() {
        let Some((tensor, slot)) = tensor.zip(encoder.parts.layout.slot(name).cloned()) else { continue };
        // A stored table of positions may be longer than any input.
        let rows_after = if slot.role == Role::Table { outer::rows(tensor, slot.cols) - slot.rows } else { 0 };
        Target { rows_after, ..Target::new(slot) }.fill(encoder, tensor)?;
    }
    Ok(())
}
