//! Named parameters. Layers hold ids, and the values live in one store.

use super::Weights;
use crate::error::Result;
use crate::kernel::{Array, Packed, Width};
use crate::language::t;
use crate::limits;

/// One array in the store.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Id(pub(super) usize);

/// What a parameter is for, which decides how it starts and how it is stored.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Role {
    /// A linear layer's matrix. The only role that is stored packed.
    Weight,
    Bias {
        inputs: usize,
    },
    Gain,
    Shift,
    Embedding,
    /// Other looked-up rows: positions, token types, the class token.
    Table,
    /// Linformer's projection along the sequence.
    Projection,
}

impl Role {
    /// Nearly all of a model is in these, so only they are ever kept in 16 bits.
    pub fn is_large(self) -> bool {
        matches!(self, Self::Weight | Self::Embedding)
    }
}

/// A parameter as files know it: `rows` × `cols`, a weight being outputs × inputs as in PyTorch.
///
/// Several slots can be bands of one array, as query, key and value are.
#[derive(Debug, Clone)]
pub struct Slot {
    pub name: String,
    pub role: Role,
    pub rows: usize,
    pub cols: usize,
    pub id: Id,
    pub(super) first_row: usize,
}

impl Slot {
    pub fn len(&self) -> usize {
        self.rows * self.cols
    }

    /// `[rows]` for a vector, else `[rows, cols]`.
    pub fn shape(&self) -> Vec<usize> {
        match self.role {
            Role::Bias { .. } | Role::Gain | Role::Shift => vec![self.rows],
            _ => vec![self.rows, self.cols],
        }
    }

    /// The layer that it belongs to, if any.
    pub fn layer(&self) -> Option<usize> {
        let path = self.name.strip_prefix("layers.")?;
        let (layer, _) = path.split_once('.')?;
        layer.parse().ok()
    }

    #[inline]
    pub(super) fn index(&self, row: usize, col: usize) -> usize {
        match self.role {
            Role::Weight => Packed::index(self.cols, col, self.first_row + row),
            _ => (self.first_row + row) * self.cols + col,
        }
    }
}

/// The names and shapes of a model's parameters. Building it allocates none of them.
#[derive(Debug, Default)]
pub struct Layout {
    pub slots: Vec<Slot>,
    arrays: Vec<ArrayShape>,
    /// What is put before the name of each slot that is added.
    pub prefix: &'static str,
}

#[derive(Debug, PartialEq)]
struct ArrayShape {
    role: Role,
    rows: usize,
    cols: usize,
}

impl ArrayShape {
    fn stored_len(&self) -> usize {
        match self.role {
            Role::Weight => Packed::len(self.cols, self.rows),
            _ => self.rows * self.cols,
        }
    }
}

impl Layout {
    pub fn add(&mut self, name: String, role: Role, rows: usize, cols: usize) -> Id {
        self.add_stacked([(name, rows)], role, cols)
    }

    /// The same for a parameter that several layers use. Only the first of them adds it.
    pub fn add_shared(&mut self, name: String, role: Role, rows: usize, cols: usize) -> Id {
        match self.slot(&format!("{}{name}", self.prefix)) {
            Some(slot) => slot.id,
            None => self.add(name, role, rows, cols),
        }
    }

    /// One array that holds a band of rows under each name.
    pub fn add_stacked(&mut self, bands: impl IntoIterator<Item = (String, usize)>, role: Role, cols: usize) -> Id {
        let id = Id(self.arrays.len());
        let mut first_row = 0;
        for (name, rows) in bands {
            let name = format!("{}{name}", self.prefix);
            self.slots.push(Slot { name, role, rows, cols, id, first_row });
            first_row += rows;
        }
        self.arrays.push(ArrayShape { role, rows: first_row, cols });
        id
    }

    pub fn slot(&self, name: &str) -> Option<&Slot> {
        self.slots.iter().find(|slot| slot.name == name)
    }

    /// A slot and those after it in the same array, as one.
    pub fn stacked_from(&self, slot: &Slot) -> Slot {
        Slot { rows: self.arrays[slot.id.0].rows - slot.first_row, ..slot.clone() }
    }

    /// Whether one store of weights suits both layouts.
    pub fn has_arrays_of(&self, other: &Self) -> bool {
        self.arrays == other.arrays
    }

    /// The number of parameters in the slots that pass `filter`.
    pub fn count(&self, filter: impl Fn(&Slot) -> bool) -> u64 {
        let mut count: u64 = 0;
        for slot in self.slots.iter().filter(|slot| filter(slot)) {
            count = count.saturating_add(limits::product(&[slot.rows, slot.cols]));
        }
        count
    }

    /// The bytes of a store whose large arrays have this width.
    pub fn bytes(&self, width: Width) -> u64 {
        let large = self.count(|slot| slot.role.is_large());
        let small = self.count(|slot| !slot.role.is_large());
        large.saturating_mul(width.bytes()).saturating_add(small.saturating_mul(4))
    }

    /// Refuses an array that could not be allocated in one piece.
    pub fn check_arrays(&self) -> Result<()> {
        for slot in &self.slots {
            let array = &self.arrays[slot.id.0];
            let bytes = limits::product(&[4, array.rows, array.cols]);
            limits::check_bytes(&t!("As f32, {name}", name = slot.name), bytes, 4 * limits::ARRAY_VALUES)?;
        }
        Ok(())
    }

    /// Fits a store to this layout, which may have gained or lost arrays at its end. New ones are zeros.
    pub fn resize(&self, weights: &mut Weights) {
        weights.arrays.truncate(self.arrays.len());
        for shape in &self.arrays[weights.arrays.len()..] {
            let width = if shape.role.is_large() { weights.width } else { Width::F32 };
            weights.arrays.push(Array::zeros(shape.stored_len(), width));
        }
    }

    /// A store of zeros.
    pub fn allocate(&self, width: Width) -> Weights {
        let mut weights = Weights { arrays: Vec::new(), width };
        self.resize(&mut weights);
        weights
    }
}
