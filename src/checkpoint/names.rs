//! Matches the tensor names of a family's checkpoint with the encoder's slots.

use std::collections::BTreeMap;

use super::description::Description;
use super::families::{FAMILIES, Family, LayerNames};
use super::plan::{Plan, Target, slot_in_layer};
use super::{copies, unsupported};
use crate::config::Output;
use crate::error::{Result, fail};
use crate::language::t;
use crate::model::{DECODER_PREFIX, Encoder};

const WORD_TABLE: &str = "tokens.embedding";

/// Where a checkpoint keeps the model's body, which is all but the task head.
struct Body<'n> {
    /// What comes before every name of the body, such as "bert.". It may be empty.
    prefix: &'n str,
    layer_names: &'static LayerNames,
}

/// The encoder or the decoder.
struct Stack<'a> {
    /// What comes before our names of its slots.
    our_prefix: &'static str,
    outer: &'static [(&'static str, &'static str)],
    layer_names: &'a LayerNames,
    layers: usize,
}

/// Gives every slot its tensor. It fails if a tensor is missing, or if the body has one too many.
pub fn plan(description: &Description, encoder: &Encoder, stored_names: &[&str]) -> Result<Plan> {
    let stored_by_modern: BTreeMap<String, &str> = stored_names.iter().map(|&name| (modern(name), name)).collect();
    let body = find_body(description.family, stored_names)?;

    let family = description.family;
    let stacks = stacks(family, body.layer_names, encoder);
    let mut targets = Vec::new();
    for stack in &stacks {
        targets.extend(outer_targets(family, stack, encoder));
        targets.extend(layer_targets(description, stack, encoder));
    }
    let mut plan = output_targets(family, encoder);
    for (name, target) in targets {
        let find = |name: &str| stored_by_modern.get(&format!("{}{name}", body.prefix));
        let aliases = if name == family.outer[0].0 { family.first_table_aliases } else { &[] };
        let under_head = || tied_head(description, stored_names).filter(|_| target.slot.name.ends_with(WORD_TABLE));
        let in_body = find(&name).or_else(|| aliases.iter().find_map(|alias| find(alias)));
        let Some(stored) = in_body.copied().or_else(under_head) else {
            fail!(BadFile, "it lacks {prefix}{name}, which config.json promises.", prefix = body.prefix, name)
        };
        plan.insert(stored.to_owned(), target);
    }
    for &stored in stored_by_modern.values() {
        if !plan.contains_key(stored) {
            check_left_over(stored, body.prefix, family, &stacks)?;
        }
    }
    Ok(plan)
}

/// The stored matrix that scores the vocabulary, if config.json ties it to the table of words.
/// safetensors' `save_model` keeps just one of their two names.
fn tied_head<'n>(description: &Description, stored_names: &[&'n str]) -> Option<&'n str> {
    let family = description.family;
    let is_tied = description.settings.get_or("tie_word_embeddings", family.ties_by_default).ok()?;
    let is_head = |name: &&str| {
        let mut over_words = family.heads.iter().filter(|form| form.kind.answers_with_tokens());
        let is_task_head = over_words.any(|form| name.strip_suffix(".weight") == Some(form.output));
        is_task_head || family.decoder.is_some_and(|decoder| decoder.output == *name)
    };
    stored_names.iter().copied().find(is_head).filter(|_| is_tied)
}

/// Whether the table of words is stored under a name of its own.
pub fn has_word_table(family: &Family, stored_names: &[&str]) -> bool {
    let outer = family.outer.iter().chain(family.decoder.into_iter().flat_map(|decoder| decoder.outer));
    let own_names = outer.filter(|(_, ours)| *ours == WORD_TABLE).map(|(theirs, _)| theirs);
    let is_stored = |table: &&str| stored_names.iter().any(|name| prefix_before(name, table).is_some());
    own_names.chain(family.first_table_aliases).any(is_stored)
}

fn stacks<'a>(family: &'a Family, layer_names: &'a LayerNames, encoder: &Encoder) -> Vec<Stack<'a>> {
    let config = &encoder.config;
    let mut stacks = vec![Stack { our_prefix: "", outer: family.outer, layer_names, layers: config.layers }];
    if let (Some(table), Some(decoder)) = (family.decoder, &config.architecture.decoder) {
        let layer_names = &table.layer_names;
        stacks.push(Stack { our_prefix: DECODER_PREFIX, outer: table.outer, layer_names, layers: decoder.layers });
    }
    stacks
}

/// The family that bare weights belong to, if any.
pub fn family_of(names: &[&str]) -> Option<&'static Family> {
    FAMILIES.iter().filter(|family| !family.has_common_names).find(|family| {
        let (first_table, _) = family.outer[0];
        let has_table = names.iter().any(|name| prefix_before(name, first_table).is_some());
        has_table && !bodies(family, names).is_empty()
    })
}

/// Checkpoints converted from TensorFlow call a norm's parts gamma and beta.
pub fn modern(name: &str) -> String {
    name.replace("LayerNorm.gamma", "LayerNorm.weight").replace("LayerNorm.beta", "LayerNorm.bias")
}

fn prefix_before<'n>(name: &'n str, end: &str) -> Option<&'n str> {
    name.strip_suffix(end).filter(|prefix| prefix.is_empty() || prefix.ends_with('.'))
}

/// The name of layer 0's query weight, without a prefix.
fn first_query(layer_names: &LayerNames) -> String {
    let (module, _) = layer_names.modules[0];
    format!("{}.0.{module}.weight", layer_names.path)
}

/// Each body of this family among the names. Its first query shows its prefix.
fn bodies<'n>(family: &Family, names: &[&'n str]) -> Vec<Body<'n>> {
    let mut bodies = Vec::new();
    for layer_names in family.layer_names {
        let query = first_query(layer_names);
        for prefix in names.iter().filter_map(|name| prefix_before(name, &query)) {
            bodies.push(Body { prefix, layer_names });
        }
    }
    bodies
}

fn find_body<'n>(family: &Family, names: &[&'n str]) -> Result<Body<'n>> {
    let mut bodies = bodies(family, names);
    let prefixes: Vec<&str> = bodies.iter().map(|body| body.prefix).collect();
    match prefixes[..] {
        [_] => Ok(bodies.remove(0)),
        [first, second, ..] => match copies::main_prefix(&prefixes) {
            Some(index) => Ok(bodies.remove(index)),
            None => Err(unsupported(t!("it holds two models, under \"{first}\" and \"{second}\"", first, second))),
        },
        [] => {
            let query = first_query(&family.layer_names[0]);
            fail!(
                BadFile,
                "it lacks {query}, so it is not the {name} model that config.json describes.",
                query,
                name = family.name
            )
        }
    }
}

/// The tensors around the layers, by their names without a prefix.
fn outer_targets(family: &Family, stack: &Stack, encoder: &Encoder) -> Vec<(String, Target)> {
    let mut targets = Vec::new();
    for (theirs, ours) in stack.outer {
        for part in ["", ".weight", ".bias"] {
            let Some(slot) = encoder.parts.layout.slot(&format!("{}{ours}{part}", stack.our_prefix)) else { continue };
            let mut target = Target::new(slot.clone());
            if *ours == "tokens.positions" {
                target.rows_before = family.unused_positions;
            }
            if *ours == "tokens.positions"
                && let Some(padding_id) = encoder.config.architecture.id_without_position
            {
                // Their table has the padding's row at the padding's id. No token reaches the rows before it.
                target.rows_before = padding_id as usize + 1;
                target.last_row_before = encoder.parts.layout.slot("tokens.padding_position").cloned();
            }
            targets.push((format!("{theirs}{part}"), target));
        }
    }
    targets
}

/// The decoder's last matrix and its bias, if the files hold them. They are outside the body, and have no prefix.
fn output_targets(family: &Family, encoder: &Encoder) -> Plan {
    let mut plan = Plan::new();
    let (Some(table), Some(decoder)) = (family.decoder, &encoder.config.architecture.decoder) else { return plan };
    let matrix = (decoder.output == Output::Own).then_some(table.output);
    for (theirs, ours) in [(matrix, "output.weight"), (table.output_bias, "output.bias")] {
        let slot = encoder.parts.layout.slot(&format!("{DECODER_PREFIX}{ours}"));
        if let (Some(theirs), Some(slot)) = (theirs, slot) {
            plan.insert(theirs.to_owned(), Target::new(slot.clone()));
        }
    }
    plan
}

/// The tensors of every layer, by their names without a prefix.
fn layer_targets(description: &Description, stack: &Stack, encoder: &Encoder) -> Vec<(String, Target)> {
    let names = stack.layer_names;
    let mut modules = names.modules.to_vec();
    if encoder.config.architecture.gated && !names.if_gated.is_empty() {
        modules.retain(|&(_, ours)| ours != "up" && ours != "down");
        modules.extend(names.if_gated);
    }
    let mut targets = Vec::new();
    for layer in 0..stack.layers {
        let our_layer = format!("{}layers.{layer}", stack.our_prefix);
        for (theirs, ours) in &modules {
            for part in ["", ".weight", ".bias"] {
                let role = format!("{ours}{part}");
                if description.zero.contains(&role.as_str()) {
                    continue;
                }
                let Some(slot) = slot_in_layer(encoder, &our_layer, &role) else { continue };
                let transposed = description.family.transposed && slot.cols > 1;
                let name = format!("{}.{layer}.{theirs}{part}", names.path);
                targets.push((name, Target { transposed, ..Target::new(slot) }));
            }
        }
    }
    targets
}

/// Refuses a tensor that fills no slot, unless it belongs to a task head or does not affect the output.
fn check_left_over(stored: &str, prefix: &str, family: &Family, stacks: &[Stack]) -> Result<()> {
    // A task head lies outside the prefix or, if there is none, under a name that the body does not use.
    let Some(name) = stored.strip_prefix(prefix) else { return Ok(()) };
    let root = first_key(name);
    let has_root = |stack: &Stack| {
        root == first_key(stack.layer_names.path) || stack.outer.iter().any(|(theirs, _)| first_key(theirs) == root)
    };
    let is_of_decoder = family.decoder.is_some_and(|decoder| root == first_key(decoder.layer_names.path));
    if !stacks.iter().any(has_root) && (prefix.is_empty() || is_of_decoder) {
        return Ok(());
    }
    if family.ignored.iter().any(|part| name.contains(part)) {
        return Ok(());
    }
    for Stack { layer_names, layers, .. } in stacks {
        if layer_number(name, layer_names).is_some_and(|layer| layer >= *layers) {
            fail!(BadFile, "it has {stored}, but config.json says {layers} layers.", stored, layers);
        }
    }
    Err(unsupported(t!("{stored} is not a part of {name}", stored, name = family.name)))
}

fn first_key(name: &str) -> &str {
    name.split('.').next().unwrap_or(name)
}

fn layer_number(name: &str, layer_names: &LayerNames) -> Option<usize> {
    let after_path = name.strip_prefix(layer_names.path)?.strip_prefix('.')?;
    first_key(after_path).parse().ok()
}
