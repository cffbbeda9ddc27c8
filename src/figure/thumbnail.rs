//! A map shrunk to a few pixels. Cells are pooled by their maximum, since a mean would erase a thin diagonal.

use crate::input::token::{Kind, Token};
use crate::nn::Row;
use crate::trace::Trace;

/// Pixels along an edge, at most.
const SIDE: usize = 48;

/// A cell of a figure that a mask or a pattern forbids, and that holds no weight.
pub const MASKED: f32 = f32::NEG_INFINITY;

/// The larger of two cells, where NaN beats everything so that it cannot be pooled away.
pub fn larger(a: f32, b: f32) -> f32 {
    if a < b || b.is_nan() { b } else { a }
}

/// The pixel of each token that is shown, and the number of pixels.
fn pixels(tokens: &[Token]) -> (Vec<Option<usize>>, usize) {
    let shown = tokens.iter().filter(|token| token.kind != Kind::Silence).count();
    let (side, mut places) = (shown.min(SIDE), 0..);
    let pixel = |token: &Token| if token.kind == Kind::Silence { None } else { Some(places.next()? * side / shown) };
    (tokens.iter().map(pixel).collect(), side)
}

/// Takes a map's rows in order.
pub struct Thumbnail<'a> {
    trace: &'a Trace,
    item: usize,
    query_pixels: Vec<Option<usize>>,
    key_pixels: Vec<Option<usize>>,
    /// The largest weight on each key, among the rows that share the current row of pixels.
    band: Vec<f32>,
    cells: Vec<f32>,
    width: usize,
}

impl<'a> Thumbnail<'a> {
    /// (rows, columns) of an item's thumbnails.
    pub fn size(trace: &Trace, item: usize) -> (usize, usize) {
        (pixels(trace.queries_of(item)).1, pixels(trace.keys_of(item)).1)
    }

    pub fn new(trace: &'a Trace, item: usize) -> Self {
        let ((query_pixels, height), (key_pixels, width)) =
            (pixels(trace.queries_of(item)), pixels(trace.keys_of(item)));
        let (band, cells) = (vec![MASKED; key_pixels.len()], vec![MASKED; height * width]);
        Self { trace, item, query_pixels, key_pixels, band, cells, width }
    }

    pub fn add(&mut self, row: Row) {
        let Some(pixel_row) = self.query_pixels[row.query] else { return };
        match row.keys {
            None => self.band.iter_mut().zip(row.weights).for_each(|(most, &weight)| *most = larger(*most, weight)),
            Some(_) => row.cells().for_each(|(key, weight)| self.band[key] = larger(self.band[key], weight)),
        }
        if self.query_pixels.get(row.query + 1) == Some(&Some(pixel_row)) {
            return;
        }
        let (tokens, horizon) = (self.trace.keys_of(self.item), self.trace.horizon(row.query));
        let cells = &mut self.cells[pixel_row * self.width..];
        for (key, (most, pixel)) in self.band.iter_mut().zip(&self.key_pixels).enumerate() {
            let most = std::mem::replace(most, MASKED);
            if let Some(pixel) = pixel.filter(|_| most != 0.0 || (key < horizon && tokens[key].is_real())) {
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
        let of_head = |(head, survey): (usize, &crate::trace::survey::HeadSurvey)| {
            if item == 0 {
                return survey.thumbnail.clone();
            }
            let mut thumbnail = Thumbnail::new(self, item);
            self.rows(layer, head, item, 0..self.shape.queries, &mut |row| thumbnail.add(row));
            thumbnail.finish()
        };
        self.survey(layer).iter().enumerate().flat_map(of_head).collect()
    }
}
