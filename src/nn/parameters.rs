//! Named parameters. Layers hold ids; the values live in one store, and gradients in another like it.

use crate::kernel::{Packed, add_scaled};
use crate::limits;

/// One array in the store.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Id(usize);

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
    first_row: usize,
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
    fn index(&self, row: usize, col: usize) -> usize {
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

    /// Fits a store to this layout, which may have gained or lost arrays at its end. New ones are zeros.
    pub fn resize(&self, Weights(stored): &mut Weights) {
        stored.truncate(self.arrays.len());
        for array in &self.arrays[stored.len()..] {
            stored.push(vec![0.0; array.stored_len()]);
        }
    }

    /// A store of zeros.
    pub fn allocate(&self) -> Weights {
        Weights(self.arrays.iter().map(|array| vec![0.0; array.stored_len()]).collect())
    }
}

/// A value for each parameter.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Weights(pub Vec<Vec<f32>>);

impl std::ops::Index<Id> for Weights {
    type Output = [f32];

    fn index(&self, id: Id) -> &[f32] {
        &self.0[id.0]
    }
}

impl Weights {
    /// A slot's values, row by row.
    pub fn read(&self, slot: &Slot) -> Vec<f32> {
        let array = &self[slot.id];
        let mut values = Vec::with_capacity(slot.len());
        for row in 0..slot.rows {
            values.extend((0..slot.cols).map(|col| array[slot.index(row, col)]));
        }
        values
    }

    /// Writes part of a slot from its `start`-th value on, counting row by row, or column by column if `transposed`.
    pub fn write(&mut self, slot: &Slot, mut start: usize, mut values: &[f32], transposed: bool) {
        let array = &mut self.0[slot.id.0];
        if slot.role != Role::Weight && !transposed {
            let first = slot.index(0, 0) + start;
            array[first..first + values.len()].copy_from_slice(values);
            return;
        }
        let line_length = if transposed { slot.rows } else { slot.cols };
        while !values.is_empty() {
            let line = start / line_length;
            let offset = start % line_length;
            let written;
            if !transposed && offset == 0 && values.len() >= line_length {
                // Nearly all of a checkpoint goes this way, in whole rows.
                written = values.len() / line_length * line_length;
                Packed::write_columns(array, slot.cols, slot.first_row + line, &values[..written]);
            } else {
                written = values.len().min(line_length - offset);
                for (at, &value) in (offset..).zip(&values[..written]) {
                    let index = if transposed { slot.index(at, line) } else { slot.index(line, at) };
                    array[index] = value;
                }
            }
            start += written;
            values = &values[written..];
        }
    }
}

/// The loss's derivative by each parameter. An array is allocated when it is first touched.
#[derive(Debug)]
pub struct Gradients(pub Weights);

impl Gradients {
    pub fn new(weights: &Weights) -> Self {
        Self(Weights(vec![Vec::new(); weights.0.len()]))
    }

    pub fn of(&mut self, id: Id, weights: &Weights) -> &mut [f32] {
        let Weights(arrays) = &mut self.0;
        let array = &mut arrays[id.0];
        array.resize(weights[id].len(), 0.0);
        array
    }

    /// Adds those of other samples.
    pub fn add(&mut self, other: &Self) {
        let Weights(sums) = &mut self.0;
        let Weights(arrays) = &other.0;
        for (sum, array) in sums.iter_mut().zip(arrays) {
            if !array.is_empty() {
                sum.resize(array.len(), 0.0);
                add_scaled(sum, 1.0, array);
            }
        }
    }

    /// The sum of squares over one layer's parameters, or with `None` over those outside the layers.
    pub fn squared_norm(&self, layout: &Layout, layer: Option<usize>) -> f64 {
        let mut sum = 0.0;
        for slot in &layout.slots {
            // Slots that share an array count it once.
            if slot.first_row == 0 && slot.layer() == layer {
                for &value in &self.0[slot.id] {
                    sum += f64::from(value).powi(2);
                }
            }
        }
        sum
    }
}
