//! safetensors: the length of a JSON header, the header, and then each tensor's bytes.
//!
//! The crate's own `Metadata` counts a tensor's bits in `usize`, which overflows in wasm32 at 512 MB,
//! less than XLM-RoBERTa's embedding. So we use its types for the header and check the sizes in `u64`.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::ops::Range;
use std::rc::Rc;

use safetensors::tensor::{Dtype, TensorInfo};
use serde::{Deserialize, Serialize};

use super::tensor::{RUN, View, row_major_strides};
use super::{Contents, Element, Tensor};
use crate::error::{Result, ensure, fail};
use crate::language::t;
use crate::limits;

/// The bytes that hold the header's length.
pub const PREFIX: usize = 8;
/// The format's own limit.
const HEADER_BYTES: u64 = 100_000_000;

#[derive(Serialize, Deserialize)]
struct Json {
    #[serde(rename = "__metadata__", default)]
    metadata: Option<BTreeMap<String, String>>,
    #[serde(flatten)]
    tensors: BTreeMap<String, TensorInfo>,
}

#[derive(Debug)]
pub struct Entry {
    pub name: String,
    pub shape: Vec<usize>,
    pub element: Element,
    /// Counted from the start of the file.
    pub bytes: Range<u64>,
}

#[derive(Debug)]
pub struct Header {
    /// In the order of their bytes.
    pub entries: Vec<Entry>,
    pub metadata: BTreeMap<String, String>,
    /// The length of the whole file.
    pub file_bytes: u64,
}

impl Header {
    /// Where the header ends, if `start` is long enough to tell.
    pub fn end(start: &[u8]) -> Result<Option<usize>> {
        let Some(&prefix) = start.first_chunk::<PREFIX>() else { return Ok(None) };
        let length = u64::from_le_bytes(prefix);
        ensure!((2..=HEADER_BYTES).contains(&length), BadFile, "it does not start as safetensors does.");
        Ok(Some(PREFIX + length as usize))
    }

    /// Reads the header from the start of a file.
    pub fn parse(start: &[u8]) -> Result<Self> {
        let Some(header) = Self::end(start)?.and_then(|end| start.get(PREFIX..end)) else {
            fail!(BadFile, "the file is cut off within its header.")
        };
        let json: Json =
            serde_json::from_slice(header).or_else(|error| fail!(BadFile, "its header is damaged: {error}.", error))?;
        let mut tensors: Vec<_> = json.tensors.into_iter().collect();
        tensors.sort_by_key(|(_, info)| info.data_offsets);
        let data_start = (PREFIX + header.len()) as u64;
        let mut entries = Vec::new();
        let mut file_bytes = data_start;
        for (name, info) in tensors {
            let start = data_start.saturating_add(info.data_offsets.0 as u64);
            let end = data_start.saturating_add(info.data_offsets.1 as u64);
            let size = limits::product(&info.shape).saturating_mul(info.dtype.bitsize() as u64) / 8;
            let fits = start == file_bytes && end.checked_sub(start) == Some(size);
            ensure!(
                fits,
                BadFile,
                "its header is damaged: the offsets of {name} do not fit its shape and place.",
                name
            );
            file_bytes = end;
            entries.push(Entry { name, shape: info.shape, element: element(info.dtype), bytes: start..end });
        }
        Ok(Self { entries, metadata: json.metadata.unwrap_or_default(), file_bytes })
    }
}

/// Checks a file's length against its header's.
pub fn check_length(actual: u64, expected: u64) -> Result<()> {
    ensure!(
        actual >= expected,
        BadFile,
        "the file is cut off: it has {actual} of its {expected} bytes.",
        actual,
        expected
    );
    ensure!(actual == expected, BadFile, "it goes on past the {expected} bytes that its header describes.", expected);
    Ok(())
}

fn element(dtype: Dtype) -> Element {
    match dtype {
        Dtype::F16 => Element::F16,
        Dtype::BF16 => Element::Bf16,
        Dtype::F32 => Element::F32,
        Dtype::F64 => Element::F64,
        Dtype::I8 | Dtype::I16 | Dtype::I32 | Dtype::I64 => Element::Signed(dtype.bitsize() / 8),
        Dtype::BOOL | Dtype::U8 | Dtype::U16 | Dtype::U32 | Dtype::U64 => Element::Unsigned(dtype.bitsize() / 8),
        _ => Element::Other,
    }
}

pub(super) fn read(bytes: &[u8]) -> Result<Contents<'_>> {
    let header = Header::parse(bytes)?;
    check_length(bytes.len() as u64, header.file_bytes)?;
    let shared = Rc::new(Cow::Borrowed(bytes));
    let mut contents = Contents::default();
    for entry in header.entries {
        let shape: Vec<u64> = entry.shape.iter().map(|&size| size as u64).collect();
        let view = View { start: entry.bytes.start, strides: row_major_strides(&shape), big_endian: false };
        contents.add(Tensor::stored(entry.name, &shape, entry.element, shared.clone(), view)?)?;
    }
    contents.strings.extend(header.metadata.into_iter().map(|(key, value)| (key, vec![value])));
    Ok(contents)
}

/// Writes f32 tensors of these names and shapes, asking `values` for one at a time.
pub fn write(
    tensors: &[(String, Vec<usize>)],
    metadata: BTreeMap<String, String>,
    mut values: impl FnMut(usize) -> Vec<f32>,
) -> Result<Vec<u8>> {
    let mut end = 0;
    let mut infos = BTreeMap::new();
    for (name, shape) in tensors {
        let start = end;
        end += 4 * shape.iter().product::<usize>();
        infos.insert(name.clone(), TensorInfo { dtype: Dtype::F32, shape: shape.clone(), data_offsets: (start, end) });
    }
    let json = Json { metadata: Some(metadata), tensors: infos };
    let mut header = serde_json::to_vec(&json).expect("the header's keys are strings");
    // Other readers map the file into memory, and want its values aligned.
    header.resize(header.len().next_multiple_of(8), b' ');
    let size = (PREFIX + header.len()) as u64 + end as u64;
    limits::reserve(t("The saved file"), size, limits::WORKING_BYTES)?;
    let mut file = Vec::with_capacity(size as usize);
    file.extend((header.len() as u64).to_le_bytes());
    file.extend(header);
    for index in 0..tensors.len() {
        file.extend(values(index).iter().flat_map(|value| value.to_le_bytes()));
    }
    Ok(file)
}

/// Decodes one tensor from pieces that may end in the middle of a value.
#[derive(Debug, Default)]
pub struct Decoder {
    /// Bytes that do not yet make a whole value.
    partial: Vec<u8>,
    values: Vec<f32>,
    /// How many values have been handed over.
    done: usize,
}

impl Decoder {
    /// Hands the values that `piece` completes to `take`, as [`Tensor::decode`] does.
    pub fn push(&mut self, element: Element, piece: &[u8], mut take: impl FnMut(usize, &[f32])) {
        for run in piece.chunks(RUN * element.size()) {
            self.partial.extend_from_slice(run);
            self.values.clear();
            element.decode(&self.partial, &mut self.values);
            self.partial.drain(..self.values.len() * element.size());
            take(self.done, &self.values);
            self.done += self.values.len();
        }
    }
}
