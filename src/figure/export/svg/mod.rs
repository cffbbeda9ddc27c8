//! Figures as SVG, black on white and with nothing but paths and text, so that any editor or LaTeX tool takes them.
//!
//! Each takes a `caption` that names the run, and is left out if it is empty.

mod arcs;
mod heatmap;
mod query;

pub use arcs::arcs;
pub use heatmap::heatmaps;
pub use query::query_table;

use unicode_width::UnicodeWidthStr;

use crate::figure::palette::{Rgb, hex};
use crate::figure::{Figure, Line};
use crate::input::token::Token;
use crate::kernel::larger;

const FONT: f32 = 11.0;
/// The height of a row whose label is shown.
const LINE: f32 = 14.0;
const MARGIN: f32 = 16.0;
const LONGEST_LABEL: usize = 20;

pub fn escape(text: &str) -> String {
    // XML has no way to write a control character, and a file's name may hold one.
    let text = text.replace(char::is_control, " ");
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;").replace('"', "&quot;")
}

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
    lines.iter().map(|line| text_width(&label(&line.token))).fold(0.0, larger) + 6.0
}

/// A drawing that grows to hold what is put on it.
#[derive(Default)]
struct Svg {
    body: String,
    width: f32,
    height: f32,
}

impl Svg {
    fn grow_to(&mut self, x: f32, y: f32) {
        self.width = self.width.max(x + MARGIN);
        self.height = self.height.max(y + MARGIN);
    }

    fn text(&mut self, x: f32, y: f32, attributes: &str, text: &str) {
        self.body += &format!("<text x=\"{x:.1}\" y=\"{y:.1}\" {attributes}>{}</text>\n", escape(text));
    }

    /// Grey text that starts at `x`.
    fn caption(&mut self, x: f32, y: f32, text: &str) {
        self.text(x, y, "fill=\"#444\"", text);
        self.grow_to(x + 0.8 * text_width(text), y);
    }

    /// A caption under everything else.
    fn footnote(&mut self, text: &str) {
        self.caption(MARGIN, self.height, text);
    }

    /// Text that reads upwards.
    fn upright(&mut self, x: f32, y: f32, attributes: &str, text: &str) {
        self.text(x, y, &format!("transform=\"rotate(-90 {x:.1} {y:.1})\" {attributes}"), text);
    }

    fn rectangle(&mut self, [x, y, width, height]: [f32; 4], colour: Rgb) {
        let place = format!("x=\"{x:.1}\" y=\"{y:.1}\" width=\"{width:.1}\" height=\"{height:.1}\"");
        self.body += &format!("<rect {place} fill=\"{}\"/>\n", hex(colour));
    }

    fn title(&mut self, x: f32, title: &str) {
        self.text(x, MARGIN + 10.0, "font-size=\"14\" font-weight=\"bold\"", title);
        self.grow_to(x + 1.2 * text_width(title), 0.0);
    }

    fn finish(mut self, figure: &Figure, caption: &str) -> String {
        for note in &figure.notes {
            self.footnote(note);
        }
        if !caption.is_empty() {
            self.footnote(caption);
        }
        let Self { body, width, height } = self;
        format!(
            "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"{width:.0}\" height=\"{height:.0}\" \
             viewBox=\"0 0 {width:.0} {height:.0}\" font-family=\"Helvetica, Arial, sans-serif\" font-size=\"{FONT}\">\n\
             <title>{}</title>\n<rect width=\"100%\" height=\"100%\" fill=\"#fff\"/>\n{body}</svg>\n",
            escape(&figure.title)
        )
    }
}
