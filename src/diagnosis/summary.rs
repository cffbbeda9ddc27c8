//! The numbers behind both halves of the usual advice: is every row valid, and is attention sparse?

use super::evidence::Evidence;
use super::finding::{Finding, Rule};
use super::layer::Layer;
use super::observation::Observation;
use super::rows::RowFaults;
use super::rules::saturation;
use super::stats::{HeadStats, SPARSE};

#[derive(Debug, Default)]
pub struct Summary {
    pub judged_rows: usize,
    pub faulty_rows: usize,
    pub heads: usize,
    pub sparse_heads: usize,
    /// The effective keys of each head that had a choice.
    pub spreads: Vec<f32>,
    /// The rows that say where a head looks.
    pub counted_rows: usize,
    /// The keys that those could choose from, in all.
    pub choices: u64,
    /// The entropy that they would have if they were flat, in all.
    pub flat_entropy: f64,
    /// How many of encoder, decoder and cross attention it covers.
    pub kinds: usize,
    /// Whether a layer is mostly one-hot, on an input too short to tell why.
    may_be_saturated: bool,
}

/// How many keys a query typically spreads over: the median of the heads' effective keys.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Spread {
    pub typical: f32,
    /// The keys that a query can choose from, on average.
    pub keys: f32,
    /// What `typical` would be if every row were flat. It is below `keys` where rows differ in length.
    pub flat: f32,
}

/// Why the count of sparse heads is not what it seems, or is no cause for worry.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Caveat {
    OversizedScores,
    KeysHiddenByMistake,
    TooShortToTell,
    NotSharpenedByTraining,
    Untrained,
}

impl Summary {
    /// `None` if no valid row had more than one key to choose from.
    pub fn spread(&self) -> Option<Spread> {
        let mut spreads = self.spreads.clone();
        spreads.sort_by(f32::total_cmp);
        let median = spreads.get(spreads.len() / 2)?;
        let keys = self.choices as f32 / self.counted_rows as f32;
        // The one is a median and the other a mean, so in a ragged batch they could cross.
        let flat = (self.flat_entropy / self.counted_rows as f64).exp() as f32;
        Some(Spread { typical: median.min(keys), keys, flat })
    }

    pub fn add(&mut self, layer: &Layer, faults: &RowFaults, heads: &[HeadStats]) {
        self.kinds += usize::from(layer.index == 0);
        self.judged_rows += layer.measures().filter(|row| row.real || !row.sum.is_finite()).count();
        self.faulty_rows += faults.total();
        self.may_be_saturated |= saturation::is_in_doubt(layer);
        for (survey, stats) in layer.heads.iter().zip(heads) {
            self.heads += 1;
            if survey.entropy.is_some() {
                self.sparse_heads += usize::from(stats.entropy < SPARSE);
                self.spreads.push(stats.effective_keys);
            }
            self.counted_rows += survey.counted().count();
            self.choices += survey.counted().map(|row| u64::from(row.choices())).sum::<u64>();
            self.flat_entropy += survey.counted().map(|row| f64::from((row.choices().max(1) as f32).ln())).sum::<f64>();
        }
    }

    pub fn caveat(&self, evidence: &[Evidence], findings: &[Finding]) -> Option<Caveat> {
        let is_sure = |rule| findings.iter().any(|finding| finding.rule == rule && finding.alternatives.is_empty());
        let hides_keys = evidence.iter().any(|piece| matches!(piece.rule, Rule::InvertedMask | Rule::HiddenKeys));
        let mut seen = evidence.iter().flat_map(Evidence::observations);
        let is_trained = seen.any(|seen| matches!(seen, Observation::NearlyUniform { training_steps: 1.., .. }));
        let caveats = [
            (Caveat::OversizedScores, is_sure(Rule::Saturated)),
            (Caveat::KeysHiddenByMistake, hides_keys && self.sparse_heads > 0),
            (Caveat::TooShortToTell, self.may_be_saturated),
            (Caveat::NotSharpenedByTraining, is_sure(Rule::Uniform) && is_trained),
            (Caveat::Untrained, is_sure(Rule::Uniform)),
        ];
        caveats.into_iter().find(|&(_, holds)| holds).map(|(caveat, _)| caveat)
    }
}
