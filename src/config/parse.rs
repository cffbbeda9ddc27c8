//! Options from JSON, with errors that name the field.

use serde::de::DeserializeOwned;
use serde_json::Value;
use serde_path_to_error::{Path, Segment};

use crate::error::{Error, Result};

/// Reads any set of options. A failure names the field, and is wrapped by `kind`.
pub fn parse<T: DeserializeOwned>(value: Value, kind: fn(String) -> Error) -> Result<T> {
    let failure = match serde_path_to_error::deserialize(&value) {
        Ok(options) => return Ok(options),
        Err(failure) => failure,
    };
    let path = failure.path();
    let is_config = matches!(kind(String::new()), Error::InvalidConfig(_));
    if is_config && is_oversized_count::<T>(value, path) {
        return Err(Error::TooLarge(format!("{path} is far past its limit.")));
    }
    let mut reason = failure.inner().to_string();
    for rust_type in ["usize", "u64", "u32"] {
        reason = reason.replace(rust_type, "a whole number, 0 or more");
    }
    let is_whole_value = path.iter().next().is_none();
    Err(kind(if is_whole_value { reason } else { format!("{path}: {reason}") }))
}

/// Whether the field at `path` holds a whole number that is refused only for its size.
fn is_oversized_count<T: DeserializeOwned>(mut value: Value, path: &Path) -> bool {
    let Some(field) = field_at(&mut value, path) else { return false };
    if field.as_u64().is_none_or(|count| count <= u64::from(u32::MAX)) {
        return false;
    }
    *field = Value::from(1);
    match serde_path_to_error::deserialize::<_, T>(&value) {
        Ok(_) => true,
        Err(next_failure) => next_failure.path().to_string() != path.to_string(),
    }
}

fn field_at<'a>(mut value: &'a mut Value, path: &Path) -> Option<&'a mut Value> {
    for segment in path {
        value = match segment {
            Segment::Seq { index } => value.get_mut(index)?,
            Segment::Map { key } => value.get_mut(key)?,
            _ => return None,
        };
    }
    Some(value)
}
