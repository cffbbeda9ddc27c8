//! The operations of an encoder, each with its backward pass beside its forward pass.

mod attention;
mod dropout;
mod feed_forward;
mod head;
mod layer_scale;
mod linear;
mod linformer;
mod lsh;
mod masks;
mod norm;
mod parameters;
mod pass;
mod pattern;
mod projections;
pub mod random;
mod relative_bias;
mod residual;
mod rotary;
mod row;
mod split;
pub mod wiring;
mod wrong_softmax;

pub use attention::{AttentionActivations, SelfAttention};
pub use dropout::Dropout;
pub use feed_forward::{FeedForward, FeedForwardActivations};
pub use head::Head;
pub use linear::Linear;
pub use norm::LayerNorm;
pub use parameters::{Gradients, Id, Layout, Role, Slot, Weights};
pub use pass::{Pass, Sequences};
pub use residual::{Residual, ResidualActivations, Sublayer};
pub use row::Row;
pub use wiring::Wiring;
