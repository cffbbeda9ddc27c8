//! A trace as the rules may see it: all that was measured, and nothing of what was planted.
//!
//! A [`Record`] holds its wiring and a [`Head`] its masks. These views keep both private, so no rule can read either.

use std::ops::Range;

use super::connections::Connections;
use super::flow::Flow;
use super::measured::{Measured, MeasuredLayer};
use super::survey::HeadSurvey;
use super::{Record, Site, SiteKind, Trace};
use crate::config::Config;
use crate::kernel::{Matrix, dot};
use crate::model::Batch;
use crate::nn::{Head, Row};

/// One kind of attention of a trace.
#[derive(Clone, Copy)]
pub struct TraceView<'a> {
    trace: &'a Trace,
    /// What Python measured, if the whole trace is a capture.
    pub capture: Option<&'a Measured>,
    /// Whether what enters layer 0 is finite, if that is known from somewhere else.
    pub input_is_finite: Option<bool>,
}

/// What only a run here has.
#[derive(Clone, Copy)]
pub struct RunView<'a>(&'a Record);

/// One head of a run, on one item.
pub struct HeadView<'a>(Head<'a>);

impl Trace {
    pub(crate) fn view(&self) -> TraceView<'_> {
        TraceView { trace: self, capture: self.measured(), input_is_finite: None }
    }

    /// A view of each of its [`parts`](Self::parts).
    pub(crate) fn views(&self) -> impl Iterator<Item = TraceView<'_>> + Clone {
        self.parts().map(|trace| TraceView { trace, ..self.view() })
    }
}

impl<'a> TraceView<'a> {
    pub fn run(self) -> Option<RunView<'a>> {
        self.trace.record().map(RunView)
    }

    pub fn captured(self, layer: usize) -> Option<&'a MeasuredLayer> {
        self.capture?.layers_of(self.kind()).nth(layer)
    }

    pub fn kind(self) -> SiteKind {
        self.trace.kind()
    }

    pub fn layers(self) -> usize {
        self.trace.layers()
    }

    pub fn site(self, layer: usize) -> &'a Site {
        self.trace.site(layer)
    }

    pub fn survey(self, layer: usize) -> &'a [HeadSurvey] {
        self.trace.survey(layer)
    }

    pub fn rows(self, layer: usize, head: usize, item: usize, rows: Range<usize>, visit: &mut dyn FnMut(Row)) {
        self.trace.rows(layer, head, item, rows, visit);
    }

    pub fn has_pattern(self) -> bool {
        self.trace.has_pattern()
    }

    pub fn fusion_split(self) -> Option<usize> {
        self.trace.fusion_split()
    }
}

impl<'a> RunView<'a> {
    pub fn config(self) -> &'a Config {
        &self.0.encoder.config
    }

    pub fn batch(self) -> &'a Batch {
        &self.0.batch
    }

    pub fn flow(self, layer: usize) -> &'a Flow {
        self.0.flow(layer)
    }

    pub fn connections(self, layer: usize) -> &'a Connections {
        self.0.connections(layer)
    }

    /// The position vectors that were added to the first item, if the model has any.
    pub fn positions(self) -> Option<Matrix> {
        self.0.positions()
    }

    pub fn head(self, layer: usize, head: usize, item: usize) -> HeadView<'a> {
        HeadView(self.0.head(layer, head, item))
    }

    /// One head of layer 0 on item 0, had every token been a copy of the first.
    pub fn head_on_equal_tokens(self, head: usize) -> HeadView<'a> {
        HeadView(self.0.head_on_equal_tokens(head))
    }

    pub fn have_equal_weights(self, layer: usize, other: usize) -> bool {
        let encoder = &self.0.encoder;
        let weights_of = |layer| {
            let slots = encoder.parts.layout.slots.iter().filter(move |slot| slot.layer() == Some(layer));
            slots.map(|slot| encoder.weights.array(slot.id))
        };
        weights_of(layer).eq(weights_of(other))
    }
}

impl HeadView<'_> {
    /// q·k
    pub fn product(&self, query: usize, key: usize) -> f32 {
        dot(self.0.q.row(query), self.0.k.row(key))
    }

    /// ‖q‖ ‖k‖, which bounds q·k and sets the size of its rounding errors.
    pub fn largest_product(&self, query: usize, key: usize) -> f32 {
        let (q, k) = (self.0.q.row(query), self.0.k.row(key));
        dot(q, q).sqrt() * dot(k, k).sqrt()
    }

    pub fn bias(&self, query: usize, key: usize) -> f32 {
        self.0.bias_of(query).map_or(0.0, |biases| biases[key])
    }

    /// The score on its way into the masks.
    pub fn unmasked_score(&self, query: usize, key: usize) -> f32 {
        self.product(query, key) * self.0.scale + self.bias(query, key)
    }

    /// How far f32 arithmetic can have moved that score.
    pub fn score_error(&self, query: usize, key: usize) -> f32 {
        2e-6 * (self.largest_product(query, key) * self.0.scale + self.bias(query, key).abs())
    }

    /// What the softmax is given for each key. It is −∞ where the key is masked or not computed.
    pub fn scores(&self, query: usize) -> Vec<f32> {
        self.0.scores(query)
    }
}
