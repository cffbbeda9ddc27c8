//! The encoder: stems that turn input into vectors, and a stack of blocks.

mod batch;
mod block;
mod decoder;
mod encoder;
mod init;
pub mod positions;
mod resize;
mod stem;
mod task_head;
mod writer;

pub use batch::{Batch, Media};
pub use block::{Activations, Block};
pub use decoder::DECODER_PREFIX;
pub use encoder::{Encoder, Progress};
pub use task_head::pool;
pub use writer::Writer;
