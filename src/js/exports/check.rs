//! The npm command's `check`.

use wasm_bindgen::prelude::*;

use crate::api::command::{self, Command};
use crate::error::Result;
use crate::js::convert::to_js;
use crate::js::local::{self, LocalFile};

/// The files and folders that the arguments name.
#[wasm_bindgen(js_name = checkPaths)]
pub fn check_paths(words: Vec<String>) -> Result<Vec<String>> {
    Ok(Command::parse(&words)?.paths)
}

#[wasm_bindgen(js_name = checkSizes)]
pub fn check_sizes(names: Vec<String>, sizes: Vec<f64>) -> Result<()> {
    command::check_sizes(&names.into_iter().zip(sizes.into_iter().map(|size| size as u64)).collect::<Vec<_>>())
}

/// What to print, and the exit status.
#[wasm_bindgen(js_name = checkFiles, unchecked_return_type = "[string, number]")]
pub async fn check_files(words: Vec<String>, files: JsValue) -> Result<JsValue> {
    let command = Command::parse(&words)?;
    let files = if command.paths.is_empty() { Vec::new() } else { local::read_whole(&LocalFile::all(&files)?).await? };
    Ok(to_js(&command.run(files)?))
}

/// The language that the arguments ask for.
#[wasm_bindgen(js_name = checkLanguage)]
pub fn check_language(arguments: Vec<String>) -> Result<Option<String>> {
    Ok(Command::parse(&arguments)?.language)
}
