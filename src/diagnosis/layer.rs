//! One layer's measurements, as the rules read them.

use std::ops::Range;

use super::evidence::RowPlace;
use crate::nn::{Head, Row};
use crate::trace::survey::{HeadSurvey, RowMeasure};
use crate::trace::{Site, Trace};

#[derive(Clone, Copy)]
pub struct Layer<'a> {
    pub trace: &'a Trace,
    pub index: usize,
    pub site: &'a Site,
    pub heads: &'a [HeadSurvey],
}

impl<'a> Layer<'a> {
    pub fn new(trace: &'a Trace, index: usize) -> Self {
        Self { trace, index, site: trace.site(index), heads: trace.survey(index) }
    }

    pub fn all(trace: &'a Trace) -> impl Iterator<Item = Self> + Clone {
        (0..trace.layers()).map(|index| Self::new(trace, index))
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
        self.trace.row(self.index, place.head, place.item, place.query)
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
            self.trace.all_rows(self.index, head, item, &mut |row| row.add_to(&mut sums, 1.0));
        }
        sums
    }

    /// Reads every row's weights again. That costs as much as the survey, so a rule first looks at the measures.
    pub fn for_each_row(&self, mut visit: impl FnMut(RowPlace, &RowMeasure, Row)) {
        for (item, head) in self.site.maps() {
            let measures = self.measures_of(head, item);
            self.trace.all_rows(self.index, head, item, &mut |row| {
                visit(RowPlace { head, item, query: row.query }, &measures[row.query], row);
            });
        }
    }

    /// A head's Q, K and scores, which only a run has.
    pub fn head(&self, head: usize, item: usize) -> Option<Head<'a>> {
        Some(self.trace.record()?.head(self.index, head, item))
    }

    /// How far from 1 a healthy row's sum may be.
    pub fn sum_tolerance(&self) -> f32 {
        self.site.rounding.sum_tolerance(self.site.shape.keys)
    }
}
