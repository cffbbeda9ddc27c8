//! The operations of an encoder, each with its backward pass beside its forward pass.

mod attention;
mod dropout;
mod feed_forward;
mod head;
mod linear;
mod lsh;
mod norm;
mod parameters;
mod pass;
mod pattern;
pub mod random;
mod residual;

pub use attention::SelfAttention;
pub use dropout::Dropout;
pub use feed_forward::FeedForward;
pub use head::{Head, Row};
pub use linear::Linear;
pub use norm::LayerNorm;
pub use parameters::{Gradients, Id, Layout, Role, Slot, Weights};
pub use pass::{PaddingMask, Pass, Sequences, Wiring};
pub use residual::{Kept, Residual, Sublayer};
