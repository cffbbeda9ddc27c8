//! Which tensor of a file fills which slot.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::{unsupported, width};
use crate::error::{Result, ensure};
use crate::formats::{Element, Tensor};
use crate::kernel::Width;
use crate::language::t;
use crate::limits;
use crate::model::Encoder;
use crate::nn::Slot;

/// Where one tensor's values go.
#[derive(Debug, Clone)]
pub struct Target {
    pub slot: Slot,
    /// Whether the file has inputs × outputs.
    pub transposed: bool,
    /// Rows of the tensor that come before the slot's first.
    pub rows_before: usize,
    /// And after its last.
    pub rows_after: usize,
    /// A slot of its own for the last of the rows before.
    pub last_row_before: Option<Slot>,
}

impl Target {
    pub fn new(slot: Slot) -> Self {
        Self { slot, transposed: false, rows_before: 0, rows_after: 0, last_row_before: None }
    }

    /// Checks a tensor before any of its values are read.
    pub fn check(&self, name: &str, shape: &[usize], element: Element) -> Result<()> {
        if !element.is_float() {
            return Err(unsupported(t!("{name} is quantised or not a float", name)));
        }
        let mut expected = self.slot.shape();
        expected[0] += self.rows_before + self.rows_after;
        if self.transposed {
            expected.reverse();
        }
        let fits = squeezed(shape) == squeezed(&expected) || is_kernel_of(shape, &expected);
        ensure!(
            fits,
            BadFile,
            "{name} has shape {shape}, but the rest of the model needs {expected}.",
            name,
            shape = format!("{shape:?}"),
            expected = format!("{expected:?}")
        );
        Ok(())
    }

    /// Widens the slot's array if it would round such values. Some files keep a few tensors wider than the rest.
    pub fn make_room(&self, encoder: &mut Encoder, element: Element) -> Result<()> {
        let array = encoder.weights.array(self.slot.id);
        if array.width() != Width::F32 && array.width() != width::of(element) {
            limits::reserve(&self.slot.name, 4 * array.len() as u64, limits::WEIGHT_BYTES)?;
            Arc::make_mut(&mut encoder.weights).values_mut(self.slot.id);
        }
        Ok(())
    }

    /// Writes a run of the tensor's values, the first of which is its `start`-th.
    pub fn write(&self, encoder: &mut Encoder, start: usize, values: &[f32]) {
        let mut write_overlap = |slot: &Slot, slot_start: usize| {
            let from = start.max(slot_start);
            let to = (start + values.len()).min(slot_start + slot.len());
            if from < to {
                let overlap = &values[from - start..to - start];
                Arc::make_mut(&mut encoder.weights).write(slot, from - slot_start, overlap, self.transposed);
            }
        };
        write_overlap(&self.slot, self.rows_before * self.slot.cols);
        if let Some(slot) = &self.last_row_before {
            write_overlap(slot, (self.rows_before - 1) * self.slot.cols);
        }
    }

    /// Checks and writes a whole tensor.
    pub fn fill(&self, encoder: &mut Encoder, tensor: &Tensor) -> Result<()> {
        self.check(&tensor.name, &tensor.shape, tensor.element)?;
        self.make_room(encoder, tensor.element)?;
        tensor.decode(|start, values| self.write(encoder, start, values))
    }
}

/// A convolution's kernel has more axes than the matrix of the linear layer that it equals.
fn is_kernel_of(shape: &[usize], matrix: &[usize]) -> bool {
    let &[outputs, inputs] = matrix else { return false };
    shape.len() > 2 && shape[0] == outputs && limits::product(&shape[1..]) == inputs as u64
}

/// A shape without its axes of size 1.
pub fn squeezed(shape: &[usize]) -> Vec<usize> {
    shape.iter().copied().filter(|&size| size != 1).collect()
}

/// The target of each tensor that is yet to be read, by its name in the file.
pub type Plan = BTreeMap<String, Target>;

/// The role of query, key and value in one tensor.
pub const FUSED: &str = "qkv";
/// The role of a gated feed-forward network's two first projections in one tensor, the activated one first.
pub const FUSED_GATE: &str = "gate_up";

/// The slot for a role such as `up.weight` in one layer, if this encoder has it.
pub fn layer_slot(encoder: &Encoder, layer: usize, role: &str) -> Option<Slot> {
    slot_in_layer(encoder, &format!("layers.{layer}"), role)
}

/// The same for a layer that is given by our name for it, such as "decoder.layers.2".
pub fn slot_in_layer(encoder: &Encoder, layer: &str, role: &str) -> Option<Slot> {
    let (module, part) = role.split_once('.')?;
    let path = match module {
        FUSED => "attention.query".to_owned(),
        FUSED_GATE => "feed_forward.gate".to_owned(),
        "query" | "key" | "value" | "output" | "query_norm" | "key_norm" => format!("attention.{module}"),
        "gate" | "up" | "down" => format!("feed_forward.{module}"),
        "cross_query" | "cross_key" | "cross_value" | "cross_output" => module.replace("cross_", "cross_attention."),
        _ => module.to_owned(),
    };
    let layout = &encoder.parts.layout;
    let slot = layout.slot(&format!("{layer}.{path}.{part}"))?;
    // The key's and the value's weights follow the query's, and the other projection follows the gate.
    Some(if module == FUSED || module == FUSED_GATE { layout.stacked_from(slot) } else { slot.clone() })
}
