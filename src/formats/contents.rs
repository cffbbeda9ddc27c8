//! What a file holds, by name.

use super::{Element, Tensor};
use crate::error::Result;

/// What a file holds. A name is the keys and indices that lead to a value, joined by dots.
#[derive(Debug, Default)]
pub struct Contents<'a> {
    pub tensors: Vec<Tensor<'a>>,
    /// Lists of strings. A lone string is a list of one, and an empty list is counted here too.
    pub strings: Vec<(String, Vec<String>)>,
    /// Numbers and booleans.
    pub scalars: Vec<(String, f64)>,
    /// The names of Python's `None` and JSON's `null`.
    pub nulls: Vec<String>,
    /// Python objects that only running their code would open, each with the class or function that makes it.
    pub unread: Vec<(String, String)>,
    /// The functions that a pickle names, and the classes of its objects with attributes, each as "module.name".
    pub code: Vec<(String, String)>,
}

impl<'a> Contents<'a> {
    /// Keeps a tensor; one with no axes counts as a scalar.
    pub(super) fn add(&mut self, tensor: Tensor<'a>) -> Result<()> {
        if tensor.shape.is_empty() && tensor.element != Element::Other {
            let value = tensor.values()?[0];
            self.scalars.push((tensor.name, value.into()));
        } else {
            self.tensors.push(tensor);
        }
        Ok(())
    }

    /// The first scalar whose last key is one of `keys`.
    pub fn scalar(&self, keys: &[&str]) -> Option<f64> {
        let (_, value) = self.scalars.iter().find(|(name, _)| keys.contains(&last_key(name)))?;
        Some(*value)
    }

    pub fn string(&self, name: &str) -> Option<&str> {
        let (_, list) = self.strings.iter().find(|(key, _)| key == name)?;
        list.first().map(String::as_str)
    }
}

/// What follows the last dot of a name.
pub fn last_key(name: &str) -> &str {
    name.rsplit('.').next().unwrap_or(name)
}

/// The name of `key` within the list or dictionary `parent`. Either may be empty.
pub fn child_name(parent: &str, key: &str) -> String {
    let dot = if parent.is_empty() || key.is_empty() { "" } else { "." };
    format!("{parent}{dot}{key}")
}
