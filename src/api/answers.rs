//! What each head does to a model's answer.

use super::Model;
use super::job::Job;
use crate::diagnosis::explain::{Activity, SearchBudget};
use crate::error::Result;
use crate::input::Input;
use crate::trace::{EffectOptions, RunOptions};

impl Model {
    /// `[layer][head]`: how far the best answer's probability falls when that head is silenced. A rise is negative.
    ///
    /// For each head, only its own layer and those after it run again. A decoder keeps its tokens.
    pub fn head_effects(&self, input: &Input, options: &EffectOptions) -> Result<Vec<Vec<f32>>> {
        self.silence_each_head(input, options)?.finish()
    }

    pub(crate) fn silence_each_head(&self, input: &Input, options: &EffectOptions) -> Result<Job<Vec<Vec<f32>>>> {
        self.encoder.task()?;
        let mut trace = self.start(input, &RunOptions::default())?;
        let EffectOptions { token, item, site } = *options;
        Ok(Job::start(SearchBudget::busy_with(Activity::Silencing), async move |budget| {
            while trace.advance() {
                budget.pause().await;
            }
            let steps = trace.effects(site.unwrap_or_default(), vec![trace.readout(item, token)?])?;
            let (layers, heads) = steps.size();
            let mut effects = Vec::new();
            for step in steps {
                effects.extend(step);
                budget.trials.set(effects.len());
                budget.reach(effects.len() as f32 / (layers * heads) as f32);
                budget.pause().await;
            }
            Ok(effects.chunks(heads).map(<[f32]>::to_vec).collect())
        }))
    }
}
