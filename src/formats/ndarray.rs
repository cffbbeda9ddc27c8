//! NumPy arrays inside a pickle, as `torch.save` writes those that were taken with `.numpy()`.

use std::borrow::Cow;

use super::npy;
use super::pickle::{Object, Pickle, Reference, Value};
use super::tree::{Budget, Node};
use crate::error::{Error, Result};

pub struct Array {
    shape: Reference,
    dtype: Reference,
    fortran_order: bool,
    /// The bytes, or the list of an array of Python objects.
    pub data: Reference,
}

impl Array {
    /// `None` if the object is no array. Protocol 5 makes one in a single call, and older ones fill in an empty one.
    pub fn of(pickle: &Pickle, object: &Object) -> Option<Self> {
        match (pickle.call(object, "numpy")?, object.state.and_then(|state| pickle.list(state))) {
            (("_reconstruct", _), Some(&[_, shape, dtype, fortran, data])) => {
                Some(Self { shape, dtype, fortran_order: pickle.size(fortran) == Some(1), data })
            }
            (("_frombuffer", &[data, dtype, shape, order, ..]), _) => {
                Some(Self { shape, dtype, fortran_order: pickle.text(order) == Some("F"), data })
            }
            _ => None,
        }
    }

    /// The same array as a .npy file.
    fn to_npy(&self, pickle: &Pickle) -> Option<Vec<u8>> {
        let Value::Object(dtype) = pickle.get(self.dtype) else { return None };
        let kind = pickle.text(*pickle.call(dtype, "numpy")?.1.first()?)?;
        let byte_order = pickle.text(*pickle.list(dtype.state?)?.get(1)?)?;
        let sizes = pickle.list(self.shape)?.iter().map(|&size| Some(format!("{},", pickle.size(size)?)));
        let (shape, fortran) = (sizes.collect::<Option<String>>()?, if self.fortran_order { "True" } else { "False" });
        let header = format!("{{'descr': '{byte_order}{kind}', 'fortran_order': {fortran}, 'shape': ({shape})}}\n");
        let length = u16::try_from(header.len()).ok()?.to_le_bytes();
        Some([b"\x93NUMPY\x01\x00", &length[..], header.as_bytes(), &bytes(pickle, self.data)?[..]].concat())
    }

    pub fn read<'a>(&self, pickle: &Pickle, budget: &mut Budget) -> Result<Node<'a>> {
        let file = self.to_npy(pickle).ok_or_else(|| Error::BadFile("a NumPy array in it is damaged.".into()))?;
        budget.copied(file.len())?;
        let mut contents = npy::read(file)?;
        let texts = |list: Vec<String>| Node::List(list.into_iter().map(|text| Node::Text(text.into())).collect());
        budget.nodes(contents.strings.iter().map(|(_, row)| row.len()).sum())?;
        let mut rows: Vec<Node> = contents.strings.into_iter().map(|(_, row)| texts(row)).collect();
        Ok(match (contents.tensors.pop(), contents.scalars.pop()) {
            (Some(tensor), _) => Node::Tensor(Box::new(tensor)),
            (_, Some((_, value))) => Node::Number(value),
            _ if rows.len() == 1 => rows.remove(0),
            _ => Node::List(rows),
        })
    }
}

/// Protocol 2 has no opcode for bytes, so it writes them as a call that encodes Latin-1 text, and none as `bytes()`.
fn bytes<'p>(pickle: &Pickle<'p>, reference: Reference) -> Option<Cow<'p, [u8]>> {
    match pickle.get(reference) {
        Value::Bytes(bytes) => Some(Cow::Borrowed(bytes)),
        Value::Object(object) => match pickle.call(object, "")? {
            ("encode", &[text, _]) => pickle.text(text)?.chars().map(|char| u8::try_from(char).ok()).collect(),
            ("bytes", []) => Some(Cow::Borrowed(&[])),
            _ => None,
        },
        _ => None,
    }
}
