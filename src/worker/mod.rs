//! The page's engine, driven by messages. It knows no browser, so tests drive it directly.

mod address;
pub mod answers;
mod check;
mod current;
pub mod decoded;
pub mod events;
mod example;
mod export;
mod files;
mod lessons;
mod opened;
mod overview;
pub mod requests;
mod run;
mod session;
mod store;
mod sweep;
mod training;

pub use address::{CachedModel, DEFAULT_ENDPOINT, Fetched, FetchedFrom, HubAddress};
#[cfg(feature = "js")]
pub use files::StreamedCheckpoint;
pub use session::{Attachment, Session};

/// Milliseconds since any fixed time. It is passed in because the standard library has no clock in a browser.
pub type Clock = fn() -> f64;
