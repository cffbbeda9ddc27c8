//! `attnscope._native`: the crate's readers and rules, for the Python package. Results cross as JSON or as bytes.

use attnscope::internal::command::{self, Command};
use attnscope::internal::diagnosis::catalogue::clues;
use attnscope::internal::diagnosis::report_as_text;
use attnscope::internal::figure::export::svg_of;
use attnscope::internal::import;
use attnscope::{Cause, File, ImportOptions, Language, Report, Rule, Trace};
use pyo3::exceptions::PyMemoryError;
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;
use pyo3::types::PyBytes;
use serde_json::json;

pyo3::import_exception!(attnscope.errors, AttnscopeError);

fn raised(error: attnscope::Error) -> PyErr {
    AttnscopeError::new_err((error.to_string(), error.code()))
}

fn refused(error: serde_json::Error) -> PyErr {
    raised(attnscope::Error::InvalidInput(format!("An option is not valid: {error}.")))
}

/// A file's name, and an iterable of its bytes. Python need then never hold a whole file.
type Chunked<'py> = (String, Bound<'py, PyAny>);

fn to_file((name, chunks): Chunked) -> PyResult<File> {
    let mut bytes = Vec::new();
    for chunk in chunks.try_iter()? {
        let chunk: PyBackedBytes = chunk?.extract()?;
        bytes.try_reserve(chunk.len()).map_err(|_| PyMemoryError::new_err(name.clone()))?;
        bytes.extend_from_slice(&chunk);
    }
    Ok(File::new(name, bytes))
}

fn to_files(files: Vec<Chunked>) -> PyResult<Vec<File>> {
    files.into_iter().map(to_file).collect()
}

fn report_as_json(language: &str, make: impl FnOnce() -> Report) -> PyResult<String> {
    Ok(Language::named(language).map_err(raised)?.during(|| {
        let report = make();
        json!({ "report": report, "text": report_as_text(&report) }).to_string()
    }))
}

/// Attention that was read from files. A `part` is 0 for the trace itself, and counts on for a decoder and cross-attention.
#[pyclass(frozen)]
struct Maps(Trace);

impl Maps {
    fn part(&self, part: usize) -> &Trace {
        [Some(&self.0), self.0.decoder(), self.0.cross()].into_iter().flatten().nth(part).unwrap_or(&self.0)
    }
}

#[pymethods]
impl Maps {
    #[new]
    fn new(python: Python, files: Vec<Chunked>, options: &str) -> PyResult<Self> {
        let settings: ImportOptions = serde_json::from_str(options).map_err(refused)?;
        let files = to_files(files)?;
        let imported = python.detach(|| attnscope::import_attention(&files, &settings));
        imported.map(Self).map_err(raised)
    }

    fn describe(&self) -> String {
        json!(import::describe(&self.0)).to_string()
    }

    /// One map, as little-endian f32.
    fn attention<'py>(
        &self,
        python: Python<'py>,
        part: usize,
        layer: usize,
        head: usize,
        item: usize,
    ) -> PyResult<Bound<'py, PyBytes>> {
        let map = self.part(part).attention(layer, head, item).map_err(raised)?;
        let bytes: Vec<u8> = map.into_iter().flat_map(f32::to_le_bytes).collect();
        Ok(PyBytes::new(python, &bytes))
    }

    fn report(&self, python: Python, language: &str) -> PyResult<String> {
        python.detach(|| report_as_json(language, || self.0.report()))
    }

    /// Each layer's heads.
    fn head_stats(&self, python: Python, part: usize) -> String {
        json!(python.detach(|| self.part(part).report().heads)).to_string()
    }

    /// One (layer, head), or else the grid.
    fn svg(&self, part: usize, head: Option<(usize, usize)>, item: usize) -> PyResult<String> {
        svg_of(self.part(part), head, item).map_err(raised)
    }
}

#[pyfunction]
fn report_without_maps(measured: &str, language: &str) -> PyResult<String> {
    let measured = serde_json::from_str(measured).map_err(refused)?;
    report_as_json(language, || Report::without_maps(&measured))
}

/// The files and folders that the arguments of `attnscope check` name.
#[pyfunction]
fn check_paths(arguments: Vec<String>) -> PyResult<Vec<String>> {
    Ok(Command::parse(&arguments).map_err(raised)?.paths)
}

#[pyfunction]
fn check_sizes(files: Vec<(String, u64)>) -> PyResult<()> {
    command::check_sizes(&files).map_err(raised)
}

/// What to print, and the exit status.
#[pyfunction]
fn check_files(python: Python, arguments: Vec<String>, files: Vec<Chunked>) -> PyResult<(String, u8)> {
    let files = to_files(files)?;
    python.detach(|| Command::parse(&arguments)?.run(files)).map_err(raised)
}

#[pymodule]
fn _native(module: &Bound<PyModule>) -> PyResult<()> {
    module.add("__version__", env!("CARGO_PKG_VERSION"))?;
    module.add("RULES", Rule::ALL.iter().map(|rule| rule.name()).collect::<Vec<_>>())?;
    module.add("CAUSES", Cause::ALL.iter().map(|cause| cause.name()).collect::<Vec<_>>())?;
    module.add("CLUES", clues::kinds().map(|kind| kind.id).collect::<Vec<_>>())?;
    module.add_function(wrap_pyfunction!(report_without_maps, module)?)?;
    module.add_function(wrap_pyfunction!(check_paths, module)?)?;
    module.add_function(wrap_pyfunction!(check_sizes, module)?)?;
    module.add_function(wrap_pyfunction!(check_files, module)?)?;
    module.add_class::<Maps>()
}
