//! What each head and layer does, in a few numbers.

use macro_rules_attribute::apply;
use serde::{Deserialize, Serialize};

use super::finding::Rule;
use super::layer::Layer;
use super::rows::RowFaults;
use crate::config::choice;
use crate::trace::Trace;
use crate::trace::flow::mean;
use crate::trace::survey::HeadSurvey;

/// Normalised entropy under which a head is sparse.
pub const SPARSE: f32 = 0.5;
/// Normalised entropy over which it is as good as uniform.
pub const BROAD: f32 = 0.9;

/// A head's habit. It gets the first label that fits.
#[apply(choice)]
pub enum Label {
    /// Every row is NaN, negative or zeros, so there is nothing to describe.
    Faulty,
    /// Over half its weight is on the token before (Clark et al. 2019).
    Previous,
    /// Over half is on the token after.
    Next,
    /// Over half is on the query itself.
    #[serde(rename = "self")]
    Own,
    /// Where a token comes again, over half is on what followed it before (Olsson et al. 2022).
    Induction,
    /// Over half is on one token.
    Sink,
    /// Over 0.7 is within three positions, in sequences of 16 or more on average.
    Local,
    /// Normalised entropy under 0.5.
    Sparse,
    /// Normalised entropy over 0.9.
    Broad,
    Mixed,
}

/// Means over a head's rows, each divided by its sum. Padding is left out, as are rows of NaN, scores or zeros.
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
    /// The shares of its weight on the token before, on the query itself and on the token after. They are absent there too.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub previous: Option<f32>,
    #[serde(default, rename = "self", skip_serializing_if = "Option::is_none")]
    pub own: Option<f32>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub next: Option<f32>,
    /// The share on each item's most attended key.
    #[serde(default)]
    pub sink_share: f32,
    pub label: Label,
    /// The token that a sink head rests on, if that is the same one in every item.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub sink: Option<String>,
    /// Where a token comes again, the share of weight on what followed it before. Absent unless several tokens do.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub induction: Option<f32>,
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

pub fn of_heads(layer: &Layer, faults: &RowFaults) -> Vec<HeadStats> {
    let mut heads = Vec::new();
    for (head, survey) in layer.heads.iter().enumerate() {
        let rows = survey.counted().count() as f32;
        let label = label(layer, survey);
        let is_fused = layer.trace.fusion_split().is_some();
        let per_row = |mass: f32| (layer.site.is_square() && rows > 0.0).then(|| mass / rows);
        heads.push(HeadStats {
            entropy: survey.entropy.unwrap_or(0.0),
            effective_keys: mean(survey.counted().map(|row| row.entropy)).map_or(0.0, f32::exp),
            mean_max: mean(survey.counted().map(|row| row.peak())).unwrap_or(0.0),
            mean_distance: per_row(survey.masses.distance),
            previous: per_row(survey.masses.previous),
            own: per_row(survey.masses.own),
            next: per_row(survey.masses.next),
            sink_share: survey.masses.sink / rows.max(1.0),
            label,
            sink: if label == Label::Sink { sink_token(layer, survey) } else { None },
            induction: survey.induction.score(),
            crossing: (is_fused && rows > 0.0).then(|| survey.masses.crossing / rows),
            fault: faults.of_head(head).iter().flatten().min().copied(),
        });
    }
    heads
}

fn sink_token(layer: &Layer, survey: &HeadSurvey) -> Option<String> {
    let mut texts = Vec::new();
    for (item, &key) in survey.sink_keys.iter().enumerate() {
        if layer.site.real_queries(item) > 0 {
            texts.push(&layer.site.keys_of(item)[key].text);
        }
    }
    let first = *texts.first()?;
    texts.iter().all(|&text| text == first).then(|| first.clone())
}

fn label(layer: &Layer, survey: &HeadSurvey) -> Label {
    let rows = survey.counted().count() as f32;
    let masses = &survey.masses;
    let entropy = survey.entropy.unwrap_or(0.0);
    let is_square = layer.site.is_square();
    let items = layer.site.shape.items;
    let is_long = (0..items).map(|item| layer.site.real_queries(item)).sum::<usize>() >= 16 * items;
    // Among two or three keys, flat rows have half their weight on one too.
    let is_most = |mass: f32| mass > 0.5 * rows && entropy <= BROAD;
    let labels = [
        (Label::Faulty, rows == 0.0),
        (Label::Previous, is_square && is_most(masses.previous)),
        (Label::Next, is_square && is_most(masses.next)),
        (Label::Own, is_square && is_most(masses.own)),
        (Label::Induction, survey.induction.score().is_some_and(|score| score > 0.5)),
        (Label::Sink, is_most(masses.sink)),
        (Label::Local, is_square && is_long && masses.near > 0.7 * rows),
        (Label::Sparse, entropy < SPARSE),
        (Label::Broad, entropy > BROAD),
    ];
    labels.into_iter().find(|&(_, fits)| fits).map_or(Label::Mixed, |(label, _)| label)
}

impl Trace {
    /// A finished layer's heads, before the whole diagnosis is there.
    pub(crate) fn head_stats(&self, layer: usize) -> Vec<HeadStats> {
        let layer = Layer::new(self.view(), layer);
        of_heads(&layer, &RowFaults::of(&layer))
    }

    pub(crate) fn layer_stats(&self, layer: usize) -> LayerStats {
        let flow = self.record().map(|record| record.flow(layer));
        LayerStats {
            entropy: Layer::new(self.view(), layer).entropy(),
            attention_scale: flow.map(|flow| flow.attention_scale).filter(|scale| scale.is_finite()),
            feed_forward_scale: flow.map(|flow| flow.feed_forward_scale).filter(|scale| scale.is_finite()),
            keep: flow.and_then(|flow| flow.keep),
        }
    }
}
