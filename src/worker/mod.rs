//! The page's engine, driven by messages. It knows no browser, so tests drive it directly.

mod address;
pub mod events;
mod overview;
pub mod requests;
mod session;
mod shelves;
mod show;
mod training;

pub use address::{CachedModel, DEFAULT_ENDPOINT, Fetched, HubAddress, Source};
pub use session::{Parcel, Session};
