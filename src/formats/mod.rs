//! Files of arrays, each read into named tensors. Nothing here knows a model.

mod archive;
mod contents;
mod json;
mod ndarray;
mod npy;
mod pickle;
pub mod safetensors;
mod settings;
mod table;
mod tensor;
mod torch;
mod tree;
mod unpickle;

pub use contents::{Contents, child_name, last_key};
pub use npy::write_npy;
pub use tensor::{Element, Tensor};

use crate::error::{Result, ensure, fail};
use crate::language::t;
use crate::limits;

const KERAS_AS_NPZ: &str = r#"Save np.savez("weights.npz", **{w.path: w.numpy() for w in model.weights})."#;
const FLAX_AS_NPZ: &str = r#"Save np.savez("weights.npz", **flax.traverse_util.flatten_dict(params, sep="/"))."#;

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

/// A file's extension in lower case.
pub fn extension(name: &str) -> String {
    match name.rsplit_once('.') {
        Some((_, extension)) => extension.to_lowercase(),
        None => String::new(),
    }
}

/// A file's name without its folders.
pub fn base_name(name: &str) -> &str {
    name.rsplit(['/', '\\']).next().unwrap_or(name)
}

/// Whether the name is that of a file of arrays, and not of a README or a script beside one.
pub fn names_arrays(name: &str) -> bool {
    ["safetensors", "pt", "pth", "bin", "ckpt", "npy", "npz", "json"].contains(&extension(name).as_str())
}

fn is_table(name: &str) -> bool {
    ["csv", "tsv"].contains(&extension(name).as_str())
}

pub fn holds_table(file: &File) -> bool {
    (is_table(&file.name) || extension(&file.name) == "txt") && !is_hidden(file) && read(file).is_ok()
}

/// Whether it is a text, a script or a picture, which nobody expects to be read as weights or maps.
pub fn is_document(file: &File) -> bool {
    let is_picture = ["png", "jpg", "jpeg", "gif", "pdf"].contains(&extension(&file.name).as_str());
    is_picture || !is_table(&file.name) && text(&file.bytes).is_ok()
}

/// Whether the system made it, as macOS leaves a "._" companion beside each file that it copies.
pub fn is_hidden(file: &File) -> bool {
    let name = base_name(&file.name);
    name.starts_with("._") || name == ".DS_Store"
}

/// The files of arrays among those dropped. If none is named like one, all are tried.
pub fn array_files(files: &[File]) -> Vec<&File> {
    let named: Vec<&File> = files.iter().filter(|file| names_arrays(&file.name) && !is_hidden(file)).collect();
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
        // Its first label may be [CLS].
        (Some(Format::Table), Some(Format::Json)) => Format::Table,
        (Some(named), Some(found)) if named != found => {
            fail!(
                BadFile,
                "its name says {description}, but it holds {other_description}.",
                description = named.description(),
                other_description = found.description()
            )
        }
        (Some(format), _) | (_, Some(format)) => format,
        (None, None) if extension(name) == "txt" => Format::Table,
        (None, None) => fail!(BadFile, "this is not safetensors, .npy, .npz, JSON, CSV or a file from torch.save."),
    };
    if format != Format::Safetensors {
        check_size(bytes.len() as u64)?;
    }
    let contents = match format {
        Format::Safetensors => safetensors::read(bytes)?,
        Format::Npy => npy::read(bytes)?,
        Format::Json => json::read(bytes)?,
        Format::Table => table::read(bytes)?,
        Format::Container if bytes.starts_with(archive::MAGIC) => read_zip(bytes)?,
        Format::Container if found.is_some() => torch::read_legacy(bytes)?,
        Format::Container => fail!(BadFile, "it does not start as a .npz or a file from torch.save does."),
    };
    // Views can repeat one small storage, so the size of the file does not bound this.
    let values = contents.tensors.iter().fold(0, |sum: u64, tensor| sum.saturating_add(tensor.len() as u64));
    ensure!(
        values <= limits::FILE_BYTES,
        TooLarge,
        "it holds {values} values; the limit is {limit}.",
        values,
        limit = limits::FILE_BYTES
    );
    Ok(contents)
}

fn read_zip(bytes: &[u8]) -> Result<Contents<'_>> {
    let entries = archive::entries(bytes)?;
    if torch::is_archive(&entries) { torch::read_archive(&entries) } else { npy::read_archive(entries) }
}

/// Refuses a file that is too large to be read whole.
pub fn check_size(bytes: u64) -> Result<()> {
    let limit = limits::readable(limits::FILE_BYTES);
    ensure!(
        bytes <= limits::FILE_BYTES,
        TooLarge,
        "it is past the limit of {limit} for a file that is read whole.",
        limit
    );
    Ok(())
}

#[derive(Debug, Clone, Copy, PartialEq)]
enum Format {
    Safetensors,
    Npy,
    Json,
    Table,
    /// A zip or a pickle.
    Container,
}

impl Format {
    fn of_name(name: &str) -> Option<Self> {
        match extension(name).as_str() {
            "safetensors" => Some(Self::Safetensors),
            "npy" => Some(Self::Npy),
            "json" => Some(Self::Json),
            _ if is_table(name) => Some(Self::Table),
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
            _ => match without_mark(bytes).trim_ascii_start() {
                [b'{' | b'[', ..] => Some(Self::Json),
                _ => None,
            },
        }
    }

    fn description(self) -> &'static str {
        match self {
            Self::Safetensors => "safetensors",
            Self::Npy => t("a .npy array"),
            Self::Json => "JSON",
            Self::Table => t("a table of text"),
            Self::Container => t("a .npz or a file from torch.save"),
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
    std::str::from_utf8(without_mark(bytes)).or_else(|error| fail!(BadFile, "it is not UTF-8 text: {error}.", error))
}

/// Explains the things that people take for a file of arrays, from a file's name and its first bytes.
pub fn refuse_impostors(name: &str, start: &[u8]) -> Result<()> {
    let starts = |prefix: &str| {
        let first_bytes = start.get(..prefix.len()).unwrap_or_default();
        first_bytes.eq_ignore_ascii_case(prefix.as_bytes())
    };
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
        "tflite" | "pb" => "TensorFlow",
        "h5" | "hdf5" | "keras" => {
            fail!(Unsupported, "Keras's own files cannot be read. {keras_as_npz}", keras_as_npz = KERAS_AS_NPZ)
        }
        "msgpack" => fail!(Unsupported, "Flax's own files cannot be read. {flax_as_npz}", flax_as_npz = FLAX_AS_NPZ),
        _ => return Ok(()),
    };
    fail!(
        Unsupported,
        "{format} files cannot be read. Use safetensors, or save the attention as .npy and import it.",
        format
    )
}

/// Reads a file and decodes everything in it, for fuzzing.
pub fn read_anything(file: &File) -> Result<()> {
    for tensor in &read(file)?.tensors {
        tensor.decode(|_, _| {}).map_err(|error| error.in_file(&file.name))?;
    }
    Ok(())
}
