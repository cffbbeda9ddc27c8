//! The stack machine that a pickle is a program for. It builds values, and calls nothing.

use std::collections::HashMap;

use super::pickle::{Object, Pickle, Reference, Value};
use super::tensor::{little_endian, signed_little_endian};
use crate::error::{Error, Result, ensure, fail};
use crate::language::t;
use crate::limits;

// The opcodes of protocols 2 to 5, named as in Python's pickletools.
const PROTO: u8 = 0x80;
const FRAME: u8 = 0x95;
const STOP: u8 = b'.';
const MARK: u8 = b'(';
const POP: u8 = b'0';
const POP_MARK: u8 = b'1';
const DUP: u8 = b'2';
const BINPUT: u8 = b'q';
const LONG_BINPUT: u8 = b'r';
const MEMOIZE: u8 = 0x94;
const BINGET: u8 = b'h';
const LONG_BINGET: u8 = b'j';
const APPEND: u8 = b'a';
const APPENDS: u8 = b'e';
const SETITEM: u8 = b's';
const SETITEMS: u8 = b'u';
const ADDITEMS: u8 = 0x90;
const BUILD: u8 = b'b';
const NONE: u8 = b'N';
const NEWTRUE: u8 = 0x88;
const NEWFALSE: u8 = 0x89;
const BININT: u8 = b'J';
const BININT1: u8 = b'K';
const BININT2: u8 = b'M';
const LONG1: u8 = 0x8a;
const LONG4: u8 = 0x8b;
const BINFLOAT: u8 = b'G';
const SHORT_BINUNICODE: u8 = 0x8c;
const BINUNICODE: u8 = b'X';
const BINUNICODE8: u8 = 0x8d;
const SHORT_BINSTRING: u8 = b'U';
const BINSTRING: u8 = b'T';
const SHORT_BINBYTES: u8 = b'C';
const BINBYTES: u8 = b'B';
const BINBYTES8: u8 = 0x8e;
const BYTEARRAY8: u8 = 0x96;
const EMPTY_SET: u8 = 0x8f;
const FROZENSET: u8 = 0x91;
const EMPTY_LIST: u8 = b']';
const LIST: u8 = b'l';
const EMPTY_TUPLE: u8 = b')';
const TUPLE: u8 = b't';
const TUPLE1: u8 = 0x85;
const TUPLE2: u8 = 0x86;
const TUPLE3: u8 = 0x87;
const EMPTY_DICT: u8 = b'}';
const GLOBAL: u8 = b'c';
const STACK_GLOBAL: u8 = 0x93;
const REDUCE: u8 = b'R';
const NEWOBJ: u8 = 0x81;
const NEWOBJ_EX: u8 = 0x92;
const BINPERSID: u8 = b'Q';

/// Runs the pickle at the front of `bytes`, and leaves the rest there.
pub fn run<'a>(bytes: &mut &'a [u8]) -> Result<Pickle<'a>> {
    let mut machine = Machine { rest: bytes, ..Machine::default() };
    loop {
        let [opcode] = machine.array()?;
        if opcode == STOP {
            break;
        }
        machine.step(opcode)?;
        machine.check_size()?;
    }
    *bytes = machine.rest;
    Ok(Pickle { root: machine.pop()?, values: machine.values })
}

fn damaged() -> Error {
    Error::BadFile(t("its pickle is damaged.").into())
}

#[derive(Default)]
struct Machine<'a> {
    /// The bytes that are not yet read.
    rest: &'a [u8],
    values: Vec<Value<'a>>,
    stack: Vec<Reference>,
    /// Heights of the stack, each the start of a group of values.
    marks: Vec<usize>,
    /// Values that the pickle refers to again, by its own numbers.
    memo: HashMap<u64, Reference>,
    /// References made so far. Each may end up in a list.
    pushed: usize,
}

impl<'a> Machine<'a> {
    fn check_size(&self) -> Result<()> {
        let counts = [self.values.len(), self.memo.len(), self.marks.len(), self.pushed / 2];
        let fits = counts.iter().all(|&count| count <= limits::ENTRIES);
        ensure!(fits, TooLarge, "it holds more than {limit} separate values.", limit = limits::ENTRIES);
        Ok(())
    }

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
        Ok(little_endian(self.take(bytes)?))
    }

    /// Bytes that follow their count, which is `width` bytes wide.
    fn counted(&mut self, width: u64) -> Result<&'a [u8]> {
        let count = self.unsigned(width)?;
        self.take(count)
    }

    fn text(&mut self, width: u64) -> Result<Value<'a>> {
        let bytes = self.counted(width)?;
        Ok(std::str::from_utf8(bytes).map_or(Value::Bytes(bytes), Value::Text))
    }

    fn long(&mut self, width: u64) -> Result<Value<'a>> {
        let bytes = self.counted(width)?;
        Ok(match bytes.len() {
            0 => Value::Integer(0),
            1..=8 => Value::Integer(signed_little_endian(bytes)),
            _ => Value::Opaque("int"),
        })
    }

    fn line(&mut self) -> Result<&'a str> {
        let length = self.rest.iter().position(|&byte| byte == b'\n').unwrap_or(self.rest.len());
        let with_newline = self.take(length as u64 + 1)?;
        std::str::from_utf8(&with_newline[..length]).map_err(|_| damaged())
    }

    fn push(&mut self, reference: Reference) {
        self.stack.push(reference);
        self.pushed += 1;
    }

    fn top(&self) -> Result<Reference> {
        self.stack.last().copied().ok_or_else(damaged)
    }

    fn pop(&mut self) -> Result<Reference> {
        self.stack.pop().ok_or_else(damaged)
    }

    fn pop_many(&mut self, count: usize) -> Result<Vec<Reference>> {
        let first = self.stack.len().checked_sub(count).ok_or_else(damaged)?;
        Ok(self.stack.split_off(first))
    }

    fn pop_to_mark(&mut self) -> Result<Vec<Reference>> {
        let mark = self.marks.pop().ok_or_else(damaged)?;
        let count = self.stack.len().checked_sub(mark).ok_or_else(damaged)?;
        self.pop_many(count)
    }

    fn step(&mut self, opcode: u8) -> Result<()> {
        match opcode {
            PROTO => _ = self.take(1)?,
            FRAME => _ = self.take(8)?,
            MARK => self.marks.push(self.stack.len()),
            POP => _ = self.pop()?,
            POP_MARK => _ = self.pop_to_mark()?,
            DUP => self.push(self.top()?),
            BINPUT | LONG_BINPUT | MEMOIZE => {
                let key = match opcode {
                    BINPUT => self.unsigned(1)?,
                    LONG_BINPUT => self.unsigned(4)?,
                    _ => self.memo.len() as u64,
                };
                self.memo.insert(key, self.top()?);
            }
            BINGET | LONG_BINGET => {
                let width = if opcode == BINGET { 1 } else { 4 };
                let key = self.unsigned(width)?;
                let remembered = *self.memo.get(&key).ok_or_else(damaged)?;
                self.push(remembered);
            }
            APPEND | APPENDS | SETITEM | SETITEMS | ADDITEMS | BUILD => self.fill(opcode)?,
            _ => {
                let value = self.make(opcode)?;
                self.push(self.values.len());
                self.values.push(value);
            }
        }
        Ok(())
    }

    /// The opcodes that move values from the stack into the container below them.
    fn fill(&mut self, opcode: u8) -> Result<()> {
        let items = match opcode {
            APPEND | BUILD => self.pop_many(1)?,
            SETITEM => self.pop_many(2)?,
            _ => self.pop_to_mark()?,
        };
        let container = self.top()?;
        match (&mut self.values[container], opcode) {
            (Value::List(list), APPEND | APPENDS) => list.extend(items),
            (Value::Object(object), APPEND | APPENDS) => object.appended.extend(items),
            (Value::Object(object), SETITEM | SETITEMS) => object.items.extend(items),
            (Value::Object(object), BUILD) => object.state = Some(items[0]),
            (Value::Opaque(_), ADDITEMS) => {}
            _ => return Err(damaged()),
        }
        Ok(())
    }

    /// The opcodes that make a new value.
    fn make(&mut self, opcode: u8) -> Result<Value<'a>> {
        Ok(match opcode {
            NONE => Value::None,
            NEWTRUE => Value::Integer(1),
            NEWFALSE => Value::Integer(0),
            BININT1 => Value::Integer(self.unsigned(1)? as i64),
            BININT2 => Value::Integer(self.unsigned(2)? as i64),
            BININT => Value::Integer(i32::from_le_bytes(self.array()?).into()),
            LONG1 => self.long(1)?,
            LONG4 => self.long(4)?,
            BINFLOAT => Value::Float(f64::from_be_bytes(self.array()?)),
            SHORT_BINUNICODE | SHORT_BINSTRING => self.text(1)?,
            BINUNICODE | BINSTRING => self.text(4)?,
            BINUNICODE8 => self.text(8)?,
            SHORT_BINBYTES => Value::Bytes(self.counted(1)?),
            BINBYTES => Value::Bytes(self.counted(4)?),
            BINBYTES8 | BYTEARRAY8 => Value::Bytes(self.counted(8)?),
            EMPTY_SET => Value::Opaque("set"),
            FROZENSET => {
                self.pop_to_mark()?;
                Value::Opaque("frozenset")
            }
            EMPTY_LIST | EMPTY_TUPLE => Value::List(Vec::new()),
            LIST | TUPLE => Value::List(self.pop_to_mark()?),
            TUPLE1 => Value::List(self.pop_many(1)?),
            TUPLE2 => Value::List(self.pop_many(2)?),
            TUPLE3 => Value::List(self.pop_many(3)?),
            EMPTY_DICT => Value::Object(Box::default()),
            GLOBAL => Value::Global(self.line()?, self.line()?),
            STACK_GLOBAL => {
                let name = self.pop()?;
                let module = self.pop()?;
                match (&self.values[module], &self.values[name]) {
                    (Value::Text(module), Value::Text(name)) => Value::Global(module, name),
                    _ => return Err(damaged()),
                }
            }
            REDUCE | NEWOBJ | NEWOBJ_EX => {
                if opcode == NEWOBJ_EX {
                    let _keyword_arguments = self.pop()?;
                }
                let arguments = self.pop()?;
                let called = self.pop()?;
                let is_instance = opcode != REDUCE;
                Value::Object(Box::new(Object { call: Some((called, arguments)), is_instance, ..Object::default() }))
            }
            BINPERSID => Value::Persistent(self.pop()?),
            _ => fail!(
                BadFile,
                "its pickle is damaged: {opcode} is not an opcode that torch.save writes.",
                opcode = format!("{opcode:#04x}")
            ),
        })
    }
}
