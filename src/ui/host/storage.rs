//! What outlives a reload.
//!
//! The state is JSON, written twice: to the session's storage for this browser tab, and to the local storage for the
//! next visit, with what other tabs have left there. The content of the user's files is in a cache, with an entry for each file at "kept/KEY/INDEX".

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::time::Duration;

use attnscope::internal::language::t;
use attnscope::internal::page::{Place, State, StoredState};
use attnscope::internal::worker::requests::Key;
use js_sys::{Array, Function, JSON, Promise};
use leptos::prelude::{document, set_timeout, window, window_event_listener_untyped};
use leptos::task::spawn_local;
use serde::Serialize;
use wasm_bindgen::prelude::*;
use web_sys::{Blob, Cache, Request, Response, Storage};

use crate::app::App;
use crate::browser::{Thrown, field, is_embedded, object, storages, wait};

const STATE: &str = "attnscope-v1-state";
const CACHE: &str = "attnscope-files-v1";
/// Every open page holds this lock, shared, so that they can count each other.
const PAGE_LOCK: &str = "attnscope-page";
const SAVE_DELAY: Duration = Duration::from_millis(400);

thread_local! {
    /// The content of the files that were given in this visit.
    static HELD: RefCell<HashMap<Key, Vec<Blob>>> = RefCell::default();
    static SAVE_IS_DUE: Cell<bool> = const { Cell::new(false) };
    static SAVE_HAS_FAILED: Cell<bool> = const { Cell::new(false) };
}

#[wasm_bindgen(js_namespace = ["navigator", "locks"])]
extern "C" {
    #[wasm_bindgen(catch, js_name = request)]
    fn request_lock(name: &str, options: &JsValue, holder: &Function) -> Thrown<Promise>;
    #[wasm_bindgen(catch, js_name = query)]
    fn query_locks() -> Thrown<Promise>;
}

fn text_in(storage: Option<&Storage>) -> Option<String> {
    storage?.get_item(STATE).ok()?
}

/// What was saved in each of the two storages.
pub fn read(app: App) -> [Option<Box<StoredState>>; 2] {
    storages().map(|storage| {
        let saved = parse(&text_in(storage.as_ref())?);
        if saved.is_none() {
            let message = t("What this browser had kept is damaged, or from a newer attnscope, and was not opened.");
            app.report(Place::Storage, message);
        }
        saved
    })
}

/// Saves whenever the page may be about to close, and clears away the files that it does not refer to.
pub fn start(app: App) {
    window_event_listener_untyped("pagehide", move |_| save(app));
    window_event_listener_untyped("visibilitychange", move |_| {
        if document().hidden() {
            save(app);
        }
    });
    let kept: Vec<Key> = app.peek(|state| state.saved().keys().collect());
    spawn_local(async move {
        join_open_pages().await;
        let _ = remove(|key| !kept.contains(&key) && !HELD.with_borrow(|held| held.contains_key(&key))).await;
    });
}

fn parse(text: &str) -> Option<Box<StoredState>> {
    serde_wasm_bindgen::from_value(JSON::parse(text).ok()?).ok()
}

pub fn save_soon(app: App) {
    if !is_embedded() && !SAVE_IS_DUE.replace(true) {
        set_timeout(move || save(app), SAVE_DELAY);
    }
}

fn save(app: App) {
    if !SAVE_IS_DUE.replace(false) {
        return;
    }
    let [own, shared] = storages();
    let saved = app.peek(State::saved);
    let _ = write_state(own, &saved);
    let of_others = text_in(shared.as_ref()).and_then(|text| parse(&text));
    let saved = of_others.map_or(saved, |others| app.peek(|state| state.saved_with(*others)));
    if write_state(shared, &saved).is_err() && !SAVE_HAS_FAILED.replace(true) {
        let message = t("This browser will not store the page's settings. A reload keeps only what is in the link.");
        app.report(Place::Storage, message);
    }
}

fn write_state(storage: Option<Storage>, saved: &StoredState) -> Thrown<()> {
    let storage = storage.ok_or(t("there is no storage"))?;
    let value = saved.serialize(&serde_wasm_bindgen::Serializer::json_compatible())?;
    let written = storage.set_item(STATE, &String::from(JSON::stringify(&value)?));
    if written.is_err() {
        // An older state would come back as if it were the last.
        storage.remove_item(STATE)?;
    }
    written
}

pub fn hold(key: Key, files: Vec<Blob>) {
    HELD.with_borrow_mut(|held| held.insert(key, files));
}

fn held(key: Key) -> Option<Vec<Blob>> {
    HELD.with_borrow(|held| held.get(&key).cloned())
}

async fn cache() -> Thrown<Cache> {
    if is_embedded() {
        return Err(t("an embedded view keeps nothing").into());
    }
    // It is missing from a page that is served over plain HTTP from another machine.
    let caches = field(&window(), "caches").dyn_into::<web_sys::CacheStorage>()?;
    wait(caches.open(CACHE)).await
}

fn entry(key: Key, index: usize) -> String {
    format!("/kept/{key}/{index}")
}

fn key_of(request: &Request) -> Option<Key> {
    request.url().rsplit('/').nth(1)?.parse().ok()
}

/// The `count` files of an asset, from memory or else from the cache.
pub async fn content(key: Key, count: usize) -> Option<Vec<Blob>> {
    if let Some(files) = held(key) {
        return Some(files);
    }
    let cache = cache().await.ok()?;
    let mut files = Vec::new();
    for index in 0..count {
        let found: JsValue = wait(cache.match_with_str(&entry(key, index))).await.ok()?;
        let response: Response = found.dyn_into().ok()?;
        files.push(wait(response.blob().ok()?).await.ok()?);
    }
    Some(files)
}

/// Returns whether the cache took every file.
pub async fn keep(key: Key) -> bool {
    let kept = write_files(key).await.is_ok();
    // It may have been discarded while it was being written.
    if !kept || held(key).is_none() {
        let _ = remove(|other| other == key).await;
    }
    kept
}

async fn write_files(key: Key) -> Thrown<()> {
    let cache = cache().await?;
    for (index, file) in held(key).ok_or(t("it is not held"))?.iter().enumerate() {
        let response = Response::new_with_opt_blob(Some(file))?;
        wait::<JsValue>(cache.put_with_str(&entry(key, index), &response)).await?;
    }
    Ok(())
}

pub fn discard(key: Key) {
    HELD.with_borrow_mut(|held| held.remove(&key));
    spawn_local(async move { _ = remove(|other| other == key).await });
}

/// Removes what tabs that are closed have left, too.
pub fn clear() {
    spawn_local(async {
        if count_open_pages().await.unwrap_or(1) == 1
            && let [_, Some(shared)] = storages()
        {
            let _ = shared.remove_item(STATE);
        }
        let _ = remove(|_| true).await;
    });
}

/// While another page is open it may need them, so they are left for the start of a later visit.
async fn remove(is_unused: impl Fn(Key) -> bool) -> Thrown<()> {
    if count_open_pages().await.unwrap_or(1) > 1 {
        return Ok(());
    }
    let cache = cache().await?;
    for request in wait::<Array>(cache.keys()).await? {
        let request: Request = request.unchecked_into();
        if key_of(&request).is_none_or(&is_unused) {
            wait::<JsValue>(cache.delete_with_request(&request)).await?;
        }
    }
    Ok(())
}

/// Ends once this page holds its lock, which it then does until it closes.
async fn join_open_pages() {
    let granted = Promise::new(&mut |resolve, reject| {
        let holder = Closure::once_into_js(move || {
            let _ = resolve.call0(&JsValue::NULL);
            Promise::new(&mut |_, _| {})
        });
        match request_lock(PAGE_LOCK, &object([("mode", "shared".into())]), holder.unchecked_ref()) {
            Ok(request) => spawn_local(async { _ = wait::<JsValue>(request).await }),
            Err(error) => _ = reject.call1(&JsValue::NULL, &error),
        }
    });
    let _ = wait::<JsValue>(granted).await;
}

async fn count_open_pages() -> Thrown<usize> {
    let locks: JsValue = wait(query_locks()?).await?;
    let held = Array::from(&field(&locks, "held"));
    Ok(held.iter().filter(|lock| field(lock, "name") == PAGE_LOCK).count())
}
