//! An array as a file stores it, and its decoding to f32.

use std::borrow::Cow;
use std::rc::Rc;

use half::{bf16, f16};

use crate::error::{Result, ensure};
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
        let widened = |bytes: &[u8]| bytes.iter().rev().fold(0, |word, &byte| word << 8 | u64::from(byte));
        match self {
            Self::F16 => values.extend(bytes.as_chunks().0.iter().map(|&x| f16::from_le_bytes(x).to_f32())),
            Self::Bf16 => values.extend(bytes.as_chunks().0.iter().map(|&x| bf16::from_le_bytes(x).to_f32())),
            Self::F32 => values.extend(bytes.as_chunks().0.iter().map(|&x| f32::from_le_bytes(x))),
            Self::F64 => values.extend(bytes.as_chunks().0.iter().map(|&x| f64::from_le_bytes(x) as f32)),
            Self::Unsigned(size) => values.extend(bytes.chunks_exact(size).map(|x| widened(x) as f32)),
            Self::Signed(size) => {
                let unused = 64 - 8 * size;
                values.extend(bytes.chunks_exact(size).map(|x| ((widened(x) << unused) as i64 >> unused) as f32));
            }
            Self::Other => {}
        }
    }
}

/// Where a tensor's values lie in its bytes.
#[derive(Debug, Clone, Default)]
pub struct View {
    /// The byte at which the first value starts.
    pub start: u64,
    /// The step along each axis, in values. None means row by row with no gaps.
    pub strides: Option<Vec<u64>>,
    pub big_endian: bool,
}

#[derive(Debug, Clone)]
enum Source<'a> {
    Stored(Bytes<'a>, View),
    /// JSON and Python lists have no binary form.
    Parsed(Vec<f32>),
}

#[derive(Debug, Clone)]
pub struct Tensor<'a> {
    pub name: String,
    pub shape: Vec<usize>,
    pub element: Element,
    source: Source<'a>,
}

/// Checks a shape from a file, so that any product of its sizes fits `usize`.
pub fn checked_shape(name: &str, shape: &[u64]) -> Result<Vec<usize>> {
    ensure!(shape.len() <= limits::NESTING, TooLarge, "{} has more than {} axes.", called(name), limits::NESTING);
    let len = shape.iter().fold(1, |len: u64, &size| len.saturating_mul(size.max(1)));
    ensure!(len <= limits::PARAMETERS, TooLarge, "{} has shape {shape:?}, which is too large to hold.", called(name));
    Ok(shape.iter().map(|&size| size as usize).collect())
}

/// A tensor's name for a message. A file's only array has none.
fn called(name: &str) -> &str {
    if name.is_empty() { "the array" } else { name }
}

impl<'a> Tensor<'a> {
    /// Checks that every value lies within `bytes`.
    pub(super) fn stored(name: String, shape: &[u64], element: Element, bytes: Bytes<'a>, view: View) -> Result<Self> {
        let sizes = checked_shape(&name, shape)?;
        let one_each = view.strides.as_ref().is_none_or(|strides| strides.len() == shape.len());
        ensure!(one_each, BadFile, "the strides of {} do not match its shape.", called(&name));
        let span = match &view.strides {
            Some(strides) if !shape.contains(&0) => {
                let steps = shape.iter().zip(strides).map(|(size, &stride)| (size - 1).saturating_mul(stride));
                steps.fold(1, u64::saturating_add)
            }
            _ => limits::product(&sizes),
        };
        let end = span.saturating_mul(element.size() as u64).saturating_add(view.start);
        ensure!(
            end <= bytes.len() as u64,
            BadFile,
            "the file is cut off: {} of shape {shape:?} needs {end} bytes, and there are {}.",
            called(&name),
            bytes.len()
        );
        Ok(Self { name, shape: sizes, element, source: Source::Stored(bytes, view) })
    }

    pub(super) fn parsed(name: String, shape: Vec<usize>, values: Vec<f32>) -> Self {
        Self { name, shape, element: Element::F32, source: Source::Parsed(values) }
    }

    /// Whether it was an array in its file, and not a list of numbers.
    pub fn is_binary(&self) -> bool {
        matches!(self.source, Source::Stored(..))
    }

    pub(crate) fn len(&self) -> usize {
        self.shape.iter().product()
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
        let (element, size) = (self.element, self.element.size());
        ensure!(element != Element::Other, Unsupported, "{} is not of a plain number type.", called(&self.name));
        let (bytes, view) = match &self.source {
            Source::Stored(bytes, view) => (&bytes[view.start as usize..], view),
            Source::Parsed(values) => {
                take(0, values);
                return Ok(());
            }
        };
        // The last axes usually lie one after another, and are copied as whole lines.
        let (mut outer, mut line) = (self.shape.len(), 1);
        let stride = |axis: usize| view.strides.as_ref().map(|strides| strides[axis]);
        while outer > 0 && (self.shape[outer - 1] == 1 || stride(outer - 1).is_none_or(|step| step == line as u64)) {
            outer -= 1;
            line *= self.shape[outer];
        }
        let place = |index: usize| {
            let (mut rest, mut place) = (index / line, index % line);
            for axis in (0..outer).rev() {
                place += ((rest % self.shape[axis]) as u64 * stride(axis).unwrap_or(0)) as usize;
                rest /= self.shape[axis];
            }
            place
        };
        let (mut gathered, mut values) = (Vec::new(), Vec::new());
        for first in (0..self.len()).step_by(RUN) {
            let (mut index, end) = (first, self.len().min(first + RUN));
            gathered.clear();
            while index < end {
                let count = (line - index % line).min(end - index);
                gathered.extend_from_slice(&bytes[place(index) * size..][..count * size]);
                index += count;
            }
            if view.big_endian {
                gathered.chunks_exact_mut(size).for_each(<[u8]>::reverse);
            }
            values.clear();
            element.decode(&gathered, &mut values);
            take(first, &values);
        }
        Ok(())
    }
}
