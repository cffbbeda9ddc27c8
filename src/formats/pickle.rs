//! A pickle read as data. Classes and functions stay names, and a call only records its arguments.
//!
//! Values live in one list and refer to each other by index, so sharing and cycles cost nothing.

use std::borrow::Cow;

use crate::error::Result;

/// The index of a value in its [`Pickle`].
pub type Reference = usize;

#[derive(Debug)]
pub enum Value<'a> {
    None,
    /// Also a boolean.
    Integer(i64),
    Float(f64),
    Text(&'a str),
    Bytes(&'a [u8]),
    /// A list or a tuple.
    List(Vec<Reference>),
    /// A module, and a class or function in it.
    Global(&'a str, &'a str),
    /// A dictionary, or what a call would have made.
    Object(Box<Object>),
    /// An id of something that is stored outside the pickle.
    Persistent(Reference),
    /// A value that no array is made of, such as a set, and the name of its type.
    Opaque(&'static str),
}

#[derive(Debug, Default)]
pub struct Object {
    /// What is called, and its arguments.
    pub call: Option<(Reference, Reference)>,
    /// Whether the call is to a class's `__new__`, and not to a function that could do anything.
    pub is_instance: bool,
    /// What was appended to it, as to a deque or a subclass of list.
    pub appended: Vec<Reference>,
    /// Keys and values in turn.
    pub items: Vec<Reference>,
    /// Its attributes.
    pub state: Option<Reference>,
}

#[derive(Debug)]
pub struct Pickle<'a> {
    pub(super) values: Vec<Value<'a>>,
    pub root: Reference,
}

impl<'a> Pickle<'a> {
    /// Reads one pickle from the front of `bytes`, and leaves the rest there.
    pub fn parse(bytes: &mut &'a [u8]) -> Result<Self> {
        super::unpickle::run(bytes)
    }

    pub fn get(&self, reference: Reference) -> &Value<'a> {
        &self.values[reference]
    }

    pub fn list(&self, reference: Reference) -> Option<&[Reference]> {
        if let Value::List(items) = self.get(reference) { Some(items) } else { None }
    }

    /// The keys and values, in turn, of a plain dictionary.
    pub fn dictionary(&self, reference: Reference) -> Option<&[Reference]> {
        match self.get(reference) {
            Value::Object(object) if object.call.is_none() => Some(&object.items),
            _ => None,
        }
    }

    pub fn text(&self, reference: Reference) -> Option<&'a str> {
        if let Value::Text(text) = self.get(reference) { Some(text) } else { None }
    }

    /// Protocol 2 has no opcode for bytes, so it writes them as a call that encodes Latin-1 text, and none as `bytes()`.
    pub fn bytes(&self, reference: Reference) -> Option<Cow<'a, [u8]>> {
        match self.get(reference) {
            Value::Bytes(bytes) => Some(Cow::Borrowed(bytes)),
            Value::Object(object) => match self.call(object, "")? {
                ("encode", &[text, _]) => self.text(text)?.chars().map(|char| u8::try_from(char).ok()).collect(),
                ("bytes", []) => Some(Cow::Borrowed(&[])),
                _ => None,
            },
            _ => None,
        }
    }

    /// An integer that is not negative.
    pub fn size(&self, reference: Reference) -> Option<u64> {
        if let Value::Integer(value) = self.get(reference) { u64::try_from(*value).ok() } else { None }
    }

    /// A list of such integers.
    pub fn sizes(&self, reference: Reference) -> Option<Vec<u64>> {
        self.list(reference)?.iter().map(|&item| self.size(item)).collect()
    }

    /// The name and the arguments of what makes an object, if its module starts with `package`.
    pub fn call(&self, object: &Object, package: &str) -> Option<(&'a str, &[Reference])> {
        let (function, arguments) = object.call?;
        match self.get(function) {
            Value::Global(module, name) if module.starts_with(package) => Some((*name, self.list(arguments)?)),
            _ => None,
        }
    }

    /// Every persistent id in the pickle.
    pub fn persistent_ids(&self) -> impl Iterator<Item = Reference> {
        self.values.iter().filter_map(|value| if let Value::Persistent(id) = value { Some(*id) } else { None })
    }
}
