//! The operations of an encoder, each with its backward pass beside its forward pass.

mod attention;
mod band;
mod cross_attention;
mod dropout;
mod feed_forward;
mod head;
mod head_backward;
#[cfg(test)]
mod head_tests;
mod layer_scale;
mod linear;
mod linformer;
mod lsh;
mod masks;
mod multi_head;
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
mod weights;
pub mod wiring;
mod wrong_softmax;

pub use attention::{AttentionActivations, SelfAttention};
pub use cross_attention::{CrossAttention, Memory};
pub use dropout::Dropout;
pub use feed_forward::{FeedForward, FeedForwardActivations};
pub use head::Head;
pub use layer_scale::LayerScale;
pub use linear::Linear;
pub use masks::Masks;
pub use norm::LayerNorm;
pub use parameters::{Id, Layout, Role, Slot};
pub use pass::{Pass, Past, Sequences};
pub use residual::{Backward, Residual, ResidualActivations, Sublayer};
pub use row::Row;
pub use weights::{Gradients, Weights};
pub use wiring::Wiring;
