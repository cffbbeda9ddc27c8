//! Reading models and attention from files, through the public API.
#![cfg(not(target_arch = "wasm32"))]

mod answers;
mod attention;
mod brought;
mod checkpoints;
mod damage;
mod decoders;
mod dropped;
mod explain;
mod families;
mod large_models;
mod pretrained;
mod refusals;
mod reports;
mod saved;
mod saving;
mod settings;
mod shapes;
mod small_models;
mod support;
mod weights;
