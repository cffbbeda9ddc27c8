//! The zip around a .npz or a file from torch.save.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::io::{Cursor, Read};
use std::rc::Rc;

use zip::read::{ArchiveOffset, Config};
use zip::{CompressionMethod, ZipArchive};

use super::tensor::Bytes;
use crate::error::{Error, Result, ensure};
use crate::language::t;
use crate::limits;

pub const MAGIC: &[u8] = b"PK\x03\x04";

pub type Entries<'a> = BTreeMap<String, Bytes<'a>>;

/// The library's own words for it are the format's jargon.
fn damaged<Cause>(_: Cause) -> Error {
    Error::BadFile(t("the zip is cut off or damaged. Save or copy it again.").into())
}

/// Every entry by name. Stored ones, which is all that PyTorch writes, are not copied.
pub fn entries(bytes: &[u8]) -> Result<Entries<'_>> {
    // Left to guess where the zip starts, the crate misreads PyTorch's files whose names have a certain length.
    let config = Config { archive_offset: ArchiveOffset::Known(0) };
    let mut archive = ZipArchive::with_config(config, Cursor::new(bytes)).map_err(damaged)?;
    ensure!(archive.len() <= limits::ENTRIES, TooLarge, "it holds more than {limit} arrays.", limit = limits::ENTRIES);
    let mut expanded = 0_u64;
    for index in 0..archive.len() {
        let entry = archive.by_index_raw(index).map_err(damaged)?;
        if entry.compression() != CompressionMethod::Stored {
            expanded = expanded.saturating_add(entry.size());
        }
    }
    limits::reserve(t("Unzipping it"), expanded, limits::FILE_BYTES)?;

    let mut entries = Entries::new();
    for index in 0..archive.len() {
        let mut entry = archive.by_index(index).map_err(damaged)?;
        let name = entry.name().map_err(damaged)?.into_owned();
        let size = entry.size();
        let data = if entry.compression() == CompressionMethod::Stored {
            let stored = entry.data_start().and_then(|start| part(bytes, start, size));
            Cow::Borrowed(stored.ok_or_else(|| damaged(t!("{name} is short", name)))?)
        } else {
            Cow::Owned(expand(&mut entry, &name, size)?)
        };
        entries.insert(name, Rc::new(data));
    }
    Ok(entries)
}

/// `size` bytes from `start` on, if there are so many.
fn part(bytes: &[u8], start: u64, size: u64) -> Option<&[u8]> {
    let start = usize::try_from(start).ok()?;
    let size = usize::try_from(size).ok()?;
    bytes.get(start..)?.get(..size)
}

fn expand(entry: &mut impl Read, name: &str, size: u64) -> Result<Vec<u8>> {
    let mut data = vec![0; size as usize];
    entry.read_exact(&mut data).map_err(damaged)?;
    // The checksum is compared when the end is read.
    if entry.read(&mut [0]).map_err(damaged)? > 0 {
        return Err(damaged(t!("{name} is longer than it says", name)));
    }
    Ok(data)
}
