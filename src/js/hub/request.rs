//! A request for a file, which can be cancelled, is made again after a passing failure, and never waits for ever.

use std::ops::Range;

use js_sys::{Function, Promise};
use wasm_bindgen::prelude::*;
use web_sys::{AbortController, AbortSignal, Headers, ReferrerPolicy, RequestCache, RequestInit};

use super::body::{Body, Source};
use super::{Progress, retry};
use crate::error::{Error, Result, fail};
use crate::js::host::{self, field, reason};
use crate::language::t;
use crate::worker::HubAddress;

/// When to stop waiting, and when to stop trying.
#[derive(Clone)]
pub struct Client<'a> {
    pub signal: Option<AbortSignal>,
    /// How long the host may be silent.
    pub seconds: u32,
    pub retries: u32,
    /// Whether the host has answered before. If it never has, the name or the network is wrong, and waiting mends neither.
    pub knows_host: bool,
    pub on_progress: &'a dyn Fn(Progress),
}

/// Aborts one request when the caller's signal says so, or when it is dropped.
pub struct Connection {
    controller: AbortController,
    signal: Option<AbortSignal>,
    listener: Function,
}

impl Connection {
    fn new(signal: Option<AbortSignal>) -> Result<Self> {
        let controller = AbortController::new().map_err(|thrown| Error::Network(reason(&thrown)))?;
        let abort: Function = field(&controller, "abort").unchecked_into();
        let listener: Function = abort.bind0(&controller).unchecked_into();
        if let Some(signal) = &signal {
            let _ = signal.add_event_listener_with_callback("abort", &listener);
        }
        Ok(Self { controller, signal, listener })
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        if let Some(signal) = &self.signal {
            let _ = signal.remove_event_listener_with_callback("abort", &self.listener);
        }
        self.controller.abort();
    }
}

impl<'a> Client<'a> {
    pub fn check_cancelled(&self) -> Result<()> {
        if self.signal.as_ref().is_some_and(AbortSignal::aborted) { Err(Error::Cancelled) } else { Ok(()) }
    }

    /// Asks for a file, or for a range of its bytes, which may end at `u64::MAX`. Any status counts as an answer.
    pub async fn get(&self, address: &HubAddress, file: &str, range: Option<Range<u64>>) -> Result<Body<'a>> {
        for failures in 0..self.retries {
            let answer = self.get_once(address, file, range.clone()).await;
            let wait = match &answer {
                Ok(body) => retry::wait_after(body.status(), |name| body.header(name), failures),
                Err(Error::Network(_)) if self.knows_host => Some(retry::backoff(failures)),
                Err(_) => None,
            };
            let Some(seconds) = wait else { return answer };
            drop(answer);
            self.pause(file, range.as_ref().map_or(0, |range| range.start), seconds).await?;
        }
        self.get_once(address, file, range).await
    }

    /// Waits before another try, and tells each second how much of the wait is left.
    pub async fn pause(&self, file: &str, loaded: u64, seconds: u32) -> Result<()> {
        for left in (1..=seconds).rev() {
            (self.on_progress)(Progress { file: file.to_owned(), loaded, total: None, wait: Some(left) });
            for _ in 0..10 {
                self.check_cancelled()?;
                host::sleep(100).await;
            }
        }
        Ok(())
    }

    async fn get_once(&self, address: &HubAddress, file: &str, range: Option<Range<u64>>) -> Result<Body<'a>> {
        self.check_cancelled()?;
        let connection = Connection::new(self.signal.clone())?;
        let options = RequestInit::new();
        options.set_referrer_policy(ReferrerPolicy::NoReferrer);
        // We keep our own copy, and a second one would double the disk space.
        options.set_cache(RequestCache::NoStore);
        options.set_signal(Some(&connection.controller.signal()));
        if let (Some(range), Ok(headers)) = (&range, Headers::new()) {
            let last = if range.end == u64::MAX { String::new() } else { (range.end - 1).to_string() };
            let _ = headers.set("range", &format!("bytes={}-{last}", range.start));
            options.set_headers(&headers);
        }
        match self.wait(host::fetch(&address.url(file), &options)).await? {
            Ok(response) => {
                let source = Source { address: address.clone(), range, connection };
                Ok(Body::new(response.unchecked_into(), file, self, Some(source)))
            }
            Err(cause) => {
                let host = address.host();
                fail!(
                    Network,
                    "{host} could not be reached ({cause}). Check the connection and the Hub endpoint.",
                    host,
                    cause
                )
            }
        }
    }

    /// What a promise resolves to, or why it did not. Only cancelling is an error here.
    pub async fn wait(&self, promise: Promise) -> Result<std::result::Result<JsValue, String>> {
        let outcome = host::within(self.seconds, &promise).await;
        self.check_cancelled()?;
        Ok(match outcome {
            Some(outcome) => outcome.map_err(|thrown| reason(&thrown)),
            None => Err(t!("nothing arrived for {seconds} seconds", seconds = self.seconds)),
        })
    }
}
