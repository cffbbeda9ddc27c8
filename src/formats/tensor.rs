//! An array as a file stores it, and its decoding to f32.

use std::borrow::Cow;
use std::rc::Rc;

use half::{bf16, f16};

use crate::error::{Result, ensure};
use crate::language::t;
use crate::limits;

/// Values decoded at a time: few enough to stay in the cache.
pub const RUN: usize = 65_536;

/// Bytes that several tensors may view.
pub type Bytes<'a> = Rc<Cow<'a, [u8]>>;

/// The type of a tensor's values.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Element {
    F16,
    Bf16,
    F32,
    F64,
    /// An integer of so many bytes.
    Signed(usize),
    /// Booleans are one byte.
    Unsigned(usize),
    /// Complex, quantised and so on: harmless in a file until its values are needed.
    Other,
}

impl Element {
    /// In bytes.
    pub fn size(self) -> usize {
        match self {
            Self::F16 | Self::Bf16 => 2,
            Self::F32 => 4,
            Self::F64 => 8,
            Self::Signed(size) | Self::Unsigned(size) => size,
            Self::Other => 1,
        }
    }

    pub fn is_float(self) -> bool {
        matches!(self, Self::F16 | Self::Bf16 | Self::F32 | Self::F64)
    }

    /// Appends the values in `bytes`, which are little-endian and need not be aligned.
    pub fn decode(self, bytes: &[u8], values: &mut Vec<f32>) {
        match self {
            Self::F16 => values.extend(bytes.as_chunks().0.iter().map(|&x| f16::from_le_bytes(x).to_f32())),
            Self::Bf16 => values.extend(bytes.as_chunks().0.iter().map(|&x| bf16::from_le_bytes(x).to_f32())),
            Self::F32 => values.extend(bytes.as_chunks().0.iter().map(|&x| f32::from_le_bytes(x))),
            Self::F64 => values.extend(bytes.as_chunks().0.iter().map(|&x| f64::from_le_bytes(x) as f32)),
            Self::Unsigned(size) => values.extend(bytes.chunks_exact(size).map(|x| little_endian(x) as f32)),
            Self::Signed(size) => values.extend(bytes.chunks_exact(size).map(|x| signed_little_endian(x) as f32)),
            Self::Other => {}
        }
    }
}

/// The integer in up to eight bytes.
pub fn little_endian(bytes: &[u8]) -> u64 {
    bytes.iter().rev().fold(0, |word, &byte| word << 8 | u64::from(byte))
}

/// The same in two's complement, of one to eight bytes.
pub fn signed_little_endian(bytes: &[u8]) -> i64 {
    // Shifting to the top and back copies the sign into the unused bits.
    let unused_bits = 64 - 8 * bytes.len();
    (little_endian(bytes) << unused_bits) as i64 >> unused_bits
}

/// The step along each axis of an array that is stored row by row with no gaps.
pub fn row_major_strides(shape: &[u64]) -> Vec<u64> {
    let mut strides = vec![1_u64; shape.len()];
    for axis in (1..shape.len()).rev() {
        strides[axis - 1] = strides[axis].saturating_mul(shape[axis]);
    }
    strides
}

/// Where a tensor's values lie in its bytes.
#[derive(Debug, Clone)]
pub struct View {
    /// The byte at which the first value starts.
    pub start: u64,
    /// The step along each axis, in values.
    pub strides: Vec<u64>,
    pub big_endian: bool,
}

impl View {
    /// How many values lie from the first to the last, those in gaps included.
    fn span(&self, shape: &[u64]) -> u64 {
        if shape.contains(&0) {
            return 0;
        }
        let mut span = 1_u64;
        for (size, &stride) in shape.iter().zip(&self.strides) {
            span = span.saturating_add((size - 1).saturating_mul(stride));
        }
        span
    }
}

/// A view as lines of values that lie one after another, so that each is copied whole. Most tensors are one line.
struct Lines<'t> {
    length: usize,
    /// The sizes and strides of the axes that number the lines.
    sizes: &'t [usize],
    strides: &'t [u64],
}

impl<'t> Lines<'t> {
    fn of(shape: &'t [usize], strides: &'t [u64]) -> Self {
        let mut outer_axes = shape.len();
        let mut length = 1;
        for (&size, &stride) in shape.iter().zip(strides).rev() {
            if size != 1 && stride != length as u64 {
                break;
            }
            outer_axes -= 1;
            length *= size;
        }
        Self { length, sizes: &shape[..outer_axes], strides: &strides[..outer_axes] }
    }

    /// Where the value is stored that comes `index`-th, row by row.
    fn place(&self, index: usize) -> usize {
        let mut line = index / self.length;
        let mut place = index % self.length;
        for (&size, &stride) in self.sizes.iter().zip(self.strides).rev() {
            place += ((line % size) as u64 * stride) as usize;
            line /= size;
        }
        place
    }
}

#[derive(Debug, Clone)]
enum TensorData<'a> {
    Stored(Bytes<'a>, View),
    /// JSON and Python lists have no binary form.
    Parsed(Vec<f32>),
}

#[derive(Debug, Clone)]
pub struct Tensor<'a> {
    pub name: String,
    pub shape: Vec<usize>,
    pub element: Element,
    data: TensorData<'a>,
}

/// Checks a shape from a file, so that any product of its sizes fits `usize`.
pub fn checked_shape(name: &str, shape: &[u64]) -> Result<Vec<usize>> {
    ensure!(
        shape.len() <= limits::NESTING,
        TooLarge,
        "{name} has more than {limit} axes.",
        name = called(name),
        limit = limits::NESTING
    );
    let len = shape.iter().fold(1, |len: u64, &size| len.saturating_mul(size.max(1)));
    ensure!(
        len <= limits::ARRAY_VALUES,
        TooLarge,
        "{name} has shape {shape}, which is too large to hold.",
        name = called(name),
        shape = format!("{shape:?}")
    );
    Ok(shape.iter().map(|&size| size as usize).collect())
}

/// A tensor's name for a message. A file's only array has none.
fn called(name: &str) -> &str {
    if name.is_empty() { t("the array") } else { name }
}

impl<'a> Tensor<'a> {
    /// Checks that every value lies within `bytes`.
    pub(super) fn stored(name: String, shape: &[u64], element: Element, bytes: Bytes<'a>, view: View) -> Result<Self> {
        let sizes = checked_shape(&name, shape)?;
        ensure!(
            view.strides.len() == shape.len(),
            BadFile,
            "the strides of {name} do not match its shape.",
            name = called(&name)
        );
        let end = view.span(shape).saturating_mul(element.size() as u64).saturating_add(view.start);
        ensure!(
            end <= bytes.len() as u64,
            BadFile,
            "the file is cut off: {name} of shape {shape} needs {end} bytes, and there are {count}.",
            name = called(&name),
            shape = format!("{shape:?}"),
            end,
            count = bytes.len()
        );
        Ok(Self { name, shape: sizes, element, data: TensorData::Stored(bytes, view) })
    }

    pub(super) fn parsed(name: String, shape: Vec<usize>, values: Vec<f32>) -> Self {
        Self { name, shape, element: Element::F32, data: TensorData::Parsed(values) }
    }

    /// Whether it was an array in its file, and not a list of numbers.
    pub fn is_binary(&self) -> bool {
        matches!(self.data, TensorData::Stored(..))
    }

    /// Whether it is a matrix of weights, by the name that Keras and Flax give those.
    pub fn is_kernel(&self) -> bool {
        self.name.trim_end_matches(":0").rsplit(['/', '.']).next() == Some("kernel") && self.shape.len() >= 2
    }

    /// The same values in another shape of the same size.
    pub fn reshaped(&self, shape: Vec<usize>) -> Result<Self> {
        Ok(Self::parsed(self.name.clone(), shape, self.values()?))
    }

    pub(crate) fn len(&self) -> usize {
        self.shape.iter().product()
    }

    /// The arrays along the first axis, named as the items of a list are. The tensor must have an axis, and values.
    pub(crate) fn unstack(&self) -> Vec<Self> {
        let shape = &self.shape[1..];
        let size: usize = shape.iter().product();
        let mut parts = Vec::new();
        for index in 0..self.shape[0] {
            let data = match &self.data {
                TensorData::Parsed(values) => TensorData::Parsed(values[index * size..][..size].to_vec()),
                TensorData::Stored(bytes, view) => {
                    let start = view.start + index as u64 * view.strides[0] * self.element.size() as u64;
                    let part = View { start, strides: view.strides[1..].to_vec(), big_endian: view.big_endian };
                    TensorData::Stored(bytes.clone(), part)
                }
            };
            let name = super::child_name(&self.name, &index.to_string());
            parts.push(Self { name, shape: shape.to_vec(), element: self.element, data });
        }
        parts
    }

    /// All values, row by row.
    pub fn values(&self) -> Result<Vec<f32>> {
        // Asking the allocator first costs more than a small tensor does.
        if self.len() > RUN {
            limits::reserve(called(&self.name), 4 * self.len() as u64, limits::WORKING_BYTES)?;
        }
        let mut all = Vec::with_capacity(self.len());
        self.decode(|_, values| all.extend_from_slice(values))?;
        Ok(all)
    }

    /// Hands the values to `take` in runs, row by row, each with the index of its first value.
    pub fn decode(&self, mut take: impl FnMut(usize, &[f32])) -> Result<()> {
        ensure!(
            self.element != Element::Other,
            Unsupported,
            "{name} is not of a plain number type.",
            name = called(&self.name)
        );
        let (bytes, view) = match &self.data {
            TensorData::Stored(bytes, view) => (&bytes[view.start as usize..], view),
            TensorData::Parsed(values) => {
                take(0, values);
                return Ok(());
            }
        };
        let size = self.element.size();
        let lines = Lines::of(&self.shape, &view.strides);
        let mut gathered = Vec::new();
        let mut values = Vec::new();
        for first in (0..self.len()).step_by(RUN) {
            let end = self.len().min(first + RUN);
            gathered.clear();
            let mut index = first;
            while index < end {
                let rest_of_line = lines.length - index % lines.length;
                let count = rest_of_line.min(end - index);
                gathered.extend_from_slice(&bytes[lines.place(index) * size..][..count * size]);
                index += count;
            }
            if view.big_endian {
                gathered.chunks_exact_mut(size).for_each(<[u8]>::reverse);
            }
            values.clear();
            self.element.decode(&gathered, &mut values);
            take(first, &values);
        }
        Ok(())
    }
}
