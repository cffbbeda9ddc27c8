//! NumPy's .npy, and .npz, which is a zip of them.

use std::borrow::Cow;
use std::rc::Rc;

use npyz::{DType, Endianness, NpyHeader, Order, TypeChar, WriterBuilder};

use super::archive::Entries;
use super::tensor::{Bytes, View, checked_shape};
use super::{Contents, Element, Tensor};
use crate::error::{Result, ensure, fail};
use crate::limits;

/// NumPy itself refuses a longer one.
const HEADER_BYTES: usize = 10_000;

pub(super) fn read<'a>(bytes: impl Into<Cow<'a, [u8]>>) -> Result<Contents<'a>> {
    let mut contents = Contents::default();
    add_array(&mut contents, String::new(), Rc::new(bytes.into()))?;
    Ok(contents)
}

pub(super) fn read_archive(entries: Entries<'_>) -> Result<Contents<'_>> {
    let arrays = entries.into_iter().filter_map(|(name, bytes)| Some((name.strip_suffix(".npy")?.to_owned(), bytes)));
    let arrays: Vec<_> = arrays.collect();
    ensure!(!arrays.is_empty(), BadFile, "this zip is neither a .npz nor from torch.save. Unzip it first.");
    let mut contents = Contents::default();
    for (name, bytes) in arrays {
        add_array(&mut contents, name.clone(), bytes).map_err(|error| error.in_file(&name))?;
    }
    Ok(contents)
}

/// The header, and where the values start.
fn header(bytes: &[u8]) -> Result<(NpyHeader, usize)> {
    let (start, length) = match *bytes {
        [0x93, _, _, _, _, _, 1, _, a, b, ..] => (10, u32::from_le_bytes([a, b, 0, 0]) as usize),
        [0x93, _, _, _, _, _, _, _, a, b, c, d, ..] => (12, u32::from_le_bytes([a, b, c, d]) as usize),
        [0x93, ..] => fail!(BadFile, "the file is cut off within its header."),
        _ => fail!(BadFile, "it does not start as a .npy file does."),
    };
    // npyz allocates the stated length, recurses into brackets and multiplies sizes, all unchecked.
    ensure!(length <= HEADER_BYTES, BadFile, "its header is damaged: it claims {length} bytes.");
    let Some(text) = bytes.get(start..start + length) else { fail!(BadFile, "the file is cut off within its header.") };
    let brackets = text.iter().filter(|byte| b"([{".contains(byte)).count();
    ensure!(brackets <= 2, BadFile, "it holds records or has a damaged header. Save a plain array of numbers.");
    let shape = text.iter().position(|&byte| byte == b'(').map_or(&[][..], |at| &text[at..]);
    // Python would also read 0x10 and 1_000, which NumPy never writes.
    let decimal = !shape.windows(2).any(|pair| pair[0].is_ascii_digit() && b"xXoObB_".contains(&pair[1]));
    ensure!(decimal && !text.contains(&b'['), BadFile, "its header is damaged.");
    let numbers = shape.split(|byte| !byte.is_ascii_digit()).filter(|digits| !digits.is_empty());
    let sizes = numbers.map(|digits| String::from_utf8_lossy(digits).parse().unwrap_or(u64::MAX));
    checked_shape("", &sizes.collect::<Vec<_>>())?;
    let header = NpyHeader::from_reader(bytes).or_else(|_| fail!(BadFile, "its header is damaged."))?;
    Ok((header, start + length))
}

fn add_array<'a>(contents: &mut Contents<'a>, name: String, bytes: Bytes<'a>) -> Result<()> {
    let (header, start) = header(&bytes)?;
    let DType::Plain(kind) = header.dtype() else { fail!(BadFile, "it holds records. Save a plain array.") };
    let big_endian = kind.endianness() == Endianness::Big;
    let element = match (kind.type_char(), kind.size_field()) {
        (TypeChar::Float, 2) => Element::F16,
        (TypeChar::Float, 4) => Element::F32,
        (TypeChar::Float, 8) => Element::F64,
        (TypeChar::Int, size @ 1..=8) => Element::Signed(size as usize),
        (TypeChar::Uint | TypeChar::Bool, size @ 1..=8) => Element::Unsigned(size as usize),
        (TypeChar::UnicodeStr, width) => {
            return add_strings(contents, name, &header, &bytes[start..], width, big_endian);
        }
        (TypeChar::Object, _) => {
            fail!(BadFile, "it holds pickled Python objects. Save plain arrays, as np.stack or np.savez makes them.")
        }
        _ => Element::Other,
    };
    let view = View { start: start as u64, strides: Some(header.strides().to_vec()), big_endian };
    contents.add(Tensor::stored(name, header.shape(), element, bytes, view)?)
}

/// Strings are UTF-32, each padded with zeros to `width`. Two axes give one list for each row.
fn add_strings(
    contents: &mut Contents,
    name: String,
    header: &NpyHeader,
    bytes: &[u8],
    width: u64,
    big_endian: bool,
) -> Result<()> {
    let (count, size) = (header.len(), width.saturating_mul(4));
    ensure!(count <= limits::ENTRIES as u64, TooLarge, "it holds more than {} strings.", limits::ENTRIES);
    ensure!(count.saturating_mul(size) <= bytes.len() as u64, BadFile, "the file is cut off within its strings.");
    if count == 0 || size == 0 {
        return Ok(());
    }
    let string = |index: u64| {
        let units = bytes[(index * size) as usize..][..size as usize].as_chunks().0.iter();
        let codes = units.map(|&unit| if big_endian { u32::from_be_bytes(unit) } else { u32::from_le_bytes(unit) });
        codes.take_while(|&code| code != 0).filter_map(char::from_u32).collect::<String>()
    };
    if let [rows, cols] = *header.shape() {
        let at = |row, col| if header.order() == Order::C { row * cols + col } else { col * rows + row };
        let list = |row| (format!("{name}.{row}"), (0..cols).map(|col| string(at(row, col))).collect());
        contents.strings.extend((0..rows).map(list));
    } else {
        contents.strings.push((name, (0..count).map(string).collect()));
    }
    Ok(())
}

/// A .npy file of f32. `values` are row by row, and as many as `shape` says.
pub fn write_npy(shape: &[usize], values: &[f32]) -> Vec<u8> {
    let shape: Vec<u64> = shape.iter().map(|&size| size as u64).collect();
    let mut file = Vec::with_capacity(128 + 4 * values.len());
    let written = npyz::WriteOptions::new().default_dtype().shape(&shape).writer(&mut file).begin_nd();
    let written = written.and_then(|mut writer| writer.extend(values.iter().copied()).and_then(|()| writer.finish()));
    written.expect("the values fit the shape");
    file
}
