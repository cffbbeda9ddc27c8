//! The encoder: stems that turn input into vectors, and a stack of blocks.

mod batch;
mod block;
mod encoder;
mod init;
pub mod positions;
mod stem;

pub use batch::{Batch, Media};
pub use block::{Activations, Block};
pub use encoder::{Encoder, Progress};
