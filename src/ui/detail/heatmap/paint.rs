//! Draws the part of a heatmap that is in sight. The work depends on the canvas's size, not on the map's.

use std::ops::Range;
use std::sync::{Arc, OnceLock};

use attnscope::internal::figure::palette::{Palette, hex, series_colour};
use attnscope::internal::figure::{Figure, Line, MASKED, larger};
use attnscope::internal::input::token::Kind;

use super::super::{label, line_at};
use super::frame::{BUCKET, Frame, TITLE};
use crate::widgets::canvas::{self, Surface};

/// The least room for a label.
const LINE: f64 = 13.0;
const BAR: f64 = 36.0;
/// Cells at least this wide have their weight written in them.
const NUMBERED: f64 = 34.0;

/// A figure, and copies of it at half the size, a quarter and so on, each made when first needed.
pub struct Levels {
    figures: Arc<Vec<Figure>>,
    index: usize,
    halves: [OnceLock<Vec<f32>>; 15],
    pub has_masked: bool,
    pub has_nan: bool,
}

impl Levels {
    pub fn new(figures: Arc<Vec<Figure>>, index: usize) -> Self {
        let (mut has_masked, mut has_nan) = (false, false);
        for &cell in &figures[index].cells {
            if !cell.is_finite() {
                *(if cell == MASKED { &mut has_masked } else { &mut has_nan }) = true;
            }
        }
        Self { figures, index, halves: Default::default(), has_masked, has_nan }
    }

    pub fn figure(&self) -> &Figure {
        &self.figures[self.index]
    }

    /// Each cell stands for a square of 2^`level` cells, and is the one among them that matters most.
    fn cells(&self, level: usize) -> &[f32] {
        let figure = self.figure();
        let Some(finer) = level.checked_sub(1) else { return &figure.cells };
        self.halves[finer].get_or_init(|| {
            let width = figure.keys.len().div_ceil(1 << finer);
            let mut coarse = vec![MASKED; width.div_ceil(2) * figure.queries.len().div_ceil(1 << level)];
            for (row, cells) in self.cells(finer).chunks_exact(width).enumerate() {
                let out = &mut coarse[row / 2 * width.div_ceil(2)..];
                for (column, &cell) in cells.iter().enumerate() {
                    let most = &mut out[column / 2];
                    let by_size = figure.signed && most.is_finite() && cell.is_finite();
                    *most =
                        if by_size { if cell.abs() > most.abs() { cell } else { *most } } else { larger(*most, cell) };
                }
            }
            coarse
        })
    }
}

pub fn map(surface: &Surface, frame: &Frame, levels: &Levels, palette: &Palette) {
    let figure = levels.figure();
    surface.within(frame.area, || {
        cells(surface, frame, levels, palette);
        if frame.cell_width >= NUMBERED && frame.cell_height >= LINE {
            numbers(surface, frame, figure, palette);
        }
        blocks(surface, frame, figure);
    });
    labels(surface, frame, figure);
    margin(surface, frame, figure);
}

fn cells(surface: &Surface, frame: &Frame, levels: &Levels, palette: &Palette) {
    // The finest level at which no cell is thinner than a pixel, so that none can be skipped.
    let thinnest = frame.cell_width.min(frame.cell_height) * surface.ratio;
    let level = ((1.0 / thinnest).log2().ceil().max(0.0) as usize).min(levels.halves.len());
    let coarse = |range: Range<usize>| range.start >> level..range.end.div_ceil(1 << level);
    let (rows, columns) = (coarse(frame.visible().0), coarse(frame.visible().1));
    let (cells, width) = (levels.cells(level), frame.columns.div_ceil(1 << level));
    let pixels = canvas::opaque(
        rows.clone().flat_map(|row| &cells[row * width..][columns.clone()]).map(|&cell| palette.colour(cell)),
    );
    let (x, y) = (frame.x(columns.start << level), frame.y(rows.start << level));
    surface.stretch(
        &pixels,
        columns.len(),
        [x, y, frame.x(columns.end << level) - x, frame.y(rows.end << level) - y],
        false,
    );
}

fn numbers(surface: &Surface, frame: &Frame, figure: &Figure, palette: &Palette) {
    let (rows, columns) = frame.visible();
    surface.pen.set_font("11px system-ui, sans-serif");
    for (row, column) in rows.flat_map(|row| columns.clone().map(move |column| (row, column))) {
        let cell = figure.row(row)[column];
        if cell != MASKED && (cell.abs() >= 0.005 || cell.is_nan()) {
            let [red, green, blue] = palette.colour(cell).map(f32::from);
            let ink = if 0.25 * red + 0.65 * green + 0.1 * blue > 128.0 { "#000" } else { "#fff" };
            let centre = (frame.x(column) + frame.cell_width / 2.0, frame.y(row) + frame.cell_height / 2.0);
            surface.write(
                &format!("{cell:.2}").replace("0.", if cell.abs() < 1.0 { "." } else { "0." }),
                ink,
                centre,
                "center",
                0.0,
            );
        }
    }
}

/// Lines between sentence A and sentence B, or between the media and the text.
fn blocks(surface: &Surface, frame: &Frame, figure: &Figure) {
    let (second, [x, y, width, height]) =
        (|lines: &[Line]| lines.iter().position(|line| line.token.segment > 0), frame.area);
    second(&figure.queries).into_iter().for_each(|row| surface.fill("#fff", [x, frame.y(row) - 0.75, width, 1.5]));
    second(&figure.keys).into_iter().for_each(|column| surface.fill("#fff", [frame.x(column) - 0.75, y, 1.5, height]));
}

fn shortened(line: &Line) -> String {
    let text = label(&line.token);
    let mut width = 0;
    let cut = text.char_indices().find(|&(_, char)| {
        width += if char < '\u{2e80}' { 1 } else { 2 };
        width > 14
    });
    cut.map_or_else(|| text.clone(), |(end, _)| format!("{}…", &text[..end]))
}

fn labels(surface: &Surface, frame: &Frame, figure: &Figure) {
    let ((rows, columns), [x, y, width, height], ink) = (frame.visible(), frame.area, &surface.ink);
    let colour = |line: &Line| match line.token.kind {
        _ if line.fault.is_some() => &ink.error,
        Kind::Special | Kind::Padding => &ink.muted,
        _ => &ink.text,
    };
    // Sound gets round times, and everything else as many labels as fit.
    let spaced = |range: Range<usize>, cell: f64, lines: &[Line]| {
        let least = (LINE / cell).ceil() as usize;
        let round =
            [5, 10, 25, 50, 100, 250].into_iter().find(|&step| step >= 2 * least && lines[0].token.kind == Kind::Frame);
        let step = round.unwrap_or(least);
        (range.start.next_multiple_of(step)..range.end).step_by(step)
    };
    for row in spaced(rows, frame.cell_height, &figure.queries) {
        let (line, centre) = (&figure.queries[row], frame.y(row) + frame.cell_height / 2.0);
        if (y..y + height).contains(&centre) {
            surface.write(&shortened(line), colour(line), (x - 6.0, centre), "right", 0.0);
        }
    }
    // Labels that all fit their columns, as digits and Chinese characters do, need not be turned.
    let upright = frame.margins.1 - TITLE - 8.0 < frame.cell_width;
    for column in spaced(columns, frame.cell_width, &figure.keys) {
        let (line, centre) = (&figure.keys[column], frame.x(column) + frame.cell_width / 2.0);
        if (x..x + width).contains(&centre) {
            let (align, lift, turn) = if upright { ("center", 11.0, 0.0) } else { ("left", 6.0, 90.0) };
            surface.write(&shortened(line), colour(line), (centre, y - lift), align, turn);
        }
    }
    surface.write("Keys: what is looked at", &ink.muted, (x + width / 2.0, TITLE / 2.0 - 1.0), "center", 0.0);
    surface.write(
        "Queries: what is looking",
        &ink.muted,
        (x - frame.margins.0 + TITLE / 2.0 - 1.0, y + height / 2.0),
        "center",
        90.0,
    );
}

/// Beside each row: its LSH buckets, its entropy, and a mark if it is faulty.
fn margin(surface: &Surface, frame: &Frame, figure: &Figure) {
    let ([x, y, width, height], ink, rounds) = (frame.area, &surface.ink, figure.queries[0].buckets.len());
    let (buckets, bars) = (x + width + 4.0, x + width + 8.0 + BUCKET * rounds as f64);
    if figure.difference {
        return;
    }
    surface.write("Entropy", &ink.muted, (bars - 2.0, y - 9.0), "left", 0.0);
    surface.fill(&ink.line, [bars, y, BAR, height]);
    let gap = if frame.cell_height > 6.0 { frame.cell_height / 5.0 } else { 0.0 };
    surface.within([buckets, y, surface.width, height], || {
        for row in frame.visible().0 {
            let (line, top, tall) = (&figure.queries[row], frame.y(row) + gap, frame.cell_height - 2.0 * gap);
            for (round, &bucket) in line.buckets.iter().enumerate() {
                surface.fill(
                    &hex(series_colour(bucket)),
                    [buckets + BUCKET * round as f64, frame.y(row), BUCKET - 1.0, frame.cell_height],
                );
            }
            if line.fault.is_none() {
                surface.fill(&ink.accent, [bars, top, BAR * f64::from(line.entropy.unwrap_or(0.0)), tall]);
            } else if frame.cell_height >= LINE {
                surface.write("✕", &ink.error, (bars + BAR + 4.0, top + tall / 2.0), "left", 0.0);
            } else {
                surface.fill(&ink.error, [bars + BAR + 4.0, top, 8.0, tall.max(2.0)]);
            }
        }
    });
}

/// Outlines the key that each query of a training task should find.
pub fn right_keys(surface: &Surface, frame: &Frame, figure: &Figure, keys: &[Option<usize>]) {
    surface.within(frame.area, || {
        for (row, line) in figure.queries.iter().enumerate() {
            if let Some(key) = keys.get(line.index).copied().flatten() {
                let [x, y, width, height] = frame.cell(row, line_at(&figure.keys, key));
                surface.frame("#ff7a45", [x + 2.0, y + 2.0, width - 4.0, height - 4.0]);
            }
        }
    });
}

pub fn crosshair(surface: &Surface, frame: &Frame, figure: &Figure, (query, key): (usize, usize)) {
    let [x, y, width, height] = frame.cell(line_at(&figure.queries, query), line_at(&figure.keys, key));
    let [left, top, across, down] = frame.area;
    surface.within([left - frame.margins.0 + TITLE, top, frame.margins.0 - TITLE, down], || {
        surface.fill("#8883", [0.0, y, surface.width, height.max(2.0)])
    });
    surface
        .within([left, TITLE, across, top - TITLE], || surface.fill("#8883", [x, 0.0, width.max(2.0), surface.height]));
    surface.within(frame.area, || {
        // Hairlines along the row and the column, and not a wash over them, which would falsify their colours.
        for line in [
            [left, y, across, 0.5],
            [left, y + height - 0.5, across, 0.5],
            [x, top, 0.5, down],
            [x + width - 0.5, top, 0.5, down],
        ] {
            surface.fill("#fff9", line);
        }
        surface.frame("#fff", [x + 0.5, y + 0.5, width - 1.0, height - 1.0]);
    });
}
