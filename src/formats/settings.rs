//! Tells a file's settings from its other numbers. A vocabulary may have the words "heads" and "causal" too.

use std::collections::{BTreeMap, BTreeSet};

use super::{Contents, base_name};

/// Parts of the names under which settings are kept.
const HOLDERS: [&str; 8] = ["arg", "conf", "cfg", "param", "hyper", "setting", "opt", "meta"];
/// No model has more settings in one place, and few vocabularies have fewer words.
const MOST_SETTINGS: usize = 250;

impl Contents<'_> {
    /// The numbers and booleans that lie where settings are kept: under a name that says so, in a module or a
    /// dictionary that has arrays, or among keys such as `d_model`.
    pub fn settings(&self, file_name: &str) -> Vec<(String, f64)> {
        let mut keys_of: BTreeMap<&str, Vec<&str>> = BTreeMap::new();
        for (name, _) in &self.scalars {
            let (holder, key) = holder_and_key(name);
            keys_of.entry(holder).or_default().push(key);
        }
        let mut has_arrays = BTreeSet::new();
        for name in self.tensors.iter().map(|tensor| &tensor.name).chain(self.code.iter().map(|(place, _)| place)) {
            has_arrays.extend(name.match_indices('.').map(|(end, _)| &name[..end]).chain(["", name]));
        }
        keys_of.retain(|&holder, keys| {
            let name = if holder.is_empty() { base_name(file_name) } else { holder_and_key(holder).1 }.to_lowercase();
            let is_named = HOLDERS.iter().any(|part| name.contains(part));
            let has_identifier = keys.iter().any(|key| is_identifier(key));
            has_arrays.contains(holder) || keys.len() <= MOST_SETTINGS && (is_named || has_identifier)
        });
        self.scalars.iter().filter(|(name, _)| keys_of.contains_key(holder_and_key(name).0)).cloned().collect()
    }
}

fn holder_and_key(name: &str) -> (&str, &str) {
    name.rsplit_once('.').unwrap_or(("", name))
}

/// Whether it is several words in snake_case or camelCase, as no token is.
fn is_identifier(key: &str) -> bool {
    let is_joint = |pair: &[u8]| pair[0].is_ascii_lowercase() && (pair[1] == b'_' || pair[1].is_ascii_uppercase());
    let is_plain = key.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_') && key.trim_matches('_') == key;
    is_plain && key.as_bytes().windows(2).any(is_joint)
}
