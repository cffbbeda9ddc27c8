//! Between JavaScript values and ours. Nothing that a caller passes can make these trap.

use js_sys::{Array, ArrayBuffer, Float32Array, Object, Reflect, Uint8Array};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use wasm_bindgen::prelude::*;

use super::host::field;
use crate::error::{Error, Result, ensure, fail};
use crate::input::audio::Audio;
use crate::input::{Image, Input};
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

type Kind = fn(String) -> Error;

/// Unlike `JSON.stringify`, this refuses NaN instead of turning it into a field that was left out.
fn to_json(value: &JsValue, name: &str, skip: &[&str], depth: usize, kind: Kind) -> Result<Value> {
    ensure!(depth < 8, TooLarge, "{name} is nested too deeply.");
    if let Ok(whole) = i64::try_from(value.clone()) {
        return Ok(whole.into());
    }
    if let Some(number) = value.as_f64() {
        let whole = number.fract() == 0.0 && number.abs() < 2_f64.powi(63);
        let number = if whole { Some((number as i64).into()) } else { serde_json::Number::from_f64(number) };
        return number.map(Value::Number).ok_or_else(|| kind(format!("{name} must be a finite number.")));
    }
    let length = field(value, "length").as_f64().unwrap_or(0.0);
    if value.is_string() {
        ensure!(length <= limits::TEXT_BYTES as f64, TooLarge, "{name} is over the limit of 1 MB.");
        Ok(value.as_string().into())
    } else if Array::is_array(value) || ArrayBuffer::is_view(value) {
        ensure!(length <= limits::ENTRIES as f64, TooLarge, "{name} has too many entries.");
        Array::from(value).iter().map(|entry| to_json(&entry, name, &[], depth + 1, kind)).collect()
    } else if let Some(object) = Object::try_from(value) {
        let names = Object::keys(object)
            .iter()
            .filter_map(|name| name.as_string())
            .filter(|name| !skip.contains(&name.as_str()))
            .collect::<Vec<_>>();
        let given =
            names.into_iter().map(|name| (field(value, &name), name)).filter(|(value, _)| !value.is_undefined());
        given.map(|(value, name)| Ok((name.clone(), to_json(&value, &name, &[], depth + 1, kind)?))).collect()
    } else if value.is_null() || value.is_undefined() || value.as_bool().is_some() {
        Ok(value.as_bool().into())
    } else {
        Err(kind(format!("{name} must be plain data.")))
    }
}

/// Reads an object of options, leaving out the fields in `skip`, which are not plain data.
pub fn options<T: DeserializeOwned>(value: &JsValue, skip: &[&str], kind: Kind) -> Result<T> {
    match to_json(value, "The argument", skip, 0, kind)? {
        Value::Null => config::parse(Value::Object(Default::default()), kind),
        object @ Value::Object(_) => config::parse(object, kind),
        _ => Err(kind("Expected an object with named fields.".into())),
    }
}

pub fn index(value: &JsValue, name: &str) -> Result<usize> {
    match value.as_f64() {
        Some(number) if number >= 0.0 && number.fract() == 0.0 => Ok(number as usize),
        _ => fail!(InvalidInput, "{name} must be a whole number, 0 or more."),
    }
}

/// Checks that a list of numbers is one, and that a copy of it fits.
fn numbers(value: &JsValue, name: &str, bytes_each: u64) -> Result<Option<()>> {
    if value.is_undefined() || value.is_null() {
        return Ok(None);
    }
    let plain = |entry: &JsValue| entry.as_f64().is_some() || entry.is_undefined();
    let listed = Array::is_array(value) && Array::from(value).iter().all(|entry| plain(&entry));
    let length = field(value, "length")
        .as_f64()
        .filter(|_| listed || (ArrayBuffer::is_view(value) && plain(&field(value, "0"))));
    let Some(length) = length else { fail!(InvalidInput, "{name} must be a typed array, or a flat array of numbers.") };
    limits::reserve(name, length as u64 * bytes_each, limits::WORKING_BYTES / 3).map(Some)
}

pub fn floats(value: &JsValue, name: &str) -> Result<Option<Vec<f32>>> {
    Ok(numbers(value, name, 4)?.map(|()| Float32Array::new(value).to_vec()))
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "expected whole numbers, 0 or more, or one list of them for each item")]
enum Ids {
    One(Vec<u32>),
    Batch(Vec<Vec<u32>>),
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct Fields {
    text: Option<String>,
    pair: Option<String>,
    pad_to: Option<usize>,
    ids: Option<Ids>,
    shape: Option<[usize; 3]>,
    lengths: Option<Vec<usize>>,
    sample_rate: Option<usize>,
}

pub fn input(value: &JsValue) -> Result<Input> {
    let Fields { text, pair, pad_to, ids, shape, lengths, sample_rate } =
        options(value, &["vectors", "image", "audio"], Error::InvalidInput)?;
    let ids = ids.map(|ids| match ids {
        Ids::One(ids) => vec![ids],
        Ids::Batch(batch) => batch,
    });
    let (vectors, samples) = (floats(&field(value, "vectors"), "vectors")?, floats(&field(value, "audio"), "audio")?);
    ensure!(
        vectors.is_some() == shape.is_some(),
        InvalidInput,
        "vectors and shape: [batch, tokens, dModel] go together."
    );
    ensure!(samples.is_some() == sample_rate.is_some(), InvalidInput, "audio and sampleRate go together.");
    let audio = samples.zip(sample_rate).map(|(samples, rate)| Audio { samples, rate });
    let image = Some(field(value, "image")).filter(JsValue::is_truthy).map(|image| picture(&image)).transpose()?;
    Ok(Input { text, pair, pad_to, ids, vectors: vectors.zip(shape), lengths, image, audio, ..Input::default() })
}

fn picture(image: &JsValue) -> Result<Image> {
    let data = field(image, "data");
    Ok(Image {
        width: index(&field(image, "width"), "image.width")?,
        height: index(&field(image, "height"), "image.height")?,
        data: numbers(&data, "image.data", 1)?.map(|()| Uint8Array::new(&data).to_vec()).unwrap_or_default(),
    })
}
