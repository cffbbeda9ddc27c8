//! Training, for JavaScript.

use js_sys::{Function, Object};
use wasm_bindgen::prelude::*;
use web_sys::AbortSignal;

use super::model::ModelHandle;
use super::{PAUSE_EVERY_MILLISECONDS, Thrown, notify};
use crate::error::Error;
use crate::js::convert::{self, options, to_js};
use crate::js::host;
use crate::language::t;
use crate::train::Trainer;
use crate::{Language, Model, limits};

#[wasm_bindgen(
    unchecked_return_type = "{ model: ModelHandle, accuracy: number, history: Step[], findings: Finding[], memory: { kept: number, plain: number } }"
)]
pub async fn train(
    settings: JsValue,
    language: String,
    on_step: Option<Function>,
    signal: Option<AbortSignal>,
) -> Thrown<Object> {
    let reserved_before = limits::reserved_so_far();
    let mut trainer = Trainer::new(&options(&settings)?, host::clock)?;
    let needed = limits::reserved_so_far() - reserved_before;

    let mut last_pause = host::clock();
    while !trainer.finished() {
        if signal.as_ref().is_some_and(AbortSignal::aborted) {
            return Err(Error::Cancelled.into());
        }
        // The callback, or whatever ran in a pause, may have taken the memory that a step needs.
        limits::check_left(t("The next training step"), needed)?;
        notify(on_step.as_ref(), &trainer.step())?;
        if host::clock() - last_pause > PAUSE_EVERY_MILLISECONDS {
            host::next_task().await;
            last_pause = host::clock();
        }
    }
    limits::check_left(t("The trained model"), needed)?;
    let model = ModelHandle(Model::made_here(trainer.encoder()));
    Ok(convert::object([
        ("model", model.into()),
        ("accuracy", trainer.accuracy().into()),
        ("history", to_js(&trainer.history())),
        ("findings", to_js(&Language::named(&language)?.during(|| trainer.findings()))),
        ("memory", to_js(&trainer.memory())),
    ]))
}
