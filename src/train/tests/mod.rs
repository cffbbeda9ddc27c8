//! Tests that need the internals. Whole runs through the public API are in tests/training.rs.

#[cfg(not(target_arch = "wasm32"))]
mod experiments;
mod fixture;
mod parity;
mod storage;
mod tasks;

use super::{TrainOptions, Trainer};

fn trainer(options: serde_json::Value) -> Trainer {
    let options: TrainOptions = serde_json::from_value(options).unwrap();
    Trainer::new(&options, || 0.0).unwrap()
}

fn finish(mut trainer: Trainer) -> Trainer {
    while !trainer.finished() {
        trainer.step();
    }
    trainer
}
