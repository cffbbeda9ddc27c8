//! `attnscope._native`: the crate's readers and rules, for the Python package. Results cross as JSON or as bytes.

use attnscope::internal::check::check;
use attnscope::internal::diagnosis::catalogue::clues;
use attnscope::internal::diagnosis::report_as_text;
use attnscope::internal::import;
use attnscope::{Cause, File, ImportOptions, Rule, Trace};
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

fn to_files(files: Vec<(String, PyBackedBytes)>) -> Vec<File> {
    files.into_iter().map(|(name, bytes)| File::new(name, &*bytes)).collect()
}

/// Attention that was read from files. A `part` is 0 for the trace itself, and counts on for a decoder and cross-attention.
#[pyclass(frozen)]
struct Maps(Trace);

#[pymethods]
impl Maps {
    #[new]
    fn new(python: Python, files: Vec<(String, PyBackedBytes)>, options: &str) -> PyResult<Self> {
        let settings: ImportOptions = serde_json::from_str(options).map_err(refused)?;
        let files = to_files(files);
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
        let mut parts = [Some(&self.0), self.0.decoder(), self.0.cross()].into_iter().flatten();
        let trace = parts.nth(part).unwrap_or(&self.0);
        let map = trace.attention(layer, head, item).map_err(raised)?;
        let bytes: Vec<u8> = map.into_iter().flat_map(f32::to_le_bytes).collect();
        Ok(PyBytes::new(python, &bytes))
    }

    fn report(&self, python: Python) -> String {
        let report = python.detach(|| self.0.report());
        json!({ "report": report, "text": report_as_text(&report) }).to_string()
    }
}

/// The level, the text and the JSON of `attnscope check`.
#[pyfunction]
fn check_files(
    python: Python,
    files: Vec<(String, PyBackedBytes)>,
    options: &str,
) -> PyResult<(String, String, String)> {
    let options = serde_json::from_str(options).map_err(refused)?;
    let files = to_files(files);
    let checked = python.detach(|| check(&files, options)).map_err(raised)?;
    Ok((checked.level.to_string(), checked.text, checked.json))
}

#[pymodule]
fn _native(module: &Bound<PyModule>) -> PyResult<()> {
    module.add("__version__", env!("CARGO_PKG_VERSION"))?;
    module.add("RULES", Rule::ALL.iter().map(|rule| rule.name()).collect::<Vec<_>>())?;
    module.add("CAUSES", Cause::ALL.iter().map(|cause| cause.name()).collect::<Vec<_>>())?;
    module.add("CLUES", clues::kinds().map(|kind| kind.id).collect::<Vec<_>>())?;
    module.add_function(wrap_pyfunction!(check_files, module)?)?;
    module.add_class::<Maps>()
}
