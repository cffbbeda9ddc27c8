//! Figures as SVG, black on white and with nothing but paths and text, so that any editor or LaTeX tool takes them.
//!
//! Each takes a `caption` that names the run, and is left out if it is empty.

mod arcs;
mod charts;
mod grid;
mod heatmap;
mod query;

pub use arcs::arcs;
pub use charts::charts;
pub use grid::grid;
pub use heatmap::heatmaps;
pub use query::query_table;

use unicode_width::UnicodeWidthStr;

use crate::figure::element::{Element, svg_file, svg_text};
use crate::figure::palette::{Rgb, hex};
use crate::figure::{Figure, Line};
use crate::input::token::Token;
use crate::kernel::larger;

const FONT: f32 = 11.0;
/// The height of a row whose label is shown.
const LINE: f32 = 14.0;
const MARGIN: f32 = 16.0;
const LONGEST_LABEL: usize = 20;
const GREY: &str = "#444";

fn label(token: &Token) -> String {
    let whole = crate::figure::label(token);
    match whole.char_indices().nth(LONGEST_LABEL) {
        Some((end, _)) => format!("{}…", &whole[..end]),
        None => whole,
    }
}

/// A generous guess, since the reader's font is unknown.
fn text_width(text: &str) -> f32 {
    text.width() as f32 * 0.66 * FONT
}

fn label_width(lines: &[Line]) -> f32 {
    lines.iter().map(|line| text_width(&line.label())).fold(0.0, larger) + 6.0
}

/// Text with its "start", "middle" or "end" at `x`.
fn anchored(x: f32, y: f32, anchor: &str, text: impl Into<String>) -> Element {
    svg_text(x, y, text).with("text-anchor", anchor)
}

/// The same, turned to read upwards.
fn turned(x: f32, y: f32, anchor: &str, text: &str) -> Element {
    anchored(x, y, anchor, text).with("transform", format!("rotate(-90 {x:.1} {y:.1})"))
}

/// A drawing that grows to hold what is put on it.
#[derive(Default)]
struct Svg {
    elements: Vec<Element>,
    width: f32,
    height: f32,
}

impl Svg {
    fn grow_to(&mut self, x: f32, y: f32) {
        self.width = self.width.max(x + MARGIN);
        self.height = self.height.max(y + MARGIN);
    }

    fn add(&mut self, element: Element) {
        self.elements.push(element);
    }

    /// Grey text that starts at `x`.
    fn caption(&mut self, x: f32, y: f32, text: &str) {
        self.add(svg_text(x, y, text).with("fill", GREY));
        self.grow_to(x + 0.8 * text_width(text), y);
    }

    /// A caption under everything else.
    fn footnote(&mut self, text: &str) {
        self.caption(MARGIN, self.height, text);
    }

    fn rectangle(&mut self, [x, y, width, height]: [f32; 4], colour: Rgb) {
        let mut rectangle = Element::new("rect").with("fill", hex(colour));
        for (name, value) in [("x", x), ("y", y), ("width", width), ("height", height)] {
            rectangle = rectangle.with(name, format!("{value:.1}"));
        }
        self.add(rectangle);
    }

    fn title(&mut self, x: f32, title: &str) {
        self.add(svg_text(x, MARGIN + 10.0, title).with("font-size", 14).with("font-weight", "bold"));
        self.grow_to(x + 1.2 * text_width(title), 0.0);
    }

    fn finish(mut self, figure: &Figure, caption: &str) -> String {
        for note in &figure.notes {
            self.footnote(note);
        }
        self.finish_as(&figure.title, caption)
    }

    fn finish_as(mut self, title: &str, caption: &str) -> String {
        if !caption.is_empty() {
            self.footnote(caption);
        }
        svg_file(title, [self.width, self.height], FONT, self.elements)
    }
}
