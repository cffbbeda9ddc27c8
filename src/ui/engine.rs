//! The page's end of the worker: it sends requests, routes replies, and starts a new worker if one dies.

use std::cell::RefCell;
use std::collections::HashMap;
use std::rc::Rc;

use attnscope::internal::worker::events::{Outcome, Reply};
use attnscope::internal::worker::requests::Request;
use js_sys::{Array, Float32Array, Uint8Array};
use wasm_bindgen::prelude::*;
use web_sys::{MessageEvent, Worker, WorkerOptions, WorkerType};

use crate::browser::{field, object};

/// A worker that dies this often without finishing a request will not do better next time.
const MOST_RESTARTS: u32 = 3;

/// What travels with a request: the name of its field, and a typed array or an object of files.
pub type Attachment = Option<(&'static str, JsValue)>;

pub enum Status {
    /// With the engine's name.
    Ready(String),
    /// A new worker is on its way, and has forgotten everything.
    Restarted,
    Broken(String),
}

struct Engine {
    worker: Option<Worker>,
    /// Messages held back until the worker listens.
    held: Option<Vec<JsValue>>,
    handlers: HashMap<u32, Rc<dyn Fn(Reply)>>,
    last_id: u32,
    restarts: u32,
    on_status: Rc<dyn Fn(Status)>,
}

thread_local! {
    static ENGINE: RefCell<Engine> = RefCell::new(Engine {
        worker: None,
        held: Some(Vec::new()),
        handlers: HashMap::new(),
        last_id: 0,
        restarts: 0,
        on_status: Rc::new(drop),
    });
}

pub fn start(on_status: impl Fn(Status) + 'static) {
    ENGINE.with_borrow_mut(|engine| engine.on_status = Rc::new(on_status));
    spawn();
}

fn tell(status: Status) {
    ENGINE.with_borrow(|engine| engine.on_status.clone())(status);
}

fn spawn() {
    let options = WorkerOptions::new();
    options.set_type(WorkerType::Module);
    let Ok(worker) = Worker::new_with_options("./worker.js", &options) else {
        return tell(Status::Broken("the page must be served over HTTP, not opened as a file".into()));
    };
    let on_message = Closure::<dyn Fn(MessageEvent)>::new(|event: MessageEvent| receive(&event.data()));
    let on_error = Closure::<dyn Fn(JsValue)>::new(|event: JsValue| died(&field(&event, "message")));
    worker.set_onmessage(Some(on_message.into_js_value().unchecked_ref()));
    worker.set_onerror(Some(on_error.into_js_value().unchecked_ref()));
    ENGINE.with_borrow_mut(|engine| engine.worker = Some(worker));
}

fn died(reason: &JsValue) {
    let (handlers, restarts) = ENGINE.with_borrow_mut(|engine| {
        if let Some(worker) = engine.worker.take() {
            worker.set_onmessage(None);
            worker.set_onerror(None);
            worker.terminate();
        }
        (engine.held, engine.restarts) = (Some(Vec::new()), engine.restarts + 1);
        (std::mem::take(&mut engine.handlers), engine.restarts)
    });
    handlers.into_iter().for_each(|(id, handler)| handler(Reply::new(id, Outcome::Cancelled)));
    if restarts > MOST_RESTARTS {
        return tell(Status::Broken(reason.as_string().unwrap_or_else(|| "it could not be loaded".into())));
    }
    spawn();
    tell(Status::Restarted);
}

fn receive(message: &JsValue) {
    if let Some(name) = field(message, "ready").as_string() {
        ENGINE.with_borrow_mut(|engine| {
            engine.held.take().into_iter().flatten().for_each(|message| engine.post(message))
        });
        return tell(Status::Ready(name));
    }
    let Ok(mut reply) = serde_wasm_bindgen::from_value::<Reply>(field(message, "reply")) else {
        return died(&field(message, "died"));
    };
    reply.arrays = Array::from(&field(message, "arrays"))
        .iter()
        .map(|array| array.unchecked_into::<Float32Array>().to_vec())
        .collect();
    reply.bytes = field(message, "bytes").unchecked_into::<Uint8Array>().to_vec();
    let handler = ENGINE.with_borrow_mut(|engine| match reply.outcome {
        Outcome::Progress(_) => engine.handlers.get(&reply.id).cloned(),
        _ => engine.handlers.remove(&reply.id),
    });
    if let Some(handler) = handler {
        handler(reply);
    }
}

impl Engine {
    fn post(&mut self, message: JsValue) {
        match (&mut self.held, &self.worker) {
            (Some(held), _) => held.push(message),
            (None, Some(worker)) => _ = worker.post_message(&message),
            (None, None) => {}
        }
    }
}

/// Says that the engine has done real work, so that its next death is again worth a restart.
pub fn proved_healthy() {
    ENGINE.with_borrow_mut(|engine| engine.restarts = 0);
}

/// Sends a request, and returns its id. `handler` gets any progress, and then one last reply.
pub fn send_with(request: &Request, attachment: Attachment, handler: impl Fn(Reply) + 'static) -> u32 {
    let id = ENGINE.with_borrow_mut(|engine| {
        engine.last_id += 1;
        engine.last_id
    });
    match serde_wasm_bindgen::to_value(request) {
        Ok(request) => ENGINE.with_borrow_mut(|engine| {
            engine.handlers.insert(id, Rc::new(handler));
            engine.post(object([("id", id.into()), ("request", request)].into_iter().chain(attachment)));
        }),
        Err(error) => handler(Reply::failed(id, &attnscope::Error::InvalidConfig(error.to_string()))),
    }
    id
}

pub fn send(request: &Request, handler: impl Fn(Reply) + 'static) -> u32 {
    send_with(request, None, handler)
}

pub fn cancel(id: u32) {
    send(&Request::Cancel(id), drop);
}
