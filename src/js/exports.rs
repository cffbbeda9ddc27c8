//! The calls that www/package/api.js wraps. It is the public face; these may change with it.

use std::cell::RefCell;

use js_sys::{Float32Array, Function, Object, Reflect, Uint8Array};
use serde::Deserialize;
use wasm_bindgen::prelude::*;
use web_sys::AbortSignal;

use super::convert::{self, index, options, to_js};
use super::host::{self, field};
use super::hub::Download;
use super::local::{self, Local};
use crate::error::{Error, Result};
use crate::train::Trainer;
use crate::worker::HubAddress;
use crate::{Model, Trace};

/// Training lets messages and timers in this often, so that a signal can stop it.
const BREATH_MILLISECONDS: f64 = 30.0;

type Thrown<T> = std::result::Result<T, JsValue>;

#[wasm_bindgen]
pub struct ModelHandle(Model);

#[wasm_bindgen]
pub struct TraceHandle(Trace);

/// A panic is a bug of ours. It would otherwise show only as "unreachable".
#[wasm_bindgen(start)]
fn explain_panics() {
    std::panic::set_hook(Box::new(|panic| host::log_error(&panic.to_string())));
}

fn signal(options: &JsValue) -> Option<AbortSignal> {
    field(options, "signal").dyn_into().ok()
}

fn call(options: &JsValue, name: &str, argument: &impl serde::Serialize) -> Thrown<()> {
    field(options, name)
        .dyn_ref::<Function>()
        .map(|callback| callback.call1(&JsValue::UNDEFINED, &to_js(argument)))
        .transpose()
        .map(drop)
}

#[derive(Deserialize)]
struct HubOptions {
    endpoint: Option<String>,
    revision: Option<String>,
}

#[wasm_bindgen]
impl ModelHandle {
    pub fn random(config: &JsValue) -> Result<ModelHandle> {
        Ok(Self(Model::random(&options(config, &[], Error::InvalidConfig)?)?))
    }

    pub async fn load(files: JsValue, config: JsValue) -> Result<ModelHandle> {
        let config = options(&config, &[], Error::InvalidConfig)?;
        let locals = Local::all(&files)?;
        match local::stream_checkpoint(&locals, &config).await? {
            Some(model) => Ok(Self(model)),
            None => Ok(Self(Model::load(&local::read_whole(&locals).await?, &config)?)),
        }
    }

    #[wasm_bindgen(js_name = fromHub)]
    pub async fn from_hub(name: JsValue, settings: JsValue) -> Thrown<ModelHandle> {
        let HubOptions { endpoint, revision } = options(&settings, &["onProgress", "signal"], Error::InvalidConfig)?;
        let config = options(&settings, &["endpoint", "revision", "onProgress", "signal"], Error::InvalidConfig)?;
        let address =
            HubAddress::parse(&name.as_string().unwrap_or_default(), endpoint.as_deref(), revision.as_deref())?;
        let thrown = RefCell::new(Ok(()));
        let on_progress = |progress| {
            drop(thrown.replace_with(|before| before.clone().and_then(|()| call(&settings, "onProgress", &progress))))
        };
        let model =
            Download { address: &address, signal: signal(&settings), on_progress: &on_progress }.run(config).await?;
        thrown.into_inner().map(|()| Self(model))
    }

    #[wasm_bindgen(unchecked_return_type = "Config")]
    pub fn config(&self) -> JsValue {
        let config = to_js(self.0.config());
        let _ = Reflect::delete_property(config.unchecked_ref::<Object>(), &"extras".into());
        config
    }

    #[wasm_bindgen(unchecked_return_type = "Record<string, Uint8Array>")]
    pub fn save(&self) -> Thrown<Object> {
        let files = Object::new();
        for file in self.0.save()? {
            Reflect::set(&files, &file.name.into(), &Uint8Array::from(file.bytes.as_slice()))?;
        }
        Ok(files)
    }

    pub fn run(&self, input: &JsValue, changes: &JsValue) -> Result<TraceHandle> {
        self.0.run(&convert::input(input)?, &options(changes, &[], Error::InvalidConfig)?).map(TraceHandle)
    }

    #[wasm_bindgen(unchecked_return_type = "GradientFlow")]
    pub fn gradients(&self, input: &JsValue, settings: &JsValue) -> Result<JsValue> {
        let target = convert::floats(&field(settings, "target"), "target")?;
        Ok(to_js(&self.0.gradients(&convert::input(input)?, target.as_deref())?))
    }
}

#[wasm_bindgen]
impl TraceHandle {
    pub async fn import(files: JsValue, settings: JsValue) -> Result<TraceHandle> {
        let settings = options(&settings, &[], Error::InvalidConfig)?;
        crate::import_attention(&local::read_whole(&Local::all(&files)?).await?, &settings).map(Self)
    }

    #[wasm_bindgen(
        unchecked_return_type = "{ items: number, layers: number, heads: number, queries: number, keys: number }"
    )]
    pub fn shape(&self) -> JsValue {
        to_js(&self.0.shape)
    }

    pub fn tokens(&self) -> Vec<String> {
        self.0.tokens()
    }

    pub fn ids(&self) -> Vec<u32> {
        self.0.ids().to_vec()
    }

    pub fn attention(&self, layer: &JsValue, head: &JsValue, item: &JsValue) -> Result<Float32Array> {
        Ok(Float32Array::from(&*self.0.map(index(layer, "layer")?, index(head, "head")?, index(item, "item")?)?))
    }

    #[wasm_bindgen(js_name = normWeighted)]
    pub fn norm_weighted(&self, layer: &JsValue, head: &JsValue, item: &JsValue) -> Result<Vec<f32>> {
        self.0.norm_weighted(index(layer, "layer")?, index(head, "head")?, index(item, "item")?)
    }

    pub fn output(&self, item: &JsValue) -> Result<Float32Array> {
        self.0.output(index(item, "item")?).map(Float32Array::from)
    }

    pub fn rollout(&self, item: &JsValue) -> Result<Vec<f32>> {
        self.0.rollout(index(item, "item")?)
    }

    pub fn svg(&self, layer: &JsValue, head: &JsValue) -> Result<String> {
        self.0.svg(index(layer, "layer")?, index(head, "head")?)
    }

    #[wasm_bindgen(unchecked_return_type = "Report")]
    pub fn report(&self) -> JsValue {
        to_js(&self.0.report())
    }

    #[wasm_bindgen(unchecked_return_type = "Comparison")]
    pub fn compare(&self, other: &TraceHandle) -> Result<JsValue> {
        Ok(to_js(&self.0.compare(&other.0)?))
    }
}

#[wasm_bindgen(unchecked_return_type = "[ModelHandle, number, Step[], Finding[], { kept: number, plain: number }]")]
pub async fn train(settings: JsValue) -> Thrown<js_sys::Array> {
    let mut trainer = Trainer::new(&options(&settings, &["onStep", "signal"], Error::InvalidConfig)?, host::clock)?;
    let (signal, mut breathed) = (signal(&settings), host::clock());
    while !trainer.finished() {
        if signal.as_ref().is_some_and(AbortSignal::aborted) {
            return Err(Error::Cancelled.into());
        }
        call(&settings, "onStep", &trainer.step())?;
        if host::clock() - breathed > BREATH_MILLISECONDS {
            host::breathe().await;
            breathed = host::clock();
        }
    }
    let model = ModelHandle(Model::made_here(trainer.encoder()));
    Ok(js_sys::Array::of5(
        &model.into(),
        &trainer.accuracy().into(),
        &to_js(&trainer.history()),
        &to_js(&trainer.findings()),
        &to_js(&trainer.memory()),
    ))
}
