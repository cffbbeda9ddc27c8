//! The dictionary in config.json, or in one of the JSON files beside it.

use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

use super::unsupported;
use crate::error::{Result, fail};
use crate::language::t;
use crate::{formats, limits};

/// A parsed vocabulary takes about this many times the bytes of its JSON.
const PARSED_SIZE_FACTOR: u64 = 12;

#[derive(Debug, Clone, Default)]
pub struct Settings(pub Map<String, Value>);

impl Settings {
    pub fn parse(bytes: &[u8]) -> Result<Self> {
        limits::reserve(t("reading it"), PARSED_SIZE_FACTOR * bytes.len() as u64, limits::WORKING_BYTES)?;
        match serde_json::from_str(formats::text(bytes)?) {
            Ok(entries) => Ok(Self(entries)),
            Err(error) => fail!(BadFile, "the JSON is cut off or damaged: {error}.", error),
        }
    }

    /// A key's JSON. Null counts as left out.
    pub fn value(&self, key: &str) -> Option<&Value> {
        self.0.get(key).filter(|value| !value.is_null())
    }

    pub fn has(&self, key: &str) -> bool {
        self.value(key).is_some()
    }

    /// A key's value, which must be of the type asked for.
    pub fn get<T: DeserializeOwned>(&self, key: &str) -> Result<Option<T>> {
        let Some(value) = self.value(key) else { return Ok(None) };
        match T::deserialize(value) {
            Ok(value) => Ok(Some(value)),
            Err(error) => fail!(BadFile, "{key} makes no sense: {error}.", key, error),
        }
    }

    pub fn get_or<T: DeserializeOwned>(&self, key: &str, default: T) -> Result<T> {
        Ok(self.get(key)?.unwrap_or(default))
    }

    /// The value of a key for which null means "none", and is not the same as leaving it out.
    pub fn get_nullable<T: DeserializeOwned>(&self, key: &str, default: Option<T>) -> Result<Option<T>> {
        if self.0.contains_key(key) { self.get(key) } else { Ok(default) }
    }

    /// The dictionary that a key holds.
    pub fn section(&self, key: &str) -> Result<Option<Self>> {
        Ok(self.get(key)?.map(Self))
    }

    /// Refuses the model if the key is there with any value but `expected`, which is JSON.
    pub fn require(&self, key: &str, expected: &str) -> Result<()> {
        let Some(value) = self.value(key) else { return Ok(()) };
        let found = value.to_string();
        let same_number = value.as_f64().is_some_and(|number| expected.parse() == Ok(number));
        if found == expected || same_number {
            return Ok(());
        }
        Err(unsupported(t!("{key} is {found} and not {expected}", key, found, expected)))
    }
}
