//! Matches the tensor names of a family's checkpoint with the encoder's slots.

use std::collections::BTreeMap;

use super::description::Description;
use super::families::{FAMILIES, Family, LayerNames};
use super::plan::{Plan, Target, layer_slot};
use super::{copies, unsupported};
use crate::error::{Result, fail};
use crate::model::Encoder;

/// Where a checkpoint keeps the model's body, which is all but the task head.
struct Body<'n> {
    /// What comes before every name of the body, such as "bert.". It may be empty.
    prefix: &'n str,
    layer_names: &'static LayerNames,
}

/// Gives every slot its tensor. It fails if a tensor is missing, or if the body has one too many.
pub fn plan(description: &Description, encoder: &Encoder, stored_names: &[&str]) -> Result<Plan> {
    let stored_by_modern: BTreeMap<String, &str> = stored_names.iter().map(|&name| (modern(name), name)).collect();
    let body = find_body(description.family, stored_names)?;

    let mut targets = outer_targets(description.family, encoder);
    targets.extend(layer_targets(description, body.layer_names, encoder));
    let mut plan = Plan::new();
    for (name, target) in targets {
        let name = format!("{}{name}", body.prefix);
        let Some(&stored) = stored_by_modern.get(&name) else {
            fail!(BadFile, "it lacks {name}, which config.json promises.")
        };
        plan.insert(stored.to_owned(), target);
    }
    for &stored in stored_by_modern.values() {
        if !plan.contains_key(stored) {
            check_left_over(stored, &body, description.family, encoder.config.layers)?;
        }
    }
    Ok(plan)
}

/// The family that bare weights belong to, if any.
pub fn family_of(names: &[&str]) -> Option<&'static Family> {
    FAMILIES.iter().find(|family| {
        let (first_table, _) = family.outer[0];
        let has_table = names.iter().any(|name| prefix_before(name, first_table).is_some());
        has_table && !bodies(family, names).is_empty()
    })
}

/// Checkpoints converted from TensorFlow call a norm's parts gamma and beta.
fn modern(name: &str) -> String {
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
            None => Err(unsupported(format!("it holds two models, under \"{first}\" and \"{second}\""))),
        },
        [] => {
            let query = first_query(&family.layer_names[0]);
            fail!(BadFile, "it lacks {query}, so it is not the {} model that config.json describes.", family.name)
        }
    }
}

/// The tensors around the layers, by their names without a prefix.
fn outer_targets(family: &Family, encoder: &Encoder) -> Vec<(String, Target)> {
    let mut targets = Vec::new();
    for (theirs, ours) in family.outer {
        for part in ["", ".weight", ".bias"] {
            let Some(slot) = encoder.parts.layout.slot(&format!("{ours}{part}")) else { continue };
            let mut target = Target::new(slot.clone());
            if *ours == "tokens.positions"
                && let Some(padding_id) = encoder.config.extras.id_without_position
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

/// The tensors of every layer, by their names without a prefix.
fn layer_targets(description: &Description, names: &LayerNames, encoder: &Encoder) -> Vec<(String, Target)> {
    let mut targets = Vec::new();
    for layer in 0..encoder.config.layers {
        for (theirs, ours) in names.modules {
            for part in ["weight", "bias"] {
                let role = format!("{ours}.{part}");
                if description.zero.contains(&role.as_str()) {
                    continue;
                }
                let Some(slot) = layer_slot(encoder, layer, &role) else { continue };
                let transposed = description.family.transposed && slot.cols > 1;
                let name = format!("{}.{layer}.{theirs}.{part}", names.path);
                targets.push((name, Target { transposed, ..Target::new(slot) }));
            }
        }
    }
    targets
}

/// Refuses a tensor that fills no slot, unless it belongs to a task head or does not affect the output.
fn check_left_over(stored: &str, body: &Body, family: &Family, layers: usize) -> Result<()> {
    // A task head lies outside the prefix or, if there is none, under a name that the body does not use.
    let Some(name) = stored.strip_prefix(body.prefix) else { return Ok(()) };
    let root = first_key(name);
    let has_root_of_body =
        root == first_key(body.layer_names.path) || family.outer.iter().any(|(theirs, _)| first_key(theirs) == root);
    if body.prefix.is_empty() && !has_root_of_body {
        return Ok(());
    }
    if family.ignored.iter().any(|part| name.contains(part)) {
        return Ok(());
    }
    if layer_number(name, body.layer_names).is_some_and(|layer| layer >= layers) {
        fail!(BadFile, "it has {stored}, but config.json says {layers} layers.");
    }
    Err(unsupported(format!("{stored} is not a part of {}", family.name)))
}

fn first_key(name: &str) -> &str {
    name.split('.').next().unwrap_or(name)
}

fn layer_number(name: &str, layer_names: &LayerNames) -> Option<usize> {
    let after_path = name.strip_prefix(layer_names.path)?.strip_prefix('.')?;
    first_key(after_path).parse().ok()
}
