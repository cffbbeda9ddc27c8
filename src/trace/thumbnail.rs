//! A map shrunk to a few pixels. Cells are pooled by their maximum, since a mean would erase a thin diagonal.

use std::ops::Range;

use super::{Site, Trace};
use crate::input::token::{Kind, Token};
use crate::nn::Row;

/// Pixels along an edge, at most.
pub const SIDE: usize = 48;

/// A cell that a mask or a pattern forbids, and that holds no weight.
pub const MASKED: f32 = f32::NEG_INFINITY;

/// The larger of two cells, where NaN beats everything so that it cannot be pooled away.
pub fn larger(a: f32, b: f32) -> f32 {
    if a < b || b.is_nan() { b } else { a }
}

/// One edge of a thumbnail.
struct Edge {
    /// The pixel of each token that is shown.
    pixel_of: Vec<Option<usize>>,
    pixels: usize,
}

impl Edge {
    fn new(tokens: &[Token]) -> Self {
        let is_shown = |token: &Token| token.kind != Kind::Silence;
        let shown = tokens.iter().filter(|token| is_shown(token)).count();
        let pixels = shown.min(SIDE);
        let mut pixel_of = Vec::with_capacity(tokens.len());
        let mut place = 0;
        for token in tokens {
            pixel_of.push(is_shown(token).then(|| place * pixels / shown));
            place += usize::from(is_shown(token));
        }
        Self { pixel_of, pixels }
    }
}

/// Takes a map's rows in order.
pub struct Thumbnail<'a> {
    site: &'a Site,
    item: usize,
    queries: Edge,
    keys: Edge,
    /// The largest weight on each key, among the rows that share the current row of pixels.
    band: Vec<f32>,
    /// The keys between which those rows lie.
    touched: Option<Range<usize>>,
    cells: Vec<f32>,
}

impl<'a> Thumbnail<'a> {
    /// (rows, columns) of an item's thumbnails.
    pub fn size(trace: &Trace, layer: usize, item: usize) -> (usize, usize) {
        let site = trace.site(layer);
        (Edge::new(site.queries_of(item)).pixels, Edge::new(site.keys_of(item)).pixels)
    }

    pub fn new(site: &'a Site, item: usize) -> Self {
        let queries = Edge::new(site.queries_of(item));
        let keys = Edge::new(site.keys_of(item));
        let band = vec![MASKED; site.shape.keys];
        let cells = vec![MASKED; queries.pixels * keys.pixels];
        Self { site, item, queries, keys, band, touched: None, cells }
    }

    pub fn add(&mut self, row: Row) {
        let Some(pixel_row) = self.queries.pixel_of[row.query] else { return };
        if let Some(first) = row.first_of_run() {
            self.touch(first..first + row.weights.len());
            for (most, &weight) in self.band[first..].iter_mut().zip(row.weights) {
                *most = larger(*most, weight);
            }
        } else {
            self.touch(0..self.band.len());
            for (key, weight) in row.cells() {
                self.band[key] = larger(self.band[key], weight);
            }
        }
        let next_pixel_row = self.queries.pixel_of.get(row.query + 1).copied().flatten();
        if next_pixel_row != Some(pixel_row) {
            self.finish_band(pixel_row, row.query);
        }
    }

    fn touch(&mut self, keys: Range<usize>) {
        let earlier = self.touched.take().unwrap_or(keys.clone());
        self.touched = Some(earlier.start.min(keys.start)..earlier.end.max(keys.end));
    }

    fn finish_band(&mut self, pixel_row: usize, last_query: usize) {
        let cells = &mut self.cells[pixel_row * self.keys.pixels..];
        for key in self.touched.take().unwrap_or_default() {
            let most = std::mem::replace(&mut self.band[key], MASKED);
            let Some(pixel) = self.keys.pixel_of[key] else { continue };
            if most != 0.0 || !self.site.hides(self.item, last_query, key) {
                cells[pixel] = larger(cells[pixel], most);
            }
        }
    }

    pub fn finish(self) -> Vec<f32> {
        self.cells
    }
}

impl Trace {
    /// The thumbnails of a layer's heads, one after another.
    pub(crate) fn thumbnails(&self, layer: usize, item: usize) -> Vec<f32> {
        let mut cells = Vec::new();
        for (head, survey) in self.survey(layer).iter().enumerate() {
            if item == 0 {
                cells.extend_from_slice(&survey.thumbnail);
                continue;
            }
            let mut thumbnail = Thumbnail::new(self.site(layer), item);
            self.all_rows(layer, head, item, &mut |row| thumbnail.add(row));
            cells.extend(thumbnail.finish());
        }
        cells
    }
}
