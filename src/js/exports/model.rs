//! A model, for JavaScript.

use std::cell::OnceCell;

use js_sys::{Function, Object, Promise, Reflect, Uint8Array};
use serde::Deserialize;
use wasm_bindgen::prelude::*;
use web_sys::AbortSignal;

use super::trace::TraceHandle;
use super::{Thrown, notify, promise_of};
use crate::checkpoint::Roles;
use crate::error::Result;
use crate::js::convert::{self, options, to_js};
use crate::js::hub::Download;
use crate::js::local::{self, LocalFile};
use crate::language::t;
use crate::worker::HubAddress;
use crate::{Model, limits};

#[wasm_bindgen]
pub struct ModelHandle(pub(super) Model);

#[derive(Deserialize)]
struct HubOptions {
    name: String,
    endpoint: Option<String>,
    revision: Option<String>,
    subfolder: Option<String>,
}

impl HubOptions {
    fn address(&self) -> Result<HubAddress> {
        let address = HubAddress::parse(&self.name, self.endpoint.as_deref(), self.revision.as_deref())?;
        match &self.subfolder {
            Some(subfolder) => address.in_subfolder(subfolder),
            None => Ok(address),
        }
    }
}

#[wasm_bindgen]
impl ModelHandle {
    pub fn random(config: &JsValue) -> Result<ModelHandle> {
        Model::random(&options(config)?).map(Self)
    }

    pub async fn load(files: JsValue, config: JsValue, roles: JsValue) -> Result<ModelHandle> {
        let config = options(&config)?;
        let roles: Roles = options(&roles)?;
        let locals = LocalFile::all(&files)?;
        if roles.is_empty()
            && let Some(model) = local::stream_checkpoint(&locals, &config).await?
        {
            return Ok(Self(model));
        }
        let files = local::read_whole(&locals).await?;
        Model::load_with_roles(&files, &config, &roles).map(Self)
    }

    #[wasm_bindgen(js_name = fromHub)]
    pub async fn from_hub(
        address: JsValue,
        config: JsValue,
        callback: Option<Function>,
        signal: Option<AbortSignal>,
    ) -> Thrown<ModelHandle> {
        let address = options::<HubOptions>(&address)?.address()?;
        let first_thrown = OnceCell::new();
        let on_progress = |progress| {
            if first_thrown.get().is_none()
                && let Err(thrown) = notify(callback.as_ref(), &progress)
            {
                first_thrown.get_or_init(|| thrown);
            }
        };
        let download = Download { address: &address, signal, on_progress: &on_progress, may_download: true };
        let (model, _) = download.run(options(&config)?).await?;
        match first_thrown.into_inner() {
            Some(thrown) => Err(thrown),
            None => Ok(Self(model)),
        }
    }

    #[wasm_bindgen(unchecked_return_type = "Config")]
    pub fn config(&self) -> JsValue {
        let config = to_js(self.0.config());
        let _ = Reflect::delete_property(config.unchecked_ref::<Object>(), &"extras".into());
        config
    }

    pub fn assumed(&self) -> Vec<String> {
        self.0.assumed().to_vec()
    }

    pub fn unused(&self) -> Vec<String> {
        self.0.unused().to_vec()
    }

    #[wasm_bindgen(unchecked_return_type = "Record<string, Uint8Array>")]
    pub fn save(&self) -> Result<Object> {
        let files = self.0.save()?;
        Ok(convert::object(files.iter().map(|file| (&*file.name, Uint8Array::from(&*file.bytes).into()))))
    }

    /// Refuses a batch that no run could hold, from its size alone. A run keeps each layer's Q, K and V.
    #[wasm_bindgen(js_name = checkRun)]
    pub fn check_run(&self, items: usize, tokens: usize) -> Result<()> {
        self.check_batch(items, tokens, 3 * self.0.config().layers)
    }

    /// The same for the gradients, which keep at least each layer's input.
    #[wasm_bindgen(js_name = checkGradients)]
    pub fn check_gradients(&self, items: usize, tokens: usize) -> Result<()> {
        self.check_batch(items, tokens, self.0.config().layers)
    }

    pub fn run(&self, input: &JsValue, changes: &JsValue) -> Result<TraceHandle> {
        let trace = self.0.run(&convert::input(input)?, &options(changes)?)?;
        Ok(TraceHandle::new(trace))
    }

    #[wasm_bindgen(js_name = headEffects, unchecked_return_type = "Promise<number[][]>")]
    pub fn head_effects(
        &self,
        input: &JsValue,
        settings: &JsValue,
        on_progress: Option<Function>,
        signal: Option<AbortSignal>,
    ) -> Result<Promise> {
        let job = self.0.silence_each_head(&convert::input(input)?, &options(settings)?)?;
        Ok(promise_of(job, on_progress, signal))
    }

    #[wasm_bindgen(unchecked_return_type = "GradientFlow")]
    pub fn gradients(&self, input: &JsValue, target: &JsValue) -> Result<JsValue> {
        let target = convert::floats(target, "target")?;
        let flow = self.0.gradients(&convert::input(input)?, target.as_deref())?;
        Ok(to_js(&flow))
    }
}

impl ModelHandle {
    /// `vectors` is how many of width d_model are kept for each token, at the least.
    fn check_batch(&self, items: usize, tokens: usize, vectors: usize) -> Result<()> {
        /// A token's id and label.
        const TOKEN_BYTES: u64 = 128;
        let config = self.0.config();
        limits::check_tokens(tokens)?;
        limits::check_maps(items, config.layers, config.heads)?;
        let bytes_each = limits::product(&[4, vectors, config.d_model]).max(TOKEN_BYTES);
        let bytes = limits::product(&[items, tokens]).saturating_mul(bytes_each);
        limits::check_bytes(t("Even the states of this batch"), bytes, limits::WORKING_BYTES)
    }
}
