//! Where each cell is on the canvas.

use std::ops::Range;

use attnscope::internal::figure::{Figure, Line};

use crate::widgets::canvas;

/// The room for an axis's name.
pub const TITLE: f64 = 18.0;
/// The room to the right of the map, for each row's entropy and its mark.
pub const ENTROPY: f64 = 62.0;
/// The room for one round of LSH buckets.
pub const BUCKET: f64 = 7.0;
const WIDEST_LABEL: f64 = 96.0;
/// Zooming stops when this few cells are left along an edge.
const FEWEST_CELLS: f64 = 12.0;

/// The part of the map in sight, as shares of its edges.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Window {
    left: f64,
    top: f64,
    span: f64,
}

impl Window {
    pub const WHOLE: Self = Self { left: 0.0, top: 0.0, span: 1.0 };

    /// Keeps the point `at`, given in shares of what is in sight, where it is.
    pub fn zoom(&mut self, factor: f64, at: (f64, f64), cells: usize) {
        let span = (self.span / factor).max(FEWEST_CELLS / cells as f64).min(1.0);
        *self = Self { left: self.left + at.0 * (self.span - span), top: self.top + at.1 * (self.span - span), span };
        self.pan(0.0, 0.0);
    }

    /// Moves by shares of what is in sight.
    pub fn pan(&mut self, right: f64, down: f64) {
        self.left = (self.left + right * self.span).clamp(0.0, 1.0 - self.span);
        self.top = (self.top + down * self.span).clamp(0.0, 1.0 - self.span);
    }

    /// Centres on a point of the map, if it is out of sight.
    pub fn include(&mut self, x: f64, y: f64) {
        let needed = |start: f64, point: f64| {
            Some((point - start) / self.span)
                .filter(|share| !(0.0..1.0).contains(share))
                .map_or(0.0, |share| share - 0.5)
        };
        self.pan(needed(self.left, x), needed(self.top, y));
    }
}

/// The room that the labels need, to the left and above.
pub fn margins(figure: &Figure) -> (f64, f64) {
    let pen = canvas::pen(&canvas::offscreen(1, 1));
    pen.set_font(canvas::FONT);
    let widest = |lines: &[Line]| {
        // Measuring is slow, and the widest label is among the longest.
        let mut longest: Vec<&Line> = lines.iter().collect();
        longest.sort_by_key(|line| std::cmp::Reverse(line.token.text.len()));
        let widths = longest.iter().take(8).filter_map(|line| pen.measure_text(&super::super::label(&line.token)).ok());
        widths.map(|metrics| metrics.width()).fold(12.0, f64::max).min(WIDEST_LABEL).ceil() + 8.0 + TITLE
    };
    (widest(&figure.queries), widest(&figure.keys))
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Frame {
    /// The map's left, top, width and height.
    pub area: [f64; 4],
    pub margins: (f64, f64),
    pub rows: usize,
    pub columns: usize,
    pub cell_width: f64,
    pub cell_height: f64,
    window: Window,
}

impl Frame {
    pub fn new(figure: &Figure, (width, height): (f64, f64), margins: (f64, f64), window: Window) -> Self {
        let (rows, columns) = (figure.queries.len(), figure.keys.len());
        let right = ENTROPY + BUCKET * figure.queries[0].buckets.len() as f64;
        let room = ((width - margins.0 - right).max(1.0), (height - margins.1 - 4.0).max(1.0));
        // Cells are square, unless that would make the map a sliver.
        let aspect = (columns as f64 / rows as f64).clamp(0.4, 2.5);
        let map_height = room.1.min(room.0 / aspect).floor();
        let map_width = (map_height * aspect).floor();
        let area = [(margins.0 + (room.0 - map_width) / 2.0).floor(), margins.1, map_width, map_height];
        let cell = |length: f64, count: usize| length / (count as f64 * window.span);
        Self {
            area,
            margins,
            rows,
            columns,
            cell_width: cell(map_width, columns),
            cell_height: cell(map_height, rows),
            window,
        }
    }

    pub fn x(&self, column: usize) -> f64 {
        self.area[0] + (column as f64 - self.window.left * self.columns as f64) * self.cell_width
    }

    pub fn y(&self, row: usize) -> f64 {
        self.area[1] + (row as f64 - self.window.top * self.rows as f64) * self.cell_height
    }

    pub fn cell(&self, row: usize, column: usize) -> [f64; 4] {
        [self.x(column), self.y(row), self.cell_width, self.cell_height]
    }

    /// The rows in sight, and the columns.
    pub fn visible(&self) -> (Range<usize>, Range<usize>) {
        let range = |start: f64, count: usize| {
            (start * count as f64) as usize..count.min(((start + self.window.span) * count as f64).ceil() as usize)
        };
        (range(self.window.top, self.rows), range(self.window.left, self.columns))
    }

    /// A point of the canvas in shares of the map's area, if it is inside.
    pub fn share_at(&self, (x, y): (f64, f64)) -> Option<(f64, f64)> {
        Some(((x - self.area[0]) / self.area[2], (y - self.area[1]) / self.area[3]))
            .filter(|(x, y)| (0.0..1.0).contains(x) && (0.0..1.0).contains(y))
    }

    /// (row, column)
    pub fn cell_at(&self, point: (f64, f64)) -> Option<(usize, usize)> {
        let (x, y) = self.share_at(point)?;
        let index = |start: f64, share: f64, count: usize| {
            (((start + share * self.window.span) * count as f64) as usize).min(count - 1)
        };
        Some((index(self.window.top, y, self.rows), index(self.window.left, x, self.columns)))
    }
}
