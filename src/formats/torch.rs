//! Files from torch.save: a pickle whose tensors are views of storages kept beside it.

use std::borrow::Cow;
use std::collections::HashMap;
use std::rc::Rc;

use super::archive::Entries;
use super::ndarray::Array;
use super::pickle::{Object, Pickle, Reference, Value};
use super::tensor::{Bytes, View};
use super::tree::{self, Budget, ListBuilder, Node};
use super::{Contents, Element, Tensor};
use crate::error::{Error, Result, ensure, fail};

/// The number that the format before PyTorch 1.6 pickles first.
const LEGACY_MAGIC: &[u8] = b"\x6c\xfc\x9c\x46\xf9\x20\x6a\xa8\x50\x19";
/// Where an `nn.Module` keeps its parts. Leaving these out of names gives those of its state_dict.
const MODULE_FIELDS: [&str; 3] = ["_modules", "_parameters", "_buffers"];

fn folder<'e>(entries: &'e Entries) -> Option<&'e str> {
    entries.keys().find_map(|name| name.strip_suffix("/data.pkl"))
}

pub(super) fn is_archive(entries: &Entries) -> bool {
    folder(entries).is_some()
}

pub(super) fn read_archive<'a>(entries: &Entries<'a>) -> Result<Contents<'a>> {
    let folder = folder(entries).unwrap_or_default();
    let entry = |name: &str| entries.get(&format!("{folder}/{name}"));
    let Some(data) = entry("data.pkl") else { fail!(BadFile, "the zip has no data.pkl.") };
    let pickle = Pickle::parse(&mut &data[..])?;
    let big_endian = entry("byteorder").is_some_and(|order| order.starts_with(b"big"));
    walk(&pickle, &|key| entry(&format!("data/{key}")).cloned(), big_endian)
}

/// Five pickles (a magic number, a version, facts about the machine, the data, the storages' keys), then each storage.
pub(super) fn read_legacy(mut rest: &[u8]) -> Result<Contents<'_>> {
    let marked = rest.windows(LEGACY_MAGIC.len()).take(16).any(|window| window == LEGACY_MAGIC);
    ensure!(marked, BadFile, "this pickle is cut off or not from torch.save. Save it with torch.save or np.savez.");
    for _ in 0..3 {
        Pickle::parse(&mut rest)?;
    }
    let (pickle, keys) = (Pickle::parse(&mut rest)?, Pickle::parse(&mut rest)?);
    let elements: HashMap<&str, Element> = pickle.persistent_ids().filter_map(|id| storage(&pickle, id)).collect();
    let mut storages = HashMap::new();
    for &key in keys.list(keys.root).ok_or_else(damaged)? {
        let (&key, element) = keys.text(key).and_then(|key| elements.get_key_value(key)).ok_or_else(damaged)?;
        ensure!(*element != Element::Other, Unsupported, "it holds quantised or complex tensors.");
        let split = rest.split_first_chunk().and_then(|(&count, rest)| {
            rest.split_at_checked(usize::try_from(u64::from_le_bytes(count)).ok()?.checked_mul(element.size())?)
        });
        let Some((bytes, later)) = split else { fail!(BadFile, "the file is cut off within its tensors.") };
        storages.insert(key, Rc::new(Cow::Borrowed(bytes)));
        rest = later;
    }
    walk(&pickle, &|key| storages.get(key).cloned(), false)
}

fn damaged() -> Error {
    Error::BadFile("the description of a tensor is damaged.".into())
}

/// The key and type in a persistent id, which is ("storage", type, key, device, length).
fn storage<'p>(pickle: &Pickle<'p>, id: Reference) -> Option<(&'p str, Element)> {
    let &[_, kind, key, ..] = pickle.list(id)? else { return None };
    let Value::Global(_, kind) = pickle.get(kind) else { return None };
    let element = match *kind {
        "HalfStorage" => Element::F16,
        "BFloat16Storage" => Element::Bf16,
        "FloatStorage" => Element::F32,
        "DoubleStorage" => Element::F64,
        "CharStorage" => Element::Signed(1),
        "ShortStorage" => Element::Signed(2),
        "IntStorage" => Element::Signed(4),
        "LongStorage" => Element::Signed(8),
        "ByteStorage" | "BoolStorage" => Element::Unsigned(1),
        _ => Element::Other,
    };
    Some((pickle.text(key)?, element))
}

type Storages<'s, 'a> = &'s dyn Fn(&str) -> Option<Bytes<'a>>;

fn walk<'a>(pickle: &Pickle, storages: Storages<'_, 'a>, big_endian: bool) -> Result<Contents<'a>> {
    let mut walker = Walker { pickle, storages, big_endian, path: Vec::new(), budget: Budget::default() };
    tree::flatten(walker.node(pickle.root)?)
}

/// Turns the pickle's graph into a tree. The budget bounds how often a shared value is repeated.
struct Walker<'w, 'a> {
    pickle: &'w Pickle<'w>,
    storages: Storages<'w, 'a>,
    big_endian: bool,
    /// The values that contain the current one.
    path: Vec<Reference>,
    budget: Budget,
}

impl<'a> Walker<'_, 'a> {
    fn node(&mut self, reference: Reference) -> Result<Node<'a>> {
        self.budget.nodes(1)?;
        tree::check_depth(self.path.len())?;
        let nothing = Node::Dictionary(Vec::new());
        if self.path.contains(&reference) {
            return Ok(nothing);
        }
        self.path.push(reference);
        let node = match self.pickle.get(reference) {
            Value::None => Node::Null,
            Value::Integer(value) => Node::Number(*value as f64),
            Value::Float(value) => Node::Number(*value),
            Value::Text(text) => Node::Text(self.copy(text)?),
            Value::List(items) => {
                let mut list = ListBuilder::default();
                for &item in items {
                    list.push(self.node(item)?, &mut self.budget)?;
                }
                list.finish()
            }
            Value::Object(object) => self.object(object)?,
            Value::Bytes(_) | Value::Global(..) | Value::Persistent(_) | Value::Opaque => nothing,
        };
        self.path.pop();
        Ok(node)
    }

    fn copy(&mut self, text: &str) -> Result<Cow<'a, str>> {
        self.budget.text(text)?;
        Ok(text.to_owned().into())
    }

    fn object(&mut self, object: &Object) -> Result<Node<'a>> {
        let pickle = self.pickle;
        if let Some(array) = Array::of(pickle, object) {
            let of_objects = pickle.list(array.data).is_some();
            return if of_objects { self.node(array.data) } else { array.read(pickle, &mut self.budget) };
        }
        match (pickle.call(object, "torch"), object.state) {
            (Some(("_rebuild_tensor" | "_rebuild_tensor_v2" | "_rebuild_tensor_v3" | "_rebuild_qtensor", view)), _) => {
                self.tensor(view)
            }
            (Some(("_rebuild_parameter" | "_rebuild_parameter_with_state", &[tensor, ..])), _) => self.node(tensor),
            // A subclass of Tensor, or one with attributes of its own.
            (Some(("_rebuild_from_type_v2", &[_, _, view, ..])), _) => self.tensor(pickle.list(view).unwrap_or(&[])),
            (_, Some(state)) if object.items.is_empty() => self.node(state),
            _ => {
                let mut items = Vec::new();
                for &[key, value] in object.items.as_chunks().0 {
                    let key = match pickle.get(key) {
                        Value::Text(key) if MODULE_FIELDS.contains(key) => "".into(),
                        Value::Text(key) => self.copy(key)?,
                        Value::Integer(key) => key.to_string().into(),
                        _ => "?".into(),
                    };
                    items.push((key, self.node(value)?));
                }
                Ok(Node::Dictionary(items))
            }
        }
    }

    /// From (storage, offset, shape, strides, …).
    fn tensor(&self, arguments: &[Reference]) -> Result<Node<'a>> {
        let pickle = self.pickle;
        let sizes = |list| pickle.list(list)?.iter().map(|&item| pickle.size(item)).collect::<Option<Vec<u64>>>();
        let described = || {
            let &[id, offset, shape, strides, ..] = arguments else { return None };
            let Value::Persistent(id) = pickle.get(id) else { return None };
            Some((storage(pickle, *id)?, pickle.size(offset)?, sizes(shape)?, sizes(strides)?))
        };
        let ((key, element), offset, shape, strides) = described().ok_or_else(damaged)?;
        let Some(bytes) = (self.storages)(key) else { fail!(BadFile, "the values of a tensor are missing.") };
        let start = offset.saturating_mul(element.size() as u64);
        let view = View { start, strides: Some(strides), big_endian: self.big_endian };
        Ok(Node::Tensor(Box::new(Tensor::stored("a tensor".into(), &shape, element, bytes, view)?)))
    }
}
