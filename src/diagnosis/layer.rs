//! One layer's measurements, as the rules read them.

use std::ops::Range;

use super::observation::RowPlace;
use crate::nn::Row;
use crate::trace::flow::mean;
use crate::trace::measured::MeasuredLayer;
use crate::trace::survey::{HeadSurvey, RowMeasure};
use crate::trace::view::{HeadView, TraceView};
use crate::trace::{Site, SiteKind};

#[derive(Clone, Copy)]
pub struct Layer<'a> {
    pub trace: TraceView<'a>,
    pub index: usize,
    pub site: &'a Site,
    pub heads: &'a [HeadSurvey],
}

impl<'a> Layer<'a> {
    pub fn new(trace: TraceView<'a>, index: usize) -> Self {
        Self { trace, index, site: trace.site(index), heads: trace.survey(index) }
    }

    pub fn all(trace: TraceView<'a>) -> impl Iterator<Item = Self> + Clone {
        (0..trace.layers()).map(move |index| Self::new(trace, index))
    }

    /// What Python measured of it, in a capture.
    pub fn captured(&self) -> Option<&'a MeasuredLayer> {
        self.trace.captured(self.index)
    }

    /// Whether the model's input comes straight to it.
    pub fn is_first(&self) -> bool {
        let number = self.captured().map_or(self.index, |captured| captured.number);
        number == 0 && self.trace.kind() == SiteKind::SelfAttention
    }

    /// `None` if there are only the maps to go by.
    pub fn input_is_finite(&self) -> Option<bool> {
        let in_run = self.trace.run().map(|run| run.flow(self.index).finite_input);
        let in_capture = self.captured().and_then(|captured| captured.input_is_finite);
        in_run.or(in_capture).or(self.trace.input_is_finite.filter(|_| self.is_first()))
    }

    /// Every row's measure: head after head, and within a head item after item.
    pub fn measures(&self) -> impl Iterator<Item = &'a RowMeasure> + Clone + use<'a> {
        self.heads.iter().flat_map(|head| &head.rows)
    }

    /// The places of those rows, in the same order.
    pub fn places(&self) -> impl Iterator<Item = RowPlace> + Clone + use<> {
        let shape = self.site.shape;
        (0..shape.heads * shape.items * shape.queries).map(move |index| RowPlace {
            head: index / (shape.items * shape.queries),
            item: index / shape.queries % shape.items,
            query: index % shape.queries,
        })
    }

    pub fn placed_measures(&self) -> impl Iterator<Item = (RowPlace, &'a RowMeasure)> + Clone + use<'a> {
        self.places().zip(self.measures())
    }

    /// The finite rows of queries that are not padding.
    pub fn real_measures(&self) -> impl Iterator<Item = &'a RowMeasure> + Clone + use<'a> {
        self.measures().filter(|row| row.real && row.sum.is_finite())
    }

    pub fn measures_of(&self, head: usize, item: usize) -> &'a [RowMeasure] {
        let queries = self.site.shape.queries;
        &self.heads[head].rows[item * queries..][..queries]
    }

    pub fn measure(&self, place: RowPlace) -> &'a RowMeasure {
        &self.measures_of(place.head, place.item)[place.query]
    }

    pub fn weights(&self, place: RowPlace) -> Vec<f32> {
        let mut weights = vec![0.0; self.site.shape.keys];
        self.row(place, &mut |row| row.spread(&mut weights));
        weights
    }

    pub fn row(&self, place: RowPlace, visit: &mut dyn FnMut(Row)) {
        self.trace.rows(self.index, place.head, place.item, place.query..place.query + 1, visit);
    }

    pub fn all_rows(&self, head: usize, item: usize, visit: &mut dyn FnMut(Row)) {
        self.trace.rows(self.index, head, item, 0..self.site.shape.queries, visit);
    }

    /// The row of head 0 that may see most keys, as a sample of the layer.
    pub fn widest_row(&self) -> Option<RowPlace> {
        let rows_of_head_0 = self.places().zip(&self.heads[0].rows);
        let (place, _) = rows_of_head_0.filter(|(_, row)| row.counts()).max_by_key(|(_, row)| row.allowed)?;
        Some(place)
    }

    /// The weight on each key, summed over every row of some heads of one item.
    pub fn column_sums(&self, heads: Range<usize>, item: usize) -> Vec<f32> {
        let mut sums = vec![0.0; self.site.shape.keys];
        for head in heads {
            self.all_rows(head, item, &mut |row| row.add_to(&mut sums, 1.0));
        }
        sums
    }

    /// Reads every row's weights again. That costs as much as the survey, so a rule first looks at the measures.
    pub fn for_each_row(&self, mut visit: impl FnMut(RowPlace, &RowMeasure, Row)) {
        for (item, head) in self.site.maps() {
            let measures = self.measures_of(head, item);
            self.all_rows(head, item, &mut |row| {
                visit(RowPlace { head, item, query: row.query }, &measures[row.query], row);
            });
        }
    }

    /// A head's Q, K and scores, which only a run has.
    pub fn head(&self, head: usize, item: usize) -> Option<HeadView<'a>> {
        Some(self.trace.run()?.head(self.index, head, item))
    }

    /// The mean of its heads' normalised entropy.
    pub fn entropy(&self) -> Option<f32> {
        mean(self.heads.iter().filter_map(|head| head.entropy))
    }

    /// How far from 1 a healthy row's sum may be.
    pub fn sum_tolerance(&self) -> f32 {
        self.site.rounding.sum_tolerance(self.site.shape.keys)
    }
}
