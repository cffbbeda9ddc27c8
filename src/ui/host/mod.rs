//! Carries out the state's effects in a browser, and turns what happens there into actions.

pub mod address;
mod download;
mod engine;
mod media;
mod modules;
pub mod storage;

pub use download::save_canvas;

use attnscope::internal::language::t;
use attnscope::internal::page::{Action, Effect, Origin, ReadAs};
use attnscope::internal::worker::events::Reply;
use attnscope::internal::worker::requests::{Key, Request};
use leptos::prelude::window_event_listener;
use leptos::task::spawn_local;
use wasm_bindgen::JsValue;

use crate::app::App;
use crate::browser;
use engine::Attachment;

pub fn start(app: App) {
    engine::start(app);
    let [saved, shared] = storage::read(app);
    app.send(Action::Start { saved, shared, fragment: address::fragment(), reloaded: browser::was_reloaded() });
    if !browser::is_embedded() {
        storage::start(app);
    }
    window_event_listener(leptos::ev::hashchange, move |_| app.send(Action::FollowLink(address::follow())));
}

pub fn tell_language(app: App) {
    engine::tell_language(app);
    modules::keep_offline(crate::language::spoken().code);
}

pub fn perform(app: App, effects: Vec<Effect>) {
    for effect in effects {
        match effect {
            Effect::Send { id, request } => engine::send(app, id, &request, None),
            Effect::Load { id, key, origin, read_as } => spawn_local(load(app, id, key, origin, read_as)),
            Effect::Hold { key, bytes } => storage::hold(key, browser::blob(&bytes, "").into_iter().collect()),
            Effect::Keep(key) => spawn_local(async move {
                let kept = storage::keep(key).await;
                app.send(Action::Kept { key, kept });
            }),
            Effect::Discard(key) => storage::discard(key),
            Effect::Download { name, bytes, as_png } => spawn_local(download::save(app, name, bytes, as_png)),
            // A frame shares the history of the page around it.
            Effect::Address { .. } if browser::is_embedded() => {}
            Effect::Address { fragment, push } => address::publish(fragment, push),
        }
    }
    storage::save_soon(app);
}

async fn load(app: App, id: u32, key: Key, origin: Origin, read_as: ReadAs) {
    match prepare(key, &origin, read_as).await {
        Ok((request, attachment)) => engine::send(app, id, &request, Some(attachment)),
        Err(cause) => {
            let error = attnscope::Error::BadFile(format!("{}: {cause}", origin.name()));
            app.send(Action::Reply(Reply::failed(id, &error)));
        }
    }
}

/// The content of an asset that is one file.
pub async fn file(key: Key, origin: &Origin) -> Option<web_sys::Blob> {
    match origin {
        Origin::Site(path) => browser::fetch_blob(path).await.ok(),
        _ => storage::content(key, 1).await?.pop(),
    }
}

/// The request that gives the engine an asset. The error follows the asset's name.
async fn prepare(key: Key, origin: &Origin, read_as: ReadAs) -> Result<(Request, Attachment), String> {
    let (names, blobs) = match origin {
        Origin::Files(files) => {
            let blobs = storage::content(key, files.len()).await.ok_or(t("this browser no longer has it."))?;
            (files.iter().map(|file| file.name.clone()).collect(), blobs)
        }
        Origin::Site(path) => {
            let blob = browser::fetch_blob(path).await.map_err(|_| t("the sample could not be fetched."))?;
            (vec![origin.name()], vec![blob])
        }
        Origin::Hub(_) | Origin::Training => return Err(t("it is not a file.").into()),
    };
    let first = blobs.first().ok_or(t("there is nothing to open. Hidden files are left out."))?;
    Ok(match read_as {
        ReadAs::Files(kind) => {
            let files = browser::object(names.into_iter().zip(blobs.into_iter().map(JsValue::from)));
            (Request::Open { key, kind }, ("files", files))
        }
        ReadAs::Picture => {
            let image = media::decode_picture(first).await?;
            let pixels = js_sys::Uint8Array::from(image.data.as_slice());
            (Request::Picture { key, width: image.width, height: image.height }, ("bytes", pixels.into()))
        }
        ReadAs::Pixels { width, height } => {
            let pixels = browser::wait(first.array_buffer()).await.map_err(|_| t("it could not be read."))?;
            (Request::Picture { key, width, height }, ("bytes", pixels))
        }
        ReadAs::Sound => {
            let samples = js_sys::Float32Array::from(media::decode_sound(first).await?.as_slice());
            (Request::Sound { key, rate: media::RATE }, ("floats", samples.into()))
        }
    })
}
