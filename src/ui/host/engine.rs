//! The page's end of the worker: it sends requests, passes replies on, and starts a new worker if one dies.

use std::cell::RefCell;
use std::time::Duration;

use attnscope::internal::language::t;
use attnscope::internal::page::{Action, Place};
use attnscope::internal::worker::events::{Event, Outcome, Reply};
use attnscope::internal::worker::requests::Request;
use js_sys::{Array, Float32Array, Uint8Array};
use leptos::prelude::set_timeout;
use wasm_bindgen::prelude::*;
use web_sys::{MessageEvent, Worker, WorkerOptions, WorkerType};

use super::modules;
use crate::app::App;
use crate::browser::{field, in_release, is_embedded, object};

/// A worker that dies this often without finishing a run will not do better next time.
const MOST_RESTARTS: u32 = 3;

const GATHERING: Duration = Duration::from_millis(16);

/// What travels with a request: the name of its field, and a typed array or an object of files.
pub type Attachment = (&'static str, JsValue);

#[derive(Default)]
struct Engine {
    worker: Option<Worker>,
    is_listening: bool,
    /// The messages that wait until it is.
    waiting: Vec<JsValue>,
    /// The replies that the state has not been given yet.
    gathered: Vec<Reply>,
    restarts: u32,
}

thread_local! {
    static ENGINE: RefCell<Engine> = RefCell::default();
}

impl Engine {
    fn post(&mut self, message: JsValue) {
        match &self.worker {
            Some(worker) if self.is_listening => _ = worker.post_message(&message),
            _ => self.waiting.push(message),
        }
    }

    fn stop(&mut self) {
        if let Some(worker) = self.worker.take() {
            worker.set_onmessage(None);
            worker.set_onerror(None);
            worker.terminate();
        }
        self.is_listening = false;
        self.waiting.clear();
        self.gathered.clear();
    }
}

pub fn start(app: App) {
    let options = WorkerOptions::new();
    options.set_type(WorkerType::Module);
    if is_embedded() {
        options.set_name("embedded");
    }
    let Ok(worker) = Worker::new_with_options(&in_release("worker.js"), &options) else {
        return give_up(app, t("the page must be served over HTTP, not opened as a file"));
    };
    let on_message = Closure::<dyn Fn(MessageEvent)>::new(move |event: MessageEvent| receive(app, &event.data()));
    let on_error = Closure::<dyn Fn(JsValue)>::new(move |event: JsValue| restart(app, &field(&event, "message")));
    worker.set_onmessage(Some(on_message.into_js_value().unchecked_ref()));
    worker.set_onerror(Some(on_error.into_js_value().unchecked_ref()));
    ENGINE.with_borrow_mut(|engine| engine.worker = Some(worker));
    tell_language(app);
}

/// The state counts its requests from 1, and so takes no notice of the answer.
pub fn tell_language(app: App) {
    send(app, 0, &Request::Speak(crate::language::spoken()), None);
}

fn give_up(app: App, cause: &str) {
    modules::hide_progress();
    app.report(Place::Engine, t!("The engine cannot run: {cause}. Reload the page to try again.", cause));
}

fn restart(app: App, reason: &JsValue) {
    let restarts = ENGINE.with_borrow_mut(|engine| {
        engine.stop();
        engine.restarts += 1;
        engine.restarts
    });
    if restarts > MOST_RESTARTS {
        return give_up(app, reason.as_string().as_deref().unwrap_or(t("it could not be loaded")));
    }
    start(app);
    app.send(Action::EngineRestarted);
}

fn receive(app: App, message: &JsValue) {
    if let Some(bytes) = field(message, "arrived").as_f64() {
        return modules::add_progress(bytes);
    }
    if let Some(folder) = field(message, "started").as_string() {
        modules::keep_offline(crate::language::spoken().code);
        return modules::keep_offline(folder);
    }
    if let Some(name) = field(message, "ready").as_string() {
        modules::hide_progress();
        ENGINE.with_borrow_mut(|engine| {
            engine.is_listening = true;
            for message in std::mem::take(&mut engine.waiting) {
                engine.post(message);
            }
        });
        let threads = field(message, "threads").as_f64().unwrap_or(1.0) as usize;
        return app.send(Action::EngineReady { name, threads });
    }
    let Ok(mut reply) = serde_wasm_bindgen::from_value::<Reply>(field(message, "reply")) else {
        return restart(app, &field(message, "died"));
    };
    for array in Array::from(&field(message, "arrays")) {
        reply.arrays.push(array.unchecked_into::<Float32Array>().to_vec());
    }
    reply.bytes = field(message, "bytes").unchecked_into::<Uint8Array>().to_vec();
    if matches!(reply.outcome, Outcome::Done(Event::Ran(..))) {
        ENGINE.with_borrow_mut(|engine| engine.restarts = 0);
    }
    pass_on(app, reply);
}

/// Training reports without being asked. If each report were drawn, a slow machine would fall ever further behind and
/// stop taking clicks, so those that arrive together are drawn once.
fn pass_on(app: App, reply: Reply) {
    let is_gathering = ENGINE.with_borrow(|engine| !engine.gathered.is_empty());
    if !is_gathering && !matches!(reply.outcome, Outcome::Progress(Event::Training(_))) {
        return app.send(Action::Reply(reply));
    }
    ENGINE.with_borrow_mut(|engine| engine.gathered.push(reply));
    if !is_gathering {
        let pass_on_all = move || {
            for reply in ENGINE.with_borrow_mut(|engine| std::mem::take(&mut engine.gathered)) {
                app.send(Action::Reply(reply));
            }
        };
        set_timeout(pass_on_all, GATHERING);
    }
}

pub fn send(app: App, id: u32, request: &Request, attachment: Option<Attachment>) {
    match serde_wasm_bindgen::to_value(request) {
        Ok(request) => {
            let message = object([("id", id.into()), ("request", request)].into_iter().chain(attachment));
            ENGINE.with_borrow_mut(|engine| engine.post(message));
        }
        Err(error) => {
            let reply = Reply::failed(id, &attnscope::Error::InvalidConfig(error.to_string()));
            // After the other effects of this action, as a reply of the engine's would come.
            leptos::task::spawn_local(async move { app.send(Action::Reply(reply)) });
        }
    }
}
