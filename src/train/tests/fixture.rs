//! Reads what tests/reference/training.py wrote.

use std::sync::Arc;

use safetensors::SafeTensors;
use serde_json::Value;

use crate::config::Config;
use crate::model::Encoder;

pub const PASSES: &[u8] = include_bytes!("../../../tests/fixtures/training/passes.safetensors");
pub const RUNS: &[u8] = include_bytes!("../../../tests/fixtures/training/runs.safetensors");

pub struct Case {
    pub name: String,
    pub settings: Value,
    tensors: SafeTensors<'static>,
}

pub fn cases(file: &'static [u8]) -> impl Iterator<Item = Case> {
    let (_, header) = SafeTensors::read_metadata(file).unwrap();
    let cases: serde_json::Map<_, _> = serde_json::from_str(&header.metadata().as_ref().unwrap()["cases"]).unwrap();
    assert!(!cases.is_empty());
    cases.into_iter().map(|(name, settings)| Case { name, settings, tensors: SafeTensors::deserialize(file).unwrap() })
}

impl Case {
    pub fn get(&self, key: &str) -> Vec<f32> {
        let tensor = self.tensors.tensor(&format!("{}/{key}", self.name)).unwrap();
        tensor.data().as_chunks().0.iter().map(|&bytes| f32::from_le_bytes(bytes)).collect()
    }

    /// How many of this case's tensors have a name that starts so.
    pub fn count(&self, prefix: &str) -> usize {
        self.tensors.names().iter().filter(|name| name.starts_with(&format!("{}/{prefix}", self.name))).count()
    }

    pub fn encoder(&self, config: Config) -> Encoder {
        let mut encoder = Encoder::blank(config).unwrap();
        for slot in &encoder.parts.layout.slots {
            Arc::make_mut(&mut encoder.weights).write(slot, 0, &self.get(&slot.name), false);
        }
        encoder
    }

    /// The tolerance is absolute, or relative to the largest expected value where that is above 1.
    #[track_caller]
    pub fn assert_close(&self, what: &str, actual: &[f32], expected: &[f32], tolerance: f32) {
        assert_eq!(actual.len(), expected.len(), "{}: {what}", self.name);
        let bound = tolerance * expected.iter().fold(1.0, |most: f32, value| most.max(value.abs()));
        for (index, (actual, expected)) in actual.iter().zip(expected).enumerate() {
            assert!((actual - expected).abs() <= bound, "{}: {what}[{index}] is {actual}, not {expected}", self.name);
        }
    }
}
