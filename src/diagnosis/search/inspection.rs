//! A close look at one layer whose maps differ: where, and whether rounding could have done it.

use std::collections::BTreeMap;

use super::distance::{MapDistance, Tolerance, Trend};
use crate::diagnosis::observation::RowPlace;
use crate::trace::Rounding;

/// Past this distance, a difference is too large to come from 16-bit arithmetic whose result was saved as f32.
pub const LARGEST_NOISE: f32 = 2e-2;

#[derive(Debug, Default)]
pub struct Inspection {
    rows: Vec<(RowPlace, MapDistance)>,
    total: MapDistance,
    pub trend: Trend,
}

impl Inspection {
    pub fn add_row(&mut self, place: RowPlace, ours: &[f32], theirs: &[f32], roundings: [Rounding; 2]) {
        let distance = MapDistance::of_row(ours, theirs, roundings);
        self.rows.push((place, distance));
        self.total.add(distance);
        self.trend.add_row(ours, theirs);
    }

    pub fn distance(&self) -> f32 {
        self.total.value()
    }

    /// The distance of each head or item.
    fn by(&self, part: fn(RowPlace) -> usize) -> BTreeMap<usize, MapDistance> {
        let mut parts: BTreeMap<usize, MapDistance> = BTreeMap::new();
        for &(place, distance) in &self.rows {
            parts.entry(part(place)).or_default().add(distance);
        }
        parts
    }

    /// The heads or the items that agree by themselves.
    pub fn agreeing(&self, part: fn(RowPlace) -> usize, allowed: f32) -> Vec<usize> {
        let parts = self.by(part).into_iter();
        parts.filter(|(_, distance)| distance.value() <= allowed).map(|(index, _)| index).collect()
    }

    /// The earliest row that is further off than allowed, in the first head that has one.
    pub fn first_row_past(&self, allowed: f32) -> Option<RowPlace> {
        let differing = self.rows.iter().filter(|(_, distance)| distance.value_within(self.total) > allowed);
        differing.map(|&(place, _)| place).min_by_key(|place| (place.head, place.item, place.query))
    }

    /// Rounding is small, touches nearly every head, and errs to both sides. A wrong formula, however close, leans one way.
    pub fn is_rounding_noise(&self) -> bool {
        let heads = self.by(|place| place.head).len();
        let untouched_heads = self.agreeing(|place| place.head, Tolerance::F32.base).len();
        let is_everywhere = 4 * untouched_heads <= heads && !self.total.is_mostly_in_one_row();
        self.distance() < LARGEST_NOISE && is_everywhere && self.trend.is_scatter()
    }
}
