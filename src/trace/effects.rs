//! What each head does to the model's answer.

use serde::{Deserialize, Serialize};

use super::ablation::Silencing;
use super::predictions::Readout;
use super::{Prediction, SiteKind, Trace};
use crate::error::Result;

/// Which answer to follow while heads are silenced.
///
/// Later releases may add fields, so end a literal with `..Default::default()`.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "js", derive(tsify::Tsify))]
#[serde(rename_all = "camelCase", default, deny_unknown_fields)]
pub struct EffectOptions {
    /// The position whose logits are read, as for [`Trace::predictions`].
    #[serde(skip_serializing_if = "Option::is_none")]
    pub token: Option<usize>,
    /// The item of the batch.
    pub item: usize,
    /// In an encoder-decoder, the attention whose heads are silenced. Left out, it is the encoder's.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub site: Option<SiteKind>,
}

/// For each head in turn, layer by layer: how far the best answer's probability falls when that head is silenced.
/// Over several items, it is the mean fall.
pub struct Effects {
    silencing: Silencing,
    /// One for each item.
    followed: Vec<Followed>,
}

struct Followed {
    readout: Readout,
    /// The best answer with no head silenced.
    answer: Prediction,
}

impl Trace {
    /// Starts from this run as it would be with no head silenced. There must be at least one readout.
    pub(crate) fn effects(&self, site: SiteKind, readouts: Vec<Readout>) -> Result<Effects> {
        let silencing = self.silencing(site)?;
        let mut followed = Vec::new();
        for readout in readouts {
            let logits = readout.logits(&silencing.base);
            readout.check(&logits)?;
            let answer = readout.best(&logits, 1).swap_remove(0);
            followed.push(Followed { readout, answer });
        }
        Ok(Effects { silencing, followed })
    }
}

impl Effects {
    /// The answers whose probabilities are followed.
    pub fn answers(&self) -> Vec<Prediction> {
        self.followed.iter().map(|followed| followed.answer.clone()).collect()
    }

    /// The layers, and the heads in each.
    pub fn size(&self) -> (usize, usize) {
        self.silencing.size()
    }
}

impl Iterator for Effects {
    type Item = Vec<f32>;

    fn next(&mut self) -> Option<Vec<f32>> {
        let outputs = self.silencing.next()?;
        let mut falls = vec![0.0; outputs.len()];
        for Followed { readout, answer } in &self.followed {
            let logits = readout.logits_of_each(&outputs);
            for (run, fall) in falls.iter_mut().enumerate() {
                *fall += answer.probability - readout.probabilities(logits.row(run))[answer.id as usize];
            }
        }
        Some(falls.iter().map(|fall| fall / self.followed.len() as f32).collect())
    }
}
