//! A user's own weights, which come with no config: the sizes are read from their shapes, and the rest is assumed.

mod build;
mod guess;
mod outer;
mod roles;
mod stack;
mod stated;

pub use roles::{Proposal, Proposed, ROLES, Roles};

use stack::Stack;

use super::copies::is_aside;
use super::locate::depth;
use super::{Checkpoint, names, unsupported};
use crate::config::Options;
use crate::error::{Result, ensure, fail};
use crate::formats::{self, Contents, File, Tensor};

const CROSS_ATTENTION: &str = "cross-attention";

/// Parts of names that show mathematics which the encoder does not have.
const FOREIGN: &[(&str, &[&str])] = &[
    ("rotary positions", &["rotary", "rope.", "inv_freq", "freqs_cis"]),
    ("a relative position bias", &["relative", "rel_pos", "rel_bias", "alibi"]),
    ("LayerScale", &["layer_scale", "layerscale", "ls1."]),
    ("a gated feed-forward network", &["gate_proj", ".gate.", ".w3."]),
    ("an added key and value", &["attn.bias_k"]),
    (CROSS_ATTENTION, &["multihead_attn", "src_attn", "cross_attn", "crossattention"]),
    ("a LoRA adapter", &["lora_"]),
];

/// What the files hold together.
#[derive(Default)]
struct Gathered<'f> {
    contents: Contents<'f>,
    /// The files that gave tensors, as a list for messages.
    source: String,
    /// Files in folders below the model's.
    passed_over: Vec<String>,
}

/// Reads the files, going no deeper into folders than it takes to find layers. Deeper ones are other checkpoints.
fn gather(files: &[File]) -> Result<Gathered<'_>> {
    let mut chosen = formats::array_files(files);
    chosen.sort_by_key(|file| depth(&file.name));
    let mut gathered = Gathered::default();
    let mut holders = Vec::new();
    for level in chosen.chunk_by(|a, b| depth(&a.name) == depth(&b.name)) {
        if Stack::find(&gathered.contents.tensors).is_some() {
            gathered.passed_over.extend(level.iter().map(|file| file.name.clone()));
            continue;
        }
        for file in level {
            let contents = read_weights(file)?;
            if !contents.tensors.is_empty() || chosen.len() == 1 {
                holders.push(file.name.as_str());
            }
            gathered.contents.tensors.extend(contents.tensors);
            gathered.contents.scalars.extend(contents.scalars);
            gathered.contents.strings.extend(contents.strings);
            gathered.contents.code.extend(contents.code);
        }
    }
    if holders.is_empty() {
        if let Some(error) = super::other_format(files) {
            return Err(error);
        }
        holders.extend(chosen.iter().map(|file| file.name.as_str()));
    }
    gathered.source = holders.join(", ");
    Ok(gathered)
}

fn read_weights(file: &File) -> Result<Contents<'_>> {
    let mut contents = formats::read(file)?;
    // Beside real tensors, a list of numbers is a setting, such as a LayerNorm's shape.
    if contents.tensors.iter().any(Tensor::is_binary) {
        contents.tensors.retain(Tensor::is_binary);
    }
    Ok(contents)
}

fn find_stack<'t>(contents: &'t Contents) -> Result<Stack<'t>> {
    let names: Vec<&str> = contents.tensors.iter().map(|tensor| tensor.name.as_str()).collect();
    if let Some(family) = names::family_of(&names) {
        fail!(BadFile, "these are {} weights, and their config.json is missing. Load them together.", family.name);
    }
    let Some(stack) = Stack::find(&contents.tensors) else {
        fail!(BadFile, "no encoder layers were found. Save the model's state_dict; import attention maps as attention.")
    };
    refuse_foreign(&names, &stack)?;
    stack.check()?;
    Ok(stack)
}

fn refuse_foreign(names: &[&str], stack: &Stack) -> Result<()> {
    // Some encoders call their only attention module by the name that PyTorch's decoder gives its second.
    let has_self_attention = stack.fullest().iter().any(|(name, _)| name.starts_with("self_attn"));
    for name in names {
        let Some(&(addition, _)) = FOREIGN.iter().find(|(_, parts)| parts.iter().any(|part| name.contains(part)))
        else {
            continue;
        };
        let is_in_encoder = name.starts_with(stack.prefix) || !is_aside(name);
        if is_in_encoder && (addition != CROSS_ATTENTION || has_self_attention) {
            return Err(unsupported(format!("{name} belongs to {addition}")));
        }
    }
    Ok(())
}

/// The roles that the names give, and the first name that gives none or repeats one.
fn known_roles<'t>(stack: &Stack<'t>) -> (Roles, Option<&'t str>) {
    let mut known = Roles::new();
    let mut first_unknown = None;
    for &(name, _) in stack.fullest() {
        match roles::known(name) {
            Some(role) if !known.values().any(|taken| *taken == role) => {
                known.insert(name.to_owned(), role);
            }
            _ => first_unknown = first_unknown.or(Some(name)),
        }
    }
    (known, first_unknown)
}

pub fn load(files: &[File], options: &Options, roles: Option<&Roles>) -> Result<Checkpoint> {
    let gathered = gather(files)?;
    let mut checkpoint = load_gathered(&gathered, options, roles).map_err(|error| error.in_file(&gathered.source))?;
    checkpoint.unused.extend(gathered.passed_over);
    Ok(checkpoint)
}

fn load_gathered(gathered: &Gathered, options: &Options, given: Option<&Roles>) -> Result<Checkpoint> {
    let stack = find_stack(&gathered.contents)?;
    let roles = match given {
        Some(roles) => checked_roles(roles, &stack)?,
        None => roles_from_names(&stack, &gathered.source)?,
    };
    let is_json = formats::extension(&gathered.source) == "json";
    build::build(&gathered.contents, &stack, &roles, options, is_json)
}

fn roles_from_names(stack: &Stack, source: &str) -> Result<Roles> {
    let (known, first_unknown) = known_roles(stack);
    let Some(unknown) = first_unknown else { return Ok(known) };
    if roles::is_complete(&known) {
        return Err(unsupported(format!("each layer has {unknown} besides an encoder's usual tensors")));
    }
    fail!(MissingOption, "{source}: names such as {unknown} are not known, so their roles must be given.")
}

/// The user's roles, without the tensors to ignore.
fn checked_roles(given: &Roles, stack: &Stack) -> Result<Roles> {
    let mut used = Roles::new();
    for &(name, _) in stack.fullest() {
        let Some(role) = given.get(name) else { fail!(MissingOption, "{name} has not been given a role.") };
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
    let gathered = gather(files)?;
    let stack = find_stack(&gathered.contents).map_err(|error| error.in_file(&gathered.source))?;
    let (known, first_unknown) = known_roles(&stack);
    if first_unknown.is_none() {
        return Ok(None);
    }
    let proposed = if roles::is_complete(&known) { known } else { guess::guess(stack.fullest()) };
    let mut tensors = Vec::new();
    for &(name, tensor) in stack.fullest() {
        let role = proposed.get(name).map_or(roles::IGNORE, String::as_str);
        tensors.push(Proposed { name: name.to_owned(), shape: tensor.shape.clone(), role: role.to_owned() });
    }
    Ok(Some(Proposal { layers: stack.layers.len(), tensors }))
}
