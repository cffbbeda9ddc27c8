//! The part of a heatmap that is in sight.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::Figure;
use crate::language::t;

/// Its fields' names in JSON are part of the link's format.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Zoom {
    /// 1 shows the whole map.
    #[serde(rename = "zoom")]
    pub factor: f64,
    /// The centre of what is in sight, as shares of the map's edges.
    #[serde(rename = "zoomX")]
    pub x: f64,
    #[serde(rename = "zoomY")]
    pub y: f64,
}

impl Default for Zoom {
    fn default() -> Self {
        Self { factor: 1.0, x: 0.5, y: 0.5 }
    }
}

/// An edge stops zooming when this few of its cells are left. So the few columns of a Linformer map all stay in sight.
const FEWEST_CELLS: f64 = 12.0;

impl Zoom {
    pub fn is_whole(self) -> bool {
        self.factor <= 1.0
    }

    /// The share of an edge of `cells` cells that is in sight.
    pub fn span(self, cells: usize) -> f64 {
        (1.0 / self.factor).max(FEWEST_CELLS / cells as f64).min(1.0)
    }

    /// The share of the map that lies to the left of what is in sight.
    pub fn left(self, columns: usize) -> f64 {
        start(self.x, self.span(columns))
    }

    pub fn top(self, rows: usize) -> f64 {
        start(self.y, self.span(rows))
    }

    /// Zooms in on a map of `(rows, columns)`. The point `at`, in shares of what is in sight, stays where it is.
    pub fn by(self, step: f64, at: (f64, f64), (rows, columns): (usize, usize)) -> Self {
        let most = (rows.max(columns) as f64 / FEWEST_CELLS).max(1.0);
        let mut zoomed = Self { factor: (self.factor * step).clamp(1.0, most), ..self };
        let x = self.left(columns) + at.0 * self.span(columns);
        let y = self.top(rows) + at.1 * self.span(rows);
        zoomed.x = x + (0.5 - at.0) * zoomed.span(columns);
        zoomed.y = y + (0.5 - at.1) * zoomed.span(rows);
        zoomed.panned(0.0, 0.0, (rows, columns))
    }

    /// Moves by shares of what is in sight, and no further than the map's edges.
    pub fn panned(self, right: f64, down: f64, (rows, columns): (usize, usize)) -> Self {
        let moved = |centre: f64, by: f64, span: f64| start(centre + by * span, span) + span / 2.0;
        let x = moved(self.x, right, self.span(columns));
        let y = moved(self.y, down, self.span(rows));
        Self { x, y, ..self }
    }

    /// Centres on a cell, if it is out of sight.
    pub(crate) fn including(mut self, row: usize, column: usize, (rows, columns): (usize, usize)) -> Self {
        let x = (column as f64 + 0.5) / columns as f64;
        let y = (row as f64 + 0.5) / rows as f64;
        if !(0.0..self.span(columns)).contains(&(x - self.left(columns))) {
            self.x = x;
        }
        if !(0.0..self.span(rows)).contains(&(y - self.top(rows))) {
            self.y = y;
        }
        self
    }
}

/// Where a span around a centre starts, once it is moved inside the map.
fn start(centre: f64, span: f64) -> f64 {
    (centre - span / 2.0).clamp(0.0, 1.0 - span)
}

impl Figure {
    /// Leaves only the cells that are in sight, in whole or in part.
    pub fn crop(&mut self, zoom: Zoom) {
        let size = self.size();
        let rows = cells_in(zoom.top(size.0), zoom.span(size.0), size.0);
        let columns = cells_in(zoom.left(size.1), zoom.span(size.1), size.1);
        if (rows.len(), columns.len()) == size {
            return;
        }
        self.cells = rows.clone().flat_map(|row| &self.row(row)[columns.clone()]).copied().collect();
        self.queries = self.queries[rows].to_vec();
        self.keys = self.keys[columns].to_vec();
        let (rows, columns) = self.size();
        self.notes.push(t!(
            "Zoomed in on {rows} of {size} queries and {columns} of {other_size} keys.",
            rows,
            size = size.0,
            columns,
            other_size = size.1
        ));
    }
}

fn cells_in(start: f64, span: f64, cells: usize) -> Range<usize> {
    let first = (start * cells as f64) as usize;
    let end = ((start + span) * cells as f64).ceil() as usize;
    first..end.min(cells)
}
