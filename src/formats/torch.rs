//! Files from torch.save: a pickle whose tensors are views of storages kept beside it.

use std::borrow::Cow;
use std::collections::HashMap;
use std::rc::Rc;

use super::archive::Entries;
use super::ndarray;
use super::pickle::{Object, Pickle, Reference, Value};
use super::tensor::{Bytes, View};
use super::tree::{self, Budget, ListBuilder, Node};
use super::{Contents, Element, Tensor};
use crate::error::{Error, Result, ensure, fail};
use crate::language::t;

/// The number that the format before PyTorch 1.6 pickles first.
const LEGACY_MAGIC: &[u8] = b"\x6c\xfc\x9c\x46\xf9\x20\x6a\xa8\x50\x19";
/// Where an `nn.Module` keeps its parts. Leaving these out of names gives those of its state_dict.
const MODULE_FIELDS: [&str; 3] = ["_modules", "_parameters", "_buffers"];

/// Bytes up to this long are taken for a token, as byte-level tokenizers give them.
const TOKEN_BYTES: usize = 256;

/// The one folder in the zip, which is named after the file.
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
    ensure!(
        marked,
        BadFile,
        "this pickle is cut off or not from torch.save. Save named arrays with np.savez(\"weights.npz\", **arrays). Are \
         they Flax's? {how}",
        how = super::FLAX_AS_NPZ
    );
    for _ in 0..3 {
        Pickle::parse(&mut rest)?;
    }
    let pickle = Pickle::parse(&mut rest)?;
    let keys = Pickle::parse(&mut rest)?;
    let elements: HashMap<&str, Element> = pickle.persistent_ids().filter_map(|id| storage(&pickle, id)).collect();
    let mut storages = HashMap::new();
    for &key in keys.list(keys.root).ok_or_else(damaged)? {
        let key = keys.text(key).ok_or_else(damaged)?;
        let element = *elements.get(key).ok_or_else(damaged)?;
        ensure!(element != Element::Other, Unsupported, "it holds quantised or complex tensors.");
        let Some((bytes, later)) = split_storage(rest, element) else {
            fail!(BadFile, "the file is cut off within its tensors.")
        };
        storages.insert(key, Rc::new(Cow::Borrowed(bytes)));
        rest = later;
    }
    walk(&pickle, &|key| storages.get(key).cloned(), false)
}

/// The storage at the front, which starts with its number of values, and what follows it.
fn split_storage(bytes: &[u8], element: Element) -> Option<(&[u8], &[u8])> {
    let (&count, rest) = bytes.split_first_chunk()?;
    let count = usize::try_from(u64::from_le_bytes(count)).ok()?;
    rest.split_at_checked(count.checked_mul(element.size())?)
}

fn damaged() -> Error {
    Error::BadFile(t("the description of a tensor is damaged.").into())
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

/// Finds a storage's bytes by its key.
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
        if self.path.contains(&reference) {
            return Ok(Node::NOTHING);
        }
        self.path.push(reference);
        let node = match self.pickle.get(reference) {
            Value::None => Node::Null,
            Value::Integer(value) => Node::Number(*value as f64),
            Value::Float(value) => Node::Number(*value),
            Value::Text(text) => Node::Text(self.copy(text)?),
            Value::List(items) => self.list(items)?,
            Value::Bytes(bytes) => self.token(bytes)?,
            Value::Object(object) => self.object(reference, object)?,
            Value::Global(..) => self.code(reference)?,
            Value::Persistent(_) => Node::NOTHING,
            Value::Opaque(what) => Node::Unread((*what).into()),
        };
        self.path.pop();
        Ok(node)
    }

    fn copy(&mut self, text: &str) -> Result<Cow<'a, str>> {
        self.budget.text(text)?;
        Ok(text.to_owned().into())
    }

    fn list(&mut self, items: &[Reference]) -> Result<Node<'a>> {
        let mut list = ListBuilder::default();
        for &item in items {
            let node = self.node(item)?;
            list.push(node, &mut self.budget)?;
        }
        Ok(list.finish())
    }

    fn code(&mut self, reference: Reference) -> Result<Node<'a>> {
        match self.pickle.get(reference) {
            Value::Global(module, name) => Ok(Node::Code(self.copy(&format!("{module}.{name}"))?)),
            _ => Ok(Node::NOTHING),
        }
    }

    fn token(&mut self, bytes: &[u8]) -> Result<Node<'a>> {
        if bytes.len() > TOKEN_BYTES {
            return Ok(Node::Unread("bytes".into()));
        }
        Ok(Node::Text(self.copy(&String::from_utf8_lossy(bytes))?))
    }

    fn object(&mut self, reference: Reference, object: &Object) -> Result<Node<'a>> {
        let pickle = self.pickle;
        if let Some(array) = ndarray::Pickled::of(pickle, object) {
            return match array.objects(pickle) {
                Some(objects) => self.object_array(&array.shape(pickle)?, objects),
                None => array.read(pickle, &mut self.budget),
            };
        }
        if let Some(bytes) = pickle.bytes(reference) {
            self.budget.copied(bytes.len())?;
            return self.token(&bytes);
        }
        match pickle.call(object, "torch") {
            Some(("_rebuild_tensor" | "_rebuild_tensor_v2" | "_rebuild_tensor_v3" | "_rebuild_qtensor", view)) => {
                self.tensor(view)
            }
            Some(("_rebuild_parameter" | "_rebuild_parameter_with_state", &[tensor, ..])) => self.node(tensor),
            // A tensor of a device that has no storage of its own, such as a TPU.
            Some(("_rebuild_device_tensor_from_numpy" | "_rebuild_device_tensor_from_cpu_tensor", &[copy, ..])) => {
                self.node(copy)
            }
            // A subclass of Tensor, or one with attributes of its own.
            Some(("_rebuild_from_type_v2", &[_, _, view, ..])) => self.tensor(pickle.list(view).unwrap_or(&[])),
            Some(("Size", &[sizes])) => self.node(sizes),
            _ => self.container(object),
        }
    }

    /// An object of any class, by how it is filled: as a list, as a dictionary, with attributes, or as a tuple.
    fn container(&mut self, object: &Object) -> Result<Node<'a>> {
        if !object.appended.is_empty() {
            return self.list(&object.appended);
        }
        if !object.items.is_empty() {
            return self.dictionary(object);
        }
        if let Some(state) = object.state {
            let class = match object.call {
                Some((class, _)) => self.code(class)?,
                None => Node::NOTHING,
            };
            return Ok(Node::merged(class, self.attributes(state)?));
        }
        match self.pickle.call(object, "") {
            None | Some((_, [])) | Some(("defaultdict" | "deque", _)) => Ok(Node::NOTHING),
            // A namedtuple. The pickle holds its fields in order, and not their names.
            Some((_, fields)) if object.is_instance => self.list(fields),
            Some((maker, _)) => Ok(Node::Unread(self.copy(maker)?)),
        }
    }

    fn attributes(&mut self, state: Reference) -> Result<Node<'a>> {
        // A class with `__slots__` gives a pair: its other attributes or None, and then the slots.
        if let Some(&[others, slots]) = self.pickle.list(state)
            && self.pickle.dictionary(slots).is_some()
        {
            let others =
                if matches!(self.pickle.get(others), Value::None) { Node::NOTHING } else { self.node(others)? };
            return Ok(Node::merged(others, self.node(slots)?));
        }
        self.node(state)
    }

    fn dictionary(&mut self, object: &Object) -> Result<Node<'a>> {
        let mut items = Vec::new();
        for &[key, value] in object.items.as_chunks().0 {
            items.push((self.key(key)?, self.node(value)?));
        }
        // A model's output in transformers has its fields as items and as attributes, but those that are None only as the latter.
        let attributes = object.state.and_then(|state| self.pickle.dictionary(state)).unwrap_or_default();
        for &[key, value] in attributes.as_chunks().0 {
            self.budget.nodes(1)?;
            if matches!(self.pickle.get(value), Value::None) {
                items.push((self.key(key)?, Node::Null));
            }
        }
        Ok(Node::Dictionary(items))
    }

    fn key(&mut self, key: Reference) -> Result<Cow<'a, str>> {
        // A key such as (layer, head) names what a list of lists would.
        let parts = self.pickle.list(key).unwrap_or(std::slice::from_ref(&key));
        tree::check_depth(parts.len())?;
        let mut names = Vec::new();
        for &part in parts {
            names.push(match self.pickle.get(part) {
                Value::Text(text) if MODULE_FIELDS.contains(text) => "".into(),
                Value::Text(text) => self.copy(text)?,
                Value::Integer(number) => number.to_string().into(),
                _ => "?".into(),
            });
        }
        Ok(names.join(".").into())
    }

    /// A NumPy array of Python objects, which the pickle lists row by row, as nested lists.
    fn object_array(&mut self, shape: &[u64], objects: &[Reference]) -> Result<Node<'a>> {
        match (shape, objects) {
            ([], &[only]) => self.node(only),
            (&[rows, _, ..], [_, ..]) if rows > 0 => {
                let mut list = ListBuilder::default();
                for row in objects.chunks(objects.len().div_ceil(rows as usize)) {
                    let node = self.object_array(&shape[1..], row)?;
                    list.push(node, &mut self.budget)?;
                }
                Ok(list.finish())
            }
            _ => self.list(objects),
        }
    }

    /// From (storage, offset, shape, strides, …).
    fn tensor(&self, arguments: &[Reference]) -> Result<Node<'a>> {
        let pickle = self.pickle;
        let &[id, offset, shape, strides, ..] = arguments else { return Err(damaged()) };
        let Value::Persistent(id) = pickle.get(id) else { return Err(damaged()) };
        let (key, element) = storage(pickle, *id).ok_or_else(damaged)?;
        let offset = pickle.size(offset).ok_or_else(damaged)?;
        let shape = pickle.sizes(shape).ok_or_else(damaged)?;
        let strides = pickle.sizes(strides).ok_or_else(damaged)?;

        let Some(bytes) = (self.storages)(key) else { fail!(BadFile, "the values of a tensor are missing.") };
        let start = offset.saturating_mul(element.size() as u64);
        let view = View { start, strides, big_endian: self.big_endian };
        let tensor = Tensor::stored(t("a tensor").into(), &shape, element, bytes, view)?;
        Ok(Node::Tensor(Box::new(tensor)))
    }
}
