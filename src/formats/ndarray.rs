//! NumPy arrays: as a .npy file describes one, and inside a pickle, where `torch.save` puts those taken with `.numpy()`.

use std::borrow::Cow;
use std::rc::Rc;

use npyz::{Endianness, TypeChar, TypeStr};

use super::pickle::{Object, Pickle, Reference, Value};
use super::tensor::{Bytes, View, checked_shape, row_major_strides};
use super::tree::{Budget, Node};
use super::{Element, Tensor};
use crate::error::{Error, Result, ensure, fail};
use crate::language::t;
use crate::limits;

/// An array of numbers or of strings.
pub struct Array<'a> {
    pub dtype: TypeStr,
    /// It has passed [`checked_shape`].
    pub shape: Vec<u64>,
    /// The step along each axis, in values. They leave no gaps.
    pub strides: Vec<u64>,
    pub bytes: Bytes<'a>,
    /// The byte at which the values start.
    pub start: usize,
}

impl<'a> Array<'a> {
    /// `name` is for messages.
    pub fn into_node(self, name: &str, budget: &mut Budget) -> Result<Node<'a>> {
        let element = match (self.dtype.type_char(), self.dtype.size_field()) {
            (TypeChar::Float, 2) => Element::F16,
            (TypeChar::Float, 4) => Element::F32,
            (TypeChar::Float, 8) => Element::F64,
            (TypeChar::Int, size @ 1..=8) => Element::Signed(size as usize),
            (TypeChar::Uint | TypeChar::Bool, size @ 1..=8) => Element::Unsigned(size as usize),
            (TypeChar::UnicodeStr, characters) => return self.strings(characters.saturating_mul(4), budget),
            (TypeChar::ByteStr, size) => return self.strings(size, budget),
            (TypeChar::Object, _) => fail!(
                BadFile,
                "it holds pickled Python objects. Save plain arrays, as np.stack or np.savez makes them."
            ),
            _ => Element::Other,
        };
        let view = View { start: self.start as u64, big_endian: self.is_big_endian(), strides: self.strides };
        let tensor = Tensor::stored(name.to_owned(), &self.shape, element, self.bytes, view)?;
        Ok(Node::Tensor(Box::new(tensor)))
    }

    fn is_big_endian(&self) -> bool {
        self.dtype.endianness() == Endianness::Big
    }

    /// Nested lists of strings, each of which is stored in `size` bytes.
    fn strings(&self, size: u64, budget: &mut Budget) -> Result<Node<'a>> {
        let count: u64 = self.shape.iter().product();
        ensure!(
            count <= limits::ENTRIES as u64,
            TooLarge,
            "it holds more than {limit} strings.",
            limit = limits::ENTRIES
        );
        let stored = (self.bytes.len() - self.start) as u64;
        ensure!(count.saturating_mul(size) <= stored, BadFile, "the file is cut off within its strings.");
        if count == 0 || size == 0 {
            return Ok(Node::NOTHING);
        }
        self.strings_from(0, 0, size as usize, budget)
    }

    /// The part that starts with the string at `place`, and runs along `axis` and those after it.
    fn strings_from(&self, axis: usize, place: u64, size: usize, budget: &mut Budget) -> Result<Node<'a>> {
        budget.nodes(1)?;
        if axis == self.shape.len() {
            let stored = &self.bytes[self.start + place as usize * size..][..size];
            return Ok(Node::Text(self.string(stored).into()));
        }
        let mut items = Vec::new();
        for index in 0..self.shape[axis] {
            items.push(self.strings_from(axis + 1, place + index * self.strides[axis], size, budget)?);
        }
        Ok(Node::List(items))
    }

    /// A string is bytes or UTF-32, padded with zeros.
    fn string(&self, stored: &[u8]) -> String {
        if self.dtype.type_char() == TypeChar::ByteStr {
            return String::from_utf8_lossy(stored).trim_end_matches('\0').to_owned();
        }
        let decode = if self.is_big_endian() { u32::from_be_bytes } else { u32::from_le_bytes };
        let codes = stored.as_chunks().0.iter().map(|&unit| decode(unit));
        codes.take_while(|&code| code != 0).filter_map(char::from_u32).collect()
    }
}

/// How a pickled array's bytes are ordered.
#[derive(Clone, Copy)]
enum Order {
    RowMajor,
    /// Fortran's order.
    ColumnMajor,
    /// Row by row in the stated shape, whose axes are then put in this order, as `np.transpose` does.
    Transposed(Reference),
}

/// The parts of an array in a pickle.
pub struct Pickled {
    /// `None` for a scalar, such as `np.float32(1)`.
    shape: Option<Reference>,
    dtype: Reference,
    order: Order,
    /// The bytes, or the list of an array of Python objects.
    data: Reference,
}

fn damaged() -> Error {
    Error::BadFile(t("a NumPy array in it is damaged.").into())
}

impl Pickled {
    /// `None` if the object is no array. Protocol 5 makes one in a single call, and older ones fill in an empty one.
    pub fn of(pickle: &Pickle, object: &Object) -> Option<Self> {
        match pickle.call(object, "numpy")? {
            ("_reconstruct", _) => {
                let &[_version, shape, dtype, is_fortran, data] = pickle.list(object.state?)? else { return None };
                let order = if pickle.size(is_fortran) == Some(1) { Order::ColumnMajor } else { Order::RowMajor };
                Some(Self { shape: Some(shape), dtype, order, data })
            }
            ("_frombuffer", &[data, dtype, shape, letter, ref rest @ ..]) => {
                let order = match (pickle.text(letter)?, rest) {
                    ("C", _) => Order::RowMajor,
                    ("F", _) => Order::ColumnMajor,
                    ("K", &[axes]) => Order::Transposed(axes),
                    _ => return None,
                };
                Some(Self { shape: Some(shape), dtype, order, data })
            }
            ("scalar", &[dtype, data]) => Some(Self { shape: None, dtype, order: Order::RowMajor, data }),
            _ => None,
        }
    }

    /// The items of an array of Python objects.
    pub fn objects<'p>(&self, pickle: &'p Pickle) -> Option<&'p [Reference]> {
        pickle.list(self.data)
    }

    /// The shape as it is stated, before any transposing.
    pub fn shape(&self, pickle: &Pickle) -> Result<Vec<u64>> {
        let Some(shape) = self.shape else { return Ok(Vec::new()) };
        let shape = pickle.sizes(shape).ok_or_else(damaged)?;
        checked_shape("", &shape)?;
        Ok(shape)
    }

    /// A dtype is made from its kind and size, such as "f4", and its state has the byte order second.
    fn dtype(&self, pickle: &Pickle) -> Option<String> {
        let Value::Object(dtype) = pickle.get(self.dtype) else { return None };
        let (_, arguments) = pickle.call(dtype, "numpy")?;
        let kind = pickle.text(*arguments.first()?)?;
        let state = pickle.list(dtype.state?)?;
        let byte_order = pickle.text(*state.get(1)?)?;
        Some(format!("{byte_order}{kind}"))
    }

    pub fn read<'a>(&self, pickle: &Pickle, budget: &mut Budget) -> Result<Node<'a>> {
        let Some(Ok(dtype)) = self.dtype(pickle).map(|dtype| dtype.parse()) else {
            return Ok(Node::Unread("numpy.ndarray".into()));
        };
        let mut shape = self.shape(pickle)?;
        let strides = match self.order {
            Order::RowMajor => row_major_strides(&shape),
            Order::ColumnMajor => reversed(&row_major_strides(&reversed(&shape))),
            Order::Transposed(axes) => {
                let axes = pickle.sizes(axes).ok_or_else(damaged)?;
                let strides = permuted(&row_major_strides(&shape), &axes)?;
                shape = permuted(&shape, &axes)?;
                strides
            }
        };
        let data = pickle.bytes(self.data).ok_or_else(damaged)?;
        budget.copied(data.len())?;
        let bytes = Rc::new(Cow::Owned(data.into_owned()));
        Array { dtype, shape, strides, bytes, start: 0 }.into_node("", budget)
    }
}

fn reversed(values: &[u64]) -> Vec<u64> {
    values.iter().rev().copied().collect()
}

/// `values` in the order that `axes` gives, which must name each of them once.
fn permuted(values: &[u64], axes: &[u64]) -> Result<Vec<u64>> {
    let names_each = axes.len() == values.len() && (0..values.len() as u64).all(|axis| axes.contains(&axis));
    if !names_each {
        return Err(damaged());
    }
    Ok(axes.iter().map(|&axis| values[axis as usize]).collect())
}
