//! The encoder: stems that turn input into vectors, and a stack of blocks.

mod block;
mod encoder;
mod init;
pub mod positions;
mod stem;

pub use block::Activations;
pub use encoder::Encoder;
pub use stem::{Batch, Media};
