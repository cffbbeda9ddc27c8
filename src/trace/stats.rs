//! What each head and layer does, in a few numbers.

use serde::{Deserialize, Serialize};

use super::flow::mean;
use super::survey::{HeadSurvey, RowMeasure};
use crate::config::choice;
use crate::diagnosis::Rule;
use crate::trace::Trace;

/// Normalised entropy under which a head is sparse.
pub const SPARSE: f32 = 0.5;
/// Normalised entropy over which it is as good as uniform.
pub const BROAD: f32 = 0.9;

choice! {
    /// A head's habit. It gets the first label that fits.
    Label {
        /// No row is valid, so there is nothing to describe.
        Faulty = "faulty",
        /// Over half its weight is on the token before (Clark et al. 2019).
        Previous = "previous",
        /// Over half is on the token after.
        Next = "next",
        /// Over half is on the query itself.
        Own = "self",
        /// Over half is on one token.
        Sink = "sink",
        /// Over 0.7 is within three positions, in a sequence of 16 or more.
        Local = "local",
        /// Normalised entropy under 0.5.
        Sparse = "sparse",
        /// Normalised entropy over 0.9.
        Broad = "broad",
        Mixed = "mixed",
    }
}

/// Means over a head's valid rows, padding aside.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "js", derive(tsify::Tsify))]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct HeadStats {
    /// Entropy over ln(allowed keys): 1 is uniform, 0 is one-hot.
    pub entropy: f32,
    /// e^entropy: the number of equal weights that would be as spread out.
    pub effective_keys: f32,
    /// A row's largest weight.
    pub mean_max: f32,
    /// Positions between a query and its keys, by weight. Absent where keys are not the queries' tokens.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub mean_distance: Option<f32>,
    pub label: Label,
    /// The token that a sink head rests on.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub sink: Option<String>,
    /// In a fused sequence, the share of weight that crosses between the text and the media.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub crossing: Option<f32>,
    /// The first error in this head, or else the warning that it has a part in.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub fault: Option<Rule>,
}

/// One layer. All but the entropy need a model's run.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "js", derive(tsify::Tsify))]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct LayerStats {
    /// The mean of its heads' normalised entropy.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub entropy: Option<f32>,
    /// RMS(attention's output) / RMS(its input).
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub attention_scale: Option<f32>,
    /// The same for the feed-forward network.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub feed_forward_scale: Option<f32>,
    /// The cosine between a token's state before and after attention, with the mean over tokens removed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub keep: Option<f32>,
}

impl HeadSurvey {
    pub fn counted(&self) -> impl Iterator<Item = &RowMeasure> {
        self.rows.iter().filter(|row| row.counts())
    }

    /// `None` if no valid row had more than one key to choose from.
    pub fn entropy(&self) -> Option<f32> {
        mean(self.counted().filter_map(RowMeasure::normalised_entropy))
    }

    pub fn stats(&self, trace: &Trace) -> HeadStats {
        let (rows, masses, square) = (self.counted().count() as f32, &self.masses, trace.is_square());
        let entropy = self.entropy().unwrap_or(0.0);
        let most = |mass: f32| mass > 0.5 * rows;
        let long = trace.queries_of(0).iter().filter(|token| token.is_real()).count() >= 16;
        let labels = [
            (Label::Faulty, rows == 0.0),
            (Label::Previous, square && most(masses.previous)),
            (Label::Next, square && most(masses.next)),
            (Label::Own, square && most(masses.own)),
            (Label::Sink, most(masses.sink)),
            (Label::Local, square && long && masses.near > 0.7 * rows),
            (Label::Sparse, entropy < SPARSE),
            (Label::Broad, entropy > BROAD),
        ];
        let label = labels.iter().find(|label| label.1).map_or(Label::Mixed, |label| label.0);
        HeadStats {
            entropy,
            effective_keys: mean(self.counted().map(|row| row.entropy)).map_or(0.0, f32::exp),
            mean_max: mean(self.counted().map(|row| row.most)).unwrap_or(0.0),
            mean_distance: (square && rows > 0.0).then(|| masses.distance / rows),
            label,
            sink: (label == Label::Sink).then(|| trace.keys_of(0)[self.sink_key].text.clone()),
            crossing: trace.fusion_split().filter(|_| rows > 0.0).map(|_| masses.crossing / rows),
            fault: self.rows.iter().filter_map(|row| row.fault).min(),
        }
    }
}

impl Trace {
    pub(crate) fn head_stats(&self, layer: usize) -> Vec<HeadStats> {
        self.survey(layer).iter().map(|head| head.stats(self)).collect()
    }

    pub(crate) fn layer_stats(&self, layer: usize) -> LayerStats {
        let flow = self.record().map(|record| *record.flow(layer));
        LayerStats {
            entropy: mean(self.survey(layer).iter().filter_map(HeadSurvey::entropy)),
            attention_scale: flow.map(|flow| flow.attention_scale).filter(|scale| scale.is_finite()),
            feed_forward_scale: flow.map(|flow| flow.feed_forward_scale).filter(|scale| scale.is_finite()),
            keep: flow.and_then(|flow| flow.keep),
        }
    }
}
