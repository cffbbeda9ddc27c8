//! Writes a user's tensors into an encoder, each as its role says.

use super::roles::{self, BOTH_NORMS, BY_HEAD, NORMS, ROLES, Roles};
use super::sizes::{Sizes, with_role};
use super::stack::Layer;
use crate::checkpoint::plan::{Target, layer_slot};
use crate::error::{Result, ensure, fail};
use crate::formats::Tensor;
use crate::kernel::Matrix;
use crate::model::Encoder;
use crate::nn::{Role, Slot};

/// What a layer leaves out is an identity: a gain of one, a bias of zero, an output projection that changes nothing.
pub fn identities(encoder: &mut Encoder, roles: &Roles) {
    let lacks_output = !roles::has(roles, "output", "weight");
    for slot in encoder.parts.layout.slots.clone() {
        let values = if slot.role == Role::Gain {
            vec![1.0; slot.len()]
        } else if lacks_output && slot.name.ends_with("attention.output.weight") {
            Matrix::from_fn(slot.rows, slot.cols, |row, col| f32::from(row == col)).data
        } else {
            continue;
        };
        Target::new(slot).write(encoder, 0, &values);
    }
}

pub fn layer(encoder: &mut Encoder, index: usize, tensors: &Layer, roles: &Roles, sizes: &Sizes) -> Result<()> {
    for role in ROLES {
        let Some((module, part)) = role.split_once('.') else { continue };
        let sources = with_role(tensors, roles, role);
        if sources.is_empty() {
            continue;
        }
        let slot_of = |member: &str| layer_slot(encoder, index, &format!("{member}.{part}"));
        let slots: Vec<Slot> = roles::members(module).into_iter().filter_map(slot_of).collect();
        if module == BOTH_NORMS || NORMS.contains(&module) {
            for slot in slots {
                norm(encoder, slot, sources[0])?;
            }
        } else if let (Some(heads), "query" | "key" | "value", [slot]) = (sizes.heads_sharing, module, &slots[..]) {
            shared_by_heads(encoder, slot, sources[0], heads, sizes)?;
        } else if !slots.is_empty() {
            let groups = if module == BY_HEAD { encoder.config.key_heads() } else { 1 };
            linear(encoder, &slots, &sources, groups, sizes)?;
        }
    }
    Ok(())
}

/// A norm's gain or shift. Some norms have one number for all features.
pub fn norm(encoder: &mut Encoder, slot: Slot, tensor: &Tensor) -> Result<()> {
    if tensor.len() != 1 {
        return Target::new(slot).fill(encoder, tensor);
    }
    let values = tensor.values()?.repeat(slot.len());
    Target::new(slot).write(encoder, 0, &values);
    Ok(())
}

/// Stacks the sources' rows, and deals them out to the slots: a share to each slot in turn, once for each group.
fn linear(encoder: &mut Encoder, slots: &[Slot], sources: &[&Tensor], groups: usize, sizes: &Sizes) -> Result<()> {
    let inputs = slots[0].cols;
    let outputs: usize = slots.iter().map(|slot| slot.rows).sum();
    ensure!(
        outputs.is_multiple_of(sources.len()),
        BadFile,
        "{name} is one of {count} like it, and they cannot share {outputs} outputs.",
        name = sources[0].name,
        count = sources.len(),
        outputs
    );
    let mut share = slots[0].clone();
    share.rows = outputs / sources.len();

    let mut values = Vec::with_capacity(outputs * inputs);
    for tensor in sources {
        values.extend(read(tensor, &share, sizes)?.data);
    }

    let mut rest = &values[..];
    for group in 0..groups {
        for slot in slots {
            let count = slot.len() / groups;
            let (now, later) = rest.split_at(count);
            Target::new(slot.clone()).write(encoder, group * count, now);
            rest = later;
        }
    }
    Ok(())
}

/// A tensor as outputs × inputs, which must be the shape of `slot`.
fn read(tensor: &Tensor, slot: &Slot, sizes: &Sizes) -> Result<Matrix> {
    let transposed = slot.role == Role::Weight && sizes.is_transposed(tensor, slot.cols);
    Target { transposed, ..Target::new(slot.clone()) }.check(&tensor.name, &tensor.shape, tensor.element)?;
    if transposed {
        Ok(Matrix::new(slot.cols, slot.rows, tensor.values()?).view().transpose().to_matrix())
    } else {
        Ok(Matrix::new(slot.rows, slot.cols, tensor.values()?))
    }
}

/// One small matrix that each head applies to its own slice is the same as copies of it down the diagonal.
fn shared_by_heads(encoder: &mut Encoder, slot: &Slot, tensor: &Tensor, heads: usize, sizes: &Sizes) -> Result<()> {
    let is_matrix = slot.role == Role::Weight;
    let mut of_one_head = slot.clone();
    of_one_head.rows = slot.rows / heads;
    of_one_head.cols = if is_matrix { slot.cols / heads } else { 1 };
    let small = read(tensor, &of_one_head, sizes)?;
    let mut whole = Matrix::zeros(slot.rows, slot.cols);
    for head in 0..heads {
        whole.add_at(head * small.rows, if is_matrix { head * small.cols } else { 0 }, &small);
    }
    Target::new(slot.clone()).write(encoder, 0, &whole.data);
    Ok(())
}

/// The rows of a table, which may have axes of size 1 for broadcasting.
pub fn rows(table: &Tensor, width: usize) -> usize {
    table.len() / width
}

/// A table from its row `first` on. A stored table of positions may be longer than any input.
pub fn table(encoder: &mut Encoder, slot: Slot, tensor: &Tensor, first: usize) -> Result<()> {
    let Some(rows_after) = rows(tensor, slot.cols).checked_sub(first + slot.rows) else {
        fail!(
            BadFile,
            "{name} has shape {shape}, which is too few rows for its role.",
            name = tensor.name,
            shape = format!("{:?}", tensor.shape)
        )
    };
    Target { rows_before: first, rows_after, ..Target::new(slot) }.fill(encoder, tensor)
}
