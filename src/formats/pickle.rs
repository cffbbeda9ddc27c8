//! A pickle read as data. Classes and functions stay names, and a call only records its arguments.
//!
//! Values live in one list and refer to each other by index, so sharing and cycles cost nothing.

use std::collections::HashMap;

use crate::error::{Error, Result, ensure, fail};
use crate::limits;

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
    /// Sets and very long integers.
    Opaque,
}

#[derive(Debug, Default)]
pub struct Object {
    /// What is called, and its arguments.
    pub call: Option<(Reference, Reference)>,
    /// Keys and values in turn.
    pub items: Vec<Reference>,
    /// Its attributes.
    pub state: Option<Reference>,
}

#[derive(Debug)]
pub struct Pickle<'a> {
    values: Vec<Value<'a>>,
    pub root: Reference,
}

impl<'a> Pickle<'a> {
    /// Reads one pickle from the front of `bytes`, and leaves the rest there.
    pub fn parse(bytes: &mut &'a [u8]) -> Result<Self> {
        let mut machine = Machine { rest: bytes, ..Machine::default() };
        loop {
            match machine.array()? {
                [b'.'] => break,
                [opcode] => machine.step(opcode)?,
            }
            let held = machine.values.len().max(machine.memo.len()).max(machine.marks.len()).max(machine.pushed / 2);
            ensure!(held <= limits::ENTRIES, TooLarge, "it holds more than {} separate values.", limits::ENTRIES);
        }
        *bytes = machine.rest;
        Ok(Self { root: machine.pop()?, values: machine.values })
    }

    pub fn get(&self, reference: Reference) -> &Value<'a> {
        &self.values[reference]
    }

    pub fn list(&self, reference: Reference) -> Option<&[Reference]> {
        if let Value::List(items) = self.get(reference) { Some(items) } else { None }
    }

    pub fn text(&self, reference: Reference) -> Option<&'a str> {
        if let Value::Text(text) = self.get(reference) { Some(text) } else { None }
    }

    /// The name and the arguments of what makes an object, if its module starts with `package`.
    pub fn call(&self, object: &Object, package: &str) -> Option<(&'a str, &[Reference])> {
        let (function, arguments) = object.call?;
        let Value::Global(module, name) = self.get(function) else { return None };
        module.starts_with(package).then_some((*name, self.list(arguments)?))
    }

    /// Every persistent id in the pickle.
    pub fn persistent_ids(&self) -> impl Iterator<Item = Reference> {
        self.values.iter().filter_map(|value| if let Value::Persistent(id) = value { Some(*id) } else { None })
    }

    /// An integer that is not negative.
    pub fn size(&self, reference: Reference) -> Option<u64> {
        if let Value::Integer(value) = self.get(reference) { u64::try_from(*value).ok() } else { None }
    }
}

fn damaged() -> Error {
    Error::BadFile("its pickle is damaged.".into())
}

#[derive(Default)]
struct Machine<'a> {
    rest: &'a [u8],
    values: Vec<Value<'a>>,
    stack: Vec<Reference>,
    marks: Vec<usize>,
    memo: HashMap<u64, Reference>,
    /// References made so far. Each may end up in a list.
    pushed: usize,
}

impl<'a> Machine<'a> {
    fn take(&mut self, count: u64) -> Result<&'a [u8]> {
        ensure!(count <= self.rest.len() as u64, BadFile, "the file is cut off within its pickle.");
        let (taken, rest) = self.rest.split_at(count as usize);
        self.rest = rest;
        Ok(taken)
    }

    fn array<const COUNT: usize>(&mut self) -> Result<[u8; COUNT]> {
        self.take(COUNT as u64)?.try_into().map_err(|_| damaged())
    }

    fn unsigned(&mut self, bytes: u64) -> Result<u64> {
        Ok(self.take(bytes)?.iter().rev().fold(0, |word, &byte| word << 8 | u64::from(byte)))
    }

    /// Bytes that follow their count, which is `width` bytes wide.
    fn counted(&mut self, width: u64) -> Result<&'a [u8]> {
        let count = self.unsigned(width)?;
        self.take(count)
    }

    fn text(&mut self, width: u64) -> Result<Value<'a>> {
        Ok(std::str::from_utf8(self.counted(width)?).map_or(Value::Opaque, Value::Text))
    }

    fn line(&mut self) -> Result<&'a str> {
        let length = self.rest.iter().position(|&byte| byte == b'\n').unwrap_or(self.rest.len());
        std::str::from_utf8(&self.take(length as u64 + 1)?[..length]).map_err(|_| damaged())
    }

    fn pop(&mut self) -> Result<Reference> {
        self.stack.pop().ok_or_else(damaged)
    }

    fn top(&self) -> Result<Reference> {
        self.stack.last().copied().ok_or_else(damaged)
    }

    fn pop_many(&mut self, count: usize) -> Result<Vec<Reference>> {
        Ok(self.stack.split_off(self.stack.len().checked_sub(count).ok_or_else(damaged)?))
    }

    fn pop_to_mark(&mut self) -> Result<Vec<Reference>> {
        let count = self.marks.pop().and_then(|mark| self.stack.len().checked_sub(mark));
        self.pop_many(count.ok_or_else(damaged)?)
    }

    fn push(&mut self, reference: Reference) {
        self.stack.push(reference);
        self.pushed += 1;
    }

    /// Carries out an opcode of protocols 2 to 5. Their names are those of Python's pickletools.
    fn step(&mut self, opcode: u8) -> Result<()> {
        match opcode {
            // PROTO, FRAME
            0x80 | 0x95 => _ = self.take(if opcode == 0x80 { 1 } else { 8 })?,
            // MARK, POP, POP_MARK, DUP
            b'(' => self.marks.push(self.stack.len()),
            b'0' => _ = self.pop()?,
            b'1' => _ = self.pop_to_mark()?,
            b'2' => self.push(self.top()?),
            // BINPUT, LONG_BINPUT, MEMOIZE
            b'q' | b'r' | 0x94 => {
                let width = if opcode == b'q' { 1 } else { 4 };
                let key = if opcode == 0x94 { self.memo.len() as u64 } else { self.unsigned(width)? };
                self.memo.insert(key, self.top()?);
            }
            // BINGET, LONG_BINGET
            b'h' | b'j' => {
                let key = self.unsigned(if opcode == b'h' { 1 } else { 4 })?;
                self.push(*self.memo.get(&key).ok_or_else(damaged)?);
            }
            // APPEND, SETITEM, BUILD; APPENDS, SETITEMS, ADDITEMS
            b'a' | b's' | b'b' | b'e' | b'u' | 0x90 => {
                let items = match opcode {
                    b'a' | b'b' => self.pop_many(1)?,
                    b's' => self.pop_many(2)?,
                    _ => self.pop_to_mark()?,
                };
                let target = self.top()?;
                match (&mut self.values[target], opcode) {
                    (Value::List(list), b'a' | b'e') => list.extend(items),
                    (Value::Object(object), b's' | b'u') => object.items.extend(items),
                    (Value::Object(object), b'b') => object.state = Some(items[0]),
                    _ => {}
                }
            }
            _ => {
                let value = self.make(opcode)?;
                self.push(self.values.len());
                self.values.push(value);
            }
        }
        Ok(())
    }

    /// The opcodes that make a new value.
    fn make(&mut self, opcode: u8) -> Result<Value<'a>> {
        Ok(match opcode {
            b'N' => Value::None,
            // NEWTRUE, NEWFALSE, BININT1, BININT2, BININT, LONG1, BINFLOAT
            0x88 | 0x89 => Value::Integer((opcode == 0x88).into()),
            b'K' => Value::Integer(self.unsigned(1)? as i64),
            b'M' => Value::Integer(self.unsigned(2)? as i64),
            b'J' => Value::Integer(i32::from_le_bytes(self.array()?).into()),
            0x8a => match self.counted(1)? {
                [] => Value::Integer(0),
                [low @ .., high] if low.len() < 8 => {
                    let high = i64::from(*high as i8);
                    Value::Integer(low.iter().rev().fold(high, |word, &byte| word << 8 | i64::from(byte)))
                }
                _ => Value::Opaque,
            },
            b'G' => Value::Float(f64::from_be_bytes(self.array()?)),
            // SHORT_BINUNICODE, BINUNICODE and BINUNICODE8, with Python 2's strings
            0x8c | b'U' => self.text(1)?,
            b'X' | b'T' => self.text(4)?,
            0x8d => self.text(8)?,
            // SHORT_BINBYTES, BINBYTES, BINBYTES8, BYTEARRAY8
            b'C' => Value::Bytes(self.counted(1)?),
            b'B' => Value::Bytes(self.counted(4)?),
            0x8e | 0x96 => Value::Bytes(self.counted(8)?),
            // LONG4, EMPTY_SET, FROZENSET
            0x8b => self.counted(4).map(|_| Value::Opaque)?,
            0x8f => Value::Opaque,
            0x91 => self.pop_to_mark().map(|_| Value::Opaque)?,
            // EMPTY_LIST, EMPTY_TUPLE, LIST, TUPLE, TUPLE1 to TUPLE3, EMPTY_DICT
            b']' | b')' => Value::List(Vec::new()),
            b'l' | b't' => Value::List(self.pop_to_mark()?),
            0x85..=0x87 => Value::List(self.pop_many(usize::from(opcode - 0x84))?),
            b'}' => Value::Object(Box::default()),
            // GLOBAL, STACK_GLOBAL
            b'c' => Value::Global(self.line()?, self.line()?),
            0x93 => {
                let parts = self.pop_many(2)?;
                match (&self.values[parts[0]], &self.values[parts[1]]) {
                    (Value::Text(module), Value::Text(name)) => Value::Global(module, name),
                    _ => return Err(damaged()),
                }
            }
            // REDUCE, NEWOBJ, NEWOBJ_EX
            b'R' | 0x81 | 0x92 => {
                let parts = self.pop_many(if opcode == 0x92 { 3 } else { 2 })?;
                Value::Object(Box::new(Object { call: Some((parts[0], parts[1])), ..Object::default() }))
            }
            // BINPERSID
            b'Q' => Value::Persistent(self.pop()?),
            _ => fail!(BadFile, "its pickle is damaged: {opcode:#04x} is not an opcode that torch.save writes."),
        })
    }
}
