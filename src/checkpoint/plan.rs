//! Which tensor of a file fills which slot.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::unsupported;
use crate::error::{Result, ensure};
use crate::formats::{Element, Tensor};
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
}

impl Target {
    pub fn new(slot: Slot) -> Self {
        Self { slot, transposed: false, rows_before: 0, rows_after: 0 }
    }

    /// Checks a tensor before any of its values are read.
    pub fn check(&self, name: &str, shape: &[usize], element: Element) -> Result<()> {
        if !element.is_float() {
            return Err(unsupported(format!("{name} is quantised or not a float")));
        }
        let mut expected = self.slot.shape();
        expected[0] += self.rows_before + self.rows_after;
        if self.transposed {
            expected.reverse();
        }
        // A convolution's kernel has more axes than the linear layer that it equals.
        let flattened = shape.len() > 2 && [shape[0] as u64, limits::product(&shape[1..])] == widened(&expected)[..];
        let fits = flattened || squeezed(shape) == squeezed(&expected);
        ensure!(fits, BadFile, "{name} has shape {shape:?}, but the rest of the model needs {expected:?}.");
        Ok(())
    }

    /// Writes a run of the tensor's values, the first of which is its `start`-th.
    pub fn write(&self, encoder: &mut Encoder, start: usize, values: &[f32]) {
        let first = self.rows_before * self.slot.cols;
        let (from, to) = (start.max(first), (start + values.len()).min(first + self.slot.len()));
        if from < to {
            let values = &values[from - start..to - start];
            Arc::make_mut(&mut encoder.weights).write(&self.slot, from - first, values, self.transposed);
        }
    }

    /// Checks and writes a whole tensor.
    pub fn fill(&self, encoder: &mut Encoder, tensor: &Tensor) -> Result<()> {
        self.check(&tensor.name, &tensor.shape, tensor.element)?;
        tensor.decode(|start, values| self.write(encoder, start, values))
    }
}

fn widened(shape: &[usize]) -> Vec<u64> {
    shape.iter().map(|&size| size as u64).collect()
}

/// A shape without its axes of size 1.
pub fn squeezed(shape: &[usize]) -> Vec<usize> {
    shape.iter().copied().filter(|&size| size != 1).collect()
}

/// The target of each tensor that is yet to be read, by its name in the file.
pub type Plan = BTreeMap<String, Target>;

/// The role of query, key and value in one tensor.
pub const FUSED: &str = "qkv";

/// The slot for a role such as `up.weight` in one layer, if this encoder has it.
pub fn layer_slot(encoder: &Encoder, layer: usize, role: &str) -> Option<Slot> {
    let (module, part) = role.split_once('.')?;
    let (path, count) = match module {
        FUSED => ("attention.query".to_owned(), 3),
        "query" | "key" | "value" | "output" => (format!("attention.{module}"), 1),
        "up" | "down" => (format!("feed_forward.{module}"), 1),
        _ => (module.to_owned(), 1),
    };
    Some(encoder.parts.layout.slot(&format!("layers.{layer}.{path}.{part}"))?.stacked(count))
}
