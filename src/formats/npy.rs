//! NumPy's .npy, and .npz, which is a zip of them.

use std::borrow::Cow;
use std::rc::Rc;

use npyz::{DType, NpyHeader, WriterBuilder};

use super::Contents;
use super::archive::Entries;
use super::ndarray::Array;
use super::tensor::{Bytes, checked_shape};
use super::tree::{self, Budget};
use crate::error::{Result, ensure, fail};

/// NumPy itself refuses a longer one.
const HEADER_BYTES: usize = 10_000;

pub(super) fn read(bytes: &[u8]) -> Result<Contents<'_>> {
    let mut contents = Contents::default();
    add_array(&mut contents, "", Rc::new(Cow::Borrowed(bytes)), &mut Budget::default())?;
    Ok(contents)
}

pub(super) fn read_archive(entries: Entries<'_>) -> Result<Contents<'_>> {
    let has_arrays = entries.keys().any(|name| name.ends_with(".npy"));
    ensure!(has_arrays, BadFile, "this zip is neither a .npz nor from torch.save. Unzip it first.");
    let mut contents = Contents::default();
    let mut budget = Budget::default();
    for (entry_name, bytes) in entries {
        if let Some(name) = entry_name.strip_suffix(".npy") {
            add_array(&mut contents, name, bytes, &mut budget).map_err(|error| error.in_file(name))?;
        }
    }
    Ok(contents)
}

fn add_array<'a>(contents: &mut Contents<'a>, name: &str, bytes: Bytes<'a>, budget: &mut Budget) -> Result<()> {
    let (header, start) = header(&bytes)?;
    let DType::Plain(dtype) = header.dtype() else { fail!(BadFile, "it holds records. Save a plain array.") };
    let array = Array { dtype, shape: header.shape().to_vec(), strides: header.strides().to_vec(), bytes, start };
    let node = array.into_node(name, budget)?;
    tree::add(contents, name.to_owned(), node, budget)
}

/// The header, and where the values start.
fn header(bytes: &[u8]) -> Result<(NpyHeader, usize)> {
    // After six bytes of magic and two of version comes the header's length: two bytes in version 1, later four.
    let (start, length) = match *bytes {
        [0x93, _, _, _, _, _, 1, _, a, b, ..] => (10, u32::from_le_bytes([a, b, 0, 0]) as usize),
        [0x93, _, _, _, _, _, _, _, a, b, c, d, ..] => (12, u32::from_le_bytes([a, b, c, d]) as usize),
        [0x93, ..] => fail!(BadFile, "the file is cut off within its header."),
        _ => fail!(BadFile, "it does not start as a .npy file does."),
    };
    // npyz allocates the stated length, recurses into brackets and multiplies sizes, all unchecked.
    ensure!(length <= HEADER_BYTES, BadFile, "its header is damaged: it claims {length} bytes.", length);
    let Some(text) = bytes.get(start..start + length) else { fail!(BadFile, "the file is cut off within its header.") };
    check_header_text(text)?;
    let header = NpyHeader::from_reader(bytes).or_else(|_| fail!(BadFile, "its header is damaged."))?;
    Ok((header, start + length))
}

/// A plain array's header is one dictionary with one tuple, its shape, whose sizes can be multiplied.
fn check_header_text(text: &[u8]) -> Result<()> {
    let brackets = text.iter().filter(|byte| b"([{".contains(byte)).count();
    ensure!(brackets <= 2, BadFile, "it holds records or has a damaged header. Save a plain array of numbers.");
    let shape_start = text.iter().position(|&byte| byte == b'(').unwrap_or(text.len());
    let shape = &text[shape_start..];
    // Python would also read 0x10 and 1_000, which NumPy never writes.
    let decimal = !shape.windows(2).any(|pair| pair[0].is_ascii_digit() && b"xXoObB_".contains(&pair[1]));
    ensure!(decimal && !text.contains(&b'['), BadFile, "its header is damaged.");
    let mut sizes = Vec::new();
    for digits in shape.split(|byte| !byte.is_ascii_digit()) {
        if !digits.is_empty() {
            sizes.push(String::from_utf8_lossy(digits).parse().unwrap_or(u64::MAX));
        }
    }
    checked_shape("", &sizes)?;
    Ok(())
}

/// A .npy file of f32. `values` are row by row, and as many as `shape` says.
pub fn write_npy(shape: &[usize], values: &[f32]) -> Vec<u8> {
    let shape: Vec<u64> = shape.iter().map(|&size| size as u64).collect();
    let mut file = Vec::with_capacity(128 + 4 * values.len());
    write_array(&mut file, &shape, values).expect("the values fit the shape");
    file
}

fn write_array(file: &mut Vec<u8>, shape: &[u64], values: &[f32]) -> std::io::Result<()> {
    let mut writer = npyz::WriteOptions::new().default_dtype().shape(shape).writer(file).begin_nd()?;
    writer.extend(values.iter().copied())?;
    writer.finish()
}
