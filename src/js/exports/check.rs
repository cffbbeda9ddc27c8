//! The npm command's `check`.

use wasm_bindgen::prelude::*;

use crate::api::check::check;
use crate::error::Result;
use crate::js::convert::{options, to_js};
use crate::js::local::{self, LocalFile};

#[wasm_bindgen(js_name = checkFiles, unchecked_return_type = "{ level: Level, text: string, json: string }")]
pub async fn check_files(files: JsValue, settings: JsValue) -> Result<JsValue> {
    let settings = options(&settings)?;
    let files = local::read_whole(&LocalFile::all(&files)?).await?;
    Ok(to_js(&check(&files, settings)?))
}
