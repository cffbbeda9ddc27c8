//! What each head does to a model's answer.

use super::Model;
use crate::error::Result;
use crate::input::Input;
use crate::trace::{EffectOptions, RunOptions};

impl Model {
    /// `[layer][head]`: how far the best answer's probability falls when that head is silenced. A rise is negative.
    ///
    /// For each head, only its own layer and those after it run again.
    pub fn head_effects(&self, input: &Input, options: &EffectOptions) -> Result<Vec<Vec<f32>>> {
        self.encoder.task()?;
        let trace = self.run(input, &RunOptions::default())?;
        let mut effects = trace.effects(vec![trace.readout(options.item, options.token)?])?;
        let mut layers = Vec::new();
        for site in trace.sites() {
            layers.push(effects.by_ref().take(site.shape.heads).collect());
        }
        Ok(layers)
    }
}
