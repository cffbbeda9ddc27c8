//! A trace, for JavaScript.

use std::sync::Arc;

use js_sys::{Float32Array, Function, Promise};
use wasm_bindgen::prelude::*;
use web_sys::AbortSignal;

use super::promise_of;
use crate::Language;
use crate::api::job::Job;
use crate::diagnosis::explain::{Activity, SearchBudget};
use crate::error::Result;
use crate::js::convert::{index, options, to_js};
use crate::js::local::{self, LocalFile};
use crate::language::t;
use crate::trace::SiteKind;
use crate::trace::survey::RowMeasure;
use crate::{Trace, limits};

#[wasm_bindgen]
pub struct TraceHandle(Arc<Trace>);

impl TraceHandle {
    pub(super) fn new(trace: Trace) -> Self {
        Self(Arc::new(trace))
    }

    /// The trace, if there is memory left for the statistics of all its maps.
    fn for_statistics(&self) -> Result<&Arc<Trace>> {
        const BYTES_PER_MAP: usize = 512;
        let mut bytes = 0;
        for site in self.0.parts().flat_map(Trace::sites) {
            let bytes_per_map = BYTES_PER_MAP + site.shape.queries * size_of::<RowMeasure>();
            bytes += limits::product(&[site.shape.items, site.shape.heads, bytes_per_map]);
        }
        limits::check_left(t("The statistics of this trace"), bytes)?;
        Ok(&self.0)
    }
}

#[wasm_bindgen]
impl TraceHandle {
    pub async fn import(files: JsValue, settings: JsValue) -> Result<TraceHandle> {
        let settings: crate::import::ImportOptions = options(&settings)?;
        let files = local::read_whole(&LocalFile::all(&files)?).await?;
        Ok(Self::new(crate::import_attention(&files, &settings)?))
    }

    #[wasm_bindgen(
        unchecked_return_type = "{ items: number, layers: number, heads: number, queries: number, keys: number }"
    )]
    pub fn shape(&self) -> JsValue {
        to_js(&self.0.shape)
    }

    #[wasm_bindgen(
        js_name = shapeOf,
        unchecked_return_type = "{ items: number, heads: number, queries: number, keys: number }"
    )]
    pub fn shape_of(&self, layer: &JsValue) -> Result<JsValue> {
        let shape = self.0.shape_of(index(layer, "layer")?)?;
        Ok(to_js(&shape))
    }

    pub fn decoder(&self) -> Option<TraceHandle> {
        self.0.other(SiteKind::Decoder).cloned().map(Self)
    }

    pub fn cross(&self) -> Option<TraceHandle> {
        self.0.other(SiteKind::Cross).cloned().map(Self)
    }

    pub fn tokens(&self) -> Vec<String> {
        self.0.tokens()
    }

    pub fn ids(&self) -> Vec<u32> {
        self.0.ids().to_vec()
    }

    pub fn attention(&self, layer: &JsValue, head: &JsValue, item: &JsValue) -> Result<Float32Array> {
        let map = self.0.map(index(layer, "layer")?, index(head, "head")?, index(item, "item")?)?;
        Ok(Float32Array::from(&*map))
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

    #[wasm_bindgen(unchecked_return_type = "Prediction[]")]
    pub fn predictions(&self, settings: &JsValue) -> Result<JsValue> {
        Ok(to_js(&self.0.predictions(&options(settings)?)?))
    }

    pub fn svg(&self, layer: &JsValue, head: &JsValue) -> Result<String> {
        self.for_statistics()?.svg(index(layer, "layer")?, index(head, "head")?)
    }

    #[wasm_bindgen(unchecked_return_type = "Report")]
    pub fn report(&self, language: &str) -> Result<JsValue> {
        let trace = self.for_statistics()?;
        Ok(to_js(&Language::named(language)?.during(|| trace.report())))
    }

    #[wasm_bindgen(unchecked_return_type = "Promise<Comparison>")]
    pub fn compare(
        &self,
        other: &TraceHandle,
        language: &str,
        on_progress: Option<Function>,
        signal: Option<AbortSignal>,
    ) -> Result<Promise> {
        let ours = Arc::clone(self.for_statistics()?);
        let theirs = Arc::clone(other.for_statistics()?);
        let work = async move |budget: &SearchBudget| Ok(ours.compare_in_steps(&theirs, budget).await?.comparison);
        let job = Language::named(language)?.during(|| Job::start(SearchBudget::busy_with(Activity::Comparing), work));
        Ok(promise_of(job, on_progress, signal))
    }
}
