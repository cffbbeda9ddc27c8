//! `explain`, for JavaScript.

use js_sys::{Function, Object, Reflect};
use wasm_bindgen::prelude::*;
use web_sys::AbortSignal;

use super::model::ModelHandle;
use super::{Thrown, run_job};
use crate::Language;
use crate::api::explain::{Explainer, Explanation};
use crate::checkpoint::Roles;
use crate::js::convert::{self, options, to_js};
use crate::js::local::{self, LocalFile};

#[wasm_bindgen(unchecked_return_type = "{ model: ModelHandle }")]
pub async fn explain(
    files: JsValue,
    config: JsValue,
    roles: JsValue,
    language: String,
    on_progress: Option<Function>,
    signal: Option<AbortSignal>,
) -> Thrown<Object> {
    let config = options(&config)?;
    let roles: Roles = options(&roles)?;
    let files = local::read_whole(&LocalFile::all(&files)?).await?;
    let explainer = Language::named(&language)?.during(|| Explainer::of_files(&files, &config, Some(roles)))?;
    drop(files);
    Ok(as_object(run_job(explainer, on_progress, signal).await?))
}

fn as_object(explanation: Explanation) -> Object {
    let fitted = to_js(&explanation.fitted);
    if !explanation.roles.is_empty() {
        let _ = Reflect::set(&fitted, &"roles".into(), &to_js(&explanation.roles));
    }
    let mut fields = vec![
        ("agrees", explanation.agrees.into()),
        ("alternatives", to_js(&explanation.alternatives)),
        ("fitted", fitted),
        ("level", to_js(&explanation.level)),
        ("headline", explanation.headline.into()),
        ("verdict", explanation.verdict.into()),
        ("findings", to_js(&explanation.findings)),
        ("model", ModelHandle(explanation.model).into()),
    ];
    fields.extend(explanation.bug.map(|bug| ("bug", to_js(&bug))));
    fields.extend(explanation.layer.map(|layer| ("layer", to_js(&layer))));
    convert::object(fields)
}
