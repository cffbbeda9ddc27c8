//! Files of arrays, each read into named tensors. Nothing here knows a model.

mod archive;
mod json;
mod ndarray;
mod npy;
mod pickle;
pub mod safetensors;
mod tensor;
mod torch;
mod tree;

pub use npy::write_npy;
pub use tensor::{Element, Tensor};

use crate::error::{Result, ensure, fail};
use crate::limits;

/// A file's name, which may start with folders, and what it holds.
#[derive(Clone, PartialEq, Eq)]
pub struct File {
    pub name: String,
    pub bytes: Vec<u8>,
}

impl File {
    pub fn new(name: impl Into<String>, bytes: impl Into<Vec<u8>>) -> Self {
        Self { name: name.into(), bytes: bytes.into() }
    }
}

impl std::fmt::Debug for File {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(formatter, "{} ({})", self.name, limits::readable(self.bytes.len() as u64))
    }
}

/// What a file holds. A name is the keys and indices that lead to a value, joined by dots.
#[derive(Debug, Default)]
pub struct Contents<'a> {
    pub tensors: Vec<Tensor<'a>>,
    /// Lists of strings. A lone string is a list of one.
    pub strings: Vec<(String, Vec<String>)>,
    /// Numbers and booleans.
    pub scalars: Vec<(String, f64)>,
    /// The names of Python's `None` and JSON's `null`.
    pub nulls: Vec<String>,
}

impl<'a> Contents<'a> {
    /// Keeps a tensor; one with no axes counts as a scalar.
    fn add(&mut self, tensor: Tensor<'a>) -> Result<()> {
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
        self.scalars.iter().find(|(name, _)| keys.contains(&last_key(name))).map(|&(_, value)| value)
    }

    pub fn string(&self, name: &str) -> Option<&str> {
        self.strings.iter().find(|(key, _)| key == name)?.1.first().map(String::as_str)
    }
}

/// What follows the last dot of a name.
pub fn last_key(name: &str) -> &str {
    name.rsplit('.').next().unwrap_or(name)
}

/// A file's extension in lower case.
pub fn extension(name: &str) -> String {
    name.rsplit_once('.').map_or(String::new(), |(_, extension)| extension.to_lowercase())
}

/// Whether the name is that of a file of arrays, and not of a README or a script beside one.
pub fn names_arrays(name: &str) -> bool {
    ["safetensors", "pt", "pth", "bin", "ckpt", "npy", "npz", "json"].contains(&extension(name).as_str())
}

/// The files of arrays among those dropped. If none is named like one, all are tried.
pub fn array_files(files: &[File]) -> Vec<&File> {
    // macOS leaves a "._" companion beside each file that it copies.
    let hidden = |file: &File| file.name.rsplit(['/', '\\']).next().is_some_and(|name| name.starts_with("._"));
    let named: Vec<&File> = files.iter().filter(|file| names_arrays(&file.name) && !hidden(file)).collect();
    if named.is_empty() { files.iter().collect() } else { named }
}

/// Reads a file in any format. Its tensors are decoded when asked for.
pub fn read(file: &File) -> Result<Contents<'_>> {
    read_bytes(&file.name, &file.bytes).map_err(|error| error.in_file(&file.name))
}

/// As [`read`], but errors do not name the file.
pub fn read_bytes<'a>(name: &str, bytes: &'a [u8]) -> Result<Contents<'a>> {
    refuse_impostors(name, bytes)?;
    let found = Format::of_bytes(bytes);
    let format = match (Format::of_name(name), found) {
        (Some(named), Some(found)) if named != found => {
            fail!(BadFile, "its name says {}, but it holds {}.", named.description(), found.description())
        }
        (Some(format), _) | (_, Some(format)) => format,
        (None, None) => fail!(BadFile, "this is not safetensors, .npy, .npz, JSON or a file from torch.save."),
    };
    if format != Format::Safetensors {
        check_size(bytes.len() as u64)?;
    }
    let contents = match format {
        Format::Safetensors => safetensors::read(bytes)?,
        Format::Npy => npy::read(bytes)?,
        Format::Json => json::read(bytes)?,
        Format::Container if bytes.starts_with(archive::MAGIC) => {
            let entries = archive::entries(bytes)?;
            if torch::is_archive(&entries) { torch::read_archive(&entries)? } else { npy::read_archive(entries)? }
        }
        Format::Container if found.is_some() => torch::read_legacy(bytes)?,
        Format::Container => fail!(BadFile, "it does not start as a .npz or a file from torch.save does."),
    };
    // Views can repeat one small storage, so the size of the file does not bound this.
    let values = contents.tensors.iter().fold(0, |sum: u64, tensor| sum.saturating_add(tensor.len() as u64));
    ensure!(values <= limits::FILE_BYTES, TooLarge, "it holds {values} values; the limit is {}.", limits::FILE_BYTES);
    Ok(contents)
}

/// Refuses a file that is too large to be read whole.
pub fn check_size(bytes: u64) -> Result<()> {
    let limit = limits::readable(limits::FILE_BYTES);
    ensure!(bytes <= limits::FILE_BYTES, TooLarge, "it is past the limit of {limit} for a file that is read whole.");
    Ok(())
}

#[derive(Debug, Clone, Copy, PartialEq)]
enum Format {
    Safetensors,
    Npy,
    Json,
    /// A zip or a pickle.
    Container,
}

impl Format {
    fn of_name(name: &str) -> Option<Self> {
        match extension(name).as_str() {
            "safetensors" => Some(Self::Safetensors),
            "npy" => Some(Self::Npy),
            "json" => Some(Self::Json),
            "npz" | "pt" | "pth" | "ckpt" => Some(Self::Container),
            _ => None,
        }
    }

    fn of_bytes(bytes: &[u8]) -> Option<Self> {
        match bytes {
            [0x93, b'N', b'U', b'M', b'P', b'Y', ..] => Some(Self::Npy),
            [b'P', b'K', 3, 4, ..] => Some(Self::Container),
            [_, _, _, _, 0, 0, 0, 0, b'{', ..] => Some(Self::Safetensors),
            [0x80, 2..=5, ..] => Some(Self::Container),
            _ => matches!(without_mark(bytes).trim_ascii_start(), [b'{' | b'[', ..]).then_some(Self::Json),
        }
    }

    fn description(self) -> &'static str {
        match self {
            Self::Safetensors => "safetensors",
            Self::Npy => "a .npy array",
            Self::Json => "JSON",
            Self::Container => "a .npz or a file from torch.save",
        }
    }
}

/// Text without its byte-order mark.
pub fn without_mark(bytes: &[u8]) -> &[u8] {
    bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes)
}

/// Reads UTF-8 text as editors save it.
pub fn text(bytes: &[u8]) -> Result<&str> {
    ensure!(!matches!(bytes, [0xff, 0xfe, ..] | [0xfe, 0xff, ..]), BadFile, "it is UTF-16 text. Save it as UTF-8.");
    std::str::from_utf8(without_mark(bytes)).or_else(|error| fail!(BadFile, "it is not UTF-8 text: {error}."))
}

/// Explains the things that people take for a file of arrays, from a file's name and its first bytes.
pub fn refuse_impostors(name: &str, start: &[u8]) -> Result<()> {
    let starts = |prefix: &str| start.get(..prefix.len()).is_some_and(|x| x.eq_ignore_ascii_case(prefix.as_bytes()));
    ensure!(!start.is_empty(), BadFile, "the file is empty.");
    ensure!(
        !starts("version https://git-lfs"),
        BadFile,
        "this is a Git LFS pointer, not the file itself. Run `git lfs pull`, or download the file."
    );
    ensure!(!starts("<!doctype") && !starts("<html"), BadFile, "this is a web page, not the file that it shows.");
    let format = match extension(name).as_str() {
        "onnx" | "ort" => fail!(
            Unsupported,
            "ONNX exports have no attention outputs. Use the model's safetensors, with its config.json and tokenizer."
        ),
        "gguf" | "ggml" => "GGUF",
        "h5" | "hdf5" | "keras" | "tflite" | "pb" => "TensorFlow",
        "msgpack" => "Flax",
        _ => return Ok(()),
    };
    fail!(Unsupported, "{format} files cannot be read. Use safetensors, or save the attention as .npy and import it.")
}

/// The shape and values of the one array of input vectors in a file.
pub fn read_vectors(file: &File) -> Result<(Vec<usize>, Vec<f32>)> {
    let contents = read(file)?;
    let pick = || {
        let fits = |tensor: &&Tensor| (2..=3).contains(&tensor.shape.len()) && !tensor.name.contains("mask");
        let arrays: Vec<_> = contents.tensors.iter().filter(|tensor| tensor.element.is_float()).filter(fits).collect();
        match arrays[..] {
            [only] if only.len() > 0 => Ok((only.shape.clone(), only.values()?)),
            [first, second, ..] => {
                fail!(BadFile, "it holds several arrays ({}, {}). Save the vectors alone.", first.name, second.name)
            }
            _ => fail!(BadFile, "it holds no floats of shape [tokens, dModel] or [batch, tokens, dModel]."),
        }
    };
    pick().map_err(|error| error.in_file(&file.name))
}

/// Reads a file and decodes everything in it, for fuzzing.
pub fn read_anything(file: &File) -> Result<()> {
    let decoded = read(file)?.tensors.iter().try_for_each(|tensor| tensor.decode(|_, _| {}));
    decoded.map_err(|error| error.in_file(&file.name))
}
