//! Figures as SVG, black on white and with nothing but paths and text, so that any editor or LaTeX tool takes them.

use std::collections::BTreeMap;

use crate::figure::arcs::{Columns, Sentences};
use crate::figure::palette::{MASKED_COLOUR, NAN_COLOUR, Palette, Rgb, Scale, hex, series_colour};
use crate::figure::{Figure, Line, MASKED, larger};
use crate::input::token::Kind;

const FONT: f32 = 11.0;
/// The height of a row whose label is shown.
const LINE: f32 = 14.0;
const MARGIN: f32 = 16.0;
/// Longer maps are pooled to this many cells a side, which is more than print resolves.
const MOST_CELLS: usize = 512;
const LONGEST_LABEL: usize = 20;

fn escape(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;").replace('"', "&quot;")
}

fn label(line: &Line) -> String {
    let mut chars = line.token.text.chars();
    let start: String = chars.by_ref().take(LONGEST_LABEL).collect();
    format!(
        "{}{start}{}",
        if line.token.kind == Kind::Piece { "·" } else { "" },
        if chars.next().is_some() { "…" } else { "" }
    )
}

/// A generous guess, since the reader's font is unknown.
fn text_width(text: &str) -> f32 {
    text.chars().map(|char| if char < '\u{2e80}' { 0.66 * FONT } else { 1.1 * FONT }).sum()
}

fn label_width(lines: &[Line]) -> f32 {
    lines.iter().map(|line| text_width(&label(line))).fold(0.0, f32::max) + 6.0
}

#[derive(Default)]
struct Drawing {
    body: String,
    width: f32,
    height: f32,
}

impl Drawing {
    fn cover(&mut self, x: f32, y: f32) {
        (self.width, self.height) = (self.width.max(x + MARGIN), self.height.max(y + MARGIN));
    }

    fn text(&mut self, x: f32, y: f32, attributes: &str, text: &str) {
        self.body += &format!("<text x=\"{x:.1}\" y=\"{y:.1}\" {attributes}>{}</text>\n", escape(text));
    }

    /// Text that starts at `x`, and widens the drawing if it must.
    fn caption(&mut self, x: f32, y: f32, text: &str) {
        self.text(x, y, "fill=\"#444\"", text);
        self.cover(x + 0.8 * text_width(text), y);
    }

    /// Text that reads upwards.
    fn upright(&mut self, x: f32, y: f32, attributes: &str, text: &str) {
        self.text(x, y, &format!("transform=\"rotate(-90 {x:.1} {y:.1})\" {attributes}"), text);
    }

    fn rectangle(&mut self, [x, y, width, height]: [f32; 4], colour: Rgb) {
        self.body += &format!(
            "<rect x=\"{x:.1}\" y=\"{y:.1}\" width=\"{width:.1}\" height=\"{height:.1}\" fill=\"{}\"/>\n",
            hex(colour)
        );
    }

    fn title(&mut self, x: f32, title: &str) {
        self.text(x, MARGIN + 10.0, "font-size=\"14\" font-weight=\"bold\"", title);
        self.cover(x + 1.2 * text_width(title), 0.0);
    }

    fn finish(mut self, figure: &Figure) -> String {
        for note in &figure.notes {
            self.caption(MARGIN, self.height, note);
        }
        let Self { body, width, height } = self;
        format!(
            "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"{width:.0}\" height=\"{height:.0}\" viewBox=\"0 0 {width:.0} {height:.0}\" \
             font-family=\"Helvetica, Arial, sans-serif\" font-size=\"{FONT}\">\n<title>{}</title>\n\
             <rect width=\"100%\" height=\"100%\" fill=\"#fff\"/>\n{body}</svg>\n",
            escape(&figure.title)
        )
    }
}

/// Heatmaps side by side. There must be at least one.
pub fn heatmaps(figures: &[Figure], scale: Scale) -> String {
    let mut drawing = Drawing::default();
    for figure in figures {
        let left = drawing.width + MARGIN;
        heatmap(&mut drawing, left, figure, &Palette::of(figure, scale));
    }
    drawing.finish(&figures[0])
}

fn heatmap(drawing: &mut Drawing, left: f32, figure: &Figure, palette: &Palette) {
    let (rows, columns) = (figure.queries.len() as f32, figure.keys.len() as f32);
    let cell = |count: f32| (300.0 / count).clamp(LINE, 28.0).min(900.0 / count);
    let (cell_width, cell_height) = (cell(columns), cell(rows));
    let (x, y) = (left + LINE + label_width(&figure.queries), MARGIN + 2.5 * LINE + label_width(&figure.keys));
    let (width, height) = (columns * cell_width, rows * cell_height);

    drawing.title(left, &figure.title);
    drawing.text(x + width / 2.0, MARGIN + 2.0 * LINE, "text-anchor=\"middle\" fill=\"#444\"", "Keys");
    drawing.upright(left + 8.0, y + height / 2.0, "text-anchor=\"middle\" fill=\"#444\"", "Queries");
    for (row, line) in figure.queries.iter().enumerate().step_by((LINE / cell_height).ceil() as usize) {
        drawing.text(x - 5.0, y + (row as f32 + 0.5) * cell_height + 4.0, "text-anchor=\"end\"", &label(line));
    }
    for (column, line) in figure.keys.iter().enumerate().step_by((LINE / cell_width).ceil() as usize) {
        drawing.upright(x + (column as f32 + 0.5) * cell_width + 4.0, y - 5.0, "", &label(line));
    }
    let pool = figure.queries.len().max(figure.keys.len()).div_ceil(MOST_CELLS);
    let (across, down) =
        (width / figure.keys.len().div_ceil(pool) as f32, height / figure.queries.len().div_ceil(pool) as f32);
    drawing.body +=
        &format!("<g transform=\"translate({x:.1} {y:.1}) scale({across} {down})\" shape-rendering=\"crispEdges\">\n");
    for (colour, path) in paths(figure, palette, pool) {
        drawing.body += &format!("<path fill=\"{}\" d=\"{path}\"/>\n", hex(colour));
    }
    drawing.body += "</g>\n";
    drawing.cover(x + width, y + height);
    legend(drawing, x, y + height + LINE, figure, palette);
    if pool > 1 {
        drawing.caption(x, y + height + 5.5 * LINE, &format!("Each cell is the largest of {pool} × {pool}"));
    }
}

/// One path for each colour, with neighbours of the same colour joined.
fn paths(figure: &Figure, palette: &Palette, pool: usize) -> BTreeMap<Rgb, String> {
    let mut paths = BTreeMap::<Rgb, String>::new();
    for (y, band) in figure.cells.chunks(pool * figure.keys.len()).enumerate() {
        let mut pooled = vec![MASKED; figure.keys.len().div_ceil(pool)];
        for (index, &cell) in band.iter().enumerate() {
            let most = &mut pooled[index % figure.keys.len() / pool];
            *most = larger(*most, cell);
        }
        let (colours, mut x) = (pooled.iter().map(|&cell| palette.colour(cell)).collect::<Vec<_>>(), 0);
        for run in colours.chunk_by(|a, b| a == b) {
            *paths.entry(run[0]).or_default() += &format!("M{x} {y}h{0}v1h-{0}z", run.len());
            x += run.len();
        }
    }
    paths
}

fn legend(drawing: &mut Drawing, x: f32, y: f32, figure: &Figure, palette: &Palette) {
    const WIDTH: f32 = 160.0;
    const STEPS: usize = 64;
    for step in 0..STEPS {
        let share = step as f32 / STEPS as f32;
        // Each step reaches to the end and is painted over, so that no seams show.
        drawing.rectangle(
            [x + share * WIDTH, y, (1.0 - share) * WIDTH, 10.0],
            palette.at(step as f32 / (STEPS - 1) as f32),
        );
    }
    for ((share, anchor), tick) in [(0.0, "start"), (0.5, "middle"), (1.0, "end")].into_iter().zip(palette.ticks()) {
        drawing.text(x + share * WIDTH, y + 23.0, &format!("text-anchor=\"{anchor}\""), &tick);
    }
    drawing.caption(x, y + 40.0, palette.description());
    let present = |colour: Rgb| figure.cells.iter().any(|&cell| !cell.is_finite() && palette.colour(cell) == colour);
    let swatches = [("Masked", MASKED_COLOUR), ("NaN", NAN_COLOUR)].into_iter().filter(|swatch| present(swatch.1));
    for (index, (name, colour)) in swatches.enumerate() {
        let x = x + WIDTH + 16.0 + 70.0 * index as f32;
        drawing.rectangle([x, y, 10.0, 10.0], colour);
        drawing.caption(x + 14.0, y + 9.0, name);
    }
}

/// Arcs from queries to keys, a colour for each figure. There must be at least one.
pub fn arcs(figures: &[Figure], sentences: Sentences) -> String {
    const SPAN: f32 = 220.0;
    let (mut drawing, first) = (Drawing::default(), &figures[0]);
    let columns = Columns::new(first, sentences);
    let (left, top) = (MARGIN + label_width(&first.queries).max(50.0), MARGIN + 3.5 * LINE);
    let y = |place: usize| top + place as f32 * (LINE + 4.0);
    drawing.title(MARGIN, if figures.len() == 1 { &first.title } else { "Several heads" });
    drawing.text(left - 5.0, top - 1.2 * LINE, "text-anchor=\"end\" fill=\"#444\"", "Queries");
    drawing.caption(left + SPAN + 5.0, top - 1.2 * LINE, "Keys");
    for (place, &row) in columns.queries.iter().enumerate() {
        drawing.text(left - 5.0, y(place) + 4.0, "text-anchor=\"end\"", &label(&first.queries[row]));
    }
    for (place, &column) in columns.keys.iter().enumerate() {
        drawing.text(left + SPAN + 5.0, y(place) + 4.0, "", &label(&first.keys[column]));
    }
    let most = figures.iter().map(|figure| figure.most).fold(f32::MIN_POSITIVE, f32::max);
    for arc in columns.arcs(figures, 0..columns.queries.len()) {
        let (from, to, middle, colour) = (y(arc.from), y(arc.to), left + SPAN / 2.0, hex(series_colour(arc.series)));
        drawing.body += &format!(
            "<path d=\"M{left:.1} {from}C{middle:.1} {from} {middle:.1} {to} {:.1} {to}\" fill=\"none\" stroke=\"{colour}\" \
             stroke-width=\"2\" stroke-opacity=\"{:.3}\"/>\n",
            left + SPAN,
            arc.weight / most
        );
    }
    let bottom = y(columns.queries.len().max(columns.keys.len()));
    drawing.cover(left + SPAN + label_width(&first.keys), bottom);
    for (series, figure) in figures.iter().enumerate() {
        drawing.rectangle([MARGIN, drawing.height - 9.0, 10.0, 10.0], series_colour(series));
        drawing.caption(MARGIN + 14.0, drawing.height, &figure.title);
    }
    drawing.caption(
        MARGIN,
        drawing.height,
        &format!("A solid line is a weight of {most:.2}. The faintest are left out."),
    );
    drawing.finish(first)
}
