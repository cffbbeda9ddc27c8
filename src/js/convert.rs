//! Between JavaScript values and ours. What a caller passes has been through www/package/arguments.js.

use js_sys::{Array, Float32Array, Object, Reflect, Uint8Array, Uint32Array};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use wasm_bindgen::prelude::*;

use super::host::field;
use crate::error::{Error, Result, ensure, fail};
use crate::input::audio::Audio;
use crate::input::{Image, Input};
use crate::language::t;
use crate::{config, limits};

impl From<Error> for JsValue {
    fn from(error: Error) -> Self {
        let thrown = js_sys::Error::new(&error.to_string());
        if error == Error::Cancelled {
            thrown.set_name("AbortError");
        }
        let _ = Reflect::set(&thrown, &"code".into(), &error.code().into());
        thrown.into()
    }
}

/// Plain objects and arrays.
pub fn to_js(value: &impl Serialize) -> JsValue {
    let serializer = serde_wasm_bindgen::Serializer::new().serialize_maps_as_objects(true);
    value.serialize(&serializer).expect("our types hold nothing that JavaScript cannot")
}

pub fn object<'a>(fields: impl IntoIterator<Item = (&'a str, JsValue)>) -> Object {
    let object = Object::new();
    for (name, value) in fields {
        let _ = Reflect::set(&object, &name.into(), &value);
    }
    object
}

/// Reads `{ data, bytes }`: plain data, and about how much memory reading it takes.
fn plain<T: DeserializeOwned>(value: &JsValue, kind: fn(String) -> Error) -> Result<T> {
    let bytes = field(value, "bytes").as_f64().unwrap_or(0.0);
    limits::reserve(t("This call"), bytes as u64, limits::WORKING_BYTES)?;
    let json = serde_wasm_bindgen::from_value(field(value, "data")).map_err(|error| kind(error.to_string()))?;
    config::parse(json, kind)
}

pub fn options<T: DeserializeOwned>(value: &JsValue) -> Result<T> {
    plain(value, Error::InvalidConfig)
}

pub fn index(value: &JsValue, name: &str) -> Result<usize> {
    match value.as_f64() {
        Some(number) if number >= 0.0 && number.fract() == 0.0 => Ok(number as usize),
        _ => fail!(InvalidInput, "{name} must be a whole number, 0 or more.", name),
    }
}

/// Copies a Float32Array, if the value is one.
pub fn floats(value: &JsValue, name: &str) -> Result<Option<Vec<f32>>> {
    let Some(array) = value.dyn_ref::<Float32Array>() else { return Ok(None) };
    ensure!(array.length() > 0, InvalidInput, "The buffer of {name} is detached.", name);
    limits::reserve(name, 4 * u64::from(array.length()), limits::WORKING_BYTES)?;
    Ok(Some(array.to_vec()))
}

/// Copies a list of Uint32Arrays, if the value is one.
fn ids(value: &JsValue) -> Result<Option<Vec<Vec<u32>>>> {
    const BYTES_PER_ITEM: u64 = 32;
    let Some(items) = value.dyn_ref::<Array>() else { return Ok(None) };
    let items = || items.iter().map(JsCast::unchecked_into::<Uint32Array>);
    let bytes = items().map(|item| BYTES_PER_ITEM + 4 * u64::from(item.length())).sum();
    limits::reserve(t("This batch"), bytes, limits::WORKING_BYTES)?;
    Ok(Some(items().map(|item| item.to_vec()).collect()))
}

fn image(value: &JsValue) -> Result<Option<Image>> {
    let Ok(data) = field(value, "data").dyn_into::<Uint8Array>() else { return Ok(None) };
    let width = index(&field(value, "width"), "image.width")?;
    let height = index(&field(value, "height"), "image.height")?;
    limits::reserve(t("This picture"), data.length().into(), limits::WORKING_BYTES)?;
    Ok(Some(Image { width, height, data: data.to_vec() }))
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "expected a string, or a list of strings")]
enum Texts {
    One(String),
    Batch(Vec<String>),
}

impl Texts {
    fn into_list(self) -> Vec<String> {
        match self {
            Self::One(text) => vec![text],
            Self::Batch(texts) => texts,
        }
    }
}

/// The fields of an input that are not long lists of numbers.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct Fields {
    text: Option<Texts>,
    pair: Option<String>,
    decoder_text: Option<String>,
    pad_to: Option<usize>,
    shape: Option<[usize; 3]>,
    lengths: Option<Vec<usize>>,
    sample_rate: Option<usize>,
    /// Never given here. It is listed so that the message for an unknown field offers it.
    #[serde(rename = "ids", alias = "decoderIds", alias = "vectors", alias = "image", alias = "audio")]
    _lists: Option<()>,
}

pub fn input(value: &JsValue) -> Result<Input> {
    let fields: Fields = plain(&field(value, "fields"), Error::InvalidInput)?;
    let vectors = floats(&field(value, "vectors"), "vectors")?;
    ensure!(
        vectors.is_some() == fields.shape.is_some(),
        InvalidInput,
        "vectors and shape: [batch, tokens, dModel] go together."
    );
    let samples = floats(&field(value, "audio"), "audio")?;
    ensure!(samples.is_some() == fields.sample_rate.is_some(), InvalidInput, "audio and sampleRate go together.");
    Ok(Input {
        text: fields.text.map(Texts::into_list),
        pair: fields.pair,
        pad_to: fields.pad_to,
        ids: ids(&field(value, "ids"))?,
        decoder_text: fields.decoder_text.map(|text| vec![text]),
        decoder_ids: ids(&field(value, "decoderIds"))?,
        vectors: vectors.zip(fields.shape),
        lengths: fields.lengths,
        image: image(&field(value, "image"))?,
        audio: samples.zip(fields.sample_rate).map(|(samples, rate)| Audio { samples, rate }),
        ..Input::default()
    })
}
