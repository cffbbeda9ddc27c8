//! The engine as JavaScript sees it: the calls behind www/package/api.js, and the page's worker.

mod cache;
mod convert;
mod exports;
mod host;
mod hub;
mod local;
mod post;
#[cfg(feature = "threads")]
mod threads;
mod tokenizer;
mod worker;
