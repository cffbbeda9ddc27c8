//! The page's worker: messages in, the session stepped with pauses for more, replies out.
//!
//! A request is `{ id, request, bytes?, floats?, files? }`, and a reply `{ reply, arrays, bytes }`.

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use js_sys::{Float32Array, Uint8Array};
use wasm_bindgen::prelude::*;
use wasm_bindgen_futures::spawn_local;
use web_sys::{AbortController, MessageEvent};

use super::cache;
use super::host::{self, field};
use super::hub::{Download, Progress};
use super::local::{self, LocalFile};
use super::post::{post, scope};
use crate::checkpoint;
use crate::config::Options;
use crate::error::{Error, Result};
use crate::worker::events::{Event, Outcome, Reply};
use crate::worker::requests::{FileKind, Key, Request};
use crate::worker::{Attachment, HubAddress, Session, StreamedCheckpoint};

/// Short steps are done in a row for this long, since a pause for messages costs about as much as a small layer.
const WORK_MILLISECONDS: f64 = 4.0;
const PROGRESS_MILLISECONDS: f64 = 50.0;

struct Worker {
    session: RefCell<Session>,
    is_working: Cell<bool>,
    download: RefCell<Option<(u32, AbortController)>>,
}

/// Starts serving the page's requests in this worker.
#[wasm_bindgen]
pub fn serve() {
    let session = RefCell::new(Session::new(host::clock));
    let worker = Rc::new(Worker { session, is_working: Cell::new(false), download: RefCell::new(None) });
    let listener = Closure::<dyn Fn(MessageEvent)>::new(move |event: MessageEvent| {
        let (worker, message) = (worker.clone(), event.data());
        spawn_local(async move {
            let id = field(&message, "id").as_f64().unwrap_or_default() as u32;
            match worker.receive(id, &message).await {
                Ok(Some(event)) => post(&Reply::new(id, Outcome::Done(event))),
                Ok(None) => worker.work().await,
                Err(error) => post(&Reply::failed(id, &error)),
            }
        });
    });
    scope().set_onmessage(Some(listener.into_js_value().unchecked_ref()));
}

impl Worker {
    /// Answers a request that needs the browser, and hands any other to the session.
    async fn receive(&self, id: u32, message: &JsValue) -> Result<Option<Event>> {
        let request = serde_wasm_bindgen::from_value(field(message, "request"))
            .map_err(|error| Error::InvalidConfig(error.to_string()))?;
        let mut attachment = Attachment::default();
        match &request {
            Request::Download { key, address, may_download } => {
                return self.download(id, *key, address, *may_download).await.map(Some);
            }
            Request::Cached { remove } => {
                if let Some(address) = remove {
                    cache::remove(address).await;
                }
                return Ok(Some(Event::Cached(cache::list().await)));
            }
            Request::Cancel(other) => {
                if let Some((_, controller)) = self.download.borrow_mut().take_if(|(download, _)| download == other) {
                    controller.abort();
                }
            }
            Request::Open { key, kind } => {
                let locals = LocalFile::all(&field(message, "files"))?;
                if kind.is_none_or(|kind| kind == FileKind::Weights)
                    && let Some(event) = self.open_checkpoint(*key, &locals).await?
                {
                    return Ok(Some(event));
                }
                attachment.files = local::read_whole(&locals).await?;
            }
            Request::Picture { .. } => attachment.bytes = Uint8Array::new(&field(message, "bytes")).to_vec(),
            Request::Sound { .. } => attachment.floats = Float32Array::new(&field(message, "floats")).to_vec(),
            _ => {}
        }
        self.session.borrow_mut().submit(id, request, attachment);
        Ok(None)
    }

    /// Streams in a checkpoint that has a config.json, and reads what was dropped with it.
    async fn open_checkpoint(&self, key: Key, locals: &[LocalFile]) -> Result<Option<Event>> {
        let Some(streamed) = local::stream_checkpoint(locals, &Options::default()).await.transpose() else {
            return Ok(None);
        };
        let names: Vec<String> = locals.iter().map(|local| local.name.clone()).collect();
        let mut others = Vec::new();
        let mut unread = Vec::new();
        for index in checkpoint::beside_checkpoint(&names) {
            match local::read_whole(&locals[index..=index]).await {
                Ok(files) => others.extend(files),
                Err(error) => unread.push(error.to_string()),
            }
        }
        let name = checkpoint::folder_name(&names).unwrap_or("Checkpoint").to_owned();
        let streamed = StreamedCheckpoint { name, model: streamed, others, unread };
        self.session.borrow_mut().put_checkpoint(key, streamed).map(Some)
    }

    /// A new download stops the one before it.
    async fn download(&self, id: u32, key: Key, address: &HubAddress, may_download: bool) -> Result<Event> {
        let controller = AbortController::new().map_err(|thrown| Error::Network(host::reason(&thrown)))?;
        let signal = Some(controller.signal());
        if let Some((_, earlier)) = self.download.replace(Some((id, controller))) {
            earlier.abort();
        }
        let told = Cell::new(f64::MIN);
        let on_progress = |Progress { file, loaded, total, wait }| {
            if host::clock() - told.get() > PROGRESS_MILLISECONDS {
                told.set(host::clock());
                post(&Reply::new(id, Outcome::Progress(Event::Downloading { file, loaded, total, wait })));
            }
        };
        let download = Download { address, signal, on_progress: &on_progress, may_download };
        let (model, fetched) = download.run(Options::default()).await?;
        Ok(self.session.borrow_mut().put_pretrained(key, model, fetched))
    }

    async fn work(&self) {
        if self.is_working.replace(true) {
            return;
        }
        let mut last_pause = host::clock();
        while self.session.borrow().is_busy() {
            self.session.borrow_mut().step().iter().for_each(post);
            if host::clock() - last_pause > WORK_MILLISECONDS {
                host::next_task().await;
                last_pause = host::clock();
            }
        }
        self.is_working.set(false);
    }
}
