//! Where each cell is on the canvas.

use std::ops::Range;

use attnscope::internal::figure::{Figure, Line};
use attnscope::internal::page::Zoom;

use crate::widgets::canvas;

/// The room for an axis's name.
pub const TITLE: f64 = 18.0;
/// The room to the right of the map, for each row's entropy and its mark.
pub const ENTROPY: f64 = 62.0;
/// The room for one round of LSH buckets.
pub const BUCKET: f64 = 7.0;
const LABELLED_ROW: f64 = 16.0;
const WIDEST_LABEL: f64 = 112.0;

/// The room that the labels need.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Margins {
    pub left: f64,
    pub top: f64,
}

impl Margins {
    pub fn of(figure: &Figure) -> Self {
        let pen = canvas::pen(&canvas::offscreen(1, 1));
        pen.set_font(canvas::FONT);
        let room = |lines: &[Line]| {
            // Measuring is slow, and the widest label is among the longest.
            let mut longest: Vec<&Line> = lines.iter().collect();
            longest.sort_by_key(|line| {
                std::cmp::Reverse(line.token.text.len() + line.writes.as_ref().map_or(0, String::len))
            });
            let measured = longest.iter().take(8).filter_map(|line| pen.measure_text(&line.label()).ok());
            let widest = measured.map(|metrics| metrics.width()).fold(12.0, f64::max);
            widest.min(if lines[0].writes.is_some() { 1.5 * WIDEST_LABEL } else { WIDEST_LABEL }).ceil() + 8.0 + TITLE
        };
        Self { left: room(&figure.queries), top: room(&figure.keys) }
    }
}

/// The part of one edge of the map that is in sight, counted in cells.
#[derive(Debug, Clone, Copy, PartialEq)]
struct Span {
    start: f64,
    length: f64,
    cells: usize,
}

impl Span {
    fn new(start_share: f64, length_share: f64, cells: usize) -> Self {
        Self { start: start_share * cells as f64, length: length_share * cells as f64, cells }
    }

    fn visible(self) -> Range<usize> {
        self.start as usize..self.cells.min((self.start + self.length).ceil() as usize)
    }

    fn cell_at(self, share: f64) -> usize {
        ((self.start + share * self.length) as usize).min(self.cells - 1)
    }
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Frame {
    /// The map's left, top, width and height.
    pub area: [f64; 4],
    pub margins: Margins,
    pub cell_width: f64,
    pub cell_height: f64,
    down: Span,
    across: Span,
}

fn room_across(figure: &Figure, width: f64, margins: Margins) -> f64 {
    let right = ENTROPY + BUCKET * figure.queries[0].buckets.len() as f64;
    (width - margins.left - right).max(1.0)
}

/// Cells are square, unless that would make the map a sliver, or a wide map's rows too low for their labels.
fn aspect(figure: &Figure, room_across: f64) -> f64 {
    let (rows, columns) = figure.size();
    let flattest = (room_across / (rows as f64 * LABELLED_ROW)).clamp(1.0, 2.5);
    (columns as f64 / rows as f64).clamp(0.4, flattest)
}

/// The canvas's height that a map with more keys than queries fills, as cross-attention's often has.
pub fn height_of_wide_map(figure: &Figure, width: f64, margins: Margins) -> Option<f64> {
    /// The name of the queries' axis is this long.
    const LEAST: f64 = 130.0;
    let room_across = room_across(figure, width, margins);
    let height = (room_across / aspect(figure, room_across)).max(LEAST);
    (figure.keys.len() > figure.queries.len()).then(|| (margins.top + height + 4.0).ceil())
}

impl Frame {
    pub fn new(figure: &Figure, (width, height): (f64, f64), margins: Margins, zoom: Zoom) -> Self {
        let (rows, columns) = figure.size();
        let room_across = room_across(figure, width, margins);
        let room_down = (height - margins.top - 4.0).max(1.0);
        let aspect = aspect(figure, room_across);
        let map_height = room_down.min(room_across / aspect).floor();
        let map_width = (map_height * aspect).floor();
        let left = (margins.left + (room_across - map_width) / 2.0).floor();

        let down = Span::new(zoom.top(rows), zoom.span(rows), rows);
        let across = Span::new(zoom.left(columns), zoom.span(columns), columns);
        Self {
            area: [left, margins.top, map_width, map_height],
            margins,
            cell_width: map_width / across.length,
            cell_height: map_height / down.length,
            down,
            across,
        }
    }

    pub fn x(&self, column: usize) -> f64 {
        self.area[0] + (column as f64 - self.across.start) * self.cell_width
    }

    pub fn y(&self, row: usize) -> f64 {
        self.area[1] + (row as f64 - self.down.start) * self.cell_height
    }

    pub fn cell(&self, row: usize, column: usize) -> [f64; 4] {
        [self.x(column), self.y(row), self.cell_width, self.cell_height]
    }

    pub fn visible_rows(&self) -> Range<usize> {
        self.down.visible()
    }

    pub fn visible_columns(&self) -> Range<usize> {
        self.across.visible()
    }

    /// A point of the canvas in shares of the map's area, if it is inside.
    pub fn share_at(&self, (x, y): (f64, f64)) -> Option<(f64, f64)> {
        let [left, top, width, height] = self.area;
        let across = (x - left) / width;
        let down = (y - top) / height;
        ((0.0..1.0).contains(&across) && (0.0..1.0).contains(&down)).then_some((across, down))
    }

    /// (row, column)
    pub fn cell_at(&self, point: (f64, f64)) -> Option<(usize, usize)> {
        let (across, down) = self.share_at(point)?;
        Some((self.down.cell_at(down), self.across.cell_at(across)))
    }
}
