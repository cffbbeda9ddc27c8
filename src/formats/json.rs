//! JSON as Python and JavaScript write it, with `NaN` and `Infinity`. Numbers go straight into flat arrays.

use std::fmt;

use serde::de::{self, DeserializeSeed, IgnoredAny, MapAccess, SeqAccess, Visitor};

use super::Contents;
use super::tree::{self, Budget, ListBuilder, Node};
use crate::error::{Error, Result, fail};

pub(super) fn read(bytes: &[u8]) -> Result<Contents<'_>> {
    let mut reader = Reader::default();
    let mut deserializer = json5::Deserializer::from_str(super::text(bytes)?);
    let root = Value { reader: &mut reader, depth: 0 }.deserialize(&mut deserializer);
    if let Some(error) = reader.past_limit {
        return Err(error);
    }
    let root = root.or_else(|error| fail!(BadFile, "the JSON is cut off or damaged: {error}.", error))?;
    // The deserializer has no test for its end, so ask it for a second value.
    match de::Deserializer::deserialize_bool(&mut deserializer, IgnoredAny) {
        Err(error) if error.code() == Some(json5::ErrorCode::EofParsingBool) => tree::flatten(root),
        _ => fail!(BadFile, "the JSON goes on after its first value. Save one list or one dictionary."),
    }
}

#[derive(Default)]
struct Reader {
    budget: Budget,
    /// Kept here, because serde's errors carry only a message.
    past_limit: Option<Error>,
}

impl Reader {
    /// Turns a passed limit into serde's error, which ends the reading.
    fn stop_on<E: de::Error>(&mut self, checked: Result<()>) -> std::result::Result<(), E> {
        checked.map_err(|error| E::custom(self.past_limit.insert(error)))
    }
}

/// Reads one JSON value, which lies within `depth` others.
struct Value<'r> {
    reader: &'r mut Reader,
    depth: usize,
}

impl Value<'_> {
    fn child(&mut self) -> Value<'_> {
        Value { reader: self.reader, depth: self.depth + 1 }
    }
}

type Parsed<E> = std::result::Result<Node<'static>, E>;

impl<'de> DeserializeSeed<'de> for Value<'_> {
    type Value = Node<'static>;

    fn deserialize<D: de::Deserializer<'de>>(self, deserializer: D) -> Parsed<D::Error> {
        self.reader.stop_on(tree::check_depth(self.depth))?;
        deserializer.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for Value<'_> {
    type Value = Node<'static>;

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("a JSON value")
    }

    fn visit_unit<E>(self) -> Parsed<E> {
        Ok(Node::Null)
    }

    fn visit_bool<E>(self, value: bool) -> Parsed<E> {
        Ok(Node::Number(value.into()))
    }

    fn visit_i64<E>(self, value: i64) -> Parsed<E> {
        Ok(Node::Number(value as f64))
    }

    fn visit_u64<E>(self, value: u64) -> Parsed<E> {
        Ok(Node::Number(value as f64))
    }

    fn visit_f64<E>(self, value: f64) -> Parsed<E> {
        Ok(Node::Number(value))
    }

    fn visit_str<E>(self, value: &str) -> Parsed<E> {
        Ok(Node::Text(value.to_owned().into()))
    }

    fn visit_seq<A: SeqAccess<'de>>(mut self, mut items: A) -> Parsed<A::Error> {
        let mut list = ListBuilder::default();
        while let Some(item) = items.next_element_seed(self.child())? {
            // JavaScript writes NaN as null.
            let item = if matches!(item, Node::Null) { Node::Number(f64::NAN) } else { item };
            let pushed = list.push(item, &mut self.reader.budget);
            self.reader.stop_on(pushed)?;
        }
        Ok(list.finish())
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut items: A) -> Parsed<A::Error> {
        let mut dictionary = Vec::new();
        while let Some(key) = items.next_key::<String>()? {
            let counted = self.reader.budget.nodes(1);
            self.reader.stop_on(counted)?;
            let value = items.next_value_seed(self.child())?;
            dictionary.push((key.into(), value));
        }
        Ok(Node::Dictionary(dictionary))
    }
}
