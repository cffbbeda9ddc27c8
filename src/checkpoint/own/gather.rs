//! Reads the files of a user's own weights as one.

use std::collections::HashSet;

use super::kernels;
use super::stack::Stack;
use crate::checkpoint::locate::depth;
use crate::checkpoint::other_format;
use crate::error::{Result, fail};
use crate::formats::{self, Contents, File, Tensor};

/// What the files hold together.
#[derive(Default)]
pub struct Gathered<'f> {
    pub contents: Contents<'f>,
    /// The files that gave tensors, as a list for messages.
    pub source: String,
    /// Files in folders below the model's.
    pub passed_over: Vec<String>,
}

/// Reads the files, going no deeper into folders than it takes to find layers. Deeper ones are other checkpoints.
pub fn gather(files: &[File]) -> Result<Gathered<'_>> {
    let mut chosen = formats::array_files(files);
    chosen.sort_by_key(|file| depth(&file.name));
    let mut gathered = Gathered::default();
    let mut holders = Vec::new();
    for level in chosen.chunk_by(|a, b| depth(&a.name) == depth(&b.name)) {
        if Stack::find(&gathered.contents.tensors).is_some() {
            gathered.passed_over.extend(level.iter().map(|file| file.name.clone()));
            continue;
        }
        for file in level {
            let contents = read_weights(file)?;
            if let Some(name) = shared_name(&gathered.contents, &contents) {
                let earlier = holders.join(", ");
                fail!(
                    BadFile,
                    "{earlier} and {other_name} are two checkpoints: each has its own {name}. Give one.",
                    earlier,
                    other_name = file.name,
                    name
                );
            }
            if !contents.tensors.is_empty() || chosen.len() == 1 {
                holders.push(file.name.as_str());
            }
            gathered.contents.tensors.extend(contents.tensors);
            gathered.contents.scalars.extend(contents.scalars);
            gathered.contents.strings.extend(contents.strings);
            gathered.contents.code.extend(contents.code);
        }
    }
    if holders.is_empty() {
        if let Some(error) = other_format(files) {
            return Err(error);
        }
        holders.extend(chosen.iter().map(|file| file.name.as_str()));
    }
    gathered.source = holders.join(", ");
    Ok(gathered)
}

/// A tensor that both have, if each has layers. The shards of one checkpoint share none.
fn shared_name<'c>(earlier: &Contents, later: &'c Contents) -> Option<&'c str> {
    let earlier_prefix = Stack::find(&earlier.tensors)?.prefix;
    let later_prefix = Stack::find(&later.tensors)?.prefix;
    let earlier_names: HashSet<&str> =
        earlier.tensors.iter().filter_map(|tensor| tensor.name.strip_prefix(&earlier_prefix)).collect();
    let is_shared = |name: &&str| name.strip_prefix(&later_prefix).is_some_and(|name| earlier_names.contains(name));
    later.tensors.iter().map(|tensor| tensor.name.as_str()).find(is_shared)
}

fn read_weights(file: &File) -> Result<Contents<'_>> {
    let mut contents = formats::read(file)?;
    contents.scalars = contents.settings(&file.name);
    // Beside real tensors, a list of numbers is a setting, such as a LayerNorm's shape.
    if contents.tensors.iter().any(Tensor::is_binary) {
        contents.tensors.retain(Tensor::is_binary);
    }
    kernels::make_plain(&mut contents).map_err(|error| error.in_file(&file.name))?;
    Ok(contents)
}
