//! The store of a model's parameters, and the one like it for their gradients.

use std::borrow::Cow;

use super::{Id, Layout, Role, Slot};
use crate::kernel::{Array, Packed, Width, add_scaled, parallel};

/// A value for each parameter.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Weights {
    pub arrays: Vec<Array>,
    /// The width that a large array has at first.
    pub width: Width,
}

/// The values of a parameter that is not [large](Role::is_large).
impl std::ops::Index<Id> for Weights {
    type Output = [f32];

    fn index(&self, id: Id) -> &[f32] {
        match self.array(id) {
            Array::F32(values) => values,
            Array::Half(..) => unreachable!("only large arrays are kept in 16 bits"),
        }
    }
}

impl Weights {
    pub fn array(&self, id: Id) -> &Array {
        &self.arrays[id.0]
    }

    /// One row of a table whose rows have this length.
    pub fn row(&self, id: Id, row: usize, length: usize) -> Cow<'_, [f32]> {
        self.array(id).slice(row * length..(row + 1) * length)
    }

    /// A whole array, to be changed. It is kept as f32 from now on.
    pub fn values_mut(&mut self, id: Id) -> &mut Vec<f32> {
        self.arrays[id.0].values_mut()
    }

    /// A slot's values, row by row.
    pub fn read(&self, slot: &Slot) -> Vec<f32> {
        let array = self.array(slot.id);
        let mut values = Vec::with_capacity(slot.len());
        for row in 0..slot.rows {
            values.extend((0..slot.cols).map(|col| array.get(slot.index(row, col))));
        }
        values
    }

    /// Writes part of a slot from its `start`-th value on, counting row by row, or column by column if `transposed`.
    ///
    /// An array of 16 bits rounds what it cannot hold.
    pub fn write(&mut self, slot: &Slot, mut start: usize, mut values: &[f32], transposed: bool) {
        let array = &mut self.arrays[slot.id.0];
        array.admit(values);
        let line_length = if transposed { slot.rows } else { slot.cols };
        while !values.is_empty() {
            let line = start / line_length;
            let offset = start % line_length;
            let place = |at: usize| if transposed { slot.index(at, line) } else { slot.index(line, at) };
            let starts_whole_row = !transposed && offset == 0 && values.len() >= line_length;
            let mut written = values.len().min(line_length - offset);
            match array {
                Array::F32(array) if slot.role != Role::Weight && !transposed => {
                    written = values.len();
                    array[place(offset)..][..written].copy_from_slice(values);
                }
                // Nearly all of a checkpoint goes this way.
                Array::F32(array) if starts_whole_row => {
                    written = values.len() / line_length * line_length;
                    Packed::write_columns(array, slot.cols, slot.first_row + line, &values[..written]);
                }
                Array::F32(array) => {
                    for (at, &value) in (offset..).zip(&values[..written]) {
                        array[place(at)] = value;
                    }
                }
                Array::Half(half, array) => {
                    for (at, &value) in (offset..).zip(&values[..written]) {
                        array[place(at)] = half.narrow(value);
                    }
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
        Self(Weights { arrays: vec![Array::default(); weights.arrays.len()], width: Width::F32 })
    }

    pub fn of(&mut self, id: Id, weights: &Weights) -> &mut [f32] {
        let array = self.0.values_mut(id);
        array.resize(weights.array(id).len(), 0.0);
        array
    }

    /// Adds those of other samples, in their order.
    pub fn add(&mut self, others: &[Self]) {
        if others.is_empty() {
            return;
        }
        parallel::for_each_mut(&mut self.0.arrays, |index, sum| {
            let sum = sum.values_mut();
            for other in others {
                let array = other.0.arrays[index].all();
                if !array.is_empty() {
                    sum.resize(array.len(), 0.0);
                    add_scaled(sum, 1.0, &array);
                }
            }
        });
    }

    /// The sum of squares over one layer's parameters, or with `None` over those outside the layers.
    pub fn squared_norm(&self, layout: &Layout, layer: Option<usize>) -> f64 {
        // Four sums, since each addition would wait for the one before.
        let mut sums = [0.0; 4];
        for slot in &layout.slots {
            // Slots that share an array count it once.
            if slot.first_row == 0 && slot.layer() == layer {
                let square = |value: f32| f64::from(value).powi(2);
                let (fours, rest) = self.0[slot.id].as_chunks();
                for &[a, b, c, d] in fours {
                    sums = [sums[0] + square(a), sums[1] + square(b), sums[2] + square(c), sums[3] + square(d)];
                }
                sums[0] += rest.iter().copied().map(square).sum::<f64>();
            }
        }
        sums.iter().sum()
    }
}
