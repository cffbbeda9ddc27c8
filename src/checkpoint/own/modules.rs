//! Groups a layer's tensors into linear layers and norms, by their names and shapes.

use super::names::{self, Part, mentions};
use super::stack::Layer;
use crate::checkpoint::plan::squeezed;
use crate::formats::Tensor;

/// A weight and its bias. Either may be missing.
#[derive(Debug, Clone, Default)]
pub struct Module {
    pub name: String,
    /// The names of its tensors within the layer.
    pub tensors: Vec<(String, Part)>,
    /// The weight's shape without its axes of size 1.
    pub shape: Option<Vec<usize>>,
    /// Whether the weight is used as `x @ W`, going by its name.
    pub is_bare: bool,
}

impl Module {
    pub fn is_matrix(&self) -> bool {
        self.shape.as_ref().is_some_and(|shape| shape.len() == 2)
    }

    /// Whether it could be the norm of states this wide. Some norms have one gain for all features.
    pub fn could_be_norm(&self, width: usize) -> bool {
        let has_ending = self.tensors.iter().any(|(tensor, _)| *tensor != self.name);
        match self.shape.as_deref() {
            Some([length]) => *length == width && (has_ending || names::is_norm(&self.name)),
            Some([]) => names::is_norm(&self.name),
            _ => false,
        }
    }
}

/// The layer's modules in the file's order, without its buffers.
pub fn of(layer: &Layer) -> Vec<Module> {
    let mut modules: Vec<Module> = Vec::new();
    for (name, tensor) in layer {
        if is_buffer(name, tensor) {
            continue;
        }
        let (module_name, part) = names::split(name);
        let has_room = |module: &Module| module.tensors.iter().all(|(_, taken)| *taken != part);
        let found = modules.iter().position(|module| module.name == module_name && has_room(module));
        let index = found.unwrap_or_else(|| {
            modules.push(Module { name: module_name, ..Module::default() });
            modules.len() - 1
        });
        let module = &mut modules[index];
        module.tensors.push((name.clone(), part));
        if part == Part::Weight {
            module.shape = Some(squeezed(&tensor.shape));
            module.is_bare = is_bare(tensor);
        }
    }
    modules
}

/// PyTorch's modules call it `weight` and store outputs × inputs; a bare `Wq` is used as `x @ Wq`.
pub fn is_bare(tensor: &Tensor) -> bool {
    !tensor.name.ends_with("weight")
}

/// Whether it is a constant that the code could as well compute, and no parameter.
pub fn is_buffer(name: &str, tensor: &Tensor) -> bool {
    is_mask(name, tensor) || is_rotary_table(name) || name.ends_with("masked_bias")
}

pub fn is_mask(name: &str, tensor: &Tensor) -> bool {
    let is_square = matches!(squeezed(&tensor.shape)[..], [rows, cols] if rows == cols);
    let is_parameter = name.ends_with("weight");
    // GPT-2 calls its triangle "bias".
    let has_name = mentions(name, &["mask", "tril", "triu", "causal"]) || name.ends_with("attn.bias");
    is_square && has_name && !is_parameter
}

pub fn is_rotary_table(name: &str) -> bool {
    let is_parameter = name.ends_with("weight") || name.ends_with("bias");
    let has_name = mentions(name, &["rotary", "rope"]) || name.contains("inv_freq") || name.contains("freqs_c");
    has_name && !is_parameter
}
