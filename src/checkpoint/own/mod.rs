//! A user's own weights, which come with no config: the sizes are read from their shapes, and the rest is assumed.

mod build;
mod outer;
mod roles;
mod stack;

pub use roles::{Proposal, Proposed, ROLES, Roles};

use stack::{Stack, is_aside};

use super::families::Family;
use super::{Checkpoint, unsupported};
use crate::config::Options;
use crate::error::{Error, Result, ensure, fail};
use crate::formats::{self, Contents, File, Tensor};

/// Parts of names that show mathematics which the encoder does not have.
const FOREIGN: &[(&str, &[&str])] = &[
    ("rotary positions", &["rotary", "rope.", "inv_freq", "freqs_cis"]),
    ("a relative position bias", &["relative", "rel_pos", "rel_bias", "alibi"]),
    ("LayerScale", &["layer_scale", "layerscale", "ls1."]),
    ("a gated feed-forward network", &["gate_proj", ".gate.", ".w3."]),
    ("an added key and value", &["attn.bias_k"]),
    ("cross-attention", &["multihead_attn", "src_attn", "cross_attn", "crossattention"]),
    ("a LoRA adapter", &["lora_"]),
];

/// Everything in the files, and the name to blame.
fn read(files: &[File]) -> Result<(Contents<'_>, String)> {
    let (mut all, mut holders) = (Contents::default(), Vec::new());
    let chosen = formats::array_files(files);
    for file in &chosen {
        let mut contents = formats::read(file)?;
        // Beside real tensors, a list of numbers is a setting, such as a LayerNorm's shape.
        if contents.tensors.iter().any(Tensor::is_binary) {
            contents.tensors.retain(Tensor::is_binary);
        }
        if !contents.tensors.is_empty() || chosen.len() == 1 {
            holders.push(file.name.as_str());
        }
        all.tensors.extend(contents.tensors);
        all.scalars.extend(contents.scalars);
    }
    if holders.is_empty() {
        holders.extend(chosen.iter().map(|file| file.name.as_str()));
        super::other_format(files).map_or(Ok(()), Err)?;
    }
    Ok((all, holders.join(", ")))
}

fn find_stack<'t>(contents: &'t Contents) -> Result<Stack<'t>> {
    let names: Vec<&str> = contents.tensors.iter().map(|tensor| tensor.name.as_str()).collect();
    if let Some(family) = Family::of_names(&names) {
        fail!(BadFile, "these are {} weights, and their config.json is missing. Load them together.", family.name);
    }
    let Some(stack) = Stack::find(&contents.tensors) else {
        fail!(BadFile, "no encoder layers were found. Save the model's state_dict; import attention maps as attention.")
    };
    for name in names.iter().filter(|name| name.starts_with(stack.prefix) || !is_aside(name)) {
        // Some encoders call their only attention module by the name that PyTorch's decoder gives its second.
        let second = stack.fullest().iter().any(|(name, _)| name.starts_with("self_attn"));
        let found = FOREIGN.iter().find(|(_, parts)| parts.iter().any(|part| name.contains(part)));
        if let Some((addition, _)) = found.filter(|(addition, _)| second || *addition != "cross-attention") {
            return Err(unsupported(format!("{name} belongs to {addition}")));
        }
    }
    stack.check()?;
    Ok(stack)
}

/// The roles that the names give, and the first name that gives none or repeats one.
fn known_roles<'t>(stack: &Stack<'t>) -> (Roles, Option<&'t str>) {
    let (mut roles, mut unknown) = (Roles::new(), None);
    for &(name, _) in stack.fullest() {
        match roles::known(name).filter(|role| !roles.values().any(|taken| taken == role)) {
            Some(role) => _ = roles.insert(name.to_owned(), role),
            None => _ = unknown.get_or_insert(name),
        }
    }
    (roles, unknown)
}

pub fn load(files: &[File], options: &Options, roles: Option<&Roles>) -> Result<Checkpoint> {
    let (contents, name) = read(files)?;
    let load = || {
        let stack = find_stack(&contents)?;
        let roles = match (roles, known_roles(&stack)) {
            (Some(roles), _) => checked(roles, &stack)?,
            (None, (roles, None)) => roles,
            (None, (roles, Some(extra))) if build::is_complete(&roles) => {
                return Err(unsupported(format!("each layer has {extra} besides an encoder's usual tensors")));
            }
            (None, (_, Some(unknown))) => {
                fail!(MissingOption, "{name}: names such as {unknown} are not known, so their roles must be given.")
            }
        };
        build::build(&contents, &stack, &roles, options, formats::extension(&name) == "json")
    };
    load().map_err(|error: Error| error.in_file(&name))
}

/// The user's roles, without the tensors to ignore.
fn checked(roles: &Roles, stack: &Stack) -> Result<Roles> {
    let mut used = Roles::new();
    for &(name, _) in stack.fullest() {
        let Some(role) = roles.get(name) else { fail!(MissingOption, "{name} has not been given a role.") };
        ensure!(ROLES.contains(&role.as_str()), InvalidConfig, "\"{role}\" is not a role: use {}.", ROLES.join(", "));
        if let Some((other, _)) = used.iter().find(|&(_, taken)| taken == role) {
            fail!(InvalidConfig, "{other} and {name} cannot both be {role}.");
        }
        if role != roles::IGNORE {
            used.insert(name.to_owned(), role.clone());
        }
    }
    Ok(used)
}

pub fn propose(files: &[File]) -> Result<Option<Proposal>> {
    let (contents, name) = read(files)?;
    let stack = find_stack(&contents).map_err(|error| error.in_file(&name))?;
    let (known, Some(_)) = known_roles(&stack) else { return Ok(None) };
    let roles = if build::is_complete(&known) { known } else { roles::guess(stack.fullest()) };
    let tensors = stack.fullest().iter().map(|&(name, tensor)| Proposed {
        name: name.to_owned(),
        shape: tensor.shape.clone(),
        role: roles.get(name).map_or(roles::IGNORE, String::as_str).to_owned(),
    });
    Ok(Some(Proposal { layers: stack.layers.len(), tensors: tensors.collect() }))
}

/// Whether a file holds arrays, or the `None`s that stand for missing attention, and none of them are weights.
pub fn lacks_weights(contents: &Contents) -> bool {
    let named_as_weight = |name: &str| name.ends_with(".weight") || name.ends_with(".bias");
    let weights = contents.tensors.iter().any(|tensor| tensor.shape.len() <= 2 && named_as_weight(&tensor.name));
    let only_nulls = !contents.nulls.is_empty() && contents.scalars.is_empty();
    (!contents.tensors.is_empty() || only_nulls) && !weights && Stack::find(&contents.tensors).is_none()
}
