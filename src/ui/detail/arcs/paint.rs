//! Draws the arcs that are in sight.

use std::ops::Range;

use attnscope::internal::figure::arcs::{Columns, full_weight, is_crowd};
use attnscope::internal::figure::palette::{Scale, hex, series_colour};
use attnscope::internal::figure::{Figure, Line, line_at};

use crate::widgets::canvas::Surface;

/// The height of a token's row.
pub const ROW: f64 = 24.0;
/// The share of the width that each column of tokens takes.
const COLUMN: f64 = 0.26;
/// How strongly a crowd's other queries are drawn, behind the chosen one.
const FADED: f64 = 0.22;

/// The place in a column of the line that holds a position. `shown` is the column's lines.
pub fn place_of(lines: &[Line], shown: &[usize], position: usize) -> Option<usize> {
    let line = line_at(lines, position);
    shown.iter().position(|&other| other == line)
}

pub struct Scene<'a> {
    pub figures: &'a [Figure],
    pub columns: &'a Columns,
    pub scale: Scale,
    pub scrolled: f64,
    /// The chosen query and key.
    pub focus: (usize, usize),
    /// Whether only the chosen query's arcs are drawn.
    pub is_singled_out: bool,
}

impl Scene<'_> {
    pub fn draw(&self, surface: &Surface) {
        let first = &self.figures[0];
        let query = place_of(&first.queries, &self.columns.queries, self.focus.0);
        let key = place_of(&first.keys, &self.columns.keys, self.focus.1);
        self.tokens(surface, query, key);

        let in_sight = self.in_sight(surface, self.columns.queries.len());
        let Some(query) = query else { return self.arcs(surface, in_sight, 1.0) };
        self.boxes(surface, query);
        if self.is_singled_out {
            self.arcs(surface, query..query + 1, 1.0);
        } else if is_crowd(self.figures) {
            self.arcs(surface, in_sight, FADED);
            self.arcs(surface, query..query + 1, 1.0);
        } else {
            self.arcs(surface, in_sight, 1.0);
        }
    }

    /// The middle of a row.
    fn y(&self, place: usize) -> f64 {
        (place as f64 + 0.5) * ROW - self.scrolled
    }

    fn in_sight(&self, surface: &Surface, count: usize) -> Range<usize> {
        let first = (self.scrolled / ROW) as usize;
        let last = ((self.scrolled + surface.height) / ROW) as usize;
        first.min(count)..(last + 1).min(count)
    }

    /// The width of one head's box. The boxes stand between the arcs and the keys.
    fn box_width(&self, surface: &Surface) -> f64 {
        (0.18 * surface.width / self.figures.len() as f64).min(14.0)
    }

    /// Where the arcs start and end.
    fn ends(&self, surface: &Surface) -> (f64, f64) {
        let boxes = self.box_width(surface) * self.figures.len() as f64;
        (surface.width * COLUMN, surface.width * (1.0 - COLUMN) - boxes)
    }

    fn tokens(&self, surface: &Surface, query: Option<usize>, key: Option<usize>) {
        let first = &self.figures[0];
        let width = surface.width * COLUMN;
        let keys_left = surface.width - width;
        surface.pen.set_font("13px system-ui, sans-serif");
        for (place, left) in [(query, 0.0), (key, keys_left + 2.0)] {
            if let Some(place) = place {
                surface.fill(&surface.ink.line, [left, self.y(place) - ROW / 2.0, width - 2.0, ROW]);
            }
        }
        for place in self.in_sight(surface, self.columns.queries.len()) {
            let text = first.queries[self.columns.queries[place]].label();
            surface.write(&text, &surface.ink.text, (width - 8.0, self.y(place)), "right", 0.0);
        }
        for place in self.in_sight(surface, self.columns.keys.len()) {
            let text = first.keys[self.columns.keys[place]].label();
            surface.write(&text, &surface.ink.text, (keys_left + 8.0, self.y(place)), "left", 0.0);
        }
    }

    /// Beside each key, a box for each head, as strong as that head's weight from the query.
    fn boxes(&self, surface: &Surface, query: usize) {
        let full = full_weight(self.figures, self.scale);
        let width = self.box_width(surface);
        let (_, start) = self.ends(surface);
        for (series, figure) in self.figures.iter().enumerate() {
            let row = figure.row(self.columns.queries[query]);
            let colour = hex(series_colour(figure.head));
            for place in self.in_sight(surface, self.columns.keys.len()) {
                let area = [start + series as f64 * width, self.y(place) - ROW / 2.0 + 1.0, width, ROW - 2.0];
                let strength = (row[self.columns.keys[place]] / full).max(0.0);
                surface.pen.set_global_alpha(f64::from(strength.min(1.0)));
                surface.fill(&colour, area);
            }
        }
    }

    fn arcs(&self, surface: &Surface, places: Range<usize>, strength: f64) {
        let (left, right) = self.ends(surface);
        let middle = (left + right) / 2.0;
        let heads = self.figures.len();
        let colours: Vec<String> = self.figures.iter().map(|figure| hex(series_colour(figure.head))).collect();
        let full = full_weight(self.figures, self.scale);
        let pen = &surface.pen;
        pen.set_line_width(2.0);
        for arc in self.columns.arcs(self.figures, places) {
            let offset = f64::from(arc.offset(heads, 18.0));
            let from = self.y(arc.from) + offset;
            let to = self.y(arc.to) + offset;
            pen.set_global_alpha(strength * f64::from(arc.weight / full));
            pen.set_stroke_style_str(&colours[arc.series]);
            pen.begin_path();
            pen.move_to(left, from);
            pen.bezier_curve_to(middle, from, middle, to, right, to);
            pen.stroke();
        }
    }
}
