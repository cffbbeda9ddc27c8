//! What each head does to a model's answer.

use super::Model;
use crate::error::Result;
use crate::input::Input;
use crate::trace::{EffectOptions, RunOptions, SiteKind};

impl Model {
    /// `[layer][head]`: how far the best answer's probability falls when that head is silenced. A rise is negative.
    ///
    /// For each head, only its own layer and those after it run again. A decoder keeps its tokens.
    pub fn head_effects(&self, input: &Input, options: &EffectOptions) -> Result<Vec<Vec<f32>>> {
        self.encoder.task()?;
        let trace = self.run(input, &RunOptions::default())?;
        let site = options.site.unwrap_or(SiteKind::SelfAttention);
        let effects: Vec<f32> = trace.effects(site, vec![trace.readout(options.item, options.token)?])?.collect();
        let silenced = if site == SiteKind::SelfAttention { &trace } else { trace.last_part() };
        Ok(effects.chunks(silenced.heads()).map(<[f32]>::to_vec).collect())
    }
}
